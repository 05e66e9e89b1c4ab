//! The objects to ask a cloud about: those in the cluster, those on record, and those that the cloud tells of.

use std::sync::Arc;

use super::ledger::{Account, Index, Ledger};
use crate::{
    context::Context,
    footprint::Home,
    kinds::{ObjectRef, Subject},
    provider::{Lead, Neighbours, Provider, Tie, Unknown},
};

/// The objects in the cluster that make a difference to a provider.
#[derive(Default)]
pub struct Roll(Vec<Arc<Subject>>);

impl Roll {
    /// Opens an account for each of them, and for each Footprint.
    pub fn call(
        context: &Context,
        provider: &dyn Provider,
        home: &Home,
        ledger: &mut Ledger,
    ) -> Result<Self, Unknown> {
        let (view, classes) = (&context.view, context.view.classes());
        let mut roll = view.subjects();
        roll.retain(|subject| provider.handles(subject.reference.kind));
        roll.sort_by(|left, right| left.reference.cmp(&right.reference));
        roll.retain(|subject| {
            let identities =
                Vec::from_iter(provider.claim(subject, &classes).into_iter().chain(provider.traces(subject)));
            let is_served = !identities.is_empty()
                || subject.is_guarded()
                || subject.foreign_finalizers().any(|finalizer| provider.is_controller_finalizer(finalizer));
            if is_served {
                let account = ledger.account(&subject.reference, &home.provider);
                account.note_subject(subject, view.is_opted_out(subject));
                account.note_identities(identities);
            }
            is_served || subject.asks_for_load_balancer()
        });
        for footprint in view.footprints() {
            let (object, record) = (&footprint.spec.object, footprint.record());
            if record.home.as_ref().is_some_and(|recorded| recorded.provider == home.provider) {
                let answering = context.providers.answering_for(record.home.as_ref());
                answering.map_err(|unknown| Unknown::new(format!("{object}: {unknown}")))?;
                ledger.account(object, &home.provider).note_record(record);
            }
        }
        Ok(Self(roll))
    }
}

impl Neighbours for Roll {
    fn of(&self, object: &ObjectRef) -> Vec<Arc<Subject>> {
        let could_share = |other: &ObjectRef| {
            other.kind == object.kind && (object.kind.info().shares_resources || other.has_name_of(object))
        };
        let is_neighbour = |other: &&Arc<Subject>| {
            could_share(&other.reference) && other.reference.uid != object.uid && !other.is_terminating()
        };
        self.0.iter().filter(is_neighbour).cloned().collect()
    }
}

/// Opens an account for each lead that is this cluster's. Returns accounts for those that may be anyone's.
pub fn follow(
    mut leads: Vec<Lead>,
    context: Option<&Context>,
    provider: &str,
    ledger: &mut Ledger,
) -> Vec<Account> {
    let mut known = Index::default();
    ledger.objects.iter().for_each(|account| known.insert(&account.object, ()));
    leads.retain(|lead| known.get(&lead.object).is_none());
    // A Service that changed type long ago has no mark of its load balancer left.
    let mut living = Index::default();
    for subject in context.filter(|_| !leads.is_empty()).iter().flat_map(|context| context.view.subjects()) {
        if super::KINDS.contains(&subject.reference.kind) {
            living.insert(&subject.reference, subject.clone());
        }
    }
    // An account with a UID also finds what only a name would.
    leads.sort_by_key(|lead| !lead.object.has_uid());
    let mut unproven = Vec::new();
    for Lead { object, identity, tie } in leads {
        if known.get(&object).is_some() {
            continue;
        }
        let subject = living.get(&object);
        let mut account = Account::new(subject.map_or(&object, |subject| &subject.reference), provider);
        account.note_identities(identity);
        account.inferred = true;
        match (subject.zip(context), tie) {
            (Some((subject, context)), _) => {
                account.note_subject(subject, context.view.is_opted_out(subject))
            }
            (None, Tie::ByName) => {}
            (None, Tie::Proven(evidence)) => account.tie = Some(evidence),
            (None, Tie::Unproven) => {
                unproven.push(account);
                continue;
            }
        }
        known.insert(&account.object, ());
        ledger.objects.push(account);
    }
    unproven
}
