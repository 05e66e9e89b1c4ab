//! Picks one object's resources out of an inventory. Pure.

use std::sync::Arc;

use serde_json::json;

use super::{
    claim,
    inventory::{Balancer, Child, Inventory, Item},
    names::{self, Names, SERVICE_PREFIX},
};
use crate::{
    domain::{Check, Finding, Proof, ResourceId, Standing, Subject},
    provider::Query,
};

pub const BALANCER: &str = "load-balancer";
pub const TAG: &str = "load-balancer-tag";
pub const LISTENER: &str = "listener";
pub const POOL: &str = "pool";
pub const VIP_PORT: &str = "vip-port";
pub const FLOATING_IP: &str = "floating-ip";
pub const SECURITY_GROUP: &str = "security-group";

const NAMED_AFTER_UID: &str = "named after the object's UID";
const NAMED: &str = "named or tagged for this cluster and the object";

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub inventory: &'a Inventory,
    pub names: &'a Names,
    pub query: &'a Query<'a>,
    /// Other living objects.
    pub others: &'a [Arc<Subject>],
}

/// A load balancer that the object has, or has a part in.
pub struct Held<'a> {
    pub balancer: &'a Balancer,
    pub finding: Finding,
    /// It stays for other Services, or for the user who made it.
    pub is_shared: bool,
}

/// A group that is named after the object's UID was never used by a namesake's load balancer.
pub fn detach_from_namesakes(findings: &mut [Finding]) {
    let is_namesakes = |it: &&Finding| {
        matches!(it.standing, Standing::Spared(_)) && (it.left_to.is_some() || it.serves.is_some())
    };
    let of_namesakes = Vec::from_iter(findings.iter().filter(is_namesakes).map(|it| it.resource.clone()));
    for group in findings.iter_mut().filter(|it| it.resource.kind == SECURITY_GROUP && it.proof == Proof::Uid)
    {
        group.used_by.retain(|user| !of_namesakes.contains(user));
    }
}

impl<'a> Search<'a> {
    pub fn findings(&self) -> Vec<Finding> {
        let held = Vec::from_iter(self.inventory.balancers.iter().filter_map(|it| self.balancer(it)));
        let parts = Vec::from_iter(
            held.iter().filter(|it| it.is_shared).flat_map(|it| self.parts(it.balancer, it.finding.proof)),
        );
        let whole = held.iter().filter(|it| !it.is_shared).map(|it| &it.finding);
        let frontends = Vec::from_iter(
            whole.chain(parts.iter().filter(|it| it.resource.kind == LISTENER)).map(|it| it.resource.clone()),
        );
        let mut found = Vec::from_iter(
            self.inventory.security_groups.iter().filter_map(|it| self.security_group(it, &frontends)),
        );
        found.extend(self.inventory.floating_ips.iter().filter_map(|it| self.floating_ip(it, &held)));
        found.extend(self.vip_ports(&held));
        held.into_iter().map(|it| it.finding).chain(parts).chain(found).collect()
    }

    pub fn is_wanted(&self) -> bool {
        self.query.record.current.is_some()
    }

    pub fn has_published(&self, address: &str) -> bool {
        let mut all =
            self.query.record.addresses.iter().chain(self.query.subject.iter().flat_map(|it| &it.addresses));
        all.any(|published| names::published_ip(published).is_some_and(|ip| address.parse() == Ok(ip)))
    }

    /// OpenStack has no deletion protection. A living namesake has the same names, and so wants what only they prove.
    pub fn finding(&self, kind: &str, item: &Item, proof: Proof, evidence: &str, is_wanted: bool) -> Finding {
        let mut finding =
            Finding::leftover(ResourceId::new(kind, &item.id), proof, evidence).wanted_if(is_wanted);
        finding.check_ignore_tag(item.is_opted_out().then_some("it"));
        let mut namesakes = self.others.iter().filter(|it| it.reference.has_name_of(self.query.object));
        if let Some(namesake) = namesakes.find(|it| proof <= Proof::Name && claim::claim(it).is_some()) {
            finding.left_to = finding.is_leftover().then(|| namesake.reference.path().into());
            finding.spare(format!("{} uses it", namesake.reference));
        }
        finding.exempt_from(&[Check::Protection])
    }

    pub fn spare_if_asked_for(&self, finding: &mut Finding) {
        if let Some(other) = self.others.iter().find(|other| claim::asks_for(other, &finding.aliases)) {
            finding.spare(format!("{} asks for it", other.reference));
        }
    }

