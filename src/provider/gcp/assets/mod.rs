//! A cluster's disks, the load balancers of its GKE Gateways, and all else that is in its network.

mod disks;
mod gateways;
mod network;

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Gcp, Place,
    inventory::{self, aggregated_path},
    machines,
    project::Project,
    resource::{INSTANCES, Resource, id_of},
};
use crate::{
    domain::{Category, Check, Finding, Proof, Unknown},
    provider::{AssetListing, AssetQuery},
};

pub const DISK_DRIVERS: &[&str] = &["pd.csi.storage.gke.io", "kubernetes.io/gce-pd"];

/// Leaves out the machines' metadata, which is large and may be secret.
const INSTANCE_FIELDS: &str = "kind,nextPageToken,unreachables,warning,items/*/warning,\
                               items/*/instances(id,selfLink,labels,tags,networkInterfaces/network)";

/// A resource with all of its fields.
struct Item {
    resource: Resource,
    fields: Value,
}

struct Search<'a> {
    gcp: &'a Gcp,
    project: Project<'a>,
    query: AssetQuery<'a>,
}

/// The project's machines, and what those that are the cluster's Nodes say of it.
struct Machines {
    all: Vec<Item>,
    /// Their network tags, and those on the cluster's firewalls.
    tags: BTreeSet<String>,
    /// The cluster's name, as they are labelled or once were.
    label: Option<String>,
    /// That, or else the name that was given.
    cluster: Option<String>,
}

/// A multi-cluster Gateway serves other clusters too, so teardown leaves it alone.
pub fn is_closed_source_class(name: &str, controller: &str) -> bool {
    controller == "networking.gke.io/gateway" && !name.ends_with("-mc")
}

pub async fn list(gcp: &Gcp, category: Category, query: AssetQuery<'_>) -> Result<AssetListing, Unknown> {
    let (place, inventory) = (Place::of(query.cluster.scope)?, gcp.inventory(query.cluster).await?.value);
    let search = Search { gcp, project: Project { place, inventory: &inventory }, query };
    match category {
        Category::Gateways => Ok(AssetListing { assets: gateways::list(&search), ..AssetListing::default() }),
        Category::Volumes => disks::list(&search).await,
        Category::Network => network::list(&search).await,
        Category::Machines => Ok(AssetListing::default()),
    }
}

impl Item {
    fn read(fields: &Value) -> Result<Self, Unknown> {
        Ok(Self { resource: Resource::read(fields)?, fields: fields.clone() })
    }

    fn text(&self, field: &str) -> &str {
        self.fields[field].as_str().unwrap_or_default()
    }

    /// Of all that Compute offers, only an instance has deletion protection. Nothing links to what is listed here.
    fn finding(&self, proof: Proof, evidence: &str) -> Finding {
        let finding = Finding::leftover(id_of(&self.resource.path), proof, evidence);
        let mut finding = Finding { handle: self.resource.id.as_str().into(), ..finding };
        finding.check_ignore_tag(self.resource.opted_out.then_some("it"));
        finding.exempt_from(&[Check::Protection, Check::Users, Check::Backends])
    }
}

impl Search<'_> {
    async fn items(&self, path: &str) -> Result<Vec<Item>, Unknown> {
        inventory::list_each(&self.gcp.api, path, None, Item::read).await
    }

    async fn machines(&self) -> Result<Machines, Unknown> {
        let path = aggregated_path(self.project.place, INSTANCES);
        let all = inventory::list_each(&self.gcp.api, &path, Some(INSTANCE_FIELDS), Item::read).await?;
        let paths = machines::paths_of(self.query.nodes);
        let nodes = || all.iter().map(|item| &item.resource).filter(|it| paths.contains(&it.path));
        let mut tags = self.gcp.remember_node_tags(&self.project);
        tags.extend(nodes().flat_map(|node| node.tags.iter().cloned()));
        let label = nodes().find_map(|node| node.cluster_label.as_deref().map(str::to_owned));
        let label = label.or(self.query.receipt.known.name_in_cloud.clone());
        Ok(Machines {
            tags,
            cluster: label.clone().or(self.gcp.environment.cluster_name.clone()),
            label,
            all,
        })
    }
}
