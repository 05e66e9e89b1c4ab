//! A PersistentVolume, cut down to what says whether its disk may go. No cloud stores that, so a receipt does.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Volume {
    pub name: String,
    pub driver: String,
    /// The driver's id for the disk. It is empty for a claim whose volume is still to be made.
    pub handle: String,
    /// The claim's `namespace/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    pub policy: ReclaimPolicy,
    pub binding: Binding,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub opted_out: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ReclaimPolicy {
    Delete,
    Retain,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Binding {
    /// It waits for a claim. Kubernetes never deletes such a volume, whatever its policy.
    Unclaimed,
    Bound,
    /// Its claim is being deleted.
    Ending,
    /// Its claim is gone.
    Released,
    /// The volume itself is gone, and only a receipt has it.
    Vanished,
}

impl Volume {
    /// The last part of the handle, which is the same in every spelling of it.
    pub fn disk_name(&self) -> &str {
        self.handle.rsplit('/').next().unwrap_or_default()
    }

    /// A volume that is still to be made has only its name.
    pub fn is_same(&self, other: &Self) -> bool {
        self.name == other.name
            && (self.handle == other.handle || self.handle.is_empty() || other.handle.is_empty())
    }
}

/// Brings what is `known` up to date with all volumes that the cluster has now. `is_following` says that the
/// last read was moments ago, and not in an earlier run.
pub fn note_volumes(known: &mut Vec<Volume>, existing: &[Volume], is_following: bool) {
    let (before, mut after) = (std::mem::take(known), existing.to_vec());
    for mut old in before {
        match after[..existing.len()].iter_mut().find(|new| new.is_same(&old)) {
            // The claim's opt-out went with the claim.
            Some(new) => new.opted_out |= old.opted_out && new.binding == Binding::Released,
            None => {
                // To keep a disk, people change its volume to Retain and then delete that. Nobody saw the change.
                let was_expected = match old.binding {
                    Binding::Unclaimed | Binding::Bound => false,
                    Binding::Ending | Binding::Released => is_following,
                    Binding::Vanished => true,
                };
                if old.policy == ReclaimPolicy::Delete && !was_expected {
                    old.policy = ReclaimPolicy::Unknown;
                }
                after.push(Volume { binding: Binding::Vanished, ..old });
            }
        }
    }
    after.sort_by(|left, right| (&left.name, &left.handle).cmp(&(&right.name, &right.handle)));
    *known = after;
}
