//! What an inventory says of a resource, whichever object it is asked for. Pure.

use super::{
    Place, brought,
    inventory::Inventory,
    machines, names,
    resource::{
        BACKEND_SERVICES, FORWARDING_RULES, HEALTH_CHECKS, INSTANCE_GROUPS, NEGS, Resource, URL_MAPS,
        collection_of, id_of, name_of, parent_of,
    },
};
use crate::domain::{Backends, Check, Finding, Proof};

#[derive(Clone, Copy)]
pub struct Project<'a> {
    pub place: Place<'a>,
    pub inventory: &'a Inventory,
}

impl<'p> Project<'p> {
    pub fn leftover(&self, resource: &Resource, proof: Proof, evidence: &str) -> Finding {
        let finding = Finding {
            handle: resource.id.as_str().into(),
            ..Finding::leftover(id_of(&resource.path), proof, evidence)
        };
        // Of all that Compute offers, only an instance has deletion protection.
        let mut finding = finding.exempt_from(&[Check::Protection]);
        finding.check_users(self.inventory.users(&resource.path).into_iter().map(id_of));
        finding.known_as(brought::aliases(resource)).reached_at(resource.address.as_deref())
    }

    /// Marks what is the user's, and what serves another's backends. `asked` are the names and addresses that
    /// objects ask for: people keep an address that the controller reserved by asking for it under its name.
    pub fn protect<'n>(&self, mut found: Vec<Finding>, asked: impl Iterator<Item = &'n str>) -> Vec<Finding> {
        let asked = Vec::from_iter(asked);
        for index in 0..found.len() {
            let Some(resource) = self.inventory.get(&found[index].resource.id) else { continue };
            found[index].check_ignore_tag(resource.opted_out.then_some("it"));
            if brought::aliases(resource).any(|alias| asked.contains(&alias)) {
                found[index].spare("an object asks for it by name or address, so it is the user's");
            }
            // Services can share an address on different ports. One that publishes it then has a rule of its own.
            if found[index].is_leftover() && self.is_one_of_several_rules(resource) {
                found[index].addresses = Box::default();
            }
            if let Some(backend) = self.foreign_backend(resource) {
                protect_traffic(&mut found, index, backend);
            }
            // The machines of a target pool that is in use take a listing of their own.
            if !machines::is_serving_pool(&found[index]) {
                found[index].check_backends(self.own_backends(resource));
            }
        }
        found
    }

    fn is_one_of_several_rules(&self, rule: &Resource) -> bool {
        let mut rules = self.inventory.under(format!("{}/{FORWARDING_RULES}/", parent_of(&rule.path)));
        rule.collection() == FORWARDING_RULES
            && rules.any(|other| other.address == rule.address && other.path != rule.path)
    }

    /// The health of a backend is not read, so any that exists may be serving.
    fn own_backends(&self, resource: &Resource) -> Backends {
        if resource.collection() != BACKEND_SERVICES || self.inventory.users(&resource.path).is_empty() {
            return Backends::Idle;
        }
        let may_have_members = |group: &&String| {
            self.is_own_group(group) && self.inventory.get(group).is_none_or(|neg| neg.size > 0)
        };
        groups(resource).find(may_have_members).map_or(Backends::Idle, |group| Backends::Own(group.clone()))
    }

    /// The network tags of the cluster's machines, which its firewalls apply to.
    pub fn node_tags(self) -> impl Iterator<Item = &'p String> {
        let own =
            self.inventory.all().filter(move |resource| names::has_cluster_id(self.place, resource.name()));
        own.flat_map(|firewall| &firewall.tags)
    }

    pub fn parent(&self, is_regional: bool) -> String {
        if is_regional { self.place.regional() } else { self.place.global() }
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
}

fn groups(backend: &Resource) -> impl Iterator<Item = &String> {
    backend.links.iter().filter(|link| !matches!(collection_of(link), HEALTH_CHECKS | "httpHealthChecks"))
}

/// Protects every resource on the way to someone else's backend, because deleting any would cut its traffic.
pub fn protect_traffic(found: &mut [Finding], last_hop: usize, backend: &str) {
    let mut hops = Vec::from_iter(found.get(last_hop).map(|finding| finding.resource.clone()));
    while let Some(hop) = hops.pop() {
        if let Some(finding) =
            found.iter_mut().find(|other| other.resource == hop && other.obstacle.is_none())
        {
            finding
                .obstruct(format!("it sends traffic to {backend}, which is not known to be this cluster's"));
            hops.extend(finding.used_by.iter().cloned());
        }
    }
}
