use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::Semaphore;

use super::{
    Exit, Session,
    target::{Incarnation, TargetFlags},
    terminal::{ConsentFlags, say},
};
use crate::{
    clock::{self, TimeMath},
    cluster::{self, ClusterFlags, Tracked, lease},
    context::Context,
    footprint::{Footprint, Record},
    guard::{self, Progress, Worker},
    kinds::ObjectRef,
    logging::LogFlags,
    provider::{ProviderState, ResourceId, Standing, Unknown},
    repair::{
        Survey,
        safety::{Mode, Verdict},
    },
    settings::{self, Settings},
    text,
};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(15);

#[derive(Debug, clap::Args)]
pub struct Flags {
    #[command(flatten)]
    target: TargetFlags,

    #[command(flatten)]
    consent: ConsentFlags,

    /// How long to wait for the cloud
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = settings::positive_duration)]
    timeout: Duration,

    #[command(flatten)]
    settings: Settings,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<Exit> {
    LogFlags::DEFAULT.install();
    let session = Session::open(cluster, &flags.settings).await?;
    session.load(flags.target.kinds()).await?;
    let mut context = session.context;
    let incarnations = flags.target.resolve(&context)?;
    for provider in context.providers.all() {
        if let Some(problem) = context.preflight(&**provider).await?.and_then(|state| state.problem) {
            say(format!("Provider {} fails its preflight: {problem}", provider.name()));
            context
                .providers
                .set_state(provider.name(), Some(ProviderState { scope: None, problem: Some(problem) }));
        }
    }
    // From here on, only this command's own plan deletes.
    context.behaviour.repair = false;
    let context = Arc::new(context);
    let mut worst = Exit::Done;
    for incarnation in &incarnations {
        let exit = repair(&context, incarnation, &flags).await;
        worst = worst.max(exit.or_else(|error| {
            say(format!("Could not confirm: {}", error.downcast::<Unknown>()?));
            anyhow::Ok(Exit::Unconfirmed)
        })?);
    }
    Ok(worst)
}

async fn repair(
    context: &Arc<Context>,
    Incarnation { object, footprint, .. }: &Incarnation,
    flags: &Flags,
) -> Result<Exit> {
    let stored = footprint.as_ref().map(|footprint| footprint.record().clone());
    let mut record = stored.or_else(|| guard::first_record(context, object)).unwrap_or_default();
    record.home = record.home.or_else(|| context.providers.home_for(object.kind));
    let survey = Survey::take(context, object, &record).await?;
    let approved = show_plan(object, &survey);
    if !approved.is_empty() {
        flags.consent.ask(&format!("Delete {}?", text::count(approved.len(), "cloud resource")))?;
    }
    let deadline = clock::now().plus(flags.timeout);
    let is_clean = if approved.is_empty() {
        survey.answer.is_clean()
    } else {
        delete_in_rounds(context, object, survey.record, approved, deadline).await?
    };
    if !is_clean {
        say(format!("Cloud resources of {object} remain."));
        return Ok(Exit::Remains);
    }
    say(format!("The cloud shows nothing left over from {object}."));
    if object.kind.is_instance() {
        // The loop may be minutes from its next read.
        context.cluster.amend_footprint(&object.uid, |record| record.pacing = None).await?;
    }
    hand_over(context, object, deadline).await
}

/// Returns what would be deleted.
fn show_plan(object: &ObjectRef, survey: &Survey) -> BTreeSet<ResourceId> {
    let mut planned = BTreeSet::new();
    let mut verdicts = survey.verdicts(Mode::Command);
    verdicts.retain(|(finding, _)| finding.standing != Standing::Wanted);
    verdicts.sort_by_key(|(_, verdict)| matches!(verdict, Verdict::Refuse(_)));
    if !verdicts.is_empty() {
        say(format!("{object}:"));
    }
    for (finding, verdict) in verdicts {
        match verdict.refusal() {
            Some(reason) => say(format!("  keep    {}: {reason}", finding.resource)),
            None => {
                say(format!("  delete  {}: {}", finding.resource, finding.evidence));
                planned.insert(finding.resource.clone());
            }
        }
    }
    planned
}

