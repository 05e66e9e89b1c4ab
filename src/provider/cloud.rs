//! What a cloud's own data says of a whole cluster, for when its objects are gone or were never recorded.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::{AssetQuery, ClusterQuery, Provider};
use crate::{
    cluster::Cluster,
    domain::{
        Asset, Category, Finding, Identity, Node, ObjectRef, Scope, SignsOfLife, Unknown,
        survey::{Regions, Survey},
    },
};

#[async_trait]
pub trait Cloud: Provider {
    /// `nodes` are all that the cluster is known to have had.
    async fn list_cluster(&self, query: ClusterQuery<'_>, nodes: &[Node]) -> Result<ClusterListing, Unknown>;

    async fn signs_of_life(&self, query: AssetQuery<'_>) -> Result<SignsOfLife, Unknown>;

    /// Only called for the categories that its profile names.
    async fn list_assets(
        &self,
        _category: Category,
        _query: AssetQuery<'_>,
    ) -> Result<AssetListing, Unknown> {
        Err(Unknown::new(format!("provider {} cannot list that", self.name())))
    }

    /// The names or ids of all clusters that have left a mark in the scope.
    async fn cluster_names(&self, query: ClusterQuery<'_>) -> Result<BTreeSet<String>, Unknown>;

    /// Where a managed cluster that has no Nodes is, by the cloud's list of clusters. The result serves the preflight
    /// as a recorded scope. `None` means that the kubeconfig does not suggest this cloud.
    async fn look_up(&self, _cluster: &Cluster) -> Result<Option<Scope>, Unknown> {
        Ok(None)
    }

    /// The parts of the account that a scan reads side by side, such as regions. Each can fail by itself.
    async fn survey_areas(&self, _regions: &Regions) -> Result<Vec<String>, Unknown> {
        Err(Unknown::new(format!("provider {} cannot scan an account; use sweep", self.name())))
    }

    /// Every cluster that has left something in the area, from listings alone.
    async fn survey(&self, area: &str, _regions: &Regions) -> Result<Survey, Unknown> {
        Err(Unknown::new(format!("provider {} cannot scan {area}", self.name())))
    }

    /// What a leftover of this kind is in the way of.
    fn blocks(&self, kind: &str) -> &'static str;
}

/// What a cloud holds that is, or may be, this cluster's. It leaves out what is plainly another cluster's.
#[derive(Default)]
pub struct ClusterListing {
    pub objects: Vec<InferredObject>,
    /// Resources that were made for some object, but do not say which. One that has no proof may be any cluster's.
    pub ownerless: Vec<Finding>,
    /// Resources that serve every load balancer of the cluster, and may go once it is emptied.
    pub cluster_wide: Vec<Finding>,
}

/// The assets of one category. It leaves out the disks and machines that are plainly another cluster's.
#[derive(Default)]
pub struct AssetListing {
    pub assets: Vec<Asset>,
    /// Reads that failed, while the others worked.
    pub failures: Vec<Unknown>,
    /// Reasons for which the cluster may have leftovers that are not among the assets.
    pub doubts: Vec<String>,
    /// What no read could show, and is never the cluster's leftover.
    pub left_out: Vec<String>,
    /// For [`crate::domain::receipt::KnownCluster::name_in_cloud`].
    pub cluster_name: Option<String>,
}

impl AssetListing {
    pub const NETWORK_UNKNOWN: &str =
        "nothing shows which network was the cluster's; a receipt from while it had Nodes would";

    /// The items of a read that the rest can do without. There are none if it failed.
    pub fn unless_failed<T>(&mut self, read: Result<Vec<T>, Unknown>) -> Vec<T> {
        read.unwrap_or_else(|failure| {
            self.failures.push(failure);
            Vec::new()
        })
    }
}

/// An object that a resource's name or tags mention. [`Provider::find`] then finds the rest of its resources.
#[derive(Debug, PartialEq)]
pub struct InferredObject {
    pub object: ObjectRef,
    /// Where to look, if the object's name is not enough.
    pub identity: Option<Identity>,
    pub proof: ClusterProof,
}

/// Whether the object was in this cluster. A resource name that is derived from a UID does not show that.
#[derive(Clone, Debug, PartialEq)]
pub enum ClusterProof {
    /// No proof is needed, because the search for the object matches only names and tags that identify this cluster.
    ByName,
    /// The text is the evidence.
    Proven(String),
    Unproven,
}

impl InferredObject {
    pub fn new(object: ObjectRef, proof: ClusterProof) -> Self {
        Self { object, identity: None, proof }
    }
}
