//! Which of AWS's controllers takes an object, and which load balancer it makes for it.

use super::Flags;
use crate::{
    cluster::teardown_policy::BalancerAnnotation,
    domain::{
        Identity, Kind, Spec, Subject,
        kinds::{
            Classes,
            ingress::{self, IngressClass, IngressSpec},
            service::{self, ServiceSpec},
        },
    },
    provider::{ClaimRule, Term},
};

pub const CLOUD_CONTROLLER: &str = "cloud-controller-manager";
pub const LOAD_BALANCER_CONTROLLER: &str = "aws-load-balancer-controller";
pub const AUTO_MODE: &str = "eks-auto-mode";

const AUTO_MODE_CLASS: &str = "eks.amazonaws.com/nlb";
const ALB_CONTROLLER: &str = "ingress.k8s.aws/alb";
const AUTO_MODE_CONTROLLER: &str = "eks.amazonaws.com/alb";

const TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-type";
/// With these values, the Load Balancer Controller can take a Service of any type.
pub const TYPE_OF_ANY_SERVICE: BalancerAnnotation = (TYPE, &["external", "nlb-ip"]);
const TARGET_TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type";
const SERVICE_SCHEME: &str = "service.beta.kubernetes.io/aws-load-balancer-scheme";
const INGRESS_SCHEME: &str = "alb.ingress.kubernetes.io/scheme";
const GROUP: &str = "alb.ingress.kubernetes.io/group.name";

/// The detail of a Gateway's identity that says which of the controller's two parts serves it: `alb` or `nlb`.
pub const GATEWAY_TYPE: &str = "gateway";

const GROUP_FINALIZERS: [(&str, &str); 2] =
    [("group.ingress.k8s.aws/", LOAD_BALANCER_CONTROLLER), ("group.ingress.eks.amazonaws.com/", AUTO_MODE)];
const STACK_FINALIZERS: [(&str, &str); 4] = [
    ("service.k8s.aws/resources", LOAD_BALANCER_CONTROLLER),
    ("ingress.k8s.aws/resources", LOAD_BALANCER_CONTROLLER),
    ("service.eks.amazonaws.com/resources", AUTO_MODE),
    ("ingress.eks.amazonaws.com/resources", AUTO_MODE),
];

pub fn claim(flags: &Flags, subject: &Subject, classes: &Classes) -> Option<Identity> {
    match &subject.spec {
        Spec::Service(spec) => claim_service(flags, subject, spec),
        Spec::Ingress(spec) => claim_ingress(flags, subject, spec, classes),
        Spec::Gateway(spec) => of_gateway(&classes.of_gateway(spec)?.controller),
        Spec::Instance(_) => None,
    }
}

/// `name` is a GatewayClass's controller, or a Gateway's finalizer, which has the same text. The VPC Lattice
/// controller's finalizer starts alike.
pub fn gateway_type(name: &str) -> Option<&str> {
    name.strip_prefix("gateway.k8s.aws/").filter(|rest| matches!(*rest, "alb" | "nlb"))
}

fn of_gateway(name: &str) -> Option<Identity> {
    Some(Identity::new(LOAD_BALANCER_CONTROLLER).with(GATEWAY_TYPE, Some(gateway_type(name)?)))
}

pub fn rules(flags: &Flags, kind: Kind, classes: &Classes) -> Vec<ClaimRule> {
    let of_type = |values: &[Option<&str>]| Term::annotation_in(TYPE, values);
    let no_class = || Term::class_in(&[None]);
    match kind {
        Kind::Service => vec![
            vec![Term::class_in(&[Some(AUTO_MODE_CLASS), Some(service_class(flags))])],
            vec![no_class(), of_type(&[Some("nlb-ip")])],
            vec![
                no_class(),
                of_type(&[Some("external")]),
                Term::annotation_in(TARGET_TYPE, &[Some("ip"), Some("instance")]),
            ],
            vec![no_class(), Term::IsLoadBalancer, Term::Not(of_type(&[Some("external")]).into())],
        ],
        Kind::Ingress => {
            let annotated = Some(ingress_class(flags)).filter(|class| !class.is_empty()).unwrap_or("alb");
            let has_valid_group = || Term::AnnotationFits(GROUP, "^[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?$");
            let is_served = |class: &IngressClass| {
                let group = class.parameters.as_ref().and_then(|it| it.spec.pointer("/group/name")?.as_str());
                [ALB_CONTROLLER, AUTO_MODE_CONTROLLER].contains(&&*class.controller)
                    && group.is_none_or(is_group_name)
            };
            vec![
                vec![Term::class_annotation_in(&[Some(annotated)]), has_valid_group()],
                vec![
                    Term::class_annotation_in(&[None]),
                    Term::has_ingress_class(classes, is_served),
                    has_valid_group(),
                ],
            ]
        }
        Kind::Gateway => {
            let served =
                classes.gateway.iter().flatten().filter(|(_, it)| gateway_type(&it.controller).is_some());
            vec![vec![Term::ClassIn(served.map(|(name, _)| Some(name.clone())).collect())]]
        }
        Kind::CatalogInstance | Kind::SapInstance => Vec::new(),
    }
}

