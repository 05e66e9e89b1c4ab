//! What becomes of a cluster's disks, machines and the rest of its network. Pure.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{
    entries::{Class, Entry},
    verdict::{Case, Mode, Verdict},
};
use crate::domain::{
    Asset, Category, Finding, Proof, Record, Standing,
    asset::{Role, Storage},
    names,
    receipt::KnownCluster,
    volume::{Binding, ReclaimPolicy, Volume},
};

const BY_YOU: &str = "you";
const BY_CLOUDHOLD: &str = "cloudhold";

/// What is happening to the cluster, as far as one category goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Situation {
    Living,
    /// A teardown is removing the objects of this category.
    Emptied,
    Gone {
        /// Every sign of life was looked for, the cloud's list of clusters included, and none was found.
        is_proven: bool,
    },
}

pub struct Facts<'a> {
    pub situation: Situation,
    pub known: &'a KnownCluster,
    /// The volumes that the cluster has now.
    pub volumes: &'a [Volume],
    /// Each Gateway that the cluster has now, as `namespace/name`.
    pub gateways: &'a BTreeSet<String>,
    /// What the audit of the load balancers found.
    pub balancers: &'a [Entry],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// It is the cluster's, and nothing says that it should stay.
    LeftOver,
    InUse,
    /// It is retained, a backup, or opted out.
    Kept,
    /// It is the installer's, a person's, or another cluster's.
    Others,
    /// A cluster's component made it, but nothing shows which cluster's.
    Unattributed,
}

#[derive(Clone, Debug)]
pub struct AssetEntry {
    pub provider: &'static str,
    pub category: Category,
    pub finding: Finding,
    pub state: State,
    pub verdict: Verdict,
    pub removed_by: &'static str,
    /// It is left over, and a controller, the cloud or cloudhold may still remove it.
    pub is_awaited: bool,
    pub is_changing: bool,
    /// It is unattributed, and nothing speaks against its being this cluster's leftover.
    pub may_be_own: bool,
    /// It may be deleted only once the cloud's list of clusters says that the cluster is gone.
    pub needs_proof_of_death: bool,
    pub size_gib: Option<u64>,
    pub claim: Option<String>,
    /// For a disk: the cluster's volumes that the verdict rests on. They are read again before a delete.
    pub volumes: Option<Vec<Volume>>,
    /// For a disk that is to stay: the volumes whose claims must stay too, by name. Their driver would delete it.
    pub protected_volumes: Vec<String>,
}

pub fn judge(
    provider: &'static str,
    category: Category,
    assets: Vec<Asset>,
    facts: &Facts,
) -> Vec<AssetEntry> {
    let entry = |asset| entry(provider, category, asset, facts);
    let mut entries = Vec::from_iter(assets.into_iter().filter_map(entry));
    let findings = Vec::from_iter(entries.iter().map(|entry| entry.finding.clone()));
    let case = Case { findings: &findings, record: &Record::default(), mode: Mode::Command };
    for entry in entries.iter_mut().filter(|entry| entry.state == State::LeftOver) {
        entry.verdict = if entry.is_changing {
            Verdict::Refuse("the cloud is still removing or detaching it".into())
        } else {
            case.judge(&entry.finding)
        };
    }
    entries.sort_by(|left, right| {
        (left.state, &left.finding.resource).cmp(&(right.state, &right.finding.resource))
    });
    entries
}

