//! The loop: one small task for each guarded object, which carries out what the plan says.

mod audits;
mod events;
mod facts;
pub mod preflight;
mod worker;

use std::{collections::HashMap, sync::Arc};

use tokio::{
    sync::{Notify, Semaphore},
    task::{Id, JoinSet, LocalSet},
};
use tracing::{error, info};
pub use worker::{Progress, Worker};

use self::facts::Basis;
use crate::{
    clock,
    cluster::lease::Election,
    context::Context,
    footprint::Record,
    kinds::ObjectRef,
    plan::{self, Step},
};

/// Bounds the load on the API server when many objects change at once.
const CONCURRENT_WRITES: usize = 16;

/// The record that the loop would start for an object that it has not seen yet.
pub fn first_record(context: &Context, object: &ObjectRef) -> Option<Record> {
    let basis = Basis { footprint: None, ..Basis::of(context, object) };
    match plan::next(&facts::gather(context, object, &basis, None, clock::now())) {
        Step::Record(record) => Some(record),
        _ => None,
    }
}

/// Runs the loop whenever this replica holds the lease. It never ends.
pub async fn lead(context: &Arc<Context>, election: &mut Election) {
    loop {
        election.win().await;
        info!("leading");
        context.metrics.set_leader(true);
        // On the watches' thread: a storm of deletions then cannot delay a review, and what the allocator has
        // freed on one thread it does not use again on another.
        let this_thread = LocalSet::new();
        tokio::select! {
            () = election.keep() => {}
            () = this_thread.run_until(supervise(context)) => {}
            () = audits::repeat(context) => {}
        }
        context.metrics.set_audit(&[]);
        context.metrics.set_leader(false);
        info!("stepped down");
    }
}

/// Dropping this future stops every worker.
async fn supervise(context: &Arc<Context>) {
    let mut changes = context.view.changes();
    let mut workers = Workers::new(context);
    workers.wake_all();
    loop {
        tokio::select! {
            change = changes.recv() => match change {
                Ok(Some(object)) => workers.wake(&object),
                Ok(None) | Err(_) => workers.wake_all(),
            },
            Some(ended) = workers.tasks.join_next_with_id() => match ended {
                Ok((id, ())) => workers.reap(id),
                Err(panic) => {
                    error!(error = %panic, "a worker failed");
                    workers.forget(panic.id());
                }
            },
        }
    }
}

struct Workers {
    context: Arc<Context>,
    writes: Arc<Semaphore>,
    tasks: JoinSet<()>,
    bells: HashMap<String, Arc<Notify>>,
    objects: HashMap<Id, ObjectRef>,
}

impl Workers {
    fn new(context: &Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            writes: Arc::new(Semaphore::new(CONCURRENT_WRITES)),
            tasks: JoinSet::new(),
            bells: HashMap::new(),
            objects: HashMap::new(),
        }
    }

    fn wake(&mut self, object: &ObjectRef) {
        if let Some(bell) = self.bells.get(&object.uid) {
            return bell.notify_one();
        }
        let worker = Worker::new(self.context.clone(), object.clone(), self.writes.clone());
        if worker.has_work() {
            let bell = Arc::new(Notify::new());
            self.bells.insert(object.uid.clone(), bell.clone());
            self.objects.insert(self.tasks.spawn_local(worker.run(bell)).id(), object.clone());
        }
    }

    fn wake_all(&mut self) {
        self.context.view.footprints().iter().for_each(|footprint| self.wake(&footprint.spec.object));
        self.context.view.subjects().iter().for_each(|subject| self.wake(&subject.reference));
    }

    /// A change may have rung the worker's bell just as it ended.
    fn reap(&mut self, id: Id) {
        if let Some(object) = self.forget(id) {
            self.wake(&object);
        }
    }

    fn forget(&mut self, id: Id) -> Option<ObjectRef> {
        let object = self.objects.remove(&id)?;
        self.bells.remove(&object.uid);
        Some(object)
    }
}
