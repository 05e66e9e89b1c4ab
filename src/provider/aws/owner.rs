//! What a name or a set of tags says about whose a resource is.

use std::sync::{Arc, OnceLock};

use sha2::{Digest, Sha256};

use super::{
    Flags, Place,
    claim::{self, AUTO_MODE, CLOUD_CONTROLLER, LOAD_BALANCER_CONTROLLER},
    wire::Tags,
};
use crate::{
    domain::{Finding, Identity, Kind, Proof, ResourceId, Subject, kinds::service},
    provider::Query,
};

/// The tags of a controller that deploys each object, or group of Ingresses, as a "stack".
struct StackTags {
    controller: &'static str,
    cluster_keys: &'static [&'static str],
    domain: &'static str,
}

static STACK_TAGS: [StackTags; 2] = [
    StackTags {
        controller: LOAD_BALANCER_CONTROLLER,
        cluster_keys: &["elbv2.k8s.aws/cluster", "ingress.k8s.aws/cluster"],
        domain: "k8s.aws",
    },
    StackTags { controller: AUTO_MODE, cluster_keys: &["eks:eks-cluster-name"], domain: "eks.amazonaws.com" },
];

/// The keys under which one controller tags the stacks of one kind of object.
struct StackKeys {
    family: &'static StackTags,
    /// Set for a Gateway, whose ALB and NLB have keys of their own.
    gateway_type: Option<&'static str>,
    stack: String,
    resource: String,
}

impl StackKeys {
    fn new(family: &'static StackTags, kind: &str, gateway_type: Option<&'static str>) -> Self {
        let prefix = Vec::from_iter([kind, family.domain].into_iter().chain(gateway_type)).join(".");
        Self {
            family,
            gateway_type,
            stack: format!("{prefix}/stack"),
            resource: format!("{prefix}/resource"),
        }
    }
}

/// EKS puts it on what it makes for a cluster, and on the instances that join one.
pub const EKS_CLUSTER_TAG: &str = "aws:eks:cluster-name";
/// The keys whose value is a cluster's name. Those from the fifth on repeat a component's flag, which is free text.
pub const CLUSTER_KEYS: [&str; 7] = [
    "KubernetesCluster",
    "eks:cluster-name",
    "eks:eks-cluster-name",
    EKS_CLUSTER_TAG,
    "elbv2.k8s.aws/cluster",
    "cluster.k8s.amazonaws.com/name",
    "ebs.csi.aws.com/cluster-name",
];

pub const SERVICE_NAME_TAG: &str = "kubernetes.io/service-name";

pub struct Owner<'a> {
    flags: &'a Flags,
    pub place: Place<'a>,
    /// Other cluster names that the object's own load balancer is tagged with. Its controller uses them, and
    /// cloudhold was not told.
    pub other_clusters: Vec<String>,
    pub query: &'a Query<'a>,
    path: String,
    /// The cloud controller manager's name for its load balancer. Only a Service has one.
    pub uid_name: Option<String>,
    stack_keys: [StackKeys; 2],
    neighbours: OnceLock<Vec<(Arc<Subject>, Vec<Identity>)>>,
}

impl<'a> Owner<'a> {
    /// `None` for a kind that no controller on AWS serves.
    pub fn new(flags: &'a Flags, place: Place<'a>, query: &'a Query<'a>) -> Option<Self> {
        let of_both = |kind| STACK_TAGS.each_ref().map(|family| StackKeys::new(family, kind, None));
        let (stack_keys, uid_name) = match query.object.kind {
            Kind::Service => {
                (of_both("service"), Some(service::default_load_balancer_name(&query.object.uid)))
            }
            Kind::Ingress => (of_both("ingress"), None),
            Kind::Gateway => {
                (["alb", "nlb"].map(|it| StackKeys::new(&STACK_TAGS[0], "gateway", Some(it))), None)
            }
            Kind::CatalogInstance | Kind::SapInstance => return None,
        };
        Some(Self {
            flags,
            place,
            other_clusters: Vec::new(),
            query,
            path: query.object.path(),
            uid_name,
            stack_keys,
            neighbours: OnceLock::new(),
        })
    }

