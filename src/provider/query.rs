//! What the core asks a provider, and what it gets back.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    cluster::View,
    domain::{
        Finding, Node, ObjectRef, Record, Scope, Subject, address,
        kinds::Classes,
        receipt::{Outcome, Receipt},
        volume::Volume,
    },
};

/// A question about one object.
pub struct Query<'a> {
    pub object: &'a ObjectRef,
    /// Unset once the object has vanished.
    pub subject: Option<&'a Subject>,
    pub record: &'a Record,
    pub scope: &'a Scope,
    pub neighbours: &'a dyn Neighbours,
    pub classes: &'a Classes,
    /// The read must start no earlier than this.
    pub not_before: Timestamp,
    /// If set, also find out who else uses each leftover and what protects it, by reads no older than this.
    pub inspect_since: Option<Timestamp>,
}

/// A question about a whole cluster. The fields mean what they do in a [`Query`].
#[derive(Clone, Copy)]
pub struct ClusterQuery<'a> {
    pub scope: &'a Scope,
    pub not_before: Timestamp,
    pub inspect_since: Option<Timestamp>,
    /// Whether the resource with this id is known to be wanted. A listing may leave it out, to save memory.
    pub is_wanted: &'a (dyn Fn(&str) -> bool + Sync),
}

/// A question about one category of a cluster's assets.
#[derive(Clone, Copy)]
pub struct AssetQuery<'a> {
    pub cluster: ClusterQuery<'a>,
    /// All that the cluster is known to have had.
    pub nodes: &'a [Node],
    /// It has the cluster's volumes and Gateways, and what earlier reads found.
    pub receipt: &'a Receipt,
    /// The assets may be deleted, so the checks that take a call for each are needed too.
    pub is_asked: bool,
    /// In the check of life of a sweep: only flags say where the cluster was.
    pub is_by_name: bool,
}

impl<'a> AssetQuery<'a> {
    /// The ids of this kind that were ever seen to be the cluster's.
    pub fn on_record(self, kind: &str) -> impl Iterator<Item = &'a str> {
        self.receipt.attributed().filter(move |line| line.kind == kind).map(|line| &*line.id)
    }

    /// The kinds of what a sweep by name has found so far.
    pub fn kinds_found_by_name(self) -> impl Iterator<Item = &'a str> {
        let lines = self.receipt.resources.iter().filter(move |_| self.is_by_name);
        lines.filter(|line| line.outcome != Outcome::Unattributed).map(|line| &*line.kind)
    }

    /// The handles of the known volumes that `points_at_it` accepts.
    pub fn handles(self, points_at_it: impl Fn(&Volume) -> bool) -> Vec<String> {
        let volumes =
            self.receipt.known.volumes.iter().filter(|it| !it.handle.is_empty() && points_at_it(it));
        volumes.map(|volume| volume.handle.clone()).collect()
    }
}

impl<'a> Query<'a> {
    /// The part that is not about the object, for reading a listing that all objects share.
    pub fn of_cluster(&self) -> ClusterQuery<'a> {
        ClusterQuery {
            scope: self.scope,
            not_before: self.not_before,
            inspect_since: self.inspect_since,
            is_wanted: &|_| false,
        }
    }

    /// The object's addresses that no listing has shown yet.
    pub fn addresses_in_doubt(&self) -> Vec<&'a str> {
        self.record.addresses_in_doubt(self.subject.map_or(&[], |subject| &subject.addresses))
    }

    /// Picks [`Found::listed_addresses`] out of all that a listing has.
    pub fn listed_among<'l>(&self, listed: impl Iterator<Item = &'l str> + Clone) -> Vec<String> {
        let is_listed = |asked: &&str| listed.clone().any(|listed| address::is_same(asked, listed));
        self.addresses_in_doubt().into_iter().filter(is_listed).map(str::to_owned).collect()
    }
}

pub trait Neighbours: Sync {
    /// Other living objects that could want this one's resources.
    fn of(&self, object: &ObjectRef) -> Vec<Arc<Subject>>;
}

impl Neighbours for View {
    fn of(&self, object: &ObjectRef) -> Vec<Arc<Subject>> {
        self.neighbours(object)
    }
}

/// For neighbours that were picked for the one object already.
impl Neighbours for Vec<Arc<Subject>> {
    fn of(&self, _: &ObjectRef) -> Vec<Arc<Subject>> {
        self.clone()
    }
}

pub struct Found {
    pub started_at: Timestamp,
    pub findings: Vec<Finding>,
    /// Those of [`Query::addresses_in_doubt`] that the listing shows, on anyone's resource.
    pub listed_addresses: Vec<String>,
}

pub struct DeleteRequest<'a> {
    pub scope: &'a Scope,
    pub finding: &'a Finding,
    /// Other findings with the same [`super::Provider::shared_write`].
    pub along_with: &'a [&'a Finding],
    /// The query that found it, unless an audit of the whole cluster did.
    pub query: Option<&'a Query<'a>>,
}
