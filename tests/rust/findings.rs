//! What the providers' tests do with findings.

use crate::{
    domain::{Answer, Finding, ObjectRef, Reach, Record, Scope, Subject, kinds::Classes, text},
    provider::Provider,
    rules::{
        plan,
        verdict::{Case, Mode},
    },
};

pub fn assert_printable(text: &str) {
    assert_eq!(text::printable(text), text, "a cloud's text could steer a terminal");
}

/// Takes findings as far as the plan and repair would. Returns whether there were any.
pub fn judge(findings: Vec<Finding>) -> bool {
    let (answer, mut record) = (Answer::from_findings(findings), Record::default());
    let findings = answer.findings();
    plan::record_sightings(&mut record, findings);
    for finding in findings {
        let refusal = Case { findings, record: &record, mode: Mode::Command }.judge(finding).refusal();
        assert_printable(&format!(
            "{} {} {}",
            finding.resource,
            finding.evidence,
            refusal.unwrap_or_default()
        ));
    }
    !findings.is_empty()
}

/// The ids of the findings whose delete `other` would stop, if it appeared after they were found for `owner`.
pub fn contested<'a>(
    provider: &dyn Provider,
    scope: &Scope,
    owner: &ObjectRef,
    findings: &'a [Finding],
    other: &Subject,
) -> Vec<&'a str> {
    let theirs = &other.reference;
    let is_within = |reach| match reach {
        Reach::Namesake => false,
        Reach::Namespace => (theirs.kind, &theirs.namespace) == (owner.kind, &owner.namespace),
        Reach::Kind => theirs.kind == owner.kind,
        Reach::Cluster | Reach::EveryBalancer => true,
    };
    let is_contested =
        |it: &&Finding| is_within(it.reach) && provider.could_want(other, &Classes::default(), it, scope);
    findings.iter().filter(is_contested).map(|finding| &*finding.resource.id).collect()
}
