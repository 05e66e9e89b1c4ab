//! A provider with its cloud in memory, for testing the engine on a paused clock. Its calls are slow, it hides new
//! resources, and it refuses to delete what is in use.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{
    domain::{
        Check, Finding, Identity, Node, ObjectRef, Proof, Reach, ResourceId, Scope, Sign, SignsOfLife, Spec,
        Subject, Unknown,
        kinds::{Classes, service::CONTROLLER_FINALIZER},
    },
    provider::{Cloud, ClusterListing, ClusterQuery, DeleteRequest, Found, Profile, Provider, Query},
};

pub const NAME: &str = "test";
pub const SETTLE: Duration = Duration::from_secs(60);
const PROFILE: Profile = Profile::of_cloud(NAME, "test://", SETTLE);
const LATENCY: Duration = Duration::from_millis(300);

#[derive(Clone, Default)]
pub struct TestCloud(Arc<Mutex<State>>);

type Hook = Box<dyn FnMut(&str) + Send>;

#[derive(Default)]
pub struct State {
    /// By id.
    pub resources: BTreeMap<String, Resource>,
    /// The ids that a delete was requested for, with the time.
    pub deletes: Vec<(String, Instant)>,
    pub fails_reads: bool,
    pub has_machine: bool,
    /// Runs with the id when a delete has been accepted.
    pub after_delete: Option<Hook>,
}

#[derive(Clone, Default)]
pub struct Resource {
    /// The UIDs of the objects that it was made for. It serves the whole cluster if there are none.
    pub owners: Vec<String>,
    /// It serves the whole cluster although it has owners.
    pub is_cluster_wide: bool,
    pub used_by: Option<String>,
    /// Any Service can ask for it by this, as its `loadBalancerIP`.
    pub address: Option<String>,
    pub hidden_until: Option<Instant>,
    /// Every delete of it fails, as under a policy that no listing shows.
    pub is_locked: bool,
}

impl TestCloud {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    async fn list(&self, is_wanted: impl Fn(&Resource) -> bool) -> Result<Vec<Finding>, Unknown> {
        let listed = {
            let state = self.state();
            let is_listed =
                |resource: &Resource| resource.hidden_until.is_none_or(|time| time <= Instant::now());
            let finding = |(id, resource): (&String, &Resource)| {
                let users = resource.used_by.iter().filter(|user| state.resources.contains_key(*user));
                let finding = Finding::leftover(ResourceId::new("thing", id), Proof::Uid, "the test says so")
                    .exempt_from(&Check::ALL);
                Finding { used_by: users.map(|user| ResourceId::new("thing", user)).collect(), ..finding }
                    .within(if resource.address.is_some() { Reach::Kind } else { Reach::Namesake })
                    .known_as(resource.address.as_deref())
            };
            let listed =
                state.resources.iter().filter(|(_, resource)| is_listed(resource) && is_wanted(resource));
            if state.fails_reads { Err(Unknown::new("throttled")) } else { Ok(listed.map(finding).collect()) }
        };
        sleep(LATENCY).await;
        listed
    }
}

fn asks_for(subject: &Subject, finding: &Finding) -> bool {
    let pinned = subject.service().and_then(|spec| spec.requested_address.as_ref());
    pinned.is_some_and(|address| finding.aliases.contains(address))
}

/// The provider, and the cluster in which it looks for Services that ask for an address.
pub struct TestProvider(pub TestCloud, pub crate::provider::Environment);

#[async_trait]
impl Provider for TestProvider {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn cloud(&self) -> Option<&dyn Cloud> {
        Some(self)
    }

    fn claim(&self, subject: &Subject, _: &Classes) -> Option<Identity> {
        let is_claimed = match &subject.spec {
            Spec::Service(spec) => spec.is_load_balancer(),
            Spec::Ingress(spec) => spec.class.as_deref() == Some(NAME),
            Spec::Gateway(_) | Spec::Instance(_) => false,
        };
        is_claimed.then(|| Identity::new(NAME))
    }

    fn should_list(&self, _: &Subject, _: &str) -> bool {
        false
    }

    fn is_controller_finalizer(&self, finalizer: &str) -> bool {
        finalizer == CONTROLLER_FINALIZER
    }

    fn has_reliable_finalizer(&self, _: &Identity) -> bool {
        true
    }

    async fn preflight(&self, _: Option<&Scope>) -> Result<Scope, Unknown> {
        Ok(Scope::default())
    }

    async fn find(&self, query: &Query<'_>) -> Result<Found, Unknown> {
        let (started_at, ObjectRef { kind, uid, .. }) = (self.1.clock.now(), query.object);
        let mut findings = self.0.list(|resource| resource.owners.contains(uid)).await?;
        for finding in &mut findings {
            *finding = finding.clone().wanted_if(query.record.current.is_some());
            if let Some(cluster) = self.1.cluster.as_ref().filter(|_| !finding.aliases.is_empty()) {
                let others = cluster.subjects(*kind).await.unwrap();
                if others.iter().any(|other| !other.is_terminating() && asks_for(other, finding)) {
                    finding.spare("another Service asks for it");
                }
            }
        }
        Ok(Found { started_at, findings, listed_addresses: Vec::new() })
    }

    fn could_want(&self, other: &Subject, _: &Classes, finding: &Finding, _: &Scope) -> bool {
        asks_for(other, finding)
    }

    async fn request_delete(&self, request: &DeleteRequest<'_>) -> Result<Option<Value>, Unknown> {
        let id = &request.finding.resource.id;
        let hook = {
            let mut state = self.0.state();
            state.deletes.push((id.clone(), Instant::now()));
            let user = state.resources.get(id).and_then(|resource| resource.used_by.as_ref());
            if user.is_some_and(|user| state.resources.contains_key(user)) {
                return Err(Unknown::new("it is in use"));
            }
            if state.resources.get(id).is_some_and(|resource| resource.is_locked) {
                return Err(Unknown::new("it is locked"));
            }
            state.resources.remove(id);
            state.after_delete.take()
        };
        if let Some(mut hook) = hook {
            hook(id);
            self.0.state().after_delete = Some(hook);
        }
        sleep(LATENCY).await;
        Ok(None)
    }
}

#[async_trait]
impl Cloud for TestProvider {
    async fn list_cluster(&self, _: ClusterQuery<'_>, _: &[Node]) -> Result<ClusterListing, Unknown> {
        let cluster_wide =
            self.0.list(|resource| resource.owners.is_empty() || resource.is_cluster_wide).await?;
        Ok(ClusterListing { cluster_wide, ..ClusterListing::default() })
    }

    async fn signs_of_life(&self, _: crate::provider::AssetQuery<'_>) -> Result<SignsOfLife, Unknown> {
        let machines = Sign::of(self.0.state().has_machine.then(|| "a machine exists".into()));
        Ok(SignsOfLife {
            machines,
            karpenter_machines: Vec::new(),
            scaling_groups: Sign::Absent,
            control_plane: Sign::Absent,
            registry: Sign::Absent,
        })
    }

    async fn cluster_names(
        &self,
        _: ClusterQuery<'_>,
    ) -> Result<std::collections::BTreeSet<String>, Unknown> {
        Ok(Default::default())
    }

    fn blocks(&self, _: &str) -> &'static str {
        "quota"
    }
}
