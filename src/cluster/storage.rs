//! Reads PersistentVolumes, their claims, and the pods that hold those.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use super::{
    Cluster, View,
    plain_objects::{CLAIMS, PODS, PlainObject, VOLUMES},
};
use crate::domain::volume::{Binding, ReclaimPolicy, Volume};

/// The sources that came before CSI: the field of the spec, the field of the disk's id, and the provisioner's name.
const IN_TREE: [(&str, &str, &str); 3] = [
    ("awsElasticBlockStore", "volumeID", "kubernetes.io/aws-ebs"),
    ("gcePersistentDisk", "pdName", "kubernetes.io/gce-pd"),
    ("azureDisk", "diskURI", "kubernetes.io/azure-disk"),
];
/// Set on a claim once a provisioner has been asked for its volume.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";

/// A volume, or a claim that has none yet.
pub struct VolumeWithClaim {
    pub volume: Volume,
    /// Unset if it has no claim, or that is gone.
    pub claim: Option<PlainObject>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn binding(claim: &PlainObject) -> Binding {
    if claim.is_terminating { Binding::Ending } else { Binding::Bound }
}

/// Also returns the UID of the claim that it was bound to.
fn read_volume(object: &DynamicObject) -> (Volume, Option<String>) {
    let (spec, claim) = (&object.data["spec"], &object.data["spec"]["claimRef"]);
    let in_tree = IN_TREE.iter().find(|(field, ..)| spec[field].is_object());
    let volume = Volume {
        name: object.name_any(),
        driver: in_tree.map_or_else(|| text(&spec["csi"]["driver"]), |(.., driver)| (*driver).to_owned()),
        handle: text(in_tree.map_or(&spec["csi"]["volumeHandle"], |(field, id, _)| &spec[field][id])),
        claim: claim.is_object().then(|| format!("{}/{}", text(&claim["namespace"]), text(&claim["name"]))),
        policy: match spec["persistentVolumeReclaimPolicy"].as_str() {
            Some("Delete") => ReclaimPolicy::Delete,
            _ => ReclaimPolicy::Retain,
        },
        binding: Binding::Unclaimed,
        opted_out: false,
    };
    (volume, claim["uid"].as_str().map(str::to_owned))
}

impl Cluster {
    pub async fn volumes(&self, view: &View) -> Result<Vec<VolumeWithClaim>> {
        // The claims come last, so that none that is made between the listings looks as if it were gone.
        let volumes = self.plain_objects(VOLUMES, None, read_volume).await?;
        let of_claim = |it: &DynamicObject| {
            (it.data["spec"]["volumeName"].is_string(), it.annotations().get(PROVISIONER).cloned())
        };
        let claims = self.plain_objects(CLAIMS, None, of_claim).await?;
        let mut claims = HashMap::<_, _>::from_iter(claims.into_iter().map(|it| (it.0.uid.clone(), it)));
        let mut all = Vec::new();
        for (object, (mut volume, claim_uid)) in volumes {
            let claim = claim_uid.as_ref().and_then(|uid| claims.remove(uid)).map(|(claim, _)| claim);
            let namespace = volume.claim.as_ref().and_then(|path| Some(path.split_once('/')?.0));
            volume.opted_out = object.is_opted_out(view)
                || namespace.is_some_and(|name| view.is_namespace_opted_out(name))
                || claim.as_ref().is_some_and(|claim| claim.is_opted_out(view));
            if claim_uid.is_some() {
                volume.binding = claim.as_ref().map_or(Binding::Released, binding);
            }
            all.push(VolumeWithClaim { volume, claim });
        }
        // A claim that names its volume may just have been bound, so it waits for the next read.
        for (claim, (_, driver)) in claims.into_values().filter(|(_, (names_volume, _))| !names_volume) {
            let volume = Volume {
                name: format!("pvc-{}", claim.uid),
                driver: driver.unwrap_or_default(),
                handle: String::new(),
                claim: Some(claim.path()),
                policy: ReclaimPolicy::Unknown,
                binding: binding(&claim),
                opted_out: claim.is_opted_out(view),
            };
            all.push(VolumeWithClaim { volume, claim: Some(claim) });
        }
        Ok(all)
    }

    /// Each pod that keeps one of the claims from going, with the paths of those. One that has no Node does not.
    pub async fn pods_that_hold(&self, claims: &[&PlainObject]) -> Result<Vec<(PlainObject, Vec<String>)>> {
        let paths = BTreeSet::from_iter(claims.iter().map(|claim| claim.path()));
        let held_by = |pod: &DynamicObject| {
            let spec = &pod.data["spec"];
            let volumes = spec["volumes"].as_array().filter(|_| spec["nodeName"].is_string());
            let name = |volume: &Value| match volume["ephemeral"] {
                Value::Null => text(&volume["persistentVolumeClaim"]["claimName"]),
                _ => format!("{}-{}", pod.name_any(), text(&volume["name"])),
            };
            let named = volumes
                .into_iter()
                .flatten()
                .map(|it| format!("{}/{}", pod.namespace().unwrap_or_default(), name(it)));
            Vec::from_iter(named.filter(|path| paths.contains(path)))
        };
        let mut pods = Vec::new();
        for namespace in BTreeSet::from_iter(claims.iter().map(|claim| claim.namespace.as_deref())) {
            pods.extend(self.plain_objects(PODS, namespace, held_by).await?);
        }
        pods.retain(|(_, held)| !held.is_empty());
        Ok(pods)
    }
}
