//! The GKE clusters of a project, and whether one of them is this cluster.
//!
//! GKE does not know the ids in the names of load balancers. Firewalls connect the two: their target tag,
//! `gke-NAME-HASH-node`, has the start of GKE's id.

use std::collections::BTreeSet;

use super::{
    Place,
    api::Api,
    names,
    preflight::instance_of,
    project::Project,
    resource::{FIREWALLS, FORWARDING_RULES},
};
use crate::{
    cluster::Cluster,
    domain::{Node, Scope, Sign, Unknown, kinds::service::uid_name_in},
    provider::http::failed_optional_read,
};

/// The endings of what GKE makes with a cluster, and deletes with it.
const TRACES: [&str; 7] = ["all", "vms", "master", "ssh", "exkubelet", "inkubelet", "pe"];

pub struct GkeCluster {
    name: String,
    /// At least the first eight characters.
    id: String,
    /// It may be in the region that was asked about.
    is_local: bool,
    evidence: String,
}

/// What is known of this cluster.
pub struct Clues<'a> {
    pub project: &'a Project<'a>,
    pub tags: &'a BTreeSet<String>,
    pub name: Option<&'a str>,
    pub nodes: &'a [Node],
    pub has_volumes: bool,
}

/// Every cluster, whatever its status. The list is complete for the region, or with none for the whole project.
pub async fn registered(api: &Api, project: &str, region: Option<&str>) -> Result<Vec<GkeCluster>, Sign> {
    let answer = api.gke_clusters(project).await.map_err(|failure| {
        let cause = format!("{} (it needs container.clusters.list)", failure.unknown);
        failed_optional_read(failure.status, Unknown::new(cause))
    })?;
    let is_local = |location: &str| {
        region.is_none_or(|region| {
            location.strip_prefix(region).is_some_and(|it| it.is_empty() || it.starts_with('-'))
        })
    };
    let items = |key| answer[key].as_array().into_iter().flatten();
    if !answer.is_object() || items("missingZones").any(|zone| zone.as_str().is_none_or(is_local)) {
        return Err(Sign::Failed(Unknown::new("GKE's list of clusters is incomplete")));
    }
    let read = |cluster: &serde_json::Value| {
        let [name, id, status] =
            ["name", "id", "status"].map(|key| cluster[key].as_str().unwrap_or_default());
        let evidence = format!("GKE has the cluster {name}, with the status {status}");
        GkeCluster {
            name: name.into(),
            id: id.into(),
            is_local: cluster["location"].as_str().is_none_or(is_local),
            evidence,
        }
    };
    Ok(items("clusters").map(read).collect())
}

fn first(clusters: &[GkeCluster], is_own: impl Fn(&GkeCluster) -> bool) -> Sign {
    Sign::of(clusters.iter().find(|cluster| is_own(cluster)).map(|cluster| cluster.evidence.clone()))
}

pub fn with_tag<'a>(clusters: &[GkeCluster], tags: impl Iterator<Item = &'a str> + Clone) -> Sign {
    first(clusters, |cluster| tags.clone().any(|tag| cluster.has_tag(tag)))
}

pub fn with_name(clusters: &[GkeCluster], name: &str) -> Sign {
    first(clusters, |cluster| cluster.name == name)
}

/// Whether any cluster of the project has the hash in one of these stems.
pub async fn has_any(api: &Api, place: Place<'_>, stems: &BTreeSet<String>) -> Result<bool, Unknown> {
    let answer = api.gke_clusters(place.project).await?;
    if !answer.is_object() || answer["missingZones"].as_array().is_some_and(|zones| !zones.is_empty()) {
        return Err(Unknown::new("GKE's list of clusters is incomplete"));
    }
    let mut ids = answer["clusters"].as_array().into_iter().flatten().map(|it| it["id"].as_str()?.get(..8));
    Ok(ids.any(|hash| hash.is_none_or(|hash| stems.iter().any(|stem| stem.ends_with(hash)))))
}

/// gcloud names a cluster `gke_PROJECT_LOCATION_NAME`.
pub async fn look_up(api: &Api, cluster: &Cluster) -> Result<Option<Scope>, Unknown> {
    let ["gke", project, location, name] =
        Vec::from_iter(cluster.name.iter().flat_map(|it| it.split('_')))[..]
    else {
        return Ok(None);
    };
    super::project_id(project).map_err(|why| Unknown::new(format!("project {project:?}: {why}")))?;
    let is_this = |listed: &serde_json::Value| {
        let endpoints = [
            &listed["endpoint"],
            &listed["privateClusterConfig"]["privateEndpoint"],
            &listed["controlPlaneEndpointsConfig"]["dnsEndpointConfig"]["endpoint"],
        ];
        listed["location"] == location
            && endpoints.iter().filter_map(|it| it.as_str()).any(|it| cluster.is_served_at(it))
    };
    if !api.gke_clusters(project).await?["clusters"].as_array().into_iter().flatten().any(is_this) {
        return Err(Unknown::new(format!("GKE has no cluster {name} at {}", cluster.server)));
    }
    let region = Vec::from_iter(location.split('-').take(2)).join("-");
    Ok(Some(Scope::new([("project", project), ("region", &region)])))
}

