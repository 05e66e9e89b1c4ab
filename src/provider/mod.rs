//! The seam between cloudhold and a cloud.
//!
//! A provider says which objects it knows, finds their resources and deletes one when told to.
//! Whether an object is held, and whether a resource may be deleted, is never its decision.

mod answer;
mod aws;
mod azure;
mod baidu;
mod broker;
mod census;
#[cfg(test)]
mod fuzz;
mod gcp;
mod http;
mod instances;
mod living;
mod place;
mod registry;
mod sap;
mod snapshot;

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

pub use answer::{Answer, Finding, Proof, ResourceId, Standing, Unknown};
use async_trait::async_trait;
pub use census::{Census, Cloud, Lead, Tie};
#[cfg(test)]
pub use instances::PACE as INSTANCE_PACE;
use jiff::Timestamp;
pub use registry::{CLASS_PARAMETERS, Claim, NAMES, ProviderFlags, ProviderState, Providers};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{Cluster, Node},
    context::NODE_SAMPLE,
    footprint::Record,
    kinds::{Kind, ObjectRef, Subject, ingress::IngressClasses},
    metrics::Metrics,
};

#[async_trait]
pub trait Provider: Send + Sync {
    fn name(&self) -> &'static str;

    fn pace(&self) -> Pace;

    fn handles(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Service | Kind::Ingress)
    }

    /// Whether this node runs in the provider's cloud.
    fn hosts(&self, node: &Node) -> bool;

    /// Set if the provider is in use wherever this kind's API is served, whatever the Nodes are.
    fn optional_kind(&self) -> Option<Kind> {
        None
    }

    /// Set if the provider can tell of a whole cluster. A broker knows only single instances.
    fn cloud(&self) -> Option<&dyn Cloud> {
        None
    }

    /// The load balancer that the object's spec and annotations ask of a controller on this cloud.
    fn claim(&self, subject: &Subject, classes: &IngressClasses) -> Option<Identity>;

    /// Load balancers that only a controller's own marks on the object still tell of.
    fn traces(&self, _subject: &Subject) -> Vec<Identity> {
        Vec::new()
    }

    /// Whether a controller on this cloud keeps this finalizer until it has cleaned up.
    fn is_controller_finalizer(&self, finalizer: &str) -> bool;

    /// Whether the controller can be relied on to hold a finalizer while it may still be creating.
    fn has_reliable_finalizer(&self, identity: &Identity) -> bool;

    /// A sentence for the user if the controller is known to leak on this edit.
    fn leak_warning(&self, old: &Subject, new: &Subject) -> Option<&'static str>;

    /// Set if this terminating object must now stop asking for its load balancer, because its controller
    /// misbehaves while our finalizer keeps it alive. It may cause only what vanishing would have caused.
    fn withdrawal(&self, _subject: &Subject) -> Option<Withdrawal> {
        None
    }

    /// Proves that the credentials can read the place where this cluster's resources are.
    async fn preflight(&self, pinned: Option<&Scope>) -> Result<Scope, Unknown>;

    /// Where the object's resources are, if that takes other objects to tell. It is stored in the record
    /// before [`Self::find`] is called. `None` keeps what is stored.
    async fn locate(&self, _query: &Query<'_>) -> Result<Option<Identity>, Unknown> {
        Ok(None)
    }

    /// Every resource that the object could have had, whatever it asks for now.
    async fn find(&self, query: &Query<'_>) -> Result<Found, Unknown>;

    /// Asks the cloud to delete. Success means "accepted"; only a later read means "gone".
    async fn delete(&self, query: &Query<'_>, finding: &Finding) -> Result<(), Unknown>;
}

/// What every provider is built from.
#[derive(Clone)]
pub struct Environment {
    /// Unset if the cluster no longer exists.
    pub cluster: Option<Cluster>,
    pub cluster_name: Option<String>,
    /// This process holds objects, and so needs the rights to withdraw them.
    pub is_guard: bool,
    pub timeout: Duration,
    pub metrics: Arc<Metrics>,
}

impl Environment {
    fn living_cluster(&self) -> Result<&Cluster, Unknown> {
        self.cluster.as_ref().ok_or_else(|| Unknown::new("the cluster no longer exists"))
    }

    async fn nodes(&self) -> Result<Vec<Node>, Unknown> {
        let Some(cluster) = &self.cluster else { return Ok(Vec::new()) };
        cluster.nodes().await.map_err(|error| Unknown::because("cannot list Nodes", &*error))
    }

    async fn some_nodes(&self) -> Result<Vec<Node>, Unknown> {
        let Some(cluster) = &self.cluster else { return Ok(Vec::new()) };
        cluster.some_nodes(NODE_SAMPLE).await.map_err(|error| Unknown::because("cannot list Nodes", &*error))
    }

    async fn subjects(&self, kind: Kind) -> Result<Vec<Subject>, Unknown> {
        let Some(cluster) = &self.cluster else { return Ok(Vec::new()) };
        cluster.subjects(kind).await.map_err(|error| Unknown::because("cannot read the cluster", &*error))
    }
}

/// An edit after which the provider no longer claims the object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Withdrawal {
    /// Admission sets these too, in the write that makes the withdrawal due.
    pub annotations: Vec<(&'static str, Option<String>)>,
    /// A merge patch of the spec, which only the loop can apply.
    pub spec: Option<serde_json::Value>,
    /// A trace of a controller for which the edit would do more than vanishing.
    pub unless_on_record: Option<Identity>,
}

/// How patient to be with a cloud.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// How long the cloud may hide a new resource.
    pub settle: Duration,
    /// The longest gap between reads for an object that is held.
    pub poll: Duration,
    /// The longest gap between failed reads.
    pub max_backoff: Duration,
}

