//! One read of the brokers, the clouds and the cluster. It changes nothing but the receipt.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::{
    Cleanup, Notification, Purpose, Task,
    life::{self, MachinesLeft},
    uncovered,
};
use crate::{
    cluster::{Cluster, View},
    domain::{Category, Home, TimeMath, Unknown, receipt::Outcome},
    engine::{
        assets::Sources,
        audit::{Audit, scope},
    },
    rules::{
        assets::Situation,
        cluster_plan::{Coverage, Observation},
        outcomes,
        verdict::Verdict,
    },
};

/// While it only waits, a resource's tags and backends need not be read in every round.
const DETAILS_AGE: Duration = Duration::from_secs(120);

/// How much was read, and why not all.
type IncompleteRead = (Coverage, Unknown);

impl Cleanup<'_> {
    pub(super) async fn observe(&mut self, has_fresh_details: bool) -> Result<()> {
        let (started_at, before) = (self.engine.clock.now(), self.remaining());
        self.read_at = started_at;
        let incomplete =
            self.read_all(if has_fresh_details { Duration::ZERO } else { DETAILS_AGE }).await.err();
        self.save()?;
        let objects = self.objects_to_delete();
        let (remaining, coverage) =
            (self.remaining(), incomplete.as_ref().map_or(Coverage::Complete, |it| it.0));
        let terminating = || self.further_objects.iter().filter(|further| further.object.is_terminating);
        let observation = Observation {
            started_at,
            finished_at: self.engine.clock.now(),
            has_fresh_details,
            coverage,
            has_living_objects: objects.iter().any(|subject| !subject.is_terminating())
                || self.living_further_objects().next().is_some(),
            has_terminating_objects: objects.iter().any(|subject| subject.is_terminating())
                || terminating().next().is_some(),
            has_leftovers: !remaining.is_empty()
                || self.instances.going().next().is_some()
                || terminating().any(|it| it.purpose == Purpose::ClosedSourceGateway),
            has_changed: remaining != before,
            can_delete: self.due().next().is_some(),
            can_deprovision: self.instances.can_deprovision(),
            has_unapproved: !self.unapproved().is_empty(),
            is_cloud_at_work: self.is_cloud_at_work(),
        };
        self.progress.note_observation(observation, &self.object_states());
        self.unknown = incomplete.map(|(_, unknown)| unknown);
        self.unknown.clone().inspect(|unknown| self.note_throttling(unknown));
        Ok(())
    }

    /// Listings show a machine's disks and interfaces as attached for a while after it has gone.
    fn is_cloud_at_work(&self) -> bool {
        let settle = self.object_states().iter().map(|state| state.settle).max().unwrap_or_default();
        let has_just_lost_machines =
            self.machines_seen_at.is_some_and(|time| self.read_at.elapsed_since(time) < settle);
        let mut awaited = self.assets.remaining().filter(|entry| self.is_awaited(entry));
        awaited.any(|entry| entry.is_changing) || has_just_lost_machines && self.progress.has_consent()
    }

    async fn read_all(&mut self, details_age: Duration) -> Result<(), IncompleteRead> {
        if !self.has_scope {
            self.find_scope().await.map_err(|unknown| (Coverage::WrongScope, unknown))?;
            self.has_scope = true;
        }
        if let Task::Teardown { cluster, view, .. } = self.task {
            return self.read_living_cluster(cluster, view, details_age).await;
        }
        let audited = self.audit_clouds(details_age).await;
        // Every round checks for life again: a new cluster may take the name at any time.
        let life = match audited {
            Ok(()) => self.check_life().await,
            Err(unknown) => Err(unknown),
        };
        // A sweep that refuses, or cannot tell, still lists everything.
        let assets = self.read_due_assets().await;
        if life.map_err(|unknown| (Coverage::Failed, unknown))? == MachinesLeft::Some {
            self.put_off_all_but_machines();
        }
        assets.map_err(|unknown| (Coverage::CloudsOnly, unknown))
    }

    /// While machines run, they may still be served by a load balancer, or come to use a disk.
    fn put_off_all_but_machines(&mut self) {
        let assets = self.assets.entries_mut().filter(|entry| entry.category != Category::Machines);
        let verdicts = self
            .entries
            .iter_mut()
            .map(|entry| &mut entry.verdict)
            .chain(assets.map(|entry| &mut entry.verdict));
        verdicts.filter(|verdict| **verdict == Verdict::Delete).for_each(|verdict| *verdict = Verdict::Later);
    }

    /// Fails if a category that the outcome depends on could not be read.
    async fn read_due_assets(&mut self) -> Result<(), Unknown> {
        self.are_other_assets_old = self.progress.has_plan();
        let due =
            Category::ALL.into_iter().filter(|it| !self.are_other_assets_old || self.assets.counts(*it));
        self.read_assets(Vec::from_iter(due), self.read_at).await;
        let of_gateways = self.assets.failure(Category::Gateways).filter(|_| self.awaits_gateways());
        self.assets.failure_of_asked().or(of_gateways).map_or(Ok(()), Err)
    }

    /// Whether this run or an earlier one has deleted a closed-source Gateway, or seen what one has left.
    fn awaits_gateways(&self) -> bool {
        let mut lines = self.receipt.assets.get(&Category::Gateways).into_iter().flatten();
        self.assets.counts(Category::Gateways)
            && (lines.any(|line| line.outcome == Outcome::Remains)
                || self.approved_objects.iter().any(|it| it.purpose == Purpose::ClosedSourceGateway))
    }

    pub(super) async fn read_assets(&mut self, categories: Vec<Category>, not_before: Timestamp) {
        let living = self.task.source().living();
        let is_dead = self.sign_of_life.is_none() && self.not_looked_at.is_some();
        let is_proven = is_dead && self.not_looked_at.as_ref().is_some_and(Vec::is_empty);
        let knows_all_machines = living.is_some() || is_dead && !self.has_seen_machines;
        for category in categories {
            let situation = match living {
                Some(_) if self.assets.counts(category) => Situation::Emptied,
                Some(_) => Situation::Living,
                None => Situation::Gone { is_proven },
            };
            let sources = Sources {
                engine: self.engine,
                living,
                situation,
                knows_all_machines,
                balancers: &self.entries,
                not_before,
            };
            self.assets.read(category, sources, &mut self.receipt).await;
        }
    }

    async fn find_scope(&mut self) -> Result<(), Unknown> {
        let (providers, clouds) = (&self.engine.providers, &mut self.receipt.known.clouds);
        let found = match self.task {
            Task::Teardown { .. } => {
                return scope::find_clouds(providers, clouds).await.and_then(|found| {
                    *clouds = found;
                    // Finding no cloud is an error, unless `--provider` was given and names only brokers.
                    if clouds.is_empty() && providers.chosen().is_empty() {
                        Err(scope::no_cloud())
                    } else {
                        Ok(())
                    }
                });
            }
            Task::SweepByReceipt(kubeconfig) => life::check_api_server(kubeconfig, &self.receipt.cluster)
                .await
                .map(|sign| self.sign_of_life = sign),
            Task::SweepByName { provider: name, kubeconfig } => {
                // A receipt from before the cluster had Nodes has only its API server.
                if !self.receipt.cluster.server.is_empty() {
                    self.sign_of_life = life::check_api_server(kubeconfig, &self.receipt.cluster).await?;
                }
                if clouds.is_empty() {
                    let scope = async { providers.cloud(name)?.preflight(None).await };
                    scope.await.map(|scope| clouds.push(Home { provider: name.to_owned(), scope }))
                } else {
                    Ok(())
                }
            }
        };
        self.operator.tell(Notification::Sweeping(clouds));
        found
    }

    async fn read_living_cluster(
        &mut self,
        cluster: &Cluster,
        view: &View,
        details_age: Duration,
    ) -> Result<(), IncompleteRead> {
        // A broker that is down must not keep the clouds from being read and repaired.
        let instances = self.instances.read_all(self.engine, cluster, view, &mut self.receipt).await;
        self.audit_clouds(details_age).await.map_err(|unknown| (Coverage::Failed, unknown))?;
        let (providers, assets) = (&self.engine.providers, self.read_due_assets().await);
        let unreadable = |error| (Coverage::CloudsOnly, Unknown::unreadable_cluster(error));
        // What is known of the assets says which claims may go, so nothing further is deleted without it.
        self.further_objects.clear();
        let can_see_gateways = self.can_see_gateways();
        self.uncovered = uncovered::find(providers, cluster, view, &mut self.receipt.known, can_see_gateways)
            .await
            .map_err(unreadable)?;
        assets.map_err(|unknown| (Coverage::CloudsOnly, unknown))?;
        self.further_objects = self.read_further_objects(cluster, view).await.map_err(unreadable)?;
        instances.map_err(|unknown| (Coverage::CloudsOnly, unknown))?;
        // After the consent this check would be wrong, since an object that cannot be deleted may keep its address
        // when its resources are gone.
        if !self.progress.has_consent() {
            scope::check(providers, view, &mut self.receipt.known, &self.entries)
                .map_err(|unknown| (Coverage::WrongScope, unknown))?;
        }
        Ok(())
    }

    async fn audit_clouds(&mut self, details_age: Duration) -> Result<(), Unknown> {
        let audit = Audit { is_emptied: true, ..Audit::new(self.engine, self.task.source()) };
        let known = &mut self.receipt.known;
        self.entries = if self.progress.has_consent() {
            audit.take(known, details_age).await?
        } else {
            audit.take_with_new_addresses(known, details_age).await?
        };
        outcomes::note_clouds(&mut self.receipt, &self.entries);
        Ok(())
    }
}
