//! Which object is meant, whether or not it still exists.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Kind;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ObjectRef {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// Used when a cloud resource does not reveal its object's UID. It matches no name or tag derived from a real UID.
const UNKNOWN_UID: &str = "?";

impl ObjectRef {
    /// An object that is known only from a cloud resource. `path` is its `namespace/name`, if the resource has that.
    pub fn inferred(kind: Kind, path: Option<&str>) -> Self {
        let (namespace, name) = path.and_then(|path| path.split_once('/')).unwrap_or_default();
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned(), uid: UNKNOWN_UID.into() }
    }

    /// A Service that is known only from its load balancer's default name, which holds most of its UID.
    pub fn from_uid_name(uid_name: &str, path: Option<&str>) -> Self {
        Self {
            uid: uid_name.get(1..).unwrap_or(UNKNOWN_UID).to_owned(),
            ..Self::inferred(Kind::Service, path)
        }
    }

    /// As much as is known of an object that may have been inferred. One with no namespace is a group of objects.
    pub fn known_name(&self) -> Option<String> {
        let is_group = self.namespace.is_empty() && !self.kind.info().is_cluster_scoped;
        let name = || if is_group { format!("{} group {}", self.kind, self.name) } else { self.to_string() };
        (!self.name.is_empty()).then(name)
    }

    pub fn has_uid(&self) -> bool {
        self.uid != UNKNOWN_UID
    }

    /// `namespace/name`, as controllers write it into tags.
    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The arguments that name this object to kubectl and to cloudhold.
    pub fn arguments(&self) -> String {
        let (info, name) = (self.kind.info(), &self.name);
        if info.is_cluster_scoped {
            format!("{}/{name}", info.short)
        } else {
            format!("{}/{name} -n {}", info.short, self.namespace)
        }
    }

    /// The name by which a person can ask for an object that may have been inferred. If only the start of its UID is
    /// known, that is the name of its load balancer.
    fn name_to_ask_by(&self) -> String {
        if self.name.is_empty() {
            super::service::default_load_balancer_name(&self.uid)
        } else {
            self.name.clone()
        }
    }

    /// Whether a person who gave this kind, namespace and name means this object, which may have been inferred.
    pub fn answers_to(&self, named: &Self) -> bool {
        self.kind == named.kind
            && self.name_to_ask_by() == named.name
            && (self.namespace.is_empty() || self.namespace == named.namespace)
    }

    /// The command that deletes what the object left, also while a namesake lives. A name from a cloud's tags that no
    /// object could have is left out, as a person may paste the command into a shell.
    pub fn repair_of_orphan(&self) -> String {
        let word = |text: &str| crate::domain::parse::word(text).unwrap_or_else(|_| "NAME".into());
        let namespace =
            if self.namespace.is_empty() { String::new() } else { format!(" -n {}", word(&self.namespace)) };
        format!(
            "cloudhold repair --orphans {}/{}{namespace}",
            self.kind.info().short,
            word(&self.name_to_ask_by())
        )
    }

    pub fn has_name_of(&self, other: &Self) -> bool {
        (self.kind, &self.namespace, &self.name) == (other.kind, &other.namespace, &other.name)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.kind.info().is_cluster_scoped {
            write!(formatter, "{} {}", self.kind, self.name)
        } else {
            write!(formatter, "{} {}/{}", self.kind, self.namespace, self.name)
        }
    }
}
