//! Google Cloud: the cloud controller manager, and ingress-gce's L4 and L7 controllers.

mod api;
mod census;
mod claim;
mod credentials;
mod delete;
mod ingress_backends;
mod ingress_frontends;
mod inventory;
mod leads;
mod names;
mod page;
mod preflight;
mod resource;
mod search;
mod service;
mod strangers;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{
    Cloud, Environment, Finding, Found, Identity, Pace, Provider, Query, Scope, Unknown, Withdrawal,
    living::Living, snapshot::Snapshots,
};
use crate::{
    cluster::Node,
    kinds::{Subject, ingress::IngressClasses},
    settings,
};

pub const NAME: &str = "gcp";

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(id = "gcp")]
#[serde(rename_all = "camelCase")]
pub struct Flags {
    /// The cluster's project [default: that of the Nodes]
    #[arg(long, env = "CLOUDHOLD_GCP_PROJECT", value_name = "ID", value_parser = project_id)]
    gcp_project: Option<String>,

    /// The cluster's region [default: that of the Nodes]
    #[arg(long, env = "CLOUDHOLD_GCP_REGION", value_name = "NAME", value_parser = settings::word)]
    gcp_region: Option<String>,

    /// The project of the cluster's network [default: the Shared VPC host, if the project has one]
    #[arg(long, env = "CLOUDHOLD_GCP_NETWORK_PROJECT", value_name = "ID", value_parser = project_id)]
    gcp_network_project: Option<String>,

    /// The cluster's id in resource names [default: uid in the ConfigMap kube-system/ingress-uid]
    #[arg(long, env = "CLOUDHOLD_GCP_CLUSTER_UID", value_name = "ID", value_parser = settings::word)]
    gcp_cluster_uid: Option<String>,
}

/// Links never spell a project by its number. Old ids start with a domain and a colon.
fn project_id(text: &str) -> Result<String, String> {
    let is_id = resource::is_segment(text) && !text.bytes().all(|byte| byte.is_ascii_digit());
    is_id.then(|| text.to_owned()).ok_or_else(|| "give the project's id, not its name or number".into())
}

pub struct Gcp {
    flags: Flags,
    environment: Environment,
    api: api::Api,
    inventories: Snapshots<inventory::Inventory>,
    living: Living,
    strangers: Snapshots<strangers::Strangers>,
}

impl Gcp {
    pub fn new(flags: &Flags, environment: &Environment) -> Self {
        Self {
            flags: flags.clone(),
            environment: environment.clone(),
            api: api::Api::new(environment),
            inventories: Snapshots::default(),
            living: Living::new(environment),
            strangers: Snapshots::default(),
        }
    }
}

/// The parts of a [`Scope`].
#[derive(Clone, Copy)]
struct Place<'a> {
    project: &'a str,
    region: &'a str,
    network_project: &'a str,
    /// The cluster's id in ingress-gce's older names.
    cluster_uid: &'a str,
    /// The same for the cloud controller manager. Mostly they are equal.
    provider_uid: &'a str,
    /// Newer names hold a hash of this.
    kube_system_uid: &'a str,
}

impl<'a> Place<'a> {
    fn of(scope: &'a Scope) -> Result<Self, Unknown> {
        Ok(Self {
            project: scope.require("project")?,
            region: scope.require("region")?,
            network_project: scope.require("networkProject")?,
            cluster_uid: scope.require("clusterUid")?,
            provider_uid: scope.require("providerUid")?,
            kube_system_uid: scope.require("kubeSystemUid")?,
        })
    }

    fn scope(self) -> Scope {
        Scope::new([
            ("project", self.project),
            ("region", self.region),
            ("networkProject", self.network_project),
            ("clusterUid", self.cluster_uid),
            ("providerUid", self.provider_uid),
            ("kubeSystemUid", self.kube_system_uid),
        ])
    }

    fn global(self) -> String {
        format!("projects/{}/global", self.project)
    }

    fn regional(self) -> String {
        format!("projects/{}/regions/{}", self.project, self.region)
    }

    /// A project that has a Shared VPC host can have networks of its own too.
    fn firewall_parents(self) -> Vec<String> {
        let mut parents = vec![self.global(), format!("projects/{}/global", self.network_project)];
        parents.dedup();
        parents
    }
}

#[async_trait]
impl Provider for Gcp {
    fn name(&self) -> &'static str {
        NAME
    }

    fn pace(&self) -> Pace {
        Pace::of_cloud(Duration::from_secs(30))
    }

    fn cloud(&self) -> Option<&dyn Cloud> {
        Some(self)
    }

    fn hosts(&self, node: &Node) -> bool {
        node.provider_id.starts_with("gce://")
    }

    fn claim(&self, subject: &Subject, _: &IngressClasses) -> Option<Identity> {
        claim::claim(subject)
    }

    fn is_controller_finalizer(&self, finalizer: &str) -> bool {
        claim::is_controller_finalizer(finalizer)
    }

    /// ingress-gce builds for a terminating Ingress even though it cannot add its finalizer.
    fn has_reliable_finalizer(&self, identity: &Identity) -> bool {
        identity.controller != claim::INGRESS_CONTROLLER
    }

    fn leak_warning(&self, old: &Subject, new: &Subject) -> Option<&'static str> {
        claim::leak_warning(old, new)
    }

    fn withdrawal(&self, subject: &Subject) -> Option<Withdrawal> {
        claim::withdrawal(subject)
    }

    async fn preflight(&self, pinned: Option<&Scope>) -> Result<Scope, Unknown> {
        preflight::run(self, pinned).await
    }

    async fn find(&self, query: &Query<'_>) -> Result<Found, Unknown> {
        let place = Place::of(query.scope)?;
        let listing = inventory::list(&self.api, place);
        let snapshot = self.inventories.get(query.scope, query.not_before, listing).await?;
        let inventory = &*snapshot.value;
        let search = search::Search { place, inventory, query };
        if let Some(findings) = search.findings_if_clean() {
            return Ok(Found { started_at: snapshot.started_at, findings });
        }
        let mut findings = self.living.consult(query, |others| search.findings(others)).await?;
        if let Some(since) = query.inspect_since
            && findings.iter().any(strangers::is_serving_pool)
        {
            let listing = strangers::list(&self.api, place, &self.environment);
            self.strangers.get(query.scope, since, listing).await?.value.protect(inventory, &mut findings);
        }
        Ok(Found { started_at: snapshot.started_at, findings })
    }

    async fn delete(&self, _: &Query<'_>, finding: &Finding) -> Result<(), Unknown> {
        delete::delete(&self.api, finding).await
    }
}
