//! Calls to the product: admission, the gathering of facts, the plan, the edits and the rules of a delete. All are
//! pure, so answers are kept.

use std::{collections::HashMap, fmt::Debug, sync::Arc};

use jiff::Timestamp;

use super::{
    memory::Effect,
    process::{Listing, Process, Reading},
    table::Table,
    translate::{self, NOW},
    world::{Age, Desired, FLAVOURS, Flavour, Service, Setting, Slot, World},
};
use crate::{
    cluster::writes::Edit,
    domain::{Finding, Home, Kind, Notice, ObjectRef, Proof, Record, Scope, Subject, kinds::Classes},
    guard::reconcile::facts,
    rules::{
        plan::{self, Facts, Memory, Object, Step},
        recheck::{self, Mandate, Objection, OwnerState},
        tracked::{Arrival, Tracked},
        verdict::{Case, Mode, Verdict},
    },
    testing::admission::{PROVIDERS, TestWrite},
};

/// Stands for a record or a notice, which are too large to copy into every state.
pub type Id = u16;

/// The code under test.
#[derive(Clone, Copy)]
pub struct Rules {
    pub plan: fn(&Facts) -> Step,
    pub judge: fn(&Case, &Finding) -> Verdict,
    pub recheck: fn(Mandate, &Finding, &OwnerState, &OwnerState) -> Result<(), Objection>,
}

pub const SHIPPED: Rules =
    Rules { plan: plan::next, judge: |case, finding| case.judge(finding), recheck: recheck::check_owner };

/// A [`Step`] in the model's values.
#[derive(Clone, Copy)]
pub enum Decision {
    Done,
    Wait,
    Record(Id),
    AddFinalizer,
    Withdraw,
    Notify(Option<Id>),
    Read { not_before: Timestamp, inspect: bool },
    Repair(Id),
    Unguard,
    LetGo,
}

#[derive(PartialEq, Eq, Hash)]
struct Question {
    service: Option<Service>,
    deleted: Age,
    footprint: Option<Id>,
    changed: Age,
    edited: Age,
    was_shown: bool,
    fresh_from: Age,
    reading: Option<Reading>,
}

pub struct Real {
    pub setting: Setting,
    rules: Rules,
    records: Interned<Record>,
    notices: Interned<Notice>,
    decisions: Table<Question, (Decision, Desired)>,
    subjects: Table<(Service, Age), Arc<Subject>>,
    desired_changes: Table<(Desired, Desired), Effect>,
    unguarded: Table<Service, Service>,
    readings: Table<(Option<Reading>, Reading), Option<Age>>,
    showings: Table<Reading, bool>,
    admissions: Table<(Option<Service>, Service), Service>,
    older_records: Table<Id, Id>,
}

struct Interned<T> {
    values: Vec<T>,
    ids: HashMap<String, Id>,
}

impl<T: Debug> Interned<T> {
    fn new() -> Self {
        Self { values: Vec::new(), ids: HashMap::new() }
    }

    fn id(&mut self, value: T) -> Id {
        *self.ids.entry(format!("{value:?}")).or_insert_with(|| {
            self.values.push(value);
            Id::try_from(self.values.len() - 1).unwrap()
        })
    }

    fn get(&self, id: Id) -> &T {
        &self.values[usize::from(id)]
    }
}

impl Real {
    pub fn new(rules: Rules, setting: Setting) -> Self {
        Self {
            setting,
            rules,
            records: Interned::new(),
            notices: Interned::new(),
            decisions: Table::default(),
            subjects: Table::default(),
            desired_changes: Table::default(),
            unguarded: Table::default(),
            readings: Table::default(),
            showings: Table::default(),
            admissions: Table::default(),
            older_records: Table::default(),
        }
    }

    pub fn record(&self, id: Id) -> &Record {
        self.records.get(id)
    }

    pub fn current(&self, id: Id) -> Option<Flavour> {
        self.record(id).current.as_ref().map(translate::flavour)
    }

    pub fn older_record(&mut self, id: Id) -> Id {
        let Self { records, older_records, .. } = self;
        *older_records
            .entry(id)
            .or_insert_with(|| records.id(translate::a_tick_later(records.get(id).clone())))
    }

    pub fn subject(&mut self, service: Service, deleted: Age) -> Arc<Subject> {
        self.subjects
            .entry((service, deleted))
            .or_insert_with(|| translate::subject(service, deleted).into())
            .clone()
    }

    /// The next step. A change in what the Service asks for reaches the process's memory first.
    pub fn decide(&mut self, process: &mut Process, deleted: Age) -> Decision {
        let (decision, desired) = self.decide_once(process, deleted);
        let before = std::mem::replace(&mut process.desired, desired);
        let effect = *self
            .desired_changes
            .entry((before, desired))
            .or_insert_with(|| Effect::of_desired(before, desired));
        process.apply(effect);
        if effect.forgets_reading || effect.outdates_listings {
            self.decide_once(process, deleted).0
        } else {
            decision
        }
    }

