//! OpenStack: cloud-provider-openstack, the provider that was built into Kubernetes, and the Octavia ingress controller.

mod api;
mod backends;
mod claim;
mod cloud;
mod config;
mod delete;
mod find;
mod floating_ips;
mod inventory;
mod life;
mod names;
mod preflight;
mod session;
mod survey;

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ClaimRule, Cloud, ClusterQuery, DeleteRequest, Environment, Found, NeededObject, Profile, Provider,
    Query,
    living::LivingObjects,
    snapshot::{Snapshot, Snapshots},
    unhandled,
};
use crate::domain::{
    Finding, Identity, Kind, Scope, Subject, Unknown, Withdrawal,
    kinds::{Classes, service},
    parse,
};

const NAME: &str = "openstack";

pub const PROFILE: Profile = Profile {
    workloads: &[
        NeededObject { name: "cloud-controller-manager", controllers: &[claim::SERVICE_CONTROLLER] },
        NeededObject { name: "octavia-ingress-controller", controllers: &[claim::INGRESS_CONTROLLER] },
    ],
    annotation_prefixes: &["loadbalancer.openstack.org/", "octavia.ingress.kubernetes.io/"],
    account_variables: &["OS_AUTH_URL", "OS_CLOUD", config::CLOUD_CONF_VARIABLE],
    // A listing shows a new resource at once, unless the cloud reads from a replica of its database.
    ..Profile::of_cloud(NAME, "openstack://", Duration::from_secs(30))
};

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(id = "openstack")]
#[serde(rename_all = "camelCase")]
pub struct Flags {
    /// The project that the credentials must be for [default: theirs, if it has the Nodes]
    #[arg(long, env = "CLOUDHOLD_OPENSTACK_PROJECT_ID", value_name = "ID", value_parser = parse::word)]
    #[serde(skip_serializing_if = "Option::is_none")]
    openstack_project_id: Option<String>,
}

pub struct OpenStack {
    flags: Flags,
    environment: Environment,
    session: session::Session,
    inventories: Snapshots<inventory::Inventory>,
    nodes: Snapshots<Vec<crate::domain::Node>>,
    living: LivingObjects,
}

/// The parts of a [`Scope`].
#[derive(Clone, Copy)]
struct Place<'a> {
    project: &'a str,
    region: &'a str,
    cluster: &'a str,
}

impl<'a> Place<'a> {
    fn of(scope: &'a Scope) -> Result<Self, Unknown> {
        Ok(Self {
            project: scope.require("project")?,
            region: scope.require("region")?,
            cluster: scope.require("cluster")?,
        })
    }

    fn scope(self) -> Scope {
        Scope::new([("project", self.project), ("region", self.region), ("cluster", self.cluster)])
    }
}

impl OpenStack {
    pub fn new(flags: &Flags, environment: &Environment) -> Self {
        Self {
            flags: flags.clone(),
            environment: environment.clone(),
            session: session::Session::new(environment),
            inventories: Snapshots::new(environment.clock),
            nodes: Snapshots::new(environment.clock),
            living: LivingObjects::new(environment),
        }
    }

    fn api<'a>(&'a self, place: Place<'a>) -> api::Api<'a> {
        api::Api { session: &self.session, project: place.project, region: place.region }
    }

    /// The clusters of a project share it.
    async fn inventory(&self, query: ClusterQuery<'_>) -> Result<Snapshot<inventory::Inventory>, Unknown> {
        let place = Place { cluster: "", ..Place::of(query.scope)? };
        self.inventories.get(&place.scope(), query.not_before, inventory::list(self.api(place))).await
    }
}

#[async_trait]
impl Provider for OpenStack {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn cloud(&self) -> Option<&dyn Cloud> {
        Some(self)
    }

    fn claim(&self, subject: &Subject, _: &Classes) -> Option<Identity> {
        claim::claim(subject)
    }

    fn claim_rules(&self, kind: Kind, _: &Classes) -> Vec<ClaimRule> {
        claim::rules(kind)
    }

    fn is_controller_finalizer(&self, finalizer: &str) -> bool {
        finalizer == service::CONTROLLER_FINALIZER
    }

    fn has_reliable_finalizer(&self, identity: &Identity) -> bool {
        identity.controller == claim::SERVICE_CONTROLLER
    }

    fn withdrawal(&self, subject: &Subject) -> Option<Withdrawal> {
        claim::withdrawal(subject)
    }

    async fn preflight(&self, recorded: Option<&Scope>) -> Result<Scope, Unknown> {
        preflight::run(self, recorded).await
    }

    async fn find(&self, query: &Query<'_>) -> Result<Found, Unknown> {
        let place = Place::of(query.scope)?;
        let names = names::Names::of(place.cluster, query.object)
            .ok_or_else(|| unhandled(NAME, query.object.kind))?;
        let Snapshot { started_at, value: inventory } = self.inventory(query.of_cluster()).await?;
        let find =
            |others: &[_]| find::Search { inventory: &inventory, names: &names, query, others }.findings();
        let mut findings = self.living.consult(query, find).await?;
        if let Some(since) = query.inspect_since.filter(|_| findings.iter().any(Finding::is_leftover)) {
            let nodes = self.nodes.get(query.scope, since, self.environment.nodes()).await?.value;
            let machines = backends::Machines { inventory: &inventory, nodes: &nodes };
            machines.inspect(self.api(place), query.record, &mut findings).await?;
        }
        find::detach_from_namesakes(&mut findings);
        Ok(Found { started_at, findings, listed_addresses: query.listed_among(inventory.addresses()) })
    }

    fn could_want(&self, other: &Subject, _: &Classes, finding: &Finding, _: &Scope) -> bool {
        claim::asks_for(other, &finding.aliases)
    }

    async fn request_delete(&self, request: &DeleteRequest<'_>) -> Result<Option<Value>, Unknown> {
        delete::delete(self.api(Place::of(request.scope)?), request.finding).await.map(|()| None)
    }
}
