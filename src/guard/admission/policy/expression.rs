//! The policy's CEL. It repeats the part of `mutation::decide` that adds the finalizer, and the tests in
//! `tests/api/test_admission_policy.py` compare the two.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    domain::{Kind, names},
    provider::{ClaimRule, Term},
};

/// A JSON string is also a CEL string.
fn literal(text: &str) -> String {
    Value::from(text).to_string()
}

fn annotation(object: &str, key: &str) -> String {
    format!("{object}.metadata.?annotations[?{}]", literal(key))
}

fn has_finalizer(object: &str) -> String {
    format!("{} in {object}.metadata.?finalizers.orValue([])", literal(names::FINALIZER))
}

/// `value` is a CEL optional.
fn is_among(value: &str, choices: &[Option<String>]) -> String {
    let present = Vec::from_iter(choices.iter().flatten().map(|choice| literal(choice))).join(", ");
    format!("({value}.hasValue() ? {value}.value() in [{present}] : {})", choices.contains(&None))
}

/// `object` has the metadata, and `spec_of` the spec.
fn term(term: &Term, kind: Kind, object: &str, spec_of: &str) -> String {
    match term {
        Term::IsLoadBalancer => format!("{spec_of}.?spec.?type.orValue('') == 'LoadBalancer'"),
        Term::ClassIn(classes) => {
            let field = match kind {
                Kind::Service => "loadBalancerClass",
                Kind::Ingress => "ingressClassName",
                Kind::Gateway => "gatewayClassName",
                Kind::CatalogInstance | Kind::SapInstance => return "false".into(),
            };
            is_among(&format!("{spec_of}.?spec.?{field}"), classes)
        }
        Term::AnnotationIn(key, values) => is_among(&annotation(object, key), values),
        Term::AnnotationFits(key, pattern) => {
            format!("{}.optMap(it, it.matches({})).orValue(true)", annotation(object, key), literal(pattern))
        }
        Term::Not(inner) => format!("!({})", self::term(inner, kind, object, spec_of)),
    }
}

fn is_claimed(rules: &[(Kind, ClaimRule)], object: &str, spec_of: &str) -> String {
    let of_rule = |(kind, terms): &(Kind, ClaimRule)| {
        let info = kind.info();
        let is_kind =
            format!("request.kind.group == '{}' && request.kind.kind == '{}'", info.group, info.kind);
        let terms = terms.iter().map(|it| term(it, *kind, object, spec_of));
        Vec::from_iter([is_kind].into_iter().chain(terms)).join(" && ")
    };
    Vec::from_iter(rules.iter().map(of_rule).chain(["false".to_owned()])).join(" ||\n")
}

fn named(expressions: &[(&str, String)]) -> Value {
    expressions.iter().map(|(name, expression)| json!({"name": name, "expression": expression})).collect()
}

pub fn match_conditions() -> Value {
    named(&[
        ("lacks-the-finalizer", format!("!({})", has_finalizer("object"))),
        ("not-opted-out", format!("{}.orValue('') != 'true'", annotation("object", names::IGNORE))),
        // The user name is not checked, because `repair` and `uninstall` take the finalizer off under a person's.
        ("not-cloudhold", format!("request.?options.?fieldManager.orValue('') != {}", literal(names::APP))),
    ])
}

/// In the namespaces that are `in_doubt`, the finalizer is only ever put back.
pub fn variables(rules: &[(Kind, ClaimRule)], in_doubt: &BTreeSet<String>) -> Value {
    let release = |object| format!("{}.orValue('')", annotation(object, names::RELEASE));
    let (asked, asked_before) = (release("object"), release("oldObject"));
    named(&[
        // The API server drops a spec that is sent to the status subresource.
        ("stored", "request.?subResource.orValue('') == 'status' ? oldObject : object".into()),
        ("living", "oldObject == null || !has(oldObject.metadata.deletionTimestamp)".into()),
        ("mayAdd", format!("variables.living && !(request.?namespace.orValue('') in {})", json!(in_doubt))),
        ("wants", format!("variables.mayAdd && ({})", is_claimed(rules, "object", "variables.stored"))),
        (
            "deserves",
            format!(
                "oldObject != null && ({} || variables.mayAdd && ({}))",
                has_finalizer("oldObject"),
                is_claimed(rules, "oldObject", "oldObject")
            ),
        ),
        ("releases", format!("oldObject != null && {asked}.trim() != '' && {asked} != {asked_before}")),
    ])
}

pub fn patch() -> String {
    let finalizer = literal(names::FINALIZER);
    format!(
        "!(variables.wants || variables.deserves && !variables.releases) ? [] : has(object.metadata.finalizers) \
         ? [JSONPatch{{op: 'add', path: '/metadata/finalizers/-', value: {finalizer}}}] \
         : [JSONPatch{{op: 'add', path: '/metadata/finalizers', value: [{finalizer}]}}]"
    )
}
