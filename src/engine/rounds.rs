//! The pace of a repair, which reads and deletes in turn until what a person approved has gone.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;

use crate::domain::{Clock, ResourceId, TimeMath, Unknown, growing_delays};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(15);

pub enum RepairNotification<'a> {
    ReadFailed(&'a Unknown),
    DeleteFailed(&'a Unknown),
    Gone(&'a ResourceId),
}

pub(super) struct Rounds<T> {
    clock: Clock,
    deadline: Timestamp,
    /// Approved, and not yet seen to be gone.
    pending: BTreeSet<ResourceId>,
    /// The pauses grow for as long as nothing goes.
    pauses_taken: usize,
    tell: T,
}

impl<T: Fn(RepairNotification)> Rounds<T> {
    pub fn new(clock: Clock, approved: BTreeSet<ResourceId>, deadline: Timestamp, tell: T) -> Self {
        Self { clock, deadline, pending: approved, pauses_taken: 0, tell }
    }

    pub fn is_pending(&self, resource: &ResourceId) -> bool {
        self.pending.contains(resource)
    }

    pub fn is_out_of_time(&self) -> bool {
        self.clock.now() >= self.deadline
    }

    pub fn note_gone(&mut self, is_gone: impl Fn(&ResourceId) -> bool) {
        for gone in self.pending.extract_if(.., is_gone) {
            (self.tell)(RepairNotification::Gone(&gone));
            self.pauses_taken = 0;
        }
    }

    /// Gives the failure back if there is no time to try again.
    pub async fn pause_after_failed_read(&mut self, failure: Unknown) -> Result<(), Unknown> {
        if self.is_out_of_time() {
            return Err(failure);
        }
        (self.tell)(RepairNotification::ReadFailed(&failure));
        self.pause(failure.retry_after).await;
        Ok(())
    }

    pub async fn pause_after_deletes(&mut self, failure: Option<Unknown>) {
        if let Some(failure) = &failure {
            (self.tell)(RepairNotification::DeleteFailed(failure));
        }
        self.pause(failure.and_then(|failure| failure.retry_after)).await;
    }

    /// It never goes past the deadline.
    async fn pause(&mut self, at_least: Option<Duration>) {
        let pause = growing_delays(FIRST_PAUSE, MAX_PAUSE).nth(self.pauses_taken).max(at_least);
        self.pauses_taken += 1;
        self.clock.sleep_until(self.clock.now().plus(pause.unwrap_or(MAX_PAUSE)).min(self.deadline)).await;
    }
}
