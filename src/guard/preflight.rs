//! Keeps each provider's preflight current, in memory and in the cluster.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::{
    cluster::installed::Installed,
    context::Context,
    provider::{Provider, ProviderState},
    readiness::{Pending, Readiness},
    text,
};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(30);
const RECHECK: Duration = Duration::from_secs(600);
/// A cloud that hangs must not keep the pods unready.
const READY_AT_THE_LATEST: Duration = Duration::from_secs(10);

/// Takes over the preflights that passed before, and publishes this guard's settings.
pub async fn resume(context: &Context) -> Result<()> {
    let Context { cluster, settings, providers, .. } = context;
    let installed = Installed::read(cluster).await?.unwrap_or_default();
    for name in providers.all().map(|provider| provider.name()) {
        let scope = installed.providers.get(name).and_then(|state| state.scope.clone());
        let chosen = settings.providers.iter().any(|chosen| chosen == name);
        if chosen || settings.providers.is_empty() && scope.is_some() {
            providers.set_state(name, Some(ProviderState { scope, problem: None }));
        }
    }
    Installed::amend(cluster, |installed| publish_settings(context, installed)).await
}

fn publish_settings(context: &Context, installed: &mut Installed) {
    installed.version = env!("CARGO_PKG_VERSION").into();
    installed.settings = context.settings.clone();
    installed.behaviour = context.behaviour;
}

/// The future never ends.
pub fn keep_current<'a>(context: &'a Context, readiness: &Readiness) -> impl Future<Output = ()> + use<'a> {
    let checks = context
        .providers
        .all()
        .map(|provider| check(context, &**provider, readiness.wait_for(provider.name())));
    let checks = join_all(checks);
    async { drop(checks.await) }
}

async fn check(context: &Context, provider: &dyn Provider, mut pending: Pending) {
    let mut retry = FIRST_RETRY;
    loop {
        let mut attempt = std::pin::pin!(check_once(context, provider));
        let early = timeout(READY_AT_THE_LATEST, &mut attempt).await;
        pending.done();
        let outcome = match early {
            Ok(outcome) => outcome,
            Err(_) => attempt.await,
        };
        let name = provider.name();
        if outcome
            .inspect_err(|error| warn!(provider = name, error = text::causes(&**error), "no preflight"))
            .unwrap_or(false)
        {
            retry = FIRST_RETRY;
            sleep(RECHECK).await;
        } else {
            sleep(retry).await;
            retry = (retry * 2).min(MAX_RETRY);
        }
    }
}

/// Returns whether there is nothing to try again soon.
async fn check_once(context: &Context, provider: &dyn Provider) -> Result<bool> {
    let name = provider.name();
    let before = context.providers.state(name);
    let state = context.preflight(provider).await?;
    if state != before {
        context.view.announce(None);
        match &state {
            Some(ProviderState { problem: Some(problem), .. }) => {
                warn!(provider = name, problem, "preflight failed")
            }
            Some(ProviderState { scope: Some(scope), .. }) => {
                info!(provider = name, %scope, "preflight passed")
            }
            _ => {}
        }
    }
    Installed::amend(&context.cluster, |installed| {
        if installed.version.is_empty() {
            publish_settings(context, installed);
        }
        // Another replica's passed preflight stands, whatever this one found.
        let pinned = installed.providers.remove(name).and_then(|stored| stored.scope);
        let stored = state.clone().map(|state| ProviderState { scope: state.scope.or(pinned), ..state });
        installed.providers.extend(stored.map(|state| (name.to_owned(), state)));
    })
    .await?;
    let another_is_in_use = || {
        // An optional API may come at any time, and says nothing about which cloud the Nodes will be in.
        let mut clouds = context.providers.all().filter(|other| other.optional_kind().is_none());
        provider.optional_kind().is_none()
            && clouds.any(|other| context.providers.state(other.name()).is_some())
    };
    Ok(state.map_or_else(another_is_in_use, |state| state.problem.is_none()))
}
