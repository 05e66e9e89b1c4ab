//! All that keeps the cluster's VPCs from being deleted, and what else in EC2 carries the cluster's name.

use std::{collections::BTreeSet, time::Duration};

use super::{INSTANCE, INTERFACE, Search, machines::pool_of};
use crate::{
    domain::{Asset, Check, Proof, ResourceId, TimeMath, Unknown, asset::Role},
    provider::{
        AssetListing,
        aws::{
            api::{Call, Service},
            backends::instance_id,
            find::{BALANCER, CLASSIC, SECURITY_GROUP, TARGET_GROUP, balancers_with},
            owner::{CLUSTER_KEYS, EKS_CLUSTER_TAG, all_cluster_names, cluster_names, is_only_of},
            wire::{self, Tags},
        },
    },
};

/// The CNI attaches an interface just after making it, and itself collects those that are detached for longer.
const TIME_TO_ATTACH: Duration = Duration::from_secs(300);
const BY_ANOTHER_CLUSTER: &str = "another cluster";
const BY_GUARD_DUTY: &str = "you; GuardDuty made it for the VPC";
/// Those that have listings of their own.
const LISTED_TYPES: [&str; 6] = [INSTANCE, INTERFACE, SECURITY_GROUP, "snapshot", "volume", "vpc-endpoint"];

pub(super) async fn list(search: Search<'_>) -> Result<AssetListing, Unknown> {
    let Search { aws, place, inventory, .. } = search;
    let (instances, interfaces, endpoints, tagged) = tokio::join!(
        place.instances(&aws.session),
        place.list_in_vpcs::<wire::InterfacePage>(&aws.session, "DescribeNetworkInterfaces"),
        place.list_in_vpcs::<wire::EndpointPage>(&aws.session, "DescribeVpcEndpoints"),
        tagged_with_name(search),
    );
    let (mut instances, interfaces, mut listing) = (instances?, interfaces?, AssetListing::default());
    instances.retain(|instance| !instance.is_terminated());
    let (endpoints, tagged) = (listing.unless_failed(endpoints), listing.unless_failed(tagged));
    let assets = &mut listing.assets;

    for instance in instances.iter().filter(|instance| pool_of(instance, place).is_none()) {
        assets.push(by_tags(
            search,
            INSTANCE,
            &instance.instance_id,
            &instance.instance_state.name,
            &instance.tag_set,
        ));
    }
    assets.extend(interfaces.iter().map(|it| interface(search, it, &instances)));
    let groups = inventory.security_groups.iter().filter(|group| group.group_name != "default");
    assets.extend(groups.map(|group| security_group(search, group, &interfaces)));
    for classic in &inventory.classics {
        assets.push(Asset::of_others(
            ResourceId::new(CLASSIC, &classic.load_balancer_name),
            "in the VPC",
            Asset::BY_ITS_MAKER,
        ));
    }
    for balancer in &inventory.balancers {
        assets.push(by_tags(
            search,
            BALANCER,
            &balancer.item.load_balancer_arn,
            "in the VPC",
            &balancer.tags,
        ));
    }
    for group in inventory
        .target_groups
        .iter()
        .filter(|it| all_cluster_names(&it.tags).any(|name| place.is_cluster(name)))
    {
        assets.push(by_tags(
            search,
            TARGET_GROUP,
            &group.item.target_group_arn,
            "blocks nothing",
            &group.tags,
        ));
    }
    for endpoint in endpoints.iter().filter(|it| !it.state.eq_ignore_ascii_case("deleted")) {
        assets.push(by_tags(
            search,
            "vpc-endpoint",
            &endpoint.vpc_endpoint_id,
            &endpoint.service_name,
            &endpoint.tag_set,
        ));
    }
    assets.extend(tagged);
    Ok(listing)
}

