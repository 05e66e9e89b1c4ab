//! Deleting leftovers, for the loop and for commands alike.

mod budget;
pub mod safety;

use std::sync::Arc;

pub use budget::Budget;
use jiff::Timestamp;
use safety::{Case, Mode, Verdict};
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tracing::info;

use crate::{
    clock::{self, TimeMath},
    context::Context,
    footprint::Record,
    kinds::{ObjectRef, Subject, ingress::IngressClasses},
    plan,
    provider::{Answer, Finding, Neighbours, Provider, Query, ResourceId, Scope, Unknown},
};

const CHANGED: &str = "the object or one that could share its resources changed meanwhile";

/// One look at the cluster and the cloud that no cache had a part in.
pub struct Survey<'a> {
    context: &'a Context,
    object: &'a ObjectRef,
    provider: &'a dyn Provider,
    scope: Scope,
    started_at: Timestamp,
    claimants: Claimants,
    /// The record, with what the object wants now and what this survey saw.
    pub record: Record,
    pub answer: Answer,
}

/// Everything in the cluster that could want the object's resources.
struct Claimants {
    subject: Option<Subject>,
    neighbours: Vec<Arc<Subject>>,
    classes: IngressClasses,
}

#[derive(Default)]
pub struct Outcome {
    /// Deletes that the cloud accepted. Only a later read shows that they are gone.
    pub requested: Vec<ResourceId>,
    pub failure: Option<Unknown>,
}

impl<'a> Survey<'a> {
    pub async fn take(context: &'a Context, object: &'a ObjectRef, record: &Record) -> Result<Self, Unknown> {
        let (provider, scope) = context.providers.answering_for(record.home.as_ref())?;
        let claimants = Claimants::read(context, object).await?;
        let living = claimants.subject.as_ref().filter(|subject| !subject.is_terminating());
        let current = living.and_then(|subject| provider.claim(subject, &claimants.classes));
        let mut survey = Self {
            context,
            object,
            provider,
            scope: scope.clone(),
            started_at: clock::now(),
            claimants,
            record: Record { current, ..record.clone() },
            answer: Answer::Absent,
        };
        survey.answer = Answer::from_findings(provider.find(&survey.query()).await?.findings);
        plan::record_sightings(&mut survey.record, survey.answer.findings());
        Ok(survey)
    }

