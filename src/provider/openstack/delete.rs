//! One delete. Success means accepted.

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::{
    api::{Api, Call, NEUTRON, OCTAVIA},
    find::{BALANCER, FLOATING_IP, LISTENER, POOL, SECURITY_GROUP, TAG, VIP_PORT},
};
use crate::{
    domain::{Finding, Unknown},
    provider::http::Failure,
};

pub async fn delete(api: Api<'_>, finding: &Finding) -> Result<(), Unknown> {
    let id = &*finding.resource.id;
    let (service, collection) = match &*finding.resource.kind {
        // Octavia would refuse a second request.
        BALANCER if finding.handle["status"] == "PENDING_DELETE" => return Ok(()),
        BALANCER => (OCTAVIA, "loadbalancers"),
        LISTENER => (OCTAVIA, "listeners"),
        POOL => (OCTAVIA, "pools"),
        FLOATING_IP => (NEUTRON, "floatingips"),
        VIP_PORT => (NEUTRON, "ports"),
        SECURITY_GROUP => (NEUTRON, "security-groups"),
        TAG => return unless_missing(remove_tag(api, id).await),
        other => return Err(Unknown::new(format!("cloudhold deletes no {other} on OpenStack"))),
    };
    for port in finding.handle["ports"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        unless_missing(detach(api, port, id).await)?;
    }
    let query = Vec::from_iter((finding.resource.kind == BALANCER).then_some(("cascade", "true")));
    unless_missing(
        api.send(Call { query, ..Call::new(Method::DELETE, service, &[collection, id]) }).await.map(drop),
    )
}

/// A 404 confirms nothing. The next listing does.
fn unless_missing(outcome: Result<(), Failure>) -> Result<(), Unknown> {
    outcome.or_else(
        |failure| if failure.status == Some(StatusCode::NOT_FOUND) { Ok(()) } else { Err(failure.unknown) },
    )
}

fn without(list: &Value, item: &str) -> Result<Vec<Value>, Unknown> {
    let items = list
        .as_array()
        .ok_or_else(|| Unknown::new("OpenStack's answer lacks the list that is to be changed"))?;
    Ok(items.iter().filter(|it| *it != item).cloned().collect())
}

async fn detach(api: Api<'_>, port: &str, group: &str) -> Result<(), Failure> {
    let path = ["ports", port];
    let current = &api.send(Call::new(Method::GET, NEUTRON, &path)).await?["port"];
    let body = Some(json!({"port": {"security_groups": without(&current["security_groups"], group)?}}));
    api.send(Call {
        body,
        revision: current["revision_number"].as_u64(),
        ..Call::new(Method::PUT, NEUTRON, &path)
    })
    .await
    .map(drop)
}

/// Octavia has no conditional write, so the tags are read again just before.
async fn remove_tag(api: Api<'_>, id: &str) -> Result<(), Failure> {
    let (balancer, tag) = id.split_once('/').unwrap_or_default();
    let path = ["loadbalancers", balancer];
    let mut tags =
        without(&api.send(Call::new(Method::GET, OCTAVIA, &path)).await?["loadbalancer"]["tags"], tag)?;
    // The controller does the same, as an empty list may change nothing.
    tags.extend(tags.is_empty().then(|| json!("")));
    let body = Some(json!({"loadbalancer": {"tags": tags}}));
    api.send(Call { body, ..Call::new(Method::PUT, OCTAVIA, &path) }).await.map(drop)
}