    /// Whether the object asks the cloud controller manager for a `classic` or an `nlb` load balancer.
    pub fn wants(&self, kind: &str) -> bool {
        self.query.record.current.as_ref().is_some_and(|current| is_cloud_controller(current, kind))
    }

    pub fn has_published(&self, host: &str) -> bool {
        is_among(host, &self.query.record.addresses)
    }

    pub fn has_cluster_tag(&self, tags: &Tags) -> bool {
        self.place.clusters().any(|cluster| has_cluster_tag(tags, cluster))
    }

    /// The cluster name that `is_tagged` accepts, and what that proves together with a tag that names the object.
    fn cluster_where(&self, is_tagged: impl Fn(&str) -> bool) -> Option<(String, Proof)> {
        let own = self.place.clusters().find(|cluster| is_tagged(cluster));
        own.map(|cluster| (cluster.to_owned(), Proof::Name)).or_else(|| {
            let other = self.other_clusters.iter().find(|cluster| is_tagged(cluster))?;
            Some((format!("{other}, which is not the name that cloudhold knows"), Proof::None))
        })
    }

    /// An Ingress's resources are named after its name or group, and those of other kinds after a hash of the UID.
    pub fn has_uid_hashed_names(&self) -> bool {
        !self.query.object.kind.info().shares_resources
    }

    /// The names that either controller gives the security group of this Service's or Gateway's load balancer.
    pub fn uid_hashed_security_group_names(&self) -> Vec<String> {
        let object = self.query.object;
        // The cloud controller manager hashes its own --cluster-name, which most leave at the default.
        (self.place.clusters().chain(["kubernetes"]))
            .map(|cluster| self.hashed_name(&[cluster, &object.name, &object.namespace, &object.uid]))
            .collect()
    }

    /// Whether the Load Balancer Controller would give this name to this very object's load balancer.
    pub fn is_uid_hashed_name(&self, name: &str) -> bool {
        let uid = &self.query.object.uid;
        let for_scheme =
            |scheme| self.place.clusters().any(|cluster| self.hashed_name(&[cluster, uid, scheme]) == name);
        self.has_uid_hashed_names() && ["internal", "internet-facing"].into_iter().any(for_scheme)
    }

