//! The next step for one object. Pure: no I/O, no clock, no randomness of its own.
//!
//! The caller carries the step out, gathers the facts again and asks for the next one. Every step may
//! be the last before a crash, so the record is always written before the object is.

mod backoff;
mod confirm;
pub mod explain;
mod facts;
mod record;
#[cfg(test)]
mod tests;

pub use facts::{Facts, Notice, Object, Policy, Reading};
use jiff::Timestamp;
pub use record::record_sightings;

use crate::{
    clock::TimeMath,
    footprint::{Phase, Record},
    provider::Withdrawal,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// The object is not guarded and has no record.
    Done,
    Wait(Timestamp),
    /// Create or update the Footprint.
    Record(Record),
    AddFinalizer,
    Withdraw(Withdrawal),
    /// Set or clear the condition that explains a hold.
    Notify(Option<Notice>),
    Read {
        not_before: Timestamp,
        inspect: bool,
    },
    /// Store this record, which holds the backoff, and then delete what is safe and next in order.
    Repair(Record),
    /// Take the finalizer and our other marks off the object, and keep any record.
    Unguard,
    /// [`Step::Unguard`], and then delete the Footprint.
    LetGo,
}

pub fn next(facts: &Facts) -> Step {
    let Some(stored) = facts.record else { return first_step(facts) };
    let object = facts.object.as_ref();
    if object.is_some_and(|object| object.opted_out && object.wants.is_some()) {
        return Step::LetGo;
    }

    let record = record::advance(stored, facts);
    if confirm::is_confirmed(&record, facts) {
        return Step::LetGo;
    }
    if record != *stored {
        return Step::Record(record);
    }
    if let Some(step) = object.and_then(|object| mark(object, &record, facts)) {
        return step;
    }

    let withdrawal = object.and_then(|object| withdrawal(object, &record, facts));
    if let Some((_, withdrawal)) = withdrawal.filter(|(time, _)| *time <= facts.now) {
        return Step::Withdraw(withdrawal.clone());
    }

    let (read_at, read) = confirm::next_read(&record, facts);
    let repair_at = repair_time(&record, facts);
    if repair_at.is_some_and(|time| time <= facts.now) {
        let retry = backoff::repair(record.repair_retry.as_ref(), facts);
        return Step::Repair(Record { repair_retry: Some(retry), ..record });
    }
    if read_at <= facts.now {
        return read;
    }
    Step::Wait(
        [repair_at, withdrawal.map(|(time, _)| time), record::release_time(&record, facts)]
            .into_iter()
            .flatten()
            .fold(read_at, Ord::min),
    )
}

fn first_step(facts: &Facts) -> Step {
    match &facts.object {
        Some(object)
            if !object.opted_out && (object.guarded || object.wants.is_some() && facts.home.is_some()) =>
        {
            Step::Record(record::advance(&Record::default(), facts))
        }
        Some(object) if object.marked => Step::Unguard,
        _ => Step::Done,
    }
}

/// The write, if any, that brings the object in line with its record.
fn mark(object: &Object, record: &Record, facts: &Facts) -> Option<Step> {
    if facts.policy.dry_run || record.release.is_some() {
        return object.marked.then_some(Step::Unguard);
    }
    let has_resources = record.current.is_some() || !record.leftovers.is_empty();
    if has_resources && !object.guarded && object.deleted_at.is_none() {
        return Some(Step::AddFinalizer);
    }
    let notice =
        explain::notice(facts.reference, record).filter(|_| facts.reference.kind.info().has_conditions);
    (notice != object.notice).then_some(Step::Notify(notice))
}

/// Only our own finalizer gives us the right to edit the object.
fn withdrawal<'a>(object: &'a Object, record: &Record, facts: &Facts) -> Option<(Timestamp, &'a Withdrawal)> {
    let withdrawal = object.withdrawal.as_ref().filter(|_| object.guarded && object.deleted_at.is_some())?;
    let may_be_hidden = withdrawal.waits_for_settling && !record.provisioned && record.leftovers.is_empty();
    Some((
        if may_be_hidden { facts.fresh_from.plus(facts.policy.pace.settle) } else { facts.now },
        withdrawal,
    ))
}

fn repair_time(record: &Record, facts: &Facts) -> Option<Timestamp> {
    let has_read = facts.reading_for(record).is_some();
    (record.phase == Phase::Repairing && has_read)
        .then(|| record.repair_retry.as_ref().map_or(facts.now, |retry| retry.not_before))
}
