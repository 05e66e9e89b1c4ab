//! Infers Services from the names of the resources in the cluster's resource groups.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use serde_json::Value;

use super::{
    Azure, Place, addresses, assets,
    balancers::{self, FRONTENDS},
    claim, find,
    inventory::Inventory,
    life,
    machines::{self, Machines},
    owner::{CLUSTER_TAGS, is_of_cluster, uid_name_of},
    pools, preflight,
    private_links::PRIVATE_LINK,
    resource::{Resource, group_of},
    security, survey,
};
use crate::{
    cluster::Cluster,
    domain::{
        Category, Identity, Node, ObjectRef, Scope, SignsOfLife, Unknown,
        kinds::service::uid_name_in,
        survey::{Regions, Survey},
    },
    provider::{AssetListing, AssetQuery, Cloud, ClusterListing, ClusterProof, ClusterQuery, InferredObject},
};

#[async_trait]
impl Cloud for Azure {
    async fn list_cluster(&self, query: ClusterQuery<'_>, nodes: &[Node]) -> Result<ClusterListing, Unknown> {
        let place = Place::of(query.scope)?;
        let (_, mut inventory) =
            self.listings.inventory(&self.api, place, Vec::new(), query.not_before).await?;
        inventory.parents().try_for_each(|parent| find::check_succeeded(parent))?;
        let machines = Machines::read(&self.api, place, &inventory, nodes).await?;
        let is_gone = self.environment.cluster.is_none();
        let proofs = Vec::from_iter(
            inventory.balancers.iter().map(|it| balancer_proof(it, place, &machines, is_gone)),
        );

        // A Service can put its address in any group, and only that address says which Service it was.
        let own = inventory
            .balancers
            .iter()
            .zip(&proofs)
            .filter(|(_, proof)| matches!(proof, Some(ClusterProof::Proven(_))));
        let ownerless =
            own.clone().flat_map(|(balancer, _)| pools::unused(balancer, place.cluster)).collect();
        let frontends = own.flat_map(|(balancer, _)| balancer.list(FRONTENDS));
        let linked = frontends.filter_map(|frontend| frontend.link("publicIPAddress"));
        let is_elsewhere = |id: &String| {
            group_of(id) != Some(place.group)
                && uid_name_in(id.rsplit('/').next().unwrap_or_default()).is_some()
        };
        for id in Vec::from_iter(linked.filter(is_elsewhere)) {
            inventory.public_ips.extend(self.api.resource(&id).await?.map(Arc::new));
        }
        Ok(ClusterListing {
            objects: objects(&inventory, &proofs, place),
            ownerless,
            cluster_wide: Vec::new(),
        })
    }

    async fn signs_of_life(&self, query: AssetQuery<'_>) -> Result<SignsOfLife, Unknown> {
        let AssetQuery { cluster: query, nodes, .. } = query;
        let place = Place::of(query.scope)?;
        let (_, inventory) = self.listings.inventory(&self.api, place, Vec::new(), query.not_before).await?;
        life::signs(&self.api, place, &inventory, nodes).await
    }

    async fn list_assets(&self, category: Category, query: AssetQuery<'_>) -> Result<AssetListing, Unknown> {
        assets::list(self, category, query).await
    }

    async fn cluster_names(&self, query: ClusterQuery<'_>) -> Result<BTreeSet<String>, Unknown> {
        let place = Place::of(query.scope)?;
        let (_, inventory) = self.listings.inventory(&self.api, place, Vec::new(), query.not_before).await?;
        let of_balancers = inventory.balancers.iter().filter_map(|it| machines::cluster_name(it));
        let of_addresses =
            inventory.public_ips.iter().filter_map(|ip| ip.tag(CLUSTER_TAGS)).map(str::to_lowercase);
        Ok(of_balancers.chain(of_addresses).collect())
    }

    async fn look_up(&self, cluster: &Cluster) -> Result<Option<Scope>, Unknown> {
        preflight::look_up(self, cluster).await
    }

    async fn survey_areas(&self, _: &Regions) -> Result<Vec<String>, Unknown> {
        survey::subscription(self).map(|subscription| vec![subscription])
    }

    async fn survey(&self, area: &str, regions: &Regions) -> Result<Survey, Unknown> {
        survey::run(self, area, regions).await
    }

