use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::{
    ClusterFlags, Exit,
    assets::{AlsoFlags, AssetReport},
    listing::{self, Item},
    receipt_file::{ReceiptFile, receipt_for},
    session::Session,
    terminal::OutputFlags,
};
use crate::{
    domain::{Home, text},
    engine::{assets::Assets, audit, cleanup::ReceiptStore},
    guard::settings::Settings,
    rules::entries::{Class, Entry},
};

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// Save the cluster's identity here, for a later sweep; an earlier receipt is added to
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
    #[command(flatten)]
    also: AlsoFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    clouds: Vec<Home>,
    in_use: usize,
    orphans: Vec<Item>,
    stranded: Vec<Item>,
    unattributed: Vec<Item>,
    kept: Vec<Item>,
    #[serde(flatten)]
    assets: AssetReport,
    /// Why the cloud could not be read in full.
    cause: Option<String>,
    /// Each may record resources that the lists leave out.
    unreadable_footprints: Vec<String>,
    /// The load balancers could be read.
    #[serde(skip)]
    has_lists: bool,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<Exit> {
    let mut file = flags.receipt.as_deref().map(ReceiptFile::open).transpose()?;
    let session = Session::open(cluster, &flags.settings).await?;
    let mut receipt = receipt_for(&session.cluster, file.as_ref())?;
    let mut assets = Assets::new(flags.also.categories(), false);
    let (entries, cause) = match audit::once(
        &session.engine,
        &session.cluster,
        &session.view,
        &mut assets,
        &mut receipt,
    )
    .await
    {
        Ok(entries) => (entries, None),
        Err(unknown) => (Vec::new(), Some(unknown.cause)),
    };
    let has_lists = cause.is_none();
    let items = |class| listing::items(&session.engine.providers, &entries, &[class]);
    let report = Report {
        clouds: receipt.known.clouds.clone(),
        in_use: entries.iter().filter(|entry| entry.class() == Class::InUse).count(),
        orphans: items(Class::Orphan),
        stranded: items(Class::Stranded),
        unattributed: items(Class::Unattributed),
        kept: items(Class::Kept),
        assets: AssetReport::of(&assets),
        cause: cause.or(assets.failure_of_asked().or(assets.doubt_of_asked()).map(|unknown| unknown.cause)),
        has_lists,
        unreadable_footprints: session.view.unreadable_footprints().iter().map(ToString::to_string).collect(),
    };
    flags.output.print(&report, lines)?;
    // The receipt is saved even if a listing failed, because it still says which cluster this was.
    if let Some(file) = &mut file {
        file.save(&receipt)?;
        flags.output.narrate(format!("The receipt is in {}.", file.path.display()));
        if report.clouds.is_empty() {
            flags.output.narrate(
                "It names no cloud yet, so a sweep with it also needs --cluster-name and the scope.",
            );
        }
    }
    Ok(match report.cause {
        Some(_) => Exit::Unconfirmed,
        None if !report.unreadable_footprints.is_empty() => Exit::Unconfirmed,
        None if entries.iter().any(Entry::remains) || report.assets.has_remaining() => Exit::Remains,
        None => Exit::Done,
    })
}

fn lines(report: &Report) -> Vec<String> {
    let mut lines = Vec::from_iter(report.clouds.iter().map(|home| format!("Cloud: {home}")));
    let causes = report
        .cause
        .iter()
        .chain(&report.unreadable_footprints)
        .map(|cause| format!("Could not confirm: {cause}"));
    if !report.has_lists {
        return lines.into_iter().chain(causes).collect();
    }
    lines.extend(listing::section("Orphans, whose object is gone", &report.orphans));
    lines.extend(listing::section("Stranded, as their object no longer wants them", &report.stranded));
    lines.extend(listing::section(listing::UNATTRIBUTED, &report.unattributed));
    lines.extend(report.assets.lines());
    lines.extend([
        String::new(),
        format!(
            "{}, {} stranded, {} unattributed; {} in use, {} kept for others.{}",
            text::count(report.orphans.len(), "orphan"),
            report.stranded.len(),
            report.unattributed.len(),
            report.in_use,
            report.kept.len(),
            report.assets.summary("Also listed", None)
        ),
    ]);
    lines.extend(causes);
    if !report.stranded.is_empty() {
        lines.push("To delete what an object has stranded: cloudhold repair KIND/NAME -n NAMESPACE".into());
    }
    lines
}
