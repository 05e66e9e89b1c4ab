//! Infers objects from the tags in a VPC. The cluster's tag alone proves nothing: the API server's load
//! balancer and the nodes' security groups have it too.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use async_trait::async_trait;

use super::{
    Aws, Place,
    api::Service,
    assets, claim,
    find::{self, BALANCER, CLASSIC, SECURITY_GROUP, TARGET_GROUP},
    inspect::Inspection,
    inventory::Inventory,
    life,
    owner::{
        SERVICE_NAME_TAG, all_cluster_names, cluster_names, has_cluster_tag, has_stack_cluster_tag,
        is_only_of,
    },
    preflight, rules,
    session::Session,
    survey,
    tags::read_in_batches,
    wire::{self, Tags},
};
use crate::{
    cluster::Cluster,
    domain::{
        Category, Check, Finding, Identity, Kind, Node, ObjectRef, Proof, ResourceId, Scope, SignsOfLife,
        Unknown,
        kinds::service::uid_name_in,
        survey::{Regions, Survey},
    },
    provider::{AssetListing, AssetQuery, Cloud, ClusterListing, ClusterProof, ClusterQuery, InferredObject},
};

#[async_trait]
impl Cloud for Aws {
    async fn list_cluster(&self, query: ClusterQuery<'_>, _: &[Node]) -> Result<ClusterListing, Unknown> {
        let place = Place::of(query.scope)?;
        let inventory = &*self.inventory(query).await?.value;

        let mut objects =
            inferred_services(inventory, &classic_tags(&self.session, place, inventory).await?, place);
        for cluster in place.clusters() {
            objects.extend(tagged(inventory).filter_map(|(_, tags)| inferred_by_name(tags, cluster)));
        }
        let mut cluster_wide = cluster_wide(inventory, place);
        if let Some(since) = query.inspect_since {
            let inspection =
                Inspection { session: &self.session, scope: query.scope, inventory, addresses: &[], since };
            self.inspector.inspect(&inspection, &mut cluster_wide).await?;
        }
        let of_each_name = place.clusters().flat_map(|cluster| {
            [ownerless(inventory, cluster), nlb_security_groups(inventory, cluster)].concat()
        });
        Ok(ClusterListing { objects, ownerless: of_each_name.collect(), cluster_wide })
    }

    async fn signs_of_life(&self, query: AssetQuery<'_>) -> Result<SignsOfLife, Unknown> {
        life::signs(self, query, &self.inventory(query.cluster).await?.value).await
    }

    async fn list_assets(&self, category: Category, query: AssetQuery<'_>) -> Result<AssetListing, Unknown> {
        assets::list(self, category, query).await
    }

    async fn cluster_names(&self, query: ClusterQuery<'_>) -> Result<BTreeSet<String>, Unknown> {
        let (inventory, instances) =
            tokio::try_join!(self.inventory(query), Place::of(query.scope)?.instances(&self.session))?;
        let tags =
            tagged(&inventory.value).map(|(_, tags)| tags).chain(instances.iter().map(|it| &it.tag_set));
        Ok(tags.flat_map(all_cluster_names).map(str::to_owned).collect())
    }

    async fn look_up(&self, cluster: &Cluster) -> Result<Option<Scope>, Unknown> {
        preflight::look_up(self, cluster).await
    }

    async fn survey_areas(&self, regions: &Regions) -> Result<Vec<String>, Unknown> {
        survey::regions(self, regions).await
    }

    async fn survey(&self, area: &str, _: &Regions) -> Result<Survey, Unknown> {
        survey::run(self, area).await
    }

    fn blocks(&self, kind: &str) -> &'static str {
        match kind {
            CLASSIC | BALANCER => "deleting the subnets and the VPC; quota; billed",
            SECURITY_GROUP => "deleting the VPC; quota",
            TARGET_GROUP => "quota",
            _ => "deleting the group that it admits; rule quota",
        }
    }
}

