//! ServiceInstances may be databases, so teardown deletes them only when it is told to.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::{
    cluster::{self, Cluster, View},
    domain::{
        Finding, Kind, Makes, ObjectRef, Proof, Record, ResourceId, Retry, Unknown,
        receipt::{KnownCluster, KnownObject, Receipt},
    },
    engine::{Deleted, Engine, FreshRead},
    provider::{Provider, Query},
    rules::{
        entries::{Entry, Owner},
        outcomes,
        plan::backoff,
        recheck::Mandate,
        verdict::Verdict,
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InstanceChoice {
    Delete,
    Keep,
}

pub struct Instances {
    choice: Option<InstanceChoice>,
    /// Those that the guard has been seen to hold. It lets go of one only once it has confirmed.
    held: BTreeSet<ObjectRef>,
    /// Deprovision attempts, for instances that have no Footprint to store them in.
    attempts: BTreeMap<ObjectRef, Retry>,
    /// From the latest observation in which every broker answered.
    pub entries: Vec<Entry>,
    /// From the latest observation, also if some broker did not answer.
    deletable: Vec<Deletable>,
}

#[derive(Clone)]
pub struct Deletable {
    object: ObjectRef,
    record: Record,
    pub resources: Vec<ResourceId>,
}

/// All that is needed to ask one provider about its instances.
#[derive(Clone, Copy)]
struct Sources<'a> {
    engine: &'a Engine,
    cluster: &'a Cluster,
    view: &'a View,
    provider: &'a dyn Provider,
}

impl Instances {
    pub fn new(choice: Option<InstanceChoice>) -> Self {
        let (held, attempts, entries, deletable) = Default::default();
        Self { choice, held, attempts, entries, deletable }
    }

    pub fn are_deleted(&self) -> bool {
        self.choice == Some(InstanceChoice::Delete)
    }

    /// Those that are to be deleted, and still exist.
    pub fn going(&self) -> impl Iterator<Item = &ResourceId> {
        self.entries
            .iter()
            .filter(|entry| self.are_deleted() && entry.remains())
            .map(|entry| &entry.finding.resource)
    }

    pub fn can_deprovision(&self) -> bool {
        !self.deletable.is_empty()
    }

    /// Those whose next attempt may be made now.
    pub fn due(&self, now: Timestamp) -> Vec<Deletable> {
        let is_due = |it: &&Deletable| it.record.repair_retry.as_ref().is_none_or(|retry| retry.is_due(now));
        self.deletable.iter().filter(is_due).cloned().collect()
    }

    pub async fn deprovision(&mut self, engine: &Engine, cluster: &Cluster, instance: &Deletable) -> Deleted {
        let Deletable { object, record, resources } = instance;
        let retry = backoff::deprovision(record.repair_retry.as_ref(), engine.clock.now(), fastrand::f64());
        self.attempts.insert(object.clone(), retry);
        let deleted = match FreshRead::take(engine, cluster, object, record).await {
            Ok(read) => read.delete(Mandate::WholeCluster, None, |it| resources.contains(it)).await,
            Err(failure) => Deleted::failed(failure),
        };
        Deleted { failure: deleted.failure.map(|unknown| about(object, unknown)), ..deleted }
    }

    /// A broker that fails does not keep the others from being asked.
    pub async fn read_all(
        &mut self,
        engine: &Engine,
        cluster: &Cluster,
        view: &View,
        receipt: &mut Receipt,
    ) -> Result<(), Unknown> {
        self.deletable.clear();
        let kinds = Kind::all_that_make(Makes::ServiceInstance);
        cluster::load(cluster, view, &kinds).await.map_err(Unknown::unreadable_cluster)?;
        let (mut entries, mut names, mut failure) = (Vec::new(), Vec::new(), None);
        for provider in engine.providers.all().map(|provider| &**provider).filter(|it| it.cloud().is_none()) {
            let (sources, name) = (Sources { engine, cluster, view, provider }, provider.name());
            names.push(name);
            sources.enter_objects(&mut receipt.known);
            for known in receipt.known.objects.iter_mut().filter(|it| it.provider == name && !it.confirmed) {
                let object = known.object.clone();
                let verdicts = if self.are_deleted() && !known.opted_out {
                    self.ask(sources, known).await.unwrap_or_else(|unknown| {
                        failure.get_or_insert(about(&object, unknown));
                        Vec::new()
                    })
                } else {
                    vec![self.untouched(known)]
                };
                let owner = if view.object(&object).is_some() { Owner::Exists } else { Owner::Vanished };
                entries.extend(verdicts.into_iter().map(|(finding, verdict)| Entry {
                    provider: name,
                    finding,
                    owner: owner(object.clone()),
                    found_for: vec![object.clone()],
                    verdict,
                }));
            }
        }
        failure.map_or(Ok(()), Err)?;
        outcomes::note(receipt, &names, &entries);
        self.entries = entries;
        Ok(())
    }

