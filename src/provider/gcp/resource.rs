//! A Compute resource, cut down to what says whose it is and what it uses.

use serde_json::Value;

use crate::domain::{ResourceId, TextMap, Unknown, names};

pub const FORWARDING_RULES: &str = "forwardingRules";
pub const ADDRESSES: &str = "addresses";
pub const TARGET_POOLS: &str = "targetPools";
pub const HTTP_PROXIES: &str = "targetHttpProxies";
pub const HTTPS_PROXIES: &str = "targetHttpsProxies";
pub const URL_MAPS: &str = "urlMaps";
pub const CERTIFICATES: &str = "sslCertificates";
pub const BACKEND_SERVICES: &str = "backendServices";
pub const HEALTH_CHECKS: &str = "healthChecks";
pub const HTTP_HEALTH_CHECKS: &str = "httpHealthChecks";
pub const NEGS: &str = "networkEndpointGroups";
pub const FIREWALLS: &str = "firewalls";
pub const INSTANCE_GROUPS: &str = "instanceGroups";
pub const INSTANCES: &str = "instances";
pub const DISKS: &str = "disks";
pub const SNAPSHOTS: &str = "snapshots";
pub const ROUTES: &str = "routes";
pub const NETWORKS: &str = "networks";
pub const SUBNETWORKS: &str = "subnetworks";
pub const ROUTERS: &str = "routers";

pub const FORWARDING_RULE: &str = "forwarding-rule";

const KINDS: [(&str, &str); 26] = [
    (FORWARDING_RULES, FORWARDING_RULE),
    (ADDRESSES, "address"),
    (TARGET_POOLS, "target-pool"),
    (HTTP_PROXIES, "target-http-proxy"),
    (HTTPS_PROXIES, "target-https-proxy"),
    (URL_MAPS, "url-map"),
    (CERTIFICATES, "ssl-certificate"),
    (BACKEND_SERVICES, "backend-service"),
    (HEALTH_CHECKS, "health-check"),
    (HTTP_HEALTH_CHECKS, "http-health-check"),
    (NEGS, "network-endpoint-group"),
    (FIREWALLS, "firewall"),
    (INSTANCE_GROUPS, "instance-group"),
    (INSTANCES, "instance"),
    (DISKS, "disk"),
    (SNAPSHOTS, "snapshot"),
    (ROUTES, "route"),
    (ROUTERS, "router"),
    (NETWORKS, "network"),
    (SUBNETWORKS, "subnetwork"),
    ("networkAttachments", "network-attachment"),
    ("packetMirrorings", "packet-mirroring"),
    ("serviceAttachments", "service-attachment"),
    ("targetInstances", "target-instance"),
    ("targetVpnGateways", "target-vpn-gateway"),
    ("vpnGateways", "vpn-gateway"),
];

/// The fields, at any depth, through which one resource uses another.
const LINK_FIELDS: [&str; 11] = [
    "backendService",
    "backupPool",
    "defaultService",
    "errorService",
    "group",
    "healthChecks",
    "instances",
    "service",
    "sslCertificates",
    "target",
    "urlMap",
];

/// Fields with keys inside that look like links, and hold other text.
const TEXT_FIELDS: [&str; 3] = ["labels", "metadataFilters", "serviceDirectoryRegistrations"];

const OWNER_KEYS: [&str; 3] =
    ["kubernetes.io/service-name", "networking.gke.io/service-name", "kubernetes.io/ingress-name"];

#[derive(Debug)]
pub struct Resource {
    /// `projects/P/global/urlMaps/NAME`
    pub path: String,
    /// Differs for a new resource of the same name. It is too large for a signed number.
    pub id: String,
    /// Empty unless the description is a JSON object.
    description: TextMap,
    pub scheme: Option<Box<str>>,
    /// That of an address, or of a forwarding rule.
    pub address: Option<Box<str>>,
    pub opted_out: bool,
    /// The GKE cluster that a machine belongs to.
    pub cluster_label: Option<Box<str>>,
    /// A machine's network tags, or those that a firewall applies to.
    pub tags: Box<[String]>,
    /// How many members an instance group or a NEG has.
    pub size: u64,
    /// The paths that it uses.
    pub links: Box<[String]>,
    /// The paths that use it. Only an address and a disk list them.
    pub users: Box<[String]>,
}

