//! The list of providers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Environment, Profile, Provider, aws, azure, baidu, broker, gcp, openstack, sap};
use crate::{cluster::teardown_policy::BalancerAnnotation, domain::kinds::ingress::ParametersKind};

/// Takes each provider's module, which has a `PROFILE` and `Flags`, and its type.
macro_rules! providers {
    ($($module:ident::$provider:ident,)*) => {
        pub static PROFILES: &[&Profile] = &[$(&$module::PROFILE),*];

        #[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
        pub struct ProviderFlags {
            $(
                #[command(flatten)]
                #[serde(flatten)]
                $module: $module::Flags,
            )*
        }

        pub(super) fn build(flags: &ProviderFlags, environment: &Environment) -> Vec<Arc<dyn Provider>> {
            crate::domain::kinds::annotations::also_read(annotation_prefixes());
            vec![$(Arc::new($module::$provider::new(&flags.$module, environment))),*]
        }
    };
}

// Where two that are in use claim an object, the earlier one gets it.
providers! {
    aws::Aws,
    gcp::Gcp,
    azure::Azure,
    baidu::Baidu,
    openstack::OpenStack,
    broker::Broker,
    sap::Sap,
}

pub fn names() -> Vec<&'static str> {
    PROFILES.iter().map(|profile| profile.name).collect()
}

pub fn class_parameters() -> Vec<ParametersKind> {
    PROFILES.iter().flat_map(|profile| profile.class_parameters).copied().collect()
}

pub fn balancer_annotations() -> Vec<BalancerAnnotation> {
    PROFILES.iter().flat_map(|profile| profile.balancer_annotations).copied().collect()
}

fn annotation_prefixes() -> Vec<&'static str> {
    PROFILES.iter().flat_map(|profile| profile.annotation_prefixes).copied().collect()
}

pub fn managed_namespaces() -> impl Iterator<Item = &'static str> {
    PROFILES.iter().flat_map(|profile| profile.managed_namespaces).copied()
}

impl ProviderFlags {
    /// The flags that are set, in camel case.
    pub fn given(&self) -> Vec<String> {
        let flags = serde_json::to_value(self).unwrap_or_default();
        let is_set =
            |value: &Value| value.is_string() || value.as_array().is_some_and(|list| !list.is_empty());
        flags
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| is_set(value))
            .map(|(key, _)| key.clone())
            .collect()
    }

    /// The providers that have a flag set.
    pub fn mentioned(&self) -> Vec<String> {
        let given = self.given();
        let is_mentioned = |name: &&str| given.iter().any(|key| key.starts_with(name));
        names().into_iter().filter(is_mentioned).map(str::to_owned).collect()
    }
}
