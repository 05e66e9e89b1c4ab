//! Carries out the plan's steps for one object.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::{Notify, Semaphore};
use tracing::{debug, info, warn};

use super::{
    events,
    facts::{self, Basis},
};
use crate::{
    clock::{self, TimeMath},
    cluster::{self, Tracked, unless_missing, writes::Edit},
    context::Context,
    footprint::{Footprint, Record},
    kinds::ObjectRef,
    plan::{self, Facts, Reading, Step},
    provider::{Answer, Found, Identity, Query, ResourceId, Unknown},
    repair::{Outcome, Survey},
    text,
};

/// How old the details of a held object's leftovers may be. Reading them costs calls for each resource.
const INSPECTION_AGE: Duration = Duration::from_secs(120);
const EDIT_PAUSE: Duration = Duration::from_secs(5);
const FIRST_WRITE_RETRY: Duration = Duration::from_millis(50);
const MAX_WRITE_RETRY: Duration = Duration::from_secs(10);

pub struct Worker {
    context: Arc<Context>,
    object: ObjectRef,
    writes: Arc<Semaphore>,
    reading: Option<Reading>,
    /// What the object wanted at the last step; the outer `None` is for an object that has vanished.
    wish: Option<Option<Identity>>,
    /// When the wish last changed, or repair last deleted something.
    fresh_from: Timestamp,
    edit_not_before: Timestamp,
    /// Accepted deletes that no read has confirmed yet.
    deleting: Vec<ResourceId>,
}

pub enum Progress {
    Stepped,
    WaitUntil(Timestamp),
    Done,
}

enum Look {
    /// The record must say this first.
    Moved(Identity),
    Found(Found),
}

impl Worker {
    pub fn new(context: Arc<Context>, object: ObjectRef, writes: Arc<Semaphore>) -> Self {
        Self {
            context,
            object,
            writes,
            reading: None,
            wish: None,
            fresh_from: clock::now(),
            edit_not_before: Timestamp::MIN,
            deleting: Vec::new(),
        }
    }

    pub fn has_work(&self) -> bool {
        self.decide(&Basis::of(&self.context, &self.object)).0 != Step::Done
    }

