//! One verdict for each resource, from what every object's search said of it. Pure.

use std::collections::{BTreeMap, BTreeSet, btree_map};

use crate::{
    footprint::Record,
    kinds::ObjectRef,
    provider::{Answer, Finding, Proof, ResourceId, Standing},
    repair::safety::{Case, Mode, Verdict},
};

#[derive(Clone, Debug)]
pub struct Entry {
    pub provider: &'static str,
    pub finding: Finding,
    pub owner: Owner,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    Exists(ObjectRef),
    /// It is on record.
    Vanished(ObjectRef),
    /// Only the cloud tells of it.
    Inferred(ObjectRef),
    Nobody,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    InUse,
    /// Others use it, or the user brought it or asked to keep it.
    Kept,
    /// Its object is gone.
    Orphan,
    /// Its object exists, and no longer wants it.
    Stranded,
    /// It looks like a controller's work, but nothing proves that it is this cluster's.
    Unattributed,
}

impl Owner {
    /// As much as is known.
    pub fn name(&self) -> Option<String> {
        let object = self.object().filter(|object| !object.name.is_empty())?;
        Some(if object.namespace.is_empty() {
            format!("{} group {}", object.kind, object.name)
        } else {
            object.to_string()
        })
    }

    pub fn object(&self) -> Option<&ObjectRef> {
        match self {
            Self::Exists(object) | Self::Vanished(object) | Self::Inferred(object) => Some(object),
            Self::Nobody => None,
        }
    }
}

impl Entry {
    pub fn class(&self) -> Class {
        match (&self.finding.standing, &self.owner) {
            (Standing::Wanted, _) => Class::InUse,
            (Standing::Spared(_), _) => Class::Kept,
            (Standing::Leftover, Owner::Exists(_)) => Class::Stranded,
            _ if self.is_guess() => Class::Unattributed,
            _ => Class::Orphan,
        }
    }

    pub fn remains(&self) -> bool {
        matches!(self.class(), Class::Orphan | Class::Stranded)
    }

    fn is_guess(&self) -> bool {
        self.finding.proof == Proof::None && matches!(self.owner, Owner::Inferred(_) | Owner::Nobody)
    }
}

#[derive(Default)]
pub struct Tally(BTreeMap<ResourceId, (Finding, Owner)>);

fn caution(finding: &Finding) -> u8 {
    match finding.standing {
        Standing::Leftover => 0,
        Standing::Spared(_) => 1,
        Standing::Wanted => 2,
    }
}

impl Tally {
    /// The best proof names the owner. Any one reason to keep the resource stands.
    pub fn add(&mut self, mut other: Finding, mut others_owner: Owner) {
        let (best, owner) = match self.0.entry(other.resource.clone()) {
            btree_map::Entry::Vacant(slot) => {
                slot.insert((other, others_owner));
                return;
            }
            btree_map::Entry::Occupied(slot) => slot.into_mut(),
        };
        let rank = |finding: &Finding| (finding.standing == Standing::Wanted, finding.proof);
        if rank(&other) > rank(best) {
            std::mem::swap(best, &mut other);
            std::mem::swap(owner, &mut others_owner);
        }
        if caution(&other) > caution(best) {
            best.standing = other.standing;
        }
        best.obstacle = best.obstacle.take().or(other.obstacle);
        best.serves = best.serves.take().or(other.serves);
        other.used_by.retain(|user| !best.used_by.contains(user));
        best.used_by.extend(other.used_by);
    }

    /// An object that only said "this is not mine" is no reason to keep what is proven to be the cluster's.
    pub fn add_ownerless(&mut self, finding: Finding) {
        let is_disowned = |(seen, _): &(Finding, Owner)| {
            seen.proof == Proof::None && matches!(seen.standing, Standing::Spared(_))
        };
        if finding.proof > Proof::None && self.0.get(&finding.resource).is_some_and(is_disowned) {
            self.0.remove(&finding.resource);
        }
        self.add(finding, Owner::Nobody);
    }

    /// A finding that leaves the resource to another object gives way to that object's own.
    pub fn add_all(&mut self, found: Vec<(Finding, Owner)>) {
        let key = |finding: &Finding, path: &str| (finding.resource.clone(), path.to_lowercase());
        let proven =
            found.iter().filter(|(finding, _)| finding.left_to.is_none() && finding.proof > Proof::None);
        let heirs = BTreeSet::from_iter(
            proven.filter_map(|(finding, owner)| Some(key(finding, &owner.object()?.path()))),
        );
        for (finding, owner) in found {
            if finding.left_to.as_ref().is_none_or(|heir| !heirs.contains(&key(&finding, heir))) {
                self.add(finding, owner);
            }
        }
    }

