use jiff::Timestamp;
use serde_json::json;

use super::find::judge;
use crate::{
    domain::{
        Kind, ObjectRef, Proof, Record, Scope,
        kinds::{Classes, instance::text},
    },
    provider::{Query, instances::json_object},
    testing::{findings, fuzz},
};

#[test]
fn a_mutated_instance_still_holds_and_is_proven_only_by_its_exact_names() {
    let sample = json!({
        "id": "0f5c", "name": "db", "ready": true, "shared": false,
        "context": {"clusterid": "c1", "namespace": "shop", "platform": "sapcp"},
        "labels": {"_k8sname": ["db"], "_namespace": ["shop"]},
        "last_operation": {"type": "create", "state": "succeeded"},
    });
    let query = Query {
        object: &ObjectRef {
            kind: Kind::SapInstance,
            namespace: "shop".into(),
            name: "db".into(),
            uid: "1".into(),
        },
        subject: None,
        record: &Record::default(),
        scope: &Scope::new([("cluster", "c1")]),
        neighbours: &Vec::new(),
        classes: &Classes::default(),
        not_before: Timestamp::MIN,
        inspect_since: None,
    };
    fuzz::run(&[sample.to_string()], |body| {
        let Some(item) = json_object(body) else { return false };
        let finding = judge(&query, &text(&item["id"]).unwrap_or_default(), &item);
        let names = ["/context/clusterid", "/context/namespace", "/labels/_k8sname"];
        let is_renamed = names.iter().any(|name| {
            item.pointer(name).is_none_or(|now| {
                let was = sample.pointer(name).unwrap();
                now != was && (was.is_string() || now[0] != was[0])
            })
        });
        assert!(finding.is_leftover());
        assert_eq!(finding.proof == Proof::None, is_renamed);
        findings::judge(vec![finding])
    });
}
