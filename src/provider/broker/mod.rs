//! Service Catalog's instances, confirmed with their Open Service Broker.

mod api;
mod catalog;
mod find;

mod locate;
mod proof;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ClaimRule, DeleteRequest, Environment, Found, NeededObject, Profile, Provider, Query,
    instances::{self, endpoint, secrets},
};
use crate::domain::{
    Deprovision, Finding, Identity, Kind, Record, Scope, Subject, Unknown,
    kinds::{Classes, instance},
};

const NAME: &str = "broker";
const KIND: Kind = Kind::CatalogInstance;
const FINALIZER: &str = "kubernetes-incubator/service-catalog";

pub const PROFILE: Profile = instances::profile(
    NAME,
    &[KIND],
    &[NeededObject { name: "catalog-controller-manager", controllers: &[instance::CATALOG.group] }],
    locate::dependencies,
);

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(id = "broker")]
#[serde(default, rename_all = "camelCase")]
pub struct Flags {
    /// The URL of a namespaced ServiceBroker that cloudhold may call; repeatable [default: none]
    #[arg(long, env = "CLOUDHOLD_BROKER_ALLOW_URL", value_name = "URL")]
    #[arg(value_delimiter = ',', value_parser = endpoint::flag)]
    broker_allow_url: Vec<String>,
}

pub struct Broker {
    flags: Flags,
    environment: Environment,
    clients: endpoint::Clients,
    credential_cache: secrets::CredentialCache,
    /// By UID. A teardown may run where there are no Footprints to note them in.
    deprovisions: Mutex<HashMap<String, Deprovision>>,
}

impl Broker {
    pub fn new(flags: &Flags, environment: &Environment) -> Self {
        Self {
            flags: flags.clone(),
            environment: environment.clone(),
            clients: endpoint::Clients::default(),
            credential_cache: secrets::CredentialCache::default(),
            deprovisions: Mutex::default(),
        }
    }

    /// Stores the broker's answer in the Footprint. The loop must learn what a command was told, since some
    /// brokers say it only once.
    async fn note(&self, query: &Query<'_>, deprovision: Deprovision) -> Result<(), Unknown> {
        if !self.environment.is_guard {
            self.deprovisions.lock().insert(query.object.uid.clone(), deprovision.clone());
        }
        let cluster = self.environment.living_cluster()?;
        let noted = cluster.amend_footprint(&query.object.uid, |record| {
            record.deprovision = Some(deprovision.clone());
        });
        noted.await.map_err(|error| Unknown::because("cannot record the deprovision", &*error))
    }
}

#[async_trait]
impl Provider for Broker {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    /// The identity has nothing from the status, so that a status write never looks like a new request.
    fn claim(&self, subject: &Subject, _: &Classes) -> Option<Identity> {
        let spec = subject.instance().filter(|_| subject.reference.kind == KIND)?;
        let identity = Identity::new(instance::CATALOG.group).with("id", spec.id.as_deref());
        Some(identity.with("class", spec.class.as_deref()).with("plan", spec.plan.as_deref()))
    }

    fn claim_rules(&self, kind: Kind, _: &Classes) -> Vec<ClaimRule> {
        Vec::from_iter((kind == KIND).then(ClaimRule::new))
    }

    fn explain_controller(&self, subject: &Subject) -> Option<&'static str> {
        catalog::explain(subject)
    }

    fn is_controller_finalizer(&self, finalizer: &str) -> bool {
        finalizer == FINALIZER
    }

    /// `svcat deprovision --abandon` and uninstalling Service Catalog's chart both strip its finalizer.
    fn has_reliable_finalizer(&self, _: &Identity) -> bool {
        false
    }

    async fn preflight(&self, recorded: Option<&Scope>) -> Result<Scope, Unknown> {
        if recorded.is_none() {
            locate::check_rights(self.environment.living_cluster()?).await?;
        }
        Ok(Scope::new([("api", instance::CATALOG.group)]))
    }

    async fn locate(&self, query: &Query<'_>) -> Result<Option<Identity>, Unknown> {
        locate::locate(self.environment.living_cluster()?, query).await
    }

    async fn find(&self, query: &Query<'_>) -> Result<Found, Unknown> {
        let started_at = self.environment.clock.now();
        let noted = self.deprovisions.lock().get(&query.object.uid).cloned();
        let record =
            Record { deprovision: query.record.deprovision.clone().or(noted), ..query.record.clone() };
        let query = &Query { record: &record, ..*query };
        Ok(Found {
            started_at,
            findings: Vec::from_iter(find::find(self, query).await?),
            listed_addresses: Vec::new(),
        })
    }

    fn could_want(&self, other: &Subject, _: &Classes, finding: &Finding, _: &Scope) -> bool {
        instances::has_id(other, finding)
    }

    async fn request_delete(&self, request: &DeleteRequest<'_>) -> Result<Option<Value>, Unknown> {
        let query = instances::query_of(request)?;
        let location = query.record.located.as_ref().ok_or_else(find::never_located)?;
        let api = api::Api::open(self, location).await?.ok_or_else(|| Unknown::new(find::NOT_ALLOWED))?;
        self.note(query, api.deprovision(self.environment.clock).await?).await.map(|()| None)
    }
}
