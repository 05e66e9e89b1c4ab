//! Whether a name, a tag or an id belongs to this object or to another.

use std::sync::Arc;

use super::{claim, inventory::Tags};
use crate::domain::{
    Identity, Kind, ObjectRef, Proof, Record, Subject, kinds::service::default_load_balancer_name,
};

const MAX_NAME: usize = 65;
pub const CREATED_TAG: &str = "cce-created";

pub struct Owner<'a> {
    pub cluster: &'a str,
    pub object: &'a ObjectRef,
    pub subject: Option<&'a Subject>,
    pub record: &'a Record,
    latest: Option<Identity>,
    names: &'a Names,
    others: &'a [Arc<Subject>],
}

impl<'a> Owner<'a> {
    pub fn new(
        cluster: &'a str,
        names: &'a Names,
        object: &'a ObjectRef,
        subject: Option<&'a Subject>,
        record: &'a Record,
        others: &'a [Arc<Subject>],
    ) -> Self {
        Self { cluster, object, subject, record, latest: subject.and_then(claim::identity), names, others }
    }

    pub fn is_service(&self) -> bool {
        self.names.is_of_service
    }

    pub fn by_uid(&self, name: &str, tags: &Tags) -> Option<(Proof, &'static str)> {
        let uid = &self.object.uid;
        if tags
            .get(CREATED_TAG)
            .and_then(|tag| tag.rsplit_once("/UID/"))
            .is_some_and(|(_, tagged)| tagged == uid)
        {
            Some((Proof::Uid, "tagged with the object's UID"))
        } else {
            (name == default_load_balancer_name(uid)).then_some((Proof::Uid, "named after the object's UID"))
        }
    }

    pub fn by_name(&self, name: &str) -> Option<(Proof, &'static str)> {
        if name.len() == MAX_NAME && self.names.all.iter().any(|full| full.starts_with(name)) {
            Some((Proof::None, "named after the object, but at a length where names are cut and can collide"))
        } else {
            self.names
                .all
                .iter()
                .any(|full| full == name)
                .then_some((Proof::Name, "named after this cluster and the object"))
        }
    }

    /// Whether any of the object's identities, past or present, has this value for the detail.
    pub fn has_said(&self, detail: &str, value: &str) -> bool {
        !value.is_empty()
            && self
                .record
                .identities
                .iter()
                .chain(&self.latest)
                .any(|identity| identity.get(detail) == Some(value))
    }

    /// Whether the user asked to keep `what`. The record does not say which identity was the last, so once
    /// the object has vanished any of them counts.
    pub fn keeps(&self, what: &str) -> bool {
        self.latest
            .as_ref()
            .map_or_else(|| self.has_said(claim::KEEP, what), |latest| latest.get(claim::KEEP) == Some(what))
    }

    /// Whether the controller would take a BLB of this name, which the object does not point at yet.
    pub fn would_adopt(&self, name: Option<&str>) -> bool {
        self.latest.as_ref().is_some_and(|latest| {
            latest.get(claim::BROUGHT_BALANCER).is_none()
                && latest.get(claim::BALANCER_NAME).is_none_or(|custom| name == Some(custom))
        })
    }

    /// Like [`Self::would_adopt`], for an EIP.
    pub fn would_adopt_address(&self, name: &str) -> bool {
        let is_public =
            self.subject.is_some_and(|subject| subject.addresses.is_empty() && !claim::is_internal(subject));
        self.latest.as_ref().filter(|_| is_public).is_some_and(|latest| {
            let custom = latest.get(claim::ADDRESS_NAME).or(latest.get(claim::BALANCER_NAME));
            latest.get(claim::BROUGHT_ADDRESS).is_none() && custom.is_none_or(|custom| custom == name)
        })
    }

    /// Another living object that asks for the resource, or that a controller would give it to by its name.
    pub fn other_user(&self, name: &str, ids: &[&str]) -> Option<&ObjectRef> {
        self.others
            .iter()
            .find(|other| asks_for(other, self.cluster, name, ids))
            .map(|other| &other.reference)
    }
}

pub fn asks_for(other: &Subject, cluster: &str, name: &str, ids: &[&str]) -> bool {
    let Some(identity) = claim::claim(other) else { return false };
    let custom = [claim::BALANCER_NAME, claim::ADDRESS_NAME].map(|detail| identity.get(detail));
    let mut given = names(cluster, &other.reference).into_iter().flat_map(|names| names.all);
    claim::references(other).any(|reference| ids.contains(&reference))
        || custom.contains(&Some(name))
        || given.any(|full| full == name || full.get(..MAX_NAME) == Some(name))
}

/// The names that the controllers have used for an object, less the oldest, which comes from the UID.
pub struct Names {
    all: Vec<String>,
    is_of_service: bool,
}

/// `None` for a kind that no controller on Baidu Cloud serves.
pub fn names(cluster: &str, object: &ObjectRef) -> Option<Names> {
    let path = object.path();
    match object.kind {
        Kind::Service => Some(Names {
            all: vec![format!("CCE/SVC/{cluster}/{path}"), format!("{cluster}/{path}")],
            is_of_service: true,
        }),
        Kind::Ingress => Some(Names { all: vec![format!("{cluster}/ingress/{path}")], is_of_service: false }),
        Kind::Gateway | Kind::CatalogInstance | Kind::SapInstance => None,
    }
}
