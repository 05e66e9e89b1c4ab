//! What GKE's Gateway controller makes. Its names are `gkegw1-CODE-NAMESPACE-NAME-HASH`, where `CODE` is four
//! characters that differ between clusters. That is enough to list them, and too little to delete them. Pure.

use std::collections::BTreeSet;

use super::Search;
use crate::{
    domain::{Asset, Finding, Proof, address, asset::Role, receipt::KnownGateway},
    provider::gcp::preflight::LOST_UID,
    provider::gcp::resource::{
        ADDRESSES, BACKEND_SERVICES, FIREWALLS, FORWARDING_RULES, HEALTH_CHECKS, NEGS, Resource,
        collection_of, id_of, name_of,
    },
};

/// The cluster's code, and the rest of the name.
fn split(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("gkegw1-")?.split_once('-')
}

pub(super) fn list(search: &Search) -> Vec<Asset> {
    let parts = || search.project.inventory.all().filter_map(|it| Some((it, split(it.name())?.0)));
    let codes_of = |is_chosen: &dyn Fn(&Resource) -> bool| {
        BTreeSet::from_iter(parts().filter(|(part, _)| is_chosen(part)).map(|(_, code)| code))
    };
    let has_neg = |part: &Resource, is_own: bool| {
        let negs = part.links.iter().filter_map(|link| search.project.inventory.get(link));
        let mut clusters =
            negs.filter(|it| it.collection() == NEGS).filter_map(|neg| neg.described("cluster-uid"));
        clusters.any(|uid| (uid == search.project.place.kube_system_uid) == is_own)
    };
    let is_uid_known = search.project.place.kube_system_uid != LOST_UID;
    let foreign = codes_of(&|part| is_uid_known && has_neg(part, false));
    let mut own = codes_of(&|part| has_neg(part, true));
    // An address can pass to another cluster's Gateway.
    own.extend(codes_of(&|part| by_address(search, part).is_some()).difference(&foreign));
    own.extend(search.query.receipt.attributed().filter_map(|line| Some(split(name_of(&line.id))?.0)));

    let asset = |(part, code): (&Resource, &str)| {
        let is_shared = matches!(part.collection(), BACKEND_SERVICES | HEALTH_CHECKS | FIREWALLS);
        let (proof, evidence) = match (own.contains(code), foreign.contains(code)) {
            (true, _) => {
                (Proof::Name, format!("GKE's Gateway controller names this cluster's resources with {code}"))
            }
            (false, false) if !is_shared => {
                (Proof::None, "GKE's Gateway controller made it, for some cluster".into())
            }
            _ => return None,
        };
        let mut finding = Finding::leftover(id_of(&part.path), proof, evidence);
        finding.check_ignore_tag(part.opted_out.then_some("it"));
        let gateway =
            gateway_of(search, part).filter(|_| proof > Proof::None).map(|known| known.name.clone());
        let role = if is_shared {
            Role::Others("its controller, or else you")
        } else {
            Role::GatewayPart { gateway }
        };
        Some(Asset::new(finding, role))
    };
    parts().filter_map(asset).collect()
}

fn by_address<'a>(search: &Search<'a>, part: &Resource) -> Option<&'a KnownGateway> {
    let own =
        part.address.as_deref().filter(|_| matches!(part.collection(), FORWARDING_RULES | ADDRESSES))?;
    let mut gateways = search.query.receipt.known.gateways.iter();
    gateways.find(|known| known.addresses.iter().any(|other| address::is_same(own, other)))
}

/// A long name is cut by an unknown rule, so the address of the rule that leads here counts first.
fn gateway_of<'a>(search: &Search<'a>, part: &Resource) -> Option<&'a KnownGateway> {
    let inventory = search.project.inventory;
    let mut chain = vec![part];
    // From a URL map, through its proxies, to their rules.
    for _ in 0..2 {
        let users = chain
            .iter()
            .flat_map(|it| inventory.users(&it.path))
            .filter(|path| collection_of(path) != BACKEND_SERVICES);
        chain.extend(Vec::from_iter(users.filter_map(|path| inventory.get(path))));
    }
    chain.iter().find_map(|it| by_address(search, it)).or_else(|| {
        let (middle, _hash) = split(part.name())?.1.rsplit_once('-')?;
        search.query.receipt.known.gateways.iter().find(|known| known.name.replace(['/', '.'], "-") == middle)
    })
}
