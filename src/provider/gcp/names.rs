//! The names that ingress-gce derives from a cluster and an object. Pure.

use sha2::{Digest, Sha256};

use super::{
    Place,
    resource::{ADDRESSES, CERTIFICATES, FORWARDING_RULES, HTTP_PROXIES, HTTPS_PROXIES, URL_MAPS},
};
use crate::domain::ObjectRef;

const LONGEST: usize = 63;

fn base36_hash(text: &str, length: usize) -> String {
    let digest = Sha256::digest(text);
    digest.iter().take(length).filter_map(|byte| char::from_digit(u32::from(byte % 36), 36)).collect()
}

fn hex_hash(text: &str, length: usize) -> String {
    head(&hex::encode(Sha256::digest(text)), length).to_owned()
}

fn head(text: &str, length: usize) -> &str {
    &text[..text.floor_char_boundary(length)]
}

pub fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Joins the fields, each shortened in proportion if together they exceed the budget.
fn fitted(budget: usize, fields: &[&str]) -> String {
    let total: usize = fields.iter().map(|field| field.len()).sum();
    if total <= budget {
        return fields.join("-");
    }
    let share = |field: &str| (field.len() - field.len() * (total - budget) / total).saturating_sub(1);
    let spare = budget.saturating_sub(fields.iter().map(|field| share(field)).sum());
    let kept =
        fields.iter().enumerate().map(|(at, field)| head(field, share(field) + usize::from(at < spare)));
    Vec::from_iter(kept).join("-")
}

fn cut(name: String) -> String {
    if name.len() < LONGEST { name } else { format!("{}0", head(&name, LONGEST - 1)) }
}

/// The suffix can push the hash out of the name.
pub fn suffixed(name: &str, suffix: &str) -> String {
    format!("{}{suffix}", head(name, LONGEST.saturating_sub(suffix.len())))
}

fn cluster_hash(place: Place) -> String {
    base36_hash(place.kube_system_uid, 8)
}

/// The names for a Service that ingress-gce serves.
pub struct L4<'a> {
    object: &'a ObjectRef,
    cluster: String,
    pub hash: String,
}

impl<'a> L4<'a> {
    pub fn new(place: Place, object: &'a ObjectRef) -> Self {
        let cluster = cluster_hash(place);
        let hash = base36_hash(&format!("{cluster};{};{}", object.namespace, object.name), 8);
        Self { object, cluster, hash }
    }

    fn start(&self, budget: usize) -> String {
        format!("{}-{}", self.cluster, fitted(budget, &[&self.object.namespace, &self.object.name]))
    }

    /// Also the name of its NEGs, its firewall and its own health check.
    pub fn backend(&self) -> String {
        format!("k8s2-{}-{}", self.start(39), self.hash)
    }

    pub fn rule(&self, protocol: &str) -> String {
        format!("k8s2-{protocol}-{}-{}", self.start(38 - protocol.len()), self.hash)
    }

    pub fn firewall(&self, purpose: &str) -> String {
        format!("k8s2-{}-{}-{purpose}", self.start(38 - purpose.len()), self.hash)
    }

    /// A NEG in a further subnet has a hash of that subnet's name as well.
    pub fn is_neg(&self, name: &str) -> bool {
        let Some(rest) = name.strip_suffix(&self.hash) else { return false };
        let subnet =
            rest.strip_prefix(&format!("k8s2-{}-", self.start(32))).and_then(|rest| rest.strip_suffix('-'));
        name == self.backend() || subnet.is_some_and(|subnet| is_hex(subnet, 6))
    }
}

/// One Ingress's own names under one of the two schemes.
pub struct Frontend {
    pub is_v1: bool,
    /// The collection and name of each resource. Each comes before the resources that it uses.
    pub parts: Vec<(&'static str, String)>,
    pub certificate_prefix: String,
    certificate_suffix: String,
}

impl Frontend {
    /// When these names are too long, they lose first the cluster's id and then the end of the Ingress's name.
    pub fn v1(place: Place, object: &ObjectRef) -> Self {
        let (key, suffix) =
            (format!("{}-{}", object.namespace, object.name), format!("--{}", place.cluster_uid));
        let base_name = if key.ends_with(&suffix) { key } else { cut(key + &suffix) };
        let parts = [
            (FORWARDING_RULES, "fw"),
            (FORWARDING_RULES, "fws"),
            (ADDRESSES, "fw"),
            (HTTP_PROXIES, "tp"),
            (HTTPS_PROXIES, "tps"),
            (URL_MAPS, "um"),
            (CERTIFICATES, "ssl"),
            (CERTIFICATES, "ssl-1"),
        ];
        Self {
            is_v1: true,
            parts: parts
                .map(|(collection, mark)| (collection, cut(format!("k8s-{mark}-{base_name}"))))
                .into(),
            certificate_prefix: format!("k8s-ssl-{}-", hex_hash(&base_name, 16)),
            certificate_suffix: suffix,
        }
    }