/// The tags of the classic load balancers that are named like a Service's. One that has just gone has no entry.
async fn classic_tags(
    session: &Session,
    place: Place<'_>,
    inventory: &Inventory,
) -> Result<HashMap<String, Tags>, Unknown> {
    let names = inventory.classics.iter().map(|classic| &*classic.load_balancer_name);
    let names = names.filter(|name| uid_name_in(name) == Some(name));
    let mut all = HashMap::new();
    for api in place.apis(session) {
        let names = names.clone().filter(|name| inventory.api_for(name, place, session).role == api.role);
        read_in_batches(api, Service::Classic, &Vec::from_iter(names), |found| all.extend(found)).await?;
    }
    Ok(all)
}

/// The Services that the cloud controller manager made resources for. Where several resources have the same
/// name, the first decides which cluster the Service was in.
fn inferred_services(
    inventory: &Inventory,
    classic_tags: &HashMap<String, Tags>,
    place: Place,
) -> Vec<InferredObject> {
    let mut objects = BTreeMap::new();
    let mut note = |name: &str, path: Option<&str>, tags: &Tags, what: &str, is_whole: bool| {
        let proof = if !is_whole || cluster_names(tags).next().is_none() {
            Some(ClusterProof::Unproven)
        } else if is_only_of(tags, place) {
            Some(ClusterProof::Proven(format!("{what} is tagged for cluster {}", place.cluster)))
        } else {
            cluster_names(tags).any(|name| place.is_cluster(name)).then_some(ClusterProof::Unproven)
        };
        if uid_name_in(name) == Some(name) {
            let inferred =
                proof.map(|proof| InferredObject::new(ObjectRef::from_uid_name(name, path), proof));
            objects.entry(name.to_owned()).or_insert(inferred);
        }
    };
    let nlbs = inventory.balancers.iter().map(|nlb| (&nlb.item.load_balancer_name, &*nlb.tags));
    for (name, tags) in classic_tags.iter().chain(nlbs) {
        let path = tags.get(SERVICE_NAME_TAG);
        note(name, path, tags, "its load balancer", path.is_some());
    }
    for group in &inventory.security_groups {
        if let Some(name) = group.group_name.strip_prefix("k8s-elb-") {
            let path = group.group_description.strip_suffix(')').and_then(|text| text.rsplit_once('('));
            note(name, path.map(|(_, path)| path), &group.tag_set, "its security group", true);
        }
    }
    for group in &inventory.security_groups {
        for name in rules::nlb_names(group) {
            note(name, None, &group.tag_set, "the group that has its rules", true);
        }
    }
    objects.into_values().flatten().collect()
}

fn tagged(inventory: &Inventory) -> impl Iterator<Item = (ResourceId, &Tags)> {
    let balancers = (inventory.balancers.iter())
        .map(|balancer| (ResourceId::new(BALANCER, &balancer.item.load_balancer_arn), &*balancer.tags));
    let target_groups = (inventory.target_groups.iter())
        .map(|group| (ResourceId::new(TARGET_GROUP, &group.item.target_group_arn), &*group.tags));
    let security_groups = (inventory.security_groups.iter())
        .map(|group| (ResourceId::new(SECURITY_GROUP, &group.group_id), &group.tag_set));
    balancers.chain(target_groups).chain(security_groups)
}

/// The tag's prefix, such as `ingress`, and the stack.
fn stack(tags: &Tags) -> Option<(&str, &str)> {
    let (key, stack) = tags.0.iter().find(|(key, _)| key.contains("aws") && key.ends_with("/stack"))?;
    Some((key.split('.').next()?, stack))
}