    pub async fn run(mut self, bell: Arc<Notify>) {
        let mut retry = FIRST_WRITE_RETRY;
        loop {
            // Boxed, so that the thousands of workers that only wait stay small.
            match Box::pin(self.step()).await {
                Ok(Progress::Done) => return,
                Ok(Progress::Stepped) => tokio::task::yield_now().await,
                Ok(Progress::WaitUntil(time)) => {
                    retry = FIRST_WRITE_RETRY;
                    tokio::select! {
                        () = clock::sleep_until(time) => {}
                        () = bell.notified() => {}
                    }
                }
                Err(error) => {
                    if !cluster::is_conflict(&error) {
                        self.context.metrics.count_write_failure();
                        warn!(object = %self.object, error = text::causes(&*error), "write failed");
                    }
                    tokio::time::sleep(retry.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
                    retry = (retry * 2).min(MAX_WRITE_RETRY);
                }
            }
        }
    }

    /// The next step, and the wish that it is for.
    fn decide(&self, basis: &Basis) -> (Step, Option<Option<Identity>>) {
        let facts = facts::gather(&self.context, &self.object, basis, self.reading.as_ref(), self.fresh_from);
        let facts = Facts { edit_not_before: self.edit_not_before, ..facts };
        (plan::next(&facts), facts.object.map(|object| object.wants))
    }

    pub async fn step(&mut self) -> Result<Progress> {
        // An object that cannot be listed has not vanished. The listing wakes every worker.
        if !self.context.view.is_listed(self.object.kind) {
            return Ok(Progress::WaitUntil(clock::now().plus(MAX_WRITE_RETRY)));
        }
        let basis = Basis::of(&self.context, &self.object);
        let (step, wish) = self.decide(&basis);
        if wish != self.wish {
            (self.wish, self.fresh_from, self.reading) = (wish, clock::now(), None);
            return Ok(Progress::Stepped);
        }
        let edit = basis.tracked.as_ref().map(|tracked| Edit::of(&tracked.subject));
        // Thousands of steps can be waiting at once, so what is large is boxed when its turn comes.
        match step {
            Step::Done => return Ok(Progress::Done),
            Step::Wait(time) => return Ok(Progress::WaitUntil(time)),
            Step::Record(record) => self.store(&basis, record).await.map(drop)?,
            Step::AddFinalizer => self.write(&basis, edit.map(Edit::guard)).await?,
            Step::Withdraw(withdrawal) => {
                self.write(&basis, edit.map(|edit| edit.withdraw(withdrawal))).await?
            }
            Step::Notify(notice) => self.write(&basis, edit.map(|edit| edit.notify(notice.as_ref()))).await?,
            Step::Unguard => self.write(&basis, edit.map(Edit::unguard)).await?,
            Step::LetGo => self.let_go(&basis).await?,
            Step::Read { not_before, inspect } => self.read(&basis, not_before, inspect).await?,
            Step::Repair(record) => Box::pin(self.repair(&basis, record)).await?,
        }
        Ok(Progress::Stepped)
    }

    async fn write(&mut self, basis: &Basis, edit: Option<Edit<'_>>) -> Result<()> {
        let _turn = self.writes.clone().acquire_owned().await?;
        self.write_in_turn(basis, edit).await
    }

    async fn write_in_turn(&mut self, basis: &Basis, edit: Option<Edit<'_>>) -> Result<()> {
        let (Some(edit), Some(Tracked { subject, .. })) = (edit, &basis.tracked) else { return Ok(()) };
        let written = Box::pin(edit.apply(&self.context.cluster)).await;
        if written.as_ref().is_err_and(|error| !cluster::is_conflict(error)) {
            self.edit_not_before = clock::now().plus(EDIT_PAUSE);
        }
        match written? {
            Some(written) => self.context.view.put_own_write(subject, written),
            None => self.context.view.remove_object(&self.object),
        }
        Ok(())
    }

    async fn let_go(&mut self, basis: &Basis) -> Result<()> {
        let marked = basis.tracked.as_ref().filter(|tracked| tracked.subject.carries_our_marks());
        // One turn for both writes: after a crash between them, the object looks as if it had been abandoned.
        let _turn = self.writes.clone().acquire_owned().await?;
        self.write_in_turn(basis, marked.map(|tracked| Edit::of(&tracked.subject).unguard())).await?;
        if let Some(footprint) = &basis.footprint {
            Box::pin(self.context.cluster.delete_footprint(footprint)).await?;
            self.context.view.remove_footprint(footprint);
            info!(object = %self.object, "let go");
        }
        Ok(())
    }

    /// Returns the stored Footprint, or `None` if the view turned out to be behind.
    fn store(&self, basis: &Basis, record: Record) -> impl Future<Output = Result<Option<Footprint>>> {
        Box::pin(async move {
            let _turn = self.writes.acquire().await?;
            Box::pin(self.store_now(basis, record)).await
        })
    }

    async fn store_now(&self, basis: &Basis, record: Record) -> Result<Option<Footprint>> {
        let Context { cluster, view, .. } = &*self.context;
        let stored = match &basis.footprint {
            Some(footprint) => {
                let Some(stored) = unless_missing(cluster.update_footprint(footprint, record).await)? else {
                    view.remove_footprint(footprint);
                    return Ok(None);
                };
                stored
            }
            None => {
                if record.current.is_none() {
                    self.check_still_guarded().await?;
                }
                cluster.create_footprint(&Footprint::for_object(&self.object, &cluster.uid, record)).await?
            }
        };
        view.put_footprint(stored.clone());
        let before = basis.footprint.as_deref().map(Footprint::record);
        events::report(&self.context, &self.object, before, stored.record()).await;
        Ok(Some(stored))
    }

    /// The view can show an object as it was before we let it go, and its record must not come back.
    async fn check_still_guarded(&self) -> Result<()> {
        let subject = self.context.cluster.exact_subject(&self.object).await?;
        if subject.is_some_and(|subject| subject.is_guarded()) {
            Ok(())
        } else {
            Err(cluster::StaleView.into())
        }
    }

    async fn read(&mut self, basis: &Basis, not_before: Timestamp, inspect: bool) -> Result<()> {
        let Some(record) = basis.footprint.as_deref().map(Footprint::record) else { return Ok(()) };
        let asked_at = clock::now();
        let provider = record.home.as_ref().map_or("none", |home| &home.provider);
        let (started_at, answer) = match self.find(basis, record, not_before, inspect).await {
            Ok(Look::Moved(location)) => {
                return self
                    .store(basis, Record { located: Some(location), ..record.clone() })
                    .await
                    .map(drop);
            }
            Ok(Look::Found(Found { started_at, findings })) => {
                (started_at, Answer::from_findings(findings).slimmed())
            }
            Err(unknown) => {
                debug!(object = %self.object, cause = unknown.cause, "the provider cannot answer");
                self.context.metrics.count_unknown_answer(provider);
                (asked_at, Answer::Unknown(unknown))
            }
        };
        if !matches!(answer, Answer::Unknown(_)) {
            let is_gone =
                |resource: &mut ResourceId| answer.findings().iter().all(|found| found.resource != *resource);
            for resource in self.deleting.extract_if(.., is_gone) {
                info!(object = %self.object, %resource, "deletion confirmed");
                self.context.metrics.count_deletion(provider);
            }
        }
        let (finished_at, current) = (clock::now(), record.current.clone());
        let reading =
            Reading { started_at, finished_at, current, inspected: inspect, answer, clean_since: None };
        self.reading = Some(reading.following(self.reading.as_ref()));
        Ok(())
    }

    async fn find(
        &self,
        basis: &Basis,
        record: &Record,
        not_before: Timestamp,
        inspect: bool,
    ) -> Result<Look, Unknown> {
        let (provider, scope) = self.context.providers.answering_for(record.home.as_ref())?;
        let view = &self.context.view;
        let query = Query {
            object: &self.object,
            subject: basis.tracked.as_ref().map(|tracked| &*tracked.subject),
            record,
            scope,
            neighbours: view,
            classes: &view.classes(),
            not_before,
            inspect_since: inspect.then(|| clock::now().minus(INSPECTION_AGE)),
        };
        match provider.locate(&query).await?.filter(|location| record.located.as_ref() != Some(location)) {
            Some(location) => Ok(Look::Moved(location)),
            None => provider.find(&query).await.map(Look::Found),
        }
    }

    /// Storing the backoff first also proves that nobody has released the object since the decision.
    async fn repair(&mut self, basis: &Basis, record: Record) -> Result<()> {
        let Some(footprint) = self.store(basis, record).await? else { return Ok(()) };
        let mut record = footprint.record().clone();
        let Outcome { requested, failure } = match Survey::take(&self.context, &self.object, &record).await {
            Ok(survey) => {
                record.resources.clone_from(&survey.record.resources);
                survey.delete(survey.unattended(), |_| true).await
            }
            Err(failure) => Outcome { failure: Some(failure), ..Outcome::default() },
        };
        self.deleting.retain(|resource| !requested.contains(resource));
        self.deleting.extend(requested);
        (self.fresh_from, self.reading) = (clock::now(), None);
        if let Some(failure) = &failure {
            warn!(object = %self.object, cause = failure.cause, "repair is not done");
        }
        if let Some(retry) = &mut record.repair_retry {
            retry.cause = failure.map(|failure| failure.cause);
        }
        if record != *footprint.record() {
            self.store(&Basis { tracked: None, footprint: Some(Arc::new(footprint)) }, record).await?;
        }
        Ok(())
    }
}
