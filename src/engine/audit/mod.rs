//! Compares the clouds with a whole cluster. `audit`, `teardown`, `sweep` and the guard's metrics rest on this.

mod index;
mod objects;
pub(super) mod scope;
mod search;

use std::{collections::HashSet, time::Duration};

use self::search::CloudSearch;
use super::{
    Engine,
    assets::{Assets, Sources},
};
use crate::{
    cluster::{self, Cluster, View},
    domain::{
        Category, Kind, Makes, ObjectRef, Phase, TimeMath, Unknown,
        receipt::{KnownCluster, KnownObject, Receipt},
    },
    provider::ClusterQuery,
    rules::{assets::Situation, entries::Entry, outcomes},
};

/// It is shorter than the settling time. An address that is hidden for longer only makes a command refuse.
const RELIST_PAUSE: Duration = Duration::from_secs(5);

/// Where the cluster's objects are read from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// Watches keep the view current.
    Watched(&'a Cluster, &'a View),
    /// The view is filled anew for each audit.
    Listed(&'a Cluster, &'a View),
    /// The cluster no longer exists.
    Gone,
}

impl<'a> Source<'a> {
    pub fn living(self) -> Option<(&'a Cluster, &'a View)> {
        match self {
            Self::Watched(cluster, view) | Self::Listed(cluster, view) => Some((cluster, view)),
            Self::Gone => None,
        }
    }

    pub fn view(self) -> Option<&'a View> {
        self.living().map(|(_, view)| view)
    }
}

#[derive(Clone, Copy)]
pub struct Audit<'a> {
    pub engine: &'a Engine,
    pub source: Source<'a>,
    /// All load balancers are being removed, so the resources that they share count as left over too.
    pub is_emptied: bool,
    /// The result may leave out the resources that are in use. In a large cluster they are most of its memory.
    pub omits_wanted: bool,
    /// A person has named this object, so its healthy backends do not keep its resources.
    pub named: Option<&'a ObjectRef>,
}

/// Finds the cluster's clouds, audits them once, fills `assets`, and adds the result to the receipt.
pub async fn once(
    engine: &Engine,
    cluster: &Cluster,
    view: &View,
    assets: &mut Assets,
    receipt: &mut Receipt,
) -> Result<Vec<Entry>, Unknown> {
    receipt.known.clouds = scope::require_clouds(&engine.providers, &receipt.known.clouds).await?;
    let audit = Audit::new(engine, Source::Listed(cluster, view));
    let not_before = engine.clock.now();
    let entries = audit.take_with_new_addresses(&mut receipt.known, Duration::ZERO).await?;
    scope::check(&engine.providers, view, &mut receipt.known, &entries)?;
    outcomes::note_clouds(receipt, &entries);
    let sources = Sources {
        engine,
        living: Some((cluster, view)),
        situation: Situation::Living,
        knows_all_machines: true,
        balancers: &entries,
        not_before,
    };
    for category in Category::ALL {
        assets.read(category, sources, receipt).await;
    }
    Ok(entries)
}

impl<'a> Audit<'a> {
    pub fn new(engine: &'a Engine, source: Source<'a>) -> Self {
        Self { engine, source, is_emptied: false, omits_wanted: false, named: None }
    }

    /// Like [`Self::take`], but looks a second time for an address that may be newer than the first listing.
    pub async fn take_with_new_addresses(
        self,
        known: &mut KnownCluster,
        details_age: Duration,
    ) -> Result<Vec<Entry>, Unknown> {
        let entries = self.take(known, details_age).await?;
        if !known.objects.iter().any(KnownObject::awaits_an_address) {
            return Ok(entries);
        }
        let Engine { clock, timing, .. } = self.engine;
        clock.sleep_until(clock.now().plus(timing.settle.unwrap_or(Duration::MAX).min(RELIST_PAUSE))).await;
        self.take(known, details_age).await
    }

    /// Listings are always fresh. What takes a call for each leftover may be `details_age` old. Afterwards, a
    /// listed view holds exactly what the verdicts are based on.
    pub async fn take(self, known: &mut KnownCluster, details_age: Duration) -> Result<Vec<Entry>, Unknown> {
        let (not_before, homes) = (self.engine.clock.now(), known.clouds.clone());
        let living_nodes = match self.source.living() {
            Some((cluster, _)) => {
                cluster.nodes().await.map_err(|error| Unknown::because("cannot list Nodes", &*error))?
            }
            None => Vec::new(),
        };
        let (nodes, mut listings) = (known.note_nodes(living_nodes), Vec::new());
        let footprints =
            self.source.view().filter(|_| self.omits_wanted).map(View::footprints).unwrap_or_default();
        let live = footprints.iter().map(|it| it.record()).filter(|record| record.phase == Phase::Live);
        let wanted =
            HashSet::<_>::from_iter(live.flat_map(|record| &record.resources).map(|it| &*it.resource.id));
        let is_wanted = &|id: &str| wanted.contains(id);
        // The clouds come first: the resources of an object that is made in between must not look orphaned.
        for home in &homes {
            let cloud = self.engine.providers.cloud(&home.provider)?;
            let inspect_since = Some(not_before.minus(details_age));
            let query = ClusterQuery { scope: &home.scope, not_before, inspect_since, is_wanted };
            listings.push((cloud, home, query, cloud.list_cluster(query, &nodes).await?));
        }
        if let Source::Listed(cluster, view) = self.source {
            let kinds = Kind::all_that_make(Makes::LoadBalancer);
            cluster::load(cluster, view, &kinds).await.map_err(Unknown::unreadable_cluster)?;
        }
        let mut entries = Vec::new();
        for (cloud, home, query, listing) in listings {
            entries.extend(CloudSearch::new(self, cloud, home, query, known)?.run(listing, known).await?);
        }
        Ok(entries)
    }
}