    fn balancer(&self, balancer: &'a Balancer) -> Option<Held<'a>> {
        let (Self { inventory, names, query, .. }, item) = (*self, &balancer.item);
        let is_published = || inventory.addresses_of(balancer).any(|it| self.has_published(it));
        let owner = names::in_name(&item.name);
        let is_by_uid = names.by_uid.as_ref() == Some(&item.name);
        let mut children = inventory.listeners.iter().chain(&inventory.pools).filter(|it| it.is_in(&item.id));
        let (proof, evidence) = if is_by_uid {
            (Proof::Uid, NAMED_AFTER_UID)
        } else if item.name == names.balancer
            || item.tags.contains(&names.balancer)
            || children.any(|it| names.has_child(&it.item))
        {
            (Proof::Name, NAMED)
        } else if owner.as_ref().is_some_and(|it| it.object.has_name_of(query.object)) && is_published() {
            (Proof::None, "its address was the object's, but it is named for another cluster")
        } else if query.record.has_seen(&ResourceId::new(BALANCER, &item.id))
            && owner.is_none()
            && !item.tags.iter().any(|it| it.starts_with(SERVICE_PREFIX))
        {
            (Proof::None, "seen earlier, but no longer named as this object's")
        } else {
            return None;
        };
        let other_tag = item.tags.iter().find(|tag| {
            tag.starts_with(SERVICE_PREFIX) && **tag != names.balancer && **tag != item.name
                || **tag == item.name && proof == Proof::Name && item.name != names.balancer
        });
        let is_controllers = proof != Proof::Name
            || item.name == names.balancer
            || item.name.starts_with(&names.cluster_prefix);
        let is_shared = other_tag.is_some() || !is_controllers;
        // A second cluster of the same name gives the same names, and its load balancer must not go on record as proven.
        let is_tied = || is_published() || query.subject.and_then(claim::balancer_id) == Some(&item.id);
        let proof = if proof == Proof::Name && self.is_wanted() && !is_tied() { Proof::None } else { proof };
        let finding = self.finding(BALANCER, item, proof, evidence, self.is_wanted() && !is_shared);
        let mut finding = finding
            .exempt_from(&[Check::Users])
            .known_as([&*item.id])
            .reached_at(inventory.addresses_of(balancer));
        finding.handle = json!({"status": balancer.provisioning_status});
        if let Some(tag) = other_tag {
            finding.is_shared_in_cluster =
                is_controllers && finding.is_leftover() && tag.starts_with(&names.cluster_prefix);
            // Once the object's tag is off, the load balancer is the other's to delete.
            let successor = names::in_name(tag)
                .filter(|_| finding.is_shared_in_cluster && !item.tags.contains(&names.balancer));
            finding.left_to = finding.left_to.or(successor.map(|it| it.object.path().into()));
            finding.spare(format!("another Service shares it, and has tagged it {tag}"));
        } else if is_shared {
            finding.spare("the user made it");
        } else if let Some(listener) =
            inventory.listeners.iter().find(|it| it.is_in(&item.id) && !self.is_controllers(it, item))
        {
            finding.obstruct(format!("it has the listener {}, which no controller made", listener.item.id));
        }
        self.spare_if_asked_for(&mut finding);
        Some(Held { balancer, finding, is_shared })
    }

    fn is_controllers(&self, listener: &Child, balancer: &Item) -> bool {
        let name = &listener.item.name;
        self.names.has_child(&listener.item)
            || name.contains(&balancer.name)
            || name.contains(&self.names.cluster_prefix)
    }

    /// What the object has on a load balancer that stays. Its tag keeps the last Service from deleting that.
    fn parts(&self, balancer: &Balancer, proof: Proof) -> Vec<Finding> {
        let (Self { inventory, names, .. }, whole) = (*self, &balancer.item);
        let part = |kind, item: &Item| {
            let mut finding = self.finding(kind, item, proof, NAMED, self.is_wanted());
            finding.check_ignore_tag(whole.is_opted_out().then_some("its load balancer"));
            finding.exempt_from(&[Check::Users])
        };
        let is_own = |child: &&Child| child.is_in(&whole.id) && names.has_child(&child.item);
        let mut parts =
            Vec::from_iter(inventory.listeners.iter().filter(is_own).map(|it| part(LISTENER, &it.item)));
        for pool in inventory.pools.iter().filter(is_own) {
            let mut finding = part(POOL, &pool.item);
            finding.check_users(pool.listeners.iter().map(|it| ResourceId::new(LISTENER, &it.id)));
            parts.push(finding);
        }
        if whole.tags.contains(&names.balancer) {
            let item = Item { id: format!("{}/{}", whole.id, names.balancer), ..Item::default() };
            let mut tag = part(TAG, &item).exempt_from(&[Check::Backends]);
            tag.check_users(parts.iter().map(|it| it.resource.clone()));
            parts.push(tag);
        }
        parts
    }

    /// Octavia deletes the port with its load balancer, unless that fails halfway.
    fn vip_ports(&self, held: &[Held]) -> Vec<Finding> {
        let mut found = Vec::new();
        for port in &self.inventory.ports {
            let Some(id) = port.made_for() else { continue };
            let balancer = ResourceId::new(BALANCER, id);
            let evidence = "Octavia made it for the object's load balancer";
            let mut finding = match held.iter().find(|it| it.finding.resource == balancer) {
                Some(Held { is_shared: false, finding, .. }) => {
                    let mut own =
                        self.finding(VIP_PORT, &port.item, finding.proof, evidence, self.is_wanted());
                    own.check_users([balancer]);
                    own
                }
                None if self.query.record.has_seen(&ResourceId::new(VIP_PORT, &port.item.id))
                    && self.inventory.balancers.iter().all(|it| it.item.id != id) =>
                {
                    self.finding(VIP_PORT, &port.item, Proof::Name, evidence, false)
                }
                _ => continue,
            };
            finding = finding.exempt_from(&[Check::Users, Check::Backends]);
            found.push(finding);
        }
        found
    }

    /// The ports that have it are checked along with the backends.
    fn security_group(&self, group: &Item, frontends: &[ResourceId]) -> Option<Finding> {
        let (proof, evidence) = match () {
            () if self.names.has_security_group(&group.name) => (Proof::Uid, NAMED_AFTER_UID),
            () if group.name == self.names.balancer && names::in_security_group(group).is_some() => {
                (Proof::Name, NAMED)
            }
            () => return None,
        };
        let mut finding = self.finding(SECURITY_GROUP, group, proof, evidence, self.is_wanted());
        finding.used_by.extend(frontends.iter().cloned());
        Some(finding.exempt_from(&[Check::Backends]))
    }
}
