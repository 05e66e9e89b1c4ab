//! EBS volumes and snapshots. They are in no VPC, and the driver's default tags name no cluster.

use super::{Search, VOLUME};
use crate::{
    domain::{
        Asset, Check, Proof, ResourceId, Unknown,
        asset::{Role, Storage},
    },
    provider::{
        AssetListing,
        aws::{
            api::{Api, Call, Service},
            owner::{CLUSTER_KEYS, all_cluster_names},
            wire::{self, Tags},
        },
    },
};

const VOLUME_NAME_KEYS: [&str; 2] = ["CSIVolumeName", "kubernetes.io/created-for/pv/name"];
pub const SNAPSHOT_NAME: &str = "CSIVolumeSnapshotName";

type Listed<T> = Result<Vec<T>, Unknown>;

/// An account can have far more snapshots than volumes, so only those with a known key, or one of `keys`, are listed.
pub async fn list_all(
    api: Api<'_>,
    keys: impl IntoIterator<Item = String>,
) -> (Listed<wire::Volume>, Listed<wire::Snapshot>) {
    let volumes = Call::new(Service::Ec2, "DescribeVolumes").with_hidden();
    let known = CLUSTER_KEYS.into_iter().chain(VOLUME_NAME_KEYS).chain([SNAPSHOT_NAME]).map(str::to_owned);
    let snapshots = Call::new(Service::Ec2, "DescribeSnapshots")
        .with("Owner.1", "self")
        .with_filter("tag-key", known.chain(keys));
    tokio::join!(api.list::<wire::VolumePage>(volumes), api.list::<wire::SnapshotPage>(snapshots))
}

/// The name of the PersistentVolume.
pub fn made_for(tags: &Tags) -> Option<&str> {
    VOLUME_NAME_KEYS.iter().find_map(|key| tags.get(key))
}

pub(super) async fn list(search: Search<'_>) -> AssetListing {
    let of_names =
        Vec::from_iter(search.place.clusters().map(|name| format!("kubernetes.io/cluster/{name}")));
    let ((volumes, snapshots), mut listing) =
        (list_all(search.api(), of_names).await, AssetListing::default());
    let (volumes, snapshots) = (listing.unless_failed(volumes), listing.unless_failed(snapshots));
    listing
        .assets
        .extend(volumes.iter().filter(|it| it.status != "deleted").filter_map(|it| volume(search, it)));
    listing.assets.extend(snapshots.iter().filter_map(|it| snapshot(search, it)));
    listing
}

fn volume(search: Search, volume: &wire::Volume) -> Option<Asset> {
    let tags = &volume.tag_set;
    let mut attachments = volume.attachment_set.iter().filter(|it| it.status != "detached");
    let machines = Vec::from_iter(
        attachments.clone().map(|it| it.instance_id.clone().unwrap_or("a resource that AWS manages".into())),
    );
    let storage = Storage {
        size_gib: volume.size,
        attached_to: machines.first().cloned(),
        machines,
        created_at: volume.create_time.as_deref().and_then(|time| time.parse().ok()),
        ..storage(search, &volume.volume_id, tags)
    };
    let is_unclaimed = storage.made_for.is_some() && storage.attached_to.is_none();
    let mut asset =
        asset(search, ResourceId::new(VOLUME, &volume.volume_id), tags, is_unclaimed, storage, Role::Disk)?;
    asset.is_changing = volume.status == "deleting" || attachments.any(|it| it.status == "detaching");
    if !matches!(&*volume.status, "available" | "in-use" | "error") {
        asset.finding.obstruct(format!("its state is {}", volume.status));
    }
    Some(asset)
}

fn snapshot(search: Search, snapshot: &wire::Snapshot) -> Option<Asset> {
    let (resource, tags) = (ResourceId::new("snapshot", &snapshot.snapshot_id), &snapshot.tag_set);
    let storage = Storage { size_gib: snapshot.volume_size, ..storage(search, &snapshot.volume_id, tags) };
    asset(search, resource, tags, tags.get(SNAPSHOT_NAME).is_some(), storage, Role::Snapshot)
}

fn storage(search: Search, volume_id: &str, tags: &Tags) -> Storage {
    let claim = |part| tags.get(&format!("kubernetes.io/created-for/pvc/{part}"));
    Storage {
        made_for: made_for(tags).map(str::to_owned),
        claim: claim("namespace").zip(claim("name")).map(|(namespace, name)| format!("{namespace}/{name}")),
        handles: search.query.handles(|volume| volume.disk_name() == volume_id),
        ..Storage::default()
    }
}

/// `may_be_anyones` says whether to list it even if nothing names a cluster.
fn asset(
    search: Search,
    resource: ResourceId,
    tags: &Tags,
    may_be_anyones: bool,
    storage: Storage,
    role: fn(Storage) -> Role,
) -> Option<Asset> {
    let own = all_cluster_names(tags).find(|name| search.place.is_cluster(name));
    let other = all_cluster_names(tags).find(|name| !search.place.is_cluster(name));
    if own.is_none() && storage.handles.is_empty() && (other.is_some() || !may_be_anyones) {
        return None;
    }
    let (proof, evidence) = match own {
        Some(name) => (Proof::Name, format!("tagged for cluster {name}")),
        None => (Proof::None, "the EBS driver made it, and its tags name no cluster".into()),
    };
    let finding = search
        .finding(resource, proof, &evidence, tags, None)
        .exempt_from(&[Check::Protection, Check::Users]);
    Some(Asset::new(finding, role(Storage { other_cluster: other.map(str::to_owned), ..storage })))
}
