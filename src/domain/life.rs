//! Whether a cluster is alive. Having no machines does not make it dead: it may be stopped or scaled to zero.

use super::Unknown;

/// The outcome of looking for one sign of life.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Sign {
    #[default]
    NotLookedFor,
    /// The text is the evidence.
    Found(String),
    Absent,
    Failed(Unknown),
    /// The read needs a right or an endpoint that earlier releases did not ask for, and these credentials lack it.
    Unavailable(Unknown),
}

/// What one cloud shows. A sign that a provider leaves out keeps the cluster from being swept.
#[derive(Clone, Debug, Default)]
pub struct SignsOfLife {
    /// Apart from those in `karpenter_machines`.
    pub machines: Sign,
    /// They outlive a cluster, and a sweep may be asked to terminate them.
    pub karpenter_machines: Vec<KarpenterMachine>,
    /// Of any size.
    pub scaling_groups: Sign,
    /// What a managed control plane keeps in the customer's account.
    pub control_plane: Sign,
    /// The cloud's list of managed clusters.
    pub registry: Sign,
}

#[derive(Clone, Debug)]
pub struct KarpenterMachine {
    pub id: String,
    /// It is being terminated. That is no sign of life, but a load balancer can still show it as a backend.
    pub is_ending: bool,
}

impl Sign {
    pub fn of(found: Option<String>) -> Self {
        found.map_or(Self::Absent, Self::Found)
    }

    pub fn of_read(read: Result<Option<String>, Unknown>) -> Self {
        read.map_or_else(Self::Failed, Self::of)
    }
}

impl SignsOfLife {
    /// For a provider that has looked for every sign, and fills in those that it found.
    pub fn absent() -> Self {
        Self {
            machines: Sign::Absent,
            karpenter_machines: Vec::new(),
            scaling_groups: Sign::Absent,
            control_plane: Sign::Absent,
            registry: Sign::Absent,
        }
    }

    /// Each sign, with what it is a sign of.
    pub fn named(self) -> [(&'static str, Sign); 4] {
        let Self { machines, scaling_groups, control_plane, registry, karpenter_machines: _ } = self;
        [
            ("its machines", machines),
            ("its scaling groups", scaling_groups),
            ("its control plane", control_plane),
            ("its entry in the cluster registry", registry),
        ]
    }
}