    fn decide_once(&mut self, process: &Process, deleted: Age) -> (Decision, Desired) {
        let Process { changed, edited, was_shown, fresh_from, reading, .. } = *process;
        let (service, footprint) = (process.object.seen.service(), process.footprint.seen);
        let question =
            Question { service, deleted, footprint, changed, edited, was_shown, fresh_from, reading };
        if let Some(decision) = self.decisions.get(&question) {
            return *decision;
        }
        let (step, desired) = self.plan(&question);
        let decision = match step {
            Step::Done => Decision::Done,
            Step::Wait(time) => {
                assert!(time > NOW, "a wait that is over already would spin");
                Decision::Wait
            }
            Step::Record(record) => Decision::Record(self.records.id(translate::without_backoff(record))),
            Step::AddFinalizer => Decision::AddFinalizer,
            Step::Withdraw(_) => Decision::Withdraw,
            Step::Notify(notice) => Decision::Notify(notice.map(|notice| self.notices.id(notice))),
            Step::Read { not_before, inspect } => Decision::Read { not_before, inspect },
            Step::Repair(record) => Decision::Repair(self.records.id(translate::without_backoff(record))),
            Step::Unguard => Decision::Unguard,
            Step::LetGo => Decision::LetGo,
        };
        self.decisions.insert(question, (decision, desired));
        (decision, desired)
    }

    fn plan(&mut self, question: &Question) -> (Step, Desired) {
        let subject = question.service.map(|service| self.subject(service, question.deleted));
        let record = question.footprint.map(|id| self.record(id));
        let object = subject.zip(question.service).map(|(subject, service)| {
            let tracked = Tracked {
                changed_at: translate::time(question.changed),
                edited_at: translate::time(question.edited),
                ..Tracked::new(subject, None, Arrival::Listed, translate::time(question.fresh_from))
            };
            let (object, _) =
                facts::object(&PROVIDERS, &Classes::default(), &tracked, service.opted_out, record);
            Object { notice: service.notice.map(|id| self.notices.get(id).clone()), ..object }
        });
        let memory = Memory {
            reading: question.reading.map(|reading| translate::reading(reading, self.setting)),
            shown_at: question.was_shown.then_some(Timestamp::MAX),
            ..Memory::new(translate::time(question.fresh_from))
        };
        let reference =
            ObjectRef { kind: Kind::Service, namespace: "shop".into(), name: "web".into(), uid: "1".into() };
        let facts = memory.complete(Facts {
            now: NOW,
            jitter: 0.0,
            reference: &reference,
            object,
            record,
            home: Some(Home { provider: "aws".into(), scope: Scope::default() }),
            reading: None,
            fresh_from: Timestamp::MIN,
            edit_not_before: Timestamp::MIN,
            policy: translate::policy(self.setting),
        });
        ((self.rules.plan)(&facts), facts.object.map(|object| object.wants.as_ref().map(translate::flavour)))
    }

    pub fn following(&mut self, previous: Option<Reading>, reading: Reading) -> Reading {
        let real = |reading| translate::reading(reading, self.setting);
        let clean_since = *self.readings.entry((previous, reading)).or_insert_with(|| {
            let mut memory = Memory { reading: previous.map(real), ..Memory::new(NOW) };
            memory.note_reading(real(reading));
            memory.reading?.clean_since.map(translate::age)
        });
        Reading { clean_since, ..reading }
    }

    pub fn shows_wanted_balancer(&mut self, reading: Reading) -> bool {
        let ask = || translate::reading(reading, self.setting).shows_wanted_balancer();
        *self.showings.entry(reading).or_insert_with(ask)
    }

    /// The Service after the write that takes our marks off.
    pub fn unguard(&mut self, service: Service) -> Service {
        *self.unguarded.entry(service).or_insert_with(|| {
            let mut manifest = translate::manifest(service);
            json_patch::merge(&mut manifest, &Edit::of(&translate::subject(service, 0)).unguard().patch());
            translate::read_back(service, manifest)
        })
    }

    /// What unattended repair would delete, by uncached reads of the cluster and the cloud.
    pub fn deletable(&mut self, record: Id, slot: Slot, listing: Listing) -> [bool; 2] {
        let subject = slot.service().map(|service| self.subject(service, 0));
        let answer = translate::answer(listing, slot.wants(), slot == Slot::Namesake, self.setting);
        let findings = answer.findings();
        let mut record =
            Record { current: slot.wants().map(translate::identity), ..self.record(record).clone() };
        plan::record_sightings(&mut record, findings);
        let case = Case {
            findings,
            record: &record,
            mode: Mode::under(Mandate::Unattended, &record, subject.as_deref()),
        };
        FLAVOURS.map(|flavour| {
            let finding = findings.iter().find(|finding| finding.resource == translate::resource(flavour));
            finding.is_some_and(|finding| (self.rules.judge)(&case, finding) == Verdict::Delete)
        })
    }

    /// The executor's check before a delete, of the Service as it was `judged` against the world now.
    pub fn may_still_delete(&mut self, judged: Option<Service>, world: &World) -> bool {
        let is_released = world.footprint.is_some_and(|id| self.record(id).release.is_some());
        let [judged, now] = [judged, world.slot.service()].map(|service| OwnerState {
            subject: service.map(|service| self.subject(service, 0)),
            is_opted_out: service.is_some_and(|service| service.opted_out),
            is_released,
            is_followed: false,
        });
        let finding = Finding::leftover(translate::resource(Flavour::Classic), Proof::Uid, "");
        (self.rules.recheck)(Mandate::Unattended, &finding, &judged, &now).is_ok()
    }

    pub fn admit(&mut self, old: Option<Service>, new: Service) -> Service {
        *self.admissions.entry((old, new)).or_insert_with(|| {
            let (old_manifest, manifest) = (old.map(translate::manifest), translate::manifest(new));
            let write = TestWrite { kind: Kind::Service, old: old_manifest.as_ref(), to_status: false };
            translate::read_back(new, write.admit(&manifest))
        })
    }
}
