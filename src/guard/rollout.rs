//! Keeps Gateways unguarded during an upgrade, until no older replica is left.
//!
//! A release from before Gateways cannot read a Gateway's Footprint, and one such Footprint fails its whole listing.
//! That replica would then answer reviews, and perhaps lead, from a view that no longer changes.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::ListParams;
use tokio::time::sleep;
use tracing::info;

use crate::{
    cluster::{Cluster, View},
    domain::{Kind, names},
};

const RECHECK: Duration = Duration::from_secs(2);
/// A Deployment does not count a pod that is stopping, and that pod answers reviews for up to this long.
const TIME_TO_STOP: Duration = Duration::from_secs(10);

pub async fn wait_for_older_replicas(cluster: &Cluster, view: &View) {
    let mut has_told = false;
    while !has_guarded_gateways(view) && !is_rolled_out(cluster).await {
        if !std::mem::replace(&mut has_told, true) {
            info!("Gateways are guarded once every replica has been updated");
        }
        sleep(RECHECK).await;
    }
    if has_told && !has_guarded_gateways(view) {
        sleep(TIME_TO_STOP).await;
    }
}

/// Waiting then protects nobody, and would leave held Gateways unattended.
fn has_guarded_gateways(view: &View) -> bool {
    view.footprints().iter().any(|footprint| footprint.spec.object.kind.info().is_recent)
        || view.subjects_of(Kind::Gateway).iter().any(|it| it.is_guarded())
}

/// It lists, since the guard has no right to get a Deployment.
async fn is_rolled_out(cluster: &Cluster) -> bool {
    let own = ListParams::default().fields(&format!("metadata.name={}", names::APP));
    cluster.own::<Deployment>().list(&own).await.is_ok_and(|listed| {
        let mut statuses = listed.items.into_iter().filter_map(|deployment| deployment.status);
        statuses.all(|status| status.updated_replicas.unwrap_or(0) >= status.replicas.unwrap_or(0))
    })
}
