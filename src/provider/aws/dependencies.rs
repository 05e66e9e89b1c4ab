//! The objects without which the Load Balancer Controller cannot clean up.

use super::claim::{self, LOAD_BALANCER_CONTROLLER};
use crate::{
    domain::{
        Spec,
        kinds::{
            gateway::{self, GatewaySpec, ParametersRef},
            ingress::{CLASS_ANNOTATION, ParametersObject},
        },
    },
    provider::{Dependency, GuardedObject},
};

const CONFIGURATIONS: &str = "gateway.k8s.aws";
/// It deletes the bindings of every object that it cleans up.
const BINDINGS: &str = "targetgroupbindings.elbv2.k8s.aws";
/// It loads a Gateway's routes and their configurations before it looks whether the Gateway is being deleted.
const GATEWAY_DEFINITIONS: [&str; 12] = [
    "gatewayclasses.gateway.networking.k8s.io",
    "gateways.gateway.networking.k8s.io",
    "grpcroutes.gateway.networking.k8s.io",
    "httproutes.gateway.networking.k8s.io",
    "listenersets.gateway.networking.k8s.io",
    "referencegrants.gateway.networking.k8s.io",
    "tcproutes.gateway.networking.k8s.io",
    "tlsroutes.gateway.networking.k8s.io",
    "udproutes.gateway.networking.k8s.io",
    "listenerruleconfigurations.gateway.k8s.aws",
    "loadbalancerconfigurations.gateway.k8s.aws",
    "targetgroupconfigurations.gateway.k8s.aws",
];

pub fn of(guarded: &GuardedObject) -> Vec<Dependency> {
    let Some(subject) = guarded.subject else { return Vec::new() };
    let mut needed = match &subject.spec {
        Spec::Ingress(spec) if subject.annotation(CLASS_ANNOTATION).is_none() => {
            let parameters = guarded.classes.of_ingress(spec).and_then(|class| class.parameters.as_ref());
            parameters.into_iter().flat_map(of_ingress_parameters).collect()
        }
        Spec::Gateway(spec) => of_gateway(guarded, spec),
        Spec::Ingress(_) | Spec::Service(_) | Spec::Instance(_) => Vec::new(),
    };
    let current = guarded.record.and_then(|record| record.current.clone());
    if current.into_iter().chain(claim::traces(subject)).any(|it| it.controller == LOAD_BALANCER_CONTROLLER) {
        needed.push(Dependency::definition(BINDINGS));
    }
    needed
}

fn of_ingress_parameters(ParametersObject { kind, name, .. }: &ParametersObject) -> [Dependency; 2] {
    [
        Dependency { group: kind.group, resource: kind.plural.into(), namespace: None, name: name.clone() },
        Dependency::definition(&format!("{}.{}", kind.plural, kind.group)),
    ]
}

/// The controller's own finalizer keeps the TargetGroupConfigurations that it needs.
fn of_gateway(guarded: &GuardedObject, spec: &GatewaySpec) -> Vec<Dependency> {
    let class = guarded.classes.of_gateway(spec);
    let Some(class) = class.filter(|class| claim::gateway_type(&class.controller).is_some()) else {
        return Vec::new();
    };
    let configuration = |parameters: &ParametersRef, namespace: Option<&String>| {
        (parameters.kind == "LoadBalancerConfiguration").then(|| Dependency {
            group: CONFIGURATIONS,
            resource: "loadbalancerconfigurations".into(),
            namespace: namespace.cloned(),
            name: parameters.name.clone(),
        })
    };
    let mut needed = Vec::from(GATEWAY_DEFINITIONS.map(Dependency::definition));
    needed.push(Dependency {
        group: gateway::INFO.group,
        resource: gateway::CLASSES.into(),
        namespace: None,
        name: spec.class.clone(),
    });
    needed.extend(class.parameters.as_ref().and_then(|it| configuration(it, it.namespace.as_ref())));
    needed.extend(spec.parameters.as_ref().and_then(|it| configuration(it, Some(&guarded.object.namespace))));
    needed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::chart::{listed_in_condition, set};

    #[test]
    fn the_refusals_see_the_definitions_of_these_groups() {
        let names = GATEWAY_DEFINITIONS.into_iter().chain([BINDINGS]);
        let groups = names.filter_map(|name| Some(name.split_once('.')?.1));
        let of_parameters = crate::provider::class_parameters().into_iter().map(|kind| kind.group);
        assert_eq!(listed_in_condition("is-read-by-a-controller"), set(groups.chain(of_parameters)));
    }
}
