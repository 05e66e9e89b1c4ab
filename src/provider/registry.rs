//! Every provider, and whether it is in use in this cluster.

use std::sync::Arc;

use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};

use super::{Cloud, Environment, Identity, Provider, Scope, Unknown, aws, azure, baidu, broker, gcp, sap};
use crate::{
    footprint::Home,
    kinds::{Kind, Subject, ingress::IngressClasses},
};

pub const NAMES: [&str; 6] = [aws::NAME, gcp::NAME, azure::NAME, baidu::NAME, broker::NAME, sap::NAME];

/// The kinds of IngressClass parameters that a provider needs to see.
pub const CLASS_PARAMETERS: &[ParametersKind] = &aws::CLASS_PARAMETERS;

/// A cluster-scoped custom resource.
pub struct ParametersKind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
pub struct ProviderFlags {
    #[command(flatten)]
    #[serde(flatten)]
    aws: aws::Flags,
    #[command(flatten)]
    #[serde(flatten)]
    gcp: gcp::Flags,
    #[command(flatten)]
    #[serde(flatten)]
    azure: azure::Flags,
    #[command(flatten)]
    #[serde(flatten)]
    broker: broker::Flags,
    #[command(flatten)]
    #[serde(flatten)]
    sap: sap::Flags,
}

impl ProviderFlags {
    /// The providers that have a flag set.
    pub fn mentioned(&self) -> Vec<String> {
        let flags = serde_json::to_value(self).unwrap_or_default();
        let set =
            Vec::from_iter(flags.as_object().into_iter().flatten().filter(|(_, value)| value.is_string()));
        let is_mentioned = |name: &&str| set.iter().any(|(key, _)| key.starts_with(name));
        NAMES.into_iter().filter(is_mentioned).map(str::to_owned).collect()
    }
}

fn build(flags: &ProviderFlags, environment: &Environment) -> Vec<Arc<dyn Provider>> {
    vec![
        Arc::new(aws::Aws::new(&flags.aws, environment)),
        Arc::new(gcp::Gcp::new(&flags.gcp, environment)),
        Arc::new(azure::Azure::new(&flags.azure, environment)),
        Arc::new(baidu::Baidu::new(environment)),
        Arc::new(broker::Broker::new(&flags.broker, environment)),
        Arc::new(sap::Sap::new(&flags.sap, environment)),
    ]
}

/// The outcome of a provider's preflights. A provider that is not in use has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProviderState {
    /// Set once a preflight has passed in this cluster. Until then the provider guards nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    /// Why the latest preflight failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

struct Slot {
    provider: Arc<dyn Provider>,
    state: ArcSwap<Option<ProviderState>>,
}

pub struct Providers(Vec<Slot>);

pub struct Claim<'a> {
    pub provider: &'a dyn Provider,
    pub identity: Identity,
    /// Why the provider does not guard anything yet.
    pub not_ready: Option<String>,
}

impl Providers {
    pub fn new(flags: &ProviderFlags, environment: &Environment) -> Self {
        let slot = |provider| Slot { provider, state: ArcSwap::default() };
        Self(build(flags, environment).into_iter().map(slot).collect())
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<dyn Provider>> {
        self.0.iter().map(|slot| &slot.provider)
    }

    pub fn named(&self, name: &str) -> Option<&dyn Provider> {
        self.slot(name).map(|slot| &*slot.provider)
    }

    pub fn cloud(&self, name: &str) -> Result<&dyn Cloud, Unknown> {
        self.named(name)
            .and_then(Provider::cloud)
            .ok_or_else(|| Unknown::new(format!("{name} is not a cloud")))
    }

    fn slot(&self, name: &str) -> Option<&Slot> {
        self.0.iter().find(|slot| slot.provider.name() == name)
    }

    pub fn state(&self, name: &str) -> Option<ProviderState> {
        Option::clone(&self.slot(name)?.state.load())
    }

    pub fn set_state(&self, name: &str, state: Option<ProviderState>) {
        if let Some(slot) = self.slot(name) {
            slot.state.store(Arc::new(state));
        }
    }

    pub fn claim(&self, subject: &Subject, classes: &IngressClasses) -> Option<Claim<'_>> {
        self.0.iter().find_map(|slot| {
            let state = slot.state.load();
            let state = Option::as_ref(&state)?;
            let identity = slot.provider.claim(subject, classes)?;
            let not_ready = (state.scope.is_none())
                .then(|| state.problem.clone().unwrap_or_else(|| "its preflight has not finished".into()));
            Some(Claim { provider: &*slot.provider, identity, not_ready })
        })
    }

    /// Where the named provider makes resources, if its preflight has ever passed.
    pub fn home(&self, name: &str) -> Option<Home> {
        Some(Home { provider: name.to_owned(), scope: self.state(name)?.scope? })
    }

    /// Where to look for an object that has the finalizer but no longer says what it once asked for.
    pub fn home_for(&self, kind: Kind) -> Option<Home> {
        self.all().filter(|provider| provider.handles(kind)).find_map(|provider| self.home(provider.name()))
    }

    /// The provider for a record. A look anywhere but the recorded scope would find nothing, and call it gone.
    pub fn answering_for<'a>(&self, home: Option<&'a Home>) -> Result<(&dyn Provider, &'a Scope), Unknown> {
        let home = home.ok_or_else(|| Unknown::new("no provider has passed its preflight"))?;
        match (self.named(&home.provider), self.home(&home.provider)) {
            (Some(provider), Some(configured)) if configured == *home => Ok((provider, &home.scope)),
            (_, Some(configured)) => {
                Err(Unknown::new(format!("it was made in {home}, but cloudhold is set up for {configured}")))
            }
            (_, None) => {
                let problem = self.state(&home.provider).and_then(|state| state.problem);
                let problem = problem.unwrap_or_else(|| "it is not configured".into());
                Err(Unknown::new(format!("provider {}: {problem}", home.provider)))
            }
        }
    }
}
