//! A cluster's disks, Karpenter's machines, its Application Gateways for Containers, and all else in its network.

pub mod disks;
mod gateways;
mod network;

use serde_json::Value;

use super::{
    Azure, Place,
    machines::machine_of,
    resource::{INTERFACES, Resource, listing_path},
};
use crate::{
    domain::{Asset, Category, Check, Finding, Proof, ResourceId, Unknown, asset::Role, names},
    provider::{AssetListing, AssetQuery},
};

pub const DISK_DRIVERS: &[&str] = &["disk.csi.azure.com", "kubernetes.io/azure-disk"];
/// Azure allows no slash in the key of a tag.
const POOL_TAG: &str = "karpenter.sh_nodepool";

#[derive(Clone, Copy)]
struct Search<'a> {
    azure: &'a Azure,
    place: Place<'a>,
    query: AssetQuery<'a>,
}

pub fn is_closed_source_class(_name: &str, controller: &str) -> bool {
    controller == "alb.networking.azure.io/alb-controller"
}

pub async fn list(azure: &Azure, category: Category, query: AssetQuery<'_>) -> Result<AssetListing, Unknown> {
    let search = Search { azure, place: Place::of(query.cluster.scope)?, query };
    let assets = match category {
        Category::Volumes => return disks::list(search).await,
        Category::Network => return network::list(search).await,
        Category::Gateways => gateways::list(search).await?,
        Category::Machines => machines(search).await?,
    };
    Ok(AssetListing { assets, ..AssetListing::default() })
}

impl Search<'_> {
    /// The resources of a kind in the group of the cluster's machines.
    async fn beside_machines(self, kind: &str) -> Result<Vec<Value>, Unknown> {
        self.azure.api.list(&listing_path(self.place.machine_subscription, self.place.group, kind)).await
    }
}

/// Karpenter tags a machine's interface as it does the machine, and deletes that last.
async fn machines(search: Search<'_>) -> Result<Vec<Asset>, Unknown> {
    let (interfaces, nodes) =
        tokio::try_join!(search.beside_machines(INTERFACES), search.azure.environment.nodes())?;
    let asset = |interface: &Value| {
        let (pool, machine) = (interface.tag(&[POOL_TAG])?, interface.link("virtualMachine")?);
        let evidence = format!("in the cluster's group, and tagged for the NodePool {pool}");
        let mut finding =
            Finding::leftover(ResourceId::new("virtual-machine", &machine), Proof::Name, evidence);
        finding.check_ignore_tag(interface.tag(&[names::CLOUD_IGNORE]).map(|_| "its interface"));
        finding.obstruct("cloudhold deletes no machine on Azure");
        let is_active = nodes.iter().filter_map(machine_of).any(|node| node == machine);
        Some(Asset::new(finding.exempt_from(&Check::ALL), Role::Machine { pool: pool.to_owned(), is_active }))
    };
    Ok(interfaces.iter().filter_map(asset).collect())
}