    fn query(&self) -> Query<'_> {
        Query {
            object: self.object,
            subject: self.claimants.subject.as_ref(),
            record: &self.record,
            scope: &self.scope,
            neighbours: &self.claimants,
            classes: &self.claimants.classes,
            not_before: self.started_at,
            inspect_since: Some(self.started_at),
        }
    }

    pub fn unattended(&self) -> Mode {
        let asks = self.claimants.subject.as_ref().is_some_and(Subject::asks_for_load_balancer);
        Mode::unattended(&self.record, asks)
    }

    pub fn verdicts(&self, mode: Mode) -> Vec<(&Finding, Verdict)> {
        let case = Case { findings: self.answer.findings(), record: &self.record, mode };
        case.findings.iter().map(|finding| (finding, case.judge(finding))).collect()
    }

    /// Deletes the leftovers that are safe, next in order, and `approved`.
    pub async fn delete(&self, mode: Mode, approved: impl Fn(&ResourceId) -> bool) -> Outcome {
        let mut outcome = Outcome::default();
        for (finding, verdict) in self.verdicts(mode) {
            if verdict != Verdict::Delete || !approved(&finding.resource) {
                continue;
            }
            let changes = self.context.view.changes();
            if let Err(failure) = self.clear_one_delete(mode).await {
                outcome.failure = Some(failure);
                break;
            }
            info!(object = %self.object, resource = %finding.resource, evidence = finding.evidence, "deleting");
            let query = self.query();
            // A throttled cloud can keep the delete waiting long after the check.
            let deleted = tokio::select! {
                biased;
                () = self.interruption(mode, changes) => Err(Unknown::new(CHANGED)),
                deleted = self.provider.delete(&query, finding) => deleted,
            };
            match deleted {
                Ok(()) => outcome.requested.push(finding.resource.clone()),
                Err(failure) => outcome.failure = Some(failure),
            }
        }
        outcome
    }

    async fn clear_one_delete(&self, mode: Mode) -> Result<(), Unknown> {
        // The cloud read and each earlier delete took time, in which someone may have come to want the rest.
        self.check_claimants_unchanged(mode).await?;
        self.count_deprovision().await?;
        if !self.context.budget.try_spend(clock::now()) {
            return Err(Unknown::new("this minute's deletions have reached --repair-limit"));
        }
        Ok(())
    }

    /// Ends when the object is edited or let go. It never does in a command, which watches nothing.
    async fn interruption(&self, mode: Mode, mut changes: Receiver<Option<ObjectRef>>) {
        while !matches!(changes.recv().await, Err(RecvError::Closed)) {
            let now = self.context.view.object(self.object).map(|tracked| tracked.subject);
            let both = now.as_deref().zip(self.claimants.subject.as_ref());
            if both.is_some_and(|(now, before)| now.asks_differently_than(before))
                || self.is_let_go(mode, now.as_deref())
            {
                return;
            }
        }
    }

    /// What is no longer held is left to a command.
    fn is_let_go(&self, mode: Mode, subject: Option<&Subject>) -> bool {
        matches!(mode, Mode::Unattended { .. })
            && subject.is_none_or(|subject| {
                !subject.is_guarded()
                    || subject.release().is_some()
                    || self.context.view.is_opted_out(subject)
            })
    }

    /// Stored before the call, so that neither a crash nor a new command starts the count or the delay anew.
    async fn count_deprovision(&self) -> Result<(), Unknown> {
        if !self.object.kind.is_instance() {
            return Ok(());
        }
        let (previous, now) = (self.record.repair_retry.as_ref(), clock::now());
        if let Some(retry) = previous.filter(|retry| now < retry.not_before) {
            let retry_after = Some(retry.not_before.elapsed_since(now));
            return Err(Unknown { retry_after, ..Unknown::new("the next attempt is not due") });
        }
        let retry = plan::backoff::deprovision(previous, now, fastrand::f64());
        let cluster = &self.context.cluster;
        let stored =
            cluster.amend_footprint(&self.object.uid, |record| record.repair_retry = Some(retry.clone()));
        stored.await.map_err(|error| Unknown::because("cannot record the attempt", &*error))
    }

    async fn check_claimants_unchanged(&self, mode: Mode) -> Result<(), Unknown> {
        let (before, after) = (&self.claimants, Claimants::read(self.context, self.object).await?);
        let same = |left: &Subject, right: &Subject| {
            left.reference == right.reference && !left.asks_differently_than(right)
        };
        let subject_unchanged = match (&before.subject, &after.subject) {
            (Some(before), Some(after)) => same(before, after),
            (before, after) => before.is_none() && after.is_none(),
        };
        let no_new_wish =
            (after.neighbours.iter()).all(|new| before.neighbours.iter().any(|old| same(old, new)));
        if !subject_unchanged || !no_new_wish || before.classes != after.classes {
            return Err(Unknown::new(CHANGED));
        }
        if self.is_let_go(mode, after.subject.as_ref()) {
            return Err(Unknown::new("the object is no longer held"));
        }
        Ok(())
    }
}

impl Neighbours for Claimants {
    fn of(&self, _: &ObjectRef) -> Vec<Arc<Subject>> {
        self.neighbours.clone()
    }
}

impl Claimants {
    async fn read(context: &Context, object: &ObjectRef) -> Result<Self, Unknown> {
        let read = async {
            let mut subjects = context.cluster.possible_claimants(object).await?;
            let own = subjects.iter().position(|subject| subject.reference.uid == object.uid);
            let subject = own.map(|index| subjects.swap_remove(index));
            let neighbours =
                subjects.into_iter().filter(|other| !other.is_terminating()).map(Arc::new).collect();
            anyhow::Ok(Self { subject, neighbours, classes: context.cluster.ingress_classes().await? })
        };
        read.await.map_err(|error| Unknown::because("cannot read the cluster", &*error))
    }
}
