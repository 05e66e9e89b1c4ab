//! A small world to search in. The names are written out, so that they test the naming too.

mod claims;
mod fuzz;
mod ingresses;
mod naming;
mod services;
mod wire;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Flags, Gcp, Place, claim,
    inventory::Inventory,
    machines::Machines,
    project::Project,
    resource::{Resource, parent_of},
    search::Search,
};
use crate::{
    domain::{Answer, Finding, Kind, ObjectRef, Record, Standing, Subject, kinds::Classes},
    provider::{Neighbours, Query},
    rules::{
        plan,
        verdict::{Case, Mode, Verdict},
    },
    testing::{self, findings::contested},
};

pub const PLACE: Place = Place {
    project: "p",
    region: "r1",
    network_project: "host",
    cluster_uid: "0123456789abcdef",
    provider_uid: "fedcba9876543210",
    kube_system_uid: "kubesystem-uid1",
};
const UID: &str = "5460a388-2c1d-4be9-a258-a19ee3ad8ea0";

pub fn link(path: &str) -> String {
    let project = if path.starts_with("projects/") { "" } else { "projects/p/" };
    format!("https://www.googleapis.com/compute/v1/{project}{path}")
}

fn described(key: &str, value: &str) -> String {
    json!({key: value}).to_string()
}

pub fn subject(kind: Kind, path: &str, annotations: Value, spec: Value) -> Subject {
    let (namespace, name) = path.split_once('/').unwrap();
    let metadata = json!({"namespace": namespace, "name": name, "uid": UID, "annotations": annotations});
    Subject::from_json(kind, json!({"metadata": metadata, "spec": spec}))
}

fn service(path: &str, annotations: Value) -> Subject {
    subject(Kind::Service, path, annotations, json!({"type": "LoadBalancer"}))
}

fn ingress(path: &str, annotations: Value, service: &str) -> Subject {
    let backend = json!({"service": {"name": service, "port": {"number": 80}}});
    subject(Kind::Ingress, path, annotations, json!({"defaultBackend": backend}))
}

struct World {
    subject: Subject,
    has_vanished: bool,
    record: Record,
    others: Vec<Arc<Subject>>,
    cloud: Vec<(String, Value)>,
}

impl Neighbours for World {
    fn of(&self, _: &ObjectRef) -> Vec<Arc<Subject>> {
        self.others.clone()
    }
}

impl World {
    /// The object is terminating.
    fn of(subject: Subject) -> Self {
        let record = Record { identities: Vec::from_iter(claim::claim(&subject)), ..Record::default() };
        Self { subject, has_vanished: false, record, others: Vec::new(), cloud: Vec::new() }
    }

    fn add(&mut self, path: &str, mut body: Value) {
        (body["selfLink"], body["id"]) = (link(path).into(), "9223372036854775809".into());
        self.remove(path);
        self.cloud.push((path.to_owned(), body));
    }

    fn remove(&mut self, path: &str) {
        self.cloud.retain(|(known, _)| known != path);
    }

    fn inventory(&self) -> Inventory {
        Inventory::new(self.cloud.iter().map(|(_, body)| Resource::read(body).unwrap()))
    }

    fn findings(&self) -> Vec<Finding> {
        let query = Query {
            object: &self.subject.reference,
            subject: Some(&self.subject).filter(|_| !self.has_vanished),
            record: &self.record,
            scope: &PLACE.scope(),
            neighbours: self,
            classes: &Classes::default(),
            not_before: Timestamp::MIN,
            inspect_since: None,
        };
        let inventory = &self.inventory();
        let search = Search::new(Project { place: PLACE, inventory }, &query).unwrap();
        let mut found = search.findings(&self.of(query.object));
        if let Some(by_shortcut) = search.findings_if_clean() {
            assert_eq!(by_shortcut, found);
        }
        Machines { existing: Inventory::new([]), nodes: [].into() }.check_pools(inventory, &mut found);
        Answer::from_findings(found).findings().to_vec()
    }

    /// The paths whose delete `other` would stop.
    fn wanted_by(&self, other: &Subject) -> Vec<String> {
        let (gcp, findings) = (Gcp::new(&Flags::default(), &testing::environment(None)), self.findings());
        let paths = contested(&gcp, &PLACE.scope(), &self.subject.reference, &findings, other);
        sorted(paths.into_iter().map(|path| path.trim_start_matches("projects/p/")))
    }

    /// What the loop notes while the object lives.
    fn live_a_while(&mut self) {
        self.record.current = claim::claim(&self.subject);
        let findings = self.findings();
        assert!(findings.iter().all(|finding| finding.standing == Standing::Wanted), "{findings:#?}");
        plan::record_sightings(&mut self.record, &findings);
        self.record.current = None;
    }

    /// The paths that hold the object.
    fn held_by(&self) -> Vec<String> {
        let findings = self.findings();
        sorted(findings.iter().filter(|finding| finding.is_leftover()).map(short))
    }

    /// Repairs to the end, and returns what each round deleted.
    fn repair(&mut self) -> Vec<Vec<String>> {
        let mut rounds = Vec::new();
        loop {
            let findings = self.findings();
            plan::record_sightings(&mut self.record, &findings);
            let case = Case { findings: &findings, record: &self.record, mode: Mode::Command };
            let round = sorted(findings.iter().filter(|one| case.judge(one) == Verdict::Delete).map(short));
            if round.is_empty() {
                return rounds;
            }
            round.iter().for_each(|path| self.remove(path));
            rounds.push(round);
        }
    }

    fn paths(&self) -> Vec<String> {
        sorted(self.cloud.iter().map(|(path, _)| path.clone()))
    }
}

fn short(finding: &Finding) -> String {
    assert!(parent_of(&finding.resource.id).starts_with("projects/"));
    finding.resource.id.trim_start_matches("projects/p/").to_owned()
}

fn sorted(paths: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    let mut paths: Vec<String> = paths.into_iter().map(Into::into).collect();
    paths.sort();
    paths
}
