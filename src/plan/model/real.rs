//! Calls to the product: the plan, the safety rules and admission. All are pure, so answers are kept.

use std::{collections::HashMap, fmt::Debug};

use jiff::Timestamp;

use super::{
    process::{Listing, Process, Reading},
    table::Table,
    translate::{self, NOW},
    world::{Age, FLAVOURS, Flavour, Service, Setting, Slot},
};
use crate::{
    admission::rehearsal::Rehearsal,
    footprint::{Home, Record},
    kinds::{Kind, ObjectRef},
    plan::{self, Facts, Notice, Step},
    provider::{Finding, Scope},
    repair::safety::{Case, Mode, Verdict},
};

/// Stands for a record or a notice, which are too large to copy into every state.
pub type Id = u16;

/// The code under test.
#[derive(Clone, Copy)]
pub struct Rules {
    pub plan: fn(&Facts) -> Step,
    pub judge: fn(&Case, &Finding) -> Verdict,
}

pub const SHIPPED: Rules = Rules { plan: plan::next, judge: |case, finding| case.judge(finding) };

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
    fresh_from: Age,
    reading: Option<Reading>,
}

pub struct Real {
    pub setting: Setting,
    rules: Rules,
    records: Interned<Record>,
    notices: Interned<Notice>,
    decisions: Table<Question, Decision>,
    readings: Table<(Option<Reading>, Reading), Option<Age>>,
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
            readings: Table::default(),
            admissions: Table::default(),
            older_records: Table::default(),
        }
    }

    pub fn record(&self, id: Id) -> &Record {
        self.records.get(id)
    }

    pub fn current(&self, id: Id) -> Option<Flavour> {
        let kind = self.record(id).current.as_ref()?.get("type")?;
        Some(if kind == "nlb" { Flavour::Network } else { Flavour::Classic })
    }

    pub fn older_record(&mut self, id: Id) -> Id {
        let Self { records, older_records, .. } = self;
        *older_records
            .entry(id)
            .or_insert_with(|| records.id(translate::a_tick_later(records.get(id).clone())))
    }

    pub fn decide(&mut self, process: &Process, deleted: Age) -> Decision {
        let Process { changed, fresh_from, reading, .. } = *process;
        let (service, footprint) = (process.object.seen.service(), process.footprint.seen);
        let question = Question { service, deleted, footprint, changed, fresh_from, reading };
        if let Some(decision) = self.decisions.get(&question) {
            return *decision;
        }
        let decision = match self.plan(&question) {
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
        self.decisions.insert(question, decision);
        decision
    }

    fn plan(&self, question: &Question) -> Step {
        let object = question.service.map(|service| {
            let notice = service.notice.map(|id| self.notices.get(id).clone());
            translate::object(service, question.deleted, question.changed, notice)
        });
        (self.rules.plan)(&Facts {
            now: NOW,
            jitter: 0.0,
            reference: &ObjectRef {
                kind: Kind::Service,
                namespace: "shop".into(),
                name: "web".into(),
                uid: "1".into(),
            },
            object,
            record: question.footprint.map(|id| self.record(id)),
            home: Some(Home { provider: "aws".into(), scope: Scope::default() }),
            reading: question.reading.map(|reading| translate::reading(reading, self.setting)).as_ref(),
            fresh_from: translate::time(question.fresh_from),
            edit_not_before: Timestamp::MIN,
            policy: translate::policy(self.setting),
        })
    }

    pub fn following(&mut self, previous: Option<Reading>, reading: Reading) -> Reading {
        let real = |reading| translate::reading(reading, self.setting);
        let clean_since = *self.readings.entry((previous, reading)).or_insert_with(|| {
            real(reading).following(previous.map(real).as_ref()).clean_since.map(translate::age)
        });
        Reading { clean_since, ..reading }
    }

    /// What unattended repair would delete, by uncached reads of the cluster and the cloud.
    pub fn doomed(&self, record: Id, slot: Slot, listing: Listing) -> [bool; 2] {
        let answer = translate::answer(listing, slot.wants(), slot == Slot::Namesake, self.setting);
        let findings = answer.findings();
        let mut record =
            Record { current: slot.wants().map(translate::identity), ..self.record(record).clone() };
        plan::record_sightings(&mut record, findings);
        let case =
            Case { findings, record: &record, mode: Mode::unattended(&record, slot.wants().is_some()) };
        FLAVOURS.map(|flavour| {
            let finding = findings.iter().find(|finding| finding.resource == translate::resource(flavour));
            finding.is_some_and(|finding| (self.rules.judge)(&case, finding) == Verdict::Delete)
        })
    }

    pub fn admit(&mut self, old: Option<Service>, new: Service) -> Service {
        *self.admissions.entry((old, new)).or_insert_with(|| {
            let (old_manifest, manifest) = (old.map(translate::manifest), translate::manifest(new));
            let write = Rehearsal { kind: Kind::Service, old: old_manifest.as_ref(), to_status: false };
            translate::admitted(new, write.admit(&manifest))
        })
    }
}
