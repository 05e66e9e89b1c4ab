//! Picks one object's resources out of an inventory: what Services and Ingresses have in common. Pure.

use std::sync::Arc;

use super::{
    Place, claim, ingress_backends, ingress_frontends,
    inventory::Inventory,
    names,
    resource::{
        ADDRESSES, BACKEND_SERVICES, CERTIFICATES, FORWARDING_RULES, HEALTH_CHECKS, HTTP_PROXIES,
        HTTPS_PROXIES, INSTANCE_GROUPS, NEGS, Resource, URL_MAPS, collection_of, id_of, name_of,
    },
    service,
};
use crate::{
    kinds::{Kind, Subject},
    provider::{Finding, Proof, Query},
    text,
};

pub struct Search<'a> {
    pub place: Place<'a>,
    pub inventory: &'a Inventory,
    pub query: &'a Query<'a>,
}

impl Search<'_> {
    /// The findings, if none is a leftover. Other objects can only spare one, so they need no look then.
    pub fn findings_if_clean(&self) -> Option<Vec<Finding>> {
        Some(self.among(&[], &[])).filter(|found| !found.iter().any(Finding::is_leftover))
    }

    /// `others` are living objects of any kind and name, each of which can ask for an address.
    pub fn findings(&self, others: &[Arc<Subject>]) -> Vec<Finding> {
        let mut neighbours = self.query.neighbours.of(self.query.object);
        neighbours.retain(|other| claim::claim(other).is_some() || claim::has_ingress_finalizer(other));
        self.among(&neighbours, others)
    }

    fn among(&self, neighbours: &[Arc<Subject>], others: &[Arc<Subject>]) -> Vec<Finding> {
        let mut found = Vec::new();
        if self.query.object.kind == Kind::Service {
            found = service::findings(self, neighbours);
        } else {
            for is_regional in [false, true] {
                let frontends = ingress_frontends::findings(self, is_regional, neighbours);
                let backends = ingress_backends::findings(self, is_regional, neighbours, &frontends);
                found.extend(frontends.into_iter().chain(backends));
            }
        }
        self.protect_detours(&mut found);
        self.protect(found, others)
    }

    /// People keep an address by pointing its rule, or its proxy, at a target of their own.
    fn protect_detours(&self, found: &mut [Finding]) {
        for index in 0..found.len() {
            let Some(resource) = self.inventory.get(&found[index].resource.id) else { continue };
            let is_strangers = |target: &&String| match collection_of(target) {
                CERTIFICATES => false,
                BACKEND_SERVICES if names::has_cluster_id(self.place, name_of(target)) => false,
                _ => found.iter().all(|own| own.resource.id != **target),
            };
            if matches!(resource.collection(), FORWARDING_RULES | HTTP_PROXIES | HTTPS_PROXIES)
                && let Some(target) = resource.links.iter().find(is_strangers)
            {
                protect_traffic(found, index, target);
            }
        }
    }

    /// Marks what is the user's, and what serves a stranger.
    pub fn protect(&self, mut found: Vec<Finding>, others: &[Arc<Subject>]) -> Vec<Finding> {
        for index in 0..found.len() {
            let Some(resource) = self.inventory.get(&found[index].resource.id) else { continue };
            if resource.opted_out {
                found[index].spare(format!("it is labelled {}", crate::names::CLOUD_IGNORE));
            }
            if self.is_brought(resource, others) {
                found[index].spare("an object asks for it by name or address, so it is the user's");
            }
            if can_be_brought(resource) && self.recorded_as_brought().any(text::is_clipped) {
                found[index].obstruct(
                    "the object asked for more by name than its record holds, so it may be the user's",
                );
            }
            if self.query.subject.is_some_and(claim::may_be_served_under_another_class) {
                found[index]
                    .obstruct("ingress-gce has not let go of the Ingress, and may serve its new class");
            }
            if let Some(backend) = self.foreign_backend(resource) {
                protect_traffic(&mut found, index, backend);
            }
        }
        found
    }

    pub fn leftover(&self, resource: &Resource, proof: Proof, evidence: &str) -> Finding {
        Finding {
            used_by: self.inventory.users(&resource.path).into_iter().map(id_of).collect(),
            handle: resource.id.as_str().into(),
            ..Finding::leftover(id_of(&resource.path), proof, evidence)
        }
    }

    pub fn parent(&self, is_regional: bool) -> String {
        if is_regional { self.place.regional() } else { self.place.global() }
    }

    /// Whether the Ingress asks for a load balancer in that scope now.
    pub fn wants(&self, is_regional: bool) -> bool {
        self.query.record.current.as_ref().is_some_and(|current| claim::is_regional(current) == is_regional)
    }

    pub fn is_on_record(&self, resource: &Resource) -> bool {
        self.query.record.resources.iter().any(|sighting| sighting.resource.id == resource.path)
    }

    pub fn names_another(&self, resource: &Resource) -> bool {
        resource.owner().is_some_and(|owner| owner != self.query.object.path())
    }

    /// Whether the path is a backend service that this cluster's ingress-gce made for a Service port.
    pub fn is_port_backend(&self, path: &str) -> bool {
        let groups = Vec::from_iter(self.inventory.get(path).into_iter().flat_map(groups));
        collection_of(path) == BACKEND_SERVICES
            && names::is_port_backend(self.place, name_of(path))
            && (groups.is_empty() || groups.iter().any(|group| self.is_own_group(group)))
    }

    pub fn is_own_group(&self, path: &str) -> bool {
        let cluster = self.inventory.get(path).and_then(|neg| neg.described("cluster-uid"));
        match (collection_of(path), cluster) {
            (INSTANCE_GROUPS, _) => names::is_instance_group(self.place, name_of(path)),
            (NEGS, Some(cluster)) => cluster == self.place.kube_system_uid,
            (NEGS, None) => names::is_neg(self.place, name_of(path)),
            _ => false,
        }
    }

    fn foreign_backend<'a>(&self, resource: &'a Resource) -> Option<&'a String> {
        match resource.collection() {
            BACKEND_SERVICES => groups(resource).find(|group| !self.is_own_group(group)),
            URL_MAPS => resource.links.iter().find(|backend| !self.is_port_backend(backend)),
            _ => None,
        }
    }

    /// People keep an address that the controller reserved by asking for it under its given name.
    fn is_brought(&self, resource: &Resource, others: &[Arc<Subject>]) -> bool {
        let subjects = self.query.subject.into_iter().chain(others.iter().map(Arc::as_ref));
        let recorded = self.recorded_as_brought().flat_map(|list| list.split(','));
        can_be_brought(resource)
            && (subjects.flat_map(claim::brought).chain(recorded))
                .any(|asked| asked == resource.name() || Some(asked) == resource.address.as_deref())
    }

    fn recorded_as_brought(&self) -> impl Iterator<Item = &str> {
        self.query.record.identities.iter().filter_map(|identity| identity.get("brought"))
    }
}

fn can_be_brought(resource: &Resource) -> bool {
    matches!(resource.collection(), ADDRESSES | CERTIFICATES)
}

fn groups(backend: &Resource) -> impl Iterator<Item = &String> {
    backend.links.iter().filter(|link| !matches!(collection_of(link), HEALTH_CHECKS | "httpHealthChecks"))
}

/// Deleting anything on the way to a stranger's backend would cut its traffic.
pub fn protect_traffic(found: &mut [Finding], last_hop: usize, backend: &str) {
    let mut hops = Vec::from_iter(found.get(last_hop).map(|finding| finding.resource.clone()));
    while let Some(hop) = hops.pop() {
        if let Some(finding) =
            found.iter_mut().find(|other| other.resource == hop && other.obstacle.is_none())
        {
            finding.obstruct(format!("it sends traffic to {backend}, which is not this cluster's"));
            hops.extend(finding.used_by.iter().cloned());
        }
    }
}
