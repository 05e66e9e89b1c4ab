//! Deletes the leftovers of one object that a person has named, round after round, until they are gone.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use jiff::Timestamp;

use super::{Engine, FreshRead};
use crate::{
    cluster::Cluster,
    domain::{Clock, Makes, ObjectRef, Record, ResourceId, TimeMath, Unknown, growing_delays},
    rules::{recheck::Mandate, verdict::Verdict},
};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(15);

pub enum RepairNotification<'a> {
    ReadFailed(&'a Unknown),
    DeleteFailed(&'a Unknown),
    Gone(&'a ResourceId),
}

/// The pauses between the rounds of a repair. They grow for as long as nothing goes.
#[derive(Default)]
pub(super) struct Pauses {
    taken: usize,
}

impl Pauses {
    pub fn restart(&mut self) {
        self.taken = 0;
    }

    /// It waits longer if the round's failure asks for that, and never past the deadline.
    pub async fn wait(&mut self, clock: Clock, failure: Option<Unknown>, deadline: Timestamp) {
        let pause = growing_delays(FIRST_PAUSE, MAX_PAUSE)
            .nth(self.taken)
            .max(failure.and_then(|failure| failure.retry_after));
        self.taken += 1;
        clock.sleep_until(clock.now().plus(pause.unwrap_or(MAX_PAUSE)).min(deadline)).await;
    }
}

pub struct Repair<'a> {
    pub engine: &'a Engine,
    pub cluster: &'a Cluster,
    pub object: &'a ObjectRef,
}

impl Repair<'_> {
    /// Returns whether nothing is left over. `planned` is the read that the person saw. Each round starts from a
    /// new one, also the first, since the person may have taken long to answer.
    pub async fn run(
        &self,
        planned: FreshRead<'_>,
        approved: BTreeSet<ResourceId>,
        deadline: Timestamp,
        tell: impl Fn(RepairNotification),
    ) -> Result<bool> {
        let is_clean = if approved.is_empty() {
            planned.is_clean()?
        } else {
            self.delete_in_rounds(planned.record, approved, deadline, tell).await?
        };
        if is_clean && self.is_of_instance() {
            // Have the loop ask the broker now. Its next read could otherwise be minutes away.
            self.cluster.amend_footprint(&self.object.uid, |record| record.pacing = None).await?;
        }
        Ok(is_clean)
    }

    fn is_of_instance(&self) -> bool {
        self.object.kind.info().makes == Makes::ServiceInstance
    }

    async fn delete_in_rounds(
        &self,
        mut record: Record,
        mut pending: BTreeSet<ResourceId>,
        deadline: Timestamp,
        tell: impl Fn(RepairNotification),
    ) -> Result<bool> {
        let Self { engine, cluster, object } = *self;
        let (clock, mut pauses) = (engine.clock, Pauses::default());
        // An interrupted run must still know a resource whose only link to the object was deleted before it.
        let note_read = |stored: &mut Record| {
            stored.note_sightings(&record.resources);
            stored.retain_unseen(|address, _| record.unseen_addresses().any(|(unseen, _)| unseen == address));
        };
        cluster.amend_footprint(&object.uid, note_read).await?;
        loop {
            // The attempts at an instance, and what its broker said, are in the stored record.
            if self.is_of_instance() {
                let Some(stored) = cluster.footprint(&object.uid).await? else {
                    let is_let_go = cluster.exact_subject(object).await?.is_none_or(|it| !it.is_guarded());
                    return if is_let_go {
                        Ok(true)
                    } else {
                        Err(Unknown::new("its Footprint was deleted").into())
                    };
                };
                record = stored.record().clone();
            }
            let failure = match FreshRead::take(engine, cluster, object, &record).await {
                Err(unknown) if clock.now() >= deadline => return Err(unknown.into()),
                Err(unknown) => {
                    Some(unknown).inspect(|unknown| tell(RepairNotification::ReadFailed(unknown)))
                }
                Ok(read) => {
                    let verdicts = read.verdicts(Mandate::NamedObject);
                    let is_gone =
                        |resource: &ResourceId| verdicts.iter().all(|(it, _)| it.resource != *resource);
                    for gone in pending.extract_if(.., is_gone) {
                        tell(RepairNotification::Gone(&gone));
                        pauses.restart();
                    }
                    let can_go_on = (verdicts.iter())
                        .any(|(it, verdict)| *verdict == Verdict::Delete && pending.contains(&it.resource));
                    if !can_go_on || clock.now() >= deadline {
                        return Ok(read.is_clean()?);
                    }
                    let deleted = read.delete(Mandate::NamedObject, None, |it| pending.contains(it)).await;
                    record = read.record;
                    deleted.failure.inspect(|unknown| tell(RepairNotification::DeleteFailed(unknown)))
                }
            };
            pauses.wait(clock, failure, deadline).await;
        }
    }
}
