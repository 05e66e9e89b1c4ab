//! What shows that a cluster lives. Nova is not asked, since every machine has a port.

use reqwest::Method;
use serde_json::Value;

use super::{
    api::{Api, Call, MAGNUM},
    backends::server_of,
    inventory::{Inventory, Port},
    names,
};
use crate::{
    domain::{Node, Sign, SignsOfLife, Unknown},
    provider::http::{Failure, Page, all_pages},
};

/// OpenStack itself has no scaling groups and no managed control plane. Magnum's list stands for both.
pub fn signs(
    inventory: &Inventory,
    cluster: &str,
    nodes: &[Node],
    registered: &Result<Vec<Value>, Sign>,
) -> SignsOfLife {
    let groups = inventory
        .security_groups
        .iter()
        .filter(|it| names::in_security_group(it).is_some_and(|it| it.cluster == Some(cluster)));
    let groups = Vec::from_iter(groups.map(|group| &group.id));
    let is_clusters = |port: &&Port| {
        nodes.iter().filter_map(server_of).any(|id| id == port.device_id)
            || port.is_machines()
                && (mentions(port, cluster) || port.security_groups.iter().any(|it| groups.contains(&it)))
    };
    let machine = inventory
        .ports
        .iter()
        .find(is_clusters)
        .map(|port| format!("its machine {} has a port", port.device_id));
    // Magnum gives the controller the cluster's UUID as its name.
    let is_it = |it: &&Value| it["uuid"] == cluster || it["name"] == cluster;
    let registry = registered.as_ref().map_or_else(Sign::clone, |all| {
        Sign::of(all.iter().find(is_it).map(|it| format!("Magnum has the cluster {}", it["name"])))
    });
    SignsOfLife { machines: Sign::of(machine), registry, ..SignsOfLife::absent() }
}

/// Installers put the cluster's name in a port's name, description or tags, between other words.
fn mentions(port: &Port, cluster: &str) -> bool {
    let words = |text: &str| format!("-{}-", text.replace(|it: char| !it.is_ascii_alphanumeric(), "-"));
    [&port.item.name, &port.item.description]
        .into_iter()
        .chain(&port.item.tags)
        .any(|text| words(text).contains(&words(cluster)))
}

/// Empty if the cloud has no Magnum.
pub async fn registered(api: Api<'_>) -> Result<Vec<Value>, Sign> {
    if api.session.token().await.map_err(Sign::Failed)?.endpoint(MAGNUM.0, api.region).is_none() {
        return Ok(Vec::new());
    }
    let listed = all_pages("GET /v1/clusters", |marker| async move {
        let query = Vec::from_iter(marker.as_deref().map(|it| ("marker", it)));
        let answer = api.send(Call { query, ..Call::new(Method::GET, MAGNUM, &["clusters"]) }).await?;
        let unusable = || Failure::unusable(Unknown::new("Magnum's answer has no list of clusters"));
        let items = answer["clusters"].as_array().ok_or_else(unusable)?.clone();
        let last = items.last().and_then(|it| it["uuid"].as_str()).map(str::to_owned);
        Ok::<_, Failure>(Page { items, next: last.filter(|_| answer["next"].is_string()) })
    });
    listed.await.map_err(|failure| Sign::Failed(failure.unknown))
}