impl Pace {
    const fn of_cloud(settle: Duration) -> Self {
        Self { settle, poll: Duration::from_secs(10), max_backoff: Duration::from_secs(30) }
    }
}

pub struct Query<'a> {
    pub object: &'a ObjectRef,
    /// Unset once the object has vanished.
    pub subject: Option<&'a Subject>,
    pub record: &'a Record,
    pub scope: &'a Scope,
    pub neighbours: &'a dyn Neighbours,
    pub classes: &'a IngressClasses,
    /// The read must start no earlier than this.
    pub not_before: Timestamp,
    /// If set, also find out who else uses each leftover and what protects it, by reads no older than this.
    pub inspect_since: Option<Timestamp>,
}

pub trait Neighbours: Sync {
    /// Other living objects that could want this one's resources.
    fn of(&self, object: &ObjectRef) -> Vec<Arc<Subject>>;
}

pub struct Found {
    pub started_at: Timestamp,
    pub findings: Vec<Finding>,
}

/// One load balancer that an object asks for, in as much detail as it takes to find it again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub controller: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub details: BTreeMap<String, String>,
}

impl Identity {
    pub fn new(controller: &str) -> Self {
        Self { controller: controller.to_owned(), details: BTreeMap::new() }
    }

    pub fn with(mut self, key: &str, value: Option<&str>) -> Self {
        // Values come from tenants, and end up in an annotation and a Footprint.
        self.details.extend(value.map(|value| (key.to_owned(), crate::text::clipped(value, 256))));
        self
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.details.get(key).map(String::as_str)
    }
}

/// The account, region, network and names under which a cluster's resources are made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Scope(BTreeMap<String, String>);

impl Scope {
    pub fn new<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn require(&self, key: &str) -> Result<&str, Unknown> {
        self.get(key).ok_or_else(|| Unknown::new(format!("the recorded scope has no {key}")))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let entries: Vec<_> = self.0.iter().map(|(key, value)| format!("{key} {value}")).collect();
        formatter.write_str(&entries.join(", "))
    }
}
