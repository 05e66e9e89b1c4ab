//! The kinds of object that can be guarded, each read into one small [`Subject`].

pub mod annotations;
mod classes;
pub mod gateway;
pub mod ingress;
pub mod instance;
mod key_filter;
mod object_ref;
pub mod service;
mod subject;

use std::fmt;

pub use annotations::Annotations;
pub use classes::Classes;
use kube::api::ApiResource;
pub use object_ref::ObjectRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use subject::{Manifest, Subject};

/// Declares the variants, their list and their facts together, so that none can be left out.
macro_rules! kinds {
    ($($variant:ident => $info:path,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum Kind {
            $($variant,)*
        }

        impl Kind {
            pub const ALL: [Self; [$(Self::$variant),*].len()] = [$(Self::$variant),*];

            pub fn info(self) -> &'static KindInfo {
                match self {
                    $(Self::$variant => &$info,)*
                }
            }
        }
    };
}

// Footprints and receipts store the variants' names.
kinds! {
    Service => service::INFO,
    Ingress => ingress::INFO,
    CatalogInstance => instance::CATALOG,
    SapInstance => instance::SAP,
    Gateway => gateway::INFO,
}

/// All that cloudhold knows of a kind. Other code asks this, or matches on every [`Kind`].
pub struct KindInfo {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// The shortest name that kubectl cannot mistake.
    pub short: &'static str,
    pub makes: Makes,
    /// Its API may be missing, or come and go while cloudhold runs.
    pub is_optional: bool,
    /// The first release did not know it, and needed no right to list it. So a denial fails only what is about an
    /// object of this kind.
    pub is_recent: bool,
    /// Its status subresource cannot change finalizers or annotations.
    pub is_custom_resource: bool,
    pub is_cluster_scoped: bool,
    /// Whether the kind's status has conditions, where a hold can be explained.
    pub has_conditions: bool,
    /// Whether a class object decides what an object of the kind asks for.
    pub has_classes: bool,
    /// Whether objects with different names can want the same cloud resource.
    pub shares_resources: bool,
    /// Resources of its API group that must be deleted before an object of the kind can go.
    pub waits_for: &'static [&'static str],
    read_spec: fn(&str) -> serde_json::Result<Spec>,
}

/// What a controller creates for an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Makes {
    /// A cloud can list these, so they can be found with no object.
    LoadBalancer,
    /// Only the broker knows of these, and it must be asked about each one separately.
    ServiceInstance,
}

/// The fields of a spec that decide what a controller makes.
#[derive(Clone, Debug, PartialEq)]
pub enum Spec {
    Service(service::ServiceSpec),
    Ingress(ingress::IngressSpec),
    Gateway(gateway::GatewaySpec),
    Instance(Box<instance::Instance>),
}

impl Kind {
    pub fn all_that_make(makes: Makes) -> Vec<Self> {
        Self::ALL.into_iter().filter(|kind| kind.info().makes == makes).collect()
    }

    /// Whether another kind has the same name, so that users must give the API group too.
    pub fn is_ambiguous(self) -> bool {
        Self::ALL.into_iter().any(|other| other != self && other.info().kind == self.info().kind)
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
                && group.map_or(!candidate.is_ambiguous(), |group| group == info.group)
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
