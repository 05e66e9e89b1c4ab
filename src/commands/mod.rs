//! The commands, and what they have in common.

pub mod doctor;
pub mod release;
pub mod repair;
mod report;
pub mod run;
pub mod status;
mod target;
mod terminal;
pub mod uninstall;
pub mod why;

use anyhow::Result;

use crate::{
    cluster::{self, Cluster, ClusterFlags, installed::Installed},
    context::Context,
    footprint::Footprint,
    kinds::Kind,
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
        let context = Context::new(cluster, told.or(&settings)?, behaviour);
        providers.into_iter().for_each(|(name, state)| context.providers.set_state(&name, Some(state)));
        Ok(Self { context, installed })
    }

    /// Fills the view. Returns the Footprints that are another cluster's.
    async fn load(&self, kinds: &[Kind]) -> Result<Vec<Footprint>> {
        cluster::load(&self.context.cluster, &self.context.view, kinds).await
    }
}
