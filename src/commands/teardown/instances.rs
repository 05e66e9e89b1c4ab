//! ServiceInstances may be databases, so teardown deletes them only when it is told to.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    audit::{Account, Entry, Ledger, Owner},
    clock, cluster,
    context::Context,
    footprint::{Record, Retry},
    kinds::{Kind, ObjectRef, instance},
    plan,
    provider::{Finding, Proof, Provider, Query, ResourceId, Unknown},
    repair::{
        Survey,
        safety::{Mode, Verdict},
    },
};

const KINDS: [Kind; 2] = [Kind::CatalogInstance, Kind::SapInstance];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Choice {
    Delete,
    Keep,
}

pub struct Instances<'a> {
    context: &'a Context,
    choice: Option<Choice>,
    /// Those that the guard has been seen to hold. It lets go of one only once it has confirmed.
    held: BTreeSet<ObjectRef>,

    /// For those with no Footprint to count them in.
    attempts: BTreeMap<ObjectRef, Retry>,
    pub entries: Vec<Entry>,
    /// The instances that a broker has accepted to deprovision, for the receipt.
    pub requested: Vec<ResourceId>,
}

impl<'a> Instances<'a> {
    pub fn new(context: &'a Context, choice: Option<Choice>) -> Self {
        let (held, attempts) = Default::default();
        Self { context, choice, held, attempts, entries: Vec::new(), requested: Vec::new() }
    }

    pub fn providers(&self) -> impl Iterator<Item = &'a dyn Provider> + use<'a> {
        self.context.providers.all().map(|provider| &**provider).filter(|provider| provider.cloud().is_none())
    }

    pub fn are_deleted(&self) -> bool {
        self.choice == Some(Choice::Delete)
    }

    /// Whether waiting could change anything.
    pub fn are_going(&self) -> bool {
        self.are_deleted() && self.entries.iter().any(Entry::remains)
    }

    pub fn can_deprovision(&self) -> bool {
        self.entries.iter().any(|entry| entry.verdict == Verdict::Delete)
    }

    /// With `repair`, it also deprovisions what is left of those that were deleted.
    pub async fn look(&mut self, ledger: &mut Ledger, repair: bool) -> Result<(), Unknown> {
        let Context { cluster, view, .. } = self.context;
        let loaded = cluster::load(cluster, view, &KINDS).await;
        loaded.map_err(|error| Unknown::because("cannot read the cluster", &*error))?;
        let mut entries = Vec::new();
        for provider in self.providers() {
            self.open_accounts(provider, ledger);
            for account in ledger
                .objects
                .iter_mut()
                .filter(|account| account.provider == provider.name() && !account.confirmed)
            {
                let object = account.object.clone();
                let findings = if self.are_deleted() && !account.opted_out {
                    let asked = self.ask(provider, account, repair).await;
                    asked.map_err(|unknown| Unknown::new(format!("{object}: {unknown}")))?
                } else {
                    vec![self.untouched(account)]
                };
                let owner =
                    if view.object(&object).is_some() { Owner::Exists } else { Owner::Vanished }(object);
                let entry = |(finding, verdict)| Entry {
                    provider: provider.name(),
                    finding,
                    owner: owner.clone(),
                    verdict,
                };
                entries.extend(findings.into_iter().map(entry));
            }
        }
        self.entries = entries;
        Ok(())
    }

    fn open_accounts(&self, provider: &dyn Provider, ledger: &mut Ledger) {
        let view = &self.context.view;
        for subject in view.subjects() {
            if let Some(identity) = provider.claim(&subject, &view.classes()) {
                let account = ledger.account(&subject.reference, provider.name());
                account.note_subject(&subject, view.is_opted_out(&subject));
                account.note_identities([identity]);
            }
        }
        for footprint in
            view.footprints().iter().filter(|footprint| provider.handles(footprint.spec.object.kind))
        {
            let account = ledger.account(&footprint.spec.object, provider.name());
            account.note_record(footprint.record());
            // People release an instance in order to keep it.
            account.opted_out |= footprint.record().release.is_some();
        }
    }

