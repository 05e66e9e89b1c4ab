//! Load balancers that no provider can confirm: a Gateway's, or those of a class that none knows.

use std::collections::HashSet;

use anyhow::{Context as _, Result};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};

use crate::{
    audit::Ledger,
    cluster::{self, unless_missing},
    context::Context,
    names,
};

const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

/// Their names. An object that only republishes the address of a Node or of a covered object, as an nginx
/// Ingress does, has no load balancer of its own. `explained` remembers those, as their addresses go.
pub async fn find(
    context: &Context,
    ledger: &Ledger,
    explained: &mut HashSet<String>,
) -> Result<Vec<String>> {
    let (view, nodes) = (&context.view, context.cluster.nodes().await.context("cannot list Nodes")?);
    let of_nodes = nodes.iter().flat_map(|node| &node.addresses);
    let covered = ledger.objects.iter().filter(|account| !account.identities.is_empty());
    let known: HashSet<_> = covered.flat_map(|account| &account.addresses).chain(of_nodes).collect();

    let mut candidates = gateways(context).await?;
    for subject in view.subjects().iter().filter(|subject| !subject.reference.kind.is_instance()) {
        let is_covered = context.providers.claim(subject, &view.classes()).is_some();
        // One that is terminating under cloudhold's finalizer may have been withdrawn.
        let is_withdrawn = subject.is_terminating() && subject.is_guarded();
        if !is_covered && !is_withdrawn && !view.is_opted_out(subject) && !subject.addresses.is_empty() {
            candidates.push((subject.reference.to_string(), subject.addresses.clone()));
        }
    }
    let mut uncovered = Vec::new();
    for (name, addresses) in candidates {
        if !addresses.is_empty() && addresses.iter().all(|address| known.contains(address)) {
            explained.insert(name);
        } else if !addresses.is_empty() || !explained.contains(&name) {
            uncovered.push(name);
        }
    }
    uncovered.sort();
    Ok(uncovered)
}

async fn gateways(context: &Context) -> Result<Vec<(String, Vec<String>)>> {
    let client = &context.cluster.client;
    for version in ["v1", "v1beta1"] {
        let resource = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(GATEWAY_GROUP, version, "Gateway"),
            "gateways",
        );
        let served = unless_missing(client.list_api_group_resources(&resource.api_version).await);
        let served = served.context("cannot discover the Gateway API")?;
        if served.is_some_and(|list| list.resources.iter().any(|it| it.name == resource.plural)) {
            let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
            let listed = cluster::list(&api, |gateway| Ok(describe(context, &gateway))).await;
            return Ok(listed.context("cannot list Gateways")?.into_iter().flatten().collect());
        }
    }
    Ok(Vec::new())
}

fn describe(context: &Context, gateway: &DynamicObject) -> Option<(String, Vec<String>)> {
    let namespace = gateway.namespace().unwrap_or_default();
    let is_opted_out = gateway.annotations().get(names::IGNORE).is_some_and(|value| value == "true")
        || context.view.is_namespace_opted_out(&namespace);
    let listed = gateway.data["status"]["addresses"].as_array().into_iter().flatten();
    let addresses = listed.filter_map(|address| address["value"].as_str()).map(str::to_owned).collect();
    (!is_opted_out).then(|| (format!("Gateway {namespace}/{}", gateway.name_any()), addresses))
}