impl Resource {
    pub fn read(item: &Value) -> Result<Self, Unknown> {
        let text = |field: &str| item[field].as_str();
        let (Some(path), Some(id)) = (text("selfLink").and_then(path_of), text("id")) else {
            return Err(Unknown::new("Compute sent a resource without a link or an id"));
        };
        let mut links = Vec::new();
        collect_links(item, false, &mut links);
        links.sort();
        links.dedup();
        let users = item["users"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let tags = [&item["tags"]["items"], &item["targetTags"]].into_iter().filter_map(Value::as_array);
        Ok(Self {
            path: path.to_owned(),
            id: id.to_owned(),
            description: text("description").and_then(texts_in).unwrap_or_default(),
            scheme: text("loadBalancingScheme").map(Box::from),
            address: text("address").or(text("IPAddress")).map(Box::from),
            opted_out: item["labels"].get(names::CLOUD_IGNORE).is_some(),
            cluster_label: item["labels"]["goog-k8s-cluster-name"].as_str().map(Box::from),
            tags: tags.flatten().filter_map(Value::as_str).map(str::to_owned).collect(),
            size: item["size"].as_u64().unwrap_or_default(),
            links: links.into(),
            users: users.map(|link| path_of(link).unwrap_or(link).to_owned()).collect(),
        })
    }

    pub fn name(&self) -> &str {
        name_of(&self.path)
    }

    pub fn collection(&self) -> &str {
        collection_of(&self.path)
    }

    pub fn described(&self, key: &str) -> Option<&str> {
        self.description.get(key).filter(|value| !value.is_empty())
    }

    /// The `namespace/name` in its description, which names no cluster.
    pub fn owner(&self) -> Option<&str> {
        OWNER_KEYS.into_iter().find_map(|key| self.described(key))
    }
}

fn texts_in(json: &str) -> Option<TextMap> {
    let fields: serde_json::Map<_, _> = serde_json::from_str(json).ok()?;
    Some(fields.into_iter().filter_map(|(key, value)| Some((key, value.as_str()?.to_owned()))).collect())
}

fn collect_links(value: &Value, is_link: bool, links: &mut Vec<String>) {
    match value {
        Value::String(link) if is_link => links.push(path_of(link).unwrap_or(link).to_owned()),
        Value::Array(items) => items.iter().for_each(|item| collect_links(item, is_link, links)),
        Value::Object(fields) => {
            for (field, value) in fields.iter().filter(|(field, _)| !TEXT_FIELDS.contains(&field.as_str())) {
                collect_links(value, LINK_FIELDS.contains(&field.as_str()), links);
            }
        }
        _ => {}
    }
}

/// Links may name another host than the one that was called, so only their paths can be compared.
pub fn path_of(link: &str) -> Option<&str> {
    link.get(link.find("/projects/")? + 1..)
}

pub fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

pub fn collection_of(path: &str) -> &str {
    path.rsplit('/').nth(1).unwrap_or_default()
}

/// The project, and the region or zone or `global`.
pub fn parent_of(path: &str) -> &str {
    path.rsplitn(3, '/').nth(2).unwrap_or_default()
}

pub fn id_of(path: &str) -> ResourceId {
    let kind = KINDS.iter().find(|(collection, _)| *collection == collection_of(path));
    ResourceId::new(kind.map_or("resource", |(_, kind)| kind), path)
}

/// Whether the text can only ever be one step of a URL's path.
pub fn is_segment(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "-_.:".contains(character))
}
