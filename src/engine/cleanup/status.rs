//! What a teardown or a sweep tells its operator while it waits.

use std::{collections::BTreeMap, time::Duration};

use super::{Cleanup, Notification};
use crate::domain::{TimeMath, Unknown};

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub stage: Stage,
    /// How many resources of each kind are left.
    pub remaining: BTreeMap<String, usize>,
    /// Set while settling.
    pub settles_in: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// For the controllers, or for the cloud.
    Waiting,
    Draining,
    Deleting,
    /// Nothing is left, but the cloud may still be hiding a new resource.
    Settling,
}

impl Cleanup<'_> {
    pub(super) fn note_trouble(&mut self, trouble: &Unknown) {
        self.note_throttling(trouble);
        self.tell_trouble(trouble);
    }

    pub(super) fn note_throttling(&mut self, trouble: &Unknown) {
        if let Some(pause) = trouble.retry_after {
            self.progress.note_throttling(self.engine.clock.now().plus(pause));
        }
    }

    fn tell_trouble(&mut self, trouble: &Unknown) {
        if self.told_trouble.replace(trouble.cause.clone()).as_ref() != Some(&trouble.cause) {
            self.operator.tell(Notification::Trouble(trouble));
        }
    }

    pub(super) fn tell_status(&mut self, is_deleting: bool) {
        if let Some(unknown) = self.unknown.clone() {
            return self.tell_trouble(&unknown);
        }
        let mut remaining = BTreeMap::new();
        for resource in self.remaining().into_iter().chain(self.instances.going().cloned()) {
            *remaining.entry(resource.kind).or_default() += 1;
        }
        let settles_in =
            self.progress.confirming_time().map(|time| time.elapsed_since(self.engine.clock.now()));
        let stage = match settles_in {
            _ if is_deleting => Stage::Deleting,
            Some(_) => Stage::Settling,
            None if self.is_draining => Stage::Draining,
            None => Stage::Waiting,
        };
        self.operator.tell(Notification::Status(&Status { stage, remaining, settles_in }));
    }
}
