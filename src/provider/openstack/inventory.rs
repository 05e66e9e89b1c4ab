//! One listing of everything in the project that a load balancer is made of.

use serde::{Deserialize, Deserializer};

use super::api::{Api, NEUTRON, OCTAVIA};
use crate::domain::{Unknown, names};

#[derive(Default)]
pub struct Inventory {
    pub balancers: Vec<Balancer>,
    pub listeners: Vec<Child>,
    pub pools: Vec<Child>,
    pub floating_ips: Vec<FloatingIp>,
    pub ports: Vec<Port>,
    pub security_groups: Vec<Item>,
}

/// The fields that every resource has. OpenStack sends null for many that are empty.
#[derive(Default, Deserialize)]
pub struct Item {
    pub id: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub name: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub description: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub tags: Vec<String>,
    #[serde(default, deserialize_with = "or_empty")]
    pub created_at: String,
}

#[derive(Deserialize)]
pub struct Balancer {
    #[serde(flatten)]
    pub item: Item,
    pub provisioning_status: String,
    pub vip_address: Option<String>,
    pub vip_port_id: Option<String>,
}

/// A listener or a pool.
#[derive(Deserialize)]
pub struct Child {
    #[serde(flatten)]
    pub item: Item,
    pub loadbalancers: Vec<Item>,
    /// Those that send traffic to a pool.
    #[serde(default)]
    pub listeners: Vec<Item>,
}

#[derive(Deserialize)]
pub struct FloatingIp {
    #[serde(flatten)]
    pub item: Item,
    pub floating_ip_address: String,
    pub port_id: Option<String>,
    /// It has no port while it is used for these.
    #[serde(default, deserialize_with = "or_empty")]
    pub port_forwardings: Vec<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Port {
    #[serde(flatten)]
    pub item: Item,
    pub device_id: String,
    pub device_owner: String,
    pub fixed_ips: Vec<FixedIp>,
    #[serde(default)]
    pub security_groups: Vec<String>,
}

#[derive(Deserialize)]
pub struct FixedIp {
    pub subnet_id: String,
    pub ip_address: String,
}

#[derive(Deserialize)]
pub struct Member {
    pub address: String,
    pub subnet_id: Option<String>,
    pub operating_status: String,
}

fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub async fn list(api: Api<'_>) -> Result<Inventory, Unknown> {
    let of_groups = ["id", "project_id", "name", "description", "tags", "created_at"];
    let of_ports = [&of_groups[..], &["device_id", "device_owner", "fixed_ips", "security_groups"]].concat();
    let (mut balancers, listeners, pools, floating_ips, ports, security_groups): (
        Vec<Balancer>,
        _,
        _,
        _,
        _,
        Vec<Item>,
    ) = tokio::try_join!(
        api.list(OCTAVIA, &["loadbalancers"], &[]),
        api.list(OCTAVIA, &["listeners"], &[]),
        api.list(OCTAVIA, &["pools"], &[]),
        api.list(NEUTRON, &["floatingips"], &[]),
        api.list(NEUTRON, &["ports"], &of_ports),
        api.list(NEUTRON, &["security-groups"], &of_groups),
    )?;
    // Every project has this group. Neutron answers a token that may not read with empty lists.
    if !security_groups.iter().any(|group| group.name == "default") {
        return Err(Unknown::new(
            "Neutron does not show the project's default security group, so it may be hiding everything; the credentials need the role reader",
        ));
    }
    // Older releases list deleted ones. Every other status, `PENDING_DELETE` and `ERROR` too, is present.
    balancers.retain(|balancer| balancer.provisioning_status != "DELETED");
    Ok(Inventory { balancers, listeners, pools, floating_ips, ports, security_groups })
}

impl Inventory {
    pub fn addresses(&self) -> impl Iterator<Item = &str> + Clone {
        let private = self.balancers.iter().filter_map(|it| it.vip_address.as_deref());
        private.chain(self.floating_ips.iter().map(|it| &*it.floating_ip_address))
    }

    pub fn addresses_of<'a>(&'a self, balancer: &'a Balancer) -> impl Iterator<Item = &'a str> {
        let floating =
            self.floating_ips.iter().filter(|it| it.port_id.is_some() && it.port_id == balancer.vip_port_id);
        balancer.vip_address.as_deref().into_iter().chain(floating.map(|it| &*it.floating_ip_address))
    }
}

impl Item {
    /// A tag has no value here, but people write one.
    pub fn is_opted_out(&self) -> bool {
        self.tags.iter().any(|tag| tag.split(['=', ':']).next() == Some(names::CLOUD_IGNORE))
    }
}

impl Child {
    pub fn is_in(&self, balancer: &str) -> bool {
        self.loadbalancers.iter().any(|it| it.id == balancer)
    }
}

impl Port {
    pub fn is_machines(&self) -> bool {
        self.device_owner.starts_with("compute:") || self.device_owner.starts_with("baremetal:")
    }

    /// The load balancer that Octavia made it for. A port that the user supplied keeps the user's name.
    pub fn made_for(&self) -> Option<&str> {
        self.item.name.strip_prefix("octavia-lb-").filter(|rest| !rest.starts_with("vrrp-"))
    }
}
