//! A cluster's disks, Karpenter's machines, and all else that is in its VPCs.

pub mod disks;
pub mod machines;
mod network;

use super::{Aws, Place, api::Api, find::is_opted_out, inventory::Inventory, wire::Tags};
use crate::{
    domain::{Category, Check, Finding, Proof, ResourceId, Unknown},
    provider::{AssetListing, AssetQuery},
};

pub const VOLUME: &str = "volume";
pub const INSTANCE: &str = "instance";
pub const INTERFACE: &str = "network-interface";

pub const DISK_DRIVERS: &[&str] = &["ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "kubernetes.io/aws-ebs"];

#[derive(Clone, Copy)]
struct Search<'a> {
    aws: &'a Aws,
    place: Place<'a>,
    query: AssetQuery<'a>,
    inventory: &'a Inventory,
    /// The VPCs that have the ignore tag.
    ignored_vpcs: &'a [String],
}

pub async fn list(aws: &Aws, category: Category, query: AssetQuery<'_>) -> Result<AssetListing, Unknown> {
    let place = Place::of(query.cluster.scope)?;
    // The inventory also checks the account, without which every listing could be empty.
    let (inventory, ignored_vpcs) = tokio::try_join!(
        aws.inventory(query.cluster),
        aws.inspector.ignored_vpcs(&aws.session, query.cluster.scope, query.cluster.not_before)
    )?;
    let search = Search { aws, place, query, inventory: &inventory.value, ignored_vpcs: &ignored_vpcs };
    match category {
        Category::Volumes => Ok(disks::list(search).await),
        Category::Machines => machines::list(search).await,
        Category::Network => network::list(search).await,
        Category::Gateways => Ok(AssetListing::default()),
    }
}

impl<'a> Search<'a> {
    fn api(self) -> Api<'a> {
        self.aws.session.api(self.place.region)
    }

    /// A finding whose ignore tag is checked. A disk is in no VPC, and counts as being in the cluster's.
    fn finding(
        self,
        resource: ResourceId,
        proof: Proof,
        evidence: &str,
        tags: &Tags,
        vpc: Option<&str>,
    ) -> Finding {
        let (mut finding, vpc) =
            (Finding::leftover(resource, proof, evidence), vpc.unwrap_or(self.place.vpc));
        let by_vpc = self.ignored_vpcs.iter().any(|ignored| ignored == vpc).then_some(vpc);
        finding.check_ignore_tag(is_opted_out(tags).then_some("it").or(by_vpc));
        finding.exempt_from(&[Check::Backends])
    }
}
