//! Removes a resource, or a Service's parts of one, from exactly the version that was judged.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{api::Api, balancers, resource::Resource, security};
use crate::provider::{Finding, Unknown, http::Failure};

#[derive(Serialize, Deserialize)]
pub struct Removal {
    id: String,
    etag: String,
    pub change: Change,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Whole,
    /// By id.
    Children(Vec<String>),
    /// An address, from every shared security rule.
    Destination(String),
}

impl Removal {
    pub fn handle(resource: &Value, change: Change) -> Value {
        let text = |key| resource[key].as_str().unwrap_or_default().to_owned();
        json!(Self { id: text("id"), etag: text("etag"), change })
    }
}

fn removal(finding: &Finding) -> Result<Removal, Unknown> {
    let removal = Removal::deserialize(&finding.handle).ok().filter(|removal| !removal.etag.is_empty());
    removal.ok_or_else(|| Unknown::new(format!("cannot delete {}: it has no ETag", finding.resource)))
}

pub async fn delete(api: &Api, finding: &Finding) -> Result<(), Unknown> {
    let Removal { id, etag, change } = removal(finding)?;
    write(api, &id, &etag, &[&change]).await
}

/// One write for each parent, since the first would outdate the version that the others were judged on.
pub async fn delete_all(api: &Api, findings: &[&Finding]) -> Vec<Result<(), Unknown>> {
    let removals = Vec::from_iter(findings.iter().map(|finding| removal(finding)));
    let mut parents = BTreeMap::<_, Vec<_>>::new();
    for Removal { id, etag, change } in removals.iter().flatten() {
        parents.entry((id, etag)).or_default().push(change);
    }
    let outcomes = join_all(parents.iter().map(|((id, etag), changes)| write(api, id, etag, changes))).await;
    let outcomes = BTreeMap::from_iter(parents.keys().copied().zip(outcomes));
    let outcome = |removal: &Removal| outcomes.get(&(&removal.id, &removal.etag)).cloned().unwrap_or(Ok(()));
    removals.iter().map(|removal| removal.as_ref().map_err(Clone::clone).and_then(outcome)).collect()
}

async fn write(api: &Api, id: &str, etag: &str, changes: &[&Change]) -> Result<(), Unknown> {
    let Some(resource) = api.resource(id).await? else { return Ok(()) };
    let name = resource.name();
    let changed = || Unknown::new(format!("{name} changed meanwhile; deciding again"));
    // A write would cancel the one in progress.
    if resource["etag"] != *etag || !matches!(resource.text("provisioningState"), "Succeeded" | "Failed") {
        return Err(changed());
    }
    api.write(id, etag, apply_all(resource, changes).as_ref()).await.map_err(|Failure { code, unknown }| match &*code {
        "PreconditionFailed" => changed(),
        "DenyAssignmentAuthorizationFailed" => Unknown::new(format!(
            "the resource group of {name} is locked down; lift that (`az aks update --nrg-lockdown-restriction-level \
             Unrestricted`) or ask Azure support to remove the leftovers"
        )),
        "ScopeLocked" => Unknown::new(format!("a management lock covers {name}; remove the lock, then repair")),
        _ => unknown,
    })
}

/// The last frontend is put off: each was judged as one of several, and that one takes the load balancer along.
pub fn apply_all(resource: Value, changes: &[&Change]) -> Option<Value> {
    changes.iter().try_fold(resource, |resource, change| {
        let is_last = match (change, resource.list(balancers::FRONTENDS)) {
            (Change::Children(ids), [last]) => ids.contains(&last.id()),
            _ => false,
        };
        if is_last { Some(resource) } else { apply(resource, change) }
    })
}

/// What to write back, with every field that is not being removed as it came. `None` means delete.
pub fn apply(mut resource: Value, change: &Change) -> Option<Value> {
    match change {
        Change::Whole => return None,
        Change::Children(ids) => {
            for kind in [balancers::FRONTENDS, balancers::RULES, balancers::PROBES, security::RULES] {
                retain(&mut resource, kind, |child| !ids.contains(&child.id()));
            }
        }
        Change::Destination(address) => retain(&mut resource, security::RULES, |rule| {
            if !security::is_shared(rule) || !security::destinations(rule).any(|other| other == address) {
                return true;
            }
            let has_others = security::destinations(rule).any(|other| other != address);
            retain(rule, "destinationAddressPrefixes", |other| other != address.as_str());
            has_others
        }),
    }
    Some(resource)
}

fn retain(resource: &mut Value, list: &str, keep: impl FnMut(&mut Value) -> bool) {
    if let Some(Value::Array(items)) = resource.pointer_mut(&format!("/properties/{list}")) {
        items.retain_mut(keep);
    }
}
