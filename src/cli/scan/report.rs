//! What a scan found. The JSON form is public.

use std::{cmp::Reverse, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cli::Exit,
    domain::{Category, Cost, ResourceId, Scope, receipt::Outcome, text},
    engine::{cleanup::Summary, scan::Scan},
    provider::prices,
    rules::scan::{Row, Selection, State},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub provider: &'static str,
    /// The regions, the project or the subscription that could be read.
    pub read: Vec<String>,
    pub clusters: Vec<Cluster>,
    /// Of all but the living clusters.
    pub monthly_cost: Cost,
    prices_as_of: &'static str,
    pub failures: Vec<Failure>,
    pub not_listed: Vec<Gap>,
    pub sweeps: Vec<SweepReport>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    pub name: Option<String>,
    pub region: Option<String>,
    pub place: Option<String>,
    scope: Option<Scope>,
    pub state: State,
    pub evidence: String,
    #[serde(skip)]
    pub age: Option<Duration>,
    age_seconds: Option<u64>,
    pub monthly_cost: Cost,
    pub next: Option<String>,
    /// Why `--repair` passed it over, though it is not alive.
    pub not_swept: Option<String>,
    /// It keeps the scan from being clean.
    pub counts: bool,
    pub resources: Vec<Resource>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    #[serde(flatten)]
    pub resource: ResourceId,
    category: Option<Category>,
    pub created_at: Option<Timestamp>,
    size_gib: Option<u64>,
    pub monthly_cost: Cost,
    pub kept_because: Option<String>,
}

#[derive(Serialize)]
pub struct Failure {
    pub area: String,
    pub cause: String,
}

#[derive(Serialize)]
pub struct Gap {
    pub area: String,
    pub category: Category,
    pub cause: String,
    #[serde(skip)]
    counts: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SweepReport {
    name: Option<String>,
    region: Option<String>,
    place: Option<String>,
    #[serde(skip)]
    pub title: String,
    pub deleted: usize,
    /// Why it did not finish.
    pub cause: Option<String>,
    #[serde(skip)]
    exit: Exit,
}

pub fn title(row: &Row) -> String {
    let place = Vec::from_iter([&row.cluster.region, &row.cluster.place].into_iter().flatten().cloned());
    format!("{} ({})", row.cluster.name.as_deref().unwrap_or("no cluster"), place.join(", "))
}

impl Report {
    pub fn new(
        provider: &'static str,
        scan: &Scan,
        selection: &Selection,
        repair: bool,
        sweeps: Vec<SweepReport>,
        now: Timestamp,
    ) -> Self {
        let mut clusters =
            Vec::from_iter(scan.rows.iter().map(|row| Cluster::new(provider, row, selection, repair, now)));
        clusters.sort_by_cached_key(|it| {
            let cents = it.monthly_cost.dollars().map(|dollars| (dollars * 100.0).round() as u64);
            (it.state == State::Living, Reverse(cents), it.name.clone(), it.region.clone(), it.place.clone())
        });
        let gap = |(area, category, unknown): &(String, Category, crate::domain::Unknown)| Gap {
            area: area.clone(),
            category: *category,
            cause: unknown.cause.clone(),
            counts: selection.also.contains(category),
        };
        Self {
            provider,
            read: scan.areas.clone(),
            monthly_cost: clusters
                .iter()
                .filter(|it| it.state != State::Living)
                .map(|it| it.monthly_cost)
                .sum(),
            prices_as_of: prices::DATE,
            clusters,
            failures: scan
                .failures
                .iter()
                .map(|(area, it)| Failure { area: area.clone(), cause: it.cause.clone() })
                .collect(),
            not_listed: scan.unread.iter().map(gap).collect(),
            sweeps,
        }
    }

    pub fn exit(&self) -> Exit {
        let of_cluster =
            |it: &Cluster| if it.state == State::Unknown { Exit::Unconfirmed } else { Exit::Remains };
        let is_partial = !self.failures.is_empty() || self.not_listed.iter().any(|gap| gap.counts);
        let exits = self
            .clusters
            .iter()
            .filter(|it| it.counts)
            .map(of_cluster)
            .chain(self.sweeps.iter().map(|it| it.exit));
        exits.chain(is_partial.then_some(Exit::Unconfirmed)).max().unwrap_or(Exit::Done)
    }
}

impl Cluster {
    fn new(provider: &str, row: &Row, selection: &Selection, repair: bool, now: Timestamp) -> Self {
        let resources = Vec::from_iter(row.cluster.resources.iter().map(|it| Resource {
            resource: it.resource.clone(),
            category: it.category,
            created_at: it.created_at,
            size_gib: it.size_gib,
            monthly_cost: prices::of_surveyed(provider, it),
            kept_because: it.kept_because.clone(),
        }));
        let counts = row.state != State::Living
            && row.cluster.name.is_some()
            && row.counted(&selection.also).next().is_some();
        Self {
            name: row.cluster.name.clone(),
            region: row.cluster.region.clone(),
            place: row.cluster.place.clone(),
            scope: row.cluster.scope.clone(),
            state: row.state,
            evidence: row.evidence.clone(),
            age: row.age(now),
            age_seconds: row.age(now).map(|age| age.as_secs()),
            monthly_cost: resources.iter().map(|it| it.monthly_cost).sum(),
            next: next_command(row),
            not_swept: selection.objection(row, now).filter(|_| repair && counts && row.is_lifeless()),
            counts,
            resources,
        }
    }
}

/// A sweep without a receipt deletes no disk, and need not see what made a state unknown. Neither gets a command.
fn next_command(row: &Row) -> Option<String> {
    if row.state == State::Living {
        return Some("cloudhold audit --context CONTEXT".into());
    }
    let mut resources = row.cluster.resources.iter();
    let has_work = resources.any(|it| it.kept_because.is_none() && it.category != Some(Category::Volumes));
    let also = [Category::Machines, Category::Network].into_iter().filter(|it| row.has(*it));
    let also = Vec::from_iter(also.map(|it| it.to_string())).join(",");
    let also = if also.is_empty() { also } else { format!(" --also {also}") };
    let commands = Vec::from_iter(row.cluster.sweep_commands.iter().map(|it| format!("{it}{also} --repair")));
    (row.is_lifeless() && has_work && !commands.is_empty()).then(|| commands.join(" && "))
}

impl SweepReport {
    pub fn new(row: &Row, summary: Result<Summary>) -> Self {
        let deleted = summary.as_ref().map_or(0, |it| it.receipt.count(Outcome::Deleted));
        let (exit, cause) = match summary {
            Err(error) => (Exit::Remains, Some(text::causes(&*error))),
            Ok(Summary { sign_of_life: Some(sign), .. }) => {
                (Exit::Remains, Some(format!("it shows signs of life: {sign}")))
            }
            Ok(Summary { unknown: Some(unknown), .. }) => (Exit::Unconfirmed, Some(unknown.cause)),
            Ok(summary) => {
                let cause = summary.remaining().next().map(|(finding, verdict)| {
                    format!(
                        "{} remains: {}",
                        finding.resource,
                        verdict.clone().refusal().unwrap_or("--timeout ended".into())
                    )
                });
                (if cause.is_some() { Exit::Remains } else { Exit::Done }, cause)
            }
        };
        let (name, region, place) =
            (row.cluster.name.clone(), row.cluster.region.clone(), row.cluster.place.clone());
        Self { name, region, place, title: title(row), deleted, cause, exit }
    }
}
