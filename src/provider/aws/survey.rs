//! Sorts a whole region's listings by cluster. A cluster is a name and a VPC together.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    Aws, Place,
    api::{Api, Call, Service},
    assets::{INSTANCE, INTERFACE, VOLUME, disks, machines::pool_of},
    cloud::is_like_an_nlbs,
    find::{BALANCER, CLASSIC, SECURITY_GROUP, TARGET_GROUP, is_opted_out},
    inventory,
    life::{self, InNetwork},
    owner::{EKS_CLUSTER_TAG, all_cluster_names, cluster_names, names_an_owner},
    preflight, rules,
    tags::read_in_batches,
    wire::{self, Tags, Wrapped},
};
use crate::domain::{
    Category, ResourceId, Sign, SignsOfLife, Unknown,
    kinds::service::uid_name_in,
    parse,
    survey::{Regions, Survey, SurveyedCluster, SurveyedResource},
};

/// Any region lists the others of its partition.
const FIRST_REGION: &str = "us-east-1";
/// Only EKS and eksctl put a cluster's name under these keys.
const EKS_KEYS: [&str; 3] = [EKS_CLUSTER_TAG, "eks:cluster-name", "alpha.eksctl.io/cluster-name"];

struct Listings {
    classics: Vec<wire::Classic>,
    balancers: Vec<wire::Balancer>,
    target_groups: Vec<wire::TargetGroup>,
    /// Of those three, by name or ARN. One that has just gone has no entry.
    tags: HashMap<String, Tags>,
    security_groups: Vec<wire::SecurityGroup>,
    instances: Vec<wire::Instance>,
    interfaces: Vec<wire::Interface>,
    vpcs: Vec<wire::Vpc>,
    scaling_groups: Result<Vec<wire::ScalingGroup>, Unknown>,
    registered: Result<Vec<String>, Unknown>,
}

/// The name and the VPC, as far as they are known.
type Key = (Option<String>, Option<String>);

#[derive(Default)]
struct Sorted {
    resources: BTreeMap<Key, Vec<SurveyedResource>>,
    /// For each cluster that was on EKS, the resource that shows it.
    on_eks: BTreeMap<Key, String>,
    /// The clusters that have a load balancer's resource with their name only from a controller's flag.
    named_by_flag: BTreeSet<Key>,
}

pub async fn regions(aws: &Aws, regions: &Regions) -> Result<Vec<String>, Unknown> {
    let default = || preflight::region(aws, &[], None);
    let names = match regions {
        Regions::Default => vec![default().await?],
        Regions::Named(names) => names.clone(),
        Regions::All => {
            let region = default().await.unwrap_or_else(|_| FIRST_REGION.into());
            let call = Call::new(Service::Ec2, "DescribeRegions");
            let listed = aws.session.api(&region).call::<wire::Regions>(&call).await?;
            listed.region_info.into_iter().map(|region| region.region_name).collect()
        }
    };
    BTreeSet::from_iter(names).iter().map(|name| preflight::checked_region(name)).collect()
}

pub async fn run(aws: &Aws, region: &str) -> Result<Survey, Unknown> {
    let api = aws.session.api(region);
    let (account, listings, (volumes, snapshots)) = {
        let (account, listings, disks) =
            tokio::join!(inventory::account(api), list(api), disks::list_all(api, []));
        (account?, listings?, disks)
    };
    let (mut sorted, mut survey) = (Sorted::default(), Survey::default());
    sorted.add_balancing(&listings);
    sorted.add_network(&listings, &account);
    let unread = [volumes.as_ref().err(), snapshots.as_ref().err()];
    survey.unread.extend(unread.into_iter().flatten().map(|unknown| (Category::Volumes, unknown.clone())));
    sorted.add_disks(&volumes.unwrap_or_default(), &snapshots.unwrap_or_default());
    for (key, mut resources) in sorted.resources {
        let (name, vpc) = (key.0.as_deref(), key.1.as_deref());
        let is_ignored = listings.vpcs.iter().any(|it| Some(&*it.vpc_id) == vpc && is_opted_out(&it.tag_set));
        resources = resources.into_iter().map(|it| it.ignored_if(is_ignored)).collect();
        let place = Place {
            account: &account,
            region,
            vpc: vpc.unwrap_or(""),
            cluster: name.unwrap_or(""),
            ..Place::default()
        };
        // The names come from tags, and go into a command.
        let is_reachable = [place.cluster, place.vpc].iter().all(|it| parse::word(it).is_ok());
        let network = listings.in_network(place);
        survey.clusters.push(SurveyedCluster {
            signs: if name.is_some() {
                signs(api, place, &network, &listings).await
            } else {
                SignsOfLife::default()
            },
            was_managed: (sorted.on_eks.iter())
                .find(|(other, _)| other.0 == key.0 && (vpc.is_none() || other.1 == key.1))
                .map(|(_, id)| format!("{id} shows that it was on EKS, which no longer has it")),
            possible_successor: network
                .living_names()
                .find(|other| *other != place.cluster && sorted.named_by_flag.contains(&key))
                .map(str::to_owned),
            scope: is_reachable.then(|| place.scope()),
            sweep_commands: Vec::from_iter(is_reachable.then(|| {
                format!(
                    "AWS_REGION={region} cloudhold sweep --cluster-name {} --aws-vpc-id {}",
                    place.cluster, place.vpc
                )
            })),
            region: Some(region.to_owned()),
            name: key.0,
            place: key.1,
            resources,
        });
    }
    Ok(survey)
}

