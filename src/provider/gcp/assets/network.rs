//! All that keeps the cluster's network from being deleted.

use std::collections::{BTreeSet, HashSet};

use futures::future::join_all;

use super::{Item, Machines, Search};
use crate::{
    domain::{Asset, Proof, ResourceId, Unknown, asset::Role, kinds::service::uid_name_in},
    provider::{
        AssetListing,
        gcp::{
            cloud::is_own_neg,
            gke,
            inventory::aggregated_path,
            machines, names,
            resource::{
                ADDRESSES, BACKEND_SERVICES, FIREWALLS, FORWARDING_RULES, INSTANCE_GROUPS, INSTANCES, NEGS,
                NETWORKS, ROUTERS, ROUTES, SUBNETWORKS, id_of, name_of, path_of,
            },
        },
    },
};

/// The route controller starts a name with this many characters of the cluster's, and ends it with a Node's UID.
const ROUTE_PREFIX: usize = 26;
const UID_LENGTH: usize = 36;
const DEFAULT_NAME: &str = "kubernetes";

/// The collections whose resources can name a network, apart from the global firewalls and routes.
const IN_NETWORKS: [&str; 13] = [
    ADDRESSES,
    BACKEND_SERVICES,
    FORWARDING_RULES,
    INSTANCE_GROUPS,
    NEGS,
    ROUTERS,
    SUBNETWORKS,
    "networkAttachments",
    "packetMirrorings",
    "serviceAttachments",
    "targetInstances",
    "targetVpnGateways",
    "vpnGateways",
];

/// What is known of the cluster.
struct Clues<'a> {
    search: &'a Search<'a>,
    machines: Machines,
    /// The paths of all machines that were its Nodes.
    nodes: HashSet<String>,
    /// The start of GKE's names for it, `gke-NAME-HASH`, without `gke-`.
    stems: BTreeSet<String>,
}

