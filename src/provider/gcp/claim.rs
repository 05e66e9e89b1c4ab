//! Which objects Google's controllers take, and which load balancer they make for each.

use super::brought;
use crate::domain::{
    Identity, Kind, Spec, Subject, Withdrawal,
    kinds::{
        ingress::{CLASS_ANNOTATION, IngressSpec},
        service::{self, ServiceSpec},
    },
};
use crate::provider::{ClaimRule, Term};

/// Either the cloud controller manager or ingress-gce. Flags that cloudhold cannot see decide which.
pub const SERVICE_CONTROLLER: &str = "gce-service-controller";
pub const INGRESS_CONTROLLER: &str = "ingress-gce";

pub const INTERNAL: &str = "INTERNAL";
pub const EXTERNAL: &str = "EXTERNAL";

/// An Ingress class that nobody serves.
const WITHDRAWN: &str = "cloudhold-withdrawn";
const GLOBAL_CLASS: &str = "gce";
pub const INGRESS_CLASSES: [&str; 3] = [GLOBAL_CLASS, "gce-internal", "gce-regional-external"];
const EXTERNAL_NEG_CLASS: &str = "networking.gke.io/l4-regional-external";
const EXTERNAL_CLASSES: [&str; 2] = [EXTERNAL_NEG_CLASS, "networking.gke.io/l4-regional-external-legacy"];
const INTERNAL_CLASSES: [&str; 2] =
    ["networking.gke.io/l4-regional-internal", "networking.gke.io/l4-regional-internal-legacy"];

pub const INGRESS_FINALIZER_V2: &str = "networking.gke.io/ingress-finalizer-V2";
pub const INGRESS_FINALIZERS: [&str; 2] = ["networking.gke.io/ingress-finalizer", INGRESS_FINALIZER_V2];
const SERVICE_FINALIZERS: [&str; 6] = [
    service::CONTROLLER_FINALIZER,
    "gke.networking.io/l4-ilb-v1",
    "gke.networking.io/l4-ilb-v2",
    "gke.networking.io/l4-netlb-v1",
    "gke.networking.io/l4-netlb-v2",
    "gke.networking.io/l4-netlb-v3",
];

pub fn claim(subject: &Subject) -> Option<Identity> {
    let identity = match &subject.spec {
        Spec::Gateway(_) | Spec::Instance(_) => return None,
        Spec::Service(spec) => Identity::new(SERVICE_CONTROLLER).with("scheme", Some(scheme(subject, spec)?)),
        Spec::Ingress(spec) => Identity::new(INGRESS_CONTROLLER).with("class", Some(class(subject, spec)?)),
    };
    Some(brought::add_to(identity, subject))
}

pub fn rules(kind: Kind) -> Vec<ClaimRule> {
    match kind {
        Kind::Service => {
            let classes = Vec::from_iter(
                [None].into_iter().chain(EXTERNAL_CLASSES.map(Some)).chain(INTERNAL_CLASSES.map(Some)),
            );
            vec![vec![Term::IsLoadBalancer, Term::class_in(&classes)]]
        }
        Kind::Ingress => vec![
            vec![Term::class_annotation_in(&INGRESS_CLASSES.map(Some))],
            vec![Term::class_annotation_in(&[None, Some("")]), Term::class_in(&[None])],
        ],
        _ => Vec::new(),
    }
}

pub fn is_withdrawn(subject: &Subject) -> bool {
    subject.ingress().is_some() && subject.annotation(CLASS_ANNOTATION) == Some(WITHDRAWN)
}

/// Whether a controller takes the object, or has taken it and not let go.
pub fn is_served(subject: &Subject) -> bool {
    claim(subject).is_some() || has_ingress_finalizer(subject)
}

fn scheme(subject: &Subject, spec: &ServiceSpec) -> Option<&'static str> {
    if !spec.is_load_balancer() {
        return None;
    }
    match spec.class.as_deref() {
        None if is_annotated_internal(subject) => Some(INTERNAL),
        None => Some(EXTERNAL),
        Some(class) if EXTERNAL_CLASSES.contains(&class) => Some(EXTERNAL),
        Some(class) => INTERNAL_CLASSES.contains(&class).then_some(INTERNAL),
    }
}

