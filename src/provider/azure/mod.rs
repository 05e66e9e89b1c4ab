//! Azure: the cloud controller manager and the Application Gateway ingress controller.

mod addresses;
mod api;
mod assets;
mod balancers;
mod claim;
mod cloud;
mod config;
mod credentials;
mod delete;
mod find;
mod gateway;
mod groups;
mod inventory;
mod life;
mod machines;
mod owner;
mod pools;
mod preflight;
mod private_links;
mod resource;
mod security;
mod survey;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ClaimRule, Cloud, DeleteRequest, Environment, Found, NeededObject, Profile, Provider, Query,
    living::LivingObjects, unhandled,
};
use crate::domain::{
    Category, Finding, Identity, Kind, Scope, Subject, Unknown, Withdrawal,
    kinds::{Classes, service},
};

const NAME: &str = "azure";
/// The key of a [`Scope`] that is set if the machines are in another subscription than the network.
const MACHINE_SUBSCRIPTION: &str = "alsoSubscription";

pub const PROFILE: Profile = Profile {
    workloads: &[
        NeededObject { name: "cloud-controller-manager", controllers: &[claim::CLOUD_CONTROLLER] },
        NeededObject { name: "ingress-azure", controllers: &[claim::GATEWAY_CONTROLLER] },
        NeededObject { name: "ingress-appgw-deployment", controllers: &[claim::GATEWAY_CONTROLLER] },
    ],
    // AKS Automatic closes these, and others that host no load balancer.
    managed_namespaces: &[
        "aks-istio-egress",
        "aks-istio-ingress",
        "aks-istio-system",
        "app-routing-system",
        "azureml",
    ],
    assets: &Category::ALL,
    account_variables: &["AZURE_SUBSCRIPTION_ID", "AZURE_CREDENTIAL_FILE"],
    disk_drivers: assets::DISK_DRIVERS,
    is_closed_source_class: assets::is_closed_source_class,
    ..Profile::of_cloud(NAME, "azure://", Duration::from_secs(60))
};

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(id = "azure")]
#[serde(rename_all = "camelCase")]
pub struct Flags {
    /// The resource group of the cluster's machines [default: from azure.json, or that of the Nodes]
    #[arg(long, env = "CLOUDHOLD_AZURE_RESOURCE_GROUP", value_name = "NAME", value_parser = group_name)]
    azure_resource_group: Option<String>,

    /// The resource id of the Application Gateway whose Ingresses to guard [default: none]
    #[arg(long, env = "CLOUDHOLD_AZURE_APPLICATION_GATEWAY", value_name = "ID", value_parser = gateway_id)]
    azure_application_gateway: Option<String>,

    /// The class that the Application Gateway ingress controller serves [default: azure/application-gateway]
    #[arg(long, env = "CLOUDHOLD_AZURE_INGRESS_CLASS", value_name = "CLASS")]
    azure_ingress_class: Option<String>,
}

fn group_name(text: &str) -> Result<String, String> {
    resource::is_group_name(text)
        .then(|| text.to_lowercase())
        .ok_or_else(|| "it is not a resource group's name".into())
}

fn gateway_id(text: &str) -> Result<String, String> {
    let id = text.trim().trim_end_matches('/').to_lowercase();
    match Vec::from_iter(id.split('/'))[..] {
        ["", "subscriptions", _, "resourcegroups", _, "providers", "microsoft.network", "applicationgateways", _] => Ok(id),
        _ => Err("write it like /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Network/applicationGateways/NAME".into()),
    }
}

pub struct Azure {
    flags: Flags,
    environment: Environment,
    api: api::Api,
    listings: inventory::Listings,
    living: LivingObjects,
}

impl Azure {
    pub fn new(flags: &Flags, environment: &Environment) -> Self {
        Self {
            flags: flags.clone(),
            environment: environment.clone(),
            api: api::Api::new(environment),
            listings: inventory::Listings::new(environment.clock),
            living: LivingObjects::new(environment),
        }
    }

    async fn search(
        &self,
        query: &Query<'_>,
        place: Place<'_>,
        inventory: &inventory::Inventory,
    ) -> Result<Vec<Finding>, Unknown> {
        let find = |others: &[_]| {
            find::findings(inventory, &owner::Owner::new(place, query.object, query.record, others))
        };
        self.living.consult(query, find).await
    }

