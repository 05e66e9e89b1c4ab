//! What shows that a cluster lives, also while it has no machines.

use std::collections::BTreeSet;

use super::{
    Gcp, Place,
    cloud::is_own_neg,
    gke, inferred, inventory, machines, names,
    preflight::instance_of,
    project::Project,
    resource::{NEGS, Resource, name_of},
};
use crate::{
    domain::{Node, Sign, SignsOfLife, Unknown},
    provider::AssetQuery,
};

pub const ONLY_SHARED_FIREWALLS: &str =
    "it has only firewalls in a Shared VPC, so the cluster may live in another project";

pub async fn signs(gcp: &Gcp, asked: AssetQuery<'_>) -> Result<SignsOfLife, Unknown> {
    let AssetQuery { cluster: query, nodes, receipt, .. } = asked;
    let place = Place::of(query.scope)?;
    let (inventory, listed, groups, registry) = tokio::join!(
        gcp.inventory(query),
        gcp.machines(query.scope, query.not_before),
        inventory::instance_groups(&gcp.api, place),
        gke::registered(&gcp.api, place.project, Some(place.region)),
    );
    let (inventory, listed, groups) = (inventory?.value, listed?, groups?);
    let project = &Project { place, inventory: &inventory };
    let mut tags = gcp.remember_node_tags(project);
    // A cluster without load balancers has no firewall that shows its tag, except GKE's own.
    let stems = asked.on_record("firewall").map(name_of).filter_map(gke::stem);
    tags.extend(stems.map(|stem| format!("gke-{stem}-node")));
    let (paths, name) = (machines::paths_of(nodes), gcp.environment.cluster_name.as_deref());

    let is_node = |machine: &&Resource| {
        paths.contains(&machine.path)
            || machine.tags.iter().any(|tag| tags.contains(tag))
            || name.is_some()
                && machine.cluster_label.as_deref() == name
                && inferred::is_in_region(project, machine)
    };
    let negs = inventory.all().filter(|item| item.collection() == NEGS && is_own_neg(project, item));
    let mut backends =
        negs.chain(groups.iter().filter(|group| names::is_instance_group(place, group.name())));
    let machine = (listed.existing.all().find(is_node).map(|it| format!("its instance {} exists", it.path)))
        .or_else(|| {
            backends.find(|group| group.size > 0).map(|group| format!("{} has backends", group.path))
        });
    let scaling_group = groups.iter().find(|group| {
        nodes.iter().any(|node| has_made(group, node))
            || nodes.is_empty() && name.is_some_and(|name| is_installers_group(group, name))
    });

    let clues =
        gke::Clues { project, tags: &tags, name, nodes, has_volumes: !receipt.known.volumes.is_empty() };
    // GKE's list is the better witness: a failed delete of a cluster can leave its firewalls behind.
    let (control_plane, registry) = match registry {
        Ok(clusters) => (Sign::Absent, clues.find_among(&clusters)),
        Err(sign) => (clues.find_among(&gke::traced(project)), sign),
    };
    let registry = match registry {
        Sign::Absent | Sign::Unavailable(_) if may_be_elsewhere(gcp, place, asked).await? => {
            Sign::Failed(Unknown::new(ONLY_SHARED_FIREWALLS))
        }
        sign => sign,
    };
    Ok(SignsOfLife {
        machines: Sign::of(machine),
        karpenter_machines: Vec::new(),
        scaling_groups: Sign::of(
            scaling_group.map(|group| format!("its instance group {} exists", group.path)),
        ),
        control_plane,
        registry,
    })
}

/// Every project of a Shared VPC sees the firewalls of all its clusters, but only its own machines and GKE clusters.
async fn may_be_elsewhere(gcp: &Gcp, place: Place<'_>, asked: AssetQuery<'_>) -> Result<bool, Unknown> {
    if BTreeSet::from_iter(asked.kinds_found_by_name()) != BTreeSet::from(["firewall"]) {
        return Ok(false);
    }
    Ok(place.network_project != place.project || gcp.api.is_shared_vpc_host(place.project).await?)
}

/// Installers such as kops put the cluster's name in those of its groups, with dashes for its dots.
pub fn is_installers_group(group: &Resource, cluster: &str) -> bool {
    gke::without_prefix(group.name()).is_none()
        && format!("-{}-", group.name()).contains(&format!("-{}-", cluster.replace('.', "-")))
}

/// A managed group names its instances after itself, with a random ending. GKE adds `-grp` to the group's name.
fn has_made(group: &Resource, node: &Node) -> bool {
    let stem = instance_of(node).and_then(|(_, _, name)| name.rsplit_once('-')).map(|(stem, _)| stem);
    stem == Some(group.name().trim_end_matches("-grp"))
}
