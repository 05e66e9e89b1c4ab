use std::{net::IpAddr, sync::Arc};

use ipnet::IpNet;
use jiff::Timestamp;

use super::place;
use crate::{
    domain::{Kind, Node, ObjectRef, Record, Scope, kinds::Classes},
    provider::{
        Query,
        aws::{
            Flags,
            backends::{Backend, VpcMachines, Whose},
            find,
            inventory::{Inventory, Tagged},
            owner::Owner,
            wire::{self, Listing, Wrapped},
        },
    },
    testing::{findings::judge, fuzz},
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
        ..Inventory::default()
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
        classes: &Classes::default(),
        not_before: Timestamp::MIN,
        inspect_since: None,
    };
    let flags = Flags::default();
    fuzz::run(&[[CLASSICS, BALANCERS, TARGET_GROUPS, SECURITY_GROUPS, TAGS].join("\0")], |answers| {
        let mut owner = Owner::new(&flags, place(), &query).unwrap();
        inventory(answers).is_some_and(|inventory| judge(find::findings(&inventory, &mut owner)))
    });
}

/// The instances whose interfaces have the target's address, or that it names.
fn holders<'a>(target: &str, interfaces: &'a [wire::Interface]) -> Vec<&'a str> {
    let address = target.parse::<IpAddr>().ok();
    let has_it = |listed: &wire::Address| {
        address.is_some_and(|address| {
            listed.text.parse() == Ok(address)
                || listed.text.parse::<IpNet>().is_ok_and(|it| it.contains(&address))
        })
    };
    let holder = |it: &'a wire::Interface| {
        let lists =
            [&it.private_ip_addresses_set, &it.ipv6_addresses_set, &it.ipv4_prefix_set, &it.ipv6_prefix_set];
        let instance = it.attachment.instance_id.as_deref().filter(|id| !id.is_empty())?;
        (instance == target || lists.iter().any(|list| list.iter().any(has_it))).then_some(instance)
    };
    interfaces.iter().filter_map(holder).collect()
}

#[test]
fn a_mutated_target_is_ours_only_by_a_node_and_never_on_another_machine() {
    const NODE: &str = "i-0abc";
    // The other machine of the samples has an address in this range.
    let pods: IpNet = "10.0.9.0/24".parse().unwrap();
    let provider_id = format!("aws:///us-east-1a/{NODE}");
    let nodes = [Node { provider_id, pod_cidrs: vec![pods.to_string()], ..Node::default() }];
    let judge_targets = |answers: &[u8]| {
        let [interfaces, health] = split(answers)?;
        let health = wire::parse::<Wrapped<wire::TargetHealthDescriptions>>(health).ok()?;
        let listed = items::<wire::InterfacePage>(interfaces)?;
        let machines = VpcMachines::new(&nodes, items::<wire::InterfacePage>(interfaces)?, place());
        let judge = |id: String| {
            let (holders, is_pod) =
                (holders(&id, &listed), id.parse::<IpAddr>().is_ok_and(|it| pods.contains(&it)));
            let may_be_ours = holders.contains(&NODE) || holders.is_empty() && (id == NODE || is_pod);
            let may_be_foreign = holders.iter().any(|holder| *holder != NODE);
            let whose = machines.whose(&Backend { id, healthy: Some(true) });
            assert!(whose != Whose::Ours || may_be_ours);
            assert!(matches!(whose, Whose::Machine(_)) || !may_be_foreign || may_be_ours);
            whose == Whose::Ours
        };
        Some(Vec::from_iter(
            health.result.target_health_descriptions.into_iter().map(|it| judge(it.target.id)),
        ))
    };
    let sample = [INTERFACES, TARGET_HEALTH].join("\0");
    let expected = [true, true, false, false, true];
    assert_eq!(judge_targets(sample.as_bytes()).unwrap(), expected);
    fuzz::run(&[sample], |answers| judge_targets(answers).is_some());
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