pub(super) async fn list(search: &Search<'_>) -> Result<AssetListing, Unknown> {
    let (place, mut listing) = (search.project.place, AssetListing::default());
    let global = place
        .firewall_parents()
        .into_iter()
        .flat_map(|it| [FIREWALLS, NETWORKS, ROUTES].map(|name| format!("{it}/{name}")));
    let paths = Vec::from_iter(
        IN_NETWORKS.map(|collection| aggregated_path(place, collection)).into_iter().chain(global),
    );
    let lists = join_all(paths.iter().map(|path| search.items(path))).await;
    let items = Vec::from_iter(lists.into_iter().flat_map(|list| listing.unless_failed(list)));
    // The machines come last, so that the route to a new one does not look as if it led nowhere.
    let machines = search.machines().await?;
    let on_record = search.query.on_record("firewall").map(name_of);
    let stems = machines
        .tags
        .iter()
        .map(String::as_str)
        .chain(on_record)
        .filter_map(gke::stem)
        .map(str::to_owned)
        .collect();
    let clues = Clues { search, machines, nodes: machines::paths_of(search.query.nodes), stems };

    listing.cluster_name = clues.machines.label.clone();
    let all = || items.iter().chain(&clues.machines.all);
    let mut networks = BTreeSet::from_iter(all().filter(|item| clues.is_own(item)).flat_map(networks_of));
    networks.extend(search.query.on_record("network"));
    if networks.is_empty() {
        listing.doubts.push(AssetListing::NETWORK_UNKNOWN.into());
    }
    if place.network_project != place.project {
        listing.left_out.push(format!(
            "of the Shared VPC host {}, only firewalls and routes are read",
            place.network_project
        ));
    }
    let is_registered = clues.is_registered(&items).await;
    listing.assets.extend(networks.iter().map(|path| Asset::network(id_of(path))));
    for network in items.iter().filter(|item| networks.contains(&*item.resource.path)) {
        let peerings =
            network.fields["peerings"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
        let resource = |name| ResourceId::new("peering", &format!("{}/{name}", network.resource.path));
        listing.assets.extend(
            peerings.map(|name| Asset::of_others(resource(name), "of the network", Asset::BY_ITS_MAKER)),
        );
    }
    let is_in_network = |item: &Item| networks_of(item).any(|it| networks.contains(it));
    let subnets = items.iter().filter(|it| it.resource.collection() == SUBNETWORKS && is_in_network(it));
    let subnets = BTreeSet::from_iter(subnets.map(|subnet| &*subnet.resource.path));
    let is_listed = |item: &&Item| {
        is_in_network(item)
            || subnets_of(item).any(|it| subnets.contains(it))
            || clues.is_own(item)
            || clues.has_name(item)
    };
    listing.assets.extend(all().filter(is_listed).filter_map(|item| clues.asset(item, &is_registered)));
    Ok(listing)
}

fn networks_of(item: &Item) -> impl Iterator<Item = &str> {
    let interfaces = item.fields["networkInterfaces"].as_array().into_iter().flatten();
    interfaces
        .chain([&item.fields])
        .filter_map(|holder| path_of(holder["network"].as_str().or(holder["network"]["url"].as_str())?))
}

/// An internal address and a service attachment name no network.
fn subnets_of(item: &Item) -> impl Iterator<Item = &str> {
    let of_attachment = item.fields["natSubnets"].as_array().into_iter().flatten();
    of_attachment.chain([&item.fields["subnetwork"]]).filter_map(|link| path_of(link.as_str()?))
}

impl Clues<'_> {
    fn has_stem(&self, name: &str) -> bool {
        gke::stem(name).is_some_and(|stem| self.stems.contains(stem))
    }

    /// A name is no proof, since it can be another cluster's too.
    fn has_name(&self, item: &Item) -> bool {
        let named = gke::cluster_name_in(item.resource.name()).or(item.resource.cluster_label.as_deref());
        named.is_some() && named == self.machines.cluster.as_deref()
    }

    fn is_own(&self, item: &Item) -> bool {
        let (project, resource) = (&self.search.project, &item.resource);
        match resource.collection() {
            INSTANCES => self.nodes.contains(&resource.path) || self.has_own_tags(item),
            NEGS => is_own_neg(project, resource),
            ROUTES => self.node_of_route(item).is_some(),
            _ => {
                names::has_cluster_id(project.place, resource.name())
                    || self.has_stem(resource.name())
                    || self.has_own_tags(item)
            }
        }
    }

    /// Only GKE's tag counts, since it has the cluster's id. Other installers give several clusters the same tags.
    fn has_own_tags(&self, item: &Item) -> bool {
        item.resource.tags.iter().any(|tag| self.has_stem(tag))
    }

    /// What the route controller may have been given as the cluster's name.
    fn names(&self) -> impl Iterator<Item = String> {
        self.machines.cluster.iter().cloned().chain(self.stems.iter().map(|stem| format!("gke-{stem}")))
    }

    /// The machine that it leads to and the start of its name, if a route controller made it in this project.
    fn node_route<'a>(&self, route: &'a Item) -> Option<(&'a str, &'a str)> {
        let node = path_of(route.text("nextHopInstance"))
            .filter(|_| route.text("description") == "k8s-node-route")
            .filter(|it| it.starts_with(&format!("projects/{}/", self.search.project.place.project)))?;
        let name = route.resource.name();
        Some((node, name.get(..name.len().checked_sub(UID_LENGTH + 1)?)?))
    }

    fn is_gone(&self, node: &str) -> bool {
        self.machines.all.iter().all(|machine| machine.resource.path != node)
    }

    /// Whether it leads to a machine that is gone, and its name does not show it to be another cluster's.
    fn may_be_own_stale_route(&self, route: &Item) -> bool {
        self.node_route(route).is_some_and(|(node, start)| {
            let may_fit = start == DEFAULT_NAME
                || self.names().next().is_none()
                || self.names().any(|name| name.get(..ROUTE_PREFIX) == Some(start));
            may_fit && self.is_gone(node)
        })
    }

    /// The machine that it leads to, if this cluster's route controller made the route.
    fn node_of_route<'a>(&self, route: &'a Item) -> Option<&'a str> {
        let (node, start) = self.node_route(route)?;
        // Many clusters have the default name, and a long one loses its end.
        let has_name = start != DEFAULT_NAME && self.names().any(|name| name == start);
        (has_name || self.nodes.contains(node)).then_some(node)
    }

    /// Whether GKE, or a controller in the cluster, made the firewall for the cluster's machines alone.
    fn is_clusters_firewall(&self, firewall: &Item) -> bool {
        let (name, tags) = (firewall.resource.name(), &firewall.resource.tags);
        let is_from_gke = self.has_stem(name) && gke::is_own_firewall_name(name);
        let is_for_service =
            name.starts_with("k8s") && (uid_name_in(name).is_some() || firewall.resource.owner().is_some());
        let is_for_nodes = tags.iter().all(|tag| self.has_stem(tag) && tag.ends_with("-node"));
        firewall.resource.collection() == FIREWALLS
            && is_for_nodes
            && (is_from_gke || is_for_service && !tags.is_empty())
    }

    /// Whether GKE still has the cluster, in any location. It is asked only if that could allow a delete.
    async fn is_registered(&self, items: &[Item]) -> Result<bool, Unknown> {
        let Search { gcp, project, .. } = self.search;
        if gcp.environment.cluster.is_some() || !items.iter().any(|item| self.is_clusters_firewall(item)) {
            return Ok(true);
        }
        gke::has_any(&gcp.api, project.place, &self.stems).await
    }

    fn asset(&self, item: &Item, is_registered: &Result<bool, Unknown>) -> Option<Asset> {
        let resource = &item.resource;
        if self.is_clusters_firewall(item) {
            let mut finding =
                item.finding(Proof::Name, "made for this cluster's machines, by GKE or for a Service");
            if self.search.gcp.environment.cluster.is_none() {
                match is_registered {
                    Ok(false) => {}
                    Ok(true) => finding.obstruct("GKE still has the cluster"),
                    Err(unknown) => {
                        finding.obstruct(format!("cannot ask GKE whether the cluster lives: {unknown}"))
                    }
                }
            }
            return Some(Asset::new(finding, Role::OfControlPlane));
        }
        let of_others =
            |evidence, removed_by| Some(Asset::of_others(id_of(&resource.path), evidence, removed_by));
        match self.node_of_route(item) {
            Some(node) if self.is_gone(node) => {
                let evidence = format!("this cluster's route to {}, which is gone", name_of(node));
                Some(Asset::new(item.finding(Proof::Name, &evidence), Role::Unused))
            }
            Some(_) => {
                of_others("the route to one of the cluster's machines", "its controller, or a later sweep")
            }
            None if self.may_be_own_stale_route(item) => {
                let evidence = "the route to a machine that is gone, and nothing shows of which cluster";
                Some(Asset::new(item.finding(Proof::None, evidence), Role::UnusedByAnyCluster))
            }
            // A network's own routes go with it.
            None if resource.collection() == ROUTES && resource.name().starts_with("default-route-") => None,
            None if self.is_own(item)
                && (resource.collection() != FIREWALLS || self.has_stem(resource.name())) =>
            {
                of_others("it has the cluster's id or tag", Asset::BY_INSTALLER)
            }
            None if self.has_name(item) => {
                of_others("it has the cluster's name, which may be a namesake's", Asset::BY_ITS_MAKER)
            }
            None if resource.collection() == SUBNETWORKS => {
                of_others("a part of the network", Asset::BY_INSTALLER)
            }
            None => of_others("in the cluster's network", Asset::BY_ITS_MAKER),
        }
    }
}
