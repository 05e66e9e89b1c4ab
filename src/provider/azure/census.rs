//! The Services that names in the cluster's resource groups tell of.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde_json::Value;

use super::{
    Azure, Place, addresses,
    balancers::{self, FRONTENDS},
    claim, delete, find,
    inventory::Inventory,
    machines::{self, Machines},
    owner::{CLUSTER_TAGS, Owner, stem_of},
    resource::{Resource, group_of},
    security,
};
use crate::{
    cluster::Node,
    kinds::{ObjectRef, service::stem_in},
    provider::{Census, Cloud, Finding, Identity, Lead, Query, Tie, Unknown},
};

#[async_trait]
impl Cloud for Azure {
    async fn census(&self, query: &Query<'_>, nodes: &[Node]) -> Result<Census, Unknown> {
        let place = Place::of(query.scope)?;
        let (_, mut inventory) = self.listings.inventory(&self.api, place, query).await?;
        for parent in inventory.security_groups.iter().chain(&inventory.balancers) {
            find::check_settled(parent, query.record)?;
        }
        let machines = Machines::read(&self.api, place, &inventory, nodes).await?;
        let is_gone = self.environment.cluster.is_none();
        let ties =
            Vec::from_iter(inventory.balancers.iter().map(|it| balancer_tie(it, place, &machines, is_gone)));

        // A Service can put its address in any group, and only that address says which Service it was.
        let own =
            inventory.balancers.iter().zip(&ties).filter(|(_, tie)| matches!(tie, Some(Tie::Proven(_))));
        let frontends = own.flat_map(|(balancer, _)| balancer.list(FRONTENDS));
        let linked = frontends.filter_map(|frontend| frontend.link("publicIPAddress"));
        let is_elsewhere = |id: &String| {
            group_of(id) != Some(place.group) && stem_in(id.rsplit('/').next().unwrap_or_default()).is_some()
        };
        for id in Vec::from_iter(linked.filter(is_elsewhere)) {
            inventory.public_ips.extend(self.api.resource(&id).await?.map(Arc::new));
        }
        let owner = Owner::new(place, query.object, query.record, &[]);
        Ok(Census { leads: leads(&inventory, &ties, &owner), ..Census::default() })
    }

    async fn sign_of_life(&self, query: &Query<'_>, nodes: &[Node]) -> Result<Option<String>, Unknown> {
        let place = Place::of(query.scope)?;
        let (_, inventory) = self.listings.inventory(&self.api, place, query).await?;
        machines::sign_of_life(&self.api, place, &inventory, nodes).await
    }

    fn blocks(&self, kind: &str) -> &'static str {
        match kind {
            balancers::FRONTEND | balancers::PRIVATE_LINK => "deleting its address or subnet; quota; billed",
            addresses::PUBLIC_IP => "quota; billed",
            _ => "quota",
        }
    }

    async fn delete_all(&self, _: &Query<'_>, findings: &[&Finding]) -> Vec<Result<(), Unknown>> {
        delete::delete_all(&self.api, findings).await
    }
}

/// `None` is for another cluster's. Most clusters have the default name, so machines count for more.
fn balancer_tie(balancer: &Value, place: Place, machines: &Machines, cluster_is_gone: bool) -> Option<Tie> {
    let members = machines::members(balancer);
    let nodes = members.iter().filter(|member| machines.is_node(member)).count();
    let proven = |why| Some(Tie::Proven(format!("on {}, {why}", balancer.name())));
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
        _ => Some(Tie::Unproven),
    }
}

/// The first resource that has a name decides whose it is.
fn leads(inventory: &Inventory, balancer_ties: &[Option<Tie>], owner: &Owner) -> Vec<Lead> {
    let mut ties = BTreeMap::new();
    for (balancer, tie) in inventory.balancers.iter().zip(balancer_ties) {
        for child in
            [FRONTENDS, balancers::RULES, balancers::PROBES].into_iter().flat_map(|kind| balancer.list(kind))
        {
            if let Some(stem) = stem_of(&child.name()) {
                ties.entry(stem.to_owned()).or_insert(tie.clone());
            }
        }
    }
    let name_is_contested = inventory.balancers.iter().zip(balancer_ties).any(|(balancer, tie)| {
        machines::is_named_after(balancer, owner.place.cluster) && !matches!(tie, Some(Tie::Proven(_)))
    });
    let is_another_living_cluster = |name: &str| {
        let mut all = inventory.balancers.iter().zip(balancer_ties);
        all.any(|(balancer, tie)| tie.is_none() && machines::is_named_after(balancer, &name.to_lowercase()))
    };
    let mut addresses = BTreeMap::new();
    for ip in &inventory.public_ips {
        let Some(stem) = stem_in(&ip.name()).map(str::to_owned) else { continue };
        ties.entry(stem.clone()).or_insert(match owner.is_of_cluster(ip) {
            Some(true) if !name_is_contested => {
                Some(Tie::Proven("its address is tagged for this cluster".into()))
            }
            Some(false) if ip.tag(CLUSTER_TAGS).is_some_and(is_another_living_cluster) => None,
            _ => Some(Tie::Unproven),
        });
        addresses.insert(stem, ip);
    }
    for rule in inventory.security_groups.iter().flat_map(|group| group.list(security::RULES)) {
        if let Some(stem) = stem_of(&rule.name()) {
            ties.entry(stem.to_owned()).or_insert(Some(Tie::Unproven));
        }
    }
    let lead = |(stem, tie): (String, Option<Tie>)| {
        let ip = addresses.get(&stem);
        let path = ip.and_then(|ip| ip.tag(addresses::SERVICE_TAGS)?.split(',').next()).map(str::trim);
        let identity = ip.map(|ip| {
            Identity::new(claim::CLOUD_CONTROLLER).with(claim::PUBLIC_IP_GROUP, group_of(&ip.id()))
        });
        Some(Lead { object: ObjectRef::from_stem(&stem, path), identity, tie: tie? })
    };
    ties.into_iter().filter_map(lead).collect()
}
