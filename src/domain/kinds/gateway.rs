//! A Gateway of the Gateway API, and its class.

use serde::Deserialize;
use serde_json::Value;

use super::{KindInfo, Makes, Spec};

pub const INFO: KindInfo = KindInfo {
    group: "gateway.networking.k8s.io",
    version: "v1",
    kind: "Gateway",
    plural: "gateways",
    short: "gtw",
    makes: Makes::LoadBalancer,
    is_optional: true,
    is_recent: true,
    is_custom_resource: true,
    is_cluster_scoped: false,
    has_conditions: false,
    has_classes: true,
    shares_resources: false,
    waits_for: &[],
    read_spec,
};

pub const CLASSES: &str = "gatewayclasses";

#[derive(Clone, Debug, PartialEq)]
pub struct GatewaySpec {
    pub class: String,
    /// It is in the Gateway's namespace.
    pub parameters: Option<Box<ParametersRef>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GatewayClass {
    pub controller: String,
    pub parameters: Option<ParametersRef>,
}

/// The object that configures a Gateway, or all Gateways of a class.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ParametersRef {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

fn read_spec(spec: &str) -> serde_json::Result<Spec> {
    let spec: Value = serde_json::from_str(spec)?;
    Ok(Spec::Gateway(GatewaySpec {
        class: spec["gatewayClassName"].as_str().unwrap_or_default().to_owned(),
        parameters: Deserialize::deserialize(&spec["infrastructure"]["parametersRef"])?,
    }))
}

impl GatewayClass {
    pub fn read(spec: &Value) -> Self {
        Self {
            controller: spec["controllerName"].as_str().unwrap_or_default().to_owned(),
            parameters: ParametersRef::deserialize(&spec["parametersRef"]).ok(),
        }
    }
}

/// `listed` is a Gateway's `status.addresses`.
pub fn addresses(listed: &Value) -> impl Iterator<Item = String> {
    listed.as_array().into_iter().flatten().filter_map(|address| Some(address["value"].as_str()?.to_owned()))
}
