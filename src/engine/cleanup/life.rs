//! A sweep's checks that the cluster is really gone. An error says that a check could not tell.

use super::{Cleanup, Notification, Task};
use crate::{
    cluster::{ClusterChoice, Probe},
    domain::{
        Category, Sign, Subject, Unknown, kinds::service::default_load_balancer_name,
        receipt::ClusterIdentity,
    },
    provider::{AssetQuery, ClusterQuery},
    rules::{
        entries::Entry,
        life::{self, Life, Machines},
        publishers::publishes,
    },
};

/// Whether Karpenter's machines are left of a cluster that is otherwise gone.
#[derive(PartialEq)]
pub enum MachinesLeft {
    Some,
    None,
}

/// Returns the sign of life, if there is one. A cluster that is scaled to nothing has no machines, and still wants its load balancers.
pub async fn check_api_server(
    kubeconfig: &ClusterChoice,
    cluster: &ClusterIdentity,
) -> Result<Option<String>, Unknown> {
    const DOUBT: &str =
        "cannot ask whether the cluster lives; mend the kubeconfig, or remove the cluster from it";
    match kubeconfig.probe(&cluster.server, &cluster.uid).await {
        Probe::Answers(sign) => Ok(Some(sign)),
        Probe::Failed(error) => Err(Unknown::because(DOUBT, &*error)),
        Probe::Silent => Ok(None),
    }
}

impl Cleanup<'_> {
    /// Looks for every sign of life in the clouds, and behind the resources that an audit has just found.
    pub(super) async fn check_life(&mut self) -> Result<MachinesLeft, Unknown> {
        let mut machines = Vec::new();
        let (engine, nodes, mut signs) = (self.engine, self.receipt.known.note_nodes(Vec::new()), Vec::new());
        for home in &self.receipt.known.clouds {
            let query = ClusterQuery {
                scope: &home.scope,
                not_before: engine.clock.now(),
                inspect_since: None,
                is_wanted: &|_| false,
            };
            let query = AssetQuery {
                cluster: query,
                nodes: &nodes,
                receipt: &self.receipt,
                is_asked: false,
                is_by_name: matches!(self.task, Task::SweepByName { .. }),
            };
            match async { engine.providers.cloud(&home.provider)?.signs_of_life(query).await }.await {
                Ok(mut found) => {
                    machines.append(&mut found.karpenter_machines);
                    signs.extend(found.named());
                }
                Err(unknown) => signs.push(("the cloud", Sign::Failed(unknown))),
            }
        }
        // Asked only in the first round, since an API server that is gone can take long to fail.
        if let Task::SweepByName { kubeconfig, .. } = self.task
            && self.not_looked_at.is_none()
        {
            signs.push(("its objects in the current context", in_context(kubeconfig, &self.entries).await));
        }
        self.has_seen_machines |= !machines.is_empty();
        let are_asked = self.assets.asked.contains(&Category::Machines);
        if are_asked && machines.iter().any(|machine| machine.is_ending) {
            self.machines_seen_at = Some(self.read_at);
        }
        match life::judge(signs, Machines { all: &machines, are_asked }, &self.entries) {
            // A load balancer calls a backend healthy for a while after its machine has gone.
            Life::Serving(sign) if self.machines_seen_at.is_some() => {
                return Err(Unknown::new(sign));
            }
            Life::Alive(sign) | Life::Serving(sign) => drop(self.sign_of_life.get_or_insert(sign)),
            Life::Unknown(unknown) => return Err(unknown),
            Life::Dead(not_looked_at) => {
                let told = self.not_looked_at.get_or_insert_default();
                for what in not_looked_at {
                    if !told.contains(&what) {
                        self.operator.tell(Notification::NotLookedAt(&what));
                        told.push(what);
                    }
                }
            }
        }
        let are_left = are_asked && !machines.is_empty();
        Ok(if are_left { MachinesLeft::Some } else { MachinesLeft::None })
    }
}

/// With no receipt, nothing says which API server was the cluster's. One that has an object of these resources is.
async fn in_context(kubeconfig: &ClusterChoice, entries: &[Entry]) -> Sign {
    let is_for = |subject: &Subject, entry: &Entry| {
        let has_uid =
            |uid| default_load_balancer_name(uid) == default_load_balancer_name(&subject.reference.uid);
        entry.remains()
            && (publishes(subject, &entry.finding) || entry.owner.object().is_some_and(|it| has_uid(&it.uid)))
    };
    if !entries.iter().any(Entry::remains) {
        return Sign::Absent;
    }
    match kubeconfig.balancer_objects().await {
        Ok(subjects) => Sign::of(subjects.iter().find_map(|subject| {
            let resource = &entries.iter().find(|entry| is_for(subject, entry))?.finding.resource;
            Some(format!("its API server answers, and has {}, the owner of {resource}", subject.reference))
        })),
        Err(error) => Sign::Unavailable(Unknown::unreadable_cluster(error)),
    }
}
