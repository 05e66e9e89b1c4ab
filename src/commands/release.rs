use anyhow::{Context as _, Result, bail};

use super::{
    Exit, Session,
    report::{self, ObjectReport},
    target::TargetFlags,
    terminal::{ConsentFlags, say, say_all},
};
use crate::{
    cluster::{
        Cluster, ClusterFlags, has_status,
        namespaces::with_namespace,
        writes::{Edit, retry_on_conflict},
    },
    footprint::{Footprint, Release},
    guard,
    kinds::ObjectRef,
    names,
    settings::Settings,
};

#[derive(Debug, clap::Args)]
pub struct Flags {
    #[command(flatten)]
    target: TargetFlags,

    /// Why it may go; kept in the Footprint with your user name
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: String,

    #[command(flatten)]
    consent: ConsentFlags,

    #[command(flatten)]
    settings: Settings,
}

fn reason(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("it must not be empty".into()),
        text if text.len() > 500 => Err("it must be at most 500 bytes".into()),
        text => Ok(text.to_owned()),
    }
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<Exit> {
    let session = Session::open(cluster, &flags.settings).await?;
    session.load(flags.target.kinds()).await?;
    let (context, cluster) = (&session.context, &session.context.cluster);
    let mut releasable = Vec::new();
    let mut is_live = false;
    for incarnation in flags.target.resolve(context)? {
        let report = ObjectReport::new(context, &incarnation);
        let living = incarnation.subject.as_ref().filter(|subject| !subject.is_terminating());
        if living.is_some_and(|subject| context.providers.claim(subject, &context.view.classes()).is_some()) {
            is_live = true;
        } else if report.guarded || report.phase.is_some() && report.release.is_none() {
            releasable.push(report);
        }
    }
    if releasable.is_empty() && is_live {
        bail!(
            "it is not held, because it still wants its cloud resources; to stop guarding it, annotate it {}=true",
            names::IGNORE
        );
    }
    if releasable.is_empty() {
        say("cloudhold does not hold it, so there is nothing to release.");
        return Ok(Exit::Done);
    }

    for report in &releasable {
        say(report.title());
        say_all(report::leftover_lines(&report.remaining, usize::MAX));
        if report.guarded && !cluster.has_namespace(&report.object.namespace).await? {
            say(
                "Its namespace was finalized by force. It will be created for this one write, and deleted again.",
            );
        }
    }
    flags.consent.ask("Let it go? Whatever remains in the cloud stays there.")?;
    let release = Release::new(&cluster.username().await?, &flags.reason);
    for ObjectReport { object, guarded, .. } in &releasable {
        record(&session, object, &release).await.context("cannot record the release")?;
        if *guarded {
            with_namespace(
                cluster,
                &object.namespace,
                retry_on_conflict(|| unguard(cluster, object, &flags.reason)),
            )
            .await?;
        }
        say(format!("Released {object}."));
    }
    Ok(Exit::Done)
}

/// The record comes first: the write to the object may be the end of it.
async fn record(session: &Session, object: &ObjectRef, release: &Release) -> Result<()> {
    let context = &session.context;
    if context.view.footprint(&object.uid).is_none()
        && let Some(mut record) = guard::first_record(context, object)
    {
        record.note_release(release);
        match context
            .cluster
            .create_footprint(&Footprint::for_object(object, &context.cluster.uid, record))
            .await
        {
            // The loop was first, or the CRD is gone and there is nowhere to record it.
            Err(error) if has_status(&error, 409) || has_status(&error, 404) => {}
            other => return Ok(other.map(drop)?),
        }
    }
    context.cluster.amend_footprint(&object.uid, |record| record.note_release(release)).await
}

async fn unguard(cluster: &Cluster, object: &ObjectRef, reason: &str) -> Result<()> {
    let Some(subject) = cluster.exact_subject(object).await?.filter(|subject| subject.is_guarded()) else {
        return Ok(());
    };
    // Admission honours the annotation only in a write that changes it.
    let is_repeat = subject.annotation(names::RELEASE) == Some(reason);
    let reason = if is_repeat { format!("{reason} (again)") } else { reason.to_owned() };
    Edit::of(&subject).unguard().annotate(names::RELEASE, Some(&reason)).apply(cluster).await.map(drop)
}
