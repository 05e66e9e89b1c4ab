//! What a project holds of a whole cluster.

use async_trait::async_trait;

use super::{
    Gcp, Place,
    ingress_backends::DEFAULT_BACKEND,
    inventory,
    leads::{self, Machines},
    names,
    preflight::LOST_UID,
    resource::{
        BACKEND_SERVICES, FIREWALLS, FORWARDING_RULES, HEALTH_CHECKS, HTTP_HEALTH_CHECKS, INSTANCE_GROUPS,
        INSTANCES, NEGS, Resource, TARGET_POOLS, id_of, parent_of,
    },
    search::Search,
    strangers,
};
use crate::{
    cluster::Node,
    kinds::{Kind, Subject},
    provider::{Census, Cloud, Finding, Proof, Query, ResourceId, Unknown},
};

const MACHINE_FIELDS: &str =
    "kind,nextPageToken,unreachables,warning,items/*/warning,items/*/instances(id,selfLink,labels,tags)";
const NAMED: &str = "named after this cluster's id";

impl Gcp {
    /// No hold needs these, so they are no part of the inventory.
    async fn instance_groups(&self, place: Place<'_>) -> Result<Vec<Resource>, Unknown> {
        let path = inventory::aggregated_path(place, INSTANCE_GROUPS);
        let mut groups = inventory::list_all(&self.api, &path, None).await?;
        groups.retain(|group| names::is_instance_group(place, group.name()));
        Ok(groups)
    }
}

#[async_trait]
impl Cloud for Gcp {
    async fn census(&self, query: &Query<'_>, nodes: &[Node]) -> Result<Census, Unknown> {
        let place = Place::of(query.scope)?;
        let listing = inventory::list(&self.api, place);
        let inventory = &*self.inventories.get(query.scope, query.not_before, listing).await?.value;
        let search = &Search { place, inventory, query };
        let groups = self.instance_groups(place).await?;

        let strangers = if inventory.all().any(|resource| resource.collection() == TARGET_POOLS) {
            let listing = strangers::list(&self.api, place, &self.environment);
            self.strangers.get(query.scope, query.not_before, listing).await?.value.0.clone()
        } else {
            Default::default()
        };
        let leads =
            leads::leads(search, &Machines { nodes: &strangers::paths_of(nodes), strangers: &strangers });

        let local = || inventory.all().filter(|resource| leads::is_in_region(search, resource));
        let mut cluster_wide = Vec::from_iter(local().chain(&groups).filter_map(|item| shared(search, item)));
        let mut strays = Vec::from_iter(local().filter_map(|resource| ownerless(search, resource)));
        strays.retain(|stray| cluster_wide.iter().all(|shared| shared.resource != stray.resource));

        let negs =
            Vec::from_iter(local().filter(|item| item.collection() == NEGS && is_own_neg(search, item)));
        let services =
            if negs.is_empty() { Vec::new() } else { self.environment.subjects(Kind::Service).await? };
        for neg in negs {
            let (finding, has_service) = network_endpoint_group(search, neg, &services);
            if has_service { &mut cluster_wide } else { &mut strays }.push(finding);
        }
        let ownerless = self.living.consult(query, |others| search.protect(strays.clone(), others)).await?;
        Ok(Census { leads, ownerless, cluster_wide: search.protect(cluster_wide, &[]) })
    }

    async fn sign_of_life(&self, query: &Query<'_>, nodes: &[Node]) -> Result<Option<String>, Unknown> {
        let place = Place::of(query.scope)?;
        let listing = inventory::list(&self.api, place);
        let inventory = self.inventories.get(query.scope, query.not_before, listing).await?.value;
        let firewalls = inventory.all().filter(|resource| names::has_cluster_id(place, resource.name()));
        let node_tags = Vec::from_iter(firewalls.flat_map(|firewall| &firewall.tags));

        let (nodes, name) = (strangers::paths_of(nodes), &self.environment.cluster_name);
        let is_node = |machine: &Resource| {
            nodes.contains(&machine.path)
                || machine.tags.iter().any(|tag| node_tags.contains(&tag))
                || name.is_some()
                    && machine.cluster_label == *name
                    && machine.path.contains(&format!("/zones/{}-", place.region))
        };
        let path = inventory::aggregated_path(place, INSTANCES);
        if let Some(machine) =
            inventory::list_all(&self.api, &path, Some(MACHINE_FIELDS)).await?.into_iter().find(is_node)
        {
            return Ok(Some(format!("its instance {} exists", machine.path)));
        }
        let (search, groups) =
            (Search { place, inventory: &inventory, query }, self.instance_groups(place).await?);
        let negs = inventory.all().filter(|item| item.collection() == NEGS && is_own_neg(&search, item));
        let filled = negs.chain(&groups).find(|group| group.size > 0);
        Ok(filled.map(|group| format!("{} has backends", group.path)))
    }