    pub fn v2(place: Place, ObjectRef { namespace, name, .. }: &ObjectRef) -> Self {
        let cluster = cluster_hash(place);
        let hash = base36_hash(&format!("{};{namespace};{name}", place.kube_system_uid), 8);
        let base_name = format!("{cluster}-{}-{hash}", fitted(36, &[namespace, name]));
        let parts = [
            (FORWARDING_RULES, "fr"),
            (FORWARDING_RULES, "fs"),
            (ADDRESSES, "fr"),
            (HTTP_PROXIES, "tp"),
            (HTTPS_PROXIES, "ts"),
            (URL_MAPS, "um"),
            (URL_MAPS, "rm"),
        ];
        Self {
            is_v1: false,
            parts: parts.map(|(collection, mark)| (collection, format!("k8s2-{mark}-{base_name}"))).into(),
            certificate_prefix: format!("k8s2-cr-{cluster}-{}-", base36_hash(&base_name, 16)),
            certificate_suffix: String::new(),
        }
    }

    pub fn has(&self, collection: &str, name: &str) -> bool {
        let is_certificate = || {
            let hash = head(name.strip_prefix(&self.certificate_prefix).unwrap_or_default(), 16);
            is_hex(hash, 16)
                && name == cut(format!("{}{hash}{}", self.certificate_prefix, self.certificate_suffix))
        };
        self.parts.iter().any(|part| (part.0, &*part.1) == (collection, name))
            || collection == CERTIFICATES && is_certificate()
    }
}

/// The backend service and health check for a Service port behind NEGs: regional external, and any other.
pub fn port_backends(place: Place, namespace: &str, service: &str, port: &str) -> [String; 2] {
    let cluster = head(place.cluster_uid, 8);
    let hash = hex_hash(&format!("{cluster};{namespace};{service};{port}"), 8);
    ["e-", ""].map(|mark| {
        format!("k8s1-{cluster}-{mark}{}-{hash}", fitted(38 - mark.len(), &[namespace, service, port]))
    })
}

/// Whether this cluster's ingress-gce gives such a name to a backend, for a node port or for NEGs.
pub fn is_port_backend(place: Place, name: &str) -> bool {
    let node_port =
        name.strip_prefix("k8s-be-").and_then(|rest| rest.split_once("--")?.0.parse::<u16>().ok());
    let per_port = name.strip_prefix(&format!("k8s1-{}-", head(place.cluster_uid, 8)));
    node_port.is_some_and(|port| name == cut(format!("k8s-be-{port}--{}", place.cluster_uid)))
        || per_port.and_then(|rest| rest.rsplit_once('-')).is_some_and(|(_, hash)| is_hex(hash, 8))
}

pub fn is_instance_group(place: Place, name: &str) -> bool {
    name.strip_prefix("k8s-ig--").is_some_and(|id| id == place.cluster_uid || id == place.provider_uid)
}

pub fn is_neg(place: Place, name: &str) -> bool {
    is_port_backend(place, name) || name.starts_with(&format!("k8s2-{}-", cluster_hash(place)))
}

/// Whether the name holds the whole of one of this cluster's ids, where a controller puts it.
pub fn has_cluster_id(place: Place, name: &str) -> bool {
    let hash = cluster_hash(place);
    match Vec::from_iter(name.splitn(4, '-'))[..] {
        ["k8s2", first, second, _] => first == hash || second == hash && first.len() <= 3,
        ["k8s", ..] => {
            let suffix = name.rsplit_once("--").map(|(_, id)| id);
            suffix.is_some_and(|id| id == place.cluster_uid || id == place.provider_uid)
                || name.strip_prefix(&format!("k8s-{}-", place.provider_uid)).is_some_and(is_shared_suffix)
        }
        _ => false,
    }
}

/// Any cluster's id, if the name holds the whole of one.
pub fn cluster_id_in(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("k8s-")?;
    let before_suffix =
        || rest.split_once('-').filter(|(_, suffix)| is_shared_suffix(suffix)).map(|(id, _)| id);
    rest.rsplit_once("--").map(|(_, id)| id).filter(|id| is_hex(id, 16)).or_else(before_suffix)
}

/// The hash of any cluster's kube-system, in one of ingress-gce's newer names.
pub fn cluster_hash_in(name: &str) -> Option<&str> {
    name.strip_prefix("k8s2-")?.split('-').take(2).find(|part| part.len() == 8)
}

/// What follows the cluster's id in the names of the cloud controller manager's shared resources.
fn is_shared_suffix(rest: &str) -> bool {
    matches!(rest, "node" | "node-hc" | "node-http-hc")
        || ["tcp", "udp"].iter().any(|protocol| rest.starts_with(&format!("internal-{protocol}-nmv1-")))
}

/// Set if the resource serves all of this cluster's load balancers. For a firewall it is the name of its
/// health check, and otherwise the resource's own name.
pub fn shared_name(place: Place, name: &str) -> Option<String> {
    let (start, l4) =
        (format!("k8s-{}-", place.provider_uid), format!("k8s2-{}-l4-shared-hc", cluster_hash(place)));
    match name.strip_prefix(&start).filter(|rest| is_shared_suffix(rest)) {
        Some(rest) if rest.starts_with("node") => Some(format!("{start}node")),
        Some(_) => Some(name.to_owned()),
        None => {
            name.strip_prefix(&l4).is_some_and(|rest| matches!(rest, "" | "-fw" | "-fw-ipv6")).then_some(l4)
        }
    }
}

/// Whether the cluster's id was generated. Its first eight characters then tell clusters apart, which may not
/// be so for an id that a person chose.
pub fn has_generated_id(place: Place) -> bool {
    is_hex(place.cluster_uid, 16)
}
