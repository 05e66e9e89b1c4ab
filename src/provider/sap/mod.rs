//! The SAP BTP service operator's instances, confirmed with Service Manager.

mod api;
mod credentials;
mod find;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ClaimRule, DeleteRequest, Environment, Found, NeededObject, Profile, Provider, Query,
    instances::{self, endpoint, secrets},
};
use crate::domain::{
    Finding, Identity, Kind, Scope, Subject, Unknown,
    kinds::{Classes, instance},
    parse,
};

const NAME: &str = "sap";
const KIND: Kind = Kind::SapInstance;
const FINALIZER: &str = "services.cloud.sap.com/sap-btp-finalizer";

pub const PROFILE: Profile = instances::profile(
    NAME,
    &[KIND],
    &[NeededObject { name: "sap-btp-operator-controller-manager", controllers: &[instance::SAP.group] }],
    credentials::dependencies,
);

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(id = "sap")]
#[serde(default, rename_all = "camelCase")]
pub struct Flags {
    /// The namespace of the SAP BTP service operator [default: sap-btp-operator]
    #[arg(long, env = "CLOUDHOLD_SAP_NAMESPACE", value_name = "NAME", value_parser = parse::word)]
    sap_namespace: Option<String>,

    /// An sm_url or tokenurl that cloudhold may call when a tenant's Secret names it; repeatable [default: none]
    #[arg(long, env = "CLOUDHOLD_SAP_ALLOW_URL", value_name = "URL")]
    #[arg(value_delimiter = ',', value_parser = endpoint::flag)]
    sap_allow_url: Vec<String>,
}

pub struct Sap {
    flags: Flags,
    environment: Environment,
    clients: endpoint::Clients,
    credential_cache: secrets::CredentialCache,
}

impl Sap {
    pub fn new(flags: &Flags, environment: &Environment) -> Self {
        Self {
            flags: flags.clone(),
            environment: environment.clone(),
            clients: endpoint::Clients::default(),
            credential_cache: secrets::CredentialCache::default(),
        }
    }
}

#[async_trait]
impl Provider for Sap {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn claim(&self, subject: &Subject, _: &Classes) -> Option<Identity> {
        let spec = subject.instance().filter(|_| subject.reference.kind == KIND)?;
        Some(Identity::new(instance::SAP.group).with("id", spec.id.as_deref()))
    }

    fn claim_rules(&self, kind: Kind, _: &Classes) -> Vec<ClaimRule> {
        Vec::from_iter((kind == KIND).then(ClaimRule::new))
    }

    fn is_controller_finalizer(&self, finalizer: &str) -> bool {
        finalizer == FINALIZER
    }

    fn has_reliable_finalizer(&self, _: &Identity) -> bool {
        true
    }

    /// Falls back on the recorded scope, so that holds still end after the operator is uninstalled.
    async fn preflight(&self, recorded: Option<&Scope>) -> Result<Scope, Unknown> {
        credentials::scope(self)
            .await?
            .or_else(|| recorded.cloned())
            .ok_or_else(|| Unknown::new("there is no ConfigMap sap-btp-operator-config; set --sap-namespace"))
    }

    async fn locate(&self, query: &Query<'_>) -> Result<Option<Identity>, Unknown> {
        credentials::locate(self, query).await
    }

    async fn find(&self, query: &Query<'_>) -> Result<Found, Unknown> {
        let started_at = self.environment.clock.now();
        Ok(Found { started_at, findings: find::find(self, query).await?, listed_addresses: Vec::new() })
    }

    fn could_want(&self, other: &Subject, _: &Classes, finding: &Finding, _: &Scope) -> bool {
        instances::has_id(other, finding)
    }

    async fn request_delete(&self, request: &DeleteRequest<'_>) -> Result<Option<Value>, Unknown> {
        let query = instances::query_of(request)?;
        let credentials = credentials::recorded(self, query).await?;
        api::Api::sign_in(self, &credentials).await?.delete(&request.finding.resource.id).await.map(|()| None)
    }
}