fn service_class(flags: &Flags) -> &str {
    flags.aws_load_balancer_class.as_deref().unwrap_or("service.k8s.aws/nlb")
}

fn ingress_class(flags: &Flags) -> &str {
    flags.aws_ingress_class.as_deref().unwrap_or("alb")
}

fn claim_service(flags: &Flags, subject: &Subject, spec: &ServiceSpec) -> Option<Identity> {
    let controller = match (spec.class.as_deref(), subject.annotation(TYPE)) {
        (Some(AUTO_MODE_CLASS), _) => AUTO_MODE,
        (Some(class), _) if class == service_class(flags) => LOAD_BALANCER_CONTROLLER,
        (Some(_), _) => return None,
        // By annotation, the Load Balancer Controller takes a Service of any type.
        (None, Some("nlb-ip")) => LOAD_BALANCER_CONTROLLER,
        (None, Some("external")) if matches!(subject.annotation(TARGET_TYPE), Some("ip" | "instance")) => {
            LOAD_BALANCER_CONTROLLER
        }
        (None, _) => {
            let kind = cloud_controller_kind(subject).filter(|_| spec.is_load_balancer())?;
            return Some(Identity::new(CLOUD_CONTROLLER).with("type", Some(kind)));
        }
    };
    Some(Identity::new(controller).with("scheme", subject.annotation(SERVICE_SCHEME)))
}

/// The only kind of load balancer that the cloud controller manager will look for.
fn cloud_controller_kind(subject: &Subject) -> Option<&'static str> {
    match subject.annotation(TYPE) {
        Some("external" | "nlb-ip") => None,
        Some("nlb") => Some("nlb"),
        _ => Some("classic"),
    }
}

fn claim_ingress(
    flags: &Flags,
    subject: &Subject,
    spec: &IngressSpec,
    classes: &Classes,
) -> Option<Identity> {
    let configured = ingress_class(flags);
    let (controller, parameters) =
        match (subject.annotation(ingress::CLASS_ANNOTATION), classes.of_ingress(spec)) {
            (Some(class), _) if class == configured || configured.is_empty() && class == "alb" => {
                (LOAD_BALANCER_CONTROLLER, None)
            }
            (None, Some(class)) if class.controller == ALB_CONTROLLER => {
                (LOAD_BALANCER_CONTROLLER, class.parameters.as_ref())
            }
            (None, Some(class)) if class.controller == AUTO_MODE_CONTROLLER => {
                (AUTO_MODE, class.parameters.as_ref())
            }
            (None, None) if configured.is_empty() && spec.class.is_none() => (LOAD_BALANCER_CONTROLLER, None),
            _ => return None,
        };
    let parameter = |pointer| parameters?.spec.pointer(pointer)?.as_str();
    let group = parameter("/group/name").or(subject.annotation(GROUP).filter(|_| controller != AUTO_MODE));
    if group.is_some_and(|group| !is_group_name(group)) {
        return None;
    }
    let scheme = parameter("/scheme").or(subject.annotation(INGRESS_SCHEME));
    Some(Identity::new(controller).with("group", group).with("scheme", scheme))
}

/// Whether the controller accepts this as a group's name. The rule also keeps a tenant from naming
/// `other/ingress` as a group.
pub fn is_group_name(name: &str) -> bool {
    let is_edge = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    name.len() <= 63
        && name.starts_with(is_edge)
        && name.ends_with(is_edge)
        && name.chars().all(|character| is_edge(character) || "-.".contains(character))
}

/// The stacks that the controllers' finalizers name.
pub fn traces(subject: &Subject) -> Vec<Identity> {
    subject.foreign_finalizers().filter_map(stack_of).collect()
}

fn stack_of(finalizer: &str) -> Option<Identity> {
    let own = STACK_FINALIZERS.iter().find(|(name, _)| *name == finalizer);
    own.map(|(_, controller)| Identity::new(controller)).or_else(|| of_gateway(finalizer)).or_else(|| {
        GROUP_FINALIZERS.iter().find_map(|(prefix, controller)| {
            Some(Identity::new(controller).with("group", Some(finalizer.strip_prefix(prefix)?)))
        })
    })
}

pub fn is_controller_finalizer(finalizer: &str) -> bool {
    finalizer == service::CONTROLLER_FINALIZER || stack_of(finalizer).is_some()
}

pub fn leak_warning(old: &Subject, new: &Subject, classes: &Classes) -> Option<&'static str> {
    if let Some((old, new)) = old.gateway().zip(new.gateway()) {
        let controller = |spec| classes.of_gateway(spec).map(|class| &class.controller);
        return (controller(old) != controller(new)).then_some(
            "the new class has another controller, so the Load Balancer Controller will leave the old load balancer \
             behind; to avoid that, delete the Gateway and create it again",
        );
    }
    let was_classless = old.service().is_some_and(|spec| spec.is_load_balancer() && spec.class.is_none());
    let old_kind = cloud_controller_kind(old).filter(|_| was_classless)?;
    (cloud_controller_kind(new) != Some(old_kind)).then_some(
        "this edit changes aws-load-balancer-type, so the service controller will not find the old load balancer \
         and will leave it behind",
    )
}
