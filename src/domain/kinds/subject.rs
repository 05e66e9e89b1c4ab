//! An object of a guarded kind, cut down to what cloudhold decides on.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use kube::api::DynamicObject;

use serde::{Deserialize, Deserializer};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::{
    ObjectRef,
    annotations::{self, Annotations},
    gateway::{self, GatewaySpec},
    ingress::IngressSpec,
    instance::{self, Instance},
    key_filter::{Filtered, KeyFilter},
    service::ServiceSpec,
};
use crate::domain::{Identity, Kind, Release, Spec, names};

/// An object as the API server sends it, less the metadata that is costly to parse.
#[derive(Debug, Deserialize)]
pub struct Manifest {
    metadata: Metadata,
    /// Left as raw JSON, because parsing it into a tree would cost more than all the rest of a review.
    pub spec: Box<RawValue>,
    #[serde(default)]
    status: Option<Status>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    deletion_timestamp: Option<Timestamp>,
    finalizers: Option<Vec<String>>,
    annotations: Option<Annotations>,
    #[serde(deserialize_with = "labels")]
    labels: Filtered,
}

fn labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Filtered, D::Error> {
    deserializer
        .deserialize_option(KeyFilter(|key| key == names::NEEDED_FOR_CLEANUP || instance::reads_label(key)))
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    load_balancer: LoadBalancerStatus,
    /// A custom resource may have anything here.
    conditions: Value,
    #[serde(flatten)]
    rest: serde_json::Map<String, Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct LoadBalancerStatus {
    ingress: Vec<Address>,
}

#[derive(Debug, Deserialize)]
struct Address {
    hostname: Option<String>,
    ip: Option<String>,
}

impl Manifest {
    pub fn has_annotations(&self) -> bool {
        self.metadata.annotations.is_some()
    }
}

/// What cloudhold needs to know of an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub reference: ObjectRef,
    pub resource_version: String,
    pub deleted_at: Option<Timestamp>,
    pub finalizers: Vec<String>,
    annotations: Box<[(String, String)]>,
    pub spec: Spec,
    /// Differs when anything in the spec does, or an annotation that `annotations` leaves out.
    spec_hash: u64,
    /// The host names and addresses in the status, or the id of a provisioned instance.
    pub addresses: Vec<String>,
    pub conditions: Box<[Value]>,
    /// It has the label [`names::NEEDED_FOR_CLEANUP`].
    pub is_needed_for_cleanup: bool,
}

impl Subject {
    pub fn read(kind: Kind, manifest: Manifest) -> serde_json::Result<Self> {
        let Manifest { metadata, spec, status } = manifest;
        let status = status.unwrap_or_default();
        let mut hasher = DefaultHasher::new();
        spec.get().hash(&mut hasher);
        let mut spec = (kind.info().read_spec)(spec.get())?;
        let labels = metadata.labels.unwrap_or_default();
        let published = status.load_balancer.ingress.into_iter();
        let mut addresses = Vec::from_iter(published.flat_map(|it| it.hostname.into_iter().chain(it.ip)));
        match &mut spec {
            Spec::Instance(instance) => {
                instance.complete(status.rest, &labels);
                addresses.extend(instance.address());
            }
            Spec::Gateway(_) => {
                addresses.extend(status.rest.get("addresses").into_iter().flat_map(gateway::addresses))
            }
            Spec::Service(_) | Spec::Ingress(_) => {}
        }
        addresses.shrink_to_fit();
        Ok(Self {
            reference: ObjectRef {
                kind,
                namespace: metadata.namespace.unwrap_or_default(),
                name: metadata.name.unwrap_or_default(),
                uid: metadata.uid.unwrap_or_default(),
            },
            resource_version: metadata.resource_version.unwrap_or_default(),
            deleted_at: metadata.deletion_timestamp,
            finalizers: metadata.finalizers.unwrap_or_default(),
            annotations: metadata.annotations.unwrap_or_default().into_read(&mut hasher),
            spec,
            spec_hash: hasher.finish(),
            addresses,
            conditions: if let Value::Array(list) = status.conditions { list.into() } else { Box::default() },
            is_needed_for_cleanup: labels.get(names::NEEDED_FOR_CLEANUP).is_some_and(|is| is == "true"),
        })
    }

