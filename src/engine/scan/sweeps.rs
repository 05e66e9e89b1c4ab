//! Sweeps the clusters that a scan has chosen. Each gets an ordinary sweep, with its own reads and checks of life.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use futures::{StreamExt, stream};

use crate::{
    cluster::ClusterChoice,
    domain::{Home, ResourceId, receipt::Receipt},
    engine::{
        Engine,
        cleanup::{Cleanup, Leftovers, Notification, Operator, Options, Question, Summary, Task},
    },
    rules::scan::Row,
};

/// They share the cloud's rate limit, and spend most of their time settling.
const CONCURRENT_SWEEPS: usize = 8;

pub struct Sweeps<'a> {
    pub engine: &'a Engine,
    pub provider: &'a str,
    pub kubeconfig: &'a ClusterChoice,
    pub options: Options,
}

pub struct SweepPlan<'a> {
    pub row: &'a Row,
    /// Of a sweep that changed nothing.
    pub summary: Summary,
}

/// Agrees to what a plan listed. Anything newer has not reached the age that was asked for.
struct WithinPlan(BTreeSet<ResourceId>);

impl Operator for WithinPlan {
    fn ask(&self, question: Question) -> Result<()> {
        let (Question::Sweep(leftovers) | Question::DeleteAlso(leftovers)) = question else {
            bail!("a sweep deletes no objects");
        };
        match leftovers.planned().find(|resource| !self.0.contains(resource)) {
            Some(new) => bail!("{new} has appeared since the plan"),
            None => Ok(()),
        }
    }

    fn tell(&self, _: Notification) {}
}

impl SweepPlan<'_> {
    pub fn leftovers(&self) -> Leftovers<'_> {
        Leftovers {
            of_balancers: self.summary.entries.clone(),
            assets: self.summary.assets.remaining().collect(),
        }
    }

    pub fn can_go_ahead(&self) -> bool {
        self.summary.has_plan && self.summary.sign_of_life.is_none() && !self.leftovers().is_empty()
    }
}

impl Sweeps<'_> {
    pub async fn plan<'r>(&self, rows: Vec<&'r Row>) -> Result<Vec<SweepPlan<'r>>> {
        let plan = async |row| {
            let options = Options { repair: false, dry_run: true, ..self.options.clone() };
            Ok(SweepPlan { row, summary: self.sweep(row, options, WithinPlan(BTreeSet::new())).await? })
        };
        stream::iter(rows)
            .map(plan)
            .buffered(CONCURRENT_SWEEPS)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .collect()
    }

    /// `tell` hears of each sweep as it ends.
    pub async fn carry_out(&self, plans: Vec<SweepPlan<'_>>, mut tell: impl FnMut(&Row, Result<Summary>)) {
        let sweeps = stream::iter(plans).map(|SweepPlan { row, summary }| async move {
            let operator = WithinPlan(summary.remaining().map(|(it, _)| it.resource.clone()).collect());
            (row, self.sweep(row, self.options.clone(), operator).await)
        });
        let mut ended = sweeps.buffer_unordered(CONCURRENT_SWEEPS);
        while let Some((row, summary)) = ended.next().await {
            tell(row, summary);
        }
    }

    async fn sweep(&self, row: &Row, options: Options, operator: WithinPlan) -> Result<Summary> {
        let Self { engine, provider, kubeconfig, .. } = *self;
        let Some(scope) = row.cluster.scope.clone() else { bail!("a sweep cannot reach its resources") };
        let mut receipt = Receipt::default();
        receipt.known.clouds.push(Home { provider: provider.to_owned(), scope });
        let task = Task::SweepByName { provider, kubeconfig };
        Box::pin(Cleanup::new(engine, task, options, receipt, &operator, None).run()).await
    }
}
