//! Keeps a [`View`] current for as long as the guard runs.

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Debug,
    pin::pin,
    time::Duration,
};

use futures::{
    Stream, StreamExt,
    future::{Either, join_all},
};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Namespace, networking::v1::IngressClass};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, PartialObjectMeta},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use tracing::warn;

use super::{
    Cluster, View, classes, footprints,
    lean::LeanObject,
    readiness::{Pending, Readiness},
    reads,
    view::Listing,
};
use crate::{
    domain::{
        Kind, growing_delays,
        kinds::gateway::{self, GatewayClass},
        text,
    },
    rules::tracked::Arrival,
};

/// Class parameters are optional custom resources, so they are polled and not watched.
const CLASS_REFRESH: Duration = Duration::from_secs(15);
const DISCOVERY_REFRESH: Duration = Duration::from_secs(5);
const FIRST_RELIST_DELAY: Duration = Duration::from_millis(500);
const MAX_RELIST_DELAY: Duration = Duration::from_secs(15);
/// After a watch that lasted this long, the delays start anew.
const STEADY_WATCH: Duration = Duration::from_secs(60);

/// The future never ends. Each watch of a built-in API is pending in `readiness` until its first full listing.
pub fn watch<'a>(
    cluster: &'a Cluster,
    view: &'a View,
    readiness: &Readiness,
) -> impl Future<Output = ()> + use<'a> {
    let objects = Kind::ALL.map(|kind| {
        if kind.info().is_optional {
            view.set_listed(Listing::Objects(kind), false);
            Either::Left(watch_optional(cluster, view, kind))
        } else {
            Either::Right(watch_objects(cluster, view, kind, readiness.wait_for(kind.info().plural)))
        }
    });
    let footprints = watch_footprints(cluster, view, readiness.wait_for("footprints"));
    let namespaces = watch_namespaces(cluster, view, readiness.wait_for("namespaces"));
    let classes = watch_classes(cluster, view, readiness.wait_for("ingressclasses"));
    async {
        tokio::join!(join_all(objects), footprints, namespaces, classes);
    }
}

fn events<K>(api: Api<K>, what: &'static str) -> impl Stream<Item = Event<K>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    watcher::watcher(api, config())
        .default_backoff()
        .filter_map(move |event| std::future::ready(log_failure(event, what)))
}

fn config() -> watcher::Config {
    watcher::Config::default().page_size(reads::PAGE_SIZE)
}

fn log_failure<K>(event: watcher::Result<Event<K>>, what: &str) -> Option<Event<K>> {
    event.inspect_err(|error| warn!(what, error = text::causes(error), "watch failed")).ok()
}

pub enum Change<K> {
    Put {
        item: K,
        arrival: Arrival,
    },
    Remove(K),
    /// A listing is complete, and had these keys.
    Keep(HashSet<String>),
    /// The watch broke. Until the next [`Change::Keep`], what is known may be out of date or undone.
    Lost,
}

/// Lists again after any failure, instead of resuming. An API server that was away may have been restored from a
/// backup, and a watch that resumes from a resource version in its future would silently miss everything.
async fn mirror<K>(api: Api<K>, mut pending: Pending, key: fn(&K) -> String, mut apply: impl FnMut(Change<K>))
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let mut delays = growing_delays(FIRST_RELIST_DELAY, MAX_RELIST_DELAY);
    loop {
        let (mut listed, began_at) = (HashSet::new(), Instant::now());
        let mut events = pin!(watcher::watcher(api.clone(), config()));
        while let Some(event) = events.next().await.and_then(|event| log_failure(event, pending.what())) {
            match event {
                Event::Init => listed.clear(),
                Event::InitApply(item) => {
                    listed.insert(key(&item));
                    apply(Change::Put { item, arrival: Arrival::Listed });
                }
                Event::InitDone => {
                    apply(Change::Keep(std::mem::take(&mut listed)));
                    pending.done();
                }
                Event::Apply(item) => apply(Change::Put { item, arrival: Arrival::Watched }),
                Event::Delete(item) => apply(Change::Remove(item)),
            }
        }
        apply(Change::Lost);
        if began_at.elapsed() > STEADY_WATCH {
            delays = growing_delays(FIRST_RELIST_DELAY, MAX_RELIST_DELAY);
        }
        tokio::time::sleep(delays.next().unwrap_or(MAX_RELIST_DELAY).mul_f64(1.0 + fastrand::f64() / 2.0))
            .await;
    }
}

fn uid<K: Resource>(item: &K) -> String {
    item.uid().unwrap_or_default()
}

async fn watch_objects(cluster: &Cluster, view: &View, kind: Kind, pending: Pending) {
    let api = Api::<LeanObject>::all_with(cluster.watch_client.clone(), &kind.api_resource());
    let read = |object: LeanObject| {
        let name = object.name_any();
        object.into_subject(kind).inspect_err(|error| warn!(%kind, name, %error, "unreadable object")).ok()
    };
    mirror(api, pending, uid, |change| match change {
        Change::Put { item, arrival } => {
            read(item).into_iter().for_each(|subject| view.put_object(subject, arrival))
        }
        Change::Remove(item) => {
            read(item).into_iter().for_each(|subject| view.remove_object(&subject.reference))
        }
        Change::Keep(uids) => {
            view.keep_objects(kind, &uids);
            view.set_listed(Listing::Objects(kind), true);
        }
        Change::Lost => view.set_listed(Listing::Objects(kind), false),
    })
    .await;
}

