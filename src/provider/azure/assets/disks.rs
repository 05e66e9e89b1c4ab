//! Managed disks and snapshots. No tag of the driver names a cluster.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Search;
use crate::{
    domain::{
        Asset, Finding, Proof, ResourceId, Unknown,
        asset::{Role, Storage},
        names, parse,
    },
    provider::{
        AssetListing,
        azure::{
            api::Api,
            groups,
            resource::{self, DISKS, Resource, SNAPSHOTS, group_path, listing_path},
        },
    },
};

pub const DISK: &str = "disk";

pub(super) async fn list(search: Search<'_>) -> Result<AssetListing, Unknown> {
    let (Search { azure, place, query }, mut listing) = (search, AssetListing::default());
    let mut groups = BTreeSet::from([(place.machine_subscription.to_owned(), place.group.to_owned())]);
    for volume in query.receipt.known.volumes.iter().filter(|volume| !volume.handle.is_empty()) {
        match Vec::from_iter(volume.handle.to_lowercase().split('/'))[..] {
            ["", "subscriptions", subscription, "resourcegroups", group, ..]
                if parse::word(subscription).is_ok() && resource::is_group_name(group) =>
            {
                groups.insert((subscription.to_owned(), group.to_owned()));
            }
            _ => listing
                .failures
                .push(Unknown::new(format!("PersistentVolume {} names no managed disk", volume.name))),
        }
    }
    for (subscription, group) in &groups {
        let [disks, snapshots] = [DISKS, SNAPSHOTS].map(|kind| listing_path(subscription, group, kind));
        let (disks, snapshots) = tokio::join!(azure.api.list(&disks), azure.api.list(&snapshots));
        let (disks, snapshots) = (listing.unless_failed(disks), listing.unless_failed(snapshots));
        let is_ignored = !disks.is_empty()
            && groups::is_ignored(azure, &group_path(subscription, group), query.cluster.not_before).await?;
        let ignored_group = is_ignored.then(|| format!("the resource group {group}"));
        listing.assets.extend(disks.iter().filter_map(|item| disk(search, item, ignored_group.as_deref())));
        listing.assets.extend(snapshots.iter().filter_map(|item| snapshot(search, item)));
    }
    Ok(listing)
}

fn storage(search: Search, item: &Value, disk_id: &str) -> Storage {
    let tag = |key| item.tag(&[&format!("kubernetes.io-created-for-{key}")]);
    // Without the provisioner's extra metadata, only the name says which volume the driver made it for.
    let by_name = item.tag(&["k8s-azure-created-by"]).map(|_| item.name());
    Storage {
        size_gib: item["properties"]["diskSizeGB"].as_u64(),
        made_for: tag("pv-name").map(str::to_owned).or(by_name),
        claim: tag("pvc-namespace")
            .zip(tag("pvc-name"))
            .map(|(namespace, name)| format!("{namespace}/{name}")),
        handles: search.query.handles(|volume| volume.handle.eq_ignore_ascii_case(disk_id)),
        ..Storage::default()
    }
}

/// Only the state `Unattached` is idle: a disk can also be on a stopped machine, or in the middle of an export.
fn user_of(disk: &Value) -> Option<String> {
    let state = disk.text("diskState");
    let machine = disk["managedBy"].as_str().filter(|id| !id.is_empty()).map(str::to_lowercase);
    machine.or_else(|| (state != "Unattached").then(|| format!("something, as its state is {state:?}")))
}

/// A disk calls a scale set's machine `SET_3`, and a Node calls it `3`.
fn provider_id_of(machine: &str) -> String {
    let id = machine.trim_start_matches('/').to_lowercase();
    match id.rsplit_once('/').filter(|(parent, _)| parent.contains("/virtualmachinescalesets/")) {
        Some((parent, name)) => format!("{parent}/{}", name.rsplit('_').next().unwrap_or(name)),
        None => id,
    }
}

fn finding(kind: &str, item: &Value) -> Finding {
    let evidence = "the disk driver made it, and nothing shows for which cluster";
    resource::leftover_without_backends(ResourceId::new(kind, &item.id()), Proof::None, evidence)
}

fn disk(search: Search, item: &Value, ignored_group: Option<&str>) -> Option<Asset> {
    let shared_by = item["managedByExtended"].as_array().into_iter().flatten();
    let machines =
        shared_by.chain([&item["managedBy"]]).filter_map(Value::as_str).filter(|id| !id.is_empty());
    let storage = Storage {
        attached_to: user_of(item),
        machines: machines.map(provider_id_of).collect(),
        created_at: item.text("timeCreated").parse().ok(),
        ..storage(search, item, &item.id())
    };
    if storage.handles.is_empty() && storage.made_for.is_none() {
        return None;
    }
    let mut finding = Finding { handle: item.text("uniqueId").into(), ..finding(DISK, item) };
    finding.check_ignore_tag(item.tag(&[names::CLOUD_IGNORE]).map(|_| "it").or(ignored_group));
    Some(Asset {
        is_changing: item.text("provisioningState") == "Deleting",
        ..Asset::new(finding, Role::Disk(storage))
    })
}

fn snapshot(search: Search, item: &Value) -> Option<Asset> {
    let source = item["properties"]["creationData"]["sourceResourceId"].as_str().unwrap_or_default();
    let storage = storage(search, item, source);
    (!storage.handles.is_empty() || item.tag(&["source_volume_id"]).is_some())
        .then(|| Asset::new(finding("snapshot", item), Role::Snapshot(storage)))
}

/// A disk has no ETag, so it is read once more just before the request.
pub async fn delete(api: &Api, finding: &Finding) -> Result<(), Unknown> {
    let Some(disk) = api.resource(&finding.resource.id).await? else { return Ok(()) };
    if finding.handle != disk.text("uniqueId")
        || user_of(&disk).is_some()
        || disk.tag(&[names::CLOUD_IGNORE]).is_some()
    {
        return Err(Unknown::new(format!("{} was replaced, tagged or attached meanwhile", finding.resource)));
    }
    Ok(api.delete(&finding.resource.id).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_scale_sets_machine_loses_the_start_of_its_name() {
        let in_set = "/subscriptions/s/virtualMachineScaleSets/a_b/virtualMachines/a_b_3";
        assert_eq!(provider_id_of(in_set), "subscriptions/s/virtualmachinescalesets/a_b/virtualmachines/3");
        assert_eq!(
            provider_id_of("/subscriptions/s/virtualMachines/a_3"),
            "subscriptions/s/virtualmachines/a_3"
        );
    }
}
