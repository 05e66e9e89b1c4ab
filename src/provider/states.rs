//! The providers of one cluster, and whether each is in use there.

use std::sync::Arc;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Cloud, Detection, Environment, Provider, ProviderFlags, living::LivingObjects, registry, unhandled,
};
use crate::domain::{Clock, Home, Identity, Kind, Scope, Subject, Unknown, kinds::Classes};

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

pub struct Providers {
    slots: Vec<Slot>,
    /// Those that `--provider` names. If it names none, they are detected.
    chosen: Vec<String>,
    /// Those that have a flag set.
    mentioned: Vec<String>,
    environment: Environment,
    living: LivingObjects,
}

pub struct Claim<'a> {
    pub provider: &'a dyn Provider,
    pub identity: Identity,
    /// Why the provider does not guard anything yet.
    pub not_ready: Option<String>,
}

impl Providers {
    pub fn new(flags: &ProviderFlags, chosen: &[String], environment: Environment) -> Self {
        Self {
            mentioned: flags.mentioned(),
            ..Self::of(registry::build(flags, &environment), chosen, environment)
        }
    }

    pub fn of(providers: Vec<Arc<dyn Provider>>, chosen: &[String], environment: Environment) -> Self {
        let slot = |provider| Slot { provider, state: ArcSwap::default() };
        let living = LivingObjects::new(&environment);
        Self {
            slots: providers.into_iter().map(slot).collect(),
            chosen: chosen.to_vec(),
            mentioned: Vec::new(),
            environment,
            living,
        }
    }

    /// The objects that ask for a load balancer, from a listing that started no earlier than `not_before`.
    pub async fn living_objects(&self, not_before: Timestamp) -> Result<Arc<Vec<Arc<Subject>>>, Unknown> {
        self.living.all(not_before).await
    }

    pub fn clock(&self) -> Clock {
        self.environment.clock
    }

    pub fn chosen(&self) -> &[String] {
        &self.chosen
    }

    /// Checks a provider now, and notes the outcome. `None` means that it is not in use here.
    pub async fn preflight(&self, provider: &dyn Provider) -> anyhow::Result<Option<ProviderState>> {
        let recorded = self.state(provider.name()).and_then(|state| state.scope);
        let is_among = |names: &[String]| names.iter().any(|name| name == provider.name());
        let may_be_in_use = self.chosen.is_empty() || is_among(&self.chosen);
        let (has_no_nodes, looked_up) = match provider.cloud().zip(self.environment.cluster.as_ref()) {
            // A guard runs on a Node.
            Some((cloud, cluster))
                if may_be_in_use
                    && recorded.is_none()
                    && !self.environment.is_guard
                    && self.environment.some_nodes().await?.is_empty() =>
            {
                (true, cloud.look_up(cluster).await.transpose())
            }
            _ => (false, None),
        };
        let in_use = is_among(&self.chosen)
            || may_be_in_use
                && (recorded.is_some()
                    || looked_up.is_some()
                    || has_no_nodes && is_among(&self.mentioned)
                    || self.detect(provider).await?);
        let state = if in_use {
            let (registered, failure) = looked_up.map_or((None, None), |it| (it.clone().ok(), it.err()));
            Some(match provider.preflight(recorded.as_ref().or(registered.as_ref())).await {
                Ok(scope) => ProviderState { scope: Some(scope), problem: None },
                Err(unknown) => {
                    let causes = Vec::from_iter(failure.into_iter().chain([unknown]).map(|it| it.cause));
                    ProviderState { scope: recorded, problem: Some(causes.join("; ")) }
                }
            })
        } else {
            None
        };
        self.set_state(provider.name(), state.clone());
        Ok(state)
    }

    async fn detect(&self, provider: &dyn Provider) -> anyhow::Result<bool> {
        Ok(match provider.profile().detection {
            // An API that is there but failing is for the preflight to report.
            Detection::Api(kind) => self.environment.living_cluster()?.serves(kind).await.unwrap_or(true),
            Detection::Nodes(prefix) => {
                self.environment.some_nodes().await?.iter().any(|node| node.provider_id.starts_with(prefix))
            }
        })
    }

    /// Whether it has a finalizer that any provider knows as a controller's.
    pub fn has_controller_finalizer(&self, subject: &Subject) -> bool {
        subject.foreign_finalizers().any(|name| self.all().any(|it| it.is_controller_finalizer(name)))
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<dyn Provider>> {
        self.slots.iter().map(|slot| &slot.provider)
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
        self.slots.iter().find(|slot| slot.provider.name() == name)
    }

    pub fn state(&self, name: &str) -> Option<ProviderState> {
        Option::clone(&self.slot(name)?.state.load())
    }

    pub fn set_state(&self, name: &str, state: Option<ProviderState>) {
        if let Some(slot) = self.slot(name) {
            slot.state.store(Arc::new(state));
        }
    }

    pub fn claim(&self, subject: &Subject, classes: &Classes) -> Option<Claim<'_>> {
        self.slots.iter().find_map(|slot| {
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

    /// The provider for a record. Its scope must cover the recorded one, because a search anywhere else would
    /// find nothing and report the resources as gone.
    pub fn answering_for(&self, kind: Kind, home: Option<&Home>) -> Result<(&dyn Provider, Scope), Unknown> {
        let home = home.ok_or_else(|| Unknown::new("no provider has passed its preflight"))?;
        match (self.named(&home.provider), self.home(&home.provider)) {
            (Some(provider), _) if !provider.handles(kind) => Err(unhandled(provider.name(), kind)),
            (Some(provider), Some(configured)) if configured.covers(home) => Ok((provider, configured.scope)),
            (_, Some(configured)) => {
                Err(Unknown::new(format!("it was made in {home}, but cloudhold is set up for {configured}")))
            }
            (_, None) => Err(self.why_not_ready(&home.provider)),
        }
    }

    pub fn why_not_ready(&self, name: &str) -> Unknown {
        let problem = self.state(name).and_then(|state| state.problem);
        Unknown::new(format!("provider {name}: {}", problem.as_deref().unwrap_or("it is not configured")))
    }
}