/// An optional API that fails must not keep the pods unready, so only its own objects wait for it.
async fn watch_optional(cluster: &Cluster, view: &View, kind: Kind) {
    let resource = &kind.api_resource();
    let until = |served| until_served(cluster, resource, served);
    loop {
        tokio::select! {
            () = until(false) => {}
            () = async {
                until(true).await;
                watch_objects(cluster, view, kind, Readiness::default().wait_for(kind.info().short)).await;
            } => {}
        }
        view.keep_objects(kind, &HashSet::new());
        view.set_listed(Listing::Objects(kind), true);
        until(true).await;
        view.set_listed(Listing::Objects(kind), false);
    }
}

async fn until_served(cluster: &Cluster, resource: &ApiResource, served: bool) {
    while cluster.serves_resource(resource).await.ok() != Some(served) {
        tokio::time::sleep(DISCOVERY_REFRESH).await;
    }
}

/// Never ends. No Gateway is claimed until `may_begin` has returned.
pub async fn watch_gateway_classes(cluster: &Cluster, view: &View, may_begin: impl AsyncFn()) {
    let resource = &classes::gateway_class_resource();
    let publish =
        |classes: Option<&BTreeMap<_, _>>| view.amend_classes(|known| known.gateway = classes.cloned());
    let follow = async || {
        until_served(cluster, resource, true).await;
        may_begin().await;
        let (api, mut known) = (Api::all_with(cluster.watch_client.clone(), resource), BTreeMap::new());
        let (pending, mut is_listed) = (Readiness::default().wait_for(gateway::CLASSES), false);
        mirror(api, pending, DynamicObject::name_any, |change| {
            match change {
                Change::Put { item, .. } => {
                    drop(known.insert(item.name_any(), GatewayClass::read(&item.data["spec"])))
                }
                Change::Remove(item) => drop(known.remove(&item.name_any())),
                Change::Keep(names) => {
                    known.retain(|name, _| names.contains(name));
                    is_listed = true;
                }
                Change::Lost => {}
            }
            publish(is_listed.then_some(&known));
        })
        .await;
    };
    loop {
        tokio::select! {
            () = until_served(cluster, resource, false) => {}
            () = follow() => {}
        }
        publish(Some(&BTreeMap::new()));
        until_served(cluster, resource, true).await;
        publish(None);
    }
}

async fn watch_footprints(cluster: &Cluster, view: &View, pending: Pending) {
    let read = |item| footprints::read(item, &cluster.uid);
    mirror(footprints::api(&cluster.watch_client), pending, ResourceExt::name_any, |change| match change {
        Change::Put { item, arrival } => view.put_stored_footprint(read(item), arrival),
        Change::Remove(item) => match read(item) {
            Ok(footprint) => view.remove_footprint(&footprint),
            Err(unreadable) => view.forget_unreadable(&unreadable.name),
        },
        Change::Keep(names) => {
            view.keep_footprints(&names);
            view.set_listed(Listing::Footprints, true);
        }
        Change::Lost => view.set_listed(Listing::Footprints, false),
    })
    .await;
}

async fn watch_namespaces(cluster: &Cluster, view: &View, pending: Pending) {
    mirror(Api::<Namespace>::all(cluster.watch_client.clone()), pending, Namespace::name_any, |change| {
        match change {
            Change::Put { item, .. } => view.put_namespace(&item),
            Change::Remove(item) => view.remove_namespace(item.name_any()),
            Change::Keep(names) => {
                view.keep_namespaces(&names);
                view.set_listed(Listing::Namespaces, true);
            }
            Change::Lost => view.set_listed(Listing::Namespaces, false),
        }
    })
    .await;
}

/// Never ends. An earlier install file does not grant this, which must not keep the pods unready.
pub async fn watch_deployments(
    cluster: &Cluster,
    mut pending: Pending,
    apply: impl FnMut(Change<PartialObjectMeta<Deployment>>),
) {
    let mut has_warned = false;
    while cluster.all::<Deployment>().list_metadata(&ListParams::default().limit(1)).await.is_err() {
        if !std::mem::replace(&mut has_warned, true) {
            warn!(
                "cannot list Deployments, so no controller's namespace is protected; apply the current manifests"
            );
        }
        pending.done();
        tokio::time::sleep(DISCOVERY_REFRESH).await;
    }
    mirror(Api::all(cluster.watch_client.clone()), pending, uid, apply).await;
}

async fn watch_classes(cluster: &Cluster, view: &View, mut pending: Pending) {
    let mut events = pin!(events(Api::<IngressClass>::all(cluster.watch_client.clone()), pending.what()));
    loop {
        match cluster.ingress_classes().await {
            Ok(classes) => {
                view.amend_classes(|known| known.ingress.clone_from(&classes));
                pending.done();
            }
            Err(error) => warn!(error = text::causes(&*error), "keeping the last known IngressClasses"),
        }
        let _ = tokio::time::timeout(CLASS_REFRESH, events.next()).await;
    }
}
