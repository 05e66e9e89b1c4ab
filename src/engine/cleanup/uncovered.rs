//! Load balancers that no provider can confirm, since none knows their class.

use std::collections::HashSet;

use anyhow::{Context as _, Result, ensure};

use super::{
    gateways::{self, Treatment},
    objects::is_way_to_api_server,
};
use crate::{
    cluster::{Cluster, View},
    domain::{Kind, receipt::KnownCluster},
    provider::Providers,
};

/// Names the objects that have such a load balancer. One that only republishes the address of a Node or of a
/// covered object, as an nginx Ingress does, has no load balancer of its own.
pub async fn find(
    providers: &Providers,
    cluster: &Cluster,
    view: &View,
    known: &mut KnownCluster,
    can_see_gateways: bool,
) -> Result<Vec<String>> {
    let nodes = cluster.nodes().await.context("cannot list Nodes")?;
    let of_nodes = nodes.iter().flat_map(|node| &node.addresses);
    let covered = known.objects.iter().filter(|object| !object.identities.is_empty());
    let explained: HashSet<_> = covered.flat_map(|object| &object.addresses).chain(of_nodes).collect();

    let mut candidates = Vec::new();
    let beta = cluster.beta_gateways().await?.into_iter().filter(|(gateway, _)| !gateway.is_opted_out(view));
    candidates.extend(beta.map(|(gateway, addresses)| (gateway.to_string(), addresses)));
    ensure!(view.is_listed(Kind::Gateway), "cannot list Gateways");
    let mut in_cluster = Vec::new();
    for (gateway, treatment) in gateways::unclaimed(providers, view, known) {
        match treatment {
            Treatment::DeleteAndAwait if can_see_gateways && !is_way_to_api_server(cluster, &gateway) => {}
            Treatment::DeleteBeforeService | Treatment::StayWithService => {
                in_cluster.push(gateway.reference.to_string())
            }
            Treatment::DeleteAndAwait | Treatment::Unknown => {
                candidates.push((gateway.reference.to_string(), gateway.addresses.clone()))
            }
        }
    }
    known.republishers.extend(in_cluster);
    for subject in [Kind::Service, Kind::Ingress].into_iter().flat_map(|kind| view.subjects_of(kind)) {
        let subject = &*subject;
        let is_covered = providers.claim(subject, &view.classes()).is_some();
        // One that is terminating under cloudhold's finalizer may have been withdrawn.
        let is_withdrawn = subject.is_terminating() && subject.is_guarded();
        if !is_covered && !is_withdrawn && !view.is_opted_out(subject) && !subject.addresses.is_empty() {
            candidates.push((subject.reference.to_string(), subject.addresses.clone()));
        }
    }
    let mut uncovered = Vec::new();
    for (name, addresses) in candidates {
        if !addresses.is_empty() && addresses.iter().all(|address| explained.contains(address)) {
            known.republishers.insert(name);
        } else if !addresses.is_empty() || !known.republishers.contains(&name) {
            uncovered.push(name);
        }
    }
    uncovered.sort();
    Ok(uncovered)
}
