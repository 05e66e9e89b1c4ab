//! The names and descriptions that the controllers give their resources, and what those say of an owner. Pure.

use std::net::IpAddr;

use super::inventory::Item;
use crate::domain::{
    Kind, ObjectRef,
    kinds::service::{default_load_balancer_name, uid_name_in},
};

pub const SERVICE_PREFIX: &str = "kube_service_";
const INGRESS_PREFIX: &str = "kube_ingress_";
pub const SERVICE_ADDRESS: &str = "Floating IP for Kubernetes external service ";
const INGRESS_ADDRESS: &str = "Floating IP for Kubernetes ingress ";
const GROUP_PREFIX: &str = "lb-sg-";
const LONGEST: usize = 255;

/// One object's names.
pub struct Names {
    /// Of its load balancer. A Service also has it as a tag there, and on its listeners.
    pub balancer: String,
    /// How the names of all the cluster's Services start.
    pub cluster_prefix: String,
    /// The name that the provider in Kubernetes itself gave a Service's load balancer.
    pub by_uid: Option<String>,
    /// The description of its floating IP.
    pub address: String,
}

/// What a resource says of whose it is.
pub struct Mention<'a> {
    /// Unset if only a UID is given.
    pub cluster: Option<&'a str>,
    pub object: ObjectRef,
}

fn cut(mut name: String) -> String {
    name.truncate(name.floor_char_boundary(LONGEST));
    name
}

impl Names {
    /// `None` for a kind that no controller on OpenStack serves.
    pub fn of(cluster: &str, object: &ObjectRef) -> Option<Self> {
        let ObjectRef { namespace, name, uid, .. } = object;
        let (prefix, address, by_uid) = match object.kind {
            Kind::Service => (
                SERVICE_PREFIX,
                format!("{SERVICE_ADDRESS}{namespace}/{name}"),
                object.has_uid().then(|| default_load_balancer_name(uid)),
            ),
            Kind::Ingress => {
                (INGRESS_PREFIX, format!("{INGRESS_ADDRESS}{name} in namespace {namespace}"), None)
            }
            Kind::Gateway | Kind::CatalogInstance | Kind::SapInstance => return None,
        };
        Some(Self {
            balancer: cut(format!("{prefix}{cluster}_{namespace}_{name}")),
            cluster_prefix: format!("{SERVICE_PREFIX}{cluster}_"),
            by_uid,
            address: format!("{address} from cluster {cluster}"),
        })
    }

    /// Whether a listener or a pool is named or tagged for the object, as in `listener_0_NAME`.
    pub fn has_child(&self, child: &Item) -> bool {
        let fits = |(kind, index, _): (&str, &str, &str)| {
            child.name == cut(format!("{kind}_{index}_{}", self.balancer))
        };
        let parts = child
            .name
            .split_once('_')
            .and_then(|(kind, rest)| rest.split_once('_').map(|(index, name)| (kind, index, name)));
        child.tags.contains(&self.balancer) || parts.is_some_and(fits)
    }

    pub fn has_security_group(&self, name: &str) -> bool {
        self.by_uid.is_some() && uid_of_group(name).map(default_load_balancer_name) == self.by_uid
    }
}

/// With the proxy protocol, the controller publishes a host name that starts with the address.
pub fn published_ip(published: &str) -> Option<IpAddr> {
    published.parse().or_else(|_| Vec::from_iter(published.split('.').take(4)).join(".").parse()).ok()
}

fn uid_of_group(name: &str) -> Option<&str> {
    let uid = name.strip_prefix(GROUP_PREFIX)?.get(..36)?;
    uid_name_in(&default_load_balancer_name(uid)).map(|_| uid)
}

/// For a load balancer's name or tag, or an Ingress's security group. Only the cluster's name can have an underscore.
pub fn in_name(name: &str) -> Option<Mention<'_>> {
    if uid_name_in(name) == Some(name) {
        return Some(Mention { cluster: None, object: ObjectRef::from_uid_name(name, None) });
    }
    let mut kinds = [(SERVICE_PREFIX, Kind::Service), (INGRESS_PREFIX, Kind::Ingress)].into_iter();
    let (rest, kind) = kinds.find_map(|(prefix, kind)| Some((name.strip_prefix(prefix)?, kind)))?;
    let [name, namespace, cluster] = Vec::from_iter(rest.rsplitn(3, '_'))[..] else { return None };
    Some(Mention {
        cluster: Some(cluster),
        object: ObjectRef::inferred(kind, Some(&format!("{namespace}/{name}"))),
    })
}

pub fn in_security_group(group: &Item) -> Option<Mention<'_>> {
    let Some(uid) = uid_of_group(&group.name) else {
        return in_name(&group.name).filter(|_| group.name.starts_with(INGRESS_PREFIX));
    };
    let described = group.description.strip_prefix("Security Group for ");
    let (path, cluster) = described.and_then(|it| it.split_once(" Service LoadBalancer in cluster ")).unzip();
    Some(Mention {
        cluster,
        object: ObjectRef { uid: uid.to_owned(), ..ObjectRef::inferred(Kind::Service, path) },
    })
}

pub fn in_floating_ip(description: &str) -> Option<Mention<'_>> {
    let (start, cluster) = description.split_once(" from cluster ")?;
    let object = match start.strip_prefix(SERVICE_ADDRESS) {
        Some(path) => ObjectRef::inferred(Kind::Service, Some(path)),
        None => {
            let (name, namespace) = start.strip_prefix(INGRESS_ADDRESS)?.split_once(" in namespace ")?;
            ObjectRef::inferred(Kind::Ingress, Some(&format!("{namespace}/{name}")))
        }
    };
    Some(Mention { cluster: Some(cluster), object })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_whose_name_starts_like_anothers_is_told_apart() {
        let mention = in_name("kube_service_ci_1_shop_web").unwrap();
        assert_eq!((mention.cluster, mention.object.path()), (Some("ci_1"), "shop/web".into()));
    }

    #[test]
    fn a_listener_of_a_service_with_a_longer_name_is_not_this_ones() {
        let names = Names::of("c1", &ObjectRef::inferred(Kind::Service, Some("shop/web"))).unwrap();
        let has = |name: &str| names.has_child(&Item { name: name.into(), ..Item::default() });
        assert!(has("listener_0_kube_service_c1_shop_web") && !has("listener_0_kube_service_c1_shop_web2"));
    }
}