/// Each round starts from a new survey, also the first: the question may have stood for an hour.
async fn delete_in_rounds(
    context: &Context,
    object: &ObjectRef,
    mut record: Record,
    mut pending: BTreeSet<ResourceId>,
    deadline: Timestamp,
) -> Result<bool> {
    let mut pause = FIRST_PAUSE;
    let sightings = record.resources.clone();
    // An interrupted run must still know a resource whose only link to the object was deleted before it.
    context.cluster.amend_footprint(&object.uid, |stored| stored.note_sightings(&sightings)).await?;
    loop {
        // The attempts at an instance, and what its broker said, are in the stored record.
        if object.kind.is_instance() {
            let stored = cluster::unless_missing(context.cluster.all::<Footprint>().get(&object.uid).await)?;
            let Some(stored) = stored else {
                let gone =
                    context.cluster.exact_subject(object).await?.is_none_or(|subject| !subject.is_guarded());
                return if gone { Ok(true) } else { Err(Unknown::new("its Footprint was deleted").into()) };
            };
            record = stored.record().clone();
        }
        let survey = match Survey::take(context, object, &record).await {
            Ok(survey) => survey,
            Err(unknown) if clock::now() >= deadline => return Err(unknown.into()),
            Err(unknown) => {
                say(format!("Trying again: {unknown}"));
                pause = wait(pause, unknown.retry_after, deadline).await;
                continue;
            }
        };
        let verdicts = survey.verdicts(Mode::Command);
        for gone in pending
            .extract_if(.., |resource| verdicts.iter().all(|(finding, _)| finding.resource != *resource))
        {
            say(format!("Confirmed gone: {gone}"));
            pause = FIRST_PAUSE;
        }
        let can_go_on = verdicts
            .iter()
            .any(|(finding, verdict)| *verdict == Verdict::Delete && pending.contains(&finding.resource));
        if !can_go_on || clock::now() >= deadline {
            return Ok(survey.answer.is_clean());
        }
        let failure = survey.delete(Mode::Command, |resource| pending.contains(resource)).await.failure;
        if let Some(failure) = &failure {
            say(format!("Not done yet: {failure}"));
        }
        record = survey.record;
        pause = wait(pause, failure.and_then(|failure| failure.retry_after), deadline).await;
    }
}

/// Returns the next pause.
async fn wait(pause: Duration, retry_after: Option<Duration>, deadline: Timestamp) -> Duration {
    clock::sleep_until(clock::now().plus(pause.max(retry_after.unwrap_or_default())).min(deadline)).await;
    (pause * 2).min(MAX_PAUSE)
}

/// The finalizer comes off by the plan's rules alone. With no guard running, this process follows them.
async fn hand_over(context: &Arc<Context>, object: &ObjectRef, deadline: Timestamp) -> Result<Exit> {
    let tracked = context.view.object(object);
    let wants = |tracked: &Tracked| {
        !tracked.subject.is_terminating()
            && context.providers.claim(&tracked.subject, &context.view.classes()).is_some()
    };
    if !tracked.is_some_and(|tracked| tracked.subject.is_guarded() && !wants(&tracked)) {
        return Ok(Exit::Done);
    }
    if lease::leader(&context.cluster).await?.is_some() {
        say("cloudhold takes its finalizer off once it has confirmed that too.");
        return Ok(Exit::Done);
    }
    say("cloudhold is not running, so this command waits until the absence has settled.");
    let mut worker = Worker::new(context.clone(), object.clone(), Arc::new(Semaphore::new(1)));
    cluster::load(&context.cluster, &context.view, &[object.kind]).await?;
    loop {
        match worker.step().await {
            Ok(Progress::Done) => break,
            Ok(Progress::Stepped) => {}
            Ok(Progress::WaitUntil(time)) if time < deadline => clock::sleep_until(time).await,
            Ok(Progress::WaitUntil(_)) => {
                return Err(Unknown::new("the finalizer cannot come off within --timeout").into());
            }
            Err(error) if cluster::is_conflict(&error) && clock::now() < deadline => {
                cluster::load(&context.cluster, &context.view, &[object.kind]).await?;
            }
            Err(error) => return Err(error),
        }
    }
    say(format!("The finalizer is off {object}."));
    Ok(Exit::Done)
}
