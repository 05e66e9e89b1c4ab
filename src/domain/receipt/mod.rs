//! The record that outlasts a cluster. Every later release must still read what this writes.

mod format;
mod known;

use std::collections::BTreeMap;

pub use known::{KnownCluster, KnownGateway, KnownObject};
use serde::{Deserialize, Serialize};

use super::{Category, ResourceId, kinds::instance};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    pub cluster: ClusterIdentity,
    pub known: KnownCluster,
    pub resources: Vec<Line>,
    /// The cluster's own resources that are no part of a guarded object's load balancer.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub assets: BTreeMap<Category, Vec<Line>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterIdentity {
    /// The UID of kube-system.
    pub uid: String,
    /// The API server's URL.
    pub server: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    pub provider: String,
    pub kind: String,
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    pub evidence: String,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    InUse,
    Remains,
    /// cloudhold is about to ask for its deletion, or has.
    Deleting,
    /// cloudhold asked, and a later read confirmed it.
    Deleted,
    /// Someone else removed it, most likely its controller.
    Gone,
    Kept,
    Unattributed,
}

impl Line {
    pub fn resource(&self) -> ResourceId {
        ResourceId::new(&self.kind, &self.id)
    }
}

impl Receipt {
    /// Returns the outcome that the resource had, if it is listed.
    pub fn set_outcome(&mut self, resource: &ResourceId, outcome: Outcome) -> Option<Outcome> {
        let mut lines = self.assets.values_mut().flatten().chain(&mut self.resources);
        let line = lines.find(|line| line.id == resource.id && line.kind == resource.kind)?;
        Some(std::mem::replace(&mut line.outcome, outcome))
    }

    /// The ServiceInstances that no read has shown to be gone, and that nobody chose to keep.
    pub fn open_instances(&self) -> Vec<&Line> {
        let is_open =
            |line: &&Line| matches!(line.outcome, Outcome::InUse | Outcome::Remains | Outcome::Deleting);
        self.resources.iter().filter(|line| line.kind == instance::RESOURCE).filter(is_open).collect()
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.lines().filter(|line| line.outcome == outcome).count()
    }

    /// Every resource that was ever seen to be the cluster's.
    pub fn attributed(&self) -> impl Iterator<Item = &Line> {
        self.lines().filter(|line| line.outcome != Outcome::Unattributed)
    }

    fn lines(&self) -> impl Iterator<Item = &Line> {
        self.resources.iter().chain(self.assets.values().flatten())
    }
}
