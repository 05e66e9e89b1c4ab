//! The other objects that ask for a load balancer, for clouds where any of them can pin one's resources.

use std::sync::Arc;

use super::{Environment, Finding, Query, Unknown, snapshot::Snapshots};
use crate::kinds::{Kind, Subject};

pub struct Living {
    environment: Environment,
    listings: Snapshots<Vec<Arc<Subject>>>,
}

impl Living {
    pub fn new(environment: &Environment) -> Self {
        Self { environment: environment.clone(), listings: Snapshots::default() }
    }

    /// Runs `find` against the object's neighbours. Listing the whole cluster is costly, so `find` sees all
    /// of it only when there are leftovers to inspect.
    pub async fn consult(
        &self,
        query: &Query<'_>,
        find: impl Fn(&[Arc<Subject>]) -> Vec<Finding>,
    ) -> Result<Vec<Finding>, Unknown> {
        let is_other =
            |other: &Arc<Subject>| other.reference.uid != query.object.uid && other.asks_for_load_balancer();
        let neighbours = query.neighbours.of(query.object);
        let among = |listed: &[Arc<Subject>]| {
            find(&Vec::from_iter(neighbours.iter().chain(listed).filter(|other| is_other(other)).cloned()))
        };
        let findings = among(&[]);
        let Some(since) = query.inspect_since.filter(|_| findings.iter().any(Finding::is_leftover)) else {
            return Ok(findings);
        };
        if among(&self.listings.get(query.scope, since, self.list()).await?.value) == findings {
            return Ok(findings);
        }
        // Sparing can end a hold, so it must not rest on an object that has since gone.
        Ok(among(&self.listings.get(query.scope, since.max(query.not_before), self.list()).await?.value))
    }

    async fn list(&self) -> Result<Vec<Arc<Subject>>, Unknown> {
        let mut all = Vec::new();
        for kind in [Kind::Service, Kind::Ingress] {
            let subjects = self.environment.subjects(kind).await?;
            all.extend(subjects.into_iter().filter(Subject::asks_for_load_balancer).map(Arc::new));
        }
        Ok(all)
    }
}
