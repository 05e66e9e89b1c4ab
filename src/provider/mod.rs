//! The seam between cloudhold and a cloud.
//!
//! A provider says which objects it knows, finds their resources and deletes one when told to.
//! Whether an object is held, and whether a resource may be deleted, is never its decision.

mod aws;
mod azure;
mod baidu;
mod broker;
mod cloud;
mod environment;
mod gcp;
mod http;
mod instances;
mod living;
mod openstack;
mod place;
pub mod prices;
mod profile;
mod query;
mod quota;
mod registry;
mod sap;
mod snapshot;
mod states;
mod terms;
mod tls;

use async_trait::async_trait;
pub use cloud::{AssetListing, Cloud, ClusterListing, ClusterProof, InferredObject};
pub use environment::{CallCounter, Environment, Variables};
#[cfg(test)]
pub use instances::PACE as INSTANCE_PACE;
pub use profile::{Dependency, Detection, GuardedObject, NeededObject, Profile};
pub use query::{AssetQuery, ClusterQuery, DeleteRequest, Found, Neighbours, Query};
pub use registry::{
    PROFILES, ProviderFlags, balancer_annotations, class_parameters, managed_namespaces, names,
};
use serde_json::Value;
pub use states::{Claim, ProviderState, Providers};
pub use terms::{ClaimRule, Term};

use crate::domain::{Finding, Identity, Kind, Scope, Subject, Unknown, Withdrawal, kinds::Classes};

#[async_trait]
pub trait Provider: Send + Sync {
    fn profile(&self) -> &'static Profile;

    fn name(&self) -> &'static str {
        self.profile().name
    }

    fn handles(&self, kind: Kind) -> bool {
        self.profile().kinds.contains(&kind)
    }

    /// Set if the provider can list a whole cluster's resources. A broker knows only single instances.
    fn cloud(&self) -> Option<&dyn Cloud> {
        None
    }

    /// The load balancer that the object's spec and annotations ask of a controller on this cloud.
    fn claim(&self, subject: &Subject, classes: &Classes) -> Option<Identity>;

    /// Rules by which the API server can tell by itself that [`Self::claim`] takes an object. They may leave objects
    /// out, and must never take one too many.
    fn claim_rules(&self, _kind: Kind, _classes: &Classes) -> Vec<ClaimRule> {
        Vec::new()
    }

    /// Load balancers that the object no longer asks for, but that a controller's own marks on it still show.
    fn traces(&self, _subject: &Subject) -> Vec<Identity> {
        Vec::new()
    }

    /// Whether a listing should show this address, which the object publishes for the load balancer that it claims.
    fn should_list(&self, _subject: &Subject, address: &str) -> bool {
        self.cloud().is_some() && address.parse::<std::net::IpAddr>().is_ok()
    }

    /// The addresses that a living object publishes, and that a listing should show.
    fn cloud_addresses(&self, subject: &Subject, classes: &Classes) -> Vec<String> {
        let is_claimed = !subject.is_terminating() && self.claim(subject, classes).is_some();
        subject.addresses.iter().filter(|it| is_claimed && self.should_list(subject, it)).cloned().collect()
    }

    /// Whether a living object's addresses are those of its own load balancer. An nginx Ingress only repeats a
    /// Service's, and keeps doing so after that is gone.
    fn is_publisher(&self, subject: &Subject, classes: &Classes) -> bool {
        let is_served = || {
            !self.cloud_addresses(subject, classes).is_empty()
                || subject.foreign_finalizers().any(|finalizer| self.is_controller_finalizer(finalizer))
        };
        !subject.addresses.is_empty()
            && subject.asks_for_load_balancer()
            && (subject.service().is_some() || is_served())
    }

    /// Whether a controller on this cloud keeps this finalizer until it has cleaned up.
    fn is_controller_finalizer(&self, finalizer: &str) -> bool;

    /// Whether the controller can be relied on to hold a finalizer while it may still be creating.
    fn has_reliable_finalizer(&self, identity: &Identity) -> bool;

    /// A sentence for the user if the controller is known to leak on this edit.
    fn leak_warning(&self, _old: &Subject, _new: &Subject, _classes: &Classes) -> Option<&'static str> {
        None
    }

    /// Set if this terminating object must now stop asking for its load balancer, because its controller
    /// misbehaves while our finalizer keeps it alive. It may cause only what vanishing would have caused.
    fn withdrawal(&self, _subject: &Subject) -> Option<Withdrawal> {
        None
    }

    /// Whether the controller of this terminating object may have given up, until a write to the object wakes it.
    fn needs_nudge(&self, _subject: &Subject) -> bool {
        false
    }

    /// The namespace and name of a Service whose controller misses that this object was withdrawn, until a write to
    /// the Service wakes it.
    fn service_to_nudge(&self, _subject: &Subject) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Why its controller keeps its own finalizer on this terminating object, and what to do, if the object shows that.
    fn explain_controller(&self, _subject: &Subject) -> Option<&'static str> {
        None
    }

    /// Proves that the credentials can read the place where this cluster's resources are. `recorded` is the
    /// place that an earlier preflight found.
    async fn preflight(&self, recorded: Option<&Scope>) -> Result<Scope, Unknown>;

    /// Where the object's resources are, if that takes other objects to tell. It is stored in the record
    /// before [`Self::find`] is called. `None` keeps what is stored.
    async fn locate(&self, _query: &Query<'_>) -> Result<Option<Identity>, Unknown> {
        Ok(None)
    }

    /// Every resource that the object could have had, whatever it asks for now.
    async fn find(&self, query: &Query<'_>) -> Result<Found, Unknown>;

    /// Whether a new or changed living object within the finding's reach could make [`Self::find`] spare the
    /// resource. The core already checks for an object with the owner's name.
    fn could_want(&self, other: &Subject, classes: &Classes, finding: &Finding, scope: &Scope) -> bool;

    /// Findings with the same key are parts of one resource, and are removed from it in one request.
    fn shared_write(&self, _finding: &Finding) -> Option<String> {
        None
    }

    /// Asks the cloud to delete. Success means "accepted"; only a later read means "gone". Returns the cloud's
    /// operation if that can still fail. Only `engine::executor` calls this.
    async fn request_delete(&self, request: &DeleteRequest<'_>) -> Result<Option<Value>, Unknown>;

    /// Restores what a delete of several calls has changed, after it failed or was dropped halfway.
    async fn undo_partial_delete(&self, _request: &DeleteRequest<'_>) -> Result<(), Unknown> {
        Ok(())
    }

    /// Waits for an operation that [`Self::request_delete`] returned.
    async fn await_operation(&self, _finding: &Finding, _operation: Value) -> Result<(), Unknown> {
        Ok(())
    }
}

/// The answer for a kind that a provider cannot search for. An empty result would be mistaken for absence.
fn unhandled(provider: &str, kind: Kind) -> Unknown {
    Unknown::new(format!("provider {provider} cannot look for the resources of kind {kind}"))
}
