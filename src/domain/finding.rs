//! What a provider can say about an object's resources.

use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Check, Checks, Remark, kinds::instance, text};

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Present(Vec<Finding>),
    Absent,
    Unknown(Unknown),
}

/// The provider could not tell. This is never absence.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub struct Unknown {
    pub cause: String,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ResourceId {
    pub kind: String,
    pub id: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub resource: ResourceId,
    pub proof: Proof,
    /// The proof in words.
    pub evidence: String,
    pub standing: Standing,
    /// Resources that depend on this one, and so must go first.
    pub used_by: Vec<ResourceId>,
    pub checks: Checks,
    /// The host names and IP addresses at which it can be reached.
    pub addresses: Box<[String]>,
    /// A reason never to delete it, which does not stop it from holding the object.
    pub obstacle: Option<String>,
    /// The obstacle falls away if a person names the object.
    pub must_be_named: bool,
    /// A machine or address that it sends traffic to, which exists and is none of the cluster's Nodes.
    pub serves: Option<Box<str>>,
    /// A backend in this cluster that is healthy, or whose health cannot be read.
    pub healthy_backend: Option<Box<str>>,
    /// The `namespace/name` of the object that has taken it over, if it is spared for that reason.
    pub left_to: Option<Box<str>>,
    /// It is spared because another object of this cluster may use it. That object may be gone too.
    pub is_shared_in_cluster: bool,
    /// Nothing uses it now, even if its owner lives and so keeps it. This is only reported.
    pub is_unused: bool,
    /// Deleting it destroys data, so only a person may ask for that, and each attempt is counted.
    pub holds_data: bool,
    /// The provider could not check. Only the object's controller says that the resource is gone.
    pub is_second_hand: bool,
    /// Where to look, just before deleting it, for an object that has come to want it.
    pub reach: Reach,
    /// The names and addresses by which such an object would ask for it. Only its provider reads them.
    pub aliases: Box<[String]>,
    /// Whatever the provider needs to delete it.
    pub handle: Value,
}

/// Which objects besides its owner could want a resource. Each variant includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// One of the owner's kind, namespace and name.
    Namesake,
    /// Any of the owner's kind in its namespace.
    Namespace,
    /// Any of the owner's kind.
    Kind,
    /// Any that the provider handles. A finding has this unless its provider knows better.
    Cluster,
    /// Any that asks for a load balancer, whether or not it names the resource.
    EveryBalancer,
}

/// How strongly the cloud's own data shows that a resource belongs to the object, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proof {
    /// Only the object's status or an earlier sighting points at the resource.
    None,
    /// The resource names this cluster and the object. That would equally fit another object of the same name.
    Name,
    /// The resource has the proof by name, and is attached to a resource that is proven by the object's UID.
    Attached,
    Uid,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// Part of the load balancer that the object asks for now.
    Wanted,
    /// Made for the object, and no longer wanted. Only these resources hold the object.
    Leftover,
    /// Others use it, or the user brought it or asked to keep it.
    Spared(String),
}

impl Unknown {
    pub fn new(cause: impl AsRef<str>) -> Self {
        Self { cause: text::clipped(cause.as_ref(), 600), retry_after: None }
    }

    /// The error of a read of the Kubernetes API.
    pub fn unreadable_cluster(error: anyhow::Error) -> Self {
        Self::because("cannot read the cluster", &*error)
    }

    pub fn because(what: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        Self::new(format!("{what}: {}", text::causes(error)))
    }
}

impl ResourceId {
    pub fn new(kind: &str, id: &str) -> Self {
        Self { kind: kind.to_owned(), id: id.to_owned() }
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", text::printable(&self.kind), text::printable(&self.id))
    }
}

impl Finding {
    pub fn leftover(resource: ResourceId, proof: Proof, evidence: impl AsRef<str>) -> Self {
        Self {
            resource,
            proof,
            evidence: text::clipped(evidence.as_ref(), 300),
            standing: Standing::Leftover,
            used_by: Vec::new(),
            checks: Checks::default(),
            addresses: Box::default(),
            obstacle: None,
            must_be_named: false,
            serves: None,
            healthy_backend: None,
            left_to: None,
            is_shared_in_cluster: false,
            is_unused: false,
            holds_data: false,
            is_second_hand: false,
            reach: Reach::Cluster,
            aliases: Box::default(),
            handle: Value::Null,
        }
    }

    /// A broker's or an operator's instance of a service, which may be a database. Its provider looks for what
    /// uses it, and it has no tags, protection or backends.
    pub fn instance(id: &str, proof: Proof, evidence: impl AsRef<str>) -> Self {
        let finding = Self::leftover(ResourceId::new(instance::RESOURCE, id), proof, evidence);
        Self { holds_data: true, reach: Reach::Kind, ..finding.exempt_from(&Check::ALL) }
    }

