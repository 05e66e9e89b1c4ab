//! Which objects Baidu's controllers take, and what the user asked of them.

use serde_json::json;

use crate::domain::{
    Identity, Kind, Spec, Subject, Withdrawal,
    kinds::{ingress, service},
};
use crate::provider::{ClaimRule, Term};

pub const SERVICE_CONTROLLER: &str = "cce-service-controller";
pub const INGRESS_CONTROLLER: &str = "cce-ingress-controller";

/// The details of an [`Identity`].
pub const BALANCER_NAME: &str = "blbName";
pub const ADDRESS_NAME: &str = "eipName";
pub const BROUGHT_BALANCER: &str = "broughtBlb";
pub const BROUGHT_ADDRESS: &str = "broughtEip";
/// `blb`, or `all` for the address too.
pub const KEEP: &str = "keep";

/// A controller that, unlike the open-source one, holds Kubernetes' own finalizer.
const WITH_FINALIZER: &str = "service-controller-with-finalizer";

const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

fn annotation<'a>(subject: &'a Subject, name: &str) -> Option<&'a str> {
    let prefix = match subject.spec {
        Spec::Service(_) => "service.beta.kubernetes.io/cce-",
        Spec::Ingress(_) => "kubernetes.io/cce.ingress.",
        Spec::Gateway(_) | Spec::Instance(_) => return None,
    };
    subject.annotation(&format!("{prefix}{name}")).filter(|value| !value.is_empty())
}

pub fn claim(subject: &Subject) -> Option<Identity> {
    let is_claimed = match &subject.spec {
        Spec::Gateway(_) | Spec::Instance(_) => false,
        Spec::Service(spec) => spec.is_load_balancer() && spec.class.is_none(),
        Spec::Ingress(spec) => {
            subject.annotation(ingress::CLASS_ANNOTATION).or(spec.class.as_deref()) == Some("cce")
        }
    };
    is_claimed.then(|| identity(subject)).flatten()
}

pub fn rules(kind: Kind) -> Vec<ClaimRule> {
    match kind {
        Kind::Service => vec![Term::classless_load_balancer()],
        Kind::Ingress => vec![
            vec![Term::class_annotation_in(&[Some("cce")])],
            vec![Term::class_annotation_in(&[None]), Term::class_in(&[Some("cce")])],
        ],
        _ => Vec::new(),
    }
}

/// What the object says, whatever its type or class. The ids that a controller notes are no part of it.
pub fn identity(subject: &Subject) -> Option<Identity> {
    let get = |name| annotation(subject, name);
    // Any value but "false" counts, so that a misspelt "true" does not cost the user a load balancer.
    let keep = |name, what| get(name).filter(|value| !value.eq_ignore_ascii_case("false")).map(|_| what);
    Some(match &subject.spec {
        Spec::Service(spec) => Identity::new(SERVICE_CONTROLLER)
            .with(BALANCER_NAME, get("load-balancer-lb-name"))
            .with(ADDRESS_NAME, get("elastic-ip-name"))
            .with(BROUGHT_BALANCER, get("load-balancer-exist-id"))
            .with(BROUGHT_ADDRESS, spec.requested_address.as_deref())
            .with(KEEP, keep("load-balancer-reserve-lb", "blb")),
        Spec::Ingress(_) => Identity::new(INGRESS_CONTROLLER)
            .with(BALANCER_NAME, get("blb-name"))
            .with(KEEP, keep("keep-iaas-resource", "all")),
        Spec::Gateway(_) | Spec::Instance(_) => return None,
    })
}

/// The BLB ids and the addresses that an object has or asks for.
pub fn references(subject: &Subject) -> impl Iterator<Item = &str> {
    let annotated = [
        "load-balancer-id",
        "load-balancer-exist-id",
        "load-balancer-cce-add-id",
        "load-balancer-cce-add-eip",
        "blb-id",
        "eip",
    ];
    (annotated.into_iter().filter_map(|name| annotation(subject, name)))
        .chain(subject.service().and_then(|spec| spec.requested_address.as_deref()))
        .chain(subject.addresses.iter().map(String::as_str))
        .filter(|reference| !reference.is_empty())
}

pub fn traces(subject: &Subject) -> Vec<Identity> {
    Vec::from_iter(
        subject.has_finalizer(service::CONTROLLER_FINALIZER).then(|| Identity::new(WITH_FINALIZER)),
    )
}

pub fn is_internal(subject: &Subject) -> bool {
    annotation(subject, "load-balancer-internal-vpc") == Some("true")
}

pub fn leak_warning(old: &Subject, new: &Subject) -> Option<&'static str> {
    (old.service().is_some() && !is_internal(old) && is_internal(new) && identity(old)?.get(BROUGHT_ADDRESS).is_none()).then_some(
        "this edit makes the Service internal, so the service controller will not release its EIP and will leave it behind",
    )
}

/// The open-source controller cleans up when a Service vanishes or changes type, and at no other time.
pub fn withdrawal(subject: &Subject) -> Option<Withdrawal> {
    (subject.service().is_some() && subject.foreign_finalizers().next().is_none()).then(|| Withdrawal {
        // The API server refuses source ranges on a ClusterIP Service.
        annotations: vec![(SOURCE_RANGES, None)],
        // `loadBalancerIP` stays: it is all that keeps the controller from releasing the user's EIP.
        spec: Some(json!({"type": "ClusterIP", "loadBalancerSourceRanges": null})),
        // The edit is skipped for a controller that has Kubernetes' finalizer. People strip that finalizer to
        // keep a load balancer, which a change of type would delete.
        unless_on_record: Some(Identity::new(WITH_FINALIZER)),
        // Version 1.0.14 stores a BLB's id only together with the address, and cannot once the type has changed.
        is_too_early: subject.addresses.is_empty(),
    })
}
