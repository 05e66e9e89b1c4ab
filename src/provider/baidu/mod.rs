//! Baidu Cloud: the open-source service controller, and CCE's current Service and Ingress controllers.

mod api;
mod backends;
mod census;
mod claim;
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

use super::{
    Cloud, Environment, Finding, Found, Identity, Pace, Provider, Query, Scope, Unknown, Withdrawal,
    living::Living,
    snapshot::{Snapshot, Snapshots},
};
use crate::{
    cluster::Node,
    kinds::{Subject, ingress::IngressClasses, service},
};

pub const NAME: &str = "baidu";

pub struct Baidu {
    environment: Environment,
    api: api::Api,
    account: preflight::AccountCheck,
    inventories: Snapshots<inventory::Inventory>,
    living: Living,
    backends: backends::Inspector,
}

impl Baidu {
    pub fn new(environment: &Environment) -> Self {
        Self {
            environment: environment.clone(),
            api: api::Api::new(environment),
            account: preflight::AccountCheck::default(),
            inventories: Snapshots::default(),
            living: Living::new(environment),
            backends: backends::Inspector::default(),
        }
    }

    async fn inventory(&self, query: &Query<'_>) -> Result<Snapshot<inventory::Inventory>, Unknown> {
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
    fn name(&self) -> &'static str {
        NAME
    }

    /// Baidu's own fix for its read lag waited 100 seconds.
    fn pace(&self) -> Pace {
        Pace::of_cloud(Duration::from_secs(120))
    }

    fn cloud(&self) -> Option<&dyn Cloud> {
        Some(self)
    }

    fn hosts(&self, node: &Node) -> bool {
        backends::instance_id(node).is_some()
    }

    fn claim(&self, subject: &Subject, _: &IngressClasses) -> Option<Identity> {
        claim::claim(subject)
    }

    fn traces(&self, subject: &Subject) -> Vec<Identity> {
        claim::traces(subject)
    }

    fn is_controller_finalizer(&self, finalizer: &str) -> bool {
        finalizer == service::CONTROLLER_FINALIZER
    }

    fn has_reliable_finalizer(&self, _: &Identity) -> bool {
        false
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
        let (region, cluster) = (query.scope.require("region")?, query.scope.require("cluster")?);
        let snapshot = self.inventory(query).await?;
        let find = |others: &[_]| {
            find::findings(
                &snapshot.value,
                &owner::Owner::new(cluster, query.object, query.subject, query.record, others),
            )
        };
        let mut findings = self.living.consult(query, find).await?;
        if let Some(since) = query.inspect_since {
            self.backends.inspect(self, region, since, &mut findings).await?;
        }
        Ok(Found { started_at: snapshot.started_at, findings })
    }

    async fn delete(&self, query: &Query<'_>, finding: &Finding) -> Result<(), Unknown> {
        delete::delete(&self.api, query.scope.require("region")?, finding).await
    }
}
