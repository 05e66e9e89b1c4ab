//! Where a cluster's load balancers are in AWS, and under which names.

use super::{
    api::{Api, Call, Service},
    session::Session,
    wire,
};
use crate::domain::{Scope, Unknown};

const FURTHER_VPCS: &str = "alsoVpcs";
const ROLE: &str = "alsoRole";
const CONTROLLER_CLUSTER: &str = "alsoCluster";

/// The parts of a [`Scope`].
#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    pub account: &'a str,
    pub region: &'a str,
    /// The VPC of the Nodes.
    pub vpc: &'a str,
    pub cluster: &'a str,
    /// With commas between them.
    pub further_vpcs: Option<&'a str>,
    /// The ARN of a role in a further account.
    pub role: Option<&'a str>,
    /// What a controller calls the cluster, if that is not its name.
    pub controller_cluster: Option<&'a str>,
}

impl<'a> Place<'a> {
    pub fn of(scope: &'a Scope) -> Result<Self, Unknown> {
        Ok(Self {
            account: scope.require("account")?,
            region: scope.require("region")?,
            vpc: scope.require("vpc")?,
            cluster: scope.require("cluster")?,
            further_vpcs: scope.get(FURTHER_VPCS),
            role: scope.get(ROLE),
            controller_cluster: scope.get(CONTROLLER_CLUSTER),
        })
    }

    pub fn scope(self) -> Scope {
        let base = [
            ("account", self.account),
            ("region", self.region),
            ("vpc", self.vpc),
            ("cluster", self.cluster),
        ];
        let further = [
            (FURTHER_VPCS, self.further_vpcs),
            (ROLE, self.role),
            (CONTROLLER_CLUSTER, self.controller_cluster),
        ];
        Scope::new(base.into_iter().chain(further.into_iter().filter_map(|(key, value)| Some((key, value?)))))
    }

    pub fn vpcs(self) -> impl Iterator<Item = &'a str> {
        [self.vpc].into_iter().chain(self.further_vpcs.into_iter().flat_map(|list| list.split(',')))
    }

    /// The names that the cluster's resources may be tagged with.
    pub fn clusters(self) -> impl Iterator<Item = &'a str> {
        [self.cluster].into_iter().chain(self.controller_cluster)
    }

    pub fn is_cluster(self, name: &str) -> bool {
        self.clusters().any(|own| own == name)
    }

    /// One for each account.
    pub fn apis(self, session: &'a Session) -> impl Iterator<Item = Api<'a>> {
        let own = session.api(self.region);
        [own].into_iter().chain(self.role.map(|role| Api { role: Some(role), ..own }))
    }

    /// An EC2 listing of every VPC in every account.
    pub async fn list_in_vpcs<L: wire::Listing>(
        self,
        session: &Session,
        action: &'static str,
    ) -> Result<Vec<L::Item>, Unknown> {
        let call = Call::new(Service::Ec2, action).with_filter("vpc-id", self.vpcs());
        let is_hidden = matches!(action, "DescribeInstances" | "DescribeNetworkInterfaces");
        let call = if is_hidden { call.with_hidden() } else { call };
        let mut all = Vec::new();
        for api in self.apis(session) {
            all.extend(api.list::<L>(call.clone()).await?);
        }
        Ok(all)
    }

    pub async fn instances(self, session: &Session) -> Result<Vec<wire::Instance>, Unknown> {
        let reservations = self.list_in_vpcs::<wire::ReservationPage>(session, "DescribeInstances").await?;
        Ok(reservations.into_iter().flat_map(|reservation| reservation.instances_set).collect())
    }
}

/// The account in an ARN.
pub fn account_of(arn: &str) -> Option<&str> {
    arn.split(':').nth(4)
}
