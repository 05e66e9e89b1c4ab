//! Audit, repair, teardown, sweep and scan. Nothing here reads a flag, the terminal or the environment, so one process
//! can run an [`Engine`] for each of several clusters.

pub mod assets;
pub mod audit;
pub mod cleanup;
mod executor;
mod fresh_read;
pub mod orphans;
mod recheck;
pub mod repair;
pub mod rounds;
pub mod scan;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use executor::Deleted;
pub use fresh_read::FreshRead;
use parking_lot::Mutex;

use crate::{
    domain::{Clock, Timing},
    provider::Providers,
    rules::DeleteLimit,
};

/// The cloud side of one cluster.
pub struct Engine {
    pub providers: Arc<Providers>,
    pub timing: Timing,
    /// The same clock as the providers', so that their times can be compared.
    pub clock: Clock,
    delete_limit: Mutex<DeleteLimit>,
}

impl Engine {
    pub fn new(providers: Providers, timing: Timing, deletes_per_minute: usize) -> Self {
        Self {
            clock: providers.clock(),
            providers: Arc::new(providers),
            timing,
            delete_limit: Mutex::new(DeleteLimit::per_minute(deletes_per_minute)),
        }
    }
}
