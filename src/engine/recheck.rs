//! The read of the cluster just before a delete. It covers the resource's owners, and of other objects only those
//! within the resource's [`Reach`].

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use futures::future::try_join_all;

use super::executor::{Batch, Deletion, JudgedCluster};
use crate::{
    cluster::{self, Cluster, View},
    domain::{Kind, ObjectRef, Reach, Subject, Unknown, kinds::Classes, parse, volume::Volume},
    provider::Provider,
    rules::recheck::{self, Objection, OwnerState},
};

/// A kind, and the namespace to list it in, unless that is all of them.
type KindInNamespace<'a> = (Kind, Option<&'a str>);

pub struct Recheck<'a> {
    batch: &'a Batch<'a>,
    judged: &'a View,
    classes: Arc<Classes>,
    listed: BTreeMap<KindInNamespace<'a>, Vec<Subject>>,
    owners: BTreeMap<&'a ObjectRef, UnderOwnersName>,
    /// All that the cluster has, if a disk is to be deleted.
    volumes: Vec<Volume>,
}

#[derive(Default)]
struct UnderOwnersName {
    owner: OwnerState,
    namesake: Option<Subject>,
}

impl<'a> Recheck<'a> {
    pub async fn read(
        batch: &'a Batch<'a>,
        cluster: JudgedCluster<'a>,
        request: &[Deletion<'a>],
    ) -> Result<Self> {
        let JudgedCluster { api, judged, .. } = cluster;
        let listings = BTreeSet::from_iter(request.iter().flat_map(|it| listings(batch.provider, *it)));
        let owners = BTreeSet::from_iter(request.iter().flat_map(|deletion| deletion.owners));
        let mut kinds = listings.iter().map(|(kind, _)| *kind).chain(owners.iter().map(|owner| owner.kind));
        let classes = if kinds.any(|kind| kind.info().has_classes) {
            Arc::new(api.classes().await?)
        } else {
            judged.classes()
        };
        let listed =
            try_join_all(listings.iter().map(|(kind, namespace)| api.subjects_in(*kind, *namespace))).await?;
        // The owners are read last: a listing can take long, and an owner's opt-out is the likeliest change.
        let states = try_join_all(owners.iter().map(|owner| read_owner(api, owner))).await?;
        let has_disk = request.iter().any(|deletion| deletion.volumes.is_some());
        let volumes = if has_disk { read_volumes(api, batch).await? } else { Vec::new() };
        Ok(Self {
            volumes,
            batch,
            judged,
            classes,
            listed: listings.into_iter().zip(listed).collect(),
            owners: owners.into_iter().zip(states).collect(),
        })
    }

    pub fn check(&self, deletion: Deletion<'a>) -> Result<(), Unknown> {
        let Batch { provider, scope, mandate, .. } = *self.batch;
        let refusal = |object: &ObjectRef, objection| Unknown::new(format!("{object} {objection}"));
        for (object, now) in self.owners.iter().filter(|(object, _)| deletion.owners.contains(object)) {
            recheck::check_owner(mandate, deletion.finding, &self.judged.owner_state(object), &now.owner)
                .map_err(|objection| refusal(object, objection))?;
            let mut under_its_name = now.owner.subject.as_deref().into_iter().chain(&now.namesake);
            if let Some(subject) = under_its_name.find(|subject| self.asks_anew(subject)) {
                return Err(refusal(&subject.reference, Objection::Changed));
            }
        }
        if let Some(judged) = deletion.volumes {
            recheck::check_volumes(deletion.finding, judged, &self.volumes).map_err(|objection| {
                Unknown::new(format!("the volume of {} {objection}", deletion.finding.resource))
            })?;
        }
        let could_want = |other: &&Subject| {
            deletion.finding.reach == Reach::EveryBalancer && provider.claim(other, &self.classes).is_some()
                || provider.could_want(other, &self.classes, deletion.finding, scope)
        };
        let within_reach =
            listings(provider, deletion).into_iter().filter_map(|listing| self.listed.get(&listing));
        match within_reach.flatten().filter(could_want).find(|other| self.asks_anew(other)) {
            Some(other) => Err(refusal(&other.reference, Objection::Changed)),
            None => Ok(()),
        }
    }

    pub fn opted_out_owners(&self) -> impl Iterator<Item = &ObjectRef> {
        self.owners.iter().filter(|(_, now)| now.owner.is_opted_out).map(|(object, _)| *object)
    }

    /// An edit of a class changes what its objects ask for, and leaves no mark on them.
    fn asks_anew(&self, subject: &Subject) -> bool {
        let claim = |classes: &Classes| self.batch.provider.claim(subject, classes);
        let is_same_class = claim(&self.classes) == claim(&self.judged.classes());
        let judged = self.judged.subject(&subject.reference).filter(|_| is_same_class);
        recheck::is_new_request(judged.as_deref(), subject)
    }
}

fn listings<'a>(
    provider: &dyn Provider,
    Deletion { finding, owners, .. }: Deletion<'a>,
) -> Vec<KindInNamespace<'a>> {
    let of_owner = |owner: &'a ObjectRef| {
        (
            owner.kind,
            Some(&*owner.namespace).filter(|name| finding.reach == Reach::Namespace && is_name(name)),
        )
    };
    match finding.reach {
        Reach::Namesake => Vec::new(),
        Reach::Namespace | Reach::Kind => owners.iter().map(of_owner).collect(),
        Reach::Cluster | Reach::EveryBalancer => {
            provider.profile().kinds.iter().map(|kind| (*kind, None)).collect()
        }
    }
}

/// An inferred object's names come from a cloud's tags. They may be missing, and must not steer a URL.
fn is_name(text: &str) -> bool {
    parse::word(text).is_ok()
}

async fn read_volumes(cluster: &Cluster, batch: &Batch<'_>) -> Result<Vec<Volume>> {
    // A view of its own, since a namespace may have been opted out meanwhile.
    let view = View::new(&cluster.uid, batch.engine.clock);
    cluster::load_namespaces(cluster, &view).await?;
    Ok(cluster.volumes(&view).await?.into_iter().map(|it| it.volume).collect())
}

async fn read_owner(cluster: &Cluster, object: &ObjectRef) -> Result<UnderOwnersName> {
    let mut now = UnderOwnersName::default();
    if is_name(&object.name) && (is_name(&object.namespace) || object.kind.info().is_cluster_scoped) {
        match cluster.subject(object.kind, &object.namespace, &object.name).await? {
            Some(subject) if subject.reference.uid == object.uid => {
                now.owner.is_opted_out =
                    subject.is_annotated_out() || cluster.is_namespace_opted_out(&object.namespace).await?;
                now.owner.subject = Some(Arc::new(subject));
            }
            other => now.namesake = other,
        }
    }
    // The guard records a release and then lets the object go. Reading in the opposite order cannot miss both.
    if is_name(&object.uid) {
        let footprint = cluster.footprint(&object.uid).await?;
        now.owner.is_released = footprint.as_ref().is_some_and(|it| it.record().is_released());
        now.owner.is_followed = footprint.is_some_and(|it| it.record().is_followed());
    }
    Ok(now)
}