    /// Marks the finding as gone on the controller's word alone, so that it no longer holds the object.
    pub fn second_hand(mut self) -> Self {
        self.spare(Remark::SecondHand(self.evidence.clone()).to_string());
        Self { is_second_hand: true, ..self }
    }

    /// Why the resource does not hold the object, if it is spared.
    pub fn remark(&self) -> Option<Remark> {
        match &self.standing {
            Standing::Spared(_) if self.is_second_hand => Some(Remark::SecondHand(self.evidence.clone())),
            Standing::Spared(reason) => Some(Remark::Spared(reason.clone())),
            Standing::Wanted | Standing::Leftover => None,
        }
    }

    pub fn within(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    pub fn known_as<'a>(self, aliases: impl IntoIterator<Item = &'a str>) -> Self {
        Self { aliases: aliases.into_iter().map(str::to_owned).collect(), ..self }
    }

    pub fn reached_at<'a>(self, addresses: impl IntoIterator<Item = &'a str>) -> Self {
        let addresses = addresses.into_iter().filter(|address| !address.is_empty());
        Self { addresses: addresses.map(str::to_owned).collect(), ..self }
    }

    pub fn is_leftover(&self) -> bool {
        self.standing == Standing::Leftover
    }

    pub fn wanted_if(mut self, wanted: bool) -> Self {
        if wanted {
            self.standing = Standing::Wanted;
        }
        self
    }

    pub fn spare(&mut self, reason: impl AsRef<str>) {
        if self.is_leftover() {
            self.standing = Standing::Spared(text::clipped(reason.as_ref(), 300));
        }
    }

    pub fn obstruct(&mut self, reason: impl AsRef<str>) {
        self.obstacle.get_or_insert_with(|| text::clipped(reason.as_ref(), 300));
    }
}

impl Answer {
    /// A resource that is used by one that stays is marked as staying too.
    pub fn from_findings(mut findings: Vec<Finding>) -> Self {
        while let Some((index, standing)) = inherited_standing(&findings) {
            findings[index].standing = standing;
        }
        if findings.is_empty() { Self::Absent } else { Self::Present(findings) }
    }

    pub fn findings(&self) -> &[Finding] {
        match self {
            Self::Present(findings) => findings,
            Self::Absent | Self::Unknown(_) => &[],
        }
    }

    /// Drops what only a delete needs, and the evidence for wanted resources, as the loop keeps thousands of
    /// answers in memory. A delete always starts from a new answer.
    pub fn slimmed(mut self) -> Self {
        if let Self::Present(findings) = &mut self {
            findings.shrink_to_fit();
            for finding in findings {
                (finding.handle, finding.aliases, finding.addresses) = Default::default();
                if finding.standing == Standing::Wanted {
                    (finding.evidence, finding.used_by) = Default::default();
                }
            }
        }
        self
    }

    pub fn into_findings(self) -> Vec<Finding> {
        if let Self::Present(findings) = self { findings } else { Vec::new() }
    }

    /// Whether the cloud confirmed that nothing is left over.
    pub fn is_clean(&self) -> bool {
        !matches!(self, Self::Unknown(_)) && !self.findings().iter().any(Finding::is_leftover)
    }
}

fn inherited_standing(findings: &[Finding]) -> Option<(usize, Standing)> {
    findings.iter().enumerate().filter(|(_, finding)| finding.is_leftover()).find_map(|(index, finding)| {
        finding.used_by.iter().find_map(|user| {
            match findings.iter().find(|other| other.resource == *user).map(|other| &other.standing) {
                Some(Standing::Leftover) => None,
                Some(Standing::Wanted) => Some((index, Standing::Wanted)),
                Some(Standing::Spared(_)) | None => {
                    Some((index, Standing::Spared(format!("{user} uses it"))))
                }
            }
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(id: &str, used_by: &[&str]) -> Finding {
        let mut finding = Finding::leftover(ResourceId::new("thing", id), Proof::Uid, "");
        finding.used_by = used_by.iter().map(|id| ResourceId::new("thing", id)).collect();
        finding
    }

    #[test]
    fn a_chain_under_someone_elses_resource_does_not_hold() {
        assert!(Answer::from_findings(vec![finding("c", &["b"]), finding("b", &["foreign"])]).is_clean());
    }

    #[test]
    fn a_chain_under_a_leftover_holds() {
        let answer = Answer::from_findings(vec![finding("c", &["b"]), finding("b", &[])]);
        assert!(answer.findings().iter().all(Finding::is_leftover));
    }

    #[test]
    fn a_kind_that_the_cloud_chose_cannot_steer_a_terminal() {
        assert_eq!(ResourceId::new("\u{202e}", "1").to_string(), "\\u{202e} 1");
    }

    #[test]
    fn unknown_is_never_clean() {
        assert!(!Answer::Unknown(Unknown::new("denied")).is_clean());
    }
}
