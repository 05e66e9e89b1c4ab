//! The one place that decides whether a cluster may be swept.

use super::entries::Entry;
use crate::domain::{KarpenterMachine, Proof, Sign, Unknown};

#[derive(Debug, PartialEq)]
pub enum Life {
    Alive(String),
    /// The only sign is a backend of one of its load balancers.
    Serving(String),
    /// It lists what could not be looked at for lack of an optional right.
    Dead(Vec<String>),
    Unknown(Unknown),
}

/// The cluster's machines that only Karpenter would remove.
#[derive(Clone, Copy, Default)]
pub struct Machines<'a> {
    pub all: &'a [KarpenterMachine],
    /// The sweep was asked to terminate them. They are then no sign of life, if every other sign was looked for.
    pub are_asked: bool,
}

/// `entries` is all that an audit has just found of the cluster.
pub fn judge(
    signs: impl IntoIterator<Item = (&'static str, Sign)>,
    machines: Machines,
    entries: &[Entry],
) -> Life {
    let (mut unknown, mut unavailable) = (None, Vec::new());
    for (what, sign) in signs {
        match sign {
            Sign::Found(evidence) => return Life::Alive(evidence),
            Sign::Absent => {}
            Sign::NotLookedFor => {
                unknown = unknown.or(Some(Unknown::new(format!("nothing looked for {what}"))))
            }
            Sign::Failed(failure) => unknown = unknown.or(Some(failure)),
            Sign::Unavailable(failure) => unavailable.push(format!("{what}: {failure}")),
        }
    }
    if let Some(machine) = machines.all.iter().find(|machine| !machine.is_ending) {
        if !machines.are_asked {
            return Life::Alive(format!(
                "its instance {} exists, which Karpenter made (--also machines lets a sweep terminate those)",
                machine.id
            ));
        }
        let unread =
            |what| Unknown::new(format!("cannot prove that the control plane is gone without {what}"));
        unknown = unknown.or(unavailable.first().map(unread));
    }
    let is_excused =
        |backend: &str| machines.are_asked && machines.all.iter().any(|machine| machine.id == backend);
    for finding in entries.iter().map(|entry| &entry.finding).filter(|finding| finding.proof > Proof::None) {
        if let Some(backend) =
            finding.serves.iter().chain(&finding.healthy_backend).find(|it| !is_excused(it))
        {
            return Life::Serving(format!("{} sends traffic to {backend}", finding.resource));
        }
    }
    unknown.map_or(Life::Dead(unavailable), Life::Unknown)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::SignsOfLife;

    #[test]
    fn a_provider_that_forgets_a_sign_sweeps_nothing() {
        let signs =
            SignsOfLife { machines: Sign::Absent, registry: Sign::Absent, ..SignsOfLife::default() }.named();
        assert_eq!(
            judge(signs, Machines::default(), &[]),
            Life::Unknown(Unknown::new("nothing looked for its scaling groups"))
        );
    }

    #[test]
    fn a_sign_counts_even_if_another_read_failed() {
        let signs = [("a", Sign::Failed(Unknown::new("throttled"))), ("b", Sign::Found("it runs".into()))];
        assert_eq!(judge(signs, Machines::default(), &[]), Life::Alive("it runs".into()));
    }

    #[test]
    fn a_missing_optional_right_is_only_reported() {
        let signs = [("a", Sign::Absent), ("b", Sign::Unavailable(Unknown::new("denied")))];
        assert_eq!(judge(signs, Machines::default(), &[]), Life::Dead(vec!["b: denied".into()]));
    }
}
