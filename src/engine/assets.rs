//! Reads a cluster's disks, machines and network, and what it has for closed-source Gateways.
//!
//! Every category is listed. Only one that was asked for counts for a command's outcome, since it needs rights that
//! earlier releases did not.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};

use super::Engine;
use crate::{
    cluster::{
        Cluster, View,
        plain_objects::{NODE_CLAIMS, NODE_POOLS, PlainObject},
        storage::VolumeWithClaim,
    },
    domain::{
        Category, Home, Kind, Subject, Unknown,
        receipt::{KnownCluster, Receipt},
        text,
        volume::{Volume, note_volumes},
    },
    provider::{AssetListing, AssetQuery, ClusterQuery, Profile, Providers},
    rules::{
        assets::{self, AssetEntry, Facts, Situation, State},
        entries::Entry,
        outcomes,
    },
};

pub struct Assets {
    pub asked: BTreeSet<Category>,
    /// The latest read of each category.
    reads: BTreeMap<Category, CategoryRead>,
}

#[derive(Default)]
struct CategoryRead {
    entries: Vec<AssetEntry>,
    /// Reads that failed, so that the entries may be too few.
    failures: Vec<Unknown>,
    /// What cloudhold cannot list with any rights.
    left_out: Vec<String>,
}

/// All that one read rests on.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub engine: &'a Engine,
    /// Unset if the cluster no longer exists. The view has just been filled.
    pub living: Option<(&'a Cluster, &'a View)>,
    pub situation: Situation,
    pub balancers: &'a [Entry],
    /// When the read of the load balancers began. Listings since then may be shared with it.
    pub not_before: Timestamp,
}

/// What the cluster says of one category.
#[derive(Default)]
struct InCluster {
    volumes: Vec<Volume>,
    gateways: BTreeSet<String>,
    opted_out_pools: BTreeSet<String>,
    has_pools: bool,
    left_out: Vec<String>,
}

impl Assets {
    pub fn new(asked: BTreeSet<Category>) -> Self {
        Self { asked, reads: BTreeMap::new() }
    }

    /// A Gateway's load balancer counts as any other does.
    pub fn counts(&self, category: Category) -> bool {
        category == Category::Gateways || self.asked.contains(&category)
    }

