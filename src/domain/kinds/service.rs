use serde::Deserialize;

use super::{KindInfo, Makes, Spec};

pub const INFO: KindInfo = KindInfo {
    group: "",
    version: "v1",
    kind: "Service",
    plural: "services",
    short: "svc",
    makes: Makes::LoadBalancer,
    is_optional: false,
    is_recent: false,
    is_custom_resource: false,
    is_cluster_scoped: false,
    has_conditions: true,
    has_classes: false,
    shares_resources: false,
    waits_for: &[],
    read_spec: |spec| serde_json::from_str(spec).map(Spec::Service),
};

/// The finalizer of Kubernetes' own service controller, on every cloud.
pub const CONTROLLER_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ServiceSpec {
    #[serde(rename = "type")]
    service_type: Option<Type>,
    #[serde(rename = "loadBalancerClass")]
    pub class: Option<String>,
    #[serde(rename = "loadBalancerIP")]
    pub requested_address: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
enum Type {
    LoadBalancer,
    #[serde(other)]
    Other,
}

impl ServiceSpec {
    pub fn is_load_balancer(&self) -> bool {
        self.service_type == Some(Type::LoadBalancer)
    }
}

/// The name that Kubernetes' service controller gives a Service's load balancer.
pub fn default_load_balancer_name(uid: &str) -> String {
    std::iter::once('a').chain(uid.chars().filter(|character| *character != '-')).take(32).collect()
}

/// The part of a resource's name that is derived from a Service's UID, as by [`default_load_balancer_name`].
pub fn uid_name_in(name: &str) -> Option<&str> {
    let is_hex = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    name.split('-').find(|part| part.len() == 32 && part.starts_with('a') && part.bytes().all(is_hex))
}
