//! Machines that are not this cluster's Nodes. A cluster restored from a backup has the same UIDs.

use std::collections::HashSet;

use super::{
    Place,
    api::Api,
    inventory::{self, Inventory},
    preflight::instance_of,
    resource::{INSTANCES, TARGET_POOLS, collection_of},
    search::protect_traffic,
};
use crate::{
    cluster::Cluster,
    provider::{Finding, Unknown},
};

/// Leaves out the machines' metadata, which is large and may be secret.
pub const FIELDS: &str =
    "kind,nextPageToken,unreachables,warning,items/*/warning,items/*/instances(id,selfLink)";

/// Only machines that exist: an old pool also lists Nodes that are long gone.
pub struct Strangers(pub HashSet<String>);

pub fn is_serving_pool(finding: &Finding) -> bool {
    finding.is_leftover()
        && collection_of(&finding.resource.id) == TARGET_POOLS
        && !finding.used_by.is_empty()
}

pub async fn list(api: &Api, place: Place<'_>, cluster: &Cluster) -> Result<Strangers, Unknown> {
    let instances =
        inventory::list_all(api, &inventory::aggregated_path(place, INSTANCES), Some(FIELDS)).await?;
    let nodes = cluster.nodes().await.map_err(|error| Unknown::because("cannot list Nodes", &*error))?;
    let mut strangers: HashSet<_> = instances.into_iter().map(|instance| instance.path).collect();
    for (project, zone, name) in nodes.iter().filter_map(instance_of) {
        strangers.remove(&format!("projects/{project}/zones/{zone}/{INSTANCES}/{name}"));
    }
    Ok(Strangers(strangers))
}

impl Strangers {
    pub fn protect(&self, inventory: &Inventory, found: &mut [Finding]) {
        for index in 0..found.len() {
            let pool = inventory.get(&found[index].resource.id).filter(|_| is_serving_pool(&found[index]));
            if let Some(stranger) =
                pool.and_then(|pool| pool.links.iter().find(|link| self.0.contains(*link)))
            {
                protect_traffic(found, index, stranger);
            }
        }
    }
}
