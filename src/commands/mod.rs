//! The commands, and what they have in common.

pub mod audit;
mod cleanup;
pub mod doctor;
mod listing;
pub mod release;
pub mod repair;
mod report;
pub mod run;
pub mod status;
pub mod sweep;
mod target;
pub mod teardown;
mod terminal;
pub mod uninstall;
pub mod why;

use anyhow::{Result, bail};

use crate::{
    cluster::{self, Cluster, ClusterFlags, installed::Installed},
    context::Context,
    footprint::{Footprint, Home},
    kinds::Kind,
    provider::{ProviderState, Unknown},
    receipt::{ClusterIdentity, Receipt, ReceiptFile},
    settings::Settings,
};

/// In the order in which one outcome outweighs another.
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

fn no_cloud() -> Unknown {
    Unknown::new("no cloud was detected from the Nodes; set --provider")
}

/// A command's picture of the cluster, with the installed guard's settings where it was told none.
struct Session {
    context: Context,
    installed: Option<Installed>,
}

impl Session {
    async fn open(flags: &ClusterFlags, told: &Settings) -> Result<Self> {
        let cluster = Cluster::connect(flags).await?;
        let installed = Installed::read(&cluster).await?;
        let Installed { settings, behaviour, providers, .. } = installed.clone().unwrap_or_default();
        let context = Context::for_command(cluster, told.or(&settings)?, behaviour);
        providers.into_iter().for_each(|(name, state)| context.providers.set_state(&name, Some(state)));
        Ok(Self { context, installed })
    }

    /// Runs every preflight with this machine's credentials. Returns the clouds that are in use.
    /// `earlier` stands in for what Nodes that have since gone once told.
    async fn clouds(&self, earlier: &[Home]) -> Result<Vec<Home>, Unknown> {
        let (providers, mut clouds) = (&self.context.providers, Vec::new());
        for home in earlier {
            providers.set_state(
                &home.provider,
                Some(ProviderState { scope: Some(home.scope.clone()), problem: None }),
            );
        }
        for provider in providers.all().filter(|provider| provider.cloud().is_some()) {
            let state = self.context.preflight(&**provider).await;
            let state = state.map_err(|error| Unknown::because("cannot read the cluster", &*error))?;
            if let Some(problem) = state.and_then(|state| state.problem) {
                return Err(Unknown::new(format!("provider {}: {problem}", provider.name())));
            }
            clouds.extend(providers.home(provider.name()));
        }
        match earlier.iter().find(|home| !clouds.contains(home)) {
            Some(home) => {
                Err(Unknown::new(format!("the receipt is for {home}, which these settings are not")))
            }
            None => Ok(clouds),
        }
    }

    /// The receipt in the file, or a new one. Another cluster's is never overwritten.
    fn receipt(&self, file: Option<&ReceiptFile>) -> Result<Receipt> {
        let Cluster { uid, server, .. } = &self.context.cluster;
        let mut receipt = file.and_then(ReceiptFile::stored).cloned().unwrap_or_default();
        if let Some(file) = file.filter(|file| file.stored().is_some() && receipt.cluster.uid != *uid) {
            bail!("{} is the receipt of another cluster, at {}", file.path.display(), receipt.cluster.server);
        }
        receipt.cluster = ClusterIdentity { uid: uid.clone(), server: server.clone() };
        Ok(receipt)
    }

    /// Fills the view. Returns the Footprints that are another cluster's.
    async fn load(&self, kinds: &[Kind]) -> Result<Vec<Footprint>> {
        cluster::load(&self.context.cluster, &self.context.view, kinds).await
    }
}
