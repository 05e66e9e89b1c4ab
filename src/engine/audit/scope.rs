//! Finds where a living cluster's resources are, and notices when that is evidently the wrong place.

use std::sync::Arc;

use crate::{
    cluster::View,
    domain::{Home, Subject, Unknown, receipt::KnownCluster},
    provider::{ProviderState, Providers},
    rules::{
        entries::{Class, Entry, Owner},
        publishers::publishes,
    },
};

const ADVICE: &str = "check the scope, or opt the object out";
const IF_DELETED: &str = "if its load balancer was deleted, delete the object and start with a new receipt";

pub fn no_cloud() -> Unknown {
    Unknown::new("no cloud was detected from the Nodes or the kubeconfig; set --provider")
}

/// Runs every cloud's preflight, and returns those that are in use. `earlier` are a receipt's, which stand in for
/// Nodes that have since gone.
pub async fn find_clouds(providers: &Providers, earlier: &[Home]) -> Result<Vec<Home>, Unknown> {
    let mut clouds = Vec::new();
    for home in earlier {
        providers.set_state(
            &home.provider,
            Some(ProviderState { scope: Some(home.scope.clone()), problem: None }),
        );
    }
    for provider in providers.all().filter(|provider| provider.cloud().is_some()) {
        let state = providers.preflight(&**provider).await.map_err(Unknown::unreadable_cluster)?;
        if state.is_some_and(|state| state.problem.is_some()) {
            return Err(providers.why_not_ready(provider.name()));
        }
        clouds.extend(providers.home(provider.name()));
    }
    match earlier.iter().find(|home| !clouds.iter().any(|cloud| cloud.covers(home))) {
        Some(home) => Err(Unknown::new(format!("the receipt is for {home}, which these settings are not"))),
        None => Ok(clouds),
    }
}

/// Like [`find_clouds`], but finding none is an error.
pub async fn require_clouds(providers: &Providers, earlier: &[Home]) -> Result<Vec<Home>, Unknown> {
    Some(find_clouds(providers, earlier).await?).filter(|clouds| !clouds.is_empty()).ok_or_else(no_cloud)
}

/// A wrong scope lists without error, and looks clean. The addresses that living objects publish give it away.
pub fn check(
    providers: &Providers,
    view: &View,
    known: &mut KnownCluster,
    entries: &[Entry],
) -> Result<(), Unknown> {
    let classes = view.classes();
    let is_provisioned = |subject: &Arc<Subject>| {
        !subject.is_terminating()
            && !view.is_opted_out(subject)
            && !subject.addresses.is_empty()
            && providers.claim(subject, &classes).is_some_and(|claim| claim.provider.cloud().is_some())
    };
    let provisioned = Vec::from_iter(view.subjects().into_iter().filter(is_provisioned));
    provisioned.iter().try_for_each(|subject| check_not_an_orphans(subject, entries))?;
    check_all_listed(view, known)?;
    match provisioned.first() {
        Some(subject) if entries.iter().all(|entry| entry.class() == Class::Unattributed) => {
            Err(Unknown::new(format!(
                "{} has an address, but the cloud shows nothing of this cluster; {ADVICE}",
                subject.reference
            )))
        }
        _ => Ok(()),
    }
}

/// A virtual cluster shows its host's Nodes, and so finds the host's load balancers under names that it does not know.
fn check_not_an_orphans(subject: &Subject, entries: &[Entry]) -> Result<(), Unknown> {
    let published = Vec::from_iter(entries.iter().filter(|entry| publishes(subject, &entry.finding)));
    let is_own = published.iter().any(|entry| entry.found_for.contains(&subject.reference));
    match published.iter().find(|entry| matches!(entry.owner, Owner::Inferred(_))) {
        Some(orphan) if !is_own => Err(Unknown::new(format!(
            "{} publishes the address of {}, which was made for an object that this cluster does not have; the \
             scope may be another cluster's, such as a virtual cluster's host",
            subject.reference, orphan.finding.resource
        ))),
        _ => Ok(()),
    }
}

/// Marks the addresses that are still awaited as missing, so that a receipt remembers them.
fn check_all_listed(view: &View, known: &mut KnownCluster) -> Result<(), Unknown> {
    let existing = known.objects.iter_mut().filter(|it| !it.opted_out && view.subject(&it.object).is_some());
    let doubts = Vec::from_iter(existing.filter_map(|object| {
        object.give_up_on_addresses();
        object.never_seen()
    }));
    doubts.first().map_or(Ok(()), |doubt| Err(Unknown::new(format!("{doubt}; {ADVICE}; {IF_DELETED}"))))
}
