//! A Resource Manager resource, or a child of one, as raw JSON. Azure ignores case in ids, names and tag keys.

use serde_json::Value;

use crate::domain::{Check, Finding, Proof, ResourceId, names};

pub const BALANCERS: &str = "loadBalancers";
pub const PUBLIC_IPS: &str = "publicIPAddresses";
pub const PRIVATE_LINKS: &str = "privateLinkServices";
pub const SECURITY_GROUPS: &str = "networkSecurityGroups";

pub const INTERFACES: &str = "networkInterfaces";
pub const SCALE_SETS: &str = "virtualMachineScaleSets";
pub const MANAGED_CLUSTERS: &str = "managedClusters";
pub const DISKS: &str = "disks";
pub const SNAPSHOTS: &str = "snapshots";
pub const NETWORKS: &str = "virtualNetworks";
pub const TRAFFIC_CONTROLLERS: &str = "trafficControllers";
const GROUPS: &str = "resourceGroups";

/// A key that cloudhold adds to its copy of a resource. The value names the group that has the ignore tag.
pub const IN_IGNORED_GROUP: &str = "cloudholdIgnoredGroup";

pub trait Resource {
    /// In lower case, as is `name`.
    fn id(&self) -> String;
    fn name(&self) -> String;
    fn text(&self, property: &str) -> &str;
    fn list(&self, property: &str) -> &[Value];
    /// The id that a property refers to.
    fn link(&self, property: &str) -> Option<String>;
    /// The value of the first of these tags that is set.
    fn tag(&self, keys: &[&str]) -> Option<&str>;
}

impl Resource for Value {
    fn id(&self) -> String {
        self["id"].as_str().unwrap_or_default().to_lowercase()
    }

    fn name(&self) -> String {
        self["name"].as_str().unwrap_or_default().to_lowercase()
    }

    fn text(&self, property: &str) -> &str {
        self["properties"][property].as_str().unwrap_or_default()
    }

    fn list(&self, property: &str) -> &[Value] {
        self["properties"][property].as_array().map_or(&[], Vec::as_slice)
    }

    fn link(&self, property: &str) -> Option<String> {
        Some(self["properties"][property].id()).filter(|id| !id.is_empty())
    }

    fn tag(&self, keys: &[&str]) -> Option<&str> {
        let tags = self["tags"].as_object()?;
        keys.iter().find_map(|key| tags.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?.1.as_str())
    }
}

/// `resource` is the finding's own, or one that contains it.
pub fn check_ignore_tag(finding: &mut Finding, resource: &Value) {
    let group = resource[IN_IGNORED_GROUP].as_str().map(str::to_owned);
    finding.check_ignore_tag(resource.tag(&[names::CLOUD_IGNORE]).map(|_| resource.name()).or(group));
}

/// Azure itself refuses to delete what a lock protects, and the code that finds a resource notes what uses it.
pub fn leftover(resource: ResourceId, proof: Proof, evidence: &str) -> Finding {
    Finding::leftover(resource, proof, evidence).exempt_from(&[Check::Protection, Check::Users])
}

/// For a resource that sends traffic nowhere by itself.
pub fn leftover_without_backends(resource: ResourceId, proof: Proof, evidence: &str) -> Finding {
    leftover(resource, proof, evidence).exempt_from(&[Check::Backends])
}

/// The resource group in an id.
pub fn group_of(id: &str) -> Option<&str> {
    id.split('/').nth(4)
}

pub fn is_group_name(name: &str) -> bool {
    (1..=90).contains(&name.chars().count())
        && !name.ends_with('.')
        && name.chars().all(|character| character.is_alphanumeric() || "-_.()".contains(character))
}

pub fn group_path(subscription: &str, group: &str) -> String {
    format!("/subscriptions/{subscription}/resourceGroups/{group}")
}

pub fn listing_path(subscription: &str, group: &str, kind: &str) -> String {
    format!("{}/providers/{}/{kind}", group_path(subscription, group), api_of(kind).0)
}

/// This listing leaves out what the caller may not read.
pub fn subscription_path(subscription: &str, kind: &str) -> String {
    format!("/subscriptions/{subscription}/providers/{}/{kind}", api_of(kind).0)
}

/// The kind of resource at a path, which may be a listing's.
pub fn kind_of(path: &str) -> &str {
    let below_provider = path.split('/').skip(3).skip_while(|segment| *segment != "providers").nth(2);
    path.split('/').nth(7).or(below_provider).unwrap_or(GROUPS)
}

/// The namespace and the API version. A write sends back what a read gave, so a version that is too old would
/// drop newer properties.
pub fn api_of(kind: &str) -> (&'static str, &'static str) {
    match kind {
        SCALE_SETS => ("Microsoft.Compute", "2024-11-01"),
        DISKS | SNAPSHOTS => ("Microsoft.Compute", "2025-01-02"),
        TRAFFIC_CONTROLLERS => ("Microsoft.ServiceNetworking", "2025-01-01"),
        MANAGED_CLUSTERS => ("Microsoft.ContainerService", "2025-02-01"),
        GROUPS => ("Microsoft.Resources/subscriptions", "2021-04-01"),
        _ => ("Microsoft.Network", "2025-05-01"),
    }
}
