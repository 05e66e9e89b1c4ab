//! Every load balancer (BLB) and elastic address (EIP) in the region. Name filters are fuzzy, so none is used.

use futures::future::{try_join, try_join_all};
use serde::Deserialize;

use super::api::{Api, Call};
use crate::provider::Unknown;

#[derive(Default)]
pub struct Inventory {
    pub balancers: Vec<Balancer>,
    pub addresses: Vec<Address>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Balancer {
    pub blb_id: String,
    pub name: Option<String>,
    pub desc: Option<String>,
    pub address: Option<String>,
    pub public_ip: Option<String>,
    pub allow_delete: Option<bool>,
    pub create_time: Option<String>,
    #[serde(default)]
    pub tags: Tags,
    /// `blb` or `appblb`.
    #[serde(skip)]
    pub product: &'static str,
    #[serde(skip)]
    pub is_ipv6: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Address {
    pub eip: String,
    pub name: Option<String>,
    pub status: Option<String>,
    pub instance_type: Option<String>,
    pub instance_id: Option<String>,
    pub payment_timing: Option<String>,
    pub delete_protect: Option<bool>,
    #[serde(default)]
    pub tags: Tags,
}

#[derive(Default, Deserialize)]
pub struct Tags(Option<Vec<Tag>>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tag {
    tag_key: String,
    tag_value: Option<String>,
}

impl Tags {
    pub fn get(&self, key: &str) -> Option<&str> {
        let tag = self.0.iter().flatten().find(|tag| tag.tag_key == key)?;
        Some(tag.tag_value.as_deref().unwrap_or_default())
    }
}

impl Balancer {
    pub fn has_address_among(&self, addresses: &[String]) -> bool {
        self.address
            .iter()
            .chain(&self.public_ip)
            .any(|address| !address.is_empty() && addresses.contains(address))
    }
}

pub async fn list(api: &Api, region: &str) -> Result<Inventory, Unknown> {
    let kinds = [("blb", None), ("blb", Some("ipv6")), ("appblb", None), ("appblb", Some("ipv6Application"))];
    let balancers = kinds.map(|(product, kind)| async move {
        let path = ["v1", product];
        let listed: Vec<Balancer> = api.list(Call::new(region, &path).with("type", kind), "blbList").await?;
        Ok(Vec::from_iter(listed.into_iter().map(|balancer| Balancer {
            product,
            is_ipv6: kind.is_some(),
            ..balancer
        })))
    });
    let addresses = [None, Some("ipv6")].map(|version| {
        api.list::<Address>(Call::new(region, &["v1", "eip"]).with("ipVersion", version), "eipList")
    });
    let (balancers, addresses) = try_join(try_join_all(balancers), try_join_all(addresses)).await?;
    Ok(Inventory {
        balancers: balancers.into_iter().flatten().collect(),
        addresses: addresses.into_iter().flatten().collect(),
    })
}
