//! The policy that keeps a GitOps controller from bringing back what teardown deletes. The API server
//! enforces it by itself, so it needs no cloudhold in the cluster.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use k8s_openapi::api::{
    admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    core::v1::Service,
};
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Cluster, plain_objects::PlainKind, unless_missing};
use crate::domain::{
    Kind,
    kinds::{KindInfo, ingress},
    names,
};

const NAME: &str = "cloudhold-teardown";
/// The API server reloads its policies every second.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(10);

fn annotation(object: &str, key: &str) -> String {
    format!("{object}.metadata.?annotations[?'{key}'].orValue('')")
}

/// An annotation, and the values with which it makes a Service of any type ask for a load balancer.
pub type BalancerAnnotation = (&'static str, &'static [&'static str]);

/// What the object asks of a controller, as a CEL string. That is empty if it asks for nothing.
fn request(object: &str, annotations: &[BalancerAnnotation]) -> String {
    let of_kind = |kind| match kind {
        Kind::Service => {
            let is_annotated = |(key, values): &BalancerAnnotation| {
                format!(" || {} in ['{}']", annotation(object, key), values.join("', '"))
            };
            let or_annotated = String::from_iter(annotations.iter().map(is_annotated));
            format!("{object}.spec.type == 'LoadBalancer'{or_annotated} ? 'balancer' : ''")
        }
        Kind::Ingress => {
            let class = annotation(object, ingress::CLASS_ANNOTATION);
            format!("{class} + '/' + {object}.spec.?ingressClassName.orValue('')")
        }
        Kind::Gateway => format!("'/' + {object}.?spec.?gatewayClassName.orValue('')"),
        Kind::CatalogInstance | Kind::SapInstance => "'instance'".to_owned(),
    };
    let cases = Kind::ALL.map(|kind| {
        let KindInfo { group, kind: name, .. } = kind.info();
        format!("request.kind.group == '{group}' && request.kind.kind == '{name}' ? ({}) : ", of_kind(kind))
    });
    cases.concat() + "'another kind'"
}

fn policy(annotations: &[BalancerAnnotation], further: &[PlainKind]) -> Value {
    let rule = |group, plural, operations: &[&str]| json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [plural], "operations": operations});
    let guarded = Kind::ALL.map(Kind::info).map(|kind| rule(kind.group, kind.plural, &["CREATE", "UPDATE"]));
    let further = further.iter().map(|kind| rule(kind.group, kind.plural, &["CREATE"]));
    let rules = Vec::from_iter(guarded.into_iter().chain(further));
    let is_exempt = format!(
        "has(object.metadata.deletionTimestamp) || {} == 'true'",
        annotation("object", names::IGNORE)
    );
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingAdmissionPolicy",
        "metadata": {"name": NAME},
        "spec": {
            "matchConstraints": {
                "resourceRules": rules,
                "namespaceSelector": {
                    "matchExpressions": [{"key": names::IGNORE, "operator": "NotIn", "values": ["true"]}],
                },
            },
            "variables": [
                {"name": "now", "expression": request("object", annotations)},
                {"name": "before", "expression": format!("oldObject == null ? '' : ({})", request("oldObject", annotations))},
            ],
            "validations": [{
                "expression": format!("{is_exempt} || variables.now == '' || variables.now == variables.before"),
                "message": "this cluster is being torn down; to lift that, run cloudhold teardown --context NAME --cancel",
                "reason": "Forbidden",
            }],
        },
    })
}

/// Applies the policy, which also refuses any new object of the `further` kinds. Returns whether it was seen to take effect.
pub async fn impose(
    cluster: &Cluster,
    annotations: &[BalancerAnnotation],
    further: &[PlainKind],
) -> Result<bool> {
    let binding = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": {"name": NAME},
        "spec": {"policyName": NAME, "validationActions": ["Deny"]},
    });
    let params = PatchParams::apply(names::APP).force();
    let apply = async {
        cluster
            .all::<ValidatingAdmissionPolicy>()
            .patch(NAME, &params, &Patch::Apply(policy(annotations, further)))
            .await?;
        cluster.all::<ValidatingAdmissionPolicyBinding>().patch(NAME, &params, &Patch::Apply(binding)).await
    };
    apply.await.context("cannot stop new load balancers from being created, so nothing was deleted")?;
    becomes(cluster, true).await
}

pub async fn is_in_force(cluster: &Cluster) -> Result<bool> {
    let binding = unless_missing(cluster.all::<ValidatingAdmissionPolicyBinding>().get_metadata(NAME).await);
    Ok(binding.context("cannot read whether a teardown is under way")?.is_some())
}

/// Deletes the policy. Returns whether there was one.
pub async fn lift(cluster: &Cluster) -> Result<bool> {
    let params = DeleteParams::background();
    let binding =
        unless_missing(cluster.all::<ValidatingAdmissionPolicyBinding>().delete(NAME, &params).await)?;
    let policy = unless_missing(cluster.all::<ValidatingAdmissionPolicy>().delete(NAME, &params).await)?;
    ensure!(
        becomes(cluster, false).await?,
        "the policy is deleted, but the API server still applies it; try again"
    );
    Ok(binding.is_some() || policy.is_some())
}

/// Waits until a dry-run create is refused, or allowed, as `in_force` says. Returns whether that happened in time.
async fn becomes(cluster: &Cluster, in_force: bool) -> Result<bool> {
    let probe: Service = serde_json::from_value(json!({
        "metadata": {"generateName": "cloudhold-teardown-"},
        "spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": [{"port": 80}]},
    }))?;
    let (services, deadline) =
        (Api::namespaced(cluster.client.clone(), "default"), Instant::now() + RELOAD_TIMEOUT);
    while Instant::now() < deadline {
        let created = services.create(&PostParams { dry_run: true, ..PostParams::default() }, &probe).await;
        if matches!(created, Err(kube::Error::Api(status)) if status.message.contains(&format!("'{NAME}'")))
            == in_force
        {
            return Ok(true);
        }
        sleep(Duration::from_millis(200)).await;
    }
    Ok(false)
}
