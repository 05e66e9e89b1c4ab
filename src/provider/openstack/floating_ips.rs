//! Whether a floating IP is an object's. Pure.
//!
//! One that the user asked to keep looks just like one that has leaked. So none is deleted unless cloudhold has seen
//! its object, and knows what that asked for.

use super::{
    claim::{self, BROUGHT_ADDRESS, KEEP_ADDRESS},
    find::{FLOATING_IP, Held, Search},
    inventory::FloatingIp,
    names::SERVICE_ADDRESS,
};
use crate::domain::{Check, Finding, Proof, ResourceId};

pub const MAY_BE_KEPT: &str = "made for the object, which was never seen and may have asked to keep it";

impl Search<'_> {
    pub fn floating_ip(&self, ip: &FloatingIp, held: &[Held]) -> Option<Finding> {
        let (record, address, description) =
            (self.query.record, &*ip.floating_ip_address, &ip.item.description);
        let (resource, is_published) =
            (ResourceId::new(FLOATING_IP, &ip.item.id), self.has_published(address));
        let is_described = *description == self.names.address;
        // The last Service on a shared load balancer takes over the address of the first.
        let is_controllers = is_described || description.starts_with(SERVICE_ADDRESS);
        // cloud-provider-openstack notes an id on the Service, and also publishes an address that the user attached.
        let may_be_in_tree =
            self.query.subject.is_some_and(|it| it.service().is_some() && claim::balancer_id(it).is_none());
        let own = held.iter().find(|it| ip.port_id.is_some() && it.balancer.vip_port_id == ip.port_id);
        let (mut proof, mut evidence) = match own.map(|it| it.finding.proof) {
            // The provider in Kubernetes itself describes none. A user's own on an internal Service was never published.
            Some(Proof::Uid) if is_controllers || description.is_empty() && is_published => {
                (Proof::Attached, "on the object's load balancer")
            }
            Some(Proof::Uid) if description.is_empty() => {
                (Proof::None, "on the object's load balancer, but not known to have been its address")
            }
            Some(proof) if is_controllers => {
                (proof, "on the object's load balancer, and described as a controller's")
            }
            Some(_) => {
                let mut finding =
                    self.finding(FLOATING_IP, &ip.item, Proof::None, "on the object's load balancer", false);
                finding.spare("no controller made it");
                return Some(finding.reached_at([address]));
            }
            None if is_published && (is_described || is_controllers && record.has_seen(&resource)) => {
                (Proof::Name, "described as a controller's, and seen as the object's address")
            }
            None if record.is_anchored(&resource) && (is_controllers || description.is_empty()) => {
                (Proof::Name, "seen on the object's load balancer")
            }
            None if record.has_seen(&resource)
                || is_published && ip.port_id.is_none() && description.is_empty() && may_be_in_tree =>
            {
                (Proof::None, "it was the object's address")
            }
            None => return None,
        };
        let of_subject = self.query.subject.and_then(claim::identity);
        let all = || record.identities.iter().chain(&record.current);
        if all().next().is_none() && proof > Proof::None {
            (proof, evidence) = (Proof::None, MAY_BE_KEPT);
        }
        let is_in_use = match own {
            Some(held) => !held.is_shared,
            None => self.query.subject.is_some_and(|it| it.addresses.iter().any(|own| own == address)),
        };
        let finding = self.finding(FLOATING_IP, &ip.item, proof, evidence, self.is_wanted() && is_in_use);
        let mut finding = finding.exempt_from(&[Check::Backends]).known_as([address]).reached_at([address]);
        // Any request ever made counts, since an edit may drop the annotation along with the type.
        if all().chain(&of_subject).any(|it| it.get(BROUGHT_ADDRESS) == Some(address)) {
            finding.spare("the user brought it");
        } else if all().chain(&of_subject).any(|it| it.get(KEEP_ADDRESS).is_some()) {
            finding.spare("the user asked to keep it");
        }
        if !ip.port_forwardings.is_empty() {
            finding.spare("it forwards ports");
        }
        self.spare_if_asked_for(&mut finding);
        let port = || ip.port_id.as_ref().map(|id| ResourceId::new("port", id));
        // Its port may still be listed for a moment after its load balancer has gone.
        let is_own_port = |port: &ResourceId| {
            record.has_seen(&ResourceId::new(super::find::VIP_PORT, &port.id))
                && self.inventory.balancers.iter().all(|it| it.vip_port_id.as_ref() != Some(&port.id))
        };
        finding.is_shared_in_cluster =
            finding.is_leftover() && own.is_some_and(|it| it.finding.is_shared_in_cluster);
        if let Some(held) = own.filter(|held| held.is_shared && finding.is_leftover()) {
            finding.left_to.clone_from(&held.finding.left_to);
        }
        finding.check_users(
            own.map(|it| it.finding.resource.clone()).or_else(|| port().filter(|it| !is_own_port(it))),
        );
        Some(finding)
    }
}
