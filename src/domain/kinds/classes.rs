//! The classes that decide which controller takes an Ingress or a Gateway.

use std::collections::BTreeMap;

use super::{
    gateway::{GatewayClass, GatewaySpec},
    ingress::{IngressClass, IngressSpec},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Classes {
    pub ingress: BTreeMap<String, IngressClass>,
    /// Unset if they have not been read. Nothing is then known of what a Gateway asks for.
    pub gateway: Option<BTreeMap<String, GatewayClass>>,
}

impl Classes {
    /// The class that an Ingress names, or else the cluster's default.
    pub fn of_ingress(&self, spec: &IngressSpec) -> Option<&IngressClass> {
        match &spec.class {
            Some(name) => self.ingress.get(name),
            None => self.ingress.values().find(|class| class.is_default),
        }
    }

    pub fn of_gateway(&self, spec: &GatewaySpec) -> Option<&GatewayClass> {
        self.gateway.as_ref()?.get(&spec.class)
    }
}
