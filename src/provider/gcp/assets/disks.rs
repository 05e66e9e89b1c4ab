//! Persistent disks and their snapshots. The driver names no cluster, and only GKE adds labels that do.

use std::collections::BTreeSet;

use super::{Item, Search};
use crate::{
    domain::{
        Asset, Proof, Unknown,
        asset::{Role, Storage},
        volume::Volume,
    },
    provider::{
        AssetListing,
        gcp::{
            project_id,
            resource::{DISKS, SNAPSHOTS, name_of, path_of},
        },
    },
};

const CREATED_FOR: &str = "kubernetes.io/created-for";
/// What a handle has in place of a project or a zone that it leaves open.
const OPEN: [&str; 2] = ["UNSPECIFIED", "multi-zone"];

pub(super) async fn list(search: &Search<'_>) -> Result<AssetListing, Unknown> {
    let (own_project, mut listing) = (search.project.place.project, AssetListing::default());
    let cluster = search.machines().await?.cluster;
    let cluster = cluster.as_deref();
    let of_handles = search
        .query
        .receipt
        .known
        .volumes
        .iter()
        .filter_map(|it| it.handle.strip_prefix("projects/")?.split('/').next());
    let projects = BTreeSet::from_iter(of_handles.filter(|it| !OPEN.contains(it)).chain([own_project]));
    for project in projects {
        project_id(project)
            .map_err(|why| Unknown::new(format!("a volume is in the project {project:?}: {why}")))?;
        let (disks, snapshots) = (
            format!("projects/{project}/aggregated/{DISKS}"),
            format!("projects/{project}/global/{SNAPSHOTS}"),
        );
        let (disks, snapshots) = tokio::join!(search.items(&disks), search.items(&snapshots));
        let (disks, snapshots) = (listing.unless_failed(disks), listing.unless_failed(snapshots));
        listing.assets.extend(disks.iter().filter_map(|item| disk(search, cluster, item)));
        listing.assets.extend(snapshots.iter().filter_map(|item| snapshot(search, cluster, item)));
    }
    Ok(listing)
}

/// The handle of a volume from before CSI is only the disk's name.
fn points_at(search: &Search, volume: &Volume, path: &str) -> bool {
    let place = search.project.place;
    let [_, project, _, location, _, name] = Vec::from_iter(path.split('/'))[..] else { return false };
    let (its_project, its_location) = match Vec::from_iter(volume.handle.split('/'))[..] {
        [_, project, _, location, ..] => (project, location),
        _ => (OPEN[0], OPEN[0]),
    };
    name == volume.disk_name()
        && project == if OPEN.contains(&its_project) { place.project } else { its_project }
        && if OPEN.contains(&its_location) {
            is_in_region(search, location)
        } else {
            location == its_location
        }
}

fn is_in_region(search: &Search, location: &str) -> bool {
    location
        .strip_prefix(search.project.place.region)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

fn disk(search: &Search, cluster: Option<&str>, item: &Item) -> Option<Asset> {
    let described = |key| item.resource.described(&format!("{CREATED_FOR}/{key}"));
    // Without the provisioner's extra metadata, the description is only this sentence, and the name is the volume's.
    let by_name =
        item.text("description").ends_with("created by GCE-PD CSI Driver").then(|| item.resource.name());
    let storage = Storage {
        size_gib: item.text("sizeGb").parse().ok(),
        made_for: described("pv/name").or(by_name).map(str::to_owned),
        claim: described("pvc/namespace")
            .zip(described("pvc/name"))
            .map(|(namespace, name)| format!("{namespace}/{name}")),
        handles: search.query.handles(|volume| points_at(search, volume, &item.resource.path)),
        attached_to: item.resource.users.first().map(|user| name_of(user).to_owned()),
        machines: item.resource.users.iter().map(|user| provider_id_of(user)).collect(),
        created_at: item.text("creationTimestamp").parse().ok(),
        other_cluster: None,
    };
    let is_local =
        item.resource.path.split('/').nth(3).is_some_and(|location| is_in_region(search, location));
    let is_unclaimed = is_local && storage.made_for.is_some() && storage.attached_to.is_none();
    let mut asset = asset(search, cluster, item, is_unclaimed, storage, Role::Disk)?;
    asset.is_changing = item.text("status") == "DELETING";
    Some(asset)
}

/// `PROJECT/ZONE/NAME`, from `projects/PROJECT/zones/ZONE/instances/NAME`.
fn provider_id_of(machine: &str) -> String {
    Vec::from_iter(machine.split('/').skip(1).step_by(2)).join("/")
}

fn snapshot(search: &Search, cluster: Option<&str>, item: &Item) -> Option<Asset> {
    let source = path_of(item.text("sourceDisk")).unwrap_or_default();
    let storage = Storage {
        size_gib: item.text("diskSizeGb").parse().ok(),
        handles: search.query.handles(|volume| points_at(search, volume, source)),
        ..Storage::default()
    };
    let is_drivers = item.resource.described(&format!("{CREATED_FOR}/volumesnapshot/name")).is_some();
    asset(search, cluster, item, is_drivers, storage, Role::Snapshot)
}

/// `may_be_anyones` says whether to list it even if nothing shows its cluster.
fn asset(
    search: &Search,
    cluster: Option<&str>,
    item: &Item,
    may_be_anyones: bool,
    storage: Storage,
    role: fn(Storage) -> Role,
) -> Option<Asset> {
    let label = item.resource.cluster_label.as_deref();
    let is_local =
        item.fields["labels"]["goog-k8s-cluster-location"].as_str().is_none_or(|it| is_in_region(search, it));
    let is_own = label.is_some() && label == cluster && is_local;
    let is_plainly_anothers = label.is_some() && !is_own && (cluster.is_some() || !is_local);
    let is_on_record = search.query.receipt.attributed().any(|line| line.id == item.resource.path);
    if !is_own && !is_on_record && storage.handles.is_empty() && (is_plainly_anothers || !may_be_anyones) {
        return None;
    }
    let finding = if is_own || is_on_record {
        item.finding(Proof::Name, "labelled for this cluster, or seen as its own")
    } else {
        item.finding(Proof::None, "the disk driver made it, and nothing shows for which cluster")
    };
    Some(Asset::new(
        finding,
        role(Storage { other_cluster: label.filter(|_| !is_own).map(str::to_owned), ..storage }),
    ))
}
