//! Sorts a whole subscription's listings by cluster. A cluster is a resource group and a name together, since most
//! have the default name.

use std::collections::{BTreeMap, HashMap};

use futures::future::try_join_all;
use serde_json::Value;

use super::{
    Azure, Place,
    addresses::{PUBLIC_IP, SERVICE_TAGS},
    assets::disks::DISK,
    balancers::{FRONTEND, FRONTENDS},
    config::Config,
    life,
    machines::{DEFAULT_NAME, attached, cluster_name, is_named_after, members},
    owner::{CLUSTER_TAGS, uid_name_of},
    private_links::PRIVATE_LINK,
    resource::{
        self, BALANCERS, DISKS, MANAGED_CLUSTERS, PRIVATE_LINKS, PUBLIC_IPS, Resource, SECURITY_GROUPS,
        group_of,
    },
    security,
};
use crate::domain::{
    Category, ResourceId, Scope, Sign, SignsOfLife, Unknown,
    kinds::service::uid_name_in,
    names, parse,
    survey::{Regions, Survey, SurveyedCluster, SurveyedResource},
};

/// The group, and the cluster's name if that is known.
type Key = (String, Option<String>);

#[derive(Default)]
struct Sorted {
    clusters: BTreeMap<Key, SurveyedCluster>,
    /// By the part of a name that a Service's UID gave it.
    owners: HashMap<String, Key>,
}

pub fn subscription(azure: &Azure) -> Result<String, Unknown> {
    let told = Config::load(&azure.environment.variables)?.setting("AZURE_SUBSCRIPTION_ID", "subscriptionId");
    let told = told.ok_or_else(|| Unknown::new("set AZURE_SUBSCRIPTION_ID"))?.to_lowercase();
    parse::word(&told).map_err(|_| Unknown::new(format!("{told:?} is not a subscription's id")))
}

/// A subscription's listings leave out what the caller may not read. So they only find the clusters, and each that
/// does not show life in them is checked in its own group.
pub async fn run(azure: &Azure, subscription: &str, regions: &Regions) -> Result<Survey, Unknown> {
    let list = async |kind| azure.api.list(&resource::subscription_path(subscription, kind)).await;
    let groups = azure.api.list(&format!("/subscriptions/{subscription}/resourceGroups")).await?;
    if groups.is_empty() {
        return Err(Unknown::new(
            "the credentials can see no resource group; assign the role on the subscription",
        ));
    }
    let (balancers, addresses, links, security_groups, managed) = tokio::try_join!(
        list(BALANCERS),
        list(PUBLIC_IPS),
        list(PRIVATE_LINKS),
        list(SECURITY_GROUPS),
        list(MANAGED_CLUSTERS)
    )?;
    let scale_sets = list(resource::SCALE_SETS).await?;
    // A mistyped region would match nothing, and look clean.
    let is_used = |region: &&String| {
        let mut all = groups.iter().chain(&balancers).chain(&addresses);
        all.any(|it| it["location"].as_str().is_some_and(|its| its.eq_ignore_ascii_case(region)))
    };
    if let Some(region) = regions.named().iter().find(|it| !is_used(it)) {
        return Err(Unknown::new(format!("no resource group or address is in a region called {region}")));
    }
    let (mut sorted, mut survey) = (Sorted::default(), Survey::default());
    balancers.iter().for_each(|balancer| sorted.add_frontends(balancer, &scale_sets));
    // An address may be in any group, and only these show a group that a cluster had its machines in.
    let is_home =
        |group: &str| balancers.iter().chain(&security_groups).any(|it| group_of(&it.id()) == Some(group));
    addresses.iter().for_each(|address| sorted.add_address(address, is_home));
    for link in &links {
        sorted.add_by_uid(link, link, PRIVATE_LINK, link.name().trim_start_matches("pls-"));
    }
    for group in &security_groups {
        group
            .list(security::RULES)
            .iter()
            .for_each(|rule| sorted.add_by_uid(group, rule, security::RULE, &rule.name()));
    }
    match list(DISKS).await {
        Ok(disks) => disks.iter().for_each(|disk| sorted.add_disk(disk)),
        Err(unknown) => survey.unread.push((Category::Volumes, unknown)),
    }
    sorted.clusters.retain(|_, cluster| regions.include(cluster.region.as_deref()));
    let completed = sorted.clusters.into_iter().map(|((group, name), mut cluster)| {
        let listed = groups.iter().find(|it| it.name() == group);
        let is_ignored = listed.is_some_and(|it| it.tag(&[names::CLOUD_IGNORE]).is_some());
        cluster.resources = cluster.resources.into_iter().map(|it| it.ignored_if(is_ignored)).collect();
        let aks_name = listed.and_then(|it| it.tag(&["aks-managed-cluster-name"]));
        let registered = managed.iter().find(|it| it.text("nodeResourceGroup").eq_ignore_ascii_case(&group));
        async move {
            // The disks of a stopped cluster are all detached.
            let name = name.or(registered.map(|_| DEFAULT_NAME.into()));
            let Some(name) = name.filter(|name| parse::word(name).is_ok() && resource::is_group_name(&group))
            else {
                return Ok(SurveyedCluster { place: Some(group), ..cluster });
            };
            let scope =
                Scope::new([("subscription", subscription), ("resourceGroup", &group), ("cluster", &name)]);
            if let Some(registered) = registered {
                cluster.signs.registry = Sign::Found(format!("AKS has the cluster {}", registered.name()));
            } else if cluster.signs.machines == Sign::NotLookedFor {
                cluster.signs =
                    signs(azure, Place::of(&scope)?, aks_name.is_some()).await.unwrap_or_else(|unknown| {
                        SignsOfLife { machines: Sign::Failed(unknown), ..SignsOfLife::absent() }
                    });
            }
            let shown = registered.map(Resource::name).or(aks_name.map(str::to_owned));
            Ok::<_, Unknown>(SurveyedCluster {
                // The default name tells nothing, and could not be told apart by --match.
                name: shown.or(Some(if name == DEFAULT_NAME { group.clone() } else { name.clone() })),
                was_managed: aks_name.map(|name| {
                    format!("its group is tagged for the AKS cluster {name}, which AKS no longer has")
                }),
                sweep_commands: vec![format!(
                    "cloudhold sweep --cluster-name {name} --azure-resource-group '{group}'"
                )],
                scope: Some(scope),
                place: Some(group),
                ..cluster
            })
        }
    });
    survey.clusters = try_join_all(completed).await?;
    Ok(survey)
}