/// `None` for a resource that is listed as a load balancer's leftover already.
fn entry(provider: &'static str, category: Category, asset: Asset, facts: &Facts) -> Option<AssetEntry> {
    let Asset { finding, role, is_changing } = asset;
    let mut entry = AssetEntry {
        provider,
        category,
        finding,
        state: State::LeftOver,
        verdict: Verdict::Refuse(String::new()),
        removed_by: BY_CLOUDHOLD,
        is_awaited: true,
        is_changing,
        may_be_own: false,
        needs_proof_of_death: false,
        size_gib: None,
        claim: None,
        volumes: None,
        protected_volumes: Vec::new(),
    };
    let as_balancer = facts.balancers.iter().find(|other| other.finding.resource == entry.finding.resource);
    match (as_balancer.map(Entry::class), role) {
        (Some(Class::Orphan | Class::Stranded), _) => return None,
        (Some(Class::InUse), _) => entry.stays(State::InUse, "its controller"),
        (Some(Class::Kept), _) => entry.stays(State::Kept, BY_YOU),
        (_, Role::Disk(storage)) => entry.judge_disk(storage, facts),
        (_, Role::Snapshot(storage)) => {
            let is_own = !entry.describe(&storage, facts).is_empty() || entry.finding.proof > Proof::None;
            entry.stays(if is_own { State::Kept } else { State::Unattributed }, BY_YOU);
        }
        (_, Role::Machine { pool, is_active }) => entry.judge_machine(&pool, is_active, facts),
        (_, Role::GatewayPart { gateway }) => entry.judge_gateway_part(gateway, facts),
        (_, Role::Unused) => {}
        (_, Role::UnusedByAnyCluster) if entry.finding.is_leftover() => {
            entry.stays(State::Unattributed, BY_YOU);
            entry.may_be_own = true;
        }
        (_, Role::UnusedByAnyCluster) => {}
        (_, Role::OfControlPlane) => match facts.situation {
            Situation::Gone { is_proven } => entry.require_proof_of_death(is_proven),
            Situation::Living | Situation::Emptied => {
                entry.stays(State::InUse, "the cloud, with the cluster")
            }
        },
        (_, Role::Others(removed_by)) if is_changing => entry.removed_by = removed_by,
        (_, Role::Others(removed_by)) => entry.stays(State::Others, removed_by),
    }
    if let Standing::Spared(reason) = entry.finding.standing.clone()
        && entry.state == State::LeftOver
    {
        entry.keep(&reason);
    }
    Some(entry)
}

impl AssetEntry {
    fn stays(&mut self, state: State, removed_by: &'static str) {
        (self.state, self.removed_by, self.is_awaited) = (state, removed_by, false);
        self.finding.obstruct("it stays");
    }

    fn keep(&mut self, reason: &str) {
        self.stays(State::Kept, BY_YOU);
        self.finding.evidence = format!("{}; {reason}", self.finding.evidence);
    }

    /// It stays left over.
    fn leave_to(&mut self, removed_by: &'static str, reason: &str) {
        self.removed_by = removed_by;
        self.finding.obstruct(reason);
    }

    fn require_proof_of_death(&mut self, is_proven: bool) {
        self.needs_proof_of_death = true;
        if !is_proven {
            self.finding.obstruct("the cloud's list of clusters has not shown that the cluster is gone");
        }
    }

