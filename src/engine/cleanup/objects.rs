//! The objects that providers claim, which a teardown deletes and follows.

use std::sync::Arc;

use super::Cleanup;
use crate::{
    cluster::{Cluster, View},
    domain::{
        Home, Makes, Subject,
        receipt::{KnownCluster, KnownObject},
    },
    rules::cluster_plan::{ObjectState, Presence},
};

impl Cleanup<'_> {
    pub(super) fn is_to_delete(&self, view: &View, subject: &Subject) -> bool {
        let is_covered = match subject.reference.kind.info().makes {
            Makes::LoadBalancer => self.engine.providers.claim(subject, &view.classes()).is_some(),
            Makes::ServiceInstance => self.instances.are_deleted(),
        };
        is_covered && !view.is_opted_out(subject)
    }

    /// Includes objects that are already terminating.
    pub(super) fn objects_to_delete(&self) -> Vec<Arc<Subject>> {
        let Some(view) = self.task.source().view() else { return Vec::new() };
        let mut subjects = view.subjects();
        subjects.retain(|subject| self.is_to_delete(view, subject));
        subjects.sort_by(|left, right| left.reference.cmp(&right.reference));
        subjects
    }

    pub(super) fn living_objects(&self) -> Vec<Arc<Subject>> {
        self.objects_to_delete().into_iter().filter(|subject| !subject.is_terminating()).collect()
    }

    /// The objects whose absence from the cloud must settle. For each cloud, one more stands for all objects that
    /// vanished before this run could see them.
    pub(super) fn object_states(&self) -> Vec<ObjectState> {
        let (providers, view) = (&self.engine.providers, self.task.source().view());
        let state = |known: &KnownObject| {
            // A sweep cannot reach brokers.
            let provider =
                providers.named(&known.provider).filter(|it| view.is_some() || it.cloud().is_some())?;
            let presence = match view.and_then(|view| Some((view, view.subject(&known.object)?))) {
                Some((view, subject)) => {
                    let claim = provider.claim(&subject, &view.classes());
                    // An instance that is kept.
                    if claim.is_some() && !subject.is_terminating() && !self.is_to_delete(view, &subject) {
                        return None;
                    }
                    let claim = claim.map(|identity| provider.has_reliable_finalizer(&identity));
                    Some(Presence::of(&subject, claim, providers.has_controller_finalizer(&subject)))
                }
                None => None,
            };
            let settle = self.engine.timing.pace(provider.profile().pace).settle;
            Some(ObjectState { uid: known.object.uid.clone(), settle, presence })
        };
        let unseen = |home: &Home| {
            let settle = self.engine.timing.pace(providers.named(&home.provider)?.profile().pace).settle;
            Some(ObjectState { uid: home.provider.clone(), settle, presence: None })
        };
        let KnownCluster { objects, clouds, .. } = &self.receipt.known;
        let seen = objects.iter().filter(|it| !it.inferred && !it.opted_out).filter_map(state);
        seen.chain(clouds.iter().filter_map(unseen)).collect()
    }
}

/// Deleting it would cut this command off.
pub fn is_way_to_api_server(cluster: &Cluster, subject: &Subject) -> bool {
    subject.addresses.iter().any(|address| cluster.is_served_at(address))
}