    async fn find_for_service(&self, query: &Query<'_>) -> Result<Found, Unknown> {
        let (place, groups) = (Place::of(query.scope)?, inventory::named(query));
        let (started_at, mut inventory) =
            self.listings.inventory(&self.api, place, groups, query.not_before).await?;
        for parent in inventory.parents() {
            find::check_settled(parent, query.record)?;
        }
        let mut findings = self.search(query, place, &inventory).await?;
        if let Some(since) = query.inspect_since
            && groups::mark_ignored(self, since, &findings, &mut inventory).await?
        {
            findings = self.search(query, place, &inventory).await?;
        }
        self.environment.forget_assumed_backends(&mut findings);
        Ok(Found { started_at, findings, listed_addresses: query.listed_among(inventory.addresses()) })
    }
}

/// The parts of a [`Scope`], in lower case.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// That of the network.
    subscription: &'a str,
    machine_subscription: &'a str,
    cluster: &'a str,
    group: &'a str,
    balancer_group: &'a str,
    private_link_group: &'a str,
    security_group_group: &'a str,
    security_group: Option<&'a str>,
    /// The user made the load balancers, and the controller never deletes them.
    keeps_balancers: bool,
}

impl<'a> Place<'a> {
    /// Keys are azure.json's, and one that is left out has its default there.
    fn of(scope: &'a Scope) -> Result<Self, Unknown> {
        let (subscription, group) = (scope.require("subscription")?, scope.require("resourceGroup")?);
        Ok(Self {
            subscription,
            machine_subscription: scope.get(MACHINE_SUBSCRIPTION).unwrap_or(subscription),
            cluster: scope.require("cluster")?,
            group,
            balancer_group: scope.get("loadBalancerResourceGroup").unwrap_or(group),
            private_link_group: scope.get("privateLinkServiceResourceGroup").unwrap_or(group),
            security_group_group: scope.get("securityGroupResourceGroup").unwrap_or(group),
            security_group: scope.get("securityGroupName"),
            keeps_balancers: scope.get("preConfiguredBackendPoolLoadBalancerTypes").is_some(),
        })
    }
}

#[async_trait]
impl Provider for Azure {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn cloud(&self) -> Option<&dyn Cloud> {
        Some(self)
    }

    fn claim(&self, subject: &Subject, classes: &Classes) -> Option<Identity> {
        claim::claim(&self.flags, subject, classes)
    }

    fn should_list(&self, subject: &Subject, address: &str) -> bool {
        address.parse::<std::net::IpAddr>().is_ok() && !claim::is_additional_address(subject, address)
    }

    fn claim_rules(&self, kind: Kind, classes: &Classes) -> Vec<ClaimRule> {
        claim::rules(&self.flags, kind, classes)
    }

    fn is_controller_finalizer(&self, finalizer: &str) -> bool {
        [service::CONTROLLER_FINALIZER, "servicegateway.azure.com/service-cleanup"].contains(&finalizer)
    }

    fn has_reliable_finalizer(&self, identity: &Identity) -> bool {
        identity.controller == claim::CLOUD_CONTROLLER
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
        match query.object.kind {
            Kind::Service => self.find_for_service(query).await,
            Kind::Ingress => gateway::find(self, query).await,
            kind @ (Kind::Gateway | Kind::CatalogInstance | Kind::SapInstance) => Err(unhandled(NAME, kind)),
        }
    }

    fn could_want(&self, other: &Subject, _: &Classes, finding: &Finding, _: &Scope) -> bool {
        other.asks_for_load_balancer()
            && matches!(&*finding.aliases, [name, address] if owner::asks_for(other, name, address))
    }

    fn shared_write(&self, finding: &Finding) -> Option<String> {
        delete::version(finding)
    }

    async fn request_delete(&self, request: &DeleteRequest<'_>) -> Result<Option<Value>, Unknown> {
        if request.finding.resource.kind == assets::disks::DISK {
            return assets::disks::delete(&self.api, request.finding).await.map(|()| None);
        }
        delete::delete(&self.api, request.finding, request.along_with).await.map(|()| None)
    }
}