    fn blocks(&self, kind: &str) -> &'static str {
        match kind {
            "forwarding-rule" | "address" => "deleting the subnet, if it is internal; quota; billed",
            "firewall" | "network-endpoint-group" | "instance-group" => "deleting the network; quota",
            _ => "quota",
        }
    }
}

/// The API would delete a firewall that is still needed, so what it serves counts as using it.
fn shared(search: &Search, resource: &Resource) -> Option<Finding> {
    let (place, name) = (search.place, resource.name());
    let those = |is_served: &dyn Fn(&Resource) -> bool| -> Vec<ResourceId> {
        search.inventory.all().filter(|other| is_served(other)).map(|other| id_of(&other.path)).collect()
    };
    let is_default_backend = || {
        let backend =
            search.inventory.get(&format!("{}/{BACKEND_SERVICES}/{name}", parent_of(&resource.path)));
        backend.is_some_and(|backend| {
            backend.owner() == Some(DEFAULT_BACKEND) && search.is_port_backend(&backend.path)
        })
    };
    let served = match (resource.collection(), names::shared_name(place, name)) {
        (FIREWALLS, Some(check)) => {
            let collection = if name.ends_with("-http-hc") { HTTP_HEALTH_CHECKS } else { HEALTH_CHECKS };
            those(&|other| other.name() == check && other.collection() == collection)
        }
        (FIREWALLS, None) if name.starts_with("k8s-fw-l7--") && names::has_cluster_id(place, name) => {
            those(&|other| search.is_port_backend(&other.path))
        }
        (INSTANCE_GROUPS, _) | (HEALTH_CHECKS | HTTP_HEALTH_CHECKS | BACKEND_SERVICES, Some(_)) => Vec::new(),
        (HEALTH_CHECKS | BACKEND_SERVICES, None) if name.starts_with("k8s") && is_default_backend() => {
            Vec::new()
        }
        _ => return None,
    };
    let mut finding = search.leftover(resource, Proof::Name, NAMED);
    finding.used_by.extend(served);
    Some(finding)
}

fn ownerless(search: &Search, resource: &Resource) -> Option<Finding> {
    let (place, name) = (search.place, resource.name());
    let has_id = names::has_cluster_id(place, name);
    let (proof, evidence) = match resource.collection() {
        NEGS if is_own_neg(search, resource) => return None,
        // Nothing in the API uses these, so only their owner could tell whether they are needed.
        FORWARDING_RULES | FIREWALLS if has_id => {
            (Proof::None, "named after this cluster's id, but for no object")
        }
        _ if has_id => (Proof::Name, NAMED),
        BACKEND_SERVICES | HEALTH_CHECKS if names::is_port_backend(place, name) => {
            let is_certain = names::has_generated_id(place)
                || search.is_port_backend(&resource.path) && has_groups(resource);
            (if is_certain { Proof::Name } else { Proof::None }, "named after the start of this cluster's id")
        }
        _ if name.starts_with("k8s2-") && place.kube_system_uid == LOST_UID => {
            (Proof::None, "named after the UID of some cluster's kube-system, which only a receipt keeps")
        }
        _ => return None,
    };
    Some(search.leftover(resource, proof, evidence))
}

fn has_groups(backend: &Resource) -> bool {
    backend.links.iter().any(|link| link.contains("/zones/"))
}

fn is_own_neg(search: &Search, neg: &Resource) -> bool {
    match neg.described("cluster-uid") {
        Some(uid) => uid == search.place.kube_system_uid,
        None => search.is_own_group(&neg.path) && names::has_generated_id(search.place),
    }
}

/// The finding, and whether a Service that may want the NEG exists.
fn network_endpoint_group(search: &Search, neg: &Resource, services: &[Subject]) -> (Finding, bool) {
    let Some((namespace, name)) = neg.described("namespace").zip(neg.described("service-name")) else {
        return (search.leftover(neg, Proof::Name, NAMED), true);
    };
    let evidence = format!("its description names this cluster, and Service {namespace}/{name}");
    let mut finding = search.leftover(neg, Proof::Name, &evidence);
    let service = services.iter().find(|it| it.reference.namespace == namespace && it.reference.name == name);
    let is_standalone = |service: &&Subject| {
        !service.is_terminating()
            && service.annotation("cloud.google.com/neg").is_some_and(|asked| asked.contains("exposed_ports"))
    };
    if let Some(service) = service.filter(is_standalone) {
        finding.obstruct(format!("{} asks for it; delete that Service", service.reference));
    }
    (finding, service.is_some())
}
