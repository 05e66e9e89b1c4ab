//! What must be remembered of a cluster to find its resources again. A receipt stores it.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::{
    cluster::Node,
    footprint::{Home, Record, Sighting},
    kinds::{Kind, ObjectRef, Subject, service::default_load_balancer_name},
    provider::Identity,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ledger {
    pub clouds: Vec<Home>,
    /// The provider id of every Node that was seen.
    pub nodes: BTreeSet<String>,
    pub objects: Vec<Account>,
    /// Objects that showed another's address, which they lose when that one is deleted.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub republishers: BTreeSet<String>,
}

/// One object. It outlasts the evidence for it, which is deleted before some of the object's resources are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Account {
    pub object: ObjectRef,
    pub provider: String,
    /// Only the cloud tells of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
    /// What shows that such an object was in this cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tie: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub opted_out: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub identities: Vec<Identity>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Sighting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub located: Option<Identity>,
    /// An instance is gone. Its broker's word, or its controller's, may be given only once.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confirmed: bool,
}

fn include<T: PartialEq>(known: &mut Vec<T>, seen: impl IntoIterator<Item = T>) {
    for item in seen {
        if !known.contains(&item) {
            known.push(item);
        }
    }
}

impl Account {
    pub fn new(object: &ObjectRef, provider: &str) -> Self {
        Self {
            object: object.clone(),
            provider: provider.to_owned(),
            inferred: false,
            tie: None,
            opted_out: false,
            identities: Vec::new(),
            addresses: Vec::new(),
            resources: Vec::new(),
            located: None,
            confirmed: false,
        }
    }

    pub fn record(&self, home: &Home, current: Option<Identity>) -> Record {
        Record {
            home: Some(home.clone()),
            current,
            identities: self.identities.clone(),
            addresses: self.addresses.clone(),
            resources: self.resources.clone(),
            located: self.located.clone(),
            ..Record::default()
        }
    }

    pub fn note_identities(&mut self, identities: impl IntoIterator<Item = Identity>) {
        include(&mut self.identities, identities);
    }

    pub fn note_subject(&mut self, subject: &Subject, opted_out: bool) {
        self.note_identities(subject.previous_identities());
        include(&mut self.addresses, subject.addresses.iter().cloned());
        (self.opted_out, self.inferred, self.tie) = (opted_out, false, None);
    }

    pub fn note_record(&mut self, record: &Record) {
        self.note_identities(record.identities.iter().cloned());
        include(&mut self.addresses, record.addresses.iter().cloned());
        let is_new = |new: &&Sighting| self.resources.iter().all(|known| known.resource != new.resource);
        let new = Vec::from_iter(record.resources.iter().filter(is_new).cloned());
        self.resources.extend(new);
        self.located = record.located.clone().or(self.located.take());
    }
}

impl Ledger {
    /// With the addresses of those that exist.
    pub fn note_nodes(&mut self, mut living: Vec<Node>) -> Vec<Node> {
        let ids = BTreeSet::from_iter(
            living.iter().map(|node| node.provider_id.clone()).filter(|id| !id.is_empty()),
        );
        let former =
            self.nodes.difference(&ids).map(|id| Node { provider_id: id.clone(), ..Node::default() });
        living.extend(Vec::from_iter(former));
        self.nodes.extend(ids);
        living
    }

    pub fn account(&mut self, object: &ObjectRef, provider: &str) -> &mut Account {
        let at = self.objects.iter().position(|known| known.object == *object).unwrap_or_else(|| {
            self.objects.push(Account::new(object, provider));
            self.objects.len() - 1
        });
        &mut self.objects[at]
    }
}

/// Finds an object by as much as a cloud tells of it.
pub struct Index<T>(HashMap<(Kind, String), T>);

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Clone> Index<T> {
    pub fn insert(&mut self, object: &ObjectRef, value: T) {
        self.0.insert((object.kind, object.path()), value.clone());
        self.0.insert(key(object), value);
    }

    pub fn get(&self, object: &ObjectRef) -> Option<&T> {
        self.0.get(&key(object))
    }
}

fn key(object: &ObjectRef) -> (Kind, String) {
    (object.kind, if object.has_uid() { default_load_balancer_name(&object.uid) } else { object.path() })
}
