//! Infers objects from the names, tags and descriptions in a project.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::{
    OpenStack, Place,
    find::{BALANCER, FLOATING_IP, LISTENER, SECURITY_GROUP, VIP_PORT},
    floating_ips::MAY_BE_KEPT,
    inventory::{Inventory, Item},
    life,
    names::{self, Mention},
    survey,
};
use crate::{
    domain::{
        Finding, Node, Proof, ResourceId, SignsOfLife, Unknown,
        kinds::service::default_load_balancer_name,
        survey::{Regions, Survey},
    },
    provider::{AssetQuery, Cloud, ClusterListing, ClusterProof, ClusterQuery, InferredObject},
};

#[async_trait]
impl Cloud for OpenStack {
    async fn list_cluster(&self, query: ClusterQuery<'_>, _: &[Node]) -> Result<ClusterListing, Unknown> {
        let (cluster, inventory) = (Place::of(query.scope)?.cluster, self.inventory(query).await?.value);
        let mut listing = ClusterListing::default();
        for (kind, item, Mention { cluster: named, object }) in mentions(&inventory) {
            let proof = match named {
                Some(named) if named != cluster => continue,
                Some(_) if kind == FLOATING_IP => {
                    let mut finding =
                        Finding::leftover(ResourceId::new(kind, &item.id), Proof::None, MAY_BE_KEPT);
                    finding.check_ignore_tag(item.is_opted_out().then_some("it"));
                    // One that is attached is found through its load balancer, or is in someone else's use.
                    let is_detached =
                        inventory.floating_ips.iter().any(|it| it.item.id == item.id && it.port_id.is_none());
                    listing.ownerless.extend(is_detached.then_some(finding));
                    continue;
                }
                Some(_) if object.has_uid() => {
                    ClusterProof::Proven(format!("its security group names cluster {cluster}"))
                }
                Some(_) => ClusterProof::ByName,
                None => ClusterProof::Unproven,
            };
            listing.objects.push(InferredObject::new(object, proof));
        }
        Ok(listing)
    }

    async fn signs_of_life(&self, query: AssetQuery<'_>) -> Result<SignsOfLife, Unknown> {
        let place = Place::of(query.cluster.scope)?;
        let (inventory, registered) =
            tokio::join!(self.inventory(query.cluster), life::registered(self.api(place)));
        Ok(life::signs(&inventory?.value, place.cluster, query.nodes, &registered))
    }

    async fn cluster_names(&self, query: ClusterQuery<'_>) -> Result<BTreeSet<String>, Unknown> {
        Ok(cluster_names(&self.inventory(query).await?.value))
    }

    async fn survey_areas(&self, regions: &Regions) -> Result<Vec<String>, Unknown> {
        survey::regions(self, regions).await
    }

    async fn survey(&self, area: &str, _: &Regions) -> Result<Survey, Unknown> {
        survey::run(self, area).await
    }

    fn blocks(&self, kind: &str) -> &'static str {
        match kind {
            BALANCER | VIP_PORT => "deleting the subnet and the network; quota; billed",
            FLOATING_IP => "quota; billed",
            _ => "quota",
        }
    }
}

/// Every resource that names an object, with its kind. A load balancer may name several. One that is named after a
/// UID gets the cluster and the name from the security group of that UID.
pub fn mentions(inventory: &Inventory) -> Vec<(&'static str, &Item, Mention<'_>)> {
    let groups = || {
        inventory
            .security_groups
            .iter()
            .filter_map(|it| Some((SECURITY_GROUP, it, names::in_security_group(it)?)))
    };
    let mut all = Vec::from_iter(groups());
    for item in inventory.balancers.iter().map(|it| &it.item) {
        let tags = item.tags.iter().filter(|tag| tag.starts_with(names::SERVICE_PREFIX));
        for mention in [&item.name].into_iter().chain(tags).filter_map(|name| names::in_name(name)) {
            let has_same_uid = |other: &Mention| {
                other.object.has_uid() && default_load_balancer_name(&other.object.uid) == item.name
            };
            let of_group = mention.cluster.is_none().then(|| groups().map(|(.., it)| it).find(has_same_uid));
            all.push((BALANCER, item, of_group.flatten().unwrap_or(mention)));
        }
    }
    for item in inventory.listeners.iter().map(|it| &it.item) {
        all.extend(item.tags.iter().filter_map(|tag| {
            Some((LISTENER, item, names::in_name(tag).filter(|it| it.cluster.is_some())?))
        }));
    }
    let addresses = inventory.floating_ips.iter().map(|it| &it.item);
    all.extend(addresses.filter_map(|it| Some((FLOATING_IP, it, names::in_floating_ip(&it.description)?))));
    all
}

pub fn cluster_names(inventory: &Inventory) -> BTreeSet<String> {
    mentions(inventory).into_iter().filter_map(|(.., mention)| mention.cluster.map(str::to_owned)).collect()
}
