//! Picks one object's resources out of an inventory: what Services and Ingresses have in common. Pure.

use std::sync::Arc;

use super::{
    Place, brought, claim, ingress_backends, ingress_frontends, names,
    project::{Project, protect_traffic},
    resource::{
        BACKEND_SERVICES, CERTIFICATES, FORWARDING_RULE, FORWARDING_RULES, HTTP_PROXIES, HTTPS_PROXIES,
        Resource, collection_of, name_of,
    },
    service,
};
use crate::{
    domain::{Finding, Kind, Proof, Reach, Spec, Subject, address},
    provider::Query,
};

pub struct Search<'a> {
    pub project: Project<'a>,
    pub query: &'a Query<'a>,
    /// Finds the resources of the object's kind, given its neighbours.
    find: fn(&Search, &[Arc<Subject>]) -> Vec<Finding>,
}

impl<'a> Search<'a> {
    /// `None` for a kind that no controller on Google Cloud serves.
    pub fn new(project: Project<'a>, query: &'a Query<'a>) -> Option<Self> {
        let find = match query.object.kind {
            Kind::Service => service::findings,
            Kind::Ingress => ingress_findings,
            Kind::Gateway | Kind::CatalogInstance | Kind::SapInstance => return None,
        };
        Some(Self { project, query, find })
    }

    /// The findings, if none is a leftover. Other objects matter only for sparing a leftover, so they need
    /// not be listed then.
    pub fn findings_if_clean(&self) -> Option<Vec<Finding>> {
        Some(self.among(&[], &[])).filter(|found| !found.iter().any(Finding::is_leftover))
    }

    /// `others` are living objects of any kind and name, each of which can ask for an address.
    pub fn findings(&self, others: &[Arc<Subject>]) -> Vec<Finding> {
        let mut neighbours = self.query.neighbours.of(self.query.object);
        neighbours.retain(|other| claim::is_served(other));
        self.among(&neighbours, others)
    }

    fn among(&self, neighbours: &[Arc<Subject>], others: &[Arc<Subject>]) -> Vec<Finding> {
        let mut found = (self.find)(self, neighbours);
        found.extend(self.found_by_address(&found));
        self.protect_repointed(&mut found);
        self.protect(found, others)
    }

    /// Under a wrong cluster id, no name matches. An object that has had resources under the right names may since
    /// have lost its address to a namesake in another cluster.
    fn found_by_address(&self, by_name: &[Finding]) -> Option<Finding> {
        let (record, path) = (self.query.record, self.query.object.path());
        let published = self.query.subject.map_or(&[][..], |subject| &subject.addresses);
        let was_published =
            |own: &str| record.addresses.iter().chain(published).any(|other| address::is_same(own, other));
        if !by_name.is_empty() || record.resources.iter().any(|seen| seen.resource.kind != FORWARDING_RULE) {
            return None;
        }
        let rules = [false, true]
            .map(|is_regional| format!("{}/{FORWARDING_RULES}/", self.project.parent(is_regional)));
        let rule = (rules.into_iter().flat_map(|prefix| self.project.inventory.under(prefix)))
            .find(|rule| rule.owner() == Some(&path) && rule.address.as_deref().is_some_and(was_published))?;
        let evidence = "it has the object's address and name, but is named for another cluster id or UID";
        Some(self.leftover(rule, Proof::None, evidence, Reach::Namesake).wanted_if(record.current.is_some()))
    }

    /// People keep an address by pointing its rule, or its proxy, at a target of their own.
    fn protect_repointed(&self, found: &mut [Finding]) {
        for index in 0..found.len() {
            let Some(resource) = self.project.inventory.get(&found[index].resource.id) else { continue };
            let is_foreign = |target: &&String| match collection_of(target) {
                CERTIFICATES => false,
                BACKEND_SERVICES if names::has_cluster_id(self.project.place, name_of(target)) => false,
                _ => found.iter().all(|own| own.resource.id != **target),
            };
            if matches!(resource.collection(), FORWARDING_RULES | HTTP_PROXIES | HTTPS_PROXIES)
                && let Some(target) = resource.links.iter().find(is_foreign)
            {
                protect_traffic(found, index, target);
            }
        }
    }

    fn protect(&self, mut found: Vec<Finding>, others: &[Arc<Subject>]) -> Vec<Finding> {
        let identities = &self.query.record.identities;
        let is_record_partial = identities.iter().any(brought::is_partial);
        for finding in &mut found {
            if is_record_partial && brought::is_possible_for(&finding.resource.id) {
                finding.obstruct(
                    "the object asked for more by name than its record holds, so it may be the user's",
                );
            }
            if self.query.subject.is_some_and(claim::may_be_served_under_another_class) {
                finding.obstruct("ingress-gce has not let go of the Ingress, and may serve its new class");
            }
        }
        let subjects = self.query.subject.into_iter().chain(others.iter().map(Arc::as_ref));
        let asked = subjects.flat_map(brought::by).chain(identities.iter().flat_map(brought::on_record));
        self.project.protect(found, asked)
    }

    /// `reach` does not apply to an address or a certificate, which any object can ask for.
    pub fn leftover(&self, resource: &Resource, proof: Proof, evidence: &str, reach: Reach) -> Finding {
        let finding = self.project.leftover(resource, proof, evidence);
        if brought::is_possible_for(&resource.path) { finding } else { finding.within(reach) }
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
}

fn ingress_findings(search: &Search, neighbours: &[Arc<Subject>]) -> Vec<Finding> {
    let mut found = Vec::new();
    for is_regional in [false, true] {
        let frontends = ingress_frontends::findings(search, is_regional, neighbours);
        let backends = ingress_backends::findings(search, is_regional, neighbours, &frontends);
        found.extend(frontends.into_iter().chain(backends));
    }
    found
}

/// Whether `other` asks for the resource by name or address or as its standalone NEG, or is an Ingress that would
/// be given it.
pub fn could_want(other: &Subject, finding: &Finding, place: Place) -> bool {
    let path = &finding.resource.id;
    let is_brought = brought::is_possible_for(path)
        && other.asks_for_load_balancer()
        && brought::by(other).any(|asked| finding.aliases.iter().any(|alias| alias == asked));
    let is_shared = || match &other.spec {
        Spec::Ingress(_) => {
            ingress_backends::could_want(other, finding, place)
                || ingress_frontends::has_v1_name(other, path, place)
        }
        Spec::Service(_) | Spec::Gateway(_) | Spec::Instance(_) => false,
    };
    let is_its_neg =
        claim::asks_for_standalone_neg(other) && finding.aliases.contains(&other.reference.path());
    is_brought || is_its_neg || claim::is_served(other) && is_shared()
}
