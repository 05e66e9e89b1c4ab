use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    ClusterFlags, Exit,
    report::{self, ObjectReport},
    session::Session,
    target,
    terminal::{self, OutputFlags},
};
use crate::{
    cluster::teardown_policy,
    domain::{TimeMath, parse, text},
    guard::{installed::AuditResult, settings::Settings},
    provider::ProviderState,
};

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// Only this namespace [default: all]
    #[arg(short, long, value_name = "NAME", value_parser = parse::word)]
    namespace: Option<String>,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    /// Unset if the guard has never run in this cluster.
    version: Option<String>,
    leader: Option<String>,
    repair: bool,
    dry_run: bool,
    providers: BTreeMap<String, ProviderState>,
    /// Footprints from another cluster.
    inert_footprints: usize,
    objects: Vec<ObjectReport>,
    /// The leader's latest complete audit.
    last_audit: Option<AuditResult>,
    /// What could not be read. The rest of the report leaves it out.
    unread: Vec<String>,
    /// Whether the policy of a teardown is in force. Unset if that cannot be read.
    teardown: Option<bool>,
    /// What the user has no right to read, and earlier releases did not need.
    not_looked_at: Vec<String>,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<Exit> {
    let mut session = Session::open_despite_failures(cluster, &flags.settings).await?;
    let (inert_footprints, leader) = (session.load().await, session.leader().await.flatten());
    session.unread.extend(session.view.unreadable_footprints().iter().map(ToString::to_string));

    let in_scope = target::stored_objects(&session.view, |object| {
        flags.namespace.as_ref().is_none_or(|name| *name == object.namespace)
    });
    let mut objects: Vec<_> = in_scope.iter().map(|stored| ObjectReport::new(&session, stored)).collect();
    objects.retain(|report| report.guarded || report.phase.is_some() || report.unguarded.is_some());
    let teardown = teardown_policy::is_in_force(&session.cluster).await;
    session.not_looked_at.extend(teardown.as_ref().err().map(|error| text::causes(&**error)));
    let last_audit = session.installed.as_ref().and_then(|installed| installed.last_audit);
    let (version, providers) =
        session.installed.map(|installed| (installed.version, installed.providers)).unzip();
    let status = Status {
        version,
        leader,
        repair: session.guard.repair,
        dry_run: session.guard.dry_run,
        providers: providers.unwrap_or_default(),
        inert_footprints,
        objects,
        last_audit,
        unread: session.unread,
        teardown: teardown.ok(),
        not_looked_at: session.not_looked_at,
    };
    flags.output.print(&status, lines)?;
    Ok(if status.unread.is_empty() { report::worst(&status.objects) } else { Exit::Unconfirmed })
}

fn lines(status: &Status) -> Vec<String> {
    let mode = match (status.dry_run, status.repair) {
        (true, _) => "dry run: nothing is held",
        (_, true) => "repair is on",
        _ => "read-only",
    };
    let mut lines = vec![match (&status.version, &status.leader) {
        (Some(version), Some(leader)) => format!("cloudhold {version} is running ({mode}), led by {leader}."),
        (Some(_), None) => {
            "cloudhold is not running, so what follows may be out of date. Run `cloudhold doctor`.".into()
        }
        (None, _) if !status.unread.is_empty() => "It is not known how cloudhold is set up.".into(),
        (None, _) => "cloudhold has not run in this cluster.".into(),
    }];
    if status.teardown == Some(true) {
        lines.push(
            "A teardown has begun, so new load balancers are refused. To lift that: cloudhold teardown --context NAME --cancel".into(),
        );
    }
    if status.version.is_some() && status.providers.is_empty() {
        lines.push("No provider was detected from the Nodes, so nothing is guarded. Set --provider.".into());
    }
    for (name, state) in &status.providers {
        lines.extend(state.scope.iter().map(|scope| format!("Provider {name}: {scope}")));
        lines.extend(
            state.problem.iter().map(|problem| format!("Provider {name} fails its preflight: {problem}")),
        );
    }
    let count = |is: fn(&ObjectReport) -> bool| status.objects.iter().filter(|report| is(report)).count();
    let (guarded, held) = (count(|report| report.guarded), count(|report| report.held));
    lines.push(format!(
        "{guarded} guarded, {held} held, {} unguarded.",
        count(|report| report.unguarded.is_some())
    ));
    lines.extend(status.unread.iter().chain(&status.not_looked_at).map(|cause| format!("Left out: {cause}")));
    if let Some(AuditResult { at, orphans }) = status.last_audit.filter(|audit| audit.orphans > 0) {
        let (age, found) = (text::age(Timestamp::now().elapsed_since(at)), text::count(orphans, "orphan"));
        lines.push(format!("The audit {age} ago found {found} in the cloud. To list them: cloudhold audit"));
    }
    if status.inert_footprints > 0 {
        lines.push(format!(
            "Ignoring {} from another cluster.",
            text::count(status.inert_footprints, "Footprint")
        ));
    }

    let notable: Vec<_> = status.objects.iter().filter(|report| report.is_notable()).collect();
    if let Some(first) = notable.first() {
        lines.push(String::new());
        lines.extend(report::object_table(notable.iter().copied()));
        lines.push(format!("For details: cloudhold why {}", first.object.arguments()));
    }
    let unguarded = status.objects.iter().filter_map(|ObjectReport { object, unguarded, .. }| {
        Some([
            object.namespace.clone(),
            format!("{}/{}", object.kind.info().short, object.name),
            unguarded.clone()?,
        ])
    });
    let unguarded: Vec<_> = unguarded.collect();
    if !unguarded.is_empty() {
        lines.push(String::new());
        lines.extend(terminal::table(["NAMESPACE", "UNGUARDED", "WHY"], unguarded));
    }
    lines
}
