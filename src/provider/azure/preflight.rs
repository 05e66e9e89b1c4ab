//! Finds the cluster's place in Azure, and proves that the credentials can read it.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use reqwest::Method;

use super::{
    Azure, MACHINE_SUBSCRIPTION, Place, api,
    config::Config,
    inventory,
    resource::{self, Resource},
};
use crate::{
    cluster::Cluster,
    domain::{Node, Scope, Unknown, parse},
    provider::http::check_trial_calls,
};

const OTHER_GROUPS: [&str; 3] =
    ["loadBalancerResourceGroup", "privateLinkServiceResourceGroup", "securityGroupResourceGroup"];
const OTHER_KEYS: [&str; 2] = ["securityGroupName", "preConfiguredBackendPoolLoadBalancerTypes"];

pub async fn run(azure: &Azure, recorded: Option<&Scope>) -> Result<Scope, Unknown> {
    let nodes = azure.environment.some_nodes().await?;
    let told = Told {
        group: azure.flags.azure_resource_group.as_deref(),
        cluster: azure.environment.cluster_name.as_deref(),
    };
    let scope = scope(&Config::load(&azure.environment.variables)?, told, &nodes, recorded)?;
    check_permissions(azure, Place::of(&scope)?).await?;
    Ok(scope)
}

/// `az aks get-credentials` puts nothing of the place in the kubeconfig, so the subscription must be given.
pub async fn look_up(azure: &Azure, cluster: &Cluster) -> Result<Option<Scope>, Unknown> {
    let subscription =
        azure.environment.variables.get("AZURE_SUBSCRIPTION_ID").filter(|id| parse::word(id).is_ok());
    let Some(subscription) = subscription.map(|id| id.to_lowercase()) else { return Ok(None) };
    let listed =
        match azure.api.list(&resource::subscription_path(&subscription, resource::MANAGED_CLUSTERS)).await {
            // The variable may be set for other work.
            Err(_) if !cluster.server.contains(".azmk8s.io") => return Ok(None),
            listed => listed?,
        };
    let is_this = |it: &&serde_json::Value| {
        ["fqdn", "privateFQDN"].iter().any(|key| cluster.is_served_at(it.text(key)))
    };
    let group = listed.iter().find(is_this).map(|it| it.text("nodeResourceGroup").to_lowercase());
    Ok(group.map(|group| Scope::new([("subscription", &*subscription), ("resourceGroup", &group)])))
}

#[derive(Clone, Copy, Default)]
pub struct Told<'a> {
    pub group: Option<&'a str>,
    pub cluster: Option<&'a str>,
}

pub fn scope(
    config: &Config,
    told: Told,
    nodes: &[Node],
    recorded: Option<&Scope>,
) -> Result<Scope, Unknown> {
    let group = told.group.or(config.get("resourceGroup")).map(str::to_lowercase);
    let mut entries = BTreeMap::new();
    // A command on a laptop has no azure.json, and must look where the guard does.
    let fits = |recorded: &&Scope| {
        config.get("resourceGroup").is_none()
            && group.as_deref().is_none_or(|group| recorded.get("resourceGroup") == Some(group))
    };
    if let Some(recorded) = recorded.filter(fits) {
        let keys = ["subscription", MACHINE_SUBSCRIPTION, "resourceGroup"]
            .into_iter()
            .chain(OTHER_GROUPS)
            .chain(OTHER_KEYS);
        entries.extend(keys.filter_map(|key| Some((key, recorded.get(key)?.to_owned()))));
    } else {
        let subscription =
            config.setting("AZURE_SUBSCRIPTION_ID", "subscriptionId").map(|id| id.to_lowercase());
        let (subscription, group) = machines_place(subscription, group, nodes)?;
        let from_file = |key| Some((key, config.get(key)?.to_lowercase()));
        entries.extend(OTHER_GROUPS.into_iter().filter_map(from_file).filter(|(_, other)| *other != group));
        entries.extend(OTHER_KEYS.into_iter().filter_map(from_file));
        let of_network =
            config.get("networkResourceSubscriptionID").map_or(subscription.clone(), str::to_lowercase);
        entries.extend((of_network != subscription).then_some((MACHINE_SUBSCRIPTION, subscription)));
        entries.insert("subscription", of_network);
        entries.insert("resourceGroup", group);
    }
    let cluster =
        told.cluster.or(recorded.and_then(|recorded| recorded.get("cluster"))).unwrap_or("kubernetes");
    entries.insert("cluster", cluster.to_lowercase());
    // These values become parts of URL paths.
    let is_valid = |key: &str, value: &str| {
        if ["subscription", MACHINE_SUBSCRIPTION].contains(&key) {
            parse::word(value).is_ok()
        } else {
            !key.ends_with("Group") || resource::is_group_name(value)
        }
    };
    if let Some((key, value)) = entries.iter().find(|(key, value)| !is_valid(key, value)) {
        return Err(Unknown::new(format!("{value:?} is not a valid {key}")));
    }
    Ok(Scope::new(entries.iter().map(|(key, value)| (*key, value.as_str()))))
}

/// The subscription and resource group, checked against the Nodes. Another cluster's group would list without
/// error, and make everything look gone.
fn machines_place(
    subscription: Option<String>,
    group: Option<String>,
    nodes: &[Node],
) -> Result<(String, String), Unknown> {
    let of_nodes: BTreeSet<_> = nodes.iter().filter_map(place_of).collect();
    let fits = |(its_subscription, its_group): &&(String, String)| {
        subscription.as_ref().is_none_or(|told| told == its_subscription)
            && group.as_ref().is_none_or(|told| told == its_group)
    };
    let listed =
        Vec::from_iter(of_nodes.iter().map(|(subscription, group)| format!("{subscription}/{group}")))
            .join(", ");
    match Vec::from_iter(of_nodes.iter().filter(fits))[..] {
        [only] => Ok(only.clone()),
        [] if of_nodes.is_empty() => subscription.zip(group).ok_or_else(|| {
            Unknown::new("set AZURE_SUBSCRIPTION_ID and --azure-resource-group: the Nodes do not tell")
        }),
        [] => Err(Unknown::new(format!(
            "no Node is in the configured subscription and resource group; they are in {listed}"
        ))),
        _ => Err(Unknown::new(format!("set --azure-resource-group: the Nodes are in {listed}"))),
    }
}

pub fn place_of(node: &Node) -> Option<(String, String)> {
    let id = node.provider_id.strip_prefix("azure://")?.to_lowercase();
    match Vec::from_iter(id.split('/'))[..] {
        ["", "subscriptions", subscription, "resourcegroups", group, ..] => {
            Some((subscription.into(), group.into()))
        }
        _ => None,
    }
}

/// Tries every read that a hold can need. A missing group fails here, so that later it can mean "deleted".
async fn check_permissions(azure: &Azure, place: Place<'_>) -> Result<(), Unknown> {
    let listings = inventory::configured(place)
        .map(|(kind, group)| resource::listing_path(place.subscription, group, kind));
    let paths: Vec<_> = listings.iter().chain(&azure.flags.azure_application_gateway).collect();
    let results = join_all(paths.iter().map(|path| azure.api.get(path))).await;
    let permissions = paths.iter().map(|path| api::action(&Method::GET, path));
    check_trial_calls("", permissions.zip(results), |failure| failure.code == "AuthorizationFailed")
}