fn by_tags(search: Search, kind: &str, id: &str, description: &str, tags: &Tags) -> Asset {
    let own = all_cluster_names(tags).find(|name| search.place.is_cluster(name));
    let (name, removed_by) = match (own, all_cluster_names(tags).next()) {
        (Some(own), _) => (Some(own), Asset::BY_INSTALLER),
        (None, Some(other)) => (Some(other), BY_ANOTHER_CLUSTER),
        _ if tags.get("GuardDutyManaged").is_some() => (None, BY_GUARD_DUTY),
        _ => (None, Asset::BY_ITS_MAKER),
    };
    let tagged = name.map(|name| format!("tagged for cluster {name}"));
    let evidence =
        Vec::from_iter([description].into_iter().filter(|it| !it.is_empty()).chain(tagged.as_deref()));
    Asset::of_others(ResourceId::new(kind, id), evidence.join(", "), removed_by)
}

fn interface(search: Search, interface: &wire::Interface, instances: &[wire::Instance]) -> Asset {
    let (id, description) = (&interface.network_interface_id, &interface.description);
    let of_others = |removed_by| Asset::of_others(ResourceId::new(INTERFACE, id), description, removed_by);
    if let Some(instance) = interface.attachment.instance_id.as_ref().filter(|id| !id.is_empty()) {
        let evidence = format!("attached to {instance}");
        return Asset::of_others(ResourceId::new(INTERFACE, id), evidence, "its instance's deletion");
    }
    if let Some(balancer) = description.strip_prefix("ELB ") {
        let is_lingering = is_own_and_gone(search, balancer);
        return Asset { is_changing: is_lingering, ..of_others("AWS, after its load balancer") };
    }
    if description.starts_with("Amazon EKS ") {
        return of_others("EKS, with its cluster");
    }
    unused(search, interface, instances)
        .unwrap_or_else(|| by_tags(search, INTERFACE, id, description, &interface.tag_set))
}

/// `name` is a classic load balancer's, or the end of another's ARN.
fn is_own_and_gone(Search { query, inventory, .. }: Search, name: &str) -> bool {
    let fits = |id: &str| id == name || id.ends_with(&format!(":loadbalancer/{name}"));
    let classics = inventory.classics.iter().map(|it| &it.load_balancer_name);
    let mut listed = classics.chain(inventory.balancers.iter().map(|it| &it.item.load_balancer_arn));
    query.on_record(CLASSIC).chain(query.on_record(BALANCER)).any(fits) && !listed.any(|id| fits(id))
}

/// An interface that the CNI, or EKS's controller for pods' security groups, made and left detached.
fn unused(search: Search, interface: &wire::Interface, instances: &[wire::Instance]) -> Option<Asset> {
    let (Search { place, query, .. }, tags) = (search, &interface.tag_set);
    let is_own_account = interface.owner_id.as_deref().is_none_or(|owner| owner == place.account);
    if interface.status != "available"
        || !is_own_account
        || all_cluster_names(tags).any(|it| !place.is_cluster(it))
    {
        return None;
    }
    let asset = |proof, evidence: &str, role| {
        let resource = ResourceId::new(INTERFACE, &interface.network_interface_id);
        let finding = search.finding(resource, proof, evidence, tags, interface.vpc_id.as_deref());
        Asset::new(finding.exempt_from(&[Check::Protection, Check::Users]), role)
    };
    if matches!(&*interface.description, "aws-k8s-branch-eni" | "aws-k8s-trunk-eni") {
        // EKS keeps detached ones for pods that are starting, and collects them while the cluster lives.
        return is_only_of(tags, place)
            .then(|| asset(Proof::Name, "made for this cluster's pods, and detached", Role::OfControlPlane));
    }
    let instance = interface.description.strip_prefix("aws-K8S-")?;
    let was_node = query.nodes.iter().filter_map(instance_id).any(|node| node == instance);
    let made_at = tags.get("node.k8s.amazonaws.com/createdAt").and_then(|time| time.parse().ok());
    let is_old = made_at.is_some_and(|time| query.cluster.not_before.elapsed_since(time) > TIME_TO_ATTACH);
    let machine = instances.iter().find(|other| other.instance_id == instance);
    if machine.is_some() && !is_old {
        return None;
    }
    if was_node || all_cluster_names(tags).next().is_some() {
        let evidence = format!("this cluster's CNI made it for {instance}, and it is detached");
        return Some(asset(Proof::Name, &evidence, Role::Unused));
    }
    // The CNI tags a cluster's name only if it was given one.
    let is_anothers =
        machine.is_some_and(|it| cluster_names(&it.tag_set).any(|name| !place.is_cluster(name)));
    let evidence = format!("a CNI made it for {instance}, and nothing shows of which cluster");
    (!is_anothers).then(|| asset(Proof::None, &evidence, Role::UnusedByAnyCluster))
}

