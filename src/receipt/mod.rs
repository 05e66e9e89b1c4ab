//! The record that outlasts a cluster. Every later release must still read what this writes.

mod file;

use std::collections::BTreeMap;

pub use file::ReceiptFile;
use serde::{Deserialize, Serialize};

use crate::{
    audit::{Class, Entry, Ledger},
    provider::ResourceId,
    repair::safety::Verdict,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    pub cluster: ClusterIdentity,
    pub known: Ledger,
    pub resources: Vec<Line>,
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
    fn resource(&self) -> ResourceId {
        ResourceId::new(&self.kind, &self.id)
    }
}

impl Receipt {
    pub fn note_clouds(&mut self, entries: &[Entry]) {
        self.note(&Vec::from_iter(self.known.clouds.iter().map(|home| home.provider.clone())), entries);
    }

    /// `entries` is all that a complete read of `providers` found.
    pub fn note(&mut self, providers: &[String], entries: &[Entry]) {
        let mut lines = BTreeMap::from_iter(self.resources.drain(..).map(|line| (line.resource(), line)));
        let mut seen = BTreeMap::new();
        for entry in entries {
            let resource = &entry.finding.resource;
            let earlier = lines.remove(resource);
            let was_asked = earlier.as_ref().is_some_and(|line| line.outcome == Outcome::Deleting);
            let outcome = match entry.class() {
                Class::InUse => Outcome::InUse,
                Class::Kept => Outcome::Kept,
                Class::Unattributed => Outcome::Unattributed,
                _ if was_asked && entry.verdict == Verdict::Delete => Outcome::Deleting,
                Class::Orphan | Class::Stranded => Outcome::Remains,
            };
            let line = Line {
                provider: entry.provider.into(),
                kind: resource.kind.clone(),
                id: resource.id.clone(),
                owner: entry.owner.name().or(earlier.and_then(|line| line.owner)),
                evidence: entry.finding.evidence.clone(),
                outcome,
            };
            seen.insert(resource.clone(), line);
        }
        lines.retain(|_, line| line.outcome != Outcome::Unattributed);
        for line in lines.values_mut().filter(|line| providers.contains(&line.provider)) {
            line.outcome = match line.outcome {
                Outcome::Deleting => Outcome::Deleted,
                Outcome::InUse | Outcome::Remains => Outcome::Gone,
                settled => settled,
            };
        }
        lines.extend(seen);
        self.resources = lines.into_values().collect();
    }

    pub fn set_outcome(&mut self, resource: &ResourceId, outcome: Outcome) {
        let lines =
            self.resources.iter_mut().filter(|line| line.id == resource.id && line.kind == resource.kind);
        lines.for_each(|line| line.outcome = outcome);
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.resources.iter().filter(|line| line.outcome == outcome).count()
    }
}
