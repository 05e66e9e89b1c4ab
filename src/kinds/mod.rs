//! The kinds of object that can be guarded, each read into one small [`Subject`].

pub mod ingress;
pub mod instance;
pub mod service;
mod sieve;
mod subject;

use std::fmt;

use kube::api::ApiResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use subject::{Manifest, ObjectRef, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Kind {
    Service,
    Ingress,
    CatalogInstance,
    SapInstance,
}

pub struct KindInfo {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// The shortest name that kubectl cannot mistake.
    pub short: &'static str,
    /// Whether the kind's status has conditions, where a hold can be explained.
    pub has_conditions: bool,
    /// Whether objects with different names can want the same cloud resource.
    pub shares_resources: bool,
    read_spec: fn(&str) -> serde_json::Result<Spec>,
}

/// The fields of a spec that decide what a controller makes.
#[derive(Clone, Debug, PartialEq)]
pub enum Spec {
    Service(service::ServiceSpec),
    Ingress(ingress::IngressSpec),
    Instance(Box<instance::Instance>),
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Service, Self::Ingress, Self::CatalogInstance, Self::SapInstance];

    /// Whether it is a ServiceInstance: a custom resource, whose API may come and go.
    pub fn is_instance(self) -> bool {
        matches!(self, Self::CatalogInstance | Self::SapInstance)
    }

    pub fn info(self) -> &'static KindInfo {
        match self {
            Self::Service => &service::INFO,
            Self::Ingress => &ingress::INFO,
            Self::CatalogInstance => &instance::CATALOG,
            Self::SapInstance => &instance::SAP,
        }
    }

    pub fn from_gvk(group: &str, version: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|candidate| {
            let info = candidate.info();
            (info.group, info.version, info.kind) == (group, version, kind)
        })
    }

    /// Reads a kind as kubectl does: `svc`, `Service`, `ingresses.networking.k8s.io`.
    pub fn from_word(word: &str) -> Option<Self> {
        let (name, group) = word.split_once('.').map_or((word, None), |(name, group)| (name, Some(group)));
        Self::ALL.into_iter().find(|candidate| {
            let info = candidate.info();
            [info.kind, info.plural, info.short].iter().any(|known| known.eq_ignore_ascii_case(name))
                && group.map_or(!candidate.is_instance(), |group| group == info.group)
        })
    }

    pub fn api_resource(self) -> ApiResource {
        let info = self.info();
        let gvk = kube::api::GroupVersionKind::gvk(info.group, info.version, info.kind);
        ApiResource::from_gvk_with_plural(&gvk, info.plural)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.info().kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_spelled_as_for_kubectl() {
        for word in ["svc", "service", "Services"] {
            assert_eq!(Kind::from_word(word), Some(Kind::Service));
        }
        assert_eq!(Kind::from_word("ingress.networking.k8s.io"), Some(Kind::Ingress));
        assert_eq!(Kind::from_word("services.serving.knative.dev"), None);
        assert_eq!(Kind::from_word("serviceinstance"), None, "two kinds have that name");
        for kind in Kind::ALL {
            assert_eq!(Kind::from_word(kind.info().short), Some(kind));
        }
    }
}
