//! Every decision to hold, let go or delete. These are pure: they do no I/O, and are told the time.

pub mod assets;
pub mod cluster_plan;
mod delete_limit;
pub mod entries;
pub mod life;
pub mod outcomes;
pub mod plan;
pub mod publishers;
pub mod recheck;
mod retry_loop;
pub mod scan;
mod settling;
pub mod strangers;
pub mod tracked;
pub mod verdict;

pub use delete_limit::DeleteLimit;
