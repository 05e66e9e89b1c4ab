//! Application Gateway for Containers, where its controller manages that in the cluster's resource group.

use serde_json::Value;

use super::Search;
use crate::{
    domain::{Asset, Finding, Proof, ResourceId, Unknown, address, asset::Role, names},
    provider::azure::resource::{Resource, TRAFFIC_CONTROLLERS},
};

const FRONTEND: &str = "gateway-frontend";

/// The controller names what it manages `alb-` and eight random characters. The user brought any other.
fn is_managed(gateway: &Value) -> bool {
    gateway.name().strip_prefix("alb-").is_some_and(|rest| rest.len() == 8)
}

pub(super) async fn list(search: Search<'_>) -> Result<Vec<Asset>, Unknown> {
    let mut assets = Vec::new();
    for parent in search.beside_machines(TRAFFIC_CONTROLLERS).await?.iter().filter(|it| is_managed(it)) {
        let (resource, evidence) =
            (ResourceId::new("traffic-controller", &parent.id()), "in the cluster's group; billed");
        assets.push(Asset::of_others(resource, evidence, "deleting its ApplicationLoadBalancer"));
        let frontends = search
            .azure
            .api
            .list(&format!("{}/frontends", parent["id"].as_str().unwrap_or_default()))
            .await?;
        assets.extend(frontends.iter().map(|item| frontend(search, item, parent)));
    }
    Ok(assets)
}

fn frontend(search: Search, frontend: &Value, parent: &Value) -> Asset {
    let mut known = search.query.receipt.known.gateways.iter();
    let gateway =
        known.find(|it| it.addresses.iter().any(|other| address::is_same(other, frontend.text("fqdn"))));
    let (proof, evidence) = match gateway {
        Some(gateway) => (Proof::Name, format!("it has the address of Gateway {}", gateway.name)),
        None => (Proof::None, "it has the address of no known Gateway".into()),
    };
    let mut finding = Finding::leftover(ResourceId::new(FRONTEND, &frontend.id()), proof, evidence);
    finding.check_ignore_tag(
        [frontend, parent].iter().find(|it| it.tag(&[names::CLOUD_IGNORE]).is_some()).map(|it| it.name()),
    );
    Asset::new(finding, Role::GatewayPart { gateway: gateway.map(|known| known.name.clone()) })
}