    fn untouched(&self, account: &Account) -> (Finding, Verdict) {
        let id = account
            .identities
            .iter()
            .rev()
            .find_map(|identity| identity.get("id"))
            .unwrap_or(&account.object.uid);
        let mut finding =
            Finding::leftover(ResourceId::new(instance::RESOURCE, id), Proof::None, "the object names it");
        let reason = match self.choice {
            _ if account.opted_out => "it is opted out, or was released",
            Some(_) => "--instances is keep",
            None => "it may be a database; give --instances delete or --instances keep",
        };
        if account.opted_out || self.choice.is_some() {
            finding.spare(reason);
        }
        (finding, Verdict::Refuse(reason.into()))
    }

    async fn ask(
        &mut self,
        provider: &dyn Provider,
        account: &mut Account,
        repair: bool,
    ) -> Result<Vec<(Finding, Verdict)>, Unknown> {
        let (context, object) = (self.context, account.object.clone());
        let (tracked, footprint) = (context.view.object(&object), context.view.footprint(&object.uid));
        let is_guarded = tracked.as_ref().is_some_and(|tracked| tracked.subject.is_guarded());
        if self.held.contains(&object) && footprint.is_none() && !is_guarded {
            account.confirmed = true;
            return Ok(Vec::new());
        }
        let mut record = match footprint {
            Some(footprint) => {
                self.held.insert(object.clone());
                footprint.record().clone()
            }
            None => self.locate(provider, account).await?,
        };
        record.repair_retry = record.repair_retry.or_else(|| self.attempts.get(&object).cloned());
        let survey = Survey::take(context, &object, &record).await?;
        let is_due = record.repair_retry.as_ref().is_none_or(|retry| retry.not_before <= clock::now());
        let verdicts = Vec::from_iter(
            survey.verdicts(Mode::Command).into_iter().map(|(it, verdict)| (it.clone(), verdict)),
        );
        if repair && is_due && verdicts.iter().any(|(_, verdict)| *verdict == Verdict::Delete) {
            let retry =
                plan::backoff::deprovision(record.repair_retry.as_ref(), clock::now(), fastrand::f64());
            self.attempts.insert(object.clone(), retry);
            let outcome = survey.delete(Mode::Command, |_| true).await;
            self.requested.extend(outcome.requested);
            outcome.failure.map_or(Ok(()), Err)?;
        }
        account.confirmed = tracked.is_none() && verdicts.is_empty();
        Ok(verdicts)
    }

    /// Does for an object that no guard has recorded what the loop would have done.
    async fn locate(&self, provider: &dyn Provider, account: &mut Account) -> Result<Record, Unknown> {
        let Context { view, providers, .. } = self.context;
        if providers.home(provider.name()).is_none() {
            let state = self.context.preflight(provider).await;
            state.map_err(|error| Unknown::because("cannot read the cluster", &*error))?;
        }
        let problem = || {
            providers
                .state(provider.name())
                .and_then(|state| state.problem)
                .unwrap_or("it is not configured".into())
        };
        let home = providers
            .home(provider.name())
            .ok_or_else(|| Unknown::new(format!("provider {}: {}", provider.name(), problem())))?;
        let tracked = view.object(&account.object);
        let subject = tracked.as_ref().map(|tracked| &*tracked.subject);
        let current =
            subject.filter(|it| !it.is_terminating()).and_then(|it| provider.claim(it, &view.classes()));
        let query = Query {
            object: &account.object,
            subject,
            record: &account.record(&home, current),
            scope: &home.scope,
            neighbours: view,
            classes: &view.classes(),
            not_before: clock::now(),
            inspect_since: None,
        };
        account.located = provider.locate(&query).await?.or(account.located.take());
        Ok(account.record(&home, None))
    }
}
