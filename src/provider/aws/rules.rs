//! The rules that controllers add to the nodes' security groups.

use serde::{Deserialize, Serialize};

use super::{
    find::{BALANCER, CLASSIC, SECURITY_GROUP, is_opted_out},
    inventory::Inventory,
    owner::Owner,
    wire::{self, Peer, Permission},
};
use crate::domain::{Check, Finding, Proof, ResourceId, names};

pub const RULE: &str = "security-group-rule";

const CLIENT: &str = "kubernetes.io/rule/nlb/client=";
const HEALTH: &str = "kubernetes.io/rule/nlb/health=";
const MTU: &str = "kubernetes.io/rule/nlb/mtu";
const TARGET_GROUP_BINDING: &str = "elbv2.k8s.aws/targetGroupBinding=shared";

/// What it takes to revoke one ingress rule.
#[derive(Serialize, Deserialize)]
pub struct Handle {
    pub group: String,
    pub protocol: String,
    pub ports: Option<(String, String)>,
    pub source: String,
    pub description: String,
}

#[derive(Clone, Copy)]
struct Rule<'a> {
    group: &'a wire::SecurityGroup,
    permission: &'a Permission,
    source: &'a Peer,
}

impl Rule<'_> {
    fn finding(self, proof: Proof, evidence: &str) -> Finding {
        let all = self.permission.ip_protocol == "-1";
        let handle = Handle {
            group: self.group.group_id.clone(),
            protocol: self.permission.ip_protocol.clone(),
            ports: self.permission.from_port.clone().zip(self.permission.to_port.clone()).filter(|_| !all),
            source: self.source.id.clone(),
            description: self.source.description.clone(),
        };
        let traffic = match &handle.ports {
            None if all => "all".to_owned(),
            None => handle.protocol.clone(),
            Some((from, to)) if from == to => format!("{}:{from}", handle.protocol),
            Some((from, to)) => format!("{}:{from}-{to}", handle.protocol),
        };
        let resource = ResourceId::new(RULE, &format!("{}/{traffic}/{}", handle.group, handle.source));
        let handle = serde_json::to_value(handle).unwrap_or_default();
        let mut finding = Finding { handle, ..Finding::leftover(resource, proof, evidence) };
        if is_opted_out(&self.group.tag_set) {
            finding.spare(format!("its security group is tagged {}", names::CLOUD_IGNORE));
        }
        finding.exempt_from(&[Check::Protection, Check::Backends])
    }
}

fn ingress_rules(group: &wire::SecurityGroup) -> impl Iterator<Item = Rule<'_>> {
    group.ip_permissions.iter().flat_map(move |permission| {
        let sources = permission.groups.iter().chain(&*permission.ip_ranges).chain(&*permission.ipv6_ranges);
        sources.map(move |source| Rule { group, permission, source })
    })
}

/// `found` holds the object's load balancers and security groups.
pub fn add_findings(found: &mut Vec<Finding>, inventory: &Inventory, owner: &Owner) {
    let mut rules = Vec::new();
    for own_group in found.iter_mut().filter(|finding| finding.resource.kind == SECURITY_GROUP) {
        rules.extend(rules_from(own_group, inventory));
    }
    if let Some(name) = &owner.uid_name {
        let nlb = inventory.balancers.iter().find(|balancer| balancer.item.load_balancer_name == *name);
        let nlb = nlb.map(|nlb| ResourceId::new(BALANCER, &nlb.item.load_balancer_arn));
        for group in &inventory.security_groups {
            rules.extend(nlb_rules(group, name, nlb.as_ref(), inventory, owner));
        }
    }
    found.extend(rules);
}

/// Rules in other groups that name the object's security group, and so keep it from being deleted.
pub fn rules_from(own_group: &mut Finding, inventory: &Inventory) -> Vec<Finding> {
    let id = own_group.resource.id.clone();
    let is_classics = (inventory.security_groups.iter())
        .any(|group| group.group_id == id && group.group_name.starts_with("k8s-elb-"));
    let balancers: Vec<_> =
        own_group.used_by.iter().filter(|user| matches!(&*user.kind, CLASSIC | BALANCER)).cloned().collect();
    let mut rules = Vec::new();
    for group in inventory.security_groups.iter().filter(|group| group.group_id != id) {
        let mut by_hand =
            group.ip_permissions_egress.iter().flat_map(|egress| &*egress.groups).any(|peer| peer.id == id);
        for rule in ingress_rules(group).filter(|rule| rule.source.id == id) {
            let from_cloud_controller =
                is_classics && rule.permission.ip_protocol == "-1" && rule.source.description.is_empty();
            if from_cloud_controller || rule.source.description == TARGET_GROUP_BINDING {
                let mut finding =
                    rule.finding(own_group.proof, "admits traffic from the object's security group");
                if !own_group.is_leftover() {
                    finding.standing = own_group.standing.clone();
                }
                finding.is_unused = own_group.is_unused;
                finding.check_users(balancers.iter().cloned());
                rules.push(finding);
            } else {
                by_hand = true;
            }
        }
        if by_hand {
            own_group.obstruct(format!("a rule in {} that no controller made refers to it", group.group_id));
        }
    }
    own_group.used_by.extend(rules.iter().map(|rule| rule.resource.clone()));
    rules
}

