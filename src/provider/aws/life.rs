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
use crate::{
    domain::{KarpenterMachine, Node, Sign, SignsOfLife, Unknown},
    provider::{AssetQuery, http::Failure},
};

/// EKS describes the interfaces of a control plane with this and the cluster's name.
const CONTROL_PLANE: &str = "Amazon EKS ";

/// What is in the cluster's VPCs.
pub struct InNetwork<'a> {
    pub instances: Vec<&'a wire::Instance>,
    pub interfaces: Vec<&'a wire::Interface>,
}

pub async fn signs(aws: &Aws, asked: AssetQuery<'_>, inventory: &Inventory) -> Result<SignsOfLife, Unknown> {
    let (place, nodes) = (Place::of(asked.cluster.scope)?, asked.nodes);
    let (session, api) = (&aws.session, aws.session.api(place.region));
    let interfaces = place.list_in_vpcs::<wire::InterfacePage>(session, "DescribeNetworkInterfaces");
    let (instances, interfaces, groups, (registry, has_namesake)) =
        tokio::join!(place.instances(session), interfaces, scaling_groups(api), registry(api, place));
    let (instances, interfaces) = (instances?, interfaces?);
    let network =
        InNetwork { instances: instances.iter().collect(), interfaces: interfaces.iter().collect() };
    let was_a_cluster = {
        let mut proven = aws.proven_names.lock();
        let is_proven = !nodes.is_empty() || network.names_cluster(place, &inventory.security_groups);
        proven.extend(is_proven.then(|| place.scope()));
        proven.contains(&place.scope())
    };
    let scaling_groups = match groups {
        Ok(groups) => {
            let subnets = Vec::from_iter(named_for(&groups, place).flat_map(subnets_of));
            let call =
                Call::new(Service::Ec2, "DescribeNetworkInterfaces").with_filter("subnet-id", &subnets);
            let is_needed = was_a_cluster && !subnets.is_empty();
            let in_subnets = if is_needed { api.list::<wire::InterfacePage>(call).await.ok() } else { None };
            scaling_group(&groups, place, in_subnets.as_deref())
        }
        Err(failure) => failure.into_sign(),
    };
    let signs = SignsOfLife { scaling_groups, registry, ..network.signs(place, nodes, was_a_cluster) };
    if was_a_cluster || asked.kinds_found_by_name().next().is_none() {
        return Ok(signs);
    }
    Ok(doubt_if_namesake_lives(signs, place, has_namesake, &instances_in_region(api).await?))
}

pub async fn instances_in_region(api: Api<'_>) -> Result<Vec<wire::Instance>, Unknown> {
    let call = Call::new(Service::Ec2, "DescribeInstances").with_hidden();
    Ok(api.list::<wire::ReservationPage>(call).await?.into_iter().flat_map(|it| it.instances_set).collect())
}

pub async fn scaling_groups(api: Api<'_>) -> Result<Vec<wire::ScalingGroup>, Failure> {
    let call = Call::new(Service::AutoScaling, "DescribeAutoScalingGroups");
    api.try_list::<Wrapped<wire::ScalingGroupPage>>(call).await
}

/// For a VPC in which nothing shows that a cluster had this name. A controller can make load balancers in another
/// VPC than its cluster's.
pub fn doubt_if_namesake_lives(
    mut signs: SignsOfLife,
    place: Place,
    is_registered: bool,
    in_region: &[wire::Instance],
) -> SignsOfLife {
    let has_namesake =
        is_registered || in_region.iter().any(|it| !it.is_terminated() && is_tagged(&it.tag_set, place));
    if has_namesake && matches!(signs.registry, Sign::Absent | Sign::Unavailable(_)) {
        signs.registry = Sign::Failed(Unknown::new(
            "a cluster of this name lives in another VPC, and these may be its own",
        ));
    }
    signs
}

pub fn is_tagged(tags: &Tags, place: Place) -> bool {
    cluster_names(tags).any(|name| place.is_cluster(name))
}

