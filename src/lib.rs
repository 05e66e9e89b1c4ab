//! cloudhold keeps a Kubernetes object from disappearing until the cloud confirms that everything
//! made for it is gone. It is a program: the library exists for its tests, and has no other API.

mod admission;
mod audit;
mod certs;
mod cli;
mod clock;
mod cluster;
mod commands;
mod context;
mod footprint;
#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod generated;
mod guard;
mod kinds;
mod logging;
mod metrics;
mod names;
mod plan;
mod provider;
mod readiness;
mod receipt;
mod repair;
mod server;
mod settings;
mod text;

pub use cli::main;
