//! Objects that teardown deletes, and that no finalizer of ours holds.

use std::fmt;

use anyhow::Result;
use kube::{
    ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Preconditions},
};

use super::{Cluster, View, unless_missing};
use crate::domain::{Subject, names};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlainKind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

pub const CLAIMS: PlainKind = PlainKind::core("PersistentVolumeClaim", "persistentvolumeclaims");
pub const VOLUMES: PlainKind = PlainKind::core("PersistentVolume", "persistentvolumes");
pub const PODS: PlainKind = PlainKind::core("Pod", "pods");
pub const NODE_POOLS: PlainKind =
    PlainKind { group: "karpenter.sh", ..PlainKind::core("NodePool", "nodepools") };
pub const NODE_CLAIMS: PlainKind = PlainKind { kind: "NodeClaim", plural: "nodeclaims", ..NODE_POOLS };

#[derive(Clone, Debug)]
pub struct PlainObject {
    pub kind: PlainKind,
    /// Unset if it is cluster-scoped.
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
    resource_version: String,
    pub is_terminating: bool,
    is_annotated_out: bool,
}

impl PlainKind {
    const fn core(kind: &'static str, plural: &'static str) -> Self {
        Self { group: "", version: "v1", kind, plural }
    }

    pub fn api_resource(self) -> ApiResource {
        ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(self.group, self.version, self.kind),
            self.plural,
        )
    }
}

impl PlainObject {
    pub fn read(kind: PlainKind, object: &DynamicObject) -> Self {
        Self {
            kind,
            namespace: object.namespace(),
            name: object.name_any(),
            uid: object.uid().unwrap_or_default(),
            resource_version: object.resource_version().unwrap_or_default(),
            is_terminating: object.metadata.deletion_timestamp.is_some(),
            is_annotated_out: object.annotations().get(names::IGNORE).is_some_and(|value| value == "true"),
        }
    }

    pub fn of(subject: &Subject) -> Self {
        let (object, info) = (&subject.reference, subject.reference.kind.info());
        Self {
            kind: PlainKind {
                group: info.group,
                version: info.version,
                kind: info.kind,
                plural: info.plural,
            },
            namespace: (!info.is_cluster_scoped).then(|| object.namespace.clone()),
            name: object.name.clone(),
            uid: object.uid.clone(),
            resource_version: subject.resource_version.clone(),
            is_terminating: subject.is_terminating(),
            is_annotated_out: subject.is_annotated_out(),
        }
    }

    /// `namespace/name`, or only the name.
    pub fn path(&self) -> String {
        self.namespace
            .as_ref()
            .map_or_else(|| self.name.clone(), |namespace| format!("{namespace}/{}", self.name))
    }

    pub fn is_opted_out(&self, view: &View) -> bool {
        self.is_annotated_out || self.namespace.as_ref().is_some_and(|name| view.is_namespace_opted_out(name))
    }

    pub async fn is_opted_out_now(&self, cluster: &Cluster) -> Result<bool> {
        match &self.namespace {
            Some(namespace) if !self.is_annotated_out => cluster.is_namespace_opted_out(namespace).await,
            _ => Ok(self.is_annotated_out),
        }
    }
}

impl fmt::Display for PlainObject {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.kind.kind, self.path())
    }
}

impl Cluster {
    /// Each object with what `read` takes from it. There are none if the kind's API is not served.
    pub async fn plain_objects<T>(
        &self,
        kind: PlainKind,
        namespace: Option<&str>,
        read: impl Fn(&DynamicObject) -> T,
    ) -> Result<Vec<(PlainObject, T)>> {
        self.list_if_served(&kind.api_resource(), namespace, |it| (PlainObject::read(kind, it), read(it)))
            .await
    }

    /// Deletes the object only if it is still the version that was read, since a later one may have been opted out.
    pub async fn delete_object(&self, object: &PlainObject) -> kube::Result<()> {
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: Some(object.uid.clone()),
            resource_version: Some(object.resource_version.clone()),
        });
        let api = self.dynamic(&object.kind.api_resource(), object.namespace.as_deref());
        unless_missing(api.delete(&object.name, &params).await).map(drop)
    }
}
