//! The instances that Karpenter made. No scaling group has them, so they outlive the cluster.

use std::time::Duration;

use super::{INSTANCE, Search};
use crate::{
    domain::{Asset, Check, Proof, ResourceId, TimeMath, Unknown, asset::Role},
    provider::{
        AssetListing,
        aws::{
            Place,
            api::{Call, Service},
            backends::instance_id,
            owner::{EKS_CLUSTER_TAG, is_only_of},
            wire::{self, Tags},
        },
    },
};

/// Karpenter itself gives up on a machine that has not become a Node by then.
const TIME_TO_REGISTER: Duration = Duration::from_secs(900);
/// Karpenter wrote the second before version 0.32.
const POOL_KEYS: [&str; 2] = ["karpenter.sh/nodepool", "karpenter.sh/provisioner-name"];
/// A scaling group would replace its instance, and Auto Mode's go with the cluster.
const OTHERS_KEYS: [&str; 3] =
    ["aws:autoscaling:groupName", "aws:ec2:managed-launch", "eks:kubernetes-node-pool-name"];

/// The instance's NodePool, if this cluster's Karpenter made it.
pub fn pool_of<'a>(instance: &'a wire::Instance, place: Place) -> Option<&'a str> {
    let tags = &instance.tag_set;
    let is_karpenters = is_only_of(tags, place) && OTHERS_KEYS.iter().all(|key| tags.get(key).is_none());
    POOL_KEYS.iter().find_map(|key| tags.get(key)).filter(|_| is_karpenters && !instance.is_terminated())
}

pub(super) async fn list(search: Search<'_>) -> Result<AssetListing, Unknown> {
    let Search { aws, place, query, .. } = search;
    let (instances, nodes) = tokio::try_join!(place.instances(&aws.session), aws.environment.nodes())?;
    let (was_on_eks, mut listing) = (was_on_eks(search, &instances), AssetListing::default());
    for instance in &instances {
        let Some(pool) = pool_of(instance, place) else { continue };
        let (id, evidence) =
            (&instance.instance_id, format!("tagged for this cluster, and its NodePool {pool}"));
        let resource = ResourceId::new(INSTANCE, id);
        let finding =
            search.finding(resource, Proof::Name, &evidence, &instance.tag_set, instance.vpc_id.as_deref());
        let mut finding = finding.exempt_from(&[Check::Users]);
        if aws.environment.cluster.is_none() && !instance.is_ending() {
            if !was_on_eks {
                finding.obstruct(
                    "nothing shows that the cluster was on EKS, so its control plane may live elsewhere",
                );
            }
            if instance.tag_set.get(POOL_KEYS[0]).is_none() {
                finding
                    .obstruct("its Provisioner may have been opted out, and cloudhold does not read those");
            }
            if query.is_asked {
                finding.check_protection(is_protected(search, id).await?);
            } else {
                finding = finding.exempt_from(&[Check::Protection]);
            }
        }
        let is_new = instance
            .launch_time
            .is_none_or(|time| query.cluster.not_before.elapsed_since(time) < TIME_TO_REGISTER);
        let is_active = is_new || nodes.iter().filter_map(instance_id).any(|node| node == id);
        let role = Role::Machine { pool: pool.to_owned(), is_active };
        listing.assets.push(Asset { is_changing: instance.is_ending(), ..Asset::new(finding, role) });
    }
    Ok(listing)
}

/// That EKS lacks a cluster proves it gone only if EKS once had it. Only AWS can set a tag that starts with `aws:`.
fn was_on_eks(Search { place, query, inventory, .. }: Search, instances: &[wire::Instance]) -> bool {
    let is_tagged = |tags: &Tags| tags.get(EKS_CLUSTER_TAG) == Some(place.cluster);
    let server = reqwest::Url::parse(&query.receipt.cluster.server).ok();
    server.as_ref().and_then(|url| url.host_str()).is_some_and(|host| host.contains(".eks.amazonaws.com"))
        || instances.iter().any(|instance| is_tagged(&instance.tag_set))
        || inventory.security_groups.iter().any(|group| is_tagged(&group.tag_set))
}

async fn is_protected(search: Search<'_>, id: &str) -> Result<bool, Unknown> {
    let call = Call::new(Service::Ec2, "DescribeInstanceAttribute")
        .with("InstanceId", id)
        .with("Attribute", "disableApiTermination");
    Ok(search
        .api()
        .call::<wire::InstanceAttribute>(&call)
        .await?
        .disable_api_termination
        .value
        .eq_ignore_ascii_case("true"))
}
