//! What a provider states about itself and its controllers. The core knows these names only from here.

use std::time::Duration;

use crate::{
    cluster::teardown_policy::BalancerAnnotation,
    domain::{
        Category, Kind, ObjectRef, Pace, Record, Subject,
        kinds::{Classes, ingress::ParametersKind},
    },
};

pub struct Profile {
    /// As in `--provider`, Footprints and receipts.
    pub name: &'static str,
    pub pace: Pace,
    /// The kinds whose resources it can find. It is never asked about another.
    pub kinds: &'static [Kind],
    pub detection: Detection,
    /// The Deployments and DaemonSets that its controllers usually run as.
    pub workloads: &'static [NeededObject],
    /// ClusterRoles, with bindings of the same names, that cloudhold needs only with this provider.
    pub cluster_roles: &'static [NeededObject],
    /// The kinds of IngressClass parameters that [`super::Provider::claim`] reads.
    pub class_parameters: &'static [ParametersKind],
    /// How the keys of the annotations that it reads start, unless they are among those that are always kept.
    pub annotation_prefixes: &'static [&'static str],
    pub balancer_annotations: &'static [BalancerAnnotation],
    /// Where the cloud's own add-ons run. It may deny all other writes there, also the removal of our finalizer.
    pub managed_namespaces: &'static [&'static str],
    /// If one of these variables is set, a scan that is given no provider takes this one.
    pub account_variables: &'static [&'static str],
    /// The categories that [`super::Cloud::list_assets`] can list.
    pub assets: &'static [Category],
    /// The drivers whose PersistentVolumes are its disks.
    pub disk_drivers: &'static [&'static str],
    /// Whether a GatewayClass of this name and controller has its load balancers built by the cloud's own
    /// closed-source controller. That may build anew what a foreign finalizer keeps, so such Gateways are not held.
    pub is_closed_source_class: fn(&str, &str) -> bool,
    /// What else in the cluster must stay until one object is cleaned up.
    pub dependencies: fn(&GuardedObject) -> Vec<Dependency>,
}

/// How to tell that a provider is in use, when `--provider` does not say.
#[derive(Clone, Copy)]
pub enum Detection {
    /// A Node's provider id starts with this.
    Nodes(&'static str),
    /// The API of this optional kind is served.
    Api(Kind),
}

/// An object that is needed to clean up after these controllers, as an [`crate::domain::Identity`] names them.
pub struct NeededObject {
    pub name: &'static str,
    pub controllers: &'static [&'static str],
}

/// An object whose cleanup is still to come.
pub struct GuardedObject<'a> {
    pub object: &'a ObjectRef,
    pub subject: Option<&'a Subject>,
    /// Unset until the loop has written it.
    pub record: Option<&'a Record>,
    pub classes: &'a Classes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dependency {
    pub group: &'static str,
    pub resource: String,
    /// Unset if it is cluster-scoped.
    pub namespace: Option<String>,
    pub name: String,
}

impl Profile {
    /// A cloud whose controllers serve Services and Ingresses, and that needs nothing else of the core.
    pub const fn of_cloud(name: &'static str, node_prefix: &'static str, settle: Duration) -> Self {
        Self {
            name,
            pace: Pace::of_cloud(settle),
            kinds: &[Kind::Service, Kind::Ingress],
            detection: Detection::Nodes(node_prefix),
            workloads: &[],
            cluster_roles: &[],
            class_parameters: &[],
            annotation_prefixes: &[],
            balancer_annotations: &[],
            managed_namespaces: &[],
            account_variables: &[],
            assets: &[],
            disk_drivers: &[],
            is_closed_source_class: |_, _| false,
            dependencies: |_| Vec::new(),
        }
    }
}

impl GuardedObject<'_> {
    /// A detail of the location that its provider recorded.
    pub fn located(&self, key: &str) -> Option<&str> {
        self.record?.located.as_ref()?.get(key)
    }
}

impl Dependency {
    /// A CustomResourceDefinition.
    pub fn definition(name: &str) -> Self {
        let resource = "customresourcedefinitions".into();
        Self { group: "apiextensions.k8s.io", resource, namespace: None, name: name.into() }
    }

    /// `path` is `namespace/name`.
    pub fn secret(path: &str) -> Option<Self> {
        let (namespace, name) = path.split_once('/')?;
        Some(Self {
            group: "",
            resource: "secrets".into(),
            namespace: Some(namespace.into()),
            name: name.into(),
        })
    }

    pub fn as_secret(&self) -> Option<(&str, &str)> {
        let is_secret = (self.group, &*self.resource) == ("", "secrets");
        Some((self.namespace.as_deref().filter(|_| is_secret)?, &self.name))
    }
}
