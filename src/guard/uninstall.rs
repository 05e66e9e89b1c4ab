//! Removes cloudhold from a cluster. Every step can be taken again, so an interrupted run is finished by the next.

use std::{collections::HashSet, fmt::Debug, time::Duration};

use anyhow::{Context as _, Error, Result, anyhow};
use backon::{ConstantBuilder, Retryable};
use futures::{StreamExt, stream};
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
        apps::v1::Deployment,
        coordination::v1::Lease,
        core::v1::{ConfigMap, Namespace, Pod, Secret, Service, ServiceAccount},
        policy::v1::PodDisruptionBudget,
        rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
        scheduling::v1::PriorityClass,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, CustomResourceExt, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    admission::{policy, refusal::is_refusal},
    certs::trust::Configuration,
};
use crate::{
    cluster::{
        Cluster,
        denials::is_optional_right_missing,
        has_status, lease,
        namespaces::with_namespace,
        unless_missing, unless_out_of_reach,
        writes::{Edit, post_params, retry_on_conflict},
    },
    domain::{Footprint, Kind, ObjectRef, Subject, names, text},
    provider::PROFILES,
};

const PODS: &str = "app.kubernetes.io/name=cloudhold,app.kubernetes.io/component=guard";
const CONCURRENT_WRITES: usize = 8;
const MAX_PASSES: usize = 10;
/// Tries for ten seconds, as an API server may go on calling a webhook whose configuration is gone.
const WEBHOOK_LAG: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(200)).with_max_times(50);

pub struct Uninstall<'a> {
    pub cluster: &'a Cluster,
    /// How long to wait for the pods to end.
    pub stop_timeout: Duration,
    pub keep_chart_objects: bool,
}

impl Uninstall<'_> {
    /// Goes on past each failure, and returns them all.
    pub async fn run(&self, say: fn(String)) -> Vec<Error> {
        let (cluster, mut failures) = (self.cluster, Vec::new());
        // The validating webhook goes first, because a pod that cannot be stopped would refuse the other deletes.
        match remove_configuration::<ValidatingWebhookConfiguration>(cluster).await {
            // An earlier chart has no validating configuration, and gives its uninstall hook no right to delete one.
            Err(error)
                if self.keep_chart_objects
                    && error.downcast_ref().is_some_and(|error| has_status(error, 403)) => {}
            other => failures.extend(other.err()),
        }
        failures.extend(stop_guard(cluster, self.stop_timeout, say).await.err());
        failures.extend(policy::remove(cluster).await.err());
        // With the pods stopped, admission adds no finalizers. The mutating configuration stays until the
        // objects are freed, because it keeps some controllers from letting go of an object that still has
        // our finalizer and then rebuilding its load balancer.
        let unfreed = free_objects(cluster, say).await;
        if !unfreed.is_empty() {
            say("The rest of the install stays, with its Footprints, until every object is freed.".into());
            failures.extend(unfreed);
            return failures;
        }
        failures.extend(remove_configuration::<MutatingWebhookConfiguration>(cluster).await.err());
        failures.extend(delete(&cluster.own::<Secret>(), names::TLS_SECRET).await.err());
        failures.extend(delete(&cluster.own::<ConfigMap>(), names::APP).await.err());
        failures.extend(delete(&cluster.own::<Lease>(), names::APP).await.err());
        if !self.keep_chart_objects {
            failures.extend(delete_chart_objects(cluster).await.into_iter().filter_map(Result::err));
        }
        failures
    }
}

/// The namespace that the webhook is served from, if that is not the one that `cluster` was given.
pub async fn other_install_namespace(cluster: &Cluster) -> Result<Option<String>> {
    let configuration =
        unless_out_of_reach(cluster.all::<MutatingWebhookConfiguration>().get(names::APP).await)?;
    let clients = configuration.iter().flat_map(Configuration::clients);
    let mut namespaces = clients.filter_map(|client| Some(&client.service.as_ref()?.namespace));
    Ok(namespaces.find(|namespace| **namespace != cluster.install_namespace).cloned())
}

/// The configuration is deleted before our finalizer comes off it, so that a running guard cannot put the
/// finalizer back.
async fn remove_configuration<K: Configuration>(cluster: &Cluster) -> Result<()> {
    let api = cluster.all::<K>();
    let attempt = || async {
        let deleted = unless_missing(api.delete(names::APP, &DeleteParams::background()).await)?;
        let Some(mut remaining) = deleted.and_then(|deleted| deleted.left()) else { return Ok(()) };
        if remaining.finalizers().iter().any(|finalizer| finalizer == names::FINALIZER) {
            remaining.finalizers_mut().retain(|finalizer| finalizer != names::FINALIZER);
            unless_missing(api.replace(names::APP, &post_params(), &remaining).await)?;
        }
        Ok(())
    };
    retry_on_conflict(attempt).await.with_context(|| format!("cannot delete {} {}", K::kind(&()), names::APP))
}

/// Stops the pods, because a loop that still ran would put the finalizers back.
async fn stop_guard(cluster: &Cluster, stop_timeout: Duration, say: fn(String)) -> Result<()> {
    let none = Patch::Merge(json!({"spec": {"replicas": 0}}));
    let scaled = cluster.own::<Deployment>().patch_scale(names::APP, &PatchParams::default(), &none).await;
    let scaled = unless_missing(scaled);
    say("Waiting for cloudhold to stop.".into());
    let deadline = Instant::now() + if scaled.is_ok() { stop_timeout } else { Duration::ZERO };
    let has_stopped = async || {
        let pods = cluster.own::<Pod>().list_metadata(&ListParams::default().labels(PODS)).await?;
        anyhow::Ok(pods.items.is_empty() && lease::leader(cluster).await?.is_none())
    };
    loop {
        if has_stopped().await.unwrap_or(false) {
            return Ok(());
        }
        if Instant::now() >= deadline {
            let why = scaled.err().map_or("perhaps because its node is gone".into(), |it| text::causes(&it));
            say(format!("It has not stopped ({why}). Taking its rights away instead."));
            let webhooks = retry_on_conflict(|| keep_only_closed_webhooks(cluster)).await;
            let in_cluster = delete(&cluster.all::<ClusterRoleBinding>(), names::APP).await;
            return delete(&cluster.own::<RoleBinding>(), names::APP).await.and(in_cluster).and(webhooks);
        }
        sleep(Duration::from_millis(500)).await;
    }
}

