//! The living objects that ask for a load balancer. On some clouds, any of them can take over another object's
//! resource by naming it or its address.

use std::sync::Arc;

use jiff::Timestamp;

use super::{ClusterQuery, Environment, Query, snapshot::Snapshots};
use crate::domain::{Finding, Kind, Scope, Subject, Unknown};

pub struct LivingObjects {
    environment: Environment,
    listings: Snapshots<Vec<Arc<Subject>>>,
}

impl LivingObjects {
    pub fn new(environment: &Environment) -> Self {
        Self { environment: environment.clone(), listings: Snapshots::new(environment.clock) }
    }

    /// Runs `find` against the object's neighbours. Listing the whole cluster is costly, so `find` sees all
    /// of it only when there are leftovers to inspect.
    pub async fn consult(
        &self,
        query: &Query<'_>,
        find: impl Fn(&[Arc<Subject>]) -> Vec<Finding>,
    ) -> Result<Vec<Finding>, Unknown> {
        let is_other = |other: &Subject| other.reference.uid != query.object.uid;
        self.consult_among(query.of_cluster(), &query.neighbours.of(query.object), is_other, find).await
    }

    /// The same for resources that no object owns.
    pub async fn consult_for_cluster(
        &self,
        query: ClusterQuery<'_>,
        find: impl Fn(&[Arc<Subject>]) -> Vec<Finding>,
    ) -> Result<Vec<Finding>, Unknown> {
        self.consult_among(query, &[], |_| true, find).await
    }

    async fn consult_among(
        &self,
        query: ClusterQuery<'_>,
        neighbours: &[Arc<Subject>],
        is_other: impl Fn(&Subject) -> bool,
        find: impl Fn(&[Arc<Subject>]) -> Vec<Finding>,
    ) -> Result<Vec<Finding>, Unknown> {
        let among = |listed: &[Arc<Subject>]| {
            let all = neighbours.iter().chain(listed);
            find(&Vec::from_iter(
                all.filter(|other| is_other(other) && other.asks_for_load_balancer()).cloned(),
            ))
        };
        let findings = among(&[]);
        let Some(since) = query.inspect_since.filter(|_| findings.iter().any(Finding::is_leftover)) else {
            return Ok(findings);
        };
        if among(&self.listings.get(query.scope, since, self.list()).await?.value) == findings {
            return Ok(findings);
        }
        // Sparing a resource can end a hold, so it is checked against a fresh listing: the other object may have gone.
        Ok(among(&self.listings.get(query.scope, since.max(query.not_before), self.list()).await?.value))
    }

    /// From a listing that started no earlier than `not_before`.
    pub async fn all(&self, not_before: Timestamp) -> Result<Arc<Vec<Arc<Subject>>>, Unknown> {
        Ok(self.listings.get(&Scope::default(), not_before, self.list()).await?.value)
    }

    async fn list(&self) -> Result<Vec<Arc<Subject>>, Unknown> {
        let mut all = Vec::new();
        // No provider that claims Gateways lets one ask for another object's resource.
        for kind in [Kind::Service, Kind::Ingress] {
            let subjects = self.environment.subjects(kind, Subject::asks_for_load_balancer).await?;
            all.extend(subjects.into_iter().map(Arc::new));
        }
        Ok(all)
    }
}
