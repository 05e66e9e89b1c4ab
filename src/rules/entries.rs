//! One verdict for each resource, from what every object's search said of it. Pure.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet, btree_map},
    hash::BuildHasher,
};

use super::verdict::{Case, Mode, Verdict};
use crate::domain::{Answer, Finding, ObjectRef, Proof, Reach, Record, ResourceId, Standing};

#[derive(Clone, Debug)]
pub struct Entry {
    pub provider: &'static str,
    pub finding: Finding,
    pub owner: Owner,
    /// Every object whose search found it. Any of them can keep it, by an edit or an opt-out.
    pub found_for: Vec<ObjectRef>,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    Exists(ObjectRef),
    /// It is gone, and a Footprint or the receipt remembers it.
    Vanished(ObjectRef),
    /// The object was never seen in the cluster, and is known only because a cloud resource names it.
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
    /// As much of the object's name as is known.
    pub fn name(&self) -> Option<String> {
        self.object()?.known_name()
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

    /// Its object or the cluster lives, and has stopped using it.
    pub fn is_unused(&self) -> bool {
        self.class() == Class::InUse && self.finding.is_unused
    }

    fn is_guess(&self) -> bool {
        self.finding.proof == Proof::None && matches!(self.owner, Owner::Inferred(_) | Owner::Nobody)
    }
}

#[derive(Default)]
pub struct MergedFindings {
    by_resource: BTreeMap<ResourceId, Merged>,
    /// Hashes of the resources that were set aside as wanted.
    wanted: HashSet<u64>,
}

struct Merged {
    finding: Finding,
    owner: Owner,
    found_for: Vec<ObjectRef>,
}

/// The higher, the more reason there is to keep the resource.
fn caution(finding: &Finding) -> u8 {
    match finding.standing {
        Standing::Leftover => 0,
        Standing::Spared(_) => 1,
        Standing::Wanted => 2,
    }
}

impl MergedFindings {
    /// Takes the wanted findings out, and remembers only that no other search may call their resources left over.
    pub fn set_wanted_aside(&mut self, findings: &mut Vec<Finding>) {
        for finding in findings.extract_if(.., |finding| finding.standing == Standing::Wanted) {
            self.wanted.insert(self.wanted.hasher().hash_one(&finding.resource));
        }
    }

    /// The finding with the best proof decides the owner. A reason to keep the resource counts, whichever
    /// finding gives it.
    pub fn add(&mut self, mut other: Finding, mut others_owner: Owner) {
        if self.wanted.contains(&self.wanted.hasher().hash_one(&other.resource)) {
            return;
        }
        let found_for = Vec::from_iter(others_owner.object().cloned());
        let Merged { finding: best, owner, found_for: all } =
            match self.by_resource.entry(other.resource.clone()) {
                btree_map::Entry::Vacant(slot) => {
                    slot.insert(Merged { finding: other, owner: others_owner, found_for });
                    return;
                }
                btree_map::Entry::Occupied(slot) => slot.into_mut(),
            };
        all.extend(found_for);
        let rank = |finding: &Finding| (finding.standing == Standing::Wanted, finding.proof);
        if rank(&other) > rank(best) {
            std::mem::swap(best, &mut other);
            std::mem::swap(owner, &mut others_owner);
        }
        if caution(&other) > caution(best) {
            best.standing = other.standing;
        }
        if best.obstacle.is_none() {
            (best.obstacle, best.must_be_named) = (other.obstacle, other.must_be_named);
        }
        best.serves = best.serves.take().or(other.serves);
        best.healthy_backend = best.healthy_backend.take().or(other.healthy_backend);
        best.is_unused &= other.is_unused;
        best.checks = best.checks.union(other.checks);
        best.reach = best.reach.max(other.reach);
        if best.aliases.is_empty() {
            best.aliases = other.aliases;
        }
        other.used_by.retain(|user| !best.used_by.contains(user));
        best.used_by.extend(other.used_by);
    }

    /// Adds a resource that names no object. If it is proven to be the cluster's, an object's search that spared
    /// it only as "not mine" is overruled.
    pub fn add_ownerless(&mut self, finding: Finding) {
        let is_disowned = |Merged { finding: seen, .. }: &Merged| {
            seen.proof == Proof::None && matches!(seen.standing, Standing::Spared(_))
        };
        if finding.proof > Proof::None && self.by_resource.get(&finding.resource).is_some_and(is_disowned) {
            self.by_resource.remove(&finding.resource);
        }
        self.add(finding.within(Reach::EveryBalancer), Owner::Nobody);
    }

    /// A finding that leaves the resource to another object is dropped if that object has a proven finding of its own.
    pub fn add_all(&mut self, found: Vec<(Finding, Owner)>) {
        let key = |finding: &Finding, path: &str| (finding.resource.clone(), path.to_lowercase());
        let proven =
            found.iter().filter(|(finding, _)| finding.left_to.is_none() && finding.proof > Proof::None);
        let successors = BTreeSet::from_iter(
            proven.filter_map(|(finding, owner)| Some(key(finding, &owner.object()?.path()))),
        );
        for (finding, owner) in found {
            if finding
                .left_to
                .as_ref()
                .is_none_or(|successor| !successors.contains(&key(&finding, successor)))
            {
                self.add(finding, owner);
            }
        }
    }

