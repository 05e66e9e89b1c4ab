//! What shows that a cluster lives, also while it has no instances.

use super::{
    Aws, Place,
    api::{Api, Call, Service},
    assets::machines::pool_of,
    backends::instance_id,
    inventory::Inventory,
    owner::cluster_names,
    wire::{self, Tags, Wrapped},
};
use crate::domain::{KarpenterMachine, Node, Sign, SignsOfLife, Unknown};

/// EKS describes the interfaces of a control plane with this and the cluster's name.
const CONTROL_PLANE: &str = "Amazon EKS ";

pub async fn signs(
    aws: &Aws,
    place: Place<'_>,
    inventory: &Inventory,
    nodes: &[Node],
) -> Result<SignsOfLife, Unknown> {
    let (session, api) = (&aws.session, aws.session.api(place.region));
    let interfaces = place.list_in_vpcs::<wire::InterfacePage>(session, "DescribeNetworkInterfaces");
    let (instances, interfaces, scaling_groups, registry) =
        tokio::join!(place.instances(session), interfaces, scaling_group(api, place), registry(api, place));
    let (instances, interfaces) = (instances?, interfaces?);

    let is_tagged = |tags: &Tags| cluster_names(tags).any(|name| place.is_cluster(name));
    let running = || instances.iter().filter(|it| !it.is_terminated() && !it.is_ending());
    let of_karpenter = instances.iter().filter(|it| pool_of(it, place).is_some());
    let karpenter_machines = of_karpenter
        .map(|it| KarpenterMachine { id: it.instance_id.clone(), is_ending: it.is_ending() })
        .collect();
    let machine = running()
        .filter(|it| pool_of(it, place).is_none())
        .find(|it| {
            is_tagged(&it.tag_set) || nodes.iter().filter_map(instance_id).any(|id| id == it.instance_id)
        })
        .map(|alive| format!("its instance {} is {}", alive.instance_id, alive.instance_state.name));
    let control_planes =
        || interfaces.iter().filter_map(|it| Some((it.description.strip_prefix(CONTROL_PLANE)?, it)));
    let control_plane = control_planes().find(|(name, _)| place.is_cluster(name)).map(|(_, interface)| {
        format!("its EKS control plane has the interface {}", interface.network_interface_id)
    });

    // A controller's --cluster-name is free text. Other tags, or a receipt, show that a cluster had this name.
    let mut tags = (instances.iter().map(|it| &it.tag_set))
        .chain(inventory.security_groups.iter().map(|it| &it.tag_set));
    let mut proven = aws.proven_names.lock();
    proven.extend((!nodes.is_empty() || tags.any(is_tagged)).then(|| place.scope()));
    let was_a_cluster = proven.contains(&place.scope());
    let mut living =
        running().flat_map(|it| cluster_names(&it.tag_set)).chain(control_planes().map(|it| it.0));
    let machines = match living.next().filter(|_| machine.is_none() && !was_a_cluster) {
        Some(other) => Sign::Failed(Unknown::new(format!(
            "nothing shows that {} was a cluster's name, and it may be what a controller calls the living cluster \
             {other} in the same VPC; sweep with a receipt",
            place.cluster
        ))),
        None => Sign::of(machine),
    };
    Ok(SignsOfLife {
        machines,
        karpenter_machines,
        scaling_groups,
        control_plane: Sign::of(control_plane),
        registry,
    })
}

/// A group names subnets and no VPC, so one of a namesake cluster in the region counts too.
async fn scaling_group(api: Api<'_>, place: Place<'_>) -> Sign {
    let call = Call::new(Service::AutoScaling, "DescribeAutoScalingGroups");
    let groups = match api.try_list::<Wrapped<wire::ScalingGroupPage>>(call).await {
        Ok(groups) => groups,
        Err(failure) => return failure.into_sign(),
    };
    let own = groups.iter().find(|group| cluster_names(&group.tags).any(|name| place.is_cluster(name)));
    Sign::of(own.map(|group| format!("its Auto Scaling group {} exists", group.auto_scaling_group_name)))
}

/// Every status counts, also `DELETING` and `FAILED`. A cluster of this name in another VPC is another cluster.
async fn registry(api: Api<'_>, place: Place<'_>) -> Sign {
    for name in place.clusters() {
        match api.eks_cluster(name).await {
            Err(failure) => return failure.into_sign(),
            Ok(None) => {}
            Ok(Some(cluster)) => {
                let vpc = cluster["resourcesVpcConfig"]["vpcId"].as_str();
                if vpc.is_none_or(|vpc| place.vpcs().any(|own| own == vpc)) {
                    return Sign::Found(format!(
                        "EKS has the cluster {name}, with the status {}",
                        cluster["status"]
                    ));
                }
            }
        }
    }
    Sign::Absent
}
