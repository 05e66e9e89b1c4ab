//! All that keeps the cluster's virtual networks from being deleted. Each subnet lists what holds it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Search;
use crate::{
    domain::{Asset, ResourceId, Unknown},
    provider::{
        AssetListing,
        azure::{
            addresses::PUBLIC_IP,
            balancers::{FRONTEND, FRONTENDS},
            machines::{is_named_after, is_within, machine_of},
            owner::is_of_cluster,
            resource::{INTERFACES, NETWORKS, Resource, SCALE_SETS, group_of, listing_path},
        },
    },
};

const NETWORK: &str = "virtual-network";
/// The properties under which a subnet lists its holders.
const HOLDERS: [&str; 6] = [
    "ipConfigurations",
    "applicationGatewayIPConfigurations",
    "privateEndpoints",
    "ipConfigurationProfiles",
    "serviceAssociationLinks",
    "resourceNavigationLinks",
];
const KINDS: [(&str, &str); 7] = [
    ("networkinterfaces", "network-interface"),
    ("virtualmachinescalesets", "scale-set"),
    ("privatelinkservices", "private-link-service"),
    ("privateendpoints", "private-endpoint"),
    ("applicationgateways", "application-gateway"),
    ("networkprofiles", "network-profile"),
    ("virtualnetworkgateways", "virtual-network-gateway"),
];

pub(super) async fn list(search: Search<'_>) -> Result<AssetListing, Unknown> {
    let Search { azure, place, query } = search;
    let (inventory, interfaces, scale_sets) = tokio::join!(
        azure.listings.inventory(&azure.api, place, Vec::new(), query.cluster.not_before),
        search.beside_machines(INTERFACES),
        search.beside_machines(SCALE_SETS),
    );
    let (inventory, mut listing) = (inventory?.1, AssetListing::default());
    let (interfaces, scale_sets) = (listing.unless_failed(interfaces), listing.unless_failed(scale_sets));
    let nodes = Vec::from_iter(query.nodes.iter().filter_map(machine_of));
    let has_node = |item: &&Value| {
        let machine = item.link("virtualMachine").unwrap_or_else(|| item.id());
        nodes.iter().any(|node| is_within(node, &machine))
    };
    let of_nodes = Vec::from_iter(interfaces.iter().chain(&scale_sets).filter(has_node));
    let balancers = Vec::from_iter(
        inventory.balancers.iter().map(|it| &**it).filter(|it| is_named_after(it, place.cluster)),
    );
    let mut networks = BTreeSet::from_iter(query.on_record(NETWORK).map(str::to_owned));
    of_nodes.iter().chain(&balancers).for_each(|item| collect_networks(item, &mut networks));
    if networks.is_empty() {
        listing.doubts.push(AssetListing::NETWORK_UNKNOWN.into());
    }

    let own = Vec::from_iter(of_nodes.iter().chain(&balancers).map(|item| item.id()));
    let mut assets = BTreeMap::new();
    let mut add = |asset: Asset| drop(assets.insert(asset.finding.resource.clone(), asset));
    for id in &networks {
        let [_, _, subscription, _, group, _, _, _, name] = Vec::from_iter(id.split('/'))[..] else {
            continue;
        };
        let read =
            azure.api.resource(&format!("{}/{name}", listing_path(subscription, group, NETWORKS))).await;
        let read = listing.unless_failed(read.map(Vec::from_iter).map_err(Unknown::from));
        // It is noted even if it cannot be read, so that a later run with more rights knows where to look.
        if !read.is_empty() || !listing.failures.is_empty() {
            add(Asset::network(ResourceId::new(NETWORK, id)));
        }
        read.iter().flat_map(|network| holders(search, network, &own)).for_each(&mut add);
    }
    let named = balancers.iter().map(|it| ResourceId::new("load-balancer", &it.id()));
    let tagged = inventory.public_ips.iter().filter(|ip| is_of_cluster(ip, place) == Some(true));
    for resource in named.chain(tagged.map(|ip| ResourceId::new(PUBLIC_IP, &ip.id()))) {
        add(Asset::of_others(resource, "it carries the cluster's name", Asset::BY_INSTALLER));
    }
    listing.assets.extend(assets.into_values());
    Ok(listing)
}

/// The first nine parts of an id, which name a top-level resource.
fn top_of(id: &str) -> String {
    Vec::from_iter(id.split('/').take(9)).join("/")
}

fn collect_networks(value: &Value, networks: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_networks(item, networks)),
        Value::Object(fields) => {
            networks
                .extend(fields.get("subnet").map(|subnet| top_of(&subnet.id())).filter(|id| !id.is_empty()));
            fields.values().for_each(|field| collect_networks(field, networks));
        }
        _ => {}
    }
}

/// `own` are the ids of the cluster's machines and load balancers.
fn holders(search: Search, network: &Value, own: &[String]) -> Vec<Asset> {
    let peerings = network.list("virtualNetworkPeerings").iter();
    let mut assets = Vec::from_iter(peerings.map(|it| {
        Asset::of_others(ResourceId::new("peering", &it.id()), "of the network", Asset::BY_ITS_MAKER)
    }));
    for subnet in network.list("subnets") {
        for id in HOLDERS.iter().flat_map(|property| subnet.list(property)).map(Resource::id) {
            let (top, evidence) = (top_of(&id), format!("in the subnet {}", subnet.name()));
            let kind = KINDS
                .iter()
                .find(|(kind, _)| top.split('/').nth(7) == Some(kind))
                .map_or("resource", |it| it.1);
            let is_installers =
                own.contains(&top) || kind == "scale-set" && group_of(&top) == Some(search.place.group);
            let removed_by = if is_installers { Asset::BY_INSTALLER } else { Asset::BY_ITS_MAKER };
            assets.push(if top == network.id() {
                Asset::of_others(
                    ResourceId::new("subnet-link", &id),
                    evidence,
                    "its service, or Azure's support",
                )
            } else if top.contains("/loadbalancers/") && id.contains(&FRONTENDS.to_lowercase()) {
                Asset::of_others(ResourceId::new(FRONTEND, &id), evidence, removed_by)
            } else {
                Asset::of_others(ResourceId::new(kind, &top), evidence, removed_by)
            });
        }
    }
    assets
}