/// Removes the webhooks that fail open, so that a pod that still answers adds no finalizer. Those that fail
/// closed stay, because ingress-gce must not let go of an Ingress before we do.
async fn keep_only_closed_webhooks(cluster: &Cluster) -> Result<()> {
    let api = cluster.all::<MutatingWebhookConfiguration>();
    let Some(mut configuration) = unless_missing(api.get(names::APP).await)? else { return Ok(()) };
    if let Some(webhooks) = &mut configuration.webhooks {
        webhooks.retain(|webhook| webhook.failure_policy.as_deref() == Some("Fail"));
    }
    unless_missing(api.replace(names::APP, &post_params(), &configuration).await)?;
    Ok(())
}

/// Ends only on listings in which no object has anything of ours, apart from those that could not be freed.
async fn free_objects(cluster: &Cluster, say: fn(String)) -> Vec<Error> {
    let (mut failures, mut kinds, mut stuck) = (Vec::new(), Vec::from(Kind::ALL), HashSet::new());
    for _ in 0..MAX_PASSES {
        let mut marked = Vec::new();
        for kind in std::mem::take(&mut kinds) {
            match cluster.subjects(kind).await {
                Ok(subjects) => {
                    kinds.push(kind);
                    marked.extend(
                        subjects.into_iter().filter(Subject::carries_our_marks).map(|it| it.reference),
                    );
                }
                Err(error) if is_optional_right_missing(kind, &error) => say(text::causes(&*error)),
                Err(error) => failures.push(error),
            }
        }
        marked.retain(|object| !stuck.contains(object));
        if marked.is_empty() {
            return failures;
        }
        let outcomes = stream::iter(&marked).map(|object| free(cluster, object)).buffered(CONCURRENT_WRITES);
        let mut freed = 0;
        for (object, outcome) in marked.iter().zip(outcomes.collect::<Vec<_>>().await) {
            match outcome {
                Ok(()) => freed += 1,
                Err(error) => {
                    stuck.insert(object.clone());
                    failures.push(error);
                }
            }
        }
        say(format!("Freed {}.", text::count(freed, "object")));
    }
    let cause = anyhow!(
        "something keeps putting {} back; is cloudhold running outside the cluster?",
        names::FINALIZER
    );
    failures.into_iter().chain([cause]).collect()
}

async fn free(cluster: &Cluster, object: &ObjectRef) -> Result<()> {
    let attempt = || async {
        match cluster.exact_subject(object).await?.filter(Subject::carries_our_marks) {
            Some(subject) => Edit::of(&subject).unguard().apply_by_any_route(cluster).await.map(drop),
            None => Ok(()),
        }
    };
    with_namespace(cluster, &object.namespace, retry_on_conflict(attempt))
        .await
        .with_context(|| format!("cannot free {object}"))
}

async fn delete_chart_objects(cluster: &Cluster) -> Vec<Result<()>> {
    let mut outcomes = vec![
        delete(&cluster.own::<Deployment>(), names::APP).await,
        delete(&cluster.own::<PodDisruptionBudget>(), names::APP).await,
        delete(&cluster.own::<Service>(), names::APP).await,
        delete(&cluster.own::<ServiceAccount>(), names::APP).await,
        delete(&cluster.own::<RoleBinding>(), names::APP).await,
        delete(&cluster.own::<Role>(), names::APP).await,
    ];
    let of_providers = PROFILES.iter().flat_map(|profile| profile.cluster_roles).map(|role| role.name);
    for name in [names::APP].into_iter().chain(of_providers) {
        outcomes.push(delete(&cluster.all::<ClusterRoleBinding>(), name).await);
        outcomes.push(delete(&cluster.all::<ClusterRole>(), name).await);
    }
    outcomes.push(delete(&cluster.all::<PriorityClass>(), names::APP).await);
    outcomes.push(delete(&cluster.all::<CustomResourceDefinition>(), Footprint::crd_name()).await);
    outcomes.push(delete_namespace(cluster).await);
    outcomes
}

async fn delete_namespace(cluster: &Cluster) -> Result<()> {
    // A namespace that the install did not make may hold other things.
    let namespace = unless_missing(cluster.all::<Namespace>().get(&cluster.install_namespace).await)?;
    let is_ours = |namespace: &Namespace| {
        namespace.labels().get("app.kubernetes.io/name").is_some_and(|app| app == names::APP)
    };
    if namespace
        .is_some_and(|namespace| is_ours(&namespace) && namespace.metadata.deletion_timestamp.is_none())
    {
        delete(&cluster.all::<Namespace>(), &cluster.install_namespace).await?;
    }
    Ok(())
}

async fn delete<K>(api: &Api<K>, name: &str) -> Result<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let attempt = || async { api.delete(name, &DeleteParams::background()).await };
    let is_ours =
        |error: &kube::Error| matches!(error, kube::Error::Api(status) if is_refusal(&status.message));
    let deleted = unless_missing(attempt.retry(WEBHOOK_LAG).when(is_ours).await);
    deleted.map(drop).with_context(|| format!("cannot delete {} {name}", K::kind(&())))
}