/// The first key that is there decides, whatever its value.
fn is_annotated_internal(subject: &Subject) -> bool {
    let keys = ["networking.gke.io/load-balancer-type", "cloud.google.com/load-balancer-type"];
    matches!(keys.into_iter().find_map(|key| subject.annotation(key)), Some("Internal" | "internal"))
}

/// ingress-gce reads no IngressClass. The fail-closed webhook repeats this rule.
fn class<'a>(subject: &'a Subject, spec: &IngressSpec) -> Option<&'a str> {
    match subject.annotation(CLASS_ANNOTATION).unwrap_or_default() {
        "" if spec.class.is_none() => Some(GLOBAL_CLASS),
        class => INGRESS_CLASSES.contains(&class).then_some(class),
    }
}

pub fn is_regional(identity: &Identity) -> bool {
    identity.get("class").is_some_and(|class| class != GLOBAL_CLASS)
}

/// Whether the NEG stays until the Service has vanished. The NEG controller ignores a deletion timestamp.
pub fn keeps_neg(subject: &Subject, name: &str) -> bool {
    let is_listed =
        || subject.annotation("cloud.google.com/neg-status").is_some_and(|status| status.contains(name));
    subject.service().is_some_and(|spec| {
        scheme(subject, spec) == Some(EXTERNAL)
            && (spec.class.as_deref() == Some(EXTERNAL_NEG_CLASS) || is_listed())
    })
}

pub fn is_controller_finalizer(finalizer: &str) -> bool {
    SERVICE_FINALIZERS.contains(&finalizer) || INGRESS_FINALIZERS.contains(&finalizer)
}

pub fn has_ingress_finalizer(subject: &Subject) -> bool {
    INGRESS_FINALIZERS.iter().any(|finalizer| subject.has_finalizer(finalizer))
}

/// An Ingress with no class may be another controller's, if ingress-gce does not run. Its addresses are then not
/// Google's.
pub fn is_surely_served(subject: &Subject) -> bool {
    subject.ingress().is_none()
        || has_ingress_finalizer(subject)
        || subject.annotation(CLASS_ANNOTATION).is_some_and(|class| INGRESS_CLASSES.contains(&class))
}

/// A flag can give ingress-gce one more class, for which it uses the same names.
pub fn may_be_served_under_another_class(subject: &Subject) -> bool {
    has_ingress_finalizer(subject) && !subject.is_terminating() && claim(subject).is_none()
}

/// The class is changed only after ingress-gce has removed its finalizer. Under another class, it would clean
/// up the global scope only.
pub fn withdrawal(subject: &Subject) -> Option<Withdrawal> {
    class(subject, subject.ingress()?)?;
    let annotations = vec![(CLASS_ANNOTATION, Some(WITHDRAWN.to_owned()))];
    (!has_ingress_finalizer(subject)).then(|| Withdrawal { annotations, ..Withdrawal::default() })
}

pub fn leak_warning(old: &Subject, new: &Subject) -> Option<&'static str> {
    let ended = claim(old).filter(|_| claim(new).is_none() && !old.is_terminating())?;
    if is_regional(&ended) {
        return Some(
            "under another class ingress-gce cleans up global resources only, and will leave this regional load \
             balancer behind",
        );
    }
    (old.service()?.class.is_none() && is_annotated_internal(old) && !is_annotated_internal(new)).then_some(
        "this edit drops load-balancer-type, so the service controller will look for an external load balancer \
         and may leave parts of the internal one behind",
    )
}

/// A Service of any type can ask for network endpoint groups that no Ingress uses.
pub fn asks_for_standalone_neg(service: &Subject) -> bool {
    !service.is_terminating()
        && service.annotation("cloud.google.com/neg").is_some_and(|asked| asked.contains("exposed_ports"))
}
