//! Every step can be taken again, so an interrupted run is finished by the next.

use std::{fmt::Debug, time::Duration};

use anyhow::{Context as _, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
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
    Exit, Usage,
    report::{self, ObjectReport},
    target,
    terminal::{ConsentFlags, say, say_all},
};
use crate::{
    admission::refusal::is_refusal,
    certs::trust::Configuration,
    cluster::{
        self, Cluster, ClusterFlags, has_status, lease,
        namespaces::with_namespace,
        unless_missing, unless_out_of_reach,
        writes::{Edit, post_params, retry_on_conflict},
    },
    context::{Behaviour, Context},
    footprint::Footprint,
    kinds::{Kind, ObjectRef, Subject},
    names,
    settings::{self, Settings},
    text,
};

const PODS: &str = "app.kubernetes.io/name=cloudhold,app.kubernetes.io/component=guard";
const CONCURRENT_WRITES: usize = 8;
const MAX_PASSES: usize = 10;
/// How long an API server may go on calling a webhook whose configuration is gone.
const WEBHOOK_LAG: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub struct Flags {
    #[command(flatten)]
    consent: ConsentFlags,

    /// Change nothing if any object is held: list them, and exit with 3
    #[arg(long)]
    unless_held: bool,

    /// Free every object, but leave the chart's own objects for Helm to delete
    #[arg(long)]
    keep_chart_objects: bool,

    /// How long to wait for the pods to end before taking their rights away instead
    #[arg(long, value_name = "DURATION", default_value = "45s", value_parser = settings::duration)]
    timeout: Duration,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<Exit> {
    // The guard's settings are not read: the exit must work when they are gone or damaged.
    let context = Context::new(Cluster::connect(cluster).await?, Settings::default(), Behaviour::default());
    let cluster = &context.cluster;
    check_install_namespace(cluster).await?;
    // An optional API that is down must not keep the objects of the other kinds held.
    let (mut kinds, mut unlisted) = (Vec::new(), None);
    for kind in Kind::ALL {
        match cluster::load_objects(cluster, &context.view, &[kind]).await {
            Ok(_) => kinds.push(kind),
            Err(error) if kind.is_instance() && !flags.unless_held => unlisted = Some(error),
            Err(error) => return Err(error),
        }
    }
    let reports: Vec<_> =
        target::incarnations(&context, |_| true).iter().map(|one| ObjectReport::new(&context, one)).collect();
    let notable: Vec<_> = reports.iter().filter(|report| report.is_notable()).collect();
    if !notable.is_empty() {
        say(
            "These are held or have leftovers. Without cloudhold, nothing keeps track of what remains in the cloud:",
        );
        for report in &notable {
            say(report.title());
            say_all(report::leftover_lines(&report.remaining, usize::MAX));
        }
    }
    if flags.unless_held && notable.iter().any(|report| report.held) {
        say("Nothing was changed. Repair or release the held objects first.");
        return Ok(Exit::Remains);
    }
    let guarded = text::count(reports.iter().filter(|report| report.guarded).count(), "object");
    say(format!(
        "This stops cloudhold in {}, takes its finalizer off {guarded} and removes it.",
        cluster.install_namespace
    ));
    flags.consent.ask("Uninstall?")?;

    // First, because a pod that cannot be stopped would refuse the rest.
    match remove_configuration::<ValidatingWebhookConfiguration>(cluster).await {
        // An earlier chart has none, and gives its hook no right to one.
        Err(error)
            if flags.keep_chart_objects
                && error.downcast_ref().is_some_and(|error| has_status(error, 403)) => {}
        other => other?,
    }
    stop_guard(cluster, flags.timeout).await?;
    // With the pods stopped, admission adds nothing. Its configuration goes only now, because it keeps
    // some controllers from letting go of an object that still has our finalizer, and rebuilding it.
    free_objects(cluster, &kinds).await?;
    if let Some(error) = unlisted {
        return Err(
            error.context("every other kind is freed; run this again once this API answers or is removed")
        );
    }
    remove_configuration::<MutatingWebhookConfiguration>(cluster).await?;
    delete(&cluster.own::<Secret>(), names::TLS_SECRET).await?;
    delete(&cluster.own::<ConfigMap>(), names::APP).await?;
    delete(&cluster.own::<Lease>(), names::APP).await?;
    if !flags.keep_chart_objects {
        delete_chart_objects(cluster).await?;
    }
    say("cloudhold is uninstalled.");
    Ok(Exit::Done)
}

/// With the wrong namespace, the pods would go on running without their rights and their CRD.
async fn check_install_namespace(cluster: &Cluster) -> Result<()> {
    let configuration =
        unless_out_of_reach(cluster.all::<MutatingWebhookConfiguration>().get(names::APP).await)?;
    let clients = configuration.iter().flat_map(Configuration::clients);
    let mut namespaces = clients.filter_map(|client| Some(&client.service.as_ref()?.namespace));
    if let Some(actual) = namespaces.find(|namespace| **namespace != cluster.install_namespace) {
        bail!(Usage(format!("cloudhold is installed in {actual}; give --install-namespace {actual}")));
    }
    Ok(())
}

/// It is deleted before our finalizer comes off, so that a running guard cannot put that back.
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

/// A loop that still ran would put the finalizers back.
async fn stop_guard(cluster: &Cluster, patience: Duration) -> Result<()> {
    let none = Patch::Merge(json!({"spec": {"replicas": 0}}));
    let scaled = cluster.own::<Deployment>().patch_scale(names::APP, &PatchParams::default(), &none).await;
    unless_missing(scaled).context("cannot stop the pods")?;
    say("Waiting for cloudhold to stop.");
    let deadline = Instant::now() + patience;
    loop {
        let pods = cluster.own::<Pod>().list_metadata(&ListParams::default().labels(PODS)).await?;
        if pods.items.is_empty() && lease::leader(cluster).await?.is_none() {
            return Ok(());
        }
        if Instant::now() >= deadline {
            say("It has not stopped, perhaps because its node is gone. Taking its rights away instead.");
            retry_on_conflict(|| keep_only_closed_webhooks(cluster)).await?;
            delete(&cluster.all::<ClusterRoleBinding>(), names::APP).await?;
            return delete(&cluster.own::<RoleBinding>(), names::APP).await.map(drop);
        }
        sleep(Duration::from_millis(500)).await;
    }
}

/// A pod that still answers must add no finalizer, and ingress-gce must still not let go before we do.
async fn keep_only_closed_webhooks(cluster: &Cluster) -> Result<()> {
    let api = cluster.all::<MutatingWebhookConfiguration>();
    let Some(mut configuration) = unless_missing(api.get(names::APP).await)? else { return Ok(()) };
    if let Some(webhooks) = &mut configuration.webhooks {
        webhooks.retain(|webhook| webhook.failure_policy.as_deref() == Some("Fail"));
    }
    unless_missing(api.replace(names::APP, &post_params(), &configuration).await)?;
    Ok(())
}

/// Ends only on a listing in which no object has anything of ours.
async fn free_objects(cluster: &Cluster, kinds: &[Kind]) -> Result<()> {
    for _ in 0..MAX_PASSES {
        let mut marked = Vec::new();
        for &kind in kinds {
            marked.extend(
                cluster
                    .subjects(kind)
                    .await?
                    .into_iter()
                    .filter(Subject::carries_our_marks)
                    .map(|subject| subject.reference),
            );
        }
        if marked.is_empty() {
            return Ok(());
        }
        let freed =
            stream::iter(&marked).map(|object| free(cluster, object)).buffer_unordered(CONCURRENT_WRITES);
        freed.try_collect::<()>().await?;
        say(format!("Freed {}.", text::count(marked.len(), "object")));
    }
    bail!("something keeps putting {} back; is cloudhold running outside the cluster?", names::FINALIZER)
}

async fn free(cluster: &Cluster, object: &ObjectRef) -> Result<()> {
    let attempt = || async {
        match cluster.exact_subject(object).await?.filter(Subject::carries_our_marks) {
            Some(subject) => Edit::of(&subject).unguard().apply(cluster).await.map(drop),
            None => Ok(()),
        }
    };
    with_namespace(cluster, &object.namespace, retry_on_conflict(attempt))
        .await
        .with_context(|| format!("cannot free {object}"))
}

async fn delete_chart_objects(cluster: &Cluster) -> Result<()> {
    delete(&cluster.own::<Deployment>(), names::APP).await?;
    delete(&cluster.own::<PodDisruptionBudget>(), names::APP).await?;
    delete(&cluster.own::<Service>(), names::APP).await?;
    delete(&cluster.own::<ServiceAccount>(), names::APP).await?;
    delete(&cluster.own::<RoleBinding>(), names::APP).await?;
    delete(&cluster.own::<Role>(), names::APP).await?;
    // The second is from manifests/baidu-rbac.yaml.
    for name in [names::APP, "cloudhold-patch-services"] {
        delete(&cluster.all::<ClusterRoleBinding>(), name).await?;
        delete(&cluster.all::<ClusterRole>(), name).await?;
    }
    delete(&cluster.all::<PriorityClass>(), names::APP).await?;
    delete(&cluster.all::<CustomResourceDefinition>(), Footprint::crd_name()).await?;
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

/// Returns whether it was there.
async fn delete<K>(api: &Api<K>, name: &str) -> Result<bool>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let deadline = Instant::now() + WEBHOOK_LAG;
    let deleted = loop {
        match api.delete(name, &DeleteParams::background()).await {
            Err(kube::Error::Api(status)) if is_refusal(&status.message) && Instant::now() < deadline => {
                sleep(Duration::from_millis(200)).await;
            }
            other => break unless_missing(other),
        }
    };
    Ok(deleted.with_context(|| format!("cannot delete {} {name}", K::kind(&())))?.is_some())
}
