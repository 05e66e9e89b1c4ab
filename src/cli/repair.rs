use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Result, bail};

use super::{
    ClusterFlags, Exit,
    logging::LogFlags,
    orphans,
    session::Session,
    target::{NotStored, StoredObject, Target, TargetFlags},
    terminal::{ConsentFlags, say},
};
use crate::{
    domain::{ObjectRef, ResourceId, Standing, TimeMath, Unknown, parse, text},
    engine::{FreshRead, repair::Repair, rounds::RepairNotification},
    guard::{
        reconcile::{Handover, Reconciler},
        settings::Settings,
    },
    provider::ProviderState,
    rules::recheck::Mandate,
};

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// The object, as for kubectl: svc/web, ingress/shop
    #[arg(value_name = "KIND/NAME", value_parser = Target::parse, required_unless_present = "orphans")]
    target: Option<Target>,

    /// The object's namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = parse::word, requires = "target")]
    namespace: Option<String>,

    /// Delete the orphans that audit proves; with KIND/NAME only that object's, even if they have healthy backends
    #[arg(long)]
    orphans: bool,

    #[command(flatten)]
    consent: ConsentFlags,

    /// How long to wait for the cloud
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse::positive_duration)]
    timeout: Duration,

    #[command(flatten)]
    settings: Settings,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<Exit> {
    LogFlags::DEFAULT.install();
    let mut session = Session::open(cluster, &flags.settings).await?;
    let target =
        flags.target.clone().map(|target| TargetFlags { target, namespace: flags.namespace.clone() });
    let Some(target) = target.as_ref().filter(|_| !flags.orphans) else {
        let named = target.map(|target| target.named(&session)).transpose()?;
        return match orphans::find(&session, named.as_ref()).await {
            Ok(found) => orphans::repair(&session, found, &flags.consent, flags.timeout).await,
            Err(unknown) => {
                say(format!("Could not confirm: {unknown}"));
                Ok(Exit::Unconfirmed)
            }
        };
    };
    let objects = match target.resolve(&mut session).await {
        Ok(objects) => objects,
        Err(error) => {
            let missing = error.downcast::<NotStored>()?;
            let found = orphans::of_missing(&session, &missing).await?;
            return orphans::repair(&session, found, &flags.consent, flags.timeout).await;
        }
    };
    let unreadable = objects.iter().find_map(|it| session.view.unreadable_footprint(&it.object.uid));
    if let Some(cause) = session.unread.pop().or(unreadable.map(|it| it.to_string())) {
        bail!("nothing was changed: {cause}");
    }
    let providers = &session.engine.providers;
    for provider in providers.all() {
        if let Some(problem) = providers.preflight(&**provider).await?.and_then(|state| state.problem) {
            say(format!("Provider {} fails its preflight: {problem}", provider.name()));
            providers.set_state(provider.name(), Some(ProviderState { scope: None, problem: Some(problem) }));
        }
    }
    let reconciler = session.reconciler();
    let mut worst = Exit::Done;
    for object in &objects {
        let exit = repair(&reconciler, object, &flags).await;
        worst = worst.max(exit.or_else(|error| {
            say(format!("Could not confirm: {}", error.downcast::<Unknown>()?));
            anyhow::Ok(Exit::Unconfirmed)
        })?);
    }
    Ok(worst)
}

async fn repair(
    reconciler: &Arc<Reconciler>,
    StoredObject { object, footprint, .. }: &StoredObject,
    flags: &Flags,
) -> Result<Exit> {
    let Reconciler { engine, cluster, .. } = &**reconciler;
    let stored = footprint.as_ref().map(|footprint| footprint.record().clone());
    let mut record = stored.or_else(|| reconciler.first_record(object)).unwrap_or_default();
    record.home = record.home.or_else(|| engine.providers.home_for(object.kind));
    let planned = FreshRead::take(engine, cluster, object, &record).await?;
    let approved = show_plan(object, &planned);
    if !approved.is_empty() {
        flags.consent.ask(&format!("Delete {}?", text::count(approved.len(), "cloud resource")))?;
    }
    let deadline = engine.clock.now().plus(flags.timeout);
    if !(Repair { engine, cluster, object }).run(planned, approved, deadline, tell).await? {
        say(format!("Cloud resources of {object} remain."));
        return Ok(Exit::Remains);
    }
    say(format!("The cloud shows nothing left over from {object}."));
    match reconciler.handover(object).await? {
        Handover::Nobody => {}
        Handover::Guard => say("cloudhold takes its finalizer off once it has confirmed that too."),
        Handover::ThisProcess => {
            say("cloudhold is not running, so this command waits until the absence has settled.");
            reconciler.stand_in(object, deadline).await?;
            say(format!("The finalizer is off {object}."));
        }
    }
    Ok(Exit::Done)
}

pub fn tell(notification: RepairNotification) {
    say(match notification {
        RepairNotification::ReadFailed(unknown) => format!("Trying again: {unknown}"),
        RepairNotification::DeleteFailed(unknown) => format!("Not done yet: {unknown}"),
        RepairNotification::Gone(resource) => format!("Confirmed gone: {resource}"),
    });
}

/// Returns what would be deleted.
fn show_plan(object: &ObjectRef, read: &FreshRead) -> BTreeSet<ResourceId> {
    let mut planned = BTreeSet::new();
    let mut verdicts = read.verdicts(Mandate::NamedObject);
    verdicts.retain(|(finding, _)| finding.standing != Standing::Wanted);
    verdicts.sort_by_key(|(_, verdict)| verdict.is_refusal());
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
