//! Hands what the last observation found to the executor, after the receipt says so.

use anyhow::Result;

use super::{Cleanup, Leftovers, Question};
use crate::{
    domain::{Category, Finding, ResourceId, TimeMath, receipt::Outcome},
    engine::executor::{Deleted, Deletion, MAX_BATCH_TIME, delete_in_clouds},
    rules::{assets::AssetEntry, recheck::Mandate, verdict::Verdict},
};

impl Cleanup<'_> {
    /// What may be deleted now, each with its provider.
    pub(super) fn due(&self) -> impl Iterator<Item = (&str, Deletion<'_>)> {
        let of_balancers = self.entries.iter().map(Deletion::of_entry);
        let assets = self.assets.remaining().map(|entry| {
            (
                entry.provider,
                Deletion {
                    volumes: entry.volumes.as_deref(),
                    ..Deletion::of(&entry.finding, &entry.verdict, &[])
                },
            )
        });
        of_balancers.chain(assets).filter(|(_, deletion)| *deletion.verdict == Verdict::Delete)
    }

    pub(super) fn unapproved(&self) -> Leftovers<'_> {
        let is_new = |finding: &Finding, verdict: &Verdict| {
            !verdict.is_refusal() && !self.approved.contains(&finding.resource)
        };
        Leftovers {
            of_balancers: self
                .entries
                .iter()
                .filter(|it| is_new(&it.finding, &it.verdict))
                .cloned()
                .collect(),
            assets: self.assets.remaining().filter(|it| is_new(&it.finding, &it.verdict)).collect(),
        }
    }

    pub(super) fn ask_about_new_resources(&mut self) -> Result<()> {
        let new = self.unapproved();
        let resources = Vec::from_iter(new.planned().cloned());
        self.operator.ask(Question::DeleteAlso(new))?;
        self.approved.extend(resources);
        self.progress.note_action(self.engine.clock.now());
        Ok(())
    }

    pub(super) async fn delete_resources(&mut self, in_clouds: bool, instances: bool) -> Result<()> {
        let instances = if instances { self.instances.due(self.engine.clock.now()) } else { Vec::new() };
        let of_instances = instances.iter().flat_map(|instance| instance.resources.iter().cloned());
        let of_clouds =
            self.due().filter(|_| in_clouds).map(|(_, deletion)| deletion.finding.resource.clone());
        let due = Vec::from_iter(of_clouds.chain(of_instances));
        let earlier = Vec::from_iter(due.into_iter().map(|resource| self.mark_deleting(resource)));
        self.save()?;

        let mut deleted = if in_clouds { self.delete_in_clouds().await? } else { Deleted::default() };
        if let Some((cluster, _)) = self.task.source().living() {
            let (clock, began_at) = (self.engine.clock, self.engine.clock.now());
            for instance in
                instances.iter().take_while(|_| clock.now().elapsed_since(began_at) <= MAX_BATCH_TIME)
            {
                deleted = deleted.and(self.instances.deprovision(self.engine, cluster, instance).await);
            }
        }
        for (resource, outcome) in
            earlier.iter().filter(|(resource, _)| !deleted.requested.contains(resource))
        {
            self.receipt.set_outcome(resource, *outcome);
        }
        let is_requested = |entry: &AssetEntry| deleted.requested.contains(&entry.finding.resource);
        if self.assets.remaining().any(|entry| entry.category == Category::Machines && is_requested(entry)) {
            self.machines_seen_at = Some(self.engine.clock.now());
        }
        // The object may be gone before the next observation, and its annotation with it.
        for known in &mut self.receipt.known.objects {
            known.opted_out |= deleted.opted_out.contains(&known.object);
        }
        deleted.failure.inspect(|failure| self.note_trouble(failure));
        self.progress.note_action(self.engine.clock.now());
        self.save()
    }

    /// Returns the resource's earlier outcome, to be restored if the cloud does not accept the delete.
    fn mark_deleting(&mut self, resource: ResourceId) -> (ResourceId, Outcome) {
        let earlier = self.receipt.set_outcome(&resource, Outcome::Deleting);
        (resource, earlier.unwrap_or(Outcome::Remains))
    }

    async fn delete_in_clouds(&self) -> Result<Deleted> {
        let due = Vec::from_iter(self.due());
        let (clouds, living) = (&self.receipt.known.clouds, self.task.source().living());
        Ok(delete_in_clouds(self.engine, clouds, living, Mandate::WholeCluster, &due).await?)
    }
}
