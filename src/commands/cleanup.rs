//! What `teardown` and `sweep` share: rounds of looking and deleting, each put in the receipt first.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use tracing::info;

use super::{
    Exit,
    listing::{self, Item},
    terminal::{ConsentFlags, OutputFlags},
};
use crate::{
    audit::{Auditor, Class, Entry},
    clock::{self, TimeMath},
    footprint::Home,
    provider::{ResourceId, Unknown},
    receipt::{Outcome, Receipt, ReceiptFile},
    repair::{Budget, safety::Verdict},
    settings, text,
};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(10);
pub const REMAINING: [Class; 2] = [Class::Orphan, Class::Stranded];

#[derive(Debug, clap::Args)]
pub struct CleanupFlags {
    /// Delete what is left in the cloud
    #[arg(long)]
    pub repair: bool,
    /// How long to wait for the cloud
    #[arg(long, value_name = "DURATION", default_value = "20m", value_parser = settings::positive_duration)]
    pub timeout: Duration,
    #[command(flatten)]
    pub consent: ConsentFlags,
    #[command(flatten)]
    pub output: OutputFlags,
}

pub struct Cleanup<'a> {
    pub auditor: Auditor<'a>,
    pub flags: &'a CleanupFlags,
    pub receipt: Receipt,
    /// The latest complete audit.
    pub entries: Vec<Entry>,
    /// Why the one after it failed.
    pub unknown: Option<Unknown>,
    /// When anything last went or came.
    pub changed_at: Timestamp,
    file: Option<ReceiptFile>,
    budget: &'a Budget,
    approved: BTreeSet<ResourceId>,
    deadline: Timestamp,
    pause: Duration,
    /// The latest, so that it is said once.
    trouble: Option<Unknown>,
}

/// The JSON form is public.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    clouds: Vec<Home>,
    /// How many resources cloudhold has deleted, by the receipt.
    deleted: usize,
    pub remaining: Vec<Item>,
    kept: Vec<Item>,
    unattributed: Vec<Item>,
    /// Why the cloud could not confirm. The lists are then from the last read that worked.
    pub cause: Option<String>,
    receipt: Option<PathBuf>,
}

impl<'a> Cleanup<'a> {
    pub fn new(auditor: Auditor<'a>, flags: &'a CleanupFlags, budget: &'a Budget, receipt: Receipt) -> Self {
        Self {
            auditor,
            flags,
            receipt,
            entries: Vec::new(),
            unknown: None,
            changed_at: clock::now(),
            file: None,
            budget,
            approved: BTreeSet::new(),
            deadline: clock::now().plus(flags.timeout),
            pause: FIRST_PAUSE,
            trouble: None,
        }
    }

    pub fn say(&self, line: impl AsRef<str>) {
        self.flags.output.narrate(line);
    }

    pub fn say_section(&self, title: &str, classes: &[Class]) {
        let items = listing::items(self.auditor.providers(), &self.entries, classes);
        listing::section(title, &items).into_iter().for_each(|line| self.say(line));
    }

    /// Asks about the plan, which covers every resource that is in use or left over. Then the clock starts.
    pub fn begin(&mut self, question: &str, file: Option<ReceiptFile>) -> Result<()> {
        self.flags.consent.ask(question)?;
        let planned = self.entries.iter().filter(|entry| entry.remains() || entry.class() == Class::InUse);
        self.approved = planned.map(|entry| entry.finding.resource.clone()).collect();
        (self.changed_at, self.deadline) = (clock::now(), clock::now().plus(self.flags.timeout));
        self.keep_in(file)
    }

    pub fn keep_in(&mut self, file: Option<ReceiptFile>) -> Result<()> {
        self.file = file;
        self.save()
    }

    pub fn save(&mut self) -> Result<()> {
        self.file.as_mut().map_or(Ok(()), |file| file.save(&self.receipt))
    }

    /// Returns whether the audit was complete.
    pub async fn look(&mut self, details_age: Duration) -> Result<bool> {
        match self.auditor.take(&mut self.receipt.known, details_age).await {
            Ok(entries) => {
                let before = self.remaining();
                self.receipt.note_clouds(&entries);
                (self.entries, self.unknown) = (entries, None);
                if self.remaining() != before {
                    self.note_change();
                }
            }
            Err(unknown) => self.unknown = Some(unknown),
        }
        self.save()?;
        Ok(self.unknown.is_none())
    }

    pub fn note_change(&mut self) {
        (self.changed_at, self.pause) = (clock::now(), FIRST_PAUSE);
    }

    pub fn remaining(&self) -> BTreeSet<ResourceId> {
        self.entries
            .iter()
            .filter(|entry| entry.remains())
            .map(|entry| entry.finding.resource.clone())
            .collect()
    }

    pub fn can_delete(&self) -> bool {
        self.entries.iter().any(|entry| entry.verdict == Verdict::Delete)
    }

