//! Whose machines a load balancer sends traffic to, and whose ports have a security group.

use serde_json::json;

use super::{
    api::{Api, OCTAVIA},
    find::{BALANCER, LISTENER, POOL, SECURITY_GROUP},
    inventory::{Child, Inventory, Member, Port},
    names::published_ip,
};
use crate::domain::{Backends, Finding, Node, Proof, Record, Unknown, address};

pub struct Machines<'a> {
    pub inventory: &'a Inventory,
    pub nodes: &'a [Node],
}

/// A provider id is `openstack:///ID`, or has the region before the id.
pub fn server_of(node: &Node) -> Option<&str> {
    node.provider_id.strip_prefix("openstack://")?.rsplit('/').next().filter(|id| !id.is_empty())
}

pub async fn members(api: Api<'_>, pool: &Child) -> Result<Vec<Member>, Unknown> {
    api.list(OCTAVIA, &["pools", &pool.item.id, "members"], &[]).await
}

impl Machines<'_> {
    /// Networks often have the same addresses, so an address counts only for a Node with no provider id.
    pub fn is_nodes(&self, port: &Port) -> bool {
        let has_address =
            |node: &Node| port.fixed_ips.iter().any(|ip| node.addresses.contains(&ip.ip_address));
        self.nodes
            .iter()
            .any(|node| server_of(node).map_or_else(|| has_address(node), |id| id == port.device_id))
    }

    fn ports_of<'p>(&'p self, member: &'p Member) -> impl Iterator<Item = &'p Port> + Clone {
        self.inventory.ports.iter().filter(|port| {
            port.fixed_ips.iter().any(|ip| {
                address::is_same(&ip.ip_address, &member.address)
                    && member.subnet_id.as_ref().is_none_or(|it| *it == ip.subnet_id)
            })
        })
    }

    /// A member that answers exists, even if it is outside the project.
    pub fn exists(&self, member: &Member) -> bool {
        self.ports_of(member).any(Port::is_machines) || member.operating_status == "ONLINE"
    }

    /// A member need not name its subnet, and a machine in another network may have the same address.
    fn is_node(&self, member: &Member) -> bool {
        let mut machines = self.ports_of(member).filter(|port| port.is_machines());
        match machines.clone().next() {
            Some(_) => machines.all(|port| self.is_nodes(port)),
            None => self.nodes.iter().any(|node| node.addresses.contains(&member.address)),
        }
    }

    pub async fn inspect(
        &self,
        api: Api<'_>,
        record: &Record,
        findings: &mut [Finding],
    ) -> Result<(), Unknown> {
        for finding in findings.iter_mut().filter(|it| it.is_leftover()) {
            let id = finding.resource.id.clone();
            let is_behind: &(dyn Fn(&Child) -> bool + Sync) = match &*finding.resource.kind {
                BALANCER => &|pool| pool.is_in(&id),
                LISTENER => &|pool| pool.listeners.iter().any(|it| it.id == id),
                POOL => &|pool| pool.item.id == id,
                SECURITY_GROUP => {
                    self.check_ports(finding);
                    continue;
                }
                _ => continue,
            };
            let mut all = Vec::new();
            for pool in &self.inventory.pools {
                if is_behind(pool) {
                    all.extend(members(api, pool).await?);
                }
            }
            let backends = self.classify(&all, finding, record);
            finding.check_backends(backends);
        }
        Ok(())
    }

    fn classify(&self, members: &[Member], finding: &Finding, record: &Record) -> Backends {
        let (own, others): (Vec<_>, Vec<_>) = members.iter().partition(|it| self.is_node(it));
        let Some(stranger) = others.into_iter().find(|it| self.exists(it)) else {
            let healthy = own.iter().find(|it| it.operating_status != "ERROR");
            return healthy.map_or(Backends::Idle, |it| Backends::Own(it.address.clone()));
        };
        let published = Vec::from_iter(record.addresses.iter().filter_map(|it| published_ip(it)));
        // A second cluster of the same name gives the same names. Its load balancer was never this object's.
        let is_twins = own.is_empty()
            && !self.nodes.is_empty()
            && finding.proof == Proof::Name
            && !finding.addresses.is_empty()
            && !published.is_empty()
            && !finding.addresses.iter().any(|own| own.parse().is_ok_and(|own| published.contains(&own)));
        let backend = stranger.address.clone();
        if is_twins {
            Backends::Foreign { backend, owner: "another cluster of the same name".into() }
        } else {
            Backends::Unclear(backend)
        }
    }

    /// The controller puts the group on the Nodes' ports, and takes it off again before it deletes it. Octavia's own
    /// ports go with the load balancer.
    fn check_ports(&self, group: &mut Finding) {
        let holders = self
            .inventory
            .ports
            .iter()
            .filter(|it| it.security_groups.contains(&group.resource.id) && it.made_for().is_none());
        let (of_nodes, others): (Vec<_>, Vec<_>) = holders.partition(|port| self.is_nodes(port));
        group.handle = json!({"ports": Vec::from_iter(of_nodes.iter().map(|port| &port.item.id))});
        if let Some(port) = others.first() {
            group.obstruct(format!("the port {} has it, and is no Node's", port.item.id));
        }
        group.check_users([]);
    }
}