fn inferred_by_name(tags: &Tags, cluster: &str) -> Option<InferredObject> {
    let named = |kind, path| InferredObject::new(ObjectRef::inferred(kind, Some(path)), ClusterProof::ByName);
    match stack(tags).filter(|_| has_stack_cluster_tag(tags, cluster)) {
        Some(("service", path)) => Some(named(Kind::Service, path)),
        Some(("ingress", group)) if claim::is_group_name(group) => Some(InferredObject {
            identity: Some(Identity::new(claim::LOAD_BALANCER_CONTROLLER).with("group", Some(group))),
            ..named(Kind::Ingress, &format!("/{group}"))
        }),
        Some(("gateway", path)) => Some(named(Kind::Gateway, path)),
        Some(("ingress", path)) => Some(named(Kind::Ingress, path)),
        _ => {
            Some(named(Kind::Service, tags.get(SERVICE_NAME_TAG).filter(|_| has_cluster_tag(tags, cluster))?))
        }
    }
}

/// A target group that a former member left in a living group of Ingresses.
fn ownerless(inventory: &Inventory, cluster: &str) -> Vec<Finding> {
    let mut found = Vec::new();
    for (resource, tags) in tagged(inventory).filter(|(_, tags)| has_stack_cluster_tag(tags, cluster)) {
        let mut finding = match stack(tags) {
            Some(("ingress", group)) if resource.kind == TARGET_GROUP && !group.contains('/') => {
                let listed =
                    inventory.target_groups.iter().find(|it| it.item.target_group_arn == resource.id);
                let evidence = format!("tagged for the group {group}, where no Ingress claims it");
                Finding {
                    used_by: listed.into_iter().flat_map(|it| inventory.balancers_of(&it.item)).collect(),
                    ..Finding::leftover(resource, Proof::None, evidence)
                }
            }
            _ => continue,
        };
        find::spare_if_opted_out(&mut finding, tags);
        found.push(finding);
    }
    found
}

/// The cloud controller manager gives an NLB's security group only the cluster's
/// tag, and a name that can be checked only with the Service's whole UID.
pub fn is_like_an_nlbs(group: &wire::SecurityGroup, cluster: &str) -> bool {
    let is_named_like_one = match Vec::from_iter(group.group_name.split('-'))[..] {
        ["k8s", _, _, hash] => hash.len() == 10 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()),
        _ => false,
    };
    is_named_like_one && has_cluster_tag(&group.tag_set, cluster) && stack(&group.tag_set).is_none()
}

fn nlb_security_groups(inventory: &Inventory, cluster: &str) -> Vec<Finding> {
    let groups = inventory.security_groups.iter().filter(|group| is_like_an_nlbs(group, cluster));
    let finding = |group: &wire::SecurityGroup| {
        let evidence = format!("{} is tagged for this cluster, and named like an NLB's", group.group_name);
        let finding =
            Finding::leftover(ResourceId::new(SECURITY_GROUP, &group.group_id), Proof::None, evidence);
        Finding { used_by: find::balancers_with(group, inventory).collect(), ..finding }
    };
    groups.map(finding).collect()
}

fn cluster_wide(inventory: &Inventory, place: Place) -> Vec<Finding> {
    let mut found = Vec::new();
    for group in &inventory.security_groups {
        let tags = &group.tag_set;
        let cluster = place.clusters().find(|cluster| has_stack_cluster_tag(tags, cluster));
        if let Some(cluster) = cluster.filter(|_| tags.get("elbv2.k8s.aws/resource") == Some("backend-sg")) {
            let resource = ResourceId::new(SECURITY_GROUP, &group.group_id);
            let evidence = format!("tagged as the shared backend group of cluster {cluster}");
            let mut finding = Finding::leftover(resource, Proof::Name, evidence)
                .exempt_from(&[Check::Protection, Check::Backends]);
            finding.check_users(find::balancers_with(group, inventory));
            finding.is_unused = finding.used_by.is_empty();
            find::spare_if_opted_out(&mut finding, tags);
            found.extend(rules::rules_from(&mut finding, inventory));
            found.push(finding);
        } else if is_only_of(tags, place) {
            found.extend(rules::mtu_rules(group));
        }
    }
    found
}
