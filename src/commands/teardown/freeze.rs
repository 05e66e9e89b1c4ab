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

use crate::{
    cluster::{Cluster, unless_missing},
    kinds::{Kind, ingress},
    names,
};

const NAME: &str = "cloudhold-teardown";
/// The API server reloads its policies every second.
const PATIENCE: Duration = Duration::from_secs(10);

fn annotation(object: &str, key: &str) -> String {
    format!("{object}.metadata.?annotations[?'{key}'].orValue('')")
}

/// What the object asks of a controller, in CEL. It is empty for nothing.
fn wish(object: &str) -> String {
    let aws_type = annotation(object, "service.beta.kubernetes.io/aws-load-balancer-type");
    let class = annotation(object, ingress::CLASS_ANNOTATION);
    format!(
        "request.kind.kind == 'Service' \
           ? ({object}.spec.type == 'LoadBalancer' || {aws_type} in ['external', 'nlb-ip'] ? 'balancer' : '') \
         : request.kind.kind == 'Ingress' ? {class} + '/' + {object}.spec.?ingressClassName.orValue('') \
         : 'instance'"
    )
}

fn policy() -> Value {
    let rules = Kind::ALL.map(Kind::info).map(|kind| {
        json!({
            "apiGroups": [kind.group],
            "apiVersions": ["*"],
            "resources": [kind.plural],
            "operations": ["CREATE", "UPDATE"],
        })
    });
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
                {"name": "wish", "expression": wish("object")},
                {"name": "before", "expression": format!("oldObject == null ? '' : ({})", wish("oldObject"))},
            ],
            "validations": [{
                "expression": format!("{is_exempt} || variables.wish == '' || variables.wish == variables.before"),
                "message": "this cluster is being torn down; to lift that, run cloudhold teardown --context NAME --cancel",
                "reason": "Forbidden",
            }],
        },
    })
}

/// Returns whether it was seen to take effect.
pub async fn impose(cluster: &Cluster) -> Result<bool> {
    let binding = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": {"name": NAME},
        "spec": {"policyName": NAME, "validationActions": ["Deny"]},
    });
    let params = PatchParams::apply(names::APP).force();
    let apply = async {
        cluster.all::<ValidatingAdmissionPolicy>().patch(NAME, &params, &Patch::Apply(policy())).await?;
        cluster.all::<ValidatingAdmissionPolicyBinding>().patch(NAME, &params, &Patch::Apply(binding)).await
    };
    apply.await.context("cannot stop new load balancers from being created, so nothing was deleted")?;
    becomes(cluster, true).await
}

/// Returns whether there was one.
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

async fn becomes(cluster: &Cluster, frozen: bool) -> Result<bool> {
    let probe: Service = serde_json::from_value(json!({
        "metadata": {"generateName": "cloudhold-teardown-"},
        "spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": [{"port": 80}]},
    }))?;
    let (services, deadline) =
        (Api::namespaced(cluster.client.clone(), "default"), Instant::now() + PATIENCE);
    while Instant::now() < deadline {
        let created = services.create(&PostParams { dry_run: true, ..PostParams::default() }, &probe).await;
        if matches!(created, Err(kube::Error::Api(status)) if status.message.contains(&format!("'{NAME}'")))
            == frozen
        {
            return Ok(true);
        }
        sleep(Duration::from_millis(200)).await;
    }
    Ok(false)
}
