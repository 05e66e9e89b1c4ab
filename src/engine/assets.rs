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
    /// A teardown deletes closed-source Gateways, and so waits for their load balancers.
    awaits_gateways: bool,
    /// The latest read of each category.
    reads: BTreeMap<Category, CategoryRead>,
}

#[derive(Default)]
struct CategoryRead {
    entries: Vec<AssetEntry>,
    /// Reads that failed, so that the entries may be too few.
    failures: Vec<Unknown>,
    /// Reasons for which there may be leftovers besides the entries, with any rights.
    doubts: Vec<String>,
    /// What cloudhold does not list.
    left_out: Vec<String>,
}

/// All that one read rests on.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub engine: &'a Engine,
    /// Unset if the cluster no longer exists. The view has just been filled.
    pub living: Option<(&'a Cluster, &'a View)>,
    pub situation: Situation,
    /// The cluster has no machine besides the receipt's Nodes.
    pub knows_all_machines: bool,
    pub balancers: &'a [Entry],
    /// When the read of the load balancers began. Listings since then may be shared with it.
    pub not_before: Timestamp,
}

/// What the cluster says of one category.
#[derive(Default)]
struct InCluster {
    volumes: Vec<Volume>,
    gateways: BTreeSet<String>,
    has_pools: bool,
    left_out: Vec<String>,
    /// A read that the listing can do without.
    failure: Option<Unknown>,
}

impl Assets {
    pub fn new(asked: BTreeSet<Category>, awaits_gateways: bool) -> Self {
        Self { asked, awaits_gateways, reads: BTreeMap::new() }
    }

    pub fn counts(&self, category: Category) -> bool {
        match category {
            Category::Gateways => self.awaits_gateways || self.asked.contains(&Category::Network),
            _ => self.asked.contains(&category),
        }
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

    /// It keeps a command from succeeding, but not from doing what it can.
    pub fn doubt_of_asked(&self) -> Option<Unknown> {
        self.asked.iter().find_map(|category| self.reads.get(category)?.doubts.first()).map(Unknown::new)
    }

    /// All that the lists lack, each with its cause.
    pub fn gaps(&self) -> impl Iterator<Item = (Category, &str)> {
        self.reads.iter().flat_map(|(category, read)| {
            let failures = read.failures.iter().map(|failure| &failure.cause);
            failures.chain(&read.doubts).chain(&read.left_out).map(|cause| (*category, cause.as_str()))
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
                let held = match sources.situation {
                    Situation::Emptied => held_by_opted_out_pods(cluster, view, &disks).await?,
                    _ => BTreeSet::new(),
                };
                read.volumes = disks.into_iter().map(|it| it.volume).collect();
                for volume in &mut read.volumes {
                    volume.opted_out |= volume.claim.as_ref().is_some_and(|claim| held.contains(claim));
                }
                read.left_out = other_drivers(&others);
                note_volumes(&mut known.volumes, &read.volumes, self.reads.contains_key(&category));
                known.has_read_volumes = true;
                known.may_lack_volumes_since = Some(sources.not_before);
            }
            Category::Machines => match karpenter_objects(cluster, view).await {
                Ok((opted_out, others)) => {
                    (known.opted_out_pools, read.has_pools) = (opted_out, !others.is_empty())
                }
                Err(error) => read.failure = Some(Unknown::unreadable_cluster(error)),
            },
            Category::Network => {}
        }
        Ok(read)
    }

    async fn read_clouds(
        &self,
        category: Category,
        Sources { engine, situation, knows_all_machines, balancers, not_before, .. }: Sources<'_>,
        in_cluster: InCluster,
        receipt: &mut Receipt,
    ) -> CategoryRead {
        let InCluster { volumes, gateways, has_pools, left_out, failure } = in_cluster;
        let nodes = receipt.known.note_nodes(Vec::new());
        let mut read =
            CategoryRead { left_out, failures: Vec::from_iter(failure), ..CategoryRead::default() };
        let mut name_in_cloud = None;
        for Home { provider, scope } in &receipt.known.clouds.clone() {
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
                is_by_name: false,
            };
            match cloud.list_assets(category, query).await {
                Ok(AssetListing { assets, failures, doubts, left_out, cluster_name }) => {
                    if knows_all_machines {
                        receipt.known.note_attachments(&assets);
                    }
                    let known = &receipt.known;
                    let facts = Facts { situation, known, volumes: &volumes, gateways: &gateways, balancers };
                    read.entries.extend(assets::judge(cloud.name(), category, assets, &facts));
                    read.failures.extend(failures);
                    read.doubts.extend(doubts);
                    read.left_out.extend(left_out);
                    name_in_cloud = name_in_cloud.or(cluster_name);
                }
                Err(failure) => read.failures.push(failure),
            }
        }
        if read.entries.iter().any(|entry| entry.may_be_own) {
            read.doubts.push(String::from(match (category, receipt.known.has_read_volumes) {
                (Category::Volumes, false) => {
                    "no receipt has the cluster's volumes, so the unattributed disks may be its own"
                }
                (Category::Volumes, true) => {
                    "an unattributed disk is newer than the receipt, so it may be the cluster's own"
                }
                _ => "what is unattributed in the cluster's network may be its own",
            }));
        }
        receipt.known.name_in_cloud = name_in_cloud.or(receipt.known.name_in_cloud.take());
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
    let pool_of = |it: &DynamicObject| it.labels().get("karpenter.sh/nodepool").cloned();
    let mut all = cluster.plain_objects(NODE_POOLS, None, |pool| Some(pool.name_any())).await?;
    all.extend(cluster.plain_objects(NODE_CLAIMS, None, pool_of).await?);
    // A NodeClaim goes with its NodePool, so its opt-out counts for the whole pool.
    let opted_out = BTreeSet::from_iter(
        all.iter().filter(|(it, _)| it.is_opted_out(view)).filter_map(|(_, pool)| pool.clone()),
    );
    all.retain(|(_, pool)| pool.as_ref().is_none_or(|pool| !opted_out.contains(pool)));
    Ok((opted_out, all.into_iter().map(|(object, _)| object).collect()))
}

/// The paths of those claims.
async fn held_by_opted_out_pods(
    cluster: &Cluster,
    view: &View,
    disks: &[VolumeWithClaim],
) -> Result<BTreeSet<String>> {
    let pods =
        cluster.pods_that_hold(&Vec::from_iter(disks.iter().filter_map(|it| it.claim.as_ref()))).await?;
    Ok(pods.into_iter().filter(|(pod, _)| pod.is_opted_out(view)).flat_map(|(_, claims)| claims).collect())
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
