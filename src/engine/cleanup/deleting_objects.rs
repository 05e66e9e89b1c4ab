//! Deletes a teardown's Kubernetes objects, each only if a read just before still calls for it.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use anyhow::Result;
use futures::{StreamExt, stream};

use super::{
    Cleanup, Notification, Question,
    further_objects::{FurtherObject, Purpose, Turn},
    objects::is_way_to_api_server,
};
use crate::{
    cluster::{self, Cluster, View, is_conflict, plain_objects::PlainObject, writes::retry_on_conflict},
    domain::{Kind, ObjectRef, Subject, Unknown, volume::Binding},
};

const CONCURRENT_DELETES: usize = 16;

/// For each object, whether it was deleted.
type Outcomes = Vec<Result<bool, Unknown>>;

impl Cleanup<'_> {
    pub(super) async fn delete_objects(&mut self) -> Result<()> {
        let mut deleted = 0;
        if let Some((cluster, view)) = self.task.source().living() {
            for outcome in self.try_delete_objects(cluster, view).await? {
                match outcome {
                    Ok(is_deleted) => deleted += usize::from(is_deleted),
                    Err(unknown) => self.note_trouble(&unknown),
                }
            }
        }
        if deleted > 0 {
            self.operator.tell(Notification::ObjectsDeleted(deleted));
        }
        self.progress.note_objects_deleted(&self.object_states(), deleted > 0, self.engine.clock.now());
        Ok(())
    }

    async fn try_delete_objects(&mut self, cluster: &Cluster, view: &View) -> Result<Outcomes> {
        self.ask_about_new_claims()?;
        let mut further = match self.read_objects_again(cluster, view).await {
            Ok(further) => further,
            Err(error) => return Ok(vec![Err(Unknown::unreadable_cluster(error))]),
        };
        let mut outcomes = delete_turn(cluster, &mut further, Turn::BeforeClaimed).await;
        outcomes.extend(self.delete_claimed(cluster, view).await);
        self.note_ending_claims(&further)?;
        outcomes.extend(delete_turn(cluster, &mut further, Turn::Claims).await);
        let ending =
            further.iter().filter(|it| it.purpose.turn() == Turn::Claims && it.object.is_terminating);
        let ending = BTreeSet::from_iter(ending.map(|claim| claim.object.path()));
        further.retain(
            |it| !matches!(&it.purpose, Purpose::Pod(claims) if !claims.iter().any(|it| ending.contains(it))),
        );
        outcomes.extend(delete_turn(cluster, &mut further, Turn::Pods).await);
        outcomes.extend(delete_turn(cluster, &mut further, Turn::Last).await);
        Ok(outcomes)
    }

    /// Data is deleted only if a plan has shown it, with the policy that it has now.
    fn ask_about_new_claims(&mut self) -> Result<()> {
        let claims = self.living_further_objects().filter(|it| it.purpose.turn() == Turn::Claims);
        let new = Vec::from_iter(claims.filter(|claim| !claim.is_among(&self.approved_objects)).cloned());
        if !new.is_empty() {
            self.operator.ask(Question::DeleteClaims(&new))?;
            self.approved_objects.extend(new);
        }
        Ok(())
    }

    /// The user may have taken long to answer. Returns the further objects that the last observation had too.
    async fn read_objects_again(&self, cluster: &Cluster, view: &View) -> Result<Vec<FurtherObject>> {
        let mut kinds =
            BTreeSet::from_iter(self.living_objects().iter().map(|subject| subject.reference.kind));
        if self.living_further_objects().any(|it| it.purpose.turn() == Turn::BeforeClaimed) {
            kinds.extend([Kind::Service, Kind::Gateway]);
        }
        cluster::load(cluster, view, &Vec::from_iter(kinds)).await?;
        let mut further = self.read_further_objects(cluster, view).await?;
        further.retain(|it| self.is_due(it) && it.is_among(&self.further_objects));
        Ok(further)
    }

    /// Without this, a volume that vanishes before the next read would seem to have been deleted by someone else.
    fn note_ending_claims(&mut self, further: &[FurtherObject]) -> Result<()> {
        let claims = further.iter().filter(|it| it.purpose.turn() == Turn::Claims);
        let paths = BTreeSet::from_iter(claims.map(|claim| claim.object.path()));
        for volume in self.receipt.known.volumes.iter_mut().filter(|volume| volume.binding == Binding::Bound)
        {
            if volume.claim.as_ref().is_some_and(|claim| paths.contains(claim)) {
                volume.binding = Binding::Ending;
            }
        }
        self.save()
    }

    async fn delete_claimed(&self, cluster: &Cluster, view: &View) -> Outcomes {
        let in_receipt =
            HashSet::<_>::from_iter(self.receipt.known.objects.iter().map(|known| &known.object.uid));
        let mut subjects = self.living_objects();
        subjects.retain(|subject| in_receipt.contains(&subject.reference.uid));
        let delete = async |subject: &Arc<Subject>| {
            let object = &subject.reference;
            if is_way_to_api_server(cluster, subject) {
                return Err(Unknown::new(format!(
                    "{object} is the way to the API server, so it is left for sweep"
                )));
            }
            let deleted = retry_on_conflict(|| self.delete_if_still_due(cluster, view, object)).await;
            deleted.map_err(|error| Unknown::because(&format!("cannot delete {object}"), &*error))
        };
        stream::iter(&subjects).map(delete).buffered(CONCURRENT_DELETES).collect().await
    }

    /// It may have been opted out while the objects before it were deleted.
    async fn delete_if_still_due(&self, cluster: &Cluster, view: &View, object: &ObjectRef) -> Result<bool> {
        match cluster.exact_subject(object).await?.filter(|subject| self.is_to_delete(view, subject)) {
            Some(subject) => delete_unless_opted_out(cluster, &PlainObject::of(&subject)).await,
            None => Ok(false),
        }
    }
}

async fn delete_unless_opted_out(cluster: &Cluster, object: &PlainObject) -> Result<bool> {
    if object.is_opted_out_now(cluster).await? {
        return Ok(false);
    }
    cluster.delete_object(object).await?;
    Ok(true)
}

/// Marks those that it deletes as terminating. One that has changed since it was read waits for the next round.
async fn delete_turn(cluster: &Cluster, further: &mut [FurtherObject], turn: Turn) -> Outcomes {
    let delete = async |FurtherObject { object, .. }: &mut FurtherObject| {
        object.is_terminating = match delete_unless_opted_out(cluster, object).await {
            Err(error) if is_conflict(&error) => false,
            deleted => {
                deleted.map_err(|error| Unknown::because(&format!("cannot delete {object}"), &*error))?
            }
        };
        Ok(object.is_terminating)
    };
    let due = further.iter_mut().filter(|it| it.purpose.turn() == turn && !it.object.is_terminating);
    stream::iter(due).map(delete).buffered(CONCURRENT_DELETES).collect().await
}