    pub fn from_dynamic(kind: Kind, object: DynamicObject) -> serde_json::Result<Self> {
        let DynamicObject { metadata, mut data, .. } = object;
        let mut take = |field| data.get_mut(field).map(Value::take).unwrap_or_default();
        let manifest = Manifest {
            metadata: Metadata {
                name: metadata.name,
                namespace: metadata.namespace,
                uid: metadata.uid,
                resource_version: metadata.resource_version,
                deletion_timestamp: metadata.deletion_timestamp.map(|time| time.0),
                finalizers: metadata.finalizers,
                annotations: metadata.annotations.map(Annotations::from),
                labels: metadata.labels,
            },
            spec: to_raw_value(&take("spec"))?,
            status: serde_json::from_value(take("status"))?,
        };
        Self::read(kind, manifest)
    }

    pub fn service(&self) -> Option<&ServiceSpec> {
        if let Spec::Service(spec) = &self.spec { Some(spec) } else { None }
    }

    pub fn ingress(&self) -> Option<&IngressSpec> {
        if let Spec::Ingress(spec) = &self.spec { Some(spec) } else { None }
    }

    pub fn gateway(&self) -> Option<&GatewaySpec> {
        if let Spec::Gateway(spec) = &self.spec { Some(spec) } else { None }
    }

    pub fn instance(&self) -> Option<&Instance> {
        if let Spec::Instance(instance) = &self.spec { Some(instance) } else { None }
    }

    pub fn annotations(&self) -> impl Iterator<Item = (&str, &str)> {
        self.annotations.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        debug_assert!(annotations::is_read(key), "{key} is dropped when an object is read");
        self.annotations().find(|(candidate, _)| *candidate == key).map(|(_, value)| value)
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|candidate| candidate == finalizer)
    }

    pub fn is_guarded(&self) -> bool {
        self.has_finalizer(names::FINALIZER)
    }

    pub fn is_terminating(&self) -> bool {
        self.deleted_at.is_some()
    }

    /// Whether the object itself has the opt-out annotation. Its namespace can opt it out too, which is not
    /// checked here.
    pub fn is_annotated_out(&self) -> bool {
        self.annotation(names::IGNORE) == Some("true")
    }

    pub fn foreign_finalizers(&self) -> impl Iterator<Item = &str> {
        self.finalizers.iter().map(String::as_str).filter(|finalizer| *finalizer != names::FINALIZER)
    }

    /// Whether it asks anyone at all for a load balancer, also a controller that no provider knows.
    pub fn asks_for_load_balancer(&self) -> bool {
        !self.is_terminating()
            && match &self.spec {
                Spec::Service(spec) => spec.is_load_balancer(),
                Spec::Ingress(_) | Spec::Gateway(_) => true,
                Spec::Instance(_) => false,
            }
    }

    /// Whether a controller could see a reason to make something new.
    pub fn asks_differently_than(&self, other: &Self) -> bool {
        let theirs = |(key, _): &(&str, &str)| !key.starts_with("cloudhold.dev/");
        self.spec_hash != other.spec_hash
            || !self.annotations().filter(theirs).eq(other.annotations().filter(theirs))
    }

    pub fn previous_identities(&self) -> Vec<Identity> {
        self.annotation(names::PREVIOUS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn release(&self) -> Option<Release> {
        let Release { by, reason } = serde_json::from_str(self.annotation(names::RELEASED)?).ok()?;
        Some(Release::new(&by, &reason))
    }

    pub fn hold_condition(&self) -> Option<&Value> {
        self.conditions.iter().find(|condition| condition["type"] == names::CONDITION)
    }

    /// Whether anything of cloudhold's is on the object that should not stay once it is let go.
    pub fn carries_our_marks(&self) -> bool {
        let has_bookkeeping = names::BOOKKEEPING.iter().any(|key| self.annotation(key).is_some());
        self.is_guarded() || self.hold_condition().is_some() || (has_bookkeeping && !self.is_terminating())
    }
}