/// The `NAME` of `gke-NAME-HASH-…`.
pub fn cluster_name_in(text: &str) -> Option<&str> {
    Some(name_and_hash(text)?.0)
}

/// The `NAME-HASH` of `gke-NAME-HASH-…`.
pub fn stem(text: &str) -> Option<&str> {
    let (name, hash) = name_and_hash(text)?;
    without_prefix(text)?.get(..name.len() + 1 + hash.len())
}

/// People name their own firewalls like GKE's, with other endings. Multi-cluster Services add `mcsd`.
pub fn is_own_firewall_name(name: &str) -> bool {
    let ending = without_prefix(name).zip(stem(name)).and_then(|(rest, stem)| rest.get(stem.len() + 1..));
    ending.is_some_and(|ending| ending == "mcsd" || TRACES.contains(&ending))
}

/// The clusters that have firewalls or a control plane's endpoint in the project.
pub fn traced(project: &Project) -> Vec<GkeCluster> {
    let candidates =
        project.inventory.all().filter(|it| matches!(it.collection(), FIREWALLS | FORWARDING_RULES));
    let traces =
        candidates.filter(|it| it.name().rsplit('-').next().is_some_and(|last| TRACES.contains(&last)));
    let read = |trace: &super::resource::Resource| {
        let (name, hash) = name_and_hash(trace.name())?;
        let evidence = format!("GKE keeps {} for it, and its list of clusters could not be read", trace.path);
        Some(GkeCluster { name: name.into(), id: hash.into(), is_local: true, evidence })
    };
    traces.filter_map(read).collect()
}

pub fn without_prefix(name: &str) -> Option<&str> {
    name.strip_prefix("gke-").or_else(|| name.strip_prefix("gk3-"))
}

/// Splits `gke-NAME-HASH-…`. The name itself may have eight hex digits, such as a date.
fn name_and_hash(text: &str) -> Option<(&str, &str)> {
    let rest = without_prefix(text)?;
    let hash_at =
        |dash: usize| rest.get(dash + 1..)?.split_once('-').map(|it| it.0).filter(|it| names::is_hex(it, 8));
    rest.rmatch_indices('-').find_map(|(dash, _)| Some((rest.get(..dash)?, hash_at(dash)?)))
}

impl GkeCluster {
    fn has_tag(&self, tag: &str) -> bool {
        without_prefix(tag).is_some_and(|rest| rest.split('-').any(|part| self.id.get(..8) == Some(part)))
    }

    /// A Node's name has the cluster's, which may be cut to 15 characters.
    fn may_have(&self, node: &Node) -> bool {
        let start = self.name.get(..15).map_or_else(|| format!("{}-", self.name), str::to_owned);
        instance_of(node)
            .and_then(|(.., name)| without_prefix(name))
            .is_some_and(|name| name.starts_with(&start))
    }
}

impl Clues<'_> {
    /// A name counts only if no tag is known, because a new cluster may have the name of a dead one.
    pub fn find_among(&self, clusters: &[GkeCluster]) -> Sign {
        if !self.tags.is_empty() {
            return with_tag(clusters, self.tags.iter().map(String::as_str));
        }
        if let Some(name) = self.name {
            return first(clusters, |cluster| {
                cluster.is_local && cluster.name == name && !self.is_anothers(cluster)
            });
        }
        let may_be_own = |cluster: &&GkeCluster| {
            cluster.is_local
                && !self.is_anothers(cluster)
                && (self.nodes.is_empty() || self.nodes.iter().any(|it| cluster.may_have(it)))
        };
        match clusters.iter().find(may_be_own).filter(|_| self.has_volumes || self.has_resources()) {
            Some(cluster) => Sign::Failed(Unknown::new(format!(
                "no firewall shows which GKE cluster this was, and it may be the living {}; set --cluster-name",
                cluster.name
            ))),
            None => Sign::Absent,
        }
    }

    /// Whether a firewall that is named after another cluster's id applies to its machines.
    fn is_anothers(&self, cluster: &GkeCluster) -> bool {
        let has_an_id = |name: &str| {
            name.starts_with("k8s-fw-l7--") || name.ends_with("-node-http-hc") || name.ends_with("-node-hc")
        };
        let mut firewalls = self.project.inventory.all().filter(|it| has_an_id(it.name()));
        firewalls.any(|firewall| firewall.tags.iter().any(|tag| cluster.has_tag(tag)))
    }

    fn has_resources(&self) -> bool {
        let place = self.project.place;
        let mut names = self.project.inventory.all().map(|resource| resource.name());
        // Only a receipt's Nodes could tie a name that comes from a UID to the cluster.
        let has_uid = |name| !self.nodes.is_empty() && uid_name_in(name).is_some();
        names.any(|name| {
            names::has_cluster_id(place, name) || names::is_port_backend(place, name) || has_uid(name)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_in_the_name_is_not_taken_for_the_hash() {
        assert_eq!(stem("gke-e2e-20261130-a-0a1b2c3d-node"), Some("e2e-20261130-a-0a1b2c3d"));
        assert!(is_own_firewall_name("gke-e2e-20261130-a-0a1b2c3d-vms"));
        assert!(!is_own_firewall_name("gke-c1-0a1b2c3d-allow-all"));
    }
}
