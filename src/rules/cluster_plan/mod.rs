//! The next step of a teardown or a sweep.
//!
//! The caller carries the step out, notes what came of it, and asks for the next one. A round deletes objects,
//! observes the cloud and the cluster, deletes resources and pauses. [`Progress`] is never stored: a run that
//! is interrupted starts anew from the receipt, and then only waits longer.

mod objects;

use std::time::Duration;

use jiff::Timestamp;
use objects::FollowedObjects;
pub use objects::{ObjectState, Presence};

use crate::domain::{TimeMath, growing_delays};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// A controller that has removed nothing for this long is taken for dead.
const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(15);
/// How long teardown tries to get its first complete read. Some clouds cannot answer while a write is under way.
const PLAN_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Goal {
    /// Empty a cluster that exists.
    Teardown,
    /// Clean up after one that is gone.
    Sweep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    pub goal: Goal,
    /// Cloud resources may be deleted.
    pub repair: bool,
    pub grace: Duration,
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Read the cloud and then the cluster. A delete needs fresh details, which cost calls for each resource.
    Observe {
        fresh_details: bool,
    },
    /// Show the plan, ask, and write the receipt.
    AskConsent,
    /// Keep new objects from being created.
    BlockCreation,
    /// Delete the objects that the receipt lists.
    DeleteObjects,
    /// Ask about resources that were not in the plan.
    AskAboutNewResources,
    DeleteResources {
        in_clouds: bool,
        instances: bool,
    },
    Wait(Timestamp),
    Finish(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// Nothing that was to go is left, and the absence has settled.
    Confirmed,
    /// Nothing was seen, but the time was up before that had settled.
    Unsettled,
    /// Something remains, or the last read failed.
    GaveUp,
    /// There never was a plan, so nothing was changed.
    NoPlan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coverage {
    Complete,
    /// The clouds were read in full, but a broker or a part of the cluster was not.
    CloudsOnly,
    Failed,
    /// The reads worked, but they were evidently of the wrong place. Trying again cannot help.
    WrongScope,
}

/// What one [`Step::Observe`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Observation {
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    pub has_fresh_details: bool,
    pub coverage: Coverage,
    /// Objects that are to be deleted, and are not terminating yet.
    pub has_living_objects: bool,
    pub has_terminating_objects: bool,
    /// Cloud resources that are left over, or instances that are to be deleted.
    pub has_leftovers: bool,
    /// The cloud resources that are left over differ from those of the last complete read.
    pub has_changed: bool,
    pub can_delete: bool,
    pub can_deprovision: bool,
    /// Something could be deleted that nobody has been asked about.
    pub has_unapproved: bool,
    /// The cloud is removing a leftover by itself.
    pub is_cloud_at_work: bool,
}

impl Observation {
    pub fn is_complete(&self) -> bool {
        self.coverage == Coverage::Complete
    }

    pub fn is_clean(&self) -> bool {
        self.is_complete() && !self.has_living_objects && !self.has_leftovers
    }
}

/// The last thing that was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    Approved,
    CreationBlocked,
    ObjectsDeleted,
    Observed,
    /// Resources were deleted, or asked about.
    Acted(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Progress {
    policy: Policy,
    stage: Stage,
    latest: Option<Observation>,
    has_plan: bool,
    has_consent: bool,
    has_deleted_objects: bool,
    /// When `--timeout` began to run: at the start, and again at the consent.
    began_at: Timestamp,
    /// When an object was last deleted, or the set of leftover resources last changed.
    changed_at: Timestamp,
    rounds_since_change: u8,
    /// The cloud asked for a pause until then.
    not_before: Timestamp,
    objects: FollowedObjects,
}

pub fn next(progress: &Progress, now: Timestamp) -> Step {
    let Some(seen) = &progress.latest else { return progress.observe(now) };
    let pause_from = |since| match progress.end_of_pause(seen, since) {
        end if now < end => Step::Wait(end),
        _ => progress.start_round(seen, now),
    };
    match progress.stage {
        Stage::Approved if progress.policy.goal == Goal::Teardown => Step::BlockCreation,
        Stage::Approved | Stage::CreationBlocked => progress.start_round(seen, now),
        Stage::ObjectsDeleted => progress.observe(now),
        Stage::Observed => (progress.ending(seen).map(Step::Finish))
            .or_else(|| progress.action(seen))
            .unwrap_or_else(|| pause_from(seen.finished_at)),
        Stage::Acted(time) => pause_from(time),
    }
}

impl Progress {
    pub fn new(policy: Policy, now: Timestamp) -> Self {
        Self {
            policy,
            stage: Stage::Observed,
            latest: None,
            has_plan: false,
            has_consent: false,
            has_deleted_objects: false,
            began_at: now,
            changed_at: now,
            rounds_since_change: 0,
            not_before: Timestamp::MIN,
            objects: FollowedObjects::new(),
        }
    }

    /// Whether any read has been complete.
    pub fn has_plan(&self) -> bool {
        self.has_plan
    }

    pub fn has_consent(&self) -> bool {
        self.has_consent
    }

    pub fn note_observation(&mut self, seen: Observation, objects: &[ObjectState]) {
        if seen.has_changed {
            self.note_change(seen.finished_at);
        }
        self.rounds_since_change = self.rounds_since_change.saturating_add(1);
        self.objects.note_objects(objects, self.policy.grace, seen.finished_at);
        self.objects.note_read(seen.is_clean(), seen.finished_at);
        self.has_plan |= seen.is_complete();
        (self.latest, self.stage) = (Some(seen), Stage::Observed);
    }

    pub fn note_consent(&mut self, now: Timestamp) {
        (self.has_consent, self.began_at, self.stage) = (true, now, Stage::Approved);
        self.note_change(now);
    }

    pub fn note_creation_blocked(&mut self) {
        // Before the block, an object could ask for a load balancer and stop again unseen. So what was observed of the
        // objects no longer counts.
        (self.objects, self.stage) = (FollowedObjects::new(), Stage::CreationBlocked);
    }

    /// `objects` are as they were read just before. `any` says whether the API server accepted a delete.
    pub fn note_objects_deleted(&mut self, objects: &[ObjectState], any: bool, now: Timestamp) {
        self.objects.note_objects(objects, self.policy.grace, now);
        if any {
            self.has_deleted_objects = true;
            self.note_change(now);
        }
        self.stage = Stage::ObjectsDeleted;
    }

    /// After [`Step::DeleteResources`] or [`Step::AskAboutNewResources`]. Either outdates the observation.
    pub fn note_action(&mut self, now: Timestamp) {
        self.stage = Stage::Acted(now);
    }

    /// After [`Ending::Confirmed`], further objects are to be deleted. Their absence must settle anew.
    pub fn note_further_objects(&mut self, now: Timestamp) {
        (self.objects, self.stage) = (FollowedObjects::new(), Stage::ObjectsDeleted);
        self.note_change(now);
    }

    /// When a read could confirm the absence. Unset while something is left.
    pub fn confirming_time(&self) -> Option<Timestamp> {
        Some(self.objects.confirming_time(self.latest?.started_at)).filter(|time| *time != Timestamp::MAX)
    }

    pub fn note_throttling(&mut self, until: Timestamp) {
        self.not_before = self.not_before.max(until);
    }

    fn note_change(&mut self, now: Timestamp) {
        (self.changed_at, self.rounds_since_change) = (now, 0);
    }

    fn deadline(&self) -> Timestamp {
        let is_planning = self.policy.goal == Goal::Teardown && !self.has_consent;
        let limit = if is_planning { PLAN_TIMEOUT.min(self.policy.grace) } else { Duration::MAX };
        let deadline = self.began_at.plus(limit.min(self.policy.timeout));
        // A sweep that has emptied the cloud in time may go on to settle, for as long again.
        let can_settle =
            |time: &Timestamp| self.policy.goal == Goal::Sweep && *time < deadline.plus(self.policy.timeout);
        if self.confirming_time().filter(can_settle).is_some() {
            deadline.plus(self.policy.timeout)
        } else {
            deadline
        }
    }

    fn start_round(&self, seen: &Observation, now: Timestamp) -> Step {
        if self.has_consent && seen.has_living_objects { Step::DeleteObjects } else { self.observe(now) }
    }

    /// In a teardown, the controllers get the first turn. Once cloudhold has taken over, it carries on.
    fn observe(&self, now: Timestamp) -> Step {
        let Policy { goal, repair, grace, timeout } = self.policy;
        let takes_over = |seen: &Observation| {
            let idle_limit = CONTROLLER_TIMEOUT.min(grace).min(timeout / 4);
            let has_no_objects = !seen.has_living_objects && !seen.has_terminating_objects;
            seen.has_fresh_details
                || now.elapsed_since(self.changed_at) >= idle_limit
                || has_no_objects && !self.has_deleted_objects
        };
        let is_repairing = repair && self.has_consent && self.latest.as_ref().is_some_and(takes_over);
        Step::Observe { fresh_details: goal == Goal::Sweep || is_repairing }
    }

    fn ending(&self, seen: &Observation) -> Option<Ending> {
        let Policy { goal, repair, grace, .. } = self.policy;
        let is_overdue = seen.finished_at >= self.deadline();
        if !self.has_plan {
            let is_hopeless = goal == Goal::Sweep || seen.coverage == Coverage::WrongScope;
            return (is_hopeless || is_overdue).then_some(Ending::NoPlan);
        }
        if self.needs_consent(seen) {
            return None;
        }
        if seen.is_clean() {
            let is_confirmed = seen.started_at >= self.objects.confirming_time(seen.started_at);
            return if is_confirmed {
                Some(Ending::Confirmed)
            } else {
                is_overdue.then_some(Ending::Unsettled)
            };
        }
        // A cluster that is gone has no controller to wait for.
        let has_waited = goal == Goal::Sweep || seen.started_at.elapsed_since(self.changed_at) >= grace;
        let can_act = repair && (seen.can_delete || seen.can_deprovision) || seen.is_cloud_at_work;
        (is_overdue || seen.is_complete() && has_waited && !can_act).then_some(Ending::GaveUp)
    }

    fn needs_consent(&self, seen: &Observation) -> bool {
        let would_change = self.policy.goal == Goal::Teardown || self.policy.repair && seen.can_delete;
        !self.has_consent && seen.is_complete() && would_change
    }

    fn action(&self, seen: &Observation) -> Option<Step> {
        if self.needs_consent(seen) {
            return Some(Step::AskConsent);
        }
        let Policy { repair, grace, timeout, .. } = self.policy;
        if !repair || !self.has_consent {
            return None;
        }
        let has_read_clouds = matches!(seen.coverage, Coverage::Complete | Coverage::CloudsOnly);
        let in_clouds = has_read_clouds && seen.has_fresh_details && seen.can_delete;
        // A deprovision can take minutes, so the instance's own controller gets the whole grace.
        let instances =
            seen.can_deprovision && seen.started_at.elapsed_since(self.changed_at) >= grace.min(timeout / 2);
        if in_clouds && seen.has_unapproved {
            return Some(Step::AskAboutNewResources);
        }
        (in_clouds || instances).then_some(Step::DeleteResources { in_clouds, instances })
    }

    /// Longer for each round in which nothing has changed, but not past the time at which a read could confirm.
    fn end_of_pause(&self, seen: &Observation, since: Timestamp) -> Timestamp {
        let pause = growing_delays(FIRST_PAUSE, MAX_PAUSE).take(self.rounds_since_change.into()).last();
        let planned =
            since.plus(pause.unwrap_or(FIRST_PAUSE)).min(self.objects.confirming_time(seen.started_at));
        planned.max(self.not_before).min(self.deadline())
    }
}