    pub fn name_prefix(&self) -> String {
        let short = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).take(8).collect::<String>();
        format!("k8s-{}-{}-", short(&self.query.object.namespace), short(&self.query.object.name))
    }

    fn hashed_name(&self, hashed: &[&str]) -> String {
        self.name_prefix() + &hex::encode(&Sha256::digest(hashed.concat())[..5])
    }

    /// Matches a target group of the cloud controller manager. Its tags would equally fit another Service of
    /// the same name.
    pub fn by_service_tag(&self, resource: &ResourceId, tags: &Tags) -> Option<Finding> {
        if !self.has_service_tag(tags) {
            return None;
        }
        let (cluster, proof) = self.cluster_where(|cluster| has_cluster_tag(tags, cluster))?;
        let evidence = format!("tagged {SERVICE_NAME_TAG}={} in cluster {cluster}", self.path);
        let mut finding = Finding::leftover(resource.clone(), proof, evidence).wanted_if(self.wants("nlb"));
        if let Some(other) = self.neighbours_with(|identity, _| is_cloud_controller(identity, "nlb")).next() {
            finding.spare(format!("the new {} wants it", other.reference));
        }
        Some(finding)
    }

    /// A resource of the Load Balancer Controller or Auto Mode.
    pub fn by_stack_tags(
        &self,
        resource: &ResourceId,
        tags: &Tags,
        is_target_group: bool,
    ) -> Option<Finding> {
        let StackKeys { family, gateway_type, stack: stack_key, resource: resource_key } =
            self.own_stack_keys(tags)?;
        let (cluster, proof) = self
            .cluster_where(|cluster| family.cluster_keys.iter().any(|key| tags.get(key) == Some(cluster)))?;
        let stack = tags.get(stack_key)?;
        let asks_for_stack = |identity: &Identity, path: &str| {
            identity.controller == family.controller
                && identity.get(claim::GATEWAY_TYPE) == *gateway_type
                && identity.get("group").unwrap_or(path) == stack
        };
        let evidence = format!("tagged {stack_key}={stack} in cluster {cluster}");
        let wanted =
            self.query.record.current.as_ref().is_some_and(|current| asks_for_stack(current, &self.path));
        let mut finding = Finding::leftover(resource.clone(), proof, evidence).wanted_if(wanted);

        let is_group = stack != self.path;
        let part = tags.get(resource_key).filter(|part| is_group && is_target_group && part.contains('/'));
        if wanted {
            // Another member's target group must not go on this object's record.
            return part
                .is_none_or(|part| self.query.subject.is_some_and(|own| could_own(own, part)))
                .then_some(finding);
        }
        // The controller keeps serving an Ingress whose class was deleted, and keeps its finalizer on it.
        // It also keeps that on a Gateway that has moved to another class, which it no longer looks at.
        let has_moved =
            |own: &Subject| own.gateway().is_some_and(|it| self.query.classes.of_gateway(it).is_some());
        let asking = self.query.subject.filter(|own| own.asks_for_load_balancer() && !has_moved(own));
        if asking.is_some_and(|own| claim::traces(own).iter().any(|trace| asks_for_stack(trace, &self.path)))
        {
            finding
                .obstruct("its controller has not let go of the living object, so it may still be serving");
        }
        let members: Vec<_> = self.neighbours_with(asks_for_stack).collect();
        match (members.first(), part) {
            (None, _) => {}
            (Some(member), None) => finding.spare(format!("{} wants it", member.reference)),
            (Some(_), Some(part)) => {
                let is_own = self.query.subject.is_some_and(|own| could_own(own, part))
                    || self.query.record.has_seen(resource);
                if !is_own || members.iter().any(|member| could_own(member, part)) {
                    return None;
                }
            }
        }
        Some(finding)
    }

    /// Whether the tags name this object, in whichever cluster.
    pub fn is_named_in(&self, tags: &Tags) -> bool {
        self.has_service_tag(tags) || self.own_stack_keys(tags).is_some()
    }

    fn own_stack_keys(&self, tags: &Tags) -> Option<&StackKeys> {
        self.stack_keys
            .iter()
            .find(|keys| tags.get(&keys.stack).is_some_and(|stack| self.has_had_stack(stack)))
    }

    fn has_service_tag(&self, tags: &Tags) -> bool {
        self.uid_name.is_some() && tags.get(SERVICE_NAME_TAG) == Some(&self.path)
    }

    /// Whether the tags are those of this object, or of its group, in this cluster.
    pub fn is_tagged_own(&self, tags: &Tags) -> bool {
        self.is_named_in(tags)
            && self.cluster_where(|cluster| tagged_clusters(tags).any(|it| it == cluster)).is_some()
    }

    /// The groups of Ingresses that the object is in, or has been.
    pub fn groups(&self) -> impl Iterator<Item = &str> {
        let identities = self.query.record.identities.iter().chain(&self.query.record.current);
        let groups = identities.filter_map(|identity| identity.get("group"));
        groups.filter(|group| !self.has_uid_hashed_names() && claim::is_group_name(group))
    }

    fn has_had_stack(&self, stack: &str) -> bool {
        stack == self.path || self.groups().any(|group| group == stack)
    }

    fn neighbours_with(&self, asks: impl Fn(&Identity, &str) -> bool) -> impl Iterator<Item = &Subject> {
        let neighbours = self.neighbours.get_or_init(|| {
            let identify = |other: Arc<Subject>| {
                let claimed = claim::claim(self.flags, &other, self.query.classes);
                // An Ingress whose class was deleted is still served, and only its finalizer shows which
                // group it is in.
                let identities = claimed.into_iter().chain(claim::traces(&other)).collect();
                (other, identities)
            };
            self.query.neighbours.of(self.query.object).into_iter().map(identify).collect()
        });
        (neighbours.iter())
            .filter(move |(other, identities)| {
                identities.iter().any(|identity| asks(identity, &other.reference.path()))
            })
            .map(|(other, _)| &**other)
    }
}