async fn list(api: Api<'_>) -> Result<Listings, Unknown> {
    let ec2 = |action| Call::new(Service::Ec2, action);
    let required = async {
        tokio::try_join!(
            api.list::<Wrapped<wire::ClassicPage>>(Call::new(Service::Classic, "DescribeLoadBalancers")),
            api.list::<Wrapped<wire::BalancerPage>>(Call::new(Service::Elb, "DescribeLoadBalancers")),
            api.list::<Wrapped<wire::TargetGroupPage>>(Call::new(Service::Elb, "DescribeTargetGroups")),
            api.list::<wire::SecurityGroupPage>(ec2("DescribeSecurityGroups")),
        )
    };
    let (classics, balancers, target_groups, security_groups) = required.await?;
    let mut tags = HashMap::new();
    let names = Vec::from_iter(classics.iter().map(|it| &it.load_balancer_name));
    read_in_batches(api, Service::Classic, &names, |found| tags.extend(found)).await?;
    let arns = balancers
        .iter()
        .map(|it| &it.load_balancer_arn)
        .chain(target_groups.iter().map(|it| &it.target_group_arn));
    read_in_batches(api, Service::Elb, &Vec::from_iter(arns), |found| tags.extend(found)).await?;
    // The signs of life come last, so that a cluster that is made meanwhile does not look dead.
    let (instances, interfaces, vpcs, scaling_groups, registered) = tokio::join!(
        life::instances_in_region(api),
        api.list::<wire::InterfacePage>(ec2("DescribeNetworkInterfaces").with_hidden()),
        api.list::<wire::VpcPage>(ec2("DescribeVpcs")),
        life::scaling_groups(api),
        api.eks_cluster_names(),
    );
    Ok(Listings {
        classics,
        balancers,
        target_groups,
        tags,
        security_groups,
        instances: instances?,
        interfaces: interfaces?,
        vpcs: vpcs?,
        scaling_groups: scaling_groups.map_err(|failure| failure.unknown),
        registered,
    })
}

/// The one cluster that the tags name, if there is exactly one.
fn only_name(tags: &Tags) -> Option<&str> {
    let first = all_cluster_names(tags).next()?;
    all_cluster_names(tags).all(|name| name == first).then_some(first)
}

fn is_uid_name(name: &str) -> bool {
    uid_name_in(name) == Some(name)
}

impl Sorted {
    fn add(&mut self, tags: &Tags, vpc: Option<&str>, resource: SurveyedResource) {
        self.note_eks(tags, vpc, &resource.resource.id);
        let name = only_name(tags);
        let key =
            (name.map(str::to_owned), vpc.filter(|vpc| name.is_some() && !vpc.is_empty()).map(str::to_owned));
        if resource.category.is_none() && key.1.is_some() && cluster_names(tags).next().is_none() {
            self.named_by_flag.insert(key.clone());
        }
        self.resources.entry(key).or_default().push(resource.ignored_if(is_opted_out(tags)));
    }

