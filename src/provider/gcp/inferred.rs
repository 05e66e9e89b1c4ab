//! Infers objects from the names and descriptions in a project. Pure.

use std::collections::{BTreeMap, HashSet};

use super::{
    inventory::Inventory,
    names,
    preflight::LOST_UID,
    project::Project,
    resource::{INSTANCES, Resource, collection_of, name_of},
};
use crate::{
    domain::{Kind, ObjectRef, kinds::service::uid_name_in},
    provider::{ClusterProof, InferredObject},
};

/// The machines that a target pool may list.
pub struct Machines<'a> {
    pub nodes: &'a HashSet<String>,
    pub existing: &'a Inventory,
}

impl Machines<'_> {
    /// A machine that is no Node may be a former one. It is another cluster's only if this cluster's machines are
    /// known, and it lacks their tags.
    fn is_foreign(&self, path: &str, project: &Project) -> bool {
        let Some(machine) = self.existing.get(path) else { return false };
        let own_tags = Vec::from_iter(project.node_tags());
        let are_ours_known = !self.nodes.is_empty() || !own_tags.is_empty();
        are_ours_known && !machine.tags.iter().any(|tag| own_tags.contains(&tag))
    }
}

pub fn objects(project: &Project, machines: &Machines) -> Vec<InferredObject> {
    let (mut by_uid_name, mut by_name) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for resource in project.inventory.all().filter(|resource| is_in_region(project, resource)) {
        match uid_name_of(resource.name()) {
            Some(uid_name) => by_uid_name.entry(uid_name).or_default().push(resource),
            None if resource.name().starts_with("k8s") => by_name.extend(inferred_by_name(resource)),
            None => {}
        }
    }
    let by_uid_name = by_uid_name.into_iter().filter_map(|(uid_name, resources)| {
        let path = resources.iter().find_map(|resource| resource.owner());
        Some(InferredObject::new(
            ObjectRef::from_uid_name(uid_name, path),
            proof(project, &resources, machines)?,
        ))
    });
    by_uid_name.chain(by_name).collect()
}

pub fn is_in_region(project: &Project, resource: &Resource) -> bool {
    match Vec::from_iter(resource.path.split('/'))[..] {
        [_, _, "regions", region, ..] => region == project.place.region,
        [_, _, "zones", zone, ..] => {
            zone.rsplit_once('-').is_some_and(|(region, _)| region == project.place.region)
        }
        _ => true,
    }
}

pub fn uid_name_of(name: &str) -> Option<&str> {
    uid_name_in(name).filter(|uid_name| {
        ["", "k8s-", "k8s-fw-"].iter().any(|start| name.starts_with(&format!("{start}{uid_name}")))
    })
}

fn inferred_by_name(resource: &Resource) -> Option<InferredObject> {
    let is_ingress = resource.described("kubernetes.io/ingress-name").is_some();
    // A backend of an Ingress names a Service too, which has no load balancer of its own.
    let path = resource.owner().filter(|_| is_ingress || resource.name().starts_with("k8s2-"))?;
    let kind = if is_ingress { Kind::Ingress } else { Kind::Service };
    Some(InferredObject::new(ObjectRef::inferred(kind, Some(path)), ClusterProof::ByName))
}

/// These resources have no cluster id in their names, so what they link to must show which cluster they are
/// in. `None` means another cluster.
fn proof(project: &Project, resources: &[&Resource], machines: &Machines) -> Option<ClusterProof> {
    let links = || resources.iter().flat_map(|resource| &resource.links);
    let proven =
        |link: &String| ClusterProof::Proven(format!("it leads to this cluster's {}", name_of(link)));
    let is_own =
        |link: &&String| names::has_cluster_id(project.place, name_of(link)) || project.is_own_group(link);
    let has_another_id = |link: &String| {
        let name = name_of(link);
        collection_of(link) != INSTANCES
            && (name.starts_with("k8s-")
                || name.starts_with("k8s2-") && project.place.kube_system_uid != LOST_UID)
    };
    if let Some(link) = links().find(is_own) {
        Some(proven(link))
    } else if links().any(has_another_id) {
        None
    } else if let Some(node) = links().find(|link| machines.nodes.contains(*link)) {
        Some(proven(node))
    } else {
        (!links().any(|link| machines.is_foreign(link, project))).then_some(ClusterProof::Unproven)
    }
}
