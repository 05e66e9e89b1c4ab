//! How a teardown or a sweep ended.

use anyhow::Result;

use super::{Cleanup, FurtherObject, Task};
use crate::{
    domain::{
        Category, Finding, ObjectRef, Unknown,
        receipt::{KnownObject, Receipt},
    },
    engine::assets::Assets,
    provider::ClusterQuery,
    rules::{cluster_plan::Ending, entries::Entry, verdict::Verdict},
};

pub struct Summary {
    pub ending: Ending,
    /// Some read was complete.
    pub has_plan: bool,
    pub receipt: Receipt,
    pub is_receipt_saved: bool,
    /// From the last reads that worked, of the clouds and of the brokers.
    pub entries: Vec<Entry>,
    pub assets: Assets,
    /// Why the absence could not be confirmed.
    pub unknown: Option<Unknown>,
    /// Objects that were not deleted.
    pub undeleted: Vec<ObjectRef>,
    pub further_undeleted: Vec<FurtherObject>,
    /// Objects with a load balancer that no provider covers.
    pub uncovered: Vec<String>,
    /// Those that were deleted, and that their controller has not let go.
    pub further_terminating: Vec<FurtherObject>,
    /// Why a sweep refused.
    pub sign_of_life: Option<String>,
    /// The signs of life that a sweep could not look for.
    pub not_looked_at: Vec<String>,
    /// The clusters that the place does show, if a sweep found nothing of the one that it was given by name.
    pub other_clusters: Option<Vec<String>>,
}

impl Summary {
    /// The leftovers that count, those of load balancers first.
    pub fn remaining(&self) -> impl Iterator<Item = (&Finding, &Verdict)> {
        let of_balancers = self.entries.iter().filter(|it| it.remains()).map(|it| (&it.finding, &it.verdict));
        of_balancers.chain(self.assets.remaining().map(|it| (&it.finding, &it.verdict)))
    }
}

impl Cleanup<'_> {
    pub(super) async fn finish(mut self, ending: Ending) -> Result<Summary> {
        if ending != Ending::NoPlan && self.are_other_assets_old {
            let others = Category::ALL.into_iter().filter(|category| !self.assets.counts(*category));
            self.read_assets(Vec::from_iter(others), self.engine.clock.now()).await;
        }
        let is_teardown = matches!(self.task, Task::Teardown { .. });
        if is_teardown && ending == Ending::Confirmed && self.assets.asked.contains(&Category::Volumes) {
            self.receipt.known.may_lack_volumes_since = None;
        }
        // A sweep with nothing to delete never asks, and its receipt should still say what has gone.
        self.is_saving |= self.options.repair && ending != Ending::NoPlan && self.sign_of_life.is_none();
        self.save()?;
        let unsettled = (ending == Ending::Unsettled)
            .then(|| Unknown::new("--timeout ended before the absence had settled"));
        let never_seen = self.receipt.known.objects.iter().find_map(KnownObject::never_seen);
        // It may record resources that nothing else leads to.
        let unreadable = self.task.source().view().and_then(|view| view.unreadable_footprints().pop());
        let unreadable = unreadable.map(|it| Unknown::new(it.to_string()));
        let unproven = self.lack_of_proof().or(self.assets.doubt_of_asked());
        Ok(Summary {
            ending,
            has_plan: self.progress.has_plan(),
            undeleted: self.living_objects().iter().map(|subject| subject.reference.clone()).collect(),
            further_undeleted: self
                .further_objects
                .iter()
                .filter(|it| !it.object.is_terminating)
                .cloned()
                .collect(),
            further_terminating: self
                .further_objects
                .iter()
                .filter(|it| it.object.is_terminating)
                .cloned()
                .collect(),
            other_clusters: self.other_clusters().await,
            receipt: self.receipt,
            is_receipt_saved: self.is_saving,
            entries: [self.entries, self.instances.entries].concat(),
            assets: self.assets,
            unknown: unsettled.or(self.unknown).or(never_seen).or(unreadable).or(unproven),
            sign_of_life: self.sign_of_life,
            not_looked_at: self.not_looked_at.unwrap_or_default(),
            uncovered: self.uncovered,
        })
    }

    /// Set if something that was asked for stays only because a sign of life could not be looked for.
    fn lack_of_proof(&self) -> Option<Unknown> {
        let entry = self.assets.remaining().find(|entry| entry.needs_proof_of_death)?;
        let (resource, what) = (&entry.finding.resource, self.not_looked_at.as_ref()?.first()?);
        Some(Unknown::new(format!(
            "{resource} goes only once the cluster is proven gone, which needs {what}"
        )))
    }

    /// A mistyped name finds nothing, and looks like a clean cloud.
    async fn other_clusters(&self) -> Option<Vec<String>> {
        let home =
            self.receipt.known.clouds.first().filter(|_| matches!(self.task, Task::SweepByName { .. }))?;
        if self.receipt.attributed().next().is_some() || self.sign_of_life.is_some() {
            return None;
        }
        let query = ClusterQuery {
            scope: &home.scope,
            not_before: self.read_at,
            inspect_since: None,
            is_wanted: &|_| false,
        };
        let names = self.engine.providers.cloud(&home.provider).ok()?.cluster_names(query).await.ok()?;
        let is_known = home.scope.get("cluster").is_some_and(|own| names.contains(own));
        (!is_known).then(|| Vec::from_iter(names))
    }
}