    pub fn is_overdue(&self) -> bool {
        clock::now() >= self.deadline
    }

    /// Deletes what is safe and next in order. The audit must be fresh in its details too.
    pub async fn delete(&mut self) -> Result<()> {
        if self.ask_about_newcomers()? {
            // The question may have stood for an hour.
            return Ok(());
        }
        if let Err(unknown) = self.auditor.check_no_new_wish().await {
            self.complain(unknown);
            return Ok(());
        }
        let mut due =
            Vec::from_iter(self.entries.iter().filter(|entry| entry.verdict == Verdict::Delete).cloned());
        // What the cloud keeps refusing must not use up the cap ahead of the rest.
        fastrand::shuffle(&mut due);
        let allowed = due.iter().take_while(|_| self.budget.try_spend(clock::now())).count();
        if allowed < due.len() {
            self.complain(Unknown::new("this minute's deletions have reached --repair-limit"));
            due.truncate(allowed);
        }
        for Entry { finding, owner, .. } in &due {
            self.receipt.set_outcome(&finding.resource, Outcome::Deleting);
            info!(object = owner.name(), resource = %finding.resource, evidence = finding.evidence, "deleting");
        }
        self.save()?;
        for home in &self.receipt.known.clouds.clone() {
            let findings =
                Vec::from_iter(due.iter().filter(|it| it.provider == home.provider).map(|it| &it.finding));
            let mut failures = Vec::new();
            for (finding, outcome) in findings.iter().zip(self.auditor.delete(home, &findings).await?) {
                if let Err(failure) = outcome {
                    self.receipt.set_outcome(&finding.resource, Outcome::Remains);
                    failures.push(failure);
                }
            }
            failures.pop().into_iter().for_each(|failure| self.complain(failure));
        }
        Ok(())
    }

    fn ask_about_newcomers(&mut self) -> Result<bool> {
        let is_new = |entry: &&Entry| {
            !matches!(entry.verdict, Verdict::Refuse(_)) && !self.approved.contains(&entry.finding.resource)
        };
        let new = Vec::from_iter(self.entries.iter().filter(is_new).cloned());
        if !new.is_empty() {
            let items = listing::items(self.auditor.providers(), &new, &REMAINING);
            listing::section("Also left over", &items).into_iter().for_each(|line| self.say(line));
            self.flags.consent.ask_midway("Delete these too?")?;
            self.approved.extend(new.iter().map(|entry| entry.finding.resource.clone()));
        }
        Ok(!new.is_empty())
    }

    pub fn complain(&mut self, trouble: Unknown) {
        if self.trouble.as_ref().is_none_or(|said| said.cause != trouble.cause) {
            self.say(format!("Not done yet: {trouble}"));
        }
        self.trouble = Some(trouble);
    }

    /// Longer each time that nothing has changed, but never past `until`.
    pub async fn wait(&mut self, until: Timestamp) {
        if let Some(unknown) = self.unknown.clone() {
            self.complain(unknown);
        }
        let asked = self.trouble.as_mut().and_then(|trouble| trouble.retry_after.take());
        let planned = clock::now().plus(self.pause).min(until);
        clock::sleep_until(planned.max(clock::now().plus(asked.unwrap_or_default())).min(self.deadline))
            .await;
        self.pause = (self.pause * 2).min(MAX_PAUSE);
    }

    /// `others` are entries from outside the clouds.
    pub fn report(&self, others: &[Entry]) -> Report {
        let entries = [&self.entries[..], others].concat();
        let items = |classes: &[Class]| listing::items(self.auditor.providers(), &entries, classes);
        Report {
            clouds: self.receipt.known.clouds.clone(),
            deleted: self.receipt.count(Outcome::Deleted),
            remaining: items(&REMAINING),
            kept: items(&[Class::Kept]),
            unattributed: items(&[Class::Unattributed]),
            cause: self.unknown.as_ref().map(|unknown| unknown.cause.clone()),
            receipt: self.file.as_ref().map(|file| file.path.clone()),
        }
    }
}

impl Report {
    pub fn exit(&self) -> Exit {
        match self.cause {
            Some(_) => Exit::Unconfirmed,
            None if self.remaining.is_empty() => Exit::Done,
            None => Exit::Remains,
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = listing::section("Kept", &self.kept);
        lines.extend(listing::section(listing::UNATTRIBUTED, &self.unattributed));
        lines.extend(listing::section(
            if self.cause.is_some() { "Last seen" } else { "Remaining" },
            &self.remaining,
        ));
        lines.push(String::new());
        lines.extend(self.receipt.iter().map(|path| format!("The receipt is in {}.", path.display())));
        if self.deleted > 0 {
            lines.push(format!(
                "So far, cloudhold has deleted {} of this cluster.",
                text::count(self.deleted, "cloud resource")
            ));
        }
        lines.extend(self.cause.iter().map(|cause| format!("Could not confirm: {cause}")));
        lines
    }
}
