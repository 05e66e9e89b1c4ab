//! Infers objects from the names and tags in a region.

use std::collections::BTreeSet;

use async_trait::async_trait;
use reqwest::Method;

use super::{
    Baidu,
    api::{Api, Call},
    backends::{instance_exists, instance_id},
    find::BALANCER,
    inventory::{Inventory, Tags},
    owner::CREATED_TAG,
};
use crate::{
    domain::{
        Finding, Kind, Node, ObjectRef, Proof, ResourceId, Sign, SignsOfLife, Unknown,
        kinds::service::uid_name_in,
    },
    provider::{
        AssetQuery, Cloud, ClusterListing, ClusterProof, ClusterQuery, InferredObject, http::Failure,
    },
};

#[async_trait]
impl Cloud for Baidu {
    async fn list_cluster(&self, query: ClusterQuery<'_>, _: &[Node]) -> Result<ClusterListing, Unknown> {
        let (region, cluster) = (query.scope.require("region")?, query.scope.require("cluster")?);
        let listing = cluster_listing(&self.inventory(query).await?.value, cluster);
        let names_cluster = listing.objects.iter().any(|inferred| inferred.proof != ClusterProof::Unproven)
            || !listing.ownerless.is_empty();
        self.account.check_by_listing(region, names_cluster)?;
        Ok(listing)
    }

    /// A CCE cluster's scaling groups and control plane are known only to CCE, so its registry stands for them.
    async fn signs_of_life(&self, query: AssetQuery<'_>) -> Result<SignsOfLife, Unknown> {
        let AssetQuery { cluster: query, nodes, .. } = query;
        let (region, cluster) = (query.scope.require("region")?, query.scope.require("cluster")?);
        let (machine, registry) =
            tokio::join!(machine(&self.api, region, nodes), registered(&self.api, region, cluster));
        Ok(SignsOfLife {
            machines: Sign::of_read(machine),
            karpenter_machines: Vec::new(),
            scaling_groups: Sign::Absent,
            control_plane: Sign::Absent,
            registry: registry.map_or_else(Failure::into_sign, Sign::of),
        })
    }

    async fn cluster_names(&self, query: ClusterQuery<'_>) -> Result<BTreeSet<String>, Unknown> {
        let inventory = self.inventory(query).await?.value;
        Ok(inventory.balancers.iter().filter_map(|item| item.made_for()).map(str::to_owned).collect())
    }

    fn blocks(&self, kind: &str) -> &'static str {
        if kind == BALANCER { "deleting the subnet and the VPC; quota; billed" } else { "quota; billed" }
    }
}

async fn machine(api: &Api, region: &str, nodes: &[Node]) -> Result<Option<String>, Unknown> {
    for id in nodes.iter().filter_map(instance_id) {
        if instance_exists(api, region, id).await? {
            return Ok(Some(format!("its instance {id} exists")));
        }
    }
    Ok(None)
}

/// The keyword also matches a part of an id.
async fn registered(api: &Api, region: &str, cluster: &str) -> Result<Option<String>, Failure> {
    let query =
        vec![("keywordType", "clusterID"), ("keyword", cluster), ("pageNo", "1"), ("pageSize", "100")];
    let answer = api
        .call(Method::GET, &Call { query, ..Call::new(region, &["api", "cce", "service", "v2", "clusters"]) })
        .await?;
    let page = &answer["clusterPage"];
    let listed = page["clusterList"].as_array().map_or(&[][..], Vec::as_slice);
    if listed
        .iter()
        .any(|item| item["spec"]["clusterID"] == cluster && item["status"]["clusterPhase"] != "deleted")
    {
        return Ok(Some(format!("CCE has the cluster {cluster}")));
    }
    let incomplete = || Failure::unusable(Unknown::new("CCE's list of clusters is incomplete"));
    (page["totalCount"] == listed.len()).then_some(None).ok_or_else(incomplete)
}

fn cluster_listing(inventory: &Inventory, cluster: &str) -> ClusterListing {
    let mut listing = ClusterListing::default();
    for item in &inventory.balancers {
        let (inferred, made_for) =
            (inferred(item.name.as_deref(), &item.tags, item.made_for(), cluster), item.made_for());
        if inferred.is_none() && made_for == Some(cluster) {
            let evidence = "its description names this cluster, but its name no object";
            listing.ownerless.push(Finding::leftover(
                ResourceId::new(BALANCER, &item.blb_id),
                Proof::None,
                evidence,
            ));
        }
        listing.objects.extend(inferred);
    }
    listing.objects.extend(
        inventory
            .addresses
            .iter()
            .filter_map(|item| inferred(item.name.as_deref(), &item.tags, None, cluster)),
    );
    listing
}

fn inferred(
    name: Option<&str>,
    tags: &Tags,
    made_for: Option<&str>,
    cluster: &str,
) -> Option<InferredObject> {
    let name = name.unwrap_or_default();
    if let Some((maker, uid)) = tags.get(CREATED_TAG).and_then(|tag| tag.rsplit_once("/UID/")) {
        let kind = maker.strip_prefix(cluster)?.strip_prefix('/').and_then(Kind::from_word)?;
        let object = ObjectRef { uid: uid.to_owned(), ..ObjectRef::inferred(kind, None) };
        return Some(InferredObject::new(
            object,
            ClusterProof::Proven(format!("and with cluster {cluster}")),
        ));
    }
    if uid_name_in(name) == Some(name) {
        let proof = match made_for {
            Some(other) if other != cluster => return None,
            Some(_) => ClusterProof::Proven(format!("its description names cluster {cluster}")),
            None => ClusterProof::Unproven,
        };
        return Some(InferredObject::new(ObjectRef::from_uid_name(name, None), proof));
    }
    let rest = name.strip_prefix("CCE/SVC/").unwrap_or(name).strip_prefix(cluster)?.strip_prefix('/')?;
    let (kind, path) = match rest.strip_prefix("ingress/").filter(|path| path.contains('/')) {
        Some(path) => (Kind::Ingress, path),
        None => (Kind::Service, rest),
    };
    Some(InferredObject::new(ObjectRef::inferred(kind, Some(path)), ClusterProof::ByName))
}
