//! The guard's writes that the API server denies, as it does for an admission policy.

use std::collections::{BTreeMap, HashMap};

use parking_lot::RwLock;

use crate::domain::{Kind, ObjectRef, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Finalizer,
    /// A policy denies cloudhold even a write that changes nothing. The finalizer is then denied too.
    WholeObject,
    Footprint,
}

/// The API server's reason for each object, by its namespace.
type ByNamespace = HashMap<String, BTreeMap<(Target, ObjectRef), String>>;

#[derive(Default)]
pub struct Denials(RwLock<ByNamespace>);

/// Whether the same write would be denied again, as opposed to a conflict or an outage.
pub fn is_denial(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422))
}

/// RBAC gives the same status code as a policy, and differs only in its words.
pub fn is_missing_right(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.message.contains(" is forbidden: User "))
}

/// Whether a listing failed only for lack of a right that earlier releases did not need.
pub fn is_optional_right_missing(kind: Kind, error: &anyhow::Error) -> bool {
    kind.info().is_recent && is_missing_right(error)
}

impl Denials {
    /// `cause` is unset for a write that worked. Returns whether that is news.
    pub fn note(&self, object: &ObjectRef, target: Target, cause: Option<&str>) -> bool {
        if cause.is_none() && !self.0.read().contains_key(&object.namespace) {
            return false;
        }
        let (mut all, key) = (self.0.write(), (target, object.clone()));
        let denied = all.entry(object.namespace.clone()).or_default();
        let before = match cause {
            Some(cause) => denied.insert(key, text::clipped(cause, 500)),
            None => denied.remove(&key),
        };
        if denied.is_empty() {
            all.remove(&object.namespace);
        }
        before.is_some() != cause.is_some()
    }

    pub fn denies(&self, object: &ObjectRef, target: Target) -> bool {
        let all = self.0.read();
        all.get(&object.namespace).is_some_and(|it| it.contains_key(&(target, object.clone())))
    }

    pub fn denies_a_finalizer_in(&self, namespace: &str) -> bool {
        let all = self.0.read();
        all.get(namespace).and_then(|it| it.keys().next()).is_some_and(|key| key.0 == Target::Finalizer)
    }

    /// Sorted.
    pub fn all(&self) -> Vec<(Target, ObjectRef, String)> {
        let denied = self.0.read();
        let entries = denied.values().flatten();
        let mut all =
            Vec::from_iter(entries.map(|((target, it), cause)| (*target, it.clone(), cause.clone())));
        all.sort();
        all
    }
}