    fn note_eks(&mut self, tags: &Tags, vpc: Option<&str>, id: &str) {
        // Karpenter uses Auto Mode's key for the name too, also outside EKS.
        let is_auto_modes = tags.0.keys().any(|key| key.ends_with(".eks.amazonaws.com/stack"));
        let keys = EKS_KEYS.into_iter().chain(is_auto_modes.then_some("eks:eks-cluster-name"));
        for name in keys.filter_map(|key| tags.get(key)) {
            self.on_eks
                .entry((Some(name.to_owned()), vpc.map(str::to_owned)))
                .or_insert_with(|| id.to_owned());
        }
    }

    /// An installer's load balancer, such as the API server's, is listed as well, because it is billed.
    fn add_balancing(&mut self, listings: &Listings) {
        let classics = (listings.classics.iter()).map(|it| {
            (CLASSIC, &it.load_balancer_name, &*it.load_balancer_name, &it.vpc_id, it.created_time.as_deref())
        });
        let balancers = (listings.balancers.iter()).map(|it| {
            (BALANCER, &it.load_balancer_arn, &*it.load_balancer_name, &it.vpc_id, it.created_time.as_deref())
        });
        let groups = listings
            .target_groups
            .iter()
            .map(|it| (TARGET_GROUP, &it.target_group_arn, "", &it.vpc_id, None));
        for (kind, id, name, vpc, created) in classics.chain(balancers).chain(groups) {
            let Some(tags) = listings.tags.get(id) else { continue };
            let is_controllers = names_an_owner(tags) || is_uid_name(name);
            let is_installers = kind != TARGET_GROUP
                && tags
                    .0
                    .iter()
                    .any(|(key, value)| key.starts_with("kubernetes.io/cluster/") && value == "owned");
            if is_controllers || is_installers {
                let resource = SurveyedResource::new(ResourceId::new(kind, id), None).created(created);
                self.add(
                    tags,
                    vpc.as_deref(),
                    resource.kept_if(!is_controllers, "it was made for no Service, Ingress or Gateway"),
                );
            }
        }
    }

    /// The owner of a shared VPC also sees other accounts' groups and interfaces, but not their clusters.
    fn add_network(&mut self, listings: &Listings, account: &str) {
        let is_own = |owner: &Option<String>| owner.as_deref().is_none_or(|owner| owner == account);
        for group in listings.security_groups.iter().filter(|it| is_own(&it.owner_id)) {
            let (tags, vpc, name) = (&group.tag_set, group.vpc_id.as_deref(), &group.group_name);
            let resource =
                |category| SurveyedResource::new(ResourceId::new(SECURITY_GROUP, &group.group_id), category);
            self.note_eks(tags, vpc, &group.group_id);
            let is_backend = tags.get("elbv2.k8s.aws/resource") == Some("backend-sg");
            if names_an_owner(tags) || is_backend || name.strip_prefix("k8s-elb-").is_some_and(is_uid_name) {
                self.add(tags, vpc, resource(None));
            } else if only_name(tags).is_some_and(|cluster| is_like_an_nlbs(group, cluster)) {
                self.add(tags, vpc, resource(None).kept_if(true, "only a receipt could tie it to a Service"));
            } else if name.starts_with("eks-cluster-sg-") && tags.get(EKS_CLUSTER_TAG).is_some() {
                self.add(tags, vpc, resource(Some(Category::Network)));
            }
            rules::of_nlbs(group).for_each(|rule| self.add(tags, vpc, SurveyedResource::new(rule, None)));
        }
        for interface in
            listings.interfaces.iter().filter(|it| is_own(&it.owner_id) && it.status == "available")
        {
            if interface.description.to_lowercase().starts_with("aws-k8s-") {
                let resource = ResourceId::new(INTERFACE, &interface.network_interface_id);
                let resource = SurveyedResource::new(resource, Some(Category::Network));
                self.add(&interface.tag_set, interface.vpc_id.as_deref(), resource);
            }
        }
        for instance in &listings.instances {
            let (tags, vpc) = (&instance.tag_set, instance.vpc_id.as_deref());
            self.note_eks(tags, vpc, &instance.instance_id);
            if only_name(tags)
                .is_some_and(|cluster| pool_of(instance, Place { cluster, ..Place::default() }).is_some())
            {
                let resource = SurveyedResource::new(
                    ResourceId::new(INSTANCE, &instance.instance_id),
                    Some(Category::Machines),
                );
                self.add(tags, vpc, SurveyedResource { created_at: instance.launch_time, ..resource });
            }
        }
        listings.vpcs.iter().for_each(|vpc| self.note_eks(&vpc.tag_set, Some(&vpc.vpc_id), &vpc.vpc_id));
    }

