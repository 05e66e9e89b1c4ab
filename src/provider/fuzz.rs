//! What every provider's fuzz test asserts.

use super::{Answer, Finding};
use crate::{
    footprint::Record,
    plan,
    repair::safety::{Case, Mode},
    text,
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
