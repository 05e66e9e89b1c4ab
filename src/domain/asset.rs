//! What a cluster has in a cloud besides the load balancers of guarded objects. No finalizer holds anything for these.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Finding, Proof, ResourceId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Category {
    /// The load balancers of Gateways whose controller is closed source.
    Gateways,
    /// Disks and snapshots.
    Volumes,
    /// Those that Karpenter made.
    Machines,
    /// Whatever else is in the cluster's network, or carries the cluster's name.
    Network,
}

/// What a provider can say of one resource. The core decides what becomes of it.
#[derive(Clone, Debug)]
pub struct Asset {
    pub finding: Finding,
    pub role: Role,
    /// The cloud is removing or detaching it, and needs only time.
    pub is_changing: bool,
}

#[derive(Clone, Debug)]
pub enum Role {
    Disk(Storage),
    Snapshot(Storage),
    Machine {
        pool: String,
        /// It is a Node, or may still become one.
        is_active: bool,
    },
    /// A part of one Gateway's load balancer. `gateway` is the `namespace/name` of a known one that it fits.
    GatewayPart {
        gateway: Option<String>,
    },
    /// One of the cluster's components made it, and has stopped using it.
    Unused,
    /// The same, but nothing shows of which cluster.
    UnusedByAnyCluster,
    /// The managed control plane made it, and normally deletes it when it goes.
    OfControlPlane,
    /// The text says who removes it. cloudhold never does.
    Others(&'static str),
}

#[derive(Clone, Debug, Default)]
pub struct Storage {
    pub size_gib: Option<u64>,
    /// The name of the PersistentVolume that the cloud's own data says it was made for.
    pub made_for: Option<String>,
    /// The `namespace/name` of a claim, by the cloud's own data.
    pub claim: Option<String>,
    /// The handles of the known volumes that point at this disk, or at this snapshot's source.
    pub handles: Vec<String>,
    /// The machine that has the disk, or what else keeps it busy.
    pub attached_to: Option<String>,
    /// Each machine that has the disk, as the provider id of its Node would end, in lower case.
    pub machines: Vec<String>,
    pub created_at: Option<Timestamp>,
    /// It is marked for this cluster, which is not known to be ours. A cluster that was restored from a backup has
    /// volumes that point at its source's disks.
    pub other_cluster: Option<String>,
}

impl Category {
    pub const ALL: [Self; 4] = [Self::Gateways, Self::Volumes, Self::Machines, Self::Network];
}

impl fmt::Display for Category {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(["gateways", "volumes", "machines", "network"][*self as usize])
    }
}

impl Asset {
    pub const BY_INSTALLER: &str = "the installer";
    pub const BY_ITS_MAKER: &str = "whoever made it";

    pub fn new(finding: Finding, role: Role) -> Self {
        Self { finding, role, is_changing: false }
    }

    pub fn of_others(resource: ResourceId, evidence: impl AsRef<str>, removed_by: &'static str) -> Self {
        Self::new(Finding::leftover(resource, Proof::None, evidence), Role::Others(removed_by))
    }

    /// A network that is the cluster's. The proof puts it in the receipt, since nothing else may lead to it later.
    pub fn network(resource: ResourceId) -> Self {
        let finding =
            Finding::leftover(resource, Proof::Name, "the cluster's machines or load balancers are in it");
        Self::new(finding, Role::Others(Self::BY_INSTALLER))
    }
}