impl InNetwork<'_> {
    /// A controller's --cluster-name is free text. Only other tags show that a cluster here had this name. People
    /// also add that tag to the group of a cluster whose controller has another name, as the controller needs it.
    pub fn names_cluster<'g>(
        &self,
        place: Place,
        groups: impl IntoIterator<Item = &'g wire::SecurityGroup>,
    ) -> bool {
        let has_no_other = |tags| cluster_names(tags).all(|name| place.is_cluster(name));
        self.instances.iter().any(|it| is_tagged(&it.tag_set, place))
            || groups.into_iter().any(|it| is_tagged(&it.tag_set, place) && has_no_other(&it.tag_set))
    }

    fn running(&self) -> impl Iterator<Item = &wire::Instance> {
        self.instances.iter().copied().filter(|it| !it.is_terminated() && !it.is_ending())
    }

    /// The names of the clusters that have a machine or a control plane here.
    pub fn living_names(&self) -> impl Iterator<Item = &str> {
        let control_planes =
            self.interfaces.iter().filter_map(|it| it.description.strip_prefix(CONTROL_PLANE));
        self.running().flat_map(|it| cluster_names(&it.tag_set)).chain(control_planes)
    }

    /// It leaves the scaling groups and the registry out.
    pub fn signs(&self, place: Place, nodes: &[Node], was_a_cluster: bool) -> SignsOfLife {
        let Self { instances, interfaces } = self;
        let of_karpenter = instances.iter().filter(|it| pool_of(it, place).is_some());
        let karpenter_machines = of_karpenter
            .map(|it| KarpenterMachine { id: it.instance_id.clone(), is_ending: it.is_ending() })
            .collect();
        let machine = self
            .running()
            .filter(|it| pool_of(it, place).is_none())
            .find(|it| {
                is_tagged(&it.tag_set, place)
                    || nodes.iter().filter_map(instance_id).any(|id| id == it.instance_id)
            })
            .map(|alive| format!("its instance {} is {}", alive.instance_id, alive.instance_state.name));
        let mut control_planes =
            interfaces.iter().filter_map(|it| Some((it.description.strip_prefix(CONTROL_PLANE)?, it)));
        let control_plane = control_planes.find(|(name, _)| place.is_cluster(name)).map(|(_, interface)| {
            format!("its EKS control plane has the interface {}", interface.network_interface_id)
        });
        let machines = match self.living_names().next().filter(|_| machine.is_none() && !was_a_cluster) {
            Some(other) => Sign::Failed(Unknown::new(format!(
                "nothing shows that {} was a cluster's name, and it may be what a controller calls the living cluster \
                 {other} in the same VPC; sweep with a receipt",
                place.cluster
            ))),
            None => Sign::of(machine),
        };
        SignsOfLife {
            machines,
            karpenter_machines,
            control_plane: Sign::of(control_plane),
            ..SignsOfLife::default()
        }
    }
}

fn named_for<'a>(
    groups: &'a [wire::ScalingGroup],
    place: Place<'a>,
) -> impl Iterator<Item = &'a wire::ScalingGroup> {
    groups.iter().filter(move |group| is_tagged(&group.tags, place))
}

fn subnets_of(group: &wire::ScalingGroup) -> impl Iterator<Item = &str> {
    group.subnets.split(',').map(str::trim).filter(|subnet| !subnet.is_empty())
}

/// A group names subnets and no VPC. It is a namesake cluster's only if one of `interfaces` shows its subnet to be in
/// another VPC.
pub fn scaling_group(
    groups: &[wire::ScalingGroup],
    place: Place,
    interfaces: Option<&[wire::Interface]>,
) -> Sign {
    let is_elsewhere = |subnet: &str| {
        let mut inside =
            interfaces.into_iter().flatten().filter(|it| it.subnet_id.as_deref() == Some(subnet));
        inside.any(|it| it.vpc_id.as_deref().is_some_and(|vpc| place.vpcs().all(|own| own != vpc)))
    };
    let own = named_for(groups, place).find(|group| !subnets_of(group).any(is_elsewhere));
    Sign::of(own.map(|group| format!("its Auto Scaling group {} exists", group.auto_scaling_group_name)))
}

/// Every status counts, also `DELETING` and `FAILED`. A cluster of this name in another VPC is another cluster, and
/// the second value says whether EKS has one.
pub async fn registry(api: Api<'_>, place: Place<'_>) -> (Sign, bool) {
    let mut has_namesake = false;
    for name in place.clusters() {
        match api.eks_cluster(name).await {
            Err(failure) => return (failure.into_sign(), false),
            Ok(None) => {}
            Ok(Some(cluster)) => {
                let vpc = cluster["resourcesVpcConfig"]["vpcId"].as_str();
                if vpc.is_none_or(|vpc| place.vpcs().any(|own| own == vpc)) {
                    let evidence =
                        format!("EKS has the cluster {name}, with the status {}", cluster["status"]);
                    return (Sign::Found(evidence), false);
                }
                has_namesake |= name == place.cluster;
            }
        }
    }
    (Sign::Absent, has_namesake)
}
