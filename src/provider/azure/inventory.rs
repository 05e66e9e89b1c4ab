//! Everything in the resource groups where a Service's resources can be.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::try_join_all;
use jiff::Timestamp;
use serde_json::Value;

use super::{
    Place, addresses,
    api::Api,
    balancers, claim,
    resource::{self, BALANCERS, PRIVATE_LINKS, PUBLIC_IPS, SECURITY_GROUPS},
};
use crate::provider::{
    Query, Scope, Unknown,
    snapshot::{Snapshot, Snapshots},
};

#[derive(Default)]
pub struct Inventory {
    pub balancers: Vec<Arc<Value>>,
    pub public_ips: Vec<Arc<Value>>,
    pub private_links: Vec<Arc<Value>>,
    pub security_groups: Vec<Arc<Value>>,
}

/// Each path is shared apart, so that a denied group holds only the objects that named it.
#[derive(Default)]
pub struct Listings(Snapshots<Vec<Arc<Value>>>);

type Listing = Snapshot<Vec<Arc<Value>>>;

impl Listings {
    pub async fn inventory(
        &self,
        api: &Api,
        place: Place<'_>,
        query: &Query<'_>,
    ) -> Result<(Timestamp, Inventory), Unknown> {
        let wanted = BTreeSet::from_iter(
            configured(place).map(|(kind, group)| (kind, group.to_owned())).into_iter().chain(named(query)),
        );
        let listings = try_join_all(wanted.iter().map(|(kind, group)| async move {
            let path = resource::listing_path(place.subscription, group, kind);
            self.shared(&path, query, api.list(&path)).await
        }));
        let (listings, mut inventory) = (listings.await?, Inventory::default());
        for ((kind, _), listing) in wanted.iter().zip(&listings) {
            let shelf = match *kind {
                BALANCERS => &mut inventory.balancers,
                PUBLIC_IPS => &mut inventory.public_ips,
                PRIVATE_LINKS => &mut inventory.private_links,
                _ => &mut inventory.security_groups,
            };
            shelf.extend(listing.value.iter().cloned());
        }
        Ok((earliest(&listings, query), inventory))
    }

    pub async fn shared(
        &self,
        path: &str,
        query: &Query<'_>,
        read: impl Future<Output = Result<Vec<Value>, Unknown>>,
    ) -> Result<Listing, Unknown> {
        let read = async { Ok(read.await?.into_iter().map(Arc::new).collect()) };
        self.0.get(&Scope::new([("path", path)]), query.not_before, read).await
    }
}

pub fn earliest(listings: &[Listing], query: &Query) -> Timestamp {
    listings.iter().map(|listing| listing.started_at).min().unwrap_or(query.not_before)
}

/// Each kind, and the group that the controller puts it in unless a Service names another.
pub fn configured(place: Place<'_>) -> [(&'static str, &str); 4] {
    [
        (BALANCERS, place.balancer_group),
        (PUBLIC_IPS, place.group),
        (PRIVATE_LINKS, place.private_link_group),
        (SECURITY_GROUPS, place.security_group_group),
    ]
}

/// The groups that the Service has ever named, or had something in.
fn named(query: &Query) -> Vec<(&'static str, String)> {
    let (record, latest) = (query.record, query.subject.map(claim::service_identity));
    let mut groups = Vec::new();
    for (kind, detail, recorded_kind) in [
        (PUBLIC_IPS, claim::PUBLIC_IP_GROUP, addresses::PUBLIC_IP),
        (PRIVATE_LINKS, claim::PRIVATE_LINK_GROUP, balancers::PRIVATE_LINK),
    ] {
        let asked = record.identities.iter().chain(&latest).filter_map(|identity| identity.get(detail));
        let seen = (record.resources.iter().filter(|sighting| sighting.resource.kind == recorded_kind))
            .filter_map(|sighting| resource::group_of(&sighting.resource.id));
        groups.extend(
            asked
                .chain(seen)
                .filter(|group| resource::is_group_name(group))
                .map(|group| (kind, group.to_owned())),
        );
    }
    groups
}
