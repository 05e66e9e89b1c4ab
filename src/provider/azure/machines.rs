//! Whose machines are in a load balancer's pools. Load balancers have no tag that names a cluster.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Place,
    api::Api,
    balancers::POOLS,
    inventory::Inventory,
    owner::is_same_address,
    resource::{self, INTERFACES, Resource},
};
use crate::domain::{Node, Unknown};

pub const DEFAULT_NAME: &str = "kubernetes";

pub struct Machines<'a> {
    nodes: &'a [Node],
    /// The network interfaces in the cluster's resource group, apart from those of scale sets.
    interfaces: Vec<Value>,
}

/// The controller names its first load balancers, and the pool in every one, after the cluster.
pub fn is_named_after(balancer: &Value, cluster: &str) -> bool {
    match balancer.list(POOLS) {
        [] => has_name(balancer, cluster, "-internal"),
        pools => pools.iter().any(|pool| is_pool_named(pool, cluster)),
    }
}

/// `None` if the pools leave a choice, as when Services have pools of their own.
pub fn cluster_name(balancer: &Value) -> Option<String> {
    let own = balancer.name().trim_end_matches("-internal").to_owned();
    let pools = balancer.list(POOLS).iter().map(|pool| pool.name().trim_end_matches("-ipv6").to_owned());
    let mut names = BTreeSet::from_iter(pools);
    match [own, DEFAULT_NAME.into()].into_iter().find(|name| is_named_after(balancer, name)) {
        None if names.len() == 1 => names.pop_first(),
        name => name,
    }
}

/// A dual-stack cluster has a second pool for each name.
pub fn is_pool_named(pool: &Value, name: &str) -> bool {
    has_name(pool, name, "-ipv6")
}

fn has_name(item: &Value, name: &str, optional_suffix: &str) -> bool {
    item.name().strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest == optional_suffix)
}

/// The ids of IP configurations, which exist only as long as their interface does.
pub fn attached(balancer: &Value) -> impl Iterator<Item = String> {
    balancer.list(POOLS).iter().flat_map(|pool| pool.list("backendIPConfigurations")).map(Resource::id)
}

pub fn members(balancer: &Value) -> Vec<String> {
    balancer.list(POOLS).iter().flat_map(pool_members).collect()
}

/// IP configurations, and the addresses of a pool that lists those.
pub fn pool_members(pool: &Value) -> impl Iterator<Item = String> {
    let listed = pool.list("loadBalancerBackendAddresses").iter();
    let addresses =
        listed.map(|entry| entry.text("ipAddress").to_owned()).filter(|address| !address.is_empty());
    pool.list("backendIPConfigurations").iter().map(Resource::id).chain(addresses)
}

pub fn is_within(id: &str, parent: &str) -> bool {
    id.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn machine_of(node: &Node) -> Option<String> {
    node.provider_id.strip_prefix("azure://").map(str::to_lowercase)
}

impl<'a> Machines<'a> {
    pub async fn read(
        api: &Api,
        place: Place<'_>,
        inventory: &Inventory,
        nodes: &'a [Node],
    ) -> Result<Self, Unknown> {
        let is_standalone = |member: String| !member.contains("/virtualmachinescalesets/");
        let is_needed = inventory.balancers.iter().any(|balancer| attached(balancer).any(is_standalone));
        let path = resource::listing_path(place.subscription, place.group, INTERFACES);
        Ok(Self { nodes, interfaces: if is_needed { api.list(&path).await? } else { Vec::new() } })
    }

    pub fn is_node(&self, member: &str) -> bool {
        let interface = self.interfaces.iter().find(|interface| is_within(member, &interface.id()));
        let machine = interface.and_then(|interface| interface.link("virtualMachine"));
        self.nodes.iter().any(|node| {
            machine_of(node).is_some_and(|own| is_within(machine.as_deref().unwrap_or(member), &own))
        })
    }

    /// Whether a Node has this address. That is weak evidence, as another network can have the same addresses.
    pub fn is_nodes_address(&self, member: &str) -> bool {
        self.nodes.iter().flat_map(|node| &node.addresses).any(|address| is_same_address(address, member))
    }
}
