//! What a cloud's own data says of a whole cluster, for when its objects are gone or were never recorded.

use async_trait::async_trait;
use futures::future::join_all;

use super::{Finding, Identity, Provider, Query, Unknown};
use crate::{cluster::Node, kinds::ObjectRef};

#[async_trait]
pub trait Cloud: Provider {
    /// `query` is for no object. `nodes` are all that the cluster is known to have had.
    async fn census(&self, query: &Query<'_>, nodes: &[Node]) -> Result<Census, Unknown>;

    /// A machine of the cluster that still exists, in words.
    async fn sign_of_life(&self, query: &Query<'_>, nodes: &[Node]) -> Result<Option<String>, Unknown>;

    /// What a leftover of this kind is in the way of.
    fn blocks(&self, kind: &str) -> &'static str;

    /// [`Provider::delete`] for resources of any of the cluster's objects. One that is put off counts as accepted.
    async fn delete_all(&self, query: &Query<'_>, findings: &[&Finding]) -> Vec<Result<(), Unknown>> {
        join_all(findings.iter().map(|finding| self.delete(query, finding))).await
    }
}

/// It leaves out what is plainly another cluster's.
#[derive(Default)]
pub struct Census {
    pub leads: Vec<Lead>,
    /// Resources of some object that the cloud does not name. With no proof, they may be anyone's.
    pub ownerless: Vec<Finding>,
    /// Resources that serve every load balancer of the cluster, and may go once it is emptied.
    pub cluster_wide: Vec<Finding>,
}

/// An object that a resource tells of. [`Provider::find`] takes it from there.
#[derive(Debug, PartialEq)]
pub struct Lead {
    pub object: ObjectRef,
    /// Where to look, if the object's name does not tell.
    pub identity: Option<Identity>,
    pub tie: Tie,
}

/// Whether the object was in this cluster. A name that is derived from a UID does not say.
#[derive(Clone, Debug, PartialEq)]
pub enum Tie {
    /// Only names that hold the cluster's are looked for.
    ByName,
    /// With the evidence.
    Proven(String),
    Unproven,
}

impl Lead {
    pub fn new(object: ObjectRef, tie: Tie) -> Self {
        Self { object, identity: None, tie }
    }
}
