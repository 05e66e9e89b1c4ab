//! What released versions stored must open whole.

use serde::Deserialize;
use serde_json::Value;

use super::{files_in, project_file};
use crate::domain::{Footprint, Kind, Remark, receipt::Receipt};

#[test]
fn every_released_footprint_opens_whole() {
    let mut footprints = Vec::new();
    for (path, text) in files_in(project_file("tests/stored/f24c165/footprints")) {
        let stored: Value = serde_json::from_str(&text).unwrap();
        let footprint = Footprint::deserialize(&stored).unwrap();
        let written = serde_json::to_value(&footprint).unwrap();
        assert_eq!((&written["spec"], &written["status"]), (&stored["spec"], &stored["status"]), "{path:?}");
        footprints.push(footprint);
    }
    for kind in [Kind::Service, Kind::Ingress, Kind::CatalogInstance, Kind::SapInstance] {
        assert!(footprints.iter().any(|footprint| footprint.spec.object.kind == kind), "{kind:?}");
    }
    let is_second_hand = |it: &&Footprint| matches!(it.record().remark, Some(Remark::SecondHand(_)));
    assert_eq!(footprints.iter().filter(is_second_hand).count(), 3);
}

#[test]
fn every_released_receipt_opens_whole() {
    let receipts = files_in(project_file("tests/stored/f24c165/receipts"));
    assert_eq!(receipts.len(), 4);
    for (path, text) in receipts {
        let rewritten = Receipt::from_bytes(text.as_bytes()).unwrap().to_text().unwrap();
        assert_eq!(rewritten, text.replace("\"version\": 1", "\"version\": 2"), "{path:?}");
    }
}
