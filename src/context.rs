//! What the webhook, the loop and the commands all work from.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result};

use crate::{
    cluster::{Cluster, View},
    kinds::Subject,
    metrics::Metrics,
    names,
    provider::{Environment, Provider, ProviderState, Providers},
    repair::Budget,
    settings::{self, Settings},
    text,
};

/// Enough to find the cloud, and one node that still runs in it.
pub const NODE_SAMPLE: u32 = 100;

pub struct Context {
    pub cluster: Cluster,
    pub view: View,
    pub providers: Providers,
    pub settings: Settings,
    pub behaviour: Behaviour,
    pub budget: Budget,
    pub metrics: Arc<Metrics>,
}

#[derive(Clone, Copy, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Behaviour {
    /// Delete leaked resources unattended
    #[arg(long, env = "CLOUDHOLD_REPAIR")]
    pub repair: bool,

    /// Record and report what would be held, but add no finalizer, and remove ours
    #[arg(long, env = "CLOUDHOLD_DRY_RUN")]
    pub dry_run: bool,

    /// The gap between audits for the metrics, or never [default: 1h]
    #[arg(long, env = "CLOUDHOLD_AUDIT_INTERVAL", value_name = "DURATION", value_parser = settings::interval)]
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub audit_interval: Option<Duration>,
}

impl Context {
    pub fn new(cluster: Cluster, settings: Settings, behaviour: Behaviour) -> Self {
        Self::build(cluster, settings, behaviour, true)
    }

    pub fn for_command(cluster: Cluster, settings: Settings, behaviour: Behaviour) -> Self {
        Self::build(cluster, settings, behaviour, false)
    }

    fn build(cluster: Cluster, settings: Settings, behaviour: Behaviour, is_guard: bool) -> Self {
        let metrics = Arc::new(Metrics::new());
        let environment = Environment {
            cluster: Some(cluster.clone()),
            is_guard,
            cluster_name: settings.cluster_name.clone(),
            timeout: settings.cloud_timeout(),
            metrics: metrics.clone(),
        };
        Self {
            view: View::new(&cluster.uid),
            providers: Providers::new(&settings.provider_flags, &environment),
            budget: Budget::per_minute(settings.repair_limit()),
            cluster,
            settings,
            behaviour,
            metrics,
        }
    }

    /// Checks a provider now, and notes the outcome. `None` means that it is not in use here.
    pub async fn preflight(&self, provider: &dyn Provider) -> Result<Option<ProviderState>> {
        let pinned = self.providers.state(provider.name()).and_then(|state| state.scope);
        let optional_kind = provider.optional_kind().filter(|_| self.settings.providers.is_empty());
        let in_use = if let Some(kind) = optional_kind {
            // An API that is there but failing is for the preflight to report.
            pinned.is_some() || self.cluster.serves(kind).await.unwrap_or(true)
        } else if self.settings.providers.is_empty() {
            let nodes = self.cluster.some_nodes(NODE_SAMPLE);
            pinned.is_some()
                || nodes.await.context("cannot list Nodes")?.iter().any(|node| provider.hosts(node))
        } else {
            self.settings.providers.iter().any(|name| name == provider.name())
        };
        let state = if in_use {
            Some(match provider.preflight(pinned.as_ref()).await {
                Ok(scope) => ProviderState { scope: Some(scope), problem: None },
                Err(unknown) => ProviderState { scope: pinned, problem: Some(unknown.cause) },
            })
        } else {
            None
        };
        self.providers.set_state(provider.name(), state.clone());
        Ok(state)
    }

    /// Why an object that makes cloud resources lacks the finalizer.
    pub fn why_unguarded(&self, subject: &Subject) -> Option<Unguarded> {
        if subject.is_guarded() || subject.is_terminating() {
            return None;
        }
        let claim = self.providers.claim(subject, &self.view.classes())?;
        Some(match claim.not_ready {
            _ if self.view.is_opted_out(subject) => Unguarded::OptedOut,
            Some(problem) => Unguarded::ProviderNotReady(format!("{}: {problem}", claim.provider.name())),
            None if self.behaviour.dry_run => Unguarded::DryRun,
            None => Unguarded::NotYet,
        })
    }

    /// The shorter of the flag's limit and the namespace's.
    pub fn release_after(&self, namespace: &str) -> Option<Duration> {
        self.settings.release_after().into_iter().chain(self.view.release_after(namespace)).min()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unguarded {
    OptedOut,
    ProviderNotReady(String),
    DryRun,
    NotYet,
}

impl Unguarded {
    pub const LABELS: [&str; 4] = ["opted_out", "provider_not_ready", "dry_run", "not_yet"];

    pub fn label(&self) -> &'static str {
        Self::LABELS[match self {
            Self::OptedOut => 0,
            Self::ProviderNotReady(_) => 1,
            Self::DryRun => 2,
            Self::NotYet => 3,
        }]
    }

    pub fn describe(&self) -> String {
        match self {
            Self::OptedOut => format!("opted out with {}", names::IGNORE),
            Self::ProviderNotReady(problem) => format!("provider {}", text::printable(problem)),
            Self::DryRun => "cloudhold runs with --dry-run".into(),
            Self::NotYet => "the loop has not added the finalizer yet".into(),
        }
    }
}
