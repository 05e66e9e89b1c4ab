//! Baidu Cloud: the open-source service controller, and CCE's current Service and Ingress controllers.

mod api;
mod backends;
mod claim;
mod cloud;
mod delete;
mod find;
mod inventory;
mod owner;
mod preflight;
mod signature;
#[cfg(test)]
mod tests;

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
};

const NAME: &str = "baidu";
/// The controller may delete a BLB between a listing and the read of its backends. Only a new listing can confirm that.
const MAX_LISTINGS: usize = 3;

/// Baidu's own fix for its read lag waited 100 seconds.
const SETTLE: Duration = Duration::from_secs(120);

pub const PROFILE: Profile = Profile {
    workloads: &[
        NeededObject { name: "cloud-controller-manager", controllers: &[claim::SERVICE_CONTROLLER] },
        NeededObject { name: "cce-ingress-controller", controllers: &[claim::INGRESS_CONTROLLER] },
    ],
    // This ClusterRole is in manifests/baidu-rbac.yaml. A withdrawal needs it to patch the Service.
    cluster_roles: &[NeededObject {
        name: "cloudhold-patch-services",
        controllers: &[claim::SERVICE_CONTROLLER],
    }],
    ..Profile::of_cloud(NAME, "cce://", SETTLE)
};

// Baidu Cloud has no flags: the region and the credentials come from environment variables.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(id = "baidu")]
pub struct Flags {}

pub struct Baidu {
    environment: Environment,
    api: api::Api,
    account: preflight::AccountCheck,
    inventories: Snapshots<inventory::Inventory>,
    living: LivingObjects,
    backends: backends::Inspector,
    deleter: delete::Deleter,
}

impl Baidu {
    pub fn new(_: &Flags, environment: &Environment) -> Self {
        Self {
            environment: environment.clone(),
            api: api::Api::new(environment),
            account: preflight::AccountCheck::default(),
            inventories: Snapshots::new(environment.clock),
            living: LivingObjects::new(environment),
            backends: backends::Inspector::new(environment.clock),
            deleter: delete::Deleter::default(),
        }
    }

    async fn inventory(&self, query: ClusterQuery<'_>) -> Result<Snapshot<inventory::Inventory>, Unknown> {
        let region = query.scope.require("region")?;
        let listing = async {
            self.account.check(self, region).await?;
            inventory::list(&self.api, region).await
        };
        self.inventories.get(query.scope, query.not_before, listing).await
    }
}

#[async_trait]
impl Provider for Baidu {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn cloud(&self) -> Option<&dyn Cloud> {
        Some(self)
    }

    fn claim(&self, subject: &Subject, _: &Classes) -> Option<Identity> {
        claim::claim(subject)
    }

    fn traces(&self, subject: &Subject) -> Vec<Identity> {
        claim::traces(subject)
    }

    fn claim_rules(&self, kind: Kind, _: &Classes) -> Vec<ClaimRule> {
        claim::rules(kind)
    }

    fn is_controller_finalizer(&self, finalizer: &str) -> bool {
        finalizer == service::CONTROLLER_FINALIZER
    }

    fn has_reliable_finalizer(&self, _: &Identity) -> bool {
        false
    }

    fn leak_warning(&self, old: &Subject, new: &Subject, _: &Classes) -> Option<&'static str> {
        claim::leak_warning(old, new)
    }

    fn withdrawal(&self, subject: &Subject) -> Option<Withdrawal> {
        claim::withdrawal(subject)
    }

    async fn preflight(&self, recorded: Option<&Scope>) -> Result<Scope, Unknown> {
        preflight::run(self, recorded).await
    }

    async fn find(&self, query: &Query<'_>) -> Result<Found, Unknown> {
        let (region, cluster) = (query.scope.require("region")?, query.scope.require("cluster")?);
        let Query { object, subject, record, .. } = *query;
        let names = owner::names(cluster, object).ok_or_else(|| unhandled(NAME, object.kind))?;
        let mut listing = query.of_cluster();
        for _ in 0..MAX_LISTINGS {
            let snapshot = self.inventory(listing).await?;
            let find = |others: &[_]| {
                find::findings(
                    &snapshot.value,
                    &owner::Owner::new(cluster, &names, object, subject, record, others),
                )
            };
            let mut findings = self.living.consult(query, find).await?;
            if let Some(since) = query.inspect_since
                && !self.backends.inspect(self, region, since, &mut findings).await?
            {
                listing.not_before = self.environment.clock.now();
                continue;
            }
            let listed_addresses = query.listed_among(snapshot.value.all_addresses());
            return Ok(Found { started_at: snapshot.started_at, findings, listed_addresses });
        }
        Err(Unknown::new("a BLB is listed, but is not found when its backends are read"))
    }

    fn could_want(&self, other: &Subject, _: &Classes, finding: &Finding, scope: &Scope) -> bool {
        let Some((cluster, (name, ids))) = scope.get("cluster").zip(finding.aliases.split_first()) else {
            return false;
        };
        owner::asks_for(other, cluster, name, &Vec::from_iter(ids.iter().map(String::as_str)))
    }

    async fn request_delete(&self, request: &DeleteRequest<'_>) -> Result<Option<Value>, Unknown> {
        self.deleter.delete(&self.api, request.scope.require("region")?, request.finding).await.map(|()| None)
    }

    async fn undo_partial_delete(&self, request: &DeleteRequest<'_>) -> Result<(), Unknown> {
        self.deleter.rebind(&self.api, request.scope.require("region")?, request.finding).await
    }
}
