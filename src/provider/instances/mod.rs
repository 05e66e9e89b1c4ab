//! What the providers of ServiceInstances have in common.

pub mod endpoint;
pub mod secrets;

use std::time::Duration;

use serde_json::Value;

use super::{DeleteRequest, Dependency, Detection, GuardedObject, NeededObject, Profile, Query};
use crate::{
    cluster::Cluster,
    domain::{Finding, Identity, Kind, Pace, Subject, Unknown, kinds::instance::Instance},
};

/// Delays that double from 1 s up to this make ten reads in the first ten minutes.
const LONGEST_GAP: Duration = Duration::from_secs(300);
pub const PACE: Pace =
    Pace { settle: Duration::from_secs(5), poll: Duration::from_secs(60), max_backoff: LONGEST_GAP };

/// A provider of one kind of ServiceInstance. It is in use wherever that kind's API is served.
pub const fn profile(
    name: &'static str,
    kinds: &'static [Kind; 1],
    workloads: &'static [NeededObject],
    dependencies: fn(&GuardedObject) -> Vec<Dependency>,
) -> Profile {
    Profile {
        name,
        pace: PACE,
        kinds,
        detection: Detection::Api(kinds[0]),
        workloads,
        cluster_roles: &[],
        class_parameters: &[],
        annotation_prefixes: &[],
        balancer_annotations: &[],
        managed_namespaces: &[],
        account_variables: &[],
        assets: &[],
        disk_drivers: &[],
        is_closed_source_class: |_, _| false,
        dependencies,
    }
}

/// Users choose ids, so any instance can come to have the same one.
pub fn has_id(other: &Subject, finding: &Finding) -> bool {
    other.instance().is_some_and(|instance| instance.id.as_ref() == Some(&finding.resource.id))
}

/// An instance is always deleted for its object, whose record says where it is.
pub fn query_of<'a>(request: &DeleteRequest<'a>) -> Result<&'a Query<'a>, Unknown> {
    request.query.ok_or_else(|| Unknown::new("a service instance cannot be deleted without its record"))
}

pub fn required<'a>(location: &'a Identity, key: &str) -> Result<&'a str, Unknown> {
    location.get(key).ok_or_else(|| Unknown::new(format!("the recorded location has no {key}")))
}

pub fn flag(is_set: bool) -> Option<String> {
    is_set.then(|| "true".into())
}

pub fn instance<'a>(query: &Query<'a>) -> Option<&'a Instance> {
    query.subject.and_then(Subject::instance)
}

pub fn is_living(query: &Query) -> bool {
    query.subject.is_some_and(|subject| !subject.is_terminating())
}

/// The body, if it is a JSON object. A proxy's or a router's error page is not.
pub fn json_object(body: &[u8]) -> Option<Value> {
    serde_json::from_slice(body).ok().filter(Value::is_object)
}

/// Keeps an instance from being deleted if another object or a restored record has the same id. Users choose the ids.
pub async fn obstruct_if_shared(
    cluster: &Cluster,
    query: &Query<'_>,
    finding: &mut Finding,
) -> Result<(), Unknown> {
    let id = finding.resource.id.clone();
    for other in cluster.subjects(query.object.kind).await.map_err(Unknown::unreadable_cluster)? {
        if has_id(&other, finding) && other.reference.uid != query.object.uid {
            finding.obstruct(format!("{} has the same id", other.reference));
        }
    }
    for other in cluster.footprints().await.map_err(Unknown::unreadable_cluster)?.into_iter().flatten() {
        let other = match other {
            Ok(other) => other,
            Err(unreadable) => {
                if !unreadable.is_inert {
                    finding.obstruct(format!("another object may have the same id: {unreadable}"));
                }
                continue;
            }
        };
        let (object, record) = (&other.spec.object, other.record());
        let has_id = record.identities.iter().chain(&record.located).any(|one| one.get("id") == Some(&id));
        if has_id && object.kind == query.object.kind && object.uid != query.object.uid {
            finding.obstruct(format!("the Footprint of {object} has the same id"));
        }
    }
    Ok(())
}