    /// Adds a resource that all of the cluster's load balancers share. Each object's own search spares it, as the
    /// others need it. That no longer counts when the cluster `is_emptied`.
    pub fn add_cluster_wide(&mut self, finding: Finding, is_emptied: bool) {
        let seen = self.by_resource.get(&finding.resource).map(|seen| &seen.finding.standing);
        match seen {
            Some(Standing::Spared(_)) => drop(self.by_resource.remove(&finding.resource)),
            Some(_) if !is_emptied => return,
            _ => {}
        }
        self.add(finding.within(Reach::EveryBalancer).wanted_if(!is_emptied), Owner::Nobody);
    }

    pub fn judge(self, provider: &'static str) -> Vec<Entry> {
        let (findings, owners): (Vec<_>, Vec<_>) =
            self.by_resource.into_values().map(|it| (it.finding, (it.owner, it.found_for))).unzip();
        let findings = Answer::from_findings(findings).into_findings();
        let case = Case { findings: &findings, record: &Record::default(), mode: Mode::Command };
        let verdicts = Vec::from_iter(findings.iter().map(|finding| case.judge(finding)));
        let entries = findings.into_iter().zip(owners).zip(verdicts);
        let entries = entries.map(|((finding, (owner, found_for)), verdict)| Entry {
            provider,
            finding,
            owner,
            found_for,
            verdict,
        });
        entries.filter(|entry| entry.finding.is_leftover() || !entry.is_guess()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(id: &str, proof: Proof, users: &[&str]) -> Finding {
        let used_by = users.iter().map(|user| ResourceId::new("thing", user)).collect();
        let finding = Finding::leftover(ResourceId::new("thing", id), proof, "");
        Finding { used_by, ..finding.exempt_from(&crate::domain::Check::ALL) }
    }

    fn spared(mut finding: Finding) -> Finding {
        finding.spare("others need it");
        finding
    }

    fn gone() -> Owner {
        Owner::Inferred(ObjectRef::inferred(crate::domain::Kind::Service, Some("team/a")))
    }

    fn outcomes(merged: MergedFindings) -> Vec<(Class, bool)> {
        merged.judge("cloud").iter().map(|entry| (entry.class(), entry.verdict == Verdict::Delete)).collect()
    }

    #[test]
    fn any_search_can_veto_the_best_proof_in_either_order() {
        let mut protected = finding("a", Proof::None, &[]);
        protected.obstruct("it has deletion protection");
        let vetoes = [
            (finding("a", Proof::Name, &[]).wanted_if(true), Class::InUse),
            (spared(finding("a", Proof::None, &[])), Class::Kept),
            (protected, Class::Orphan),
            (finding("a", Proof::None, &["foreign"]), Class::Kept),
        ];
        for (veto, class) in vetoes {
            let proven = finding("a", Proof::Uid, &[]);
            for order in [[&veto, &proven], [&proven, &veto]] {
                let mut merged = MergedFindings::default();
                order.into_iter().for_each(|finding| merged.add(finding.clone(), gone()));
                assert_eq!(outcomes(merged), [(class, false)], "{veto:?}");
            }
        }
    }

    #[test]
    fn a_wanted_resource_that_was_set_aside_is_no_orphan_and_nor_is_what_it_uses() {
        let mut merged = MergedFindings::default();
        merged.set_wanted_aside(&mut vec![finding("a", Proof::Name, &[]).wanted_if(true)]);
        merged.add(finding("a", Proof::Uid, &[]), gone());
        merged.add(finding("b", Proof::Uid, &["a"]), gone());
        merged.add(finding("c", Proof::Uid, &[]), gone());
        assert_eq!(outcomes(merged), [(Class::Kept, false), (Class::Orphan, true)]);
    }

    #[test]
    fn a_resource_that_is_left_to_another_object_is_judged_by_that_one() {
        let judged = |successor: &str| {
            let first = Finding { left_to: Some("team/b".into()), ..spared(finding("a", Proof::Uid, &[])) };
            let successor =
                Owner::Vanished(ObjectRef::inferred(crate::domain::Kind::Service, Some(successor)));
            let mut merged = MergedFindings::default();
            merged.add_all(vec![(first, gone()), (finding("a", Proof::Name, &[]), successor)]);
            outcomes(merged)
        };
        assert_eq!(judged("team/b"), [(Class::Orphan, true)]);
        assert_eq!(judged("team/c"), [(Class::Kept, false)]);
    }

    #[test]
    fn what_an_unattributed_resource_uses_remains_and_is_not_deleted() {
        let mut merged = MergedFindings::default();
        merged.add(finding("a", Proof::None, &[]), gone());
        merged.add(finding("b", Proof::Uid, &["a"]), gone());
        assert_eq!(outcomes(merged), [(Class::Unattributed, false), (Class::Orphan, false)]);
    }

    #[test]
    fn a_cluster_wide_resource_goes_only_from_an_emptied_cluster_where_nothing_wants_it() {
        let judged = |is_emptied, is_wanted| {
            let mut merged = MergedFindings::default();
            merged.add(finding("balancer", Proof::Uid, &[]).wanted_if(is_wanted), gone());
            merged.add(spared(finding("rule", Proof::Name, &[])), gone());
            merged.add_cluster_wide(finding("check", Proof::Name, &["balancer"]), is_emptied);
            merged.add_cluster_wide(finding("rule", Proof::Name, &[]), is_emptied);
            outcomes(merged)[1..].to_vec()
        };
        assert_eq!(judged(false, false), [(Class::InUse, false); 2]);
        assert_eq!(judged(true, false), [(Class::Orphan, false), (Class::Orphan, true)]);
        assert_eq!(judged(true, true)[0], (Class::InUse, false));
    }
}