fn nlb_rules(
    group: &wire::SecurityGroup,
    name: &str,
    nlb: Option<&ResourceId>,
    inventory: &Inventory,
    owner: &Owner,
) -> Vec<Finding> {
    let is_own = |rule: &Rule, prefix| rule.source.description.strip_prefix(prefix) == Some(name);
    let mut rules = Vec::new();
    for rule in ingress_rules(group) {
        let finding = if is_own(&rule, CLIENT) || is_own(&rule, HEALTH) {
            let mut finding = rule.finding(Proof::Uid, "its description is derived from the object's UID");
            let through = balancers_through(rule, inventory);
            finding.is_unused = nlb.is_some() && through.is_empty();
            finding.check_users(nlb.cloned().into_iter().chain(through));
            Some(finding)
        } else if rule.source.description == MTU {
            mtu_rule(rule, name, owner)
        } else {
            None
        };
        rules.extend(finding.map(|finding| finding.wanted_if(owner.wants("nlb"))));
    }
    rules
}

/// The controller adds no rule for a port that is open already, whoever that was opened for. So a
/// Service that took over a node port depends on the rule of the one before it.
fn balancers_through(rule: Rule, inventory: &Inventory) -> Vec<ResourceId> {
    let port = &rule.permission.from_port;
    let groups = inventory.target_groups.iter().map(|group| &group.item);
    let groups =
        groups.filter(|group| port.is_some() && (group.port == *port || group.health_check_port == *port));
    groups.flat_map(|group| inventory.balancers_of(group)).collect()
}

/// One MTU rule serves every NLB with the same client range. It counts as a leftover only of the last of them to go.
fn mtu_rule(rule: Rule, name: &str, owner: &Owner) -> Option<Finding> {
    let clients = ingress_rules(rule.group)
        .filter(|other| other.source.id == rule.source.id)
        .filter_map(|other| Some((other.source.description.strip_prefix(CLIENT)? == name, other)));
    let (own, others): (Vec<_>, Vec<_>) = clients.partition(|(is_own, _)| *is_own);
    let mut finding = rule.finding(Proof::Attached, "added for the object's client rule");
    if own.is_empty() {
        if !owner.query.record.has_seen(&finding.resource) {
            return None;
        }
        finding.proof = Proof::Name;
    }
    finding.check_users(own.iter().map(|(_, client)| client.finding(Proof::Uid, "").resource));
    if !others.is_empty() {
        finding.spare("other load balancers need it");
    }
    Some(finding)
}

/// The NLBs that the group has rules for, by name.
pub fn nlb_names(group: &wire::SecurityGroup) -> impl Iterator<Item = &str> {
    ingress_rules(group).filter_map(|rule| {
        [CLIENT, HEALTH].into_iter().find_map(|prefix| rule.source.description.strip_prefix(prefix))
    })
}

/// The rules that the cloud controller manager added for NLBs.
pub fn of_nlbs(group: &wire::SecurityGroup) -> impl Iterator<Item = ResourceId> {
    let is_for_nlb =
        |rule: &Rule| [CLIENT, HEALTH, MTU].iter().any(|start| rule.source.description.starts_with(start));
    ingress_rules(group).filter(is_for_nlb).map(|rule| rule.finding(Proof::None, "").resource)
}

/// The group's MTU rules. Each stays for as long as there is a client rule with the same range.
pub fn mtu_rules(group: &wire::SecurityGroup) -> impl Iterator<Item = Finding> {
    ingress_rules(group).filter(|rule| rule.source.description == MTU).map(|rule| {
        let clients = ingress_rules(group).filter(|other| {
            other.source.id == rule.source.id && other.source.description.starts_with(CLIENT)
        });
        let mut finding =
            rule.finding(Proof::Name, "added for NLBs, in a security group that is this cluster's alone");
        finding.check_users(clients.map(|client| client.finding(Proof::Uid, "").resource));
        Finding { is_unused: finding.used_by.is_empty(), ..finding }
    })
}