async fn signs(azure: &Azure, place: Place<'_>, is_of_aks: bool) -> Result<SignsOfLife, Unknown> {
    let now = azure.environment.clock.now();
    let (_, inventory) = azure.listings.inventory(&azure.api, place, Vec::new(), now).await?;
    let mut signs = life::signs(&azure.api, place, &inventory, &[]).await?;
    // Only AKS is known to keep its machines in the group of its load balancers.
    let has_addresses = |it: &Value| is_named_after(it, place.cluster) && !members(it).is_empty();
    if !is_of_aks && signs.machines == Sign::Absent && inventory.balancers.iter().any(|it| has_addresses(it))
    {
        signs.machines = Sign::Failed(Unknown::new(
            "its pool lists addresses, and their machines may be in another resource group",
        ));
    }
    Ok(signs)
}

fn own_group(item: &Value) -> String {
    group_of(&item.id()).unwrap_or_default().to_owned()
}

impl Sorted {
    /// `whole` is the resource that has the location and the tags.
    fn add(&mut self, key: Key, whole: &Value, resource: SurveyedResource) -> &mut SurveyedCluster {
        let cluster = self.clusters.entry(key).or_default();
        cluster.region = cluster.region.take().or(whole["location"].as_str().map(str::to_owned));
        cluster.resources.push(resource.ignored_if(whole.tag(&[names::CLOUD_IGNORE]).is_some()));
        cluster
    }

    fn add_frontends(&mut self, balancer: &Value, scale_sets: &[Value]) {
        // The machines may be in another group than their load balancer.
        let scale_set = scale_sets.iter().find(|set| life::joins_pool_of(set, balancer));
        let key = (own_group(balancer), cluster_name(balancer));
        for frontend in balancer.list(FRONTENDS) {
            let Some(uid_name) = uid_name_of(&frontend.name()).map(str::to_owned) else { continue };
            self.owners.insert(uid_name, key.clone());
            let cluster = self.add(
                key.clone(),
                balancer,
                SurveyedResource::new(ResourceId::new(FRONTEND, &frontend.id()), None),
            );
            if let Some(set) = scale_set {
                cluster.signs.machines = Sign::Found(format!("its scale set {} exists", set.name()));
            } else if attached(balancer).next().is_some() {
                cluster.signs.machines =
                    Sign::Found(format!("its load balancer {} has machines in its pool", balancer.name()));
            }
        }
    }

    /// One without the tag of a Service is the user's own.
    fn add_address(&mut self, address: &Value, is_home: impl Fn(&str) -> bool) {
        let (name, group) = (address.name(), own_group(address));
        let Some(uid_name) =
            uid_name_in(&name).filter(|_| address.tag(SERVICE_TAGS).is_some_and(|it| !it.is_empty()))
        else {
            return;
        };
        let tagged = address.tag(CLUSTER_TAGS).filter(|_| is_home(&group)).map(str::to_lowercase);
        let key = self.owners.entry(uid_name.to_owned()).or_insert((group, tagged)).clone();
        self.add(key, address, SurveyedResource::new(ResourceId::new(PUBLIC_IP, &address.id()), None));
    }

    fn add_by_uid(&mut self, whole: &Value, part: &Value, kind: &str, name: &str) {
        let Some(uid_name) = uid_name_of(name) else { return };
        let key = self.owners.get(uid_name).cloned().unwrap_or((own_group(whole), None));
        self.add(key, whole, SurveyedResource::new(ResourceId::new(kind, &part.id()), None));
    }

    /// No tag of the driver names a cluster.
    fn add_disk(&mut self, disk: &Value) {
        if disk.tag(&["k8s-azure-created-by"]).is_some() && disk.text("diskState") == "Unattached" {
            let resource = SurveyedResource::new(ResourceId::new(DISK, &disk.id()), Some(Category::Volumes));
            let resource =
                SurveyedResource { size_gib: disk["properties"]["diskSizeGB"].as_u64(), ..resource };
            self.add((own_group(disk), None), disk, resource.created(Some(disk.text("timeCreated"))));
        }
    }
}
