//! What the receipt says of each resource after an audit.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    assets::{AssetEntry, State},
    entries::{Class, Entry},
    verdict::Verdict,
};
use crate::domain::{
    Category, Finding, Proof, ResourceId,
    receipt::{Line, Outcome, Receipt},
};

/// `entries` is all that a complete read of the receipt's clouds found.
pub fn note_clouds(receipt: &mut Receipt, entries: &[Entry]) {
    let clouds = receipt.known.clouds.clone();
    note(receipt, &Vec::from_iter(clouds.iter().map(|home| home.provider.as_str())), entries);
}

/// `entries` is all that a complete read of `providers` found.
pub fn note(receipt: &mut Receipt, providers: &[&str], entries: &[Entry]) {
    let seen = entries.iter().map(|entry| {
        let outcome = match entry.class() {
            Class::InUse => Outcome::InUse,
            Class::Kept => Outcome::Kept,
            Class::Unattributed => Outcome::Unattributed,
            Class::Orphan | Class::Stranded => Outcome::Remains,
        };
        (line(entry.provider, &entry.finding, entry.owner.name(), outcome), entry.verdict == Verdict::Delete)
    });
    merge(&mut receipt.resources, seen, |line| providers.contains(&line.provider.as_str()));
}

/// `entries` is all that a complete read of the category found. Those with no proof of the cluster are left out.
pub fn note_assets(receipt: &mut Receipt, category: Category, entries: &[AssetEntry]) {
    let lines = receipt.assets.entry(category).or_default();
    let on_record = BTreeSet::from_iter(lines.iter().map(Line::resource));
    let own = entries
        .iter()
        .filter(|it| it.finding.proof > Proof::None || on_record.contains(&it.finding.resource));
    let seen = own.map(|entry| {
        let outcome = match entry.state {
            State::LeftOver => Outcome::Remains,
            State::InUse => Outcome::InUse,
            State::Kept | State::Others => Outcome::Kept,
            State::Unattributed => Outcome::Unattributed,
        };
        let line = line(entry.provider, &entry.finding, entry.claim.clone(), outcome);
        (line, entry.is_changing || entry.verdict == Verdict::Delete)
    });
    merge(lines, seen, |_| true);
    receipt.assets.retain(|_, lines| !lines.is_empty());
}

fn line(provider: &str, finding: &Finding, owner: Option<String>, outcome: Outcome) -> Line {
    let ResourceId { kind, id } = finding.resource.clone();
    Line { provider: provider.into(), kind, id, owner, evidence: finding.evidence.clone(), outcome }
}

/// Each of `seen` comes with whether a delete that was asked for may still be under way. `was_read` picks the lines
/// that the read would have shown.
fn merge(lines: &mut Vec<Line>, seen: impl Iterator<Item = (Line, bool)>, was_read: impl Fn(&Line) -> bool) {
    let mut unseen = BTreeMap::from_iter(lines.drain(..).map(|line| (line.resource(), line)));
    let mut merged = BTreeMap::new();
    for (mut line, may_be_going) in seen {
        if let Some(earlier) = unseen.remove(&line.resource()) {
            if earlier.outcome == Outcome::Deleting && line.outcome == Outcome::Remains && may_be_going {
                line.outcome = Outcome::Deleting;
            }
            line.owner = line.owner.or(earlier.owner);
        }
        merged.insert(line.resource(), line);
    }
    unseen.retain(|_, line| line.outcome != Outcome::Unattributed);
    for line in unseen.values_mut().filter(|line| was_read(line)) {
        line.outcome = match line.outcome {
            Outcome::Deleting => Outcome::Deleted,
            Outcome::InUse | Outcome::Remains => Outcome::Gone,
            settled => settled,
        };
    }
    merged.extend(unseen);
    *lines = merged.into_values().collect();
}