    /// The entry for an instance that is not deleted, and so is not asked about.
    fn untouched(&self, known: &KnownObject) -> (Finding, Verdict) {
        let id = known.identities.iter().rev().find_map(|identity| identity.get("id"));
        let mut finding =
            Finding::instance(id.unwrap_or(&known.object.uid), Proof::None, "the object names it");
        let reason = match self.choice {
            _ if known.opted_out => "it is opted out, or was released",
            Some(_) => "--instances is keep",
            None => "it may be a database; give --instances delete or --instances keep",
        };
        if known.opted_out || self.choice.is_some() {
            finding.spare(reason);
        }
        (finding, Verdict::Refuse(reason.into()))
    }

    async fn ask(
        &mut self,
        sources: Sources<'_>,
        known: &mut KnownObject,
    ) -> Result<Vec<(Finding, Verdict)>, Unknown> {
        let (Sources { engine, cluster, view, .. }, object) = (sources, known.object.clone());
        let (subject, footprint) = (view.subject(&object), view.footprint(&object.uid));
        let is_guarded = subject.as_ref().is_some_and(|subject| subject.is_guarded());
        if self.held.contains(&object) && footprint.is_none() && !is_guarded {
            known.confirmed = true;
            return Ok(Vec::new());
        }
        let mut record = match footprint {
            Some(footprint) => {
                self.held.insert(object.clone());
                footprint.record().clone()
            }
            None => sources.locate(known).await?,
        };
        record.repair_retry = record.repair_retry.or_else(|| self.attempts.get(&object).cloned());
        let read = FreshRead::take(engine, cluster, &object, &record).await?;
        let verdicts = read.verdicts(Mandate::WholeCluster).into_iter();
        let verdicts = Vec::from_iter(verdicts.map(|(finding, verdict)| (finding.clone(), verdict)));
        let due = verdicts.iter().filter(|(_, verdict)| *verdict == Verdict::Delete);
        let resources = Vec::from_iter(due.map(|(finding, _)| finding.resource.clone()));
        if !resources.is_empty() {
            self.deletable.push(Deletable { object: object.clone(), record, resources });
        }
        known.confirmed = subject.is_none() && verdicts.is_empty();
        Ok(verdicts)
    }
}

fn about(object: &ObjectRef, unknown: Unknown) -> Unknown {
    Unknown::new(format!("{object}: {unknown}"))
}

impl Sources<'_> {
    fn enter_objects(self, known: &mut KnownCluster) {
        let Self { view, provider, .. } = self;
        for subject in view.subjects() {
            if let Some(identity) = provider.claim(&subject, &view.classes()) {
                let entry = known.entry(&subject.reference, provider.name());
                entry.note_subject(&subject, view.is_opted_out(&subject));
                entry.note_identities([identity]);
            }
        }
        for footprint in view.footprints().iter().filter(|it| provider.handles(it.spec.object.kind)) {
            let entry = known.entry(&footprint.spec.object, provider.name());
            entry.note_record(footprint.record());
            // People release an instance in order to keep it.
            entry.opted_out |= footprint.record().release.is_some();
        }
    }

    /// Makes the record for an object that no guard has recorded, as the loop would have.
    async fn locate(self, known: &mut KnownObject) -> Result<Record, Unknown> {
        let Self { engine, view, provider, .. } = self;
        let (providers, name) = (&engine.providers, provider.name());
        if providers.home(name).is_none() {
            providers.preflight(provider).await.map_err(Unknown::unreadable_cluster)?;
        }
        let home = providers.home(name).ok_or_else(|| providers.why_not_ready(name))?;
        let subject = view.subject(&known.object);
        let subject = subject.as_deref();
        let current =
            subject.filter(|it| !it.is_terminating()).and_then(|it| provider.claim(it, &view.classes()));
        let query = Query {
            object: &known.object,
            subject,
            record: &known.record(&home, current),
            scope: &home.scope,
            neighbours: view,
            classes: &view.classes(),
            not_before: engine.clock.now(),
            inspect_since: None,
        };
        known.located = provider.locate(&query).await?.or(known.located.take());
        Ok(known.record(&home, None))
    }
}