    pub fn entries(&self) -> impl Iterator<Item = &AssetEntry> {
        self.reads.values().flat_map(|read| &read.entries)
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut AssetEntry> {
        self.reads.values_mut().flat_map(|read| &mut read.entries)
    }

    /// The leftovers that count.
    pub fn remaining(&self) -> impl Iterator<Item = &AssetEntry> {
        self.entries().filter(|entry| entry.state == State::LeftOver && self.counts(entry.category))
    }

    /// Why this category's entries may be too few.
    pub fn failure(&self, category: Category) -> Option<Unknown> {
        let failure = self.reads.get(&category)?.failures.first()?;
        Some(Unknown { cause: format!("cannot list the {category}: {failure}"), ..failure.clone() })
    }

    pub fn failure_of_asked(&self) -> Option<Unknown> {
        self.asked.iter().find_map(|category| self.failure(*category))
    }

    /// All that the lists lack, each with its cause.
    pub fn gaps(&self) -> impl Iterator<Item = (Category, &str)> {
        self.reads.iter().flat_map(|(category, read)| {
            let failures = read.failures.iter().map(|failure| &failure.cause);
            failures.chain(&read.left_out).map(|cause| (*category, cause.as_str()))
        })
    }

    /// Reads the category anew, and notes the result in the receipt.
    pub async fn read(&mut self, category: Category, sources: Sources<'_>, receipt: &mut Receipt) {
        let in_cluster = match sources.living {
            Some((cluster, view)) => {
                self.read_cluster(category, sources, cluster, view, &mut receipt.known).await
            }
            None => Ok(InCluster::default()),
        };
        let read = match in_cluster {
            Ok(in_cluster) => self.read_clouds(category, sources, in_cluster, receipt).await,
            Err(error) => {
                CategoryRead { failures: vec![Unknown::unreadable_cluster(error)], ..CategoryRead::default() }
            }
        };
        if read.failures.is_empty() {
            outcomes::note_assets(receipt, category, &read.entries);
        }
        self.reads.insert(category, read);
    }

    async fn read_cluster(
        &self,
        category: Category,
        sources: Sources<'_>,
        cluster: &Cluster,
        view: &View,
        known: &mut KnownCluster,
    ) -> Result<InCluster> {
        let (profiles, mut read) = (profiles(&sources.engine.providers, &known.clouds), InCluster::default());
        match category {
            Category::Gateways => {
                ensure!(view.is_listed(Kind::Gateway), "cannot list Gateways");
                let gateways = view.subjects_of(Kind::Gateway);
                ensure!(
                    gateways.is_empty() || view.classes().gateway.is_some(),
                    "cannot list GatewayClasses"
                );
                for gateway in gateways.iter().filter(|it| has_closed_source_controller(it, view, &profiles))
                {
                    known.note_gateway(gateway, view.is_opted_out(gateway));
                    read.gateways.insert(gateway.reference.path());
                }
            }
            Category::Volumes => {
                let (disks, others): (Vec<_>, Vec<_>) =
                    cluster.volumes(view).await?.into_iter().partition(|it| is_disk(&it.volume, &profiles));
                read.volumes = disks.into_iter().map(|it| it.volume).collect();
                read.left_out = other_drivers(&others);
                note_volumes(&mut known.volumes, &read.volumes);
            }
            Category::Machines if self.asked.contains(&category) => {
                let (opted_out, others) = karpenter_objects(cluster, view).await?;
                (read.opted_out_pools, read.has_pools) = (opted_out, !others.is_empty());
            }
            Category::Machines | Category::Network => {}
        }
        Ok(read)
    }

    async fn read_clouds(
        &self,
        category: Category,
        Sources { engine, situation, balancers, not_before, .. }: Sources<'_>,
        in_cluster: InCluster,
        receipt: &mut Receipt,
    ) -> CategoryRead {
        let InCluster { volumes, gateways, opted_out_pools, has_pools, left_out } = in_cluster;
        let nodes = receipt.known.note_nodes(Vec::new());
        let (known, mut read) = (&receipt.known, CategoryRead { left_out, ..CategoryRead::default() });
        let facts = Facts {
            situation,
            known,
            volumes: &volumes,
            gateways: &gateways,
            opted_out_pools: &opted_out_pools,
            balancers,
        };
        for Home { provider, scope } in &known.clouds {
            let Ok(cloud) = engine.providers.cloud(provider) else { continue };
            if !cloud.profile().assets.contains(&category) {
                let may_have_some = matches!(category, Category::Volumes | Category::Network) || has_pools;
                read.failures.extend(
                    may_have_some
                        .then(|| Unknown::new(format!("provider {provider} has no support for that"))),
                );
                continue;
            }
            let query = AssetQuery {
                cluster: ClusterQuery { scope, not_before, inspect_since: None, is_wanted: &|_| false },
                nodes: &nodes,
                receipt,
                is_asked: self.asked.contains(&category),
            };
            match cloud.list_assets(category, query).await {
                Ok(AssetListing { assets, failures, left_out }) => {
                    read.entries.extend(assets::judge(cloud.name(), category, assets, &facts));
                    read.failures.extend(failures);
                    read.left_out.extend(left_out);
                }
                Err(failure) => read.failures.push(failure),
            }
        }
        read
    }
}

pub fn profiles(providers: &Providers, clouds: &[Home]) -> Vec<&'static Profile> {
    clouds.iter().filter_map(|home| Some(providers.named(&home.provider)?.profile())).collect()
}

pub fn is_disk(volume: &Volume, profiles: &[&Profile]) -> bool {
    profiles.iter().any(|profile| profile.disk_drivers.contains(&&*volume.driver))
}

pub fn has_closed_source_controller(gateway: &Subject, view: &View, profiles: &[&Profile]) -> bool {
    let classes = view.classes();
    let class = gateway.gateway().and_then(|spec| Some((&spec.class, classes.of_gateway(spec)?)));
    class.is_some_and(|(name, class)| {
        profiles.iter().any(|it| (it.is_closed_source_class)(name, &class.controller))
    })
}

/// The names of the NodePools that are opted out, and then the other NodePools and their NodeClaims.
pub async fn karpenter_objects(
    cluster: &Cluster,
    view: &View,
) -> Result<(BTreeSet<String>, Vec<PlainObject>)> {
    let pools = cluster.plain_objects(NODE_POOLS, None, |_| ()).await?.into_iter().map(|(pool, ())| pool);
    let (opted_out, mut others): (Vec<_>, Vec<_>) = pools.partition(|pool| pool.is_opted_out(view));
    let opted_out = BTreeSet::from_iter(opted_out.into_iter().map(|pool| pool.name));
    let pool_of = |it: &DynamicObject| it.labels().get("karpenter.sh/nodepool").cloned();
    for (claim, pool) in cluster.plain_objects(NODE_CLAIMS, None, pool_of).await? {
        others.extend(pool.is_none_or(|pool| !opted_out.contains(&pool)).then_some(claim));
    }
    Ok((opted_out, others))
}

/// Such storage may be billed too, as a file share is.
fn other_drivers(volumes: &[VolumeWithClaim]) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for VolumeWithClaim { volume, .. } in volumes.iter().filter(|it| !it.volume.handle.is_empty()) {
        *counts.entry(&volume.driver).or_default() += 1;
    }
    let describe = |(driver, count)| {
        format!(
            "cloudhold does not know the driver {driver}, and leaves its {} alone",
            text::count(count, "volume")
        )
    };
    counts.into_iter().map(describe).collect()
}
