use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Flags,
    backends::{Backend, Surroundings, Whose},
    find,
    inventory::{Inventory, Tagged},
    owner::Owner,
    wire::{self, Listing, Wrapped},
};
use crate::{
    footprint::Record,
    fuzz,
    kinds::{Kind, ObjectRef, ingress::IngressClasses},
    provider::{Query, Scope, fuzz::judge},
};

const CLASSICS: &str = include_str!("samples/classics.xml");
const BALANCERS: &str = include_str!("samples/balancers.xml");
const TARGET_GROUPS: &str = include_str!("samples/target_groups.xml");
const SECURITY_GROUPS: &str = include_str!("samples/security_groups.xml");
const TAGS: &str = include_str!("samples/tags.xml");
const INTERFACES: &str = include_str!("samples/interfaces.xml");
const TARGET_HEALTH: &str = include_str!("samples/target_health.xml");

/// Answers are mutated as one text, so that a mutation can hit a name and what refers to it.
fn split<const N: usize>(answers: &[u8]) -> Option<[&[u8]; N]> {
    Vec::from_iter(answers.split(|byte| *byte == 0)).try_into().ok()
}

fn items<L: Listing>(body: &[u8]) -> Option<Vec<L::Item>> {
    Some(wire::parse::<L>(body).ok()?.into_page().items)
}

fn inventory(answers: &[u8]) -> Option<Inventory> {
    let [classics, balancers, target_groups, security_groups, tags] = split(answers)?;
    let tags = wire::parse::<Wrapped<wire::TagDescriptions>>(tags).ok()?.result.tag_descriptions;
    let tags_of = |arn: &String| {
        Arc::new(
            tags.iter()
                .find(|entry| entry.resource == *arn)
                .map(|entry| entry.tags.clone())
                .unwrap_or_default(),
        )
    };
    Some(Inventory {
        classics: items::<Wrapped<wire::ClassicPage>>(classics)?,
        balancers: (items::<Wrapped<wire::BalancerPage>>(balancers)?.into_iter())
            .map(|item| Tagged { tags: tags_of(&item.load_balancer_arn), item })
            .collect(),
        target_groups: (items::<Wrapped<wire::TargetGroupPage>>(target_groups)?.into_iter())
            .map(|item| Tagged { tags: tags_of(&item.target_group_arn), item })
            .collect(),
        security_groups: items::<wire::SecurityGroupPage>(security_groups)?,
    })
}

#[test]
fn mutated_listings() {
    let uid = "11111111-2222-3333-4444-555555555555".into();
    let query = Query {
        object: &ObjectRef { kind: Kind::Service, namespace: "default".into(), name: "web".into(), uid },
        subject: None,
        record: &Record { addresses: vec!["web.example.com".into()], ..Record::default() },
        scope: &Scope::default(),
        neighbours: &Vec::new(),
        classes: &IngressClasses::default(),
        not_before: Timestamp::MIN,
        inspect_since: None,
    };
    let flags = Flags::default();
    let owner = Owner::new(&flags, "c1", &query);
    fuzz::run(&[[CLASSICS, BALANCERS, TARGET_GROUPS, SECURITY_GROUPS, TAGS].join("\0")], |answers| {
        inventory(answers).is_some_and(|inventory| judge(find::findings(&inventory, &owner)))
    });
}

#[test]
fn no_mutated_target_is_ours_in_a_cluster_without_nodes() {
    fuzz::run(&[[INTERFACES, TARGET_HEALTH].join("\0")], |answers| {
        let Some([interfaces, health]) = split(answers) else { return false };
        let health = wire::parse::<Wrapped<wire::TargetHealthDescriptions>>(health);
        let (Some(interfaces), Ok(health)) = (items::<wire::InterfacePage>(interfaces), health) else {
            return false;
        };
        let surroundings = Surroundings::new(&[], interfaces);
        for target in health.result.target_health_descriptions {
            assert_ne!(surroundings.whose(&Backend { id: target.target.id, healthy: true }), Whose::Ours);
        }
        true
    });
}

#[test]
fn mutated_errors_are_never_listings() {
    let error = "<Error><Code>Throttling</Code><Message>Rate &amp; burst exceeded</Message></Error>";
    let samples = [
        format!("<ErrorResponse>{error}</ErrorResponse>"),
        format!("<Response><Errors>{error}</Errors></Response>"),
    ];
    fuzz::run(&samples, |body| {
        assert!(
            items::<Wrapped<wire::ClassicPage>>(body).is_none()
                && items::<wire::SecurityGroupPage>(body).is_none()
        );
        wire::parse::<wire::ErrorResponse>(body).is_ok_and(|response| response.into_error().is_some())
    });
}

#[test]
fn a_listing_that_is_cut_off_anywhere_is_an_error() {
    fn check<L: Listing>(sample: &str) {
        let whole = sample.trim_end().as_bytes();
        assert!(items::<L>(whole).is_some());
        assert_eq!((0..whole.len()).find(|length| items::<L>(&whole[..*length]).is_some()), None);
    }
    check::<Wrapped<wire::ClassicPage>>(CLASSICS);
    check::<wire::InterfacePage>(INTERFACES);
}