    /// A disk is in no VPC, so it is in a row of its own, which any cluster of its name keeps alive.
    fn add_disks(&mut self, volumes: &[wire::Volume], snapshots: &[wire::Snapshot]) {
        let resource = |kind, id, size_gib, created: &Option<String>| SurveyedResource {
            size_gib,
            ..SurveyedResource::new(ResourceId::new(kind, id), Some(Category::Volumes))
                .created(created.as_deref())
        };
        for volume in
            volumes.iter().filter(|it| it.status == "available" && disks::made_for(&it.tag_set).is_some())
        {
            self.add(
                &volume.tag_set,
                None,
                resource(VOLUME, &volume.volume_id, volume.size, &volume.create_time),
            );
        }
        for snapshot in snapshots.iter().filter(|it| it.tag_set.get(disks::SNAPSHOT_NAME).is_some()) {
            let resource =
                resource("snapshot", &snapshot.snapshot_id, snapshot.volume_size, &snapshot.start_time);
            self.add(&snapshot.tag_set, None, resource.kept_if(true, "it is a backup"));
        }
    }
}

impl Listings {
    fn in_network(&self, place: Place) -> InNetwork<'_> {
        InNetwork {
            instances: self.instances.iter().filter(|it| is_in(place, &it.vpc_id)).collect(),
            interfaces: self.interfaces.iter().filter(|it| is_in(place, &it.vpc_id)).collect(),
        }
    }
}

/// With no VPC in the place, every cluster of that name in the region counts.
fn is_in(place: Place, vpc: &Option<String>) -> bool {
    place.vpc.is_empty() || vpc.as_deref() == Some(place.vpc)
}

async fn signs(api: Api<'_>, place: Place<'_>, network: &InNetwork<'_>, listings: &Listings) -> SignsOfLife {
    let is_here = |vpc| is_in(place, vpc);
    let groups = listings.security_groups.iter().filter(|it| is_here(&it.vpc_id));
    let was_a_cluster = place.vpc.is_empty() || network.names_cluster(place, groups);
    let mut signs = network.signs(place, &[], was_a_cluster);

    let classics = listings.classics.iter().filter(|it| {
        is_here(&it.vpc_id)
            && listings.tags.get(&it.load_balancer_name).is_some_and(|tags| life::is_tagged(tags, place))
    });
    let exists = |id: &&String| {
        network
            .instances
            .iter()
            .any(|it| it.instance_id == **id && !it.is_terminated() && pool_of(it, place).is_none())
    };
    if let Some(backend) = classics.flat_map(|it| &*it.instances).map(|it| &it.instance_id).find(exists)
        && !matches!(signs.machines, Sign::Found(_))
    {
        signs.machines = Sign::Found(format!("its load balancer sends traffic to {backend}"));
    }
    signs.scaling_groups = match &listings.scaling_groups {
        Ok(groups) => life::scaling_group(
            groups,
            place,
            was_a_cluster.then_some(&listings.interfaces[..]).filter(|_| !place.vpc.is_empty()),
        ),
        Err(unknown) => Sign::Failed(unknown.clone()),
    };
    let is_living = signs.clone().named().iter().any(|(_, sign)| matches!(sign, Sign::Found(_)));
    let is_registered =
        listings.registered.as_ref().map(|names| names.iter().any(|name| name == place.cluster));
    signs.registry = match is_registered {
        Err(unknown) => Sign::Failed(unknown.clone()),
        Ok(true) if is_living || place.vpc.is_empty() => {
            Sign::Found(format!("EKS has the cluster {}", place.cluster))
        }
        // Only this takes a call of its own, to tell the cluster from a namesake in another VPC.
        Ok(true) => life::registry(api, place).await.0,
        Ok(false) => Sign::Absent,
    };
    if was_a_cluster {
        return signs;
    }
    life::doubt_if_namesake_lives(signs, place, is_registered == Ok(true), &listings.instances)
}
