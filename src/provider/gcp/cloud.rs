//! What a project holds of a whole cluster.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use async_trait::async_trait;

use super::{
    Gcp, Place, assets, brought, claim, gke,
    inferred::{self, Machines},
    ingress_backends::DEFAULT_BACKEND,
    inventory::{self, Inventory},
    life, machines, names,
    preflight::LOST_UID,
    project::Project,
    resource::{
        BACKEND_SERVICES, FIREWALLS, FORWARDING_RULES, HEALTH_CHECKS, HTTP_HEALTH_CHECKS, INSTANCE_GROUPS,
        NEGS, Resource, TARGET_POOLS, id_of, parent_of,
    },
    survey,
};
use crate::{
    cluster::Cluster,
    domain::{
        Category, Check, Finding, Kind, Node, Proof, ResourceId, Scope, SignsOfLife, Subject, Unknown,
        survey::{Regions, Survey},
    },
    provider::{AssetListing, AssetQuery, Cloud, ClusterListing, ClusterQuery},
};

const NAMED: &str = "named after this cluster's id";

#[async_trait]
impl Cloud for Gcp {
    async fn list_cluster(&self, query: ClusterQuery<'_>, nodes: &[Node]) -> Result<ClusterListing, Unknown> {
        let place = Place::of(query.scope)?;
        let inventory = &*self.inventory(query).await?.value;
        let project = &Project { place, inventory };
        let mut groups = inventory::instance_groups(&self.api, place).await?;
        groups.retain(|group| names::is_instance_group(place, group.name()));

        let has_pools = inventory.all().any(|resource| resource.collection() == TARGET_POOLS);
        let listed = if has_pools { Some(self.machines(query.scope, query.not_before).await?) } else { None };
        let none = Inventory::new([]);
        let existing = listed.as_ref().map_or(&none, |machines| &machines.existing);
        let objects = inferred::objects(project, &Machines { nodes: &machines::paths_of(nodes), existing });

        let local = || inventory.all().filter(|resource| inferred::is_in_region(project, resource));
        let mut cluster_wide =
            Vec::from_iter(local().chain(&groups).filter_map(|item| shared(project, item)));
        let unwanted = local().filter(|resource| !(query.is_wanted)(&resource.path));
        let mut unowned = Vec::from_iter(unwanted.filter_map(|resource| ownerless(project, resource)));
        unowned.retain(|one| cluster_wide.iter().all(|shared| shared.resource != one.resource));

        let negs =
            Vec::from_iter(local().filter(|item| item.collection() == NEGS && is_own_neg(project, item)));
        let named = HashSet::<_>::from_iter(negs.iter().filter_map(|neg| service_of(neg)));
        let is_named = |it: &Subject| named.contains(&(&*it.reference.namespace, &*it.reference.name));
        let services = if negs.is_empty() {
            Vec::new()
        } else {
            self.environment.subjects(Kind::Service, is_named).await?
        };
        for neg in negs {
            let (finding, has_service) = network_endpoint_group(project, neg, &services);
            if has_service { &mut cluster_wide } else { &mut unowned }.push(finding);
        }
        let protect = |others: &[Arc<Subject>]| {
            project.protect(unowned.clone(), others.iter().flat_map(|other| brought::by(other)))
        };
        let mut ownerless = self.living.consult_for_cluster(query, protect).await?;
        let mut cluster_wide = project.protect(cluster_wide, std::iter::empty());
        self.inspect(query, inventory, &mut ownerless).await?;
        self.inspect(query, inventory, &mut cluster_wide).await?;
        Ok(ClusterListing { objects, ownerless, cluster_wide })
    }

    async fn signs_of_life(&self, query: AssetQuery<'_>) -> Result<SignsOfLife, Unknown> {
        life::signs(self, query).await
    }

    async fn list_assets(&self, category: Category, query: AssetQuery<'_>) -> Result<AssetListing, Unknown> {
        assets::list(self, category, query).await
    }

    /// The ids that `--gcp-cluster-uid` takes.
    async fn cluster_names(&self, query: ClusterQuery<'_>) -> Result<BTreeSet<String>, Unknown> {
        let groups = inventory::instance_groups(&self.api, Place::of(query.scope)?).await?;
        let inventory = self.inventory(query).await?.value;
        Ok(inventory
            .all()
            .chain(&groups)
            .filter_map(|it| names::cluster_id_in(it.name()))
            .map(str::to_owned)
            .collect())
    }

    async fn look_up(&self, cluster: &Cluster) -> Result<Option<Scope>, Unknown> {
        gke::look_up(&self.api, cluster).await
    }

    async fn survey_areas(&self, _: &Regions) -> Result<Vec<String>, Unknown> {
        survey::project(self).map(|project| vec![project])
    }

