//! The one place that deletes a cloud resource, for the loop and for every command.
//!
//! A resource is deleted only if its verdict is [`Verdict::Delete`], a read of the cluster just before the request
//! raises no objection, and the limit allows it. Requests go out one at a time, so that none waits in a queue
//! behind its check. Only the waits for the cloud's operations overlap, and never for two resources of one object.

use std::{collections::HashMap, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::{
    Mutex,
    broadcast::{Receiver, error::RecvError},
};
use tracing::{info, warn};

use super::{Engine, recheck::Recheck};
use crate::{
    cluster::{Cluster, View},
    domain::{Finding, Home, ObjectRef, ResourceId, Scope, TimeMath, Unknown, volume::Volume},
    provider::{DeleteRequest, Provider, Query},
    rules::{
        entries::Entry,
        plan::backoff,
        recheck::{self, Mandate},
        verdict::Verdict,
    },
};

/// How many objects may have an operation under way. Asking after each one draws on the cloud's rate limit.
const CONCURRENT_OBJECTS: usize = 16;

/// A batch starts no request after this long, because its verdicts rest on a read of the cloud that is getting
/// old. The rest is left for the next read.
pub const MAX_BATCH_TIME: Duration = Duration::from_secs(30);

/// What the deletions from one read of one cloud have in common.
pub struct Batch<'a> {
    pub engine: &'a Engine,
    pub provider: &'a dyn Provider,
    pub scope: &'a Scope,
    pub mandate: Mandate,
    /// Unset if the cluster no longer exists.
    pub cluster: Option<JudgedCluster<'a>>,
    /// The query that found the resources, unless an audit of the whole cluster did.
    pub query: Option<&'a Query<'a>>,
}

#[derive(Clone, Copy)]
pub struct JudgedCluster<'a> {
    pub api: &'a Cluster,
    /// The cluster as it was when the verdicts were given.
    pub judged: &'a View,
    /// A view that watches keep current, if this process has one.
    pub watched: Option<&'a View>,
}

#[derive(Clone, Copy)]
pub struct Deletion<'a> {
    pub finding: &'a Finding,
    pub verdict: &'a Verdict,
    /// The objects that it was made for. A resource that serves the whole cluster has none.
    pub owners: &'a [ObjectRef],
    /// For a disk: the cluster's PersistentVolumes that pointed at it when the verdict was given.
    pub volumes: Option<&'a [Volume]>,
}

impl<'a> Deletion<'a> {
    pub fn of(finding: &'a Finding, verdict: &'a Verdict, owners: &'a [ObjectRef]) -> Self {
        Self { finding, verdict, owners, volumes: None }
    }

    /// With the name of its provider.
    pub fn of_entry(entry: &'a Entry) -> (&'a str, Self) {
        (entry.provider, Self::of(&entry.finding, &entry.verdict, &entry.found_for))
    }
}