    fn blocks(&self, kind: &str) -> &'static str {
        match kind {
            balancers::FRONTEND | PRIVATE_LINK => "deleting its address or subnet; quota; billed",
            addresses::PUBLIC_IP => "quota; billed",
            _ => "quota",
        }
    }
}

/// Whether the load balancer is this cluster's; `None` means that it is another's. Most clusters have the
/// default name, so the machines in its pools count for more than its name.
fn balancer_proof(
    balancer: &Value,
    place: Place,
    machines: &Machines,
    cluster_is_gone: bool,
) -> Option<ClusterProof> {
    let members = machines::members(balancer);
    let nodes = members.iter().filter(|member| machines.is_node(member)).count();
    let proven = |why| Some(ClusterProof::Proven(format!("on {}, {why}", balancer.name())));
    match machines::is_named_after(balancer, place.cluster) {
        is_named if nodes > 0 && (is_named || nodes == members.len()) => {
            proven("which serves this cluster's Nodes")
        }
        true if !members.is_empty() && members.iter().all(|member| machines.is_nodes_address(member)) => {
            proven("which is named after this cluster, and serves its Nodes' addresses")
        }
        // Only the cluster's own group is searched for machines that could still have these addresses.
        true if members.is_empty() || cluster_is_gone && place.balancer_group == place.group => {
            proven("which is named after this cluster")
        }
        false if nodes == 0 && members.iter().any(|member| !machines.is_nodes_address(member)) => None,
        _ => Some(ClusterProof::Unproven),
    }
}

/// Where several resources are named after the same UID, the first decides which cluster the Service was in.
fn objects(
    inventory: &Inventory,
    balancer_proofs: &[Option<ClusterProof>],
    place: Place,
) -> Vec<InferredObject> {
    let mut proofs = BTreeMap::new();
    for (balancer, proof) in inventory.balancers.iter().zip(balancer_proofs) {
        for child in
            [FRONTENDS, balancers::RULES, balancers::PROBES].into_iter().flat_map(|kind| balancer.list(kind))
        {
            if let Some(uid_name) = uid_name_of(&child.name()) {
                proofs.entry(uid_name.to_owned()).or_insert(proof.clone());
            }
        }
    }
    let name_is_contested = inventory.balancers.iter().zip(balancer_proofs).any(|(balancer, proof)| {
        machines::is_named_after(balancer, place.cluster) && !matches!(proof, Some(ClusterProof::Proven(_)))
    });
    let is_another_living_cluster = |name: &str| {
        let mut all = inventory.balancers.iter().zip(balancer_proofs);
        all.any(|(balancer, proof)| {
            proof.is_none() && machines::is_named_after(balancer, &name.to_lowercase())
        })
    };
    let mut addresses = BTreeMap::new();
    for ip in &inventory.public_ips {
        let Some(uid_name) = uid_name_in(&ip.name()).map(str::to_owned) else { continue };
        proofs.entry(uid_name.clone()).or_insert(match is_of_cluster(ip, place) {
            Some(true) if !name_is_contested => {
                Some(ClusterProof::Proven("its address is tagged for this cluster".into()))
            }
            Some(false) if ip.tag(CLUSTER_TAGS).is_some_and(is_another_living_cluster) => None,
            _ => Some(ClusterProof::Unproven),
        });
        addresses.insert(uid_name, ip);
    }
    for rule in inventory.security_groups.iter().flat_map(|group| group.list(security::RULES)) {
        if let Some(uid_name) = uid_name_of(&rule.name()) {
            proofs.entry(uid_name.to_owned()).or_insert(Some(ClusterProof::Unproven));
        }
    }
    let inferred = |(uid_name, proof): (String, Option<ClusterProof>)| {
        let ip = addresses.get(&uid_name);
        let path = ip.and_then(|ip| ip.tag(addresses::SERVICE_TAGS)?.split(',').next()).map(str::trim);
        let identity = ip.map(|ip| {
            Identity::new(claim::CLOUD_CONTROLLER).with(claim::PUBLIC_IP_GROUP, group_of(&ip.id()))
        });
        Some(InferredObject { object: ObjectRef::from_uid_name(&uid_name, path), identity, proof: proof? })
    };
    proofs.into_iter().filter_map(inferred).collect()
}