    async fn survey(&self, area: &str, regions: &Regions) -> Result<Survey, Unknown> {
        survey::run(self, area, regions).await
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
fn shared(project: &Project, resource: &Resource) -> Option<Finding> {
    let (place, name) = (project.place, resource.name());
    let those = |is_served: &dyn Fn(&Resource) -> bool| -> Vec<ResourceId> {
        project.inventory.all().filter(|other| is_served(other)).map(|other| id_of(&other.path)).collect()
    };
    let is_default_backend = || {
        let backend =
            project.inventory.get(&format!("{}/{BACKEND_SERVICES}/{name}", parent_of(&resource.path)));
        backend.is_some_and(|backend| {
            backend.owner() == Some(DEFAULT_BACKEND) && project.is_port_backend(&backend.path)
        })
    };
    let served = match (resource.collection(), names::shared_name(place, name)) {
        (FIREWALLS, Some(check)) => {
            let collection = if name.ends_with("-http-hc") { HTTP_HEALTH_CHECKS } else { HEALTH_CHECKS };
            those(&|other| other.name() == check && other.collection() == collection)
        }
        (FIREWALLS, None) if name.starts_with("k8s-fw-l7--") && names::has_cluster_id(place, name) => {
            those(&|other| project.is_port_backend(&other.path))
        }
        (INSTANCE_GROUPS, _) | (HEALTH_CHECKS | HTTP_HEALTH_CHECKS | BACKEND_SERVICES, Some(_)) => Vec::new(),
        (HEALTH_CHECKS | BACKEND_SERVICES, None) if name.starts_with("k8s") && is_default_backend() => {
            Vec::new()
        }
        _ => return None,
    };
    let mut finding = project.leftover(resource, Proof::Name, NAMED);
    finding.used_by.extend(served);
    // ingress-gce keeps its default backend ready for the next Ingress.
    finding.is_unused = finding.used_by.is_empty() && resource.collection() != BACKEND_SERVICES;
    // An instance group has no labels, and only lists machines.
    let is_group = resource.collection() == INSTANCE_GROUPS;
    Some(finding.exempt_from(if is_group { &[Check::IgnoreTag, Check::Backends] } else { &[] }))
}

fn ownerless(project: &Project, resource: &Resource) -> Option<Finding> {
    let (place, name) = (project.place, resource.name());
    let has_id = names::has_cluster_id(place, name);
    let (proof, evidence) = match resource.collection() {
        NEGS if is_own_neg(project, resource) => return None,
        // Nothing in the API uses these, so only their owner could tell whether they are needed.
        FORWARDING_RULES | FIREWALLS if has_id => {
            (Proof::None, "named after this cluster's id, but for no object")
        }
        _ if has_id => (Proof::Name, NAMED),
        BACKEND_SERVICES | HEALTH_CHECKS if names::is_port_backend(place, name) => {
            let is_certain = names::has_generated_id(place)
                || project.is_port_backend(&resource.path) && has_groups(resource);
            (if is_certain { Proof::Name } else { Proof::None }, "named after the start of this cluster's id")
        }
        _ if name.starts_with("k8s2-") && place.kube_system_uid == LOST_UID => {
            (Proof::None, "named after the UID of some cluster's kube-system, which only a receipt keeps")
        }
        _ => return None,
    };
    Some(project.leftover(resource, proof, evidence))
}

fn has_groups(backend: &Resource) -> bool {
    backend.links.iter().any(|link| link.contains("/zones/"))
}

pub fn is_own_neg(project: &Project, neg: &Resource) -> bool {
    match neg.described("cluster-uid") {
        Some(uid) => uid == project.place.kube_system_uid,
        None => project.is_own_group(&neg.path) && names::has_generated_id(project.place),
    }
}

/// The finding, and whether a Service that may want the NEG exists.
fn network_endpoint_group(project: &Project, neg: &Resource, services: &[Subject]) -> (Finding, bool) {
    let Some((namespace, name)) = service_of(neg) else {
        return (project.leftover(neg, Proof::Name, NAMED), true);
    };
    let evidence = format!("its description names this cluster, and Service {namespace}/{name}");
    let mut finding =
        project.leftover(neg, Proof::Name, &evidence).known_as([&*format!("{namespace}/{name}")]);
    let service = services.iter().find(|it| it.reference.namespace == namespace && it.reference.name == name);
    if let Some(service) = service.filter(|service| claim::asks_for_standalone_neg(service)) {
        finding.obstruct(format!("{} asks for it; delete that Service", service.reference));
    }
    (finding, service.is_some())
}

fn service_of(neg: &Resource) -> Option<(&str, &str)> {
    neg.described("namespace").zip(neg.described("service-name"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provider::gcp::{
        search::could_want,
        tests::{PLACE, link, subject},
    };

    #[test]
    fn a_service_that_comes_to_ask_for_a_standalone_neg_could_want_it() {
        let description = json!({"namespace": "shop", "service-name": "web"}).to_string();
        let path = link("zones/r1-a/networkEndpointGroups/own-name");
        let neg = Resource::read(&json!({"selfLink": path, "id": "1", "description": description})).unwrap();
        let project = Project { place: PLACE, inventory: &Inventory::new([]) };
        let (finding, _) = network_endpoint_group(&project, &neg, &[]);
        let wants = |path, asked| {
            let service = subject(Kind::Service, path, json!({"cloud.google.com/neg": asked}), json!({}));
            could_want(&service, &finding, PLACE)
        };
        let standalone = r#"{"exposed_ports": {"80": {}}}"#;
        assert!(wants("shop/web", standalone));
        assert!(!wants("shop/other", standalone) && !wants("shop/web", r#"{"ingress": true}"#));
    }
}
