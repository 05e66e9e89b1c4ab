//! The objects that a region's names and tags tell of.

use async_trait::async_trait;

use super::{
    Baidu,
    backends::{instance_exists, instance_id},
    find::BALANCER,
    inventory::{Inventory, Tags},
    owner::CREATED_TAG,
};
use crate::{
    cluster::Node,
    kinds::{Kind, ObjectRef, service::stem_in},
    provider::{Census, Cloud, Finding, Lead, Proof, Query, ResourceId, Tie, Unknown},
};

#[async_trait]
impl Cloud for Baidu {
    async fn census(&self, query: &Query<'_>, _: &[Node]) -> Result<Census, Unknown> {
        let (region, cluster) = (query.scope.require("region")?, query.scope.require("cluster")?);
        let census = census(&self.inventory(query).await?.value, cluster);
        let names_cluster =
            census.leads.iter().any(|lead| lead.tie != Tie::Unproven) || !census.ownerless.is_empty();
        self.account.check_by_census(region, names_cluster)?;
        Ok(census)
    }

    async fn sign_of_life(&self, query: &Query<'_>, nodes: &[Node]) -> Result<Option<String>, Unknown> {
        let region = query.scope.require("region")?;
        for id in nodes.iter().filter_map(instance_id) {
            if instance_exists(&self.api, region, id).await.map_err(|failure| failure.unknown)? {
                return Ok(Some(format!("its instance {id} exists")));
            }
        }
        Ok(None)
    }

    fn blocks(&self, kind: &str) -> &'static str {
        if kind == BALANCER { "deleting the subnet and the VPC; quota; billed" } else { "quota; billed" }
    }
}

fn census(inventory: &Inventory, cluster: &str) -> Census {
    let mut census = Census::default();
    for item in &inventory.balancers {
        let (lead, made_for) =
            (lead(item.name.as_deref(), &item.tags, item.made_for(), cluster), item.made_for());
        if lead.is_none() && made_for == Some(cluster) {
            let evidence = "its description names this cluster, but its name no object";
            census.ownerless.push(Finding::leftover(
                ResourceId::new(BALANCER, &item.blb_id),
                Proof::None,
                evidence,
            ));
        }
        census.leads.extend(lead);
    }
    census.leads.extend(
        inventory.addresses.iter().filter_map(|item| lead(item.name.as_deref(), &item.tags, None, cluster)),
    );
    census
}

fn lead(name: Option<&str>, tags: &Tags, made_for: Option<&str>, cluster: &str) -> Option<Lead> {
    let name = name.unwrap_or_default();
    if let Some((maker, uid)) = tags.get(CREATED_TAG).and_then(|tag| tag.rsplit_once("/UID/")) {
        let kind = maker.strip_prefix(cluster)?.strip_prefix('/').and_then(Kind::from_word)?;
        let object = ObjectRef { uid: uid.to_owned(), ..ObjectRef::inferred(kind, None) };
        return Some(Lead::new(object, Tie::Proven(format!("and with cluster {cluster}"))));
    }
    if stem_in(name) == Some(name) {
        let tie = match made_for {
            Some(other) if other != cluster => return None,
            Some(_) => Tie::Proven(format!("its description names cluster {cluster}")),
            None => Tie::Unproven,
        };
        return Some(Lead::new(ObjectRef::from_stem(name, None), tie));
    }
    let rest = name.strip_prefix("CCE/SVC/").unwrap_or(name).strip_prefix(cluster)?.strip_prefix('/')?;
    let (kind, path) = match rest.strip_prefix("ingress/").filter(|path| path.contains('/')) {
        Some(path) => (Kind::Ingress, path),
        None => (Kind::Service, rest),
    };
    Some(Lead::new(ObjectRef::inferred(kind, Some(path)), Tie::ByName))
}
