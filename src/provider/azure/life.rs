//! What shows that a cluster lives, also while it is stopped.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Place,
    api::Api,
    balancers::POOLS,
    inventory::Inventory,
    machines::{attached, is_named_after, is_within, machine_of, members},
    preflight::place_of,
    resource::{self, INTERFACES, MANAGED_CLUSTERS, Resource, SCALE_SETS, group_of},
};
use crate::{
    domain::{Node, Sign, SignsOfLife, Unknown},
    provider::http::Failure,
};

/// AKS starts its tags with this.
const AKS_TAG: &str = "aks-managed-";
const AKS_POOL: &str = "aksoutboundbackendpool";

enum Registry {
    Has(String),
    /// AKS itself says that the group's cluster is gone.
    Lacks,
    /// Nothing says that the group is an AKS cluster's.
    Silent,
}

pub async fn signs(
    api: &Api,
    place: Place<'_>,
    inventory: &Inventory,
    nodes: &[Node],
) -> Result<SignsOfLife, Unknown> {
    let (machines, registry) = tokio::join!(list_machines(api, place, nodes), registry(api, place));
    let [interfaces, scale_sets] = machines?;
    let (own, others): (Vec<_>, Vec<_>) =
        inventory.balancers.iter().partition(|balancer| is_named_after(balancer, place.cluster));
    let pooled = own.iter().flat_map(|balancer| attached(balancer)).next();

    // If the Nodes are not known, any machine in the group counts, unless it is in another cluster's pool. So it is
    // with a pool that lists addresses, which does not show whether any machine still has them.
    let could_be_any = nodes.is_empty() || own.iter().any(|balancer| !members(balancer).is_empty());
    let foreign = Vec::from_iter(others.iter().flat_map(|balancer| attached(balancer)));
    let is_clusters = |machine: &str, holder: &str| {
        nodes.iter().filter_map(machine_of).any(|node| is_within(&node, machine))
            || could_be_any && !foreign.iter().any(|member| is_within(member, holder))
    };
    let mut standalone = interfaces.iter().filter_map(|item| Some((item.link("virtualMachine")?, item.id())));
    let machine = (pooled.map(|member| format!("{member} is in its load balancer's pool"))).or_else(|| {
        standalone
            .find(|(machine, holder)| is_clusters(machine, holder))
            .map(|(it, _)| format!("{it} exists"))
    });
    let joins_own_pool = |set| own.iter().any(|balancer| joins_pool_of(set, balancer));
    let scale_set = scale_sets.iter().find(|set| is_clusters(&set.id(), &set.id()) || joins_own_pool(set));

    let trace = aks_trace(place, inventory, &scale_sets);
    let (control_plane, registry) = match registry {
        Ok(Registry::Has(evidence)) => (Sign::of(trace), Sign::Found(evidence)),
        Ok(Registry::Lacks) => (Sign::Absent, Sign::Absent),
        Ok(Registry::Silent) => (Sign::of(trace), Sign::Absent),
        Err(failure) => (Sign::of(trace), failure.into_sign()),
    };
    let scaling_groups = Sign::of(scale_set.map(|set| format!("{} exists", set.id())));
    Ok(SignsOfLife {
        machines: Sign::of(machine),
        karpenter_machines: Vec::new(),
        scaling_groups,
        control_plane,
        registry,
    })
}

/// Also true while the scale set has no machines.
pub fn joins_pool_of(scale_set: &Value, balancer: &Value) -> bool {
    let profile = scale_set["properties"]["virtualMachineProfile"].to_string().to_lowercase();
    profile.contains(&format!("{}/", balancer.id()))
}

/// The interfaces and the scale sets, wherever the cluster is known to have had machines.
async fn list_machines(api: &Api, place: Place<'_>, nodes: &[Node]) -> Result<[Vec<Value>; 2], Unknown> {
    let subscriptions = [place.subscription, place.machine_subscription];
    let configured = subscriptions.map(|subscription| (subscription.to_owned(), place.group.to_owned()));
    // AKS Automatic has Nodes in a subscription of Microsoft's, which no customer can read.
    let is_ours = |(subscription, group): &(String, String)| {
        (subscriptions.contains(&subscription.as_str()) || group == place.group)
            && resource::is_group_name(group)
    };
    let places = BTreeSet::from_iter(nodes.iter().filter_map(place_of).filter(is_ours).chain(configured));
    let mut lists = [Vec::new(), Vec::new()];
    for (subscription, group) in &places {
        for (list, kind) in lists.iter_mut().zip([INTERFACES, SCALE_SETS]) {
            list.extend(api.list(&resource::listing_path(subscription, group, kind)).await?);
        }
    }
    Ok(lists)
}

/// AKS deletes a cluster's node group with the cluster. So what it made there shows a cluster that still exists.
fn aks_trace(place: Place, inventory: &Inventory, scale_sets: &[Value]) -> Option<String> {
    let is_from_aks = |item: &&Value| {
        let mut tags = item["tags"].as_object().into_iter().flatten();
        tags.any(|(key, _)| key.to_lowercase().starts_with(AKS_TAG))
            || item.list(POOLS).iter().any(|pool| pool.name().starts_with(AKS_POOL))
    };
    let all = inventory.parents().chain(&inventory.public_ips).map(|item| &**item).chain(scale_sets);
    let trace = all.filter(|item| group_of(&item.id()) == Some(place.group)).find(is_from_aks)?;
    Some(format!("AKS keeps {} for it, and has not said that the cluster is gone", trace.id()))
}

async fn registry(api: &Api, place: Place<'_>) -> Result<Registry, Failure> {
    let subscription = place.machine_subscription;
    let is_own = |cluster: &Value| cluster.text("nodeResourceGroup").eq_ignore_ascii_case(place.group);
    let has = |cluster: &Value| Registry::Has(format!("AKS has the cluster {}", cluster.id()));
    let group = api.resource(&resource::group_path(subscription, place.group)).await?.unwrap_or_default();
    let tag = |key| group.tag(&[key]).filter(|name| resource::is_group_name(name));
    if let Some((name, its_group)) = tag("aks-managed-cluster-name").zip(tag("aks-managed-cluster-rg")) {
        let path = format!("{}/{name}", resource::listing_path(subscription, its_group, MANAGED_CLUSTERS));
        return Ok(api
            .resource(&path)
            .await?
            .filter(is_own)
            .map_or(Registry::Lacks, |cluster| has(&cluster)));
    }
    // This list omits what the caller may not read, so it can only show that a cluster exists.
    Ok(api
        .try_list(&resource::subscription_path(subscription, MANAGED_CLUSTERS))
        .await?
        .into_iter()
        .find(is_own)
        .map_or(Registry::Silent, |cluster| has(&cluster)))
}
