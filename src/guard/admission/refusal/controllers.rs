//! The controllers that the providers know by name, and the namespaces that they run in.

use std::collections::HashMap;

use kube::api::ObjectMeta;
use parking_lot::RwLock;

use super::dependants::{is_labelled, is_past_protection};
use crate::{
    cluster::{self, Change, Cluster, readiness::Pending},
    provider::PROFILES,
};

/// The controllers that an object is a part of. Helm puts the release's name in front.
pub fn having_part(part: &ObjectMeta) -> Vec<&'static str> {
    let app = part.labels.as_ref().and_then(|labels| labels.get("app.kubernetes.io/name"));
    let is_called = |known: &str| {
        let prefixes = part.name.iter().chain(app).filter_map(|name| name.strip_suffix(known));
        prefixes.into_iter().any(|prefix| prefix.is_empty() || prefix.ends_with(['-', ':']))
    };
    let known = PROFILES.iter().flat_map(|profile| profile.workloads);
    known.filter(|known| is_called(known.name)).flat_map(|known| known.controllers).copied().collect()
}

/// A Deployment that a cleanup could need.
#[derive(Clone)]
pub struct NeededDeployment {
    namespace: String,
    pub controllers: Vec<&'static str>,
    pub is_labelled: bool,
}

/// By the Deployment's UID.
#[derive(Default)]
pub struct NeededDeployments(RwLock<HashMap<String, NeededDeployment>>);

impl NeededDeployments {
    pub fn in_namespace(&self, namespace: &str) -> Vec<NeededDeployment> {
        self.0.read().values().filter(|needed| needed.namespace == namespace).cloned().collect()
    }

    pub fn put(&self, deployment: &ObjectMeta) {
        let uid = deployment.uid.clone().unwrap_or_default();
        let needed = NeededDeployment {
            namespace: deployment.namespace.clone().unwrap_or_default(),
            controllers: having_part(deployment),
            is_labelled: is_labelled(deployment),
        };
        if (needed.is_labelled || !needed.controllers.is_empty()) && !is_past_protection(deployment) {
            self.0.write().insert(uid, needed);
        } else {
            self.0.write().remove(&uid);
        }
    }

    pub async fn watch(&self, cluster: &Cluster, pending: Pending) {
        cluster::watch_deployments(cluster, pending, |change| match change {
            Change::Put { item, .. } => self.put(&item.metadata),
            Change::Remove(item) => drop(self.0.write().remove(&item.metadata.uid.unwrap_or_default())),
            Change::Keep(uids) => self.0.write().retain(|uid, _| uids.contains(uid)),
            Change::Lost => {}
        })
        .await;
    }
}