    /// Each object spares these for the sake of the others, which is no reason once all of them are going.
    pub fn add_cluster_wide(&mut self, finding: Finding, is_emptied: bool) {
        let seen = self.0.get(&finding.resource).map(|(seen, _)| &seen.standing);
        match seen {
            Some(Standing::Spared(_)) => drop(self.0.remove(&finding.resource)),
            Some(_) if !is_emptied => return,
            _ => {}
        }
        self.add(finding.wanted_if(!is_emptied), Owner::Nobody);
    }

    pub fn judge(self, provider: &'static str) -> Vec<Entry> {
        let (findings, owners): (Vec<_>, Vec<_>) = self.0.into_values().unzip();
        let findings = Answer::from_findings(findings).into_findings();
        let case = Case { findings: &findings, record: &Record::default(), mode: Mode::Command };
        let verdicts = Vec::from_iter(findings.iter().map(|finding| case.judge(finding)));
        let entries = findings.into_iter().zip(owners).zip(verdicts);
        let entries = entries.map(|((finding, owner), verdict)| Entry { provider, finding, owner, verdict });
        entries.filter(|entry| entry.finding.is_leftover() || !entry.is_guess()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(id: &str, proof: Proof, users: &[&str]) -> Finding {
        let used_by = users.iter().map(|user| ResourceId::new("thing", user)).collect();
        Finding { used_by, ..Finding::leftover(ResourceId::new("thing", id), proof, "") }
    }

    fn spared(mut finding: Finding) -> Finding {
        finding.spare("others need it");
        finding
    }

    fn gone() -> Owner {
        Owner::Inferred(ObjectRef::nobody())
    }

    fn outcomes(tally: Tally) -> Vec<(Class, bool)> {
        tally.judge("cloud").iter().map(|entry| (entry.class(), entry.verdict == Verdict::Delete)).collect()
    }

    #[test]
    fn any_search_can_veto_the_best_proof_in_either_order() {
        let mut protected = finding("a", Proof::None, &[]);
        protected.obstruct("it has deletion protection");
        let vetoes = [
            (finding("a", Proof::Name, &[]).wanted_if(true), Class::InUse),
            (spared(finding("a", Proof::None, &[])), Class::Kept),
            (protected, Class::Orphan),
            (finding("a", Proof::None, &["stranger"]), Class::Kept),
        ];
        for (veto, class) in vetoes {
            let proven = finding("a", Proof::Uid, &[]);
            for order in [[&veto, &proven], [&proven, &veto]] {
                let mut tally = Tally::default();
                order.into_iter().for_each(|finding| tally.add(finding.clone(), gone()));
                assert_eq!(outcomes(tally), [(class, false)], "{veto:?}");
            }
        }
    }

    #[test]
    fn a_resource_that_is_left_to_another_object_is_judged_by_that_one() {
        let judged = |heir: &str| {
            let first = Finding { left_to: Some("team/b".into()), ..spared(finding("a", Proof::Uid, &[])) };
            let heir = Owner::Vanished(ObjectRef::inferred(crate::kinds::Kind::Service, Some(heir)));
            let mut tally = Tally::default();
            tally.add_all(vec![(first, gone()), (finding("a", Proof::Name, &[]), heir)]);
            outcomes(tally)
        };
        assert_eq!(judged("team/b"), [(Class::Orphan, true)]);
        assert_eq!(judged("team/c"), [(Class::Kept, false)]);
    }

    #[test]
    fn what_an_unattributed_resource_uses_remains_and_is_not_deleted() {
        let mut tally = Tally::default();
        tally.add(finding("a", Proof::None, &[]), gone());
        tally.add(finding("b", Proof::Uid, &["a"]), gone());
        assert_eq!(outcomes(tally), [(Class::Unattributed, false), (Class::Orphan, false)]);
    }

    #[test]
    fn a_cluster_wide_resource_goes_only_from_an_emptied_cluster_where_nothing_wants_it() {
        let judged = |is_emptied, is_wanted| {
            let mut tally = Tally::default();
            tally.add(finding("balancer", Proof::Uid, &[]).wanted_if(is_wanted), gone());
            tally.add(spared(finding("rule", Proof::Name, &[])), gone());
            tally.add_cluster_wide(finding("check", Proof::Name, &["balancer"]), is_emptied);
            tally.add_cluster_wide(finding("rule", Proof::Name, &[]), is_emptied);
            outcomes(tally)[1..].to_vec()
        };
        assert_eq!(judged(false, false), [(Class::InUse, false); 2]);
        assert_eq!(judged(true, false), [(Class::Orphan, false), (Class::Orphan, true)]);
        assert_eq!(judged(true, true)[0], (Class::InUse, false));
    }
}
