//! The validating webhook. It refuses to delete what a cleanup still depends on, working from memory.

mod configurations;
mod controllers;
mod dependants;
mod review;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering};

use self::{controllers::Hosts, dependants::Situation};
use crate::{cluster::Cluster, context::Context, readiness::Pending, settings};

#[derive(Clone, Debug, clap::Args)]
pub struct RefusalFlags {
    /// Where the label cloudhold.dev/needed-for-cleanup counts for the whole cluster; repeatable [default: none]
    #[arg(long, env = "CLOUDHOLD_TRUSTED_NAMESPACE", value_name = "NAME")]
    #[arg(value_delimiter = ',', value_parser = settings::word)]
    trusted_namespace: Vec<String>,
}

pub struct Refusals {
    flags: RefusalFlags,
    hosts: Hosts,
    /// Whether our finalizer may be on the webhook configurations.
    holds_configurations: AtomicBool,
}

impl Refusals {
    pub fn new(flags: RefusalFlags) -> Self {
        Self { flags, hosts: Hosts::default(), holds_configurations: AtomicBool::new(false) }
    }

    /// Never ends.
    pub async fn watch_controllers(&self, cluster: &Cluster, pending: Pending) {
        self.hosts.watch(cluster, pending).await;
    }

    /// Never ends. The view must be complete, or it would let go of the configurations.
    pub async fn keep_configurations(&self, context: &Context) {
        configurations::keep_current(context, &self.holds_configurations).await;
    }

    pub(super) fn answer(&self, body: &[u8], context: &Context) -> Result<Vec<u8>, String> {
        let situation = Situation {
            view: &context.view,
            hosts: &self.hosts,
            install_namespace: &context.cluster.install_namespace,
            trusted_namespaces: &self.flags.trusted_namespace,
            holds_configurations: self.holds_configurations.load(Ordering::Relaxed),
            dry_run: context.behaviour.dry_run,
        };
        review::answer(body, &situation)
    }
}

/// Whether the API server's message is one of our refusals.
pub fn is_refusal(message: &str) -> bool {
    message.contains(".cloudhold.dev\" denied the request")
}