pub fn is_among(host: &str, addresses: &[String]) -> bool {
    addresses.iter().any(|address| address.eq_ignore_ascii_case(host))
}

/// Whether the cloud controller manager, or an installer, tagged it for the cluster.
pub fn has_cluster_tag(tags: &Tags, cluster: &str) -> bool {
    tags.get(&format!("kubernetes.io/cluster/{cluster}")) == Some("owned")
        || tags.get("KubernetesCluster") == Some(cluster)
}

/// Whether the Load Balancer Controller or Auto Mode tagged it for the cluster.
pub fn has_stack_cluster_tag(tags: &Tags, cluster: &str) -> bool {
    STACK_TAGS.iter().flat_map(|family| family.cluster_keys).any(|key| tags.get(key) == Some(cluster))
}

/// The cluster names that an installer, EKS or the cloud controller manager tagged it with.
pub fn cluster_names(tags: &Tags) -> impl Iterator<Item = &str> {
    let in_values = CLUSTER_KEYS.into_iter().take(4).filter_map(|key| tags.get(key));
    tags.0.keys().filter_map(|key| key.strip_prefix("kubernetes.io/cluster/")).chain(in_values)
}

/// [`cluster_names`], and those of the other controllers.
pub fn tagged_clusters(tags: &Tags) -> impl Iterator<Item = &str> {
    let keys = STACK_TAGS.iter().flat_map(|family| family.cluster_keys);
    cluster_names(tags).chain(keys.filter_map(|key| tags.get(key)))
}

/// [`tagged_clusters`], and those of the CNI and the disk driver.
pub fn all_cluster_names(tags: &Tags) -> impl Iterator<Item = &str> {
    tagged_clusters(tags).chain(CLUSTER_KEYS.into_iter().filter_map(|key| tags.get(key)))
}

/// Whether it has the cluster's tag, and no other cluster's.
pub fn is_only_of(tags: &Tags, place: Place) -> bool {
    place.clusters().any(|cluster| has_cluster_tag(tags, cluster))
        && cluster_names(tags).all(|name| place.is_cluster(name))
}

/// Whether any controller's tags name an owner.
pub fn names_an_owner(tags: &Tags) -> bool {
    tags.0.keys().any(|key| key == SERVICE_NAME_TAG || key.ends_with("/stack"))
}

fn is_cloud_controller(identity: &Identity, kind: &str) -> bool {
    identity.controller == CLOUD_CONTROLLER && identity.get("type") == Some(kind)
}

/// `part` is `namespace/ingress-service:port`, where a dash may belong to either name.
fn could_own(ingress: &Subject, part: &str) -> bool {
    let backend = part.strip_prefix(&ingress.reference.path()).and_then(|rest| rest.strip_prefix('-'));
    let Some((service, _)) = backend.and_then(|backend| backend.split_once(':')) else { return false };
    let mut actions =
        ingress.annotations().filter(|(key, _)| key.starts_with("alb.ingress.kubernetes.io/actions."));
    ingress.ingress().is_some_and(|spec| spec.backends.iter().any(|backend| backend.service == service))
        || actions.any(|(_, action)| action.contains(&format!("\"{service}\"")))
}
