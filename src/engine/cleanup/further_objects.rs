//! The objects that a teardown deletes besides those that providers claim.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use kube::api::DynamicObject;

use super::{
    Cleanup,
    gateways::{self, Treatment},
    objects::is_way_to_api_server,
};
use crate::{
    cluster::{
        Cluster, View,
        plain_objects::{CLAIMS, NODE_POOLS, PlainKind, PlainObject},
        storage::VolumeWithClaim,
    },
    domain::{Category, Kind, Makes, Subject, volume::ReclaimPolicy},
    engine::assets::{is_disk, karpenter_objects, profiles},
};

#[derive(Clone, Debug)]
pub struct FurtherObject {
    pub object: PlainObject,
    pub purpose: Purpose,
}

/// Why an object is deleted.
#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    /// A Gateway whose load balancer is a Service's.
    GatewayOfService,
    ClosedSourceGateway,
    /// A ServiceBinding, which keeps its instance from being deprovisioned.
    Binding,
    /// Unless the policy is `Retain`, the data goes with the claim.
    Claim(ReclaimPolicy),
    /// A pod that holds these claims.
    Pod(Vec<String>),
    /// A NodePool or a NodeClaim.
    Machines,
}

/// The objects of one turn are deleted side by side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    BeforeClaimed,
    Claims,
    /// A pod that went before its claim would be replaced by one that holds the claim too.
    Pods,
    /// The controllers may run on these machines, so they go only once all else is confirmed.
    Last,
}

impl FurtherObject {
    pub fn is_among(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.object.uid == self.object.uid && other.purpose == self.purpose)
    }
}

impl Purpose {
    pub fn turn(&self) -> Turn {
        match self {
            Self::GatewayOfService | Self::ClosedSourceGateway | Self::Binding => Turn::BeforeClaimed,
            Self::Claim(_) => Turn::Claims,
            Self::Pod(_) => Turn::Pods,
            Self::Machines => Turn::Last,
        }
    }
}

/// The kinds whose objects an instance of this kind waits for.
fn binding_kinds(kind: Kind) -> impl Iterator<Item = PlainKind> {
    let info = kind.info();
    info.waits_for.iter().map(|plural| PlainKind {
        group: info.group,
        version: info.version,
        kind: "ServiceBinding",
        plural,
    })
}

impl Cleanup<'_> {
    /// A closed-source Gateway whose resources cannot be listed is not deleted, and counts as uncovered.
    pub(super) fn can_see_gateways(&self) -> bool {
        self.assets.failure(Category::Gateways).is_none()
    }

    pub(super) fn is_due(&self, further: &FurtherObject) -> bool {
        further.purpose.turn() != Turn::Last || self.is_draining
    }

    /// Those that are to be deleted now, and are not terminating yet.
    pub(super) fn living_further_objects(&self) -> impl Iterator<Item = &FurtherObject> {
        self.further_objects.iter().filter(|further| self.is_due(further) && !further.object.is_terminating)
    }

    /// The kinds that the teardown policy must keep out, besides the guarded ones.
    pub(super) fn further_kinds(&self) -> Vec<PlainKind> {
        let instances =
            Kind::all_that_make(Makes::ServiceInstance).into_iter().filter(|_| self.instances.are_deleted());
        let asked = [(Category::Volumes, CLAIMS), (Category::Machines, NODE_POOLS)].into_iter();
        let asked = asked.filter(|(category, _)| self.assets.asked.contains(category)).map(|(_, kind)| kind);
        instances.flat_map(binding_kinds).chain(asked).collect()
    }

    /// Includes those that are terminating, and leaves out those that are opted out.
    pub(super) async fn read_further_objects(
        &self,
        cluster: &Cluster,
        view: &View,
    ) -> Result<Vec<FurtherObject>> {
        let mut all = Vec::new();
        for (gateway, treatment) in gateways::unclaimed(&self.engine.providers, view, &self.receipt.known) {
            let purpose = match treatment {
                _ if is_way_to_api_server(cluster, &gateway) => continue,
                Treatment::DeleteBeforeService => Purpose::GatewayOfService,
                Treatment::DeleteAndAwait if self.can_see_gateways() => Purpose::ClosedSourceGateway,
                Treatment::DeleteAndAwait | Treatment::StayWithService | Treatment::Unknown => continue,
            };
            all.push(FurtherObject { object: PlainObject::of(&gateway), purpose });
        }
        all.extend(bindings(cluster, &self.objects_to_delete()).await?);
        if self.assets.asked.contains(&Category::Volumes) {
            all.extend(self.claims_and_pods(cluster, view).await?);
        }
        if self.assets.asked.contains(&Category::Machines) {
            let objects = karpenter_objects(cluster, view).await?.1.into_iter();
            all.extend(objects.map(|object| FurtherObject { object, purpose: Purpose::Machines }));
        }
        all.retain(|further| !further.object.is_opted_out(view));
        Ok(all)
    }

    /// A claim of other storage stays, since nothing could confirm what becomes of that. So does one whose disk is to
    /// stay, since its driver would delete that regardless.
    async fn claims_and_pods(&self, cluster: &Cluster, view: &View) -> Result<Vec<FurtherObject>> {
        let profiles = profiles(&self.engine.providers, &self.receipt.known.clouds);
        let protected = BTreeSet::from_iter(self.assets.entries().flat_map(|entry| &entry.protected_volumes));
        let claim = |VolumeWithClaim { volume, claim }| {
            let stays = volume.opted_out || protected.contains(&volume.name);
            let object = claim.filter(|_| is_disk(&volume, &profiles) && !stays)?;
            Some(FurtherObject { object, purpose: Purpose::Claim(volume.policy) })
        };
        let mut all = Vec::from_iter(cluster.volumes(view).await?.into_iter().filter_map(claim));
        let pods = cluster.pods_that_hold(&Vec::from_iter(all.iter().map(|claim| &claim.object))).await?;
        all.extend(
            pods.into_iter().map(|(object, claims)| FurtherObject { object, purpose: Purpose::Pod(claims) }),
        );
        Ok(all)
    }
}

async fn bindings(cluster: &Cluster, to_delete: &[Arc<Subject>]) -> Result<Vec<FurtherObject>> {
    // Service Catalog's fields, and then those of SAP's operator, whose binding may be in another namespace.
    let instance_of = |binding: &DynamicObject| {
        let spec = &binding.data["spec"];
        let name = spec["instanceRef"]["name"].as_str().or(spec["serviceInstanceName"].as_str())?;
        let namespace = spec["serviceInstanceNamespace"].as_str().filter(|it| !it.is_empty());
        Some(format!("{}/{name}", namespace.or(binding.metadata.namespace.as_deref())?))
    };
    let mut all = Vec::new();
    for kind in BTreeSet::from_iter(to_delete.iter().map(|subject| subject.reference.kind)) {
        let of_kind = to_delete.iter().map(|subject| &subject.reference).filter(|object| object.kind == kind);
        let instances = BTreeSet::from_iter(of_kind.map(|object| object.path()));
        for binding_kind in binding_kinds(kind) {
            let listed = cluster.plain_objects(binding_kind, None, instance_of).await?.into_iter();
            let bound =
                listed.filter(|(_, instance)| instance.as_ref().is_some_and(|it| instances.contains(it)));
            all.extend(bound.map(|(object, _)| FurtherObject { object, purpose: Purpose::Binding }));
        }
    }
    Ok(all)
}
