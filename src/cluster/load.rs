//! Fills a [`View`] once, by reads that go past every cache.

use anyhow::{Context, Error, Result};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use super::{Cluster, View, denials::is_optional_right_missing, reads, unless_missing, view::Listing};
use crate::{
    domain::{Kind, ObjectRef, UnreadableFootprint},
    rules::tracked::Arrival,
};

#[derive(Default)]
pub struct Loaded {
    /// How many Footprints are another cluster's.
    pub inert_footprints: usize,
    /// What could not be read.
    pub failures: Vec<Error>,
    /// The kinds that the user may not list, and of which no object is on record.
    pub not_looked_at: Vec<Error>,
}

/// If the user may not list a recent kind, that is noted in the view, and is no error.
pub async fn load(cluster: &Cluster, view: &View, kinds: &[Kind]) -> Result<()> {
    load_namespaces(cluster, view).await?;
    view.put_classes(cluster.classes().await?);
    // Footprints are listed first, so that an object created between the listings does not look as if it had vanished.
    load_footprints(cluster, view).await?;
    for &kind in kinds {
        let outcome = load_kind(cluster, view, kind).await;
        view.set_listed(Listing::Objects(kind), outcome.is_ok());
        outcome.or_else(|error| if is_optional_right_missing(kind, &error) { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

/// Like [`load`], but it goes on past each listing that fails.
pub async fn load_despite_failures(cluster: &Cluster, view: &View, kinds: &[Kind]) -> Loaded {
    let mut loaded = load_objects_despite_failures(cluster, view, kinds).await;
    loaded.failures.extend(load_namespaces(cluster, view).await.err());
    loaded.failures.extend(cluster.classes().await.map(|classes| view.put_classes(classes)).err());
    loaded
}

/// Only the objects and the Footprints. The view notes each kind that could not be listed.
pub async fn load_objects_despite_failures(cluster: &Cluster, view: &View, kinds: &[Kind]) -> Loaded {
    let mut loaded = Loaded::default();
    match load_footprints(cluster, view).await {
        Ok(inert) => loaded.inert_footprints = inert,
        Err(error) => loaded.failures.push(error),
    }
    for &kind in kinds {
        let outcome = load_kind(cluster, view, kind).await;
        view.set_listed(Listing::Objects(kind), outcome.is_ok());
        let is_on_record = || view.footprints().iter().any(|footprint| footprint.spec.object.kind == kind);
        match outcome {
            Err(error) if is_optional_right_missing(kind, &error) && !is_on_record() => {
                loaded.not_looked_at.push(error)
            }
            outcome => loaded.failures.extend(outcome.err()),
        }
    }
    loaded
}

/// Loads the object of this name, and whatever else about it can be read. It fails only if the object cannot.
pub async fn load_named(cluster: &Cluster, view: &View, named: &ObjectRef) -> Result<Loaded> {
    let mut loaded = load_objects_despite_failures(cluster, view, &[]).await;
    let subject = cluster.subject(named.kind, &named.namespace, &named.name).await;
    if let Some(subject) = subject.with_context(|| format!("cannot read {named}"))? {
        view.put_object(subject, Arrival::Listed);
    }
    if !named.namespace.is_empty() {
        match unless_missing(cluster.all::<Namespace>().get(&named.namespace).await) {
            Ok(namespace) => namespace.iter().for_each(|namespace| view.put_namespace(namespace)),
            Err(error) => loaded.failures.push(error.into()),
        }
    }
    if named.kind.info().has_classes {
        loaded.failures.extend(cluster.classes().await.map(|it| view.put_classes(it)).err());
    }
    Ok(loaded)
}

pub async fn load_namespaces(cluster: &Cluster, view: &View) -> Result<()> {
    let put = |namespace: Namespace| {
        view.put_namespace(&namespace);
        Ok(namespace.name_any())
    };
    let names = reads::list(&cluster.all(), put).await.context("cannot list Namespaces")?;
    view.keep_namespaces(&names.into_iter().collect());
    Ok(())
}

/// Returns how many are another cluster's.
async fn load_footprints(cluster: &Cluster, view: &View) -> Result<usize> {
    let mut ours = cluster.footprints().await?.unwrap_or_default();
    let all = ours.len();
    ours.retain(|it| it.as_ref().map_or_else(|it| !it.is_inert, |it| it.belongs_to(&cluster.uid)));
    let name = |it: &Result<_, UnreadableFootprint>| {
        it.as_ref().map_or_else(|it| it.name.clone(), ResourceExt::name_any)
    };
    view.keep_footprints(&ours.iter().map(name).collect());
    let inert = all - ours.len();
    ours.into_iter().for_each(|stored| view.put_stored_footprint(stored, Arrival::Listed));
    Ok(inert)
}

async fn load_kind(cluster: &Cluster, view: &View, kind: Kind) -> Result<()> {
    let subjects = cluster.subjects(kind).await?;
    view.keep_objects(kind, &subjects.iter().map(|subject| subject.reference.uid.clone()).collect());
    subjects.into_iter().for_each(|subject| view.put_object(subject, Arrival::Listed));
    Ok(())
}

/// Fills an empty view with the object, its Footprint, and the objects of its kind that could share its resources.
pub async fn load_one(cluster: &Cluster, view: &View, object: &ObjectRef) -> Result<()> {
    cluster
        .footprint(&object.uid)
        .await?
        .into_iter()
        .for_each(|footprint| view.put_footprint(footprint, Arrival::Listed));
    let info = object.kind.info();
    let subjects = if info.shares_resources {
        cluster.subjects(object.kind).await?
    } else {
        Vec::from_iter(cluster.subject(object.kind, &object.namespace, &object.name).await?)
    };
    subjects.into_iter().for_each(|subject| view.put_object(subject, Arrival::Listed));
    if info.has_classes {
        view.put_classes(cluster.classes().await?);
    }
    Ok(())
}
