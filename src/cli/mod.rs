//! The command line: flags, questions and printing. The work itself is done in `engine` and `guard`.

mod assets;
mod audit;
mod cleanup;
mod cluster_flags;
mod cost;
mod doctor;
mod listing;
mod logging;
mod operator;
mod orphans;
mod progress;
mod receipt_file;
mod release;
mod repair;
mod report;
mod run;
mod scan;
mod session;
mod status;
mod sweep;
mod target;
mod teardown;
mod terminal;
mod uninstall;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use cluster_flags::ClusterFlags;

/// The exit codes. When several apply, the later variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Remains = 3,
    Unconfirmed = 4,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Keeps a Kubernetes object from disappearing until the cloud confirms that everything made for it is gone
#[derive(Parser)]
#[command(name = "cloudhold", version)]
#[command(
    after_help = "Exit codes: 0 done or clean, 1 failed, 2 wrong usage, 3 resources remain, 4 could not confirm."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the webhook and run the loop
    Run(run::Flags),
    /// List what is guarded, held and unguarded
    Status(status::Flags),
    /// Check that the install works, and say how to mend what does not
    Doctor(doctor::Flags),
    /// Say what holds an object or a namespace, and the next command
    Why(why::Flags),
    /// Delete an object's leftovers from the cloud, or a living cluster's orphans
    Repair(repair::Flags),
    /// Let a held object go without confirmation, and record that
    Release(release::Flags),
    /// List what the cluster has leaked; it only reads, and needs nothing installed
    Audit(audit::Flags),
    /// Empty a cluster of its load balancers before it is destroyed; it needs --context
    Teardown(teardown::Flags),
    /// Clean up after a cluster that no longer exists
    Sweep(sweep::Flags),
    /// Find every cluster that has left something in a cloud account, and what it costs; it needs no cluster
    Scan(scan::Flags),
    /// Remove cloudhold and its finalizers
    Uninstall(uninstall::Flags),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    // It fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    // The guard's two servers get threads of their own.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let exit =
        runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(cli.run())).unwrap_or_else(|error| {
            terminal::complain(&*error);
            if error.is::<Usage>() { Exit::Usage } else { Exit::Failed }
        });
    ExitCode::from(exit as u8)
}

impl Cli {
    async fn run(self) -> Result<Exit> {
        let cluster = &self.cluster;
        match self.command {
            Command::Run(flags) => run::run(cluster, flags).await,
            Command::Status(flags) => status::run(cluster, flags).await,
            Command::Doctor(flags) => doctor::run(cluster, flags).await,
            Command::Why(flags) => why::run(cluster, flags).await,
            Command::Repair(flags) => repair::run(cluster, flags).await,
            Command::Release(flags) => release::run(cluster, flags).await,
            Command::Audit(flags) => audit::run(cluster, flags).await,
            Command::Teardown(flags) => teardown::run(cluster, flags).await,
            Command::Sweep(flags) => sweep::run(cluster, flags).await,
            Command::Scan(flags) => scan::run(cluster, flags).await,
            Command::Uninstall(flags) => uninstall::run(cluster, flags).await,
        }
    }
}