fn security_group(search: Search, group: &wire::SecurityGroup, interfaces: &[wire::Interface]) -> Asset {
    let (Search { place, inventory, .. }, id, tags) = (search, &group.group_id, &group.tag_set);
    let is_from_eks = tags.get(EKS_CLUSTER_TAG) == Some(place.cluster)
        && group.group_name.starts_with(&format!("eks-cluster-sg-{}-", place.cluster))
        && group.owner_id.as_deref().is_none_or(|owner| owner == place.account);
    if !is_from_eks {
        return by_tags(search, SECURITY_GROUP, id, &group.group_name, tags);
    }
    let (resource, evidence) =
        (ResourceId::new(SECURITY_GROUP, id), format!("EKS made {} for this cluster", group.group_name));
    let mut finding = search.finding(resource, Proof::Name, &evidence, tags, group.vpc_id.as_deref());
    let holders = interfaces.iter().filter(|it| it.group_set.iter().any(|group| group.id == *id));
    finding.check_users(holders.map(|it| ResourceId::new(INTERFACE, &it.network_interface_id)));
    finding.check_users(balancers_with(group, inventory));
    let refers = |other: &&wire::SecurityGroup| {
        let mut rules = other.ip_permissions.iter().chain(&*other.ip_permissions_egress);
        other.group_id != *id && rules.any(|rule| rule.groups.iter().any(|peer| peer.id == *id))
    };
    if let Some(other) = inventory.security_groups.iter().find(refers) {
        finding.obstruct(format!("a rule in {} refers to it", other.group_id));
    }
    Asset::new(finding.exempt_from(&[Check::Protection]), Role::OfControlPlane)
}

/// Subnets, gateways, addresses, launch templates and the like, anywhere in the region.
async fn tagged_with_name(search: Search<'_>) -> Result<Vec<Asset>, Unknown> {
    let own_keys =
        Vec::from_iter(search.place.clusters().map(|name| format!("kubernetes.io/cluster/{name}")));
    let keys = own_keys.iter().map(String::as_str).chain(CLUSTER_KEYS);
    let tags = search
        .api()
        .list::<wire::TagPage>(Call::new(Service::Ec2, "DescribeTags").with_filter("key", keys))
        .await?;
    let is_own =
        |tag: &&wire::ResourceTag| own_keys.contains(&tag.key) || search.place.is_cluster(&tag.value);
    let unlisted = tags.iter().filter(is_own).filter(|tag| !LISTED_TYPES.contains(&&*tag.resource_type));
    let resources =
        BTreeSet::from_iter(unlisted.map(|tag| ResourceId::new(&tag.resource_type, &tag.resource_id)));
    let asset = |resource: ResourceId| {
        let removed_by = if resource.kind == "launch-template" {
            "its maker; it blocks nothing"
        } else {
            Asset::BY_INSTALLER
        };
        Asset::of_others(resource, "tagged with the cluster's name", removed_by)
    };
    Ok(resources.into_iter().map(asset).collect())
}
