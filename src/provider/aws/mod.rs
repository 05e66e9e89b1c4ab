//! AWS: the cloud controller manager, the AWS Load Balancer Controller and EKS Auto Mode.

mod api;
mod backends;
mod census;
mod claim;
mod delete;
mod find;
#[cfg(test)]
mod fuzz;
mod inspect;
mod inventory;
mod owner;
mod preflight;
mod rules;
mod session;
#[cfg(test)]
mod tests;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{
    Cloud, Environment, Finding, Found, Identity, Pace, Provider, Query, Scope, Unknown,
    registry::ParametersKind, snapshot::Snapshots,
};
use crate::{
    cluster::Node,
    kinds::{Subject, ingress::IngressClasses},
    settings,
};

pub const NAME: &str = "aws";

pub const CLASS_PARAMETERS: [ParametersKind; 2] = [
    ParametersKind {
        group: "elbv2.k8s.aws",
        version: "v1beta1",
        kind: "IngressClassParams",
        plural: "ingressclassparams",
    },
    ParametersKind {
        group: "eks.amazonaws.com",
        version: "v1",
        kind: "IngressClassParams",
        plural: "ingressclassparams",
    },
];

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(id = "aws")]
#[serde(rename_all = "camelCase")]
pub struct Flags {
    /// The cluster's VPC [default: that of the Nodes]
    #[arg(long, env = "CLOUDHOLD_AWS_VPC_ID", value_name = "ID", value_parser = vpc_id)]
    aws_vpc_id: Option<String>,

    /// The AWS Load Balancer Controller's --load-balancer-class [default: service.k8s.aws/nlb]
    #[arg(long, env = "CLOUDHOLD_AWS_LOAD_BALANCER_CLASS", value_name = "CLASS")]
    aws_load_balancer_class: Option<String>,

    /// The AWS Load Balancer Controller's --ingress-class; empty if it also takes Ingresses with no class [default: alb]
    #[arg(long, env = "CLOUDHOLD_AWS_INGRESS_CLASS", value_name = "CLASS")]
    aws_ingress_class: Option<String>,
}

fn vpc_id(text: &str) -> Result<String, String> {
    settings::word(text)
        .ok()
        .filter(|id| id.starts_with("vpc-"))
        .ok_or_else(|| "write it like vpc-0a1b2c3d".into())
}

pub struct Aws {
    flags: Flags,
    environment: Environment,
    session: session::Session,
    inventories: Snapshots<inventory::Inventory>,
    tags: inventory::TagCache,
    inspector: inspect::Inspector,
}

impl Aws {
    pub fn new(flags: &Flags, environment: &Environment) -> Self {
        Self {
            flags: flags.clone(),
            environment: environment.clone(),
            session: session::Session::new(environment),
            inventories: Snapshots::default(),
            tags: inventory::TagCache::default(),
            inspector: inspect::Inspector::new(environment),
        }
    }
}

/// The parts of a [`Scope`].
#[derive(Clone, Copy)]
struct Place<'a> {
    account: &'a str,
    region: &'a str,
    vpc: &'a str,
    cluster: &'a str,
}

impl<'a> Place<'a> {
    fn of(scope: &'a Scope) -> Result<Self, Unknown> {
        Ok(Self {
            account: scope.require("account")?,
            region: scope.require("region")?,
            vpc: scope.require("vpc")?,
            cluster: scope.require("cluster")?,
        })
    }

    fn scope(self) -> Scope {
        Scope::new([
            ("account", self.account),
            ("region", self.region),
            ("vpc", self.vpc),
            ("cluster", self.cluster),
        ])
    }
}

#[async_trait]
impl Provider for Aws {
    fn name(&self) -> &'static str {
        NAME
    }

    fn pace(&self) -> Pace {
        Pace::of_cloud(Duration::from_secs(60))
    }

    fn cloud(&self) -> Option<&dyn Cloud> {
        Some(self)
    }

    fn hosts(&self, node: &Node) -> bool {
        node.provider_id.starts_with("aws://")
    }

    fn claim(&self, subject: &Subject, classes: &IngressClasses) -> Option<Identity> {
        claim::claim(&self.flags, subject, classes)
    }

    fn traces(&self, subject: &Subject) -> Vec<Identity> {
        claim::traces(subject)
    }

    fn is_controller_finalizer(&self, finalizer: &str) -> bool {
        claim::is_controller_finalizer(finalizer)
    }

    /// Auto Mode is closed source, and its finalizers are known from sightings only.
    fn has_reliable_finalizer(&self, identity: &Identity) -> bool {
        identity.controller != claim::AUTO_MODE
    }

    fn leak_warning(&self, old: &Subject, new: &Subject) -> Option<&'static str> {
        claim::leak_warning(old, new)
    }

    async fn preflight(&self, pinned: Option<&Scope>) -> Result<Scope, Unknown> {
        preflight::run(self, pinned).await
    }

    async fn find(&self, query: &Query<'_>) -> Result<Found, Unknown> {
        let place = Place::of(query.scope)?;
        let api = self.session.api(place.region);
        let listing = inventory::list(api, place, &self.tags);
        let snapshot = self.inventories.get(query.scope, query.not_before, listing).await?;
        let owner = owner::Owner::new(&self.flags, place.cluster, query);
        let mut findings = find::findings(&snapshot.value, &owner);
        if let Some(since) = query.inspect_since {
            let inspection = inspect::Inspection {
                api,
                scope: query.scope,
                inventory: &snapshot.value,
                owner: &owner,
                since,
            };
            self.inspector.inspect(&inspection, &mut findings).await?;
        }
        Ok(Found { started_at: snapshot.started_at, findings })
    }

    async fn delete(&self, query: &Query<'_>, finding: &Finding) -> Result<(), Unknown> {
        delete::delete(self.session.api(Place::of(query.scope)?.region), finding).await
    }
}