/// Runs a batch in each cloud, for what an audit of the whole cluster found. Each deletion comes with its provider.
pub async fn delete_in_clouds(
    engine: &Engine,
    clouds: &[Home],
    living: Option<(&Cluster, &View)>,
    mandate: Mandate,
    due: &[(&str, Deletion<'_>)],
) -> Result<Deleted, Unknown> {
    let mut deleted = Deleted::default();
    for home in clouds {
        let batch = Batch {
            engine,
            provider: engine.providers.cloud(&home.provider)?,
            scope: &home.scope,
            mandate,
            cluster: living.map(|(api, judged)| JudgedCluster { api, judged, watched: None }),
            query: None,
        };
        let own = due.iter().filter(|(provider, _)| *provider == home.provider);
        let mut own = Vec::from_iter(own.map(|(_, deletion)| *deletion));
        // What the cloud keeps refusing must not use up the limit ahead of the rest.
        fastrand::shuffle(&mut own);
        deleted = deleted.and(batch.execute(own).await);
    }
    Ok(deleted)
}

#[derive(Default)]
pub struct Deleted {
    /// Deletes that the cloud accepted. Only a later read shows that they are gone.
    pub requested: Vec<ResourceId>,
    /// The latest reason for which a delete was held back or failed.
    pub failure: Option<Unknown>,
    /// Owners that the check before a delete found to be opted out.
    pub opted_out: Vec<ObjectRef>,
}

/// The deletions that go to the cloud in one request. Mostly that is one.
type DeletionGroup<'a> = Vec<Deletion<'a>>;

/// Whether the batch may send more. It is locked from a check until the cloud has the request.
struct Allowance {
    is_at_limit: bool,
    ends_at: Timestamp,
}

impl Batch<'_> {
    pub async fn execute(&self, deletions: Vec<Deletion<'_>>) -> Deleted {
        let due = deletions.into_iter().filter(|deletion| *deletion.verdict == Verdict::Delete);
        let requests = group_by(due, |deletion| self.provider.shared_write(deletion.finding));
        let of_each_object = group_by(requests, |request| request.first()?.owners.first());
        let ends_at = self.engine.clock.now().plus(MAX_BATCH_TIME);
        let allowance = &Mutex::new(Allowance { is_at_limit: false, ends_at });
        let in_order = |requests| self.send_in_order(requests, allowance);
        let outcomes = stream::iter(of_each_object).map(in_order).buffer_unordered(CONCURRENT_OBJECTS);
        outcomes.fold(Deleted::default(), async |all, more| all.and(more)).await
    }

    async fn send_in_order(&self, requests: Vec<DeletionGroup<'_>>, allowance: &Mutex<Allowance>) -> Deleted {
        let mut deleted = Deleted::default();
        for request in requests {
            deleted = deleted.and(self.send(request, allowance).await);
        }
        deleted
    }

    async fn send(&self, request: DeletionGroup<'_>, allowance: &Mutex<Allowance>) -> Deleted {
        let mut allowance = allowance.lock().await;
        if allowance.is_at_limit || self.engine.clock.now() > allowance.ends_at {
            return Deleted::default();
        }
        let changes = self.cluster.and_then(|cluster| cluster.watched).map(View::changes);
        let (cleared, held_back) = self.clear(request, &mut allowance.is_at_limit).await;
        let findings = Vec::from_iter(cleared.iter().map(|deletion| deletion.finding));
        let Some((finding, along_with)) = findings.split_first() else { return held_back };
        for Deletion { finding, owners, .. } in &cleared {
            let object = owners.first().and_then(ObjectRef::known_name);
            info!(object, resource = %finding.resource, evidence = finding.evidence, "deleting");
        }
        let request = DeleteRequest { scope: self.scope, finding, along_with, query: self.query };
        let delete = async {
            let operation = self.provider.request_delete(&request).await;
            drop(allowance);
            match operation? {
                Some(operation) => self.provider.await_operation(finding, operation).await,
                None => Ok(()),
            }
        };
        // A throttled cloud can keep the request waiting long after the check.
        let outcome = tokio::select! {
            biased;
            Some(objection) = self.watch_for_objection(&cleared, changes) => Err(objection),
            outcome = delete => outcome,
        };
        match outcome {
            Ok(()) => {
                Deleted { requested: findings.iter().map(|it| it.resource.clone()).collect(), ..held_back }
            }
            Err(failure) => {
                if let Err(unknown) = self.provider.undo_partial_delete(&request).await {
                    warn!(resource = %finding.resource, cause = unknown.cause, "a delete stopped halfway");
                    return held_back.and(Deleted::failed(unknown));
                }
                held_back.and(Deleted::failed(failure))
            }
        }
    }

    /// Returns the deletions that may be sent now, and what held the others back.
    async fn clear<'d>(
        &self,
        request: DeletionGroup<'d>,
        is_at_limit: &mut bool,
    ) -> (DeletionGroup<'d>, Deleted) {
        let recheck = match self.cluster {
            Some(cluster) => match Recheck::read(self, cluster, &request).await {
                Ok(recheck) => Some(recheck),
                Err(error) => return (Vec::new(), Deleted::failed(Unknown::unreadable_cluster(error))),
            },
            None => None,
        };
        let (mut cleared, mut failure) = (Vec::new(), None);
        for deletion in request {
            let clearance = async {
                recheck.as_ref().map_or(Ok(()), |recheck| recheck.check(deletion))?;
                self.count_attempt(deletion.finding).await?;
                *is_at_limit = !self.engine.delete_limit.lock().try_spend(self.engine.clock.now());
                if *is_at_limit {
                    return Err(Unknown::new("this minute's deletions have reached --repair-limit"));
                }
                Ok(())
            };
            match clearance.await {
                Ok(()) => cleared.push(deletion),
                Err(unknown) => failure = Some(unknown),
            }
        }
        let opted_out = recheck.iter().flat_map(Recheck::opted_out_owners).cloned().collect();
        (cleared, Deleted { failure, opted_out, requested: Vec::new() })
    }

    /// Attempts to delete a resource that holds data are limited. Each is stored before the request, so that neither a crash nor a
    /// new command starts the count or the delay anew.
    async fn count_attempt(&self, finding: &Finding) -> Result<(), Unknown> {
        if !finding.holds_data {
            return Ok(());
        }
        let Some((query, cluster)) = self.query.zip(self.cluster) else {
            return Err(Unknown::new(format!(
                "{} holds data, and has no record to count attempts in",
                finding.resource
            )));
        };
        let (previous, now) = (query.record.repair_retry.as_ref(), self.engine.clock.now());
        if let Some(retry) = previous.filter(|retry| !retry.is_due(now)) {
            let retry_after = Some(retry.not_before.elapsed_since(now));
            return Err(Unknown { retry_after, ..Unknown::new("the next attempt is not due") });
        }
        let retry = backoff::deprovision(previous, now, fastrand::f64());
        let stored = cluster
            .api
            .amend_footprint(&query.object.uid, |record| record.repair_retry = Some(retry.clone()));
        stored.await.map_err(|error| Unknown::because("cannot record the attempt", &*error))
    }

    /// Ends when an owner is edited or let go. In a process that watches nothing, it ends at once with `None`.
    async fn watch_for_objection(
        &self,
        request: &[Deletion<'_>],
        changes: Option<Receiver<Option<ObjectRef>>>,
    ) -> Option<Unknown> {
        let (cluster, mut changes) = (self.cluster?, changes?);
        while !matches!(changes.recv().await, Err(RecvError::Closed)) {
            for Deletion { finding, owners, .. } in request {
                for owner in *owners {
                    let (judged, now) =
                        (cluster.judged.owner_state(owner), cluster.watched?.owner_state(owner));
                    if let Err(objection) = recheck::check_owner(self.mandate, finding, &judged, &now) {
                        return Some(Unknown::new(format!("{owner} {objection}")));
                    }
                }
            }
        }
        None
    }
}

impl Deleted {
    pub fn failed(failure: Unknown) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }

    pub fn and(mut self, later: Self) -> Self {
        self.opted_out.extend(later.opted_out);
        self.requested.extend(later.requested);
        Self { failure: later.failure.or(self.failure), ..self }
    }
}

/// Keeps the order in which the groups first appear. An item with no key is a group of its own.
fn group_by<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> Option<K>,
) -> Vec<Vec<T>> {
    let (mut groups, mut indexes) = (Vec::<Vec<T>>::new(), HashMap::new());
    for item in items {
        let index = key(&item).map_or(groups.len(), |key| *indexes.entry(key).or_insert(groups.len()));
        match groups.get_mut(index) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    groups
}
