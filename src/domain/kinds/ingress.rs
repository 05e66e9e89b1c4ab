use std::collections::BTreeSet;

use k8s_openapi::api::networking::v1 as networking;
use serde_json::Value;

use super::{KindInfo, Makes, Spec};

pub const INFO: KindInfo = KindInfo {
    group: "networking.k8s.io",
    version: "v1",
    kind: "Ingress",
    plural: "ingresses",
    short: "ing",
    makes: Makes::LoadBalancer,
    is_optional: false,
    is_recent: false,
    is_custom_resource: false,
    is_cluster_scoped: false,
    has_conditions: false,
    has_classes: true,
    shares_resources: true,
    waits_for: &[],
    read_spec,
};

/// The older way to choose a controller. Where it is set, it wins over `ingressClassName`.
pub const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

/// Marks the IngressClass that serves Ingresses which name none.
pub const DEFAULT_CLASS_ANNOTATION: &str = "ingressclass.kubernetes.io/is-default-class";

#[derive(Clone, Debug, PartialEq)]
pub struct IngressSpec {
    pub class: Option<String>,
    pub backends: Box<[Backend]>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Backend {
    pub service: String,
    /// The port's number or name.
    pub port: String,
}

fn read_spec(spec: &str) -> serde_json::Result<Spec> {
    let spec: networking::IngressSpec = serde_json::from_str(spec)?;
    let paths = spec.rules.into_iter().flatten().filter_map(|rule| rule.http).flat_map(|http| http.paths);
    let backends: BTreeSet<_> = (paths.map(|path| path.backend).chain(spec.default_backend))
        .filter_map(|backend| backend.service)
        .map(|service| {
            let port = service.port.unwrap_or_default();
            let port = port.number.map(|number| number.to_string()).or(port.name).unwrap_or_default();
            Backend { service: service.name, port }
        })
        .collect();
    Ok(Spec::Ingress(IngressSpec { class: spec.ingress_class_name, backends: Box::from_iter(backends) }))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct IngressClass {
    pub controller: String,
    pub is_default: bool,
    pub parameters: Option<ParametersObject>,
}

/// The object that a class names as its parameters.
#[derive(Clone, Debug, PartialEq)]
pub struct ParametersObject {
    pub kind: ParametersKind,
    pub name: String,
    pub spec: Value,
}

/// A cluster-scoped custom resource that an IngressClass can name as its parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ParametersKind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}
