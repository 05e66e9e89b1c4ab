//! Which objects the controllers take, and what the user asked of them.

use crate::{
    domain::{Identity, Kind, Spec, Subject, Withdrawal, kinds::ingress},
    provider::{ClaimRule, Term},
};

pub const SERVICE_CONTROLLER: &str = "openstack-cloud-controller-manager";
pub const INGRESS_CONTROLLER: &str = "octavia-ingress-controller";

/// The details of an [`Identity`].
pub const KEEP_ADDRESS: &str = "keepFloatingIp";
pub const BROUGHT_ADDRESS: &str = "broughtFloatingIp";

const INGRESS_CLASS: &str = "openstack";

/// The controller writes it, and a user may too, in order to join a load balancer.
pub fn balancer_id(subject: &Subject) -> Option<&str> {
    subject.annotation("loadbalancer.openstack.org/load-balancer-id")
}

/// The ingress controller reads only the class annotation.
pub fn claim(subject: &Subject) -> Option<Identity> {
    let is_claimed = match &subject.spec {
        Spec::Service(spec) => spec.is_load_balancer() && spec.class.is_none(),
        Spec::Ingress(_) => subject.annotation(ingress::CLASS_ANNOTATION) == Some(INGRESS_CLASS),
        Spec::Gateway(_) | Spec::Instance(_) => false,
    };
    is_claimed.then(|| identity(subject)).flatten()
}

pub fn rules(kind: Kind) -> Vec<ClaimRule> {
    match kind {
        Kind::Service => vec![Term::classless_load_balancer()],
        Kind::Ingress => vec![vec![Term::class_annotation_in(&[Some(INGRESS_CLASS)])]],
        Kind::Gateway | Kind::CatalogInstance | Kind::SapInstance => Vec::new(),
    }
}

/// What the object says, whatever its type or class.
pub fn identity(subject: &Subject) -> Option<Identity> {
    let (controller, keep, brought) = match &subject.spec {
        Spec::Service(spec) => (
            SERVICE_CONTROLLER,
            "loadbalancer.openstack.org/keep-floatingip",
            spec.requested_address.as_deref(),
        ),
        Spec::Ingress(_) => (
            INGRESS_CONTROLLER,
            "octavia.ingress.kubernetes.io/keep-floatingip",
            subject.annotation("octavia.ingress.kubernetes.io/floatingip"),
        ),
        Spec::Gateway(_) | Spec::Instance(_) => return None,
    };
    // Any value but "false" counts, so that a misspelt "true" does not cost the user an address.
    let keep = subject.annotation(keep).filter(|value| !value.eq_ignore_ascii_case("false")).map(|_| "true");
    Some(
        Identity::new(controller)
            .with(KEEP_ADDRESS, keep)
            .with(BROUGHT_ADDRESS, brought.filter(|it| !it.is_empty())),
    )
}

/// Whether the object asks for a load balancer with one of these ids or addresses.
pub fn asks_for(subject: &Subject, aliases: &[String]) -> bool {
    let Some(identity) = claim(subject).filter(|_| !subject.is_terminating()) else { return false };
    let mut asked = [identity.get(BROUGHT_ADDRESS), balancer_id(subject)].into_iter().flatten();
    asked.any(|asked| aliases.iter().any(|alias| alias == asked))
}

/// The ingress controller has no finalizer, and cleans up when an Ingress vanishes or leaves its class.
pub fn withdrawal(subject: &Subject) -> Option<Withdrawal> {
    Withdrawal::of_ingress_class(subject)
}
