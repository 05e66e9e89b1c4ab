//! When a clean cloud counts as confirmed. As for a single object, it may still be hiding a new resource.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    audit::Ledger,
    clock::{self, TimeMath},
    context::Context,
    kinds::Subject,
};

pub struct Settling {
    settle: Duration,
    deleted_at: Option<Timestamp>,
    /// A controller may have been creating something, with no finalizer to tell when it stopped.
    is_uncertain: bool,
    clean_since: Option<Timestamp>,
    /// How many terminating objects had their controller's finalizer at the last read.
    at_work: usize,
}

impl Settling {
    pub fn new(context: &Context, ledger: &Ledger) -> Self {
        let ours = || ledger.objects.iter().filter(|account| !account.inferred && !account.opted_out);
        let paces = ours().filter_map(|account| context.providers.named(&account.provider));
        let settle = paces.map(|provider| context.settings.pace(provider.pace()).settle).max();
        // An earlier run may have deleted them a moment ago.
        let is_uncertain =
            ours().any(|it| context.view.object(&it.object).is_none_or(|it| it.subject.is_terminating()));
        Self {
            settle: settle.unwrap_or_default(),
            deleted_at: None,
            is_uncertain,
            clean_since: None,
            at_work: 0,
        }
    }

    /// Whether this run has deleted no object.
    pub fn is_untouched(&self) -> bool {
        self.deleted_at.is_none()
    }

    pub fn note_deletion(&mut self, context: &Context, subject: &Subject) {
        let claim = context.providers.claim(subject, &context.view.classes());
        let settle = claim.as_ref().map(|claim| context.settings.pace(claim.provider.pace()).settle);
        let is_reliable = claim.is_some_and(|claim| claim.provider.has_reliable_finalizer(&claim.identity));
        self.settle = self.settle.max(settle.unwrap_or_default());
        self.is_uncertain |= !is_reliable
            || subject.addresses.is_empty()
            || !subject.previous_identities().is_empty()
            || !has_controller_finalizer(context, subject);
        self.deleted_at = Some(clock::now());
    }

    /// The earliest start of a read that would confirm, given the one that has just ended.
    pub fn confirmed_from(&mut self, is_clean: bool, context: &Context) -> Timestamp {
        let mut terminating = context.view.subjects();
        terminating.retain(|subject| subject.is_terminating() && has_controller_finalizer(context, subject));
        // The cloud is read before the cluster, and what it said before a controller let go does not count.
        let run = self.clean_since.filter(|_| terminating.len() == self.at_work);
        (self.clean_since, self.at_work) =
            (is_clean.then(|| run.unwrap_or_else(clock::now)), terminating.len());
        let Some(clean_since) = self.clean_since else { return Timestamp::MAX };
        if self.is_uncertain || self.at_work > 0 {
            clean_since.plus(self.settle)
        } else {
            self.deleted_at.map_or(Timestamp::MIN, |time| time.plus(self.settle).max(clean_since))
        }
    }
}

fn has_controller_finalizer(context: &Context, subject: &Subject) -> bool {
    let is_controllers = |finalizer| context.providers.all().any(|it| it.is_controller_finalizer(finalizer));
    subject.foreign_finalizers().any(is_controllers)
}