    /// Notes the size and the claim, and returns the known volumes that the storage is or was for.
    fn describe<'a>(&mut self, storage: &Storage, facts: &Facts<'a>) -> Vec<&'a Volume> {
        let is_for = |volume: &&Volume| match &*volume.handle {
            "" => storage.made_for.as_ref() == Some(&volume.name),
            _ => storage.handles.contains(&volume.handle),
        };
        let volumes = Vec::from_iter(facts.known.volumes.iter().filter(is_for));
        self.size_gib = storage.size_gib;
        self.claim = volumes.iter().find_map(|volume| volume.claim.clone()).or(storage.claim.clone());
        volumes
    }

    fn judge_disk(&mut self, storage: Storage, facts: &Facts) {
        let known = self.describe(&storage, facts);
        let Some(first) = known.first() else { return self.judge_disk_without_volume(&storage, facts) };
        let existing =
            Vec::from_iter(facts.volumes.iter().filter(|it| known.iter().any(|own| own.is_same(it))));
        let is_claimed = existing.iter().any(|volume| volume.binding != Binding::Released);
        let has = |policy| known.iter().any(|volume| volume.policy == policy);
        self.finding.evidence = format!("the disk of PersistentVolume {}", first.name);
        self.finding.proof = Proof::Name;
        if is_claimed && facts.situation == Situation::Living {
            return self.stays(State::InUse, if has(ReclaimPolicy::Retain) { BY_YOU } else { "its driver" });
        }
        let is_opted_out = known.iter().any(|volume| volume.opted_out);
        let other_machine =
            facts.known.other_machines.get(&self.finding.resource.id).and_then(BTreeSet::first);
        let of_another =
            (storage.other_cluster.as_ref().map(|it| format!("it is marked for the cluster {it}")))
                .or(other_machine
                    .map(|it| format!("it is or was attached to {it}, which was never seen as a Node")));
        let all_stay = is_opted_out || !self.finding.is_leftover() || of_another.is_some();
        let protected = known
            .iter()
            .filter(|it| all_stay || has(ReclaimPolicy::Retain) && it.policy != ReclaimPolicy::Retain);
        self.protected_volumes = protected.map(|volume| volume.name.clone()).collect();
        if is_opted_out {
            return self.keep(&format!("that is opted out with {}", names::IGNORE));
        }
        if has(ReclaimPolicy::Retain) {
            return self.keep("its policy is Retain");
        }
        if let Some(sign) = of_another {
            self.is_awaited = false;
            return self.leave_to(BY_YOU, &format!("{sign}, so its claim stays too"));
        }
        self.is_awaited = self.is_changing
            || known.iter().any(|it| it.policy == ReclaimPolicy::Delete && it.binding != Binding::Unclaimed);
        if has(ReclaimPolicy::Unknown) {
            self.leave_to(BY_YOU, "its volume vanished unseen, and may have been changed to Retain");
        } else if known.iter().any(|volume| volume.binding == Binding::Unclaimed) {
            self.leave_to(BY_YOU, "its volume has no claim, so Kubernetes would not delete it either");
        } else if is_claimed {
            self.leave_to("its driver", "its claim still exists");
        } else if known.iter().any(|volume| storage.made_for.as_ref() != Some(&volume.name)) {
            self.leave_to(BY_YOU, "the cloud's own data does not say that it was made for that volume");
        } else if let Some(user) = &storage.attached_to {
            self.finding.obstruct(format!("it is attached to {user}"));
        }
        self.volumes = Some(existing.into_iter().cloned().collect());
    }

    fn judge_disk_without_volume(&mut self, storage: &Storage, facts: &Facts) {
        match (self.finding.proof, &storage.made_for, &storage.attached_to) {
            (Proof::None, ..) => {
                let is_newer = |since| storage.created_at.is_none_or(|time| time >= since);
                let may_be_missed = !facts.known.has_read_volumes
                    || matches!(facts.situation, Situation::Gone { .. })
                        && facts.known.may_lack_volumes_since.is_some_and(is_newer);
                self.may_be_own = may_be_missed && self.finding.is_leftover();
                self.stays(State::Unattributed, BY_YOU);
            }
            (_, None, _) => self.stays(State::Others, "the installer, or its machine's deletion"),
            _ => {
                self.is_awaited = self.is_changing;
                self.leave_to(BY_YOU, "its volume was never seen, and may have had the policy Retain");
            }
        }
    }

    fn judge_machine(&mut self, pool: &str, is_active: bool, facts: &Facts) {
        const BY_KARPENTER: &str = "Karpenter";
        match facts.situation {
            Situation::Living if is_active => self.stays(State::InUse, BY_KARPENTER),
            _ if facts.known.opted_out_pools.contains(pool) => self.keep("that is opted out"),
            Situation::Gone { is_proven } => self.require_proof_of_death(is_proven),
            _ => {
                self.leave_to(BY_KARPENTER, "the cluster lives; sweep terminates it once the cluster is gone")
            }
        }
    }

    fn judge_gateway_part(&mut self, gateway: Option<String>, facts: &Facts) {
        const BY_CONTROLLER: &str = "its controller";
        let known = facts.known.gateways.iter().find(|known| Some(&known.name) == gateway.as_ref());
        if known
            .is_some_and(|known| facts.situation == Situation::Living && facts.gateways.contains(&known.name))
        {
            self.stays(State::InUse, BY_CONTROLLER);
        } else if known.is_some_and(|known| known.opted_out) {
            self.keep("that is opted out");
        } else if self.finding.proof == Proof::None {
            self.stays(State::Unattributed, BY_YOU);
        } else {
            let removed_by = if facts.situation == Situation::Emptied { BY_CONTROLLER } else { BY_YOU };
            self.leave_to(
                removed_by,
                "its controller is closed source, so cloudhold cannot prove whose it is",
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{Check, ResourceId, volume::note_volumes};

    const GONE: Situation = Situation::Gone { is_proven: false };

    fn volume(policy: ReclaimPolicy, binding: Binding) -> Volume {
        let [name, driver, handle] = ["pvc-1", "driver", "disk-1"].map(str::to_owned);
        Volume { name, driver, handle, claim: None, policy, binding, opted_out: false }
    }

    fn storage() -> Storage {
        Storage { made_for: Some("pvc-1".into()), handles: vec!["disk-1".into()], ..Storage::default() }
    }

    /// `listings` are the cluster's volumes at each read. The result is the state, and whether it may be deleted.
    fn outcome(role: Role, situation: Situation, listings: &[&[Volume]]) -> (State, bool) {
        let mut known = KnownCluster::default();
        listings.iter().for_each(|existing| note_volumes(&mut known.volumes, existing, true));
        let existing = listings.last().filter(|_| !matches!(situation, Situation::Gone { .. }));
        let (volumes, none) = (existing.copied().unwrap_or_default(), &BTreeSet::new());
        let facts = Facts { situation, known: &known, volumes, gateways: none, balancers: &[] };
        let finding =
            Finding::leftover(ResourceId::new("thing", "a"), Proof::Name, "").exempt_from(&Check::ALL);
        let entry = judge("cloud", Category::Volumes, vec![Asset::new(finding, role)], &facts).remove(0);
        (entry.state, entry.verdict == Verdict::Delete)
    }

    #[test]
    fn a_disk_goes_only_with_the_policy_its_volumes_name_and_no_attachment() {
        let delete = volume(ReclaimPolicy::Delete, Binding::Bound);
        let swept = |storage, volumes: &[Volume]| outcome(Role::Disk(storage), GONE, &[volumes]);
        let only = std::slice::from_ref(&delete);
        assert_eq!(swept(storage(), only), (State::LeftOver, true));
        assert_eq!(swept(storage(), &[]), (State::LeftOver, false));
        for made_for in [None, Some("pvc-2".to_owned())] {
            assert_eq!(swept(Storage { made_for, ..storage() }, only), (State::LeftOver, false));
        }
        assert_eq!(
            swept(Storage { attached_to: Some("i-1".into()), ..storage() }, only),
            (State::LeftOver, false)
        );
        assert_eq!(
            swept(storage(), &[volume(ReclaimPolicy::Delete, Binding::Unclaimed)]),
            (State::LeftOver, false)
        );
        assert_eq!(swept(storage(), &[Volume { opted_out: true, ..delete.clone() }]), (State::Kept, false));
        let second = Volume { name: "by-hand".into(), ..volume(ReclaimPolicy::Retain, Binding::Released) };
        assert_eq!(swept(storage(), &[delete.clone(), second]), (State::Kept, false));
        assert_eq!(outcome(Role::Snapshot(storage()), GONE, &[only]), (State::Kept, false));
    }

    #[test]
    fn in_a_living_cluster_a_disk_goes_only_after_its_claim() {
        let [bound, ending, released] = [Binding::Bound, Binding::Ending, Binding::Released]
            .map(|it| [volume(ReclaimPolicy::Delete, it)]);
        let emptied = |listings: &[&[Volume]]| outcome(Role::Disk(storage()), Situation::Emptied, listings);
        assert_eq!(outcome(Role::Disk(storage()), Situation::Living, &[&bound]), (State::InUse, false));
        assert_eq!(emptied(&[&bound, &ending]), (State::LeftOver, false));
        assert_eq!(emptied(&[&bound, &released]), (State::LeftOver, true));
        assert_eq!(emptied(&[&ending, &[]]), (State::LeftOver, true));
        assert_eq!(emptied(&[&bound, &[]]), (State::LeftOver, false), "it may have been changed to Retain");
        let opted_out = [Volume { opted_out: true, ..bound[0].clone() }];
        assert_eq!(emptied(&[&opted_out, &released]), (State::Kept, false));
    }

    #[test]
    fn a_volume_that_vanishes_between_two_runs_loses_its_policy() {
        let mut known = vec![volume(ReclaimPolicy::Delete, Binding::Ending)];
        note_volumes(&mut known, &[], false);
        assert_eq!(known, [volume(ReclaimPolicy::Unknown, Binding::Vanished)]);
    }

    #[test]
    fn a_machine_and_what_the_control_plane_made_go_only_once_that_is_proven_gone() {
        for role in [Role::Machine { pool: "general".into(), is_active: false }, Role::OfControlPlane] {
            for situation in [Situation::Living, Situation::Emptied, GONE] {
                assert!(!outcome(role.clone(), situation, &[]).1, "{role:?} {situation:?}");
            }
            assert_eq!(outcome(role, Situation::Gone { is_proven: true }, &[]), (State::LeftOver, true));
        }
    }

    #[test]
    fn what_is_a_gateways_or_someone_elses_never_goes() {
        for role in [Role::GatewayPart { gateway: None }, Role::Others("someone")] {
            assert!(!outcome(role, Situation::Gone { is_proven: true }, &[]).1);
        }
    }
}
