//! Which of Azure's controllers takes an object, and where it puts the resources.

use super::{Flags, resource::is_group_name};
use crate::domain::{
    Identity, Kind, Spec, Subject, Withdrawal,
    kinds::{Classes, ingress},
};
use crate::provider::{ClaimRule, Term};

pub const CLOUD_CONTROLLER: &str = "cloud-controller-manager";
pub const GATEWAY_CONTROLLER: &str = "application-gateway-ingress-controller";

/// The details of an [`Identity`].
pub const SCHEME: &str = "scheme";
pub const PUBLIC_IP_GROUP: &str = "publicIpGroup";
pub const PRIVATE_LINK_GROUP: &str = "privateLinkGroup";
pub const GATEWAY: &str = "gateway";

fn annotation<'a>(subject: &'a Subject, name: &str) -> Option<&'a str> {
    subject.annotation(&format!("service.beta.kubernetes.io/azure-{name}"))
}

pub fn claim(flags: &Flags, subject: &Subject, classes: &Classes) -> Option<Identity> {
    match &subject.spec {
        Spec::Gateway(_) | Spec::Instance(_) => None,
        Spec::Service(_) => asks_cloud_controller(subject).then(|| service_identity(subject)),
        Spec::Ingress(spec) => {
            // Nothing in the cluster's API says which gateway the controller writes to.
            let gateway = flags.azure_application_gateway.as_deref()?;
            let annotated = subject.annotation(ingress::CLASS_ANNOTATION).filter(|class| !class.is_empty());
            let class = annotated.or_else(|| Some(&classes.of_ingress(spec)?.controller))?;
            (class == gateway_class(flags))
                .then(|| Identity::new(GATEWAY_CONTROLLER).with(GATEWAY, Some(gateway)))
        }
    }
}

pub fn rules(flags: &Flags, kind: Kind, classes: &Classes) -> Vec<ClaimRule> {
    let own = gateway_class(flags);
    match kind {
        Kind::Service => vec![Term::classless_load_balancer()],
        Kind::Ingress if flags.azure_application_gateway.is_some() && !own.is_empty() => vec![
            vec![Term::class_annotation_in(&[Some(own)])],
            vec![
                Term::class_annotation_in(&[None, Some("")]),
                Term::has_ingress_class(classes, |class| class.controller == own),
            ],
        ],
        _ => Vec::new(),
    }
}

fn gateway_class(flags: &Flags) -> &str {
    flags.azure_ingress_class.as_deref().unwrap_or("azure/application-gateway")
}

fn asks_cloud_controller(subject: &Subject) -> bool {
    subject.service().is_some_and(|spec| spec.is_load_balancer() && spec.class.is_none())
}

fn is_internal(subject: &Subject) -> bool {
    annotation(subject, "load-balancer-internal") == Some("true")
}

/// What the annotations say, whatever the Service's type.
pub fn service_identity(subject: &Subject) -> Identity {
    // An invalid group name is ignored, because nothing can have been made in such a group.
    let group = |name| {
        annotation(subject, name).map(str::trim).filter(|group| is_group_name(group)).map(str::to_lowercase)
    };
    Identity::new(CLOUD_CONTROLLER)
        .with(SCHEME, Some(if is_internal(subject) { "internal" } else { "public" }))
        .with(PUBLIC_IP_GROUP, group("load-balancer-resource-group").as_deref())
        .with(PRIVATE_LINK_GROUP, group("pls-resource-group").as_deref())
}

/// The addresses, and the names of public IPs, that a Service has or asks for.
pub fn references(subject: &Subject) -> impl Iterator<Item = &str> {
    let annotated = ["load-balancer-ipv4", "load-balancer-ipv6", "pip-name", "pip-name-ipv6"];
    (annotated.into_iter().filter_map(|name| annotation(subject, name)))
        .chain(subject.service().and_then(|spec| spec.requested_address.as_deref()))
        .chain(subject.addresses.iter().map(String::as_str))
        .filter(|reference| !reference.is_empty())
}

/// The controller publishes such an address too. It is the user's, and may be anywhere.
pub fn is_additional_address(subject: &Subject, address: &str) -> bool {
    let listed = annotation(subject, "additional-public-ips").unwrap_or_default();
    listed.split(',').any(|additional| super::owner::is_same_address(additional, address))
}

pub fn leak_warning(old: &Subject, new: &Subject) -> Option<&'static str> {
    if !asks_cloud_controller(old) {
        return None;
    }
    let (before, after) = (service_identity(old), service_identity(new));
    let forgets = |group| before.get(group).is_some() && before.get(group) != after.get(group);
    if is_internal(old) && !is_internal(new) && !asks_cloud_controller(new) {
        Some(
            "this edit changes the type and drops azure-load-balancer-internal together, so the service \
             controller may leave the frontend and its private address behind",
        )
    } else if forgets(PUBLIC_IP_GROUP) && !is_internal(old) {
        Some(
            "this edit changes azure-load-balancer-resource-group, so the service controller will not find the \
             old public IP and will leave it behind",
        )
    } else if forgets(PRIVATE_LINK_GROUP) {
        Some(
            "this edit changes azure-pls-resource-group, so the service controller will not find the old \
             private link service and will leave it behind",
        )
    } else {
        None
    }
}

/// The gateway's controller serves an Ingress until it vanishes. It reads the annotation before the spec.
pub fn withdrawal(subject: &Subject) -> Option<Withdrawal> {
    Withdrawal::of_ingress_class(subject)
}
