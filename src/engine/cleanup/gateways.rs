//! What a teardown does with the Gateways that no provider claims.

use std::sync::Arc;

use crate::{
    cluster::View,
    domain::{Kind, Subject, receipt::KnownCluster},
    engine::assets::{has_closed_source_controller, profiles},
    provider::Providers,
};

/// These controllers run a Gateway inside the cluster, behind a Service. Others of their kind are known by the
/// address that they share with that Service.
const IN_CLUSTER: [&str; 11] = [
    "gateway.envoyproxy.io/gatewayclass-controller",
    "gateway.nginx.org/nginx-gateway-controller",
    "io.cilium/gateway-controller",
    "istio.io/gateway-controller",
    "istio.io/mesh-controller",
    "kgateway.dev/kgateway",
    "konghq.com/gateway-operator",
    "konghq.com/kic-gateway-controller",
    "openshift.io/gateway-controller/v1",
    "projectcontour.io/gateway-controller",
    "traefik.io/gateway-controller",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    /// It goes before its Service, which its controller would otherwise keep trying to make again.
    DeleteBeforeService,
    /// Its Service stays, and might go with it.
    StayWithService,
    /// It is deleted, and the teardown waits for its controller.
    DeleteAndAwait,
    /// It may have a load balancer that cloudhold knows nothing of.
    Unknown,
}

/// Leaves out those that are opted out.
pub fn unclaimed(providers: &Providers, view: &View, known: &KnownCluster) -> Vec<(Arc<Subject>, Treatment)> {
    let (classes, profiles) = (view.classes(), profiles(providers, &known.clouds));
    let mut gateways = view.subjects_of(Kind::Gateway);
    gateways.retain(|gateway| providers.claim(gateway, &classes).is_none() && !view.is_opted_out(gateway));
    gateways.sort_by(|left, right| left.reference.cmp(&right.reference));
    let services = if gateways.is_empty() { Vec::new() } else { view.subjects_of(Kind::Service) };
    let treatment = |gateway: &Subject| {
        let was_covered = |address: &String| {
            known.objects.iter().any(|it| it.object != gateway.reference && it.addresses.contains(address))
        };
        let class = gateway.gateway().and_then(|spec| classes.of_gateway(spec));
        let mut behind =
            services.iter().filter(|it| it.addresses.iter().any(|own| gateway.addresses.contains(own)));
        let is_in_cluster = class.is_some_and(|class| IN_CLUSTER.contains(&&*class.controller))
            || behind.clone().next().is_some()
            || known.republishers.contains(&gateway.reference.to_string())
                && gateway.addresses.iter().all(was_covered);
        if has_closed_source_controller(gateway, view, &profiles) {
            Treatment::DeleteAndAwait
        } else if !is_in_cluster {
            Treatment::Unknown
        } else if behind
            .any(|service| view.is_opted_out(service) || providers.claim(service, &classes).is_none())
        {
            Treatment::StayWithService
        } else {
            Treatment::DeleteBeforeService
        }
    };
    gateways.into_iter().map(|gateway| (gateway.clone(), treatment(&gateway))).collect()
}
