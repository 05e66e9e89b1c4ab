//! Turns what the view and the providers know into the plan's facts.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    clock,
    cluster::Tracked,
    context::Context,
    footprint::{Footprint, Home, Record},
    kinds::{ObjectRef, Subject},
    plan::{Facts, Notice, Object, Policy, Reading},
    provider::Pace,
};

/// For a record that no provider answers for, where every read fails at once.
const PACE_WITHOUT_PROVIDER: Pace =
    Pace { settle: Duration::MAX, poll: Duration::from_secs(10), max_backoff: Duration::from_secs(60) };

/// The versions that a step is decided on.
pub struct Basis {
    pub tracked: Option<Tracked>,
    pub footprint: Option<Arc<Footprint>>,
}

impl Basis {
    pub fn of(context: &Context, object: &ObjectRef) -> Self {
        Self { tracked: context.view.object(object), footprint: context.view.footprint(&object.uid) }
    }
}

pub fn gather<'a>(
    context: &Context,
    reference: &'a ObjectRef,
    basis: &'a Basis,
    reading: Option<&'a Reading>,
    fresh_from: Timestamp,
) -> Facts<'a> {
    let record = basis.footprint.as_deref().map(Footprint::record);
    let (object, home) = basis.tracked.as_ref().map(|tracked| object(context, tracked, record)).unzip();
    Facts {
        now: clock::now(),
        jitter: fastrand::f64(),
        reference,
        object,
        record,
        home: home.unwrap_or_else(|| context.providers.home_for(reference.kind)),
        reading,
        fresh_from: basis.tracked.as_ref().map_or(fresh_from, |tracked| tracked.seen_at.max(fresh_from)),
        edit_not_before: Timestamp::MIN,
        policy: policy(context, reference, record),
    }
}

/// The object as the plan sees it, and where its resources would be made today.
fn object(context: &Context, tracked: &Tracked, record: Option<&Record>) -> (Object, Option<Home>) {
    let subject = &*tracked.subject;
    let (providers, classes) = (&context.providers, context.view.classes());
    let recorded = record.and_then(|record| providers.named(&record.home.as_ref()?.provider));
    // The record's provider is asked even if it is switched off: a setting must not make a wish look ended.
    let claim = match recorded {
        Some(provider) => provider.claim(subject, &classes).map(|identity| (provider, identity)),
        None => providers.claim(subject, &classes).map(|claim| (claim.provider, claim.identity)),
    };
    let home = match &claim {
        Some((provider, _)) => providers.home(provider.name()),
        None => providers.home_for(subject.reference.kind),
    };
    let provider = recorded.or_else(|| providers.named(&home.as_ref()?.provider));
    let withdrawal = claim
        .as_ref()
        .filter(|_| subject.is_terminating())
        .and_then(|(provider, _)| provider.withdrawal(subject));
    let claimed = claim.map(|(_, identity)| identity);
    let traces = provider.map(|provider| provider.traces(subject)).unwrap_or_default();
    let object = Object {
        deleted_at: subject.deleted_at,
        guarded: subject.is_guarded(),
        marked: subject.carries_our_marks(),
        opted_out: context.view.is_opted_out(subject),
        wants: claimed.clone().filter(|_| !subject.is_terminating()),
        identities: claimed.into_iter().chain(traces).chain(subject.previous_identities()).collect(),
        asks_for_load_balancer: subject.asks_for_load_balancer(),
        addresses: subject.addresses.clone(),
        has_ended_a_load_balancer: !subject.previous_identities().is_empty(),
        has_controller_finalizer: provider.is_some_and(|provider| {
            subject.foreign_finalizers().any(|finalizer| provider.is_controller_finalizer(finalizer))
        }),
        changed_at: tracked.changed_at,
        withdrawal,
        release: subject.release(),
        notice: notice(subject),
        looping_until: tracked.churn.looping_until(),
    };
    (object, home)
}

fn notice(subject: &Subject) -> Option<Notice> {
    let condition = subject.hold_condition()?;
    Some(Notice {
        phase: serde_json::from_value(condition["reason"].clone()).unwrap_or_default(),
        message: condition["message"].as_str().unwrap_or_default().to_owned(),
    })
}

fn policy(context: &Context, object: &ObjectRef, record: Option<&Record>) -> Policy {
    let provider = record.and_then(|record| context.providers.named(&record.home.as_ref()?.provider));
    let pace = provider.map_or(PACE_WITHOUT_PROVIDER, |provider| provider.pace());
    let identities = record.map_or(&[][..], |record| &record.identities);
    Policy {
        grace: context.settings.grace(),
        pace: context.settings.pace(pace),
        refresh: context.settings.refresh(),
        reliable_finalizer: provider.is_some_and(|provider| {
            !identities.is_empty()
                && identities.iter().all(|identity| provider.has_reliable_finalizer(identity))
        }),
        release_after: context.release_after(&object.namespace),
        repair: context.behaviour.repair,
        dry_run: context.behaviour.dry_run,
    }
}
