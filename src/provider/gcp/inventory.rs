//! Everything in the project that a load balancer can be made of.

use futures::future::try_join_all;
use tokio::sync::Semaphore;

use super::{
    Place,
    api::Api,
    page::{ItemReader, read_page_with},
    resource::{
        ADDRESSES, BACKEND_SERVICES, CERTIFICATES, FIREWALLS, FORWARDING_RULES, HEALTH_CHECKS,
        HTTP_HEALTH_CHECKS, HTTP_PROXIES, HTTPS_PROXIES, INSTANCE_GROUPS, NEGS, Resource, TARGET_POOLS,
        URL_MAPS, collection_of, parent_of,
    },
};
use crate::{domain::Unknown, provider::http::all_pages};

/// Each listing takes a connection, and a buffer the size of a page.
const CONCURRENT_LISTINGS: usize = 4;

type Boxes = Vec<Box<Resource>>;

pub struct Inventory {
    /// Sorted by path. A map would take twice the memory, and so would collecting and sorting them without boxes.
    resources: Boxes,
    /// Sorted by the path that is used.
    links: Vec<Link>,
}

/// Indexes, so that no path is kept twice.
struct Link {
    resource: usize,
    link: usize,
}

/// The paths to list. Nothing is filtered, since someone else's resource may use one of ours.
pub fn listings(place: Place) -> Vec<String> {
    let (global, regional) = (place.global(), place.regional());
    let aggregated =
        [HTTP_PROXIES, HTTPS_PROXIES, URL_MAPS, CERTIFICATES, BACKEND_SERVICES, HEALTH_CHECKS, NEGS];
    let mut paths = Vec::from_iter(aggregated.map(|collection| aggregated_path(place, collection)));
    paths.extend([FORWARDING_RULES, ADDRESSES, HTTP_HEALTH_CHECKS].map(|name| format!("{global}/{name}")));
    paths.extend([FORWARDING_RULES, ADDRESSES, TARGET_POOLS].map(|name| format!("{regional}/{name}")));
    paths.extend(place.firewall_parents().iter().map(|parent| format!("{parent}/{FIREWALLS}")));
    paths
}

pub fn aggregated_path(place: Place, collection: &str) -> String {
    format!("projects/{}/aggregated/{collection}", place.project)
}

pub async fn list(api: &Api, place: Place<'_>) -> Result<Inventory, Unknown> {
    let paths = listings(place);
    let turns = &Semaphore::new(CONCURRENT_LISTINGS);
    let lists = try_join_all(paths.iter().map(|path| async move {
        let _turn = turns.acquire().await;
        list_each(api, path, None, |item| Resource::read(item).map(Box::new)).await
    }))
    .await?;
    Ok(Inventory::of_boxes(lists.into_iter().flatten().collect()))
}

/// No hold depends on instance groups, so they are not in the inventory.
pub async fn instance_groups(api: &Api, place: Place<'_>) -> Result<Vec<Resource>, Unknown> {
    list_all(api, &aggregated_path(place, INSTANCE_GROUPS), None).await
}

pub async fn list_all(api: &Api, path: &str, fields: Option<&str>) -> Result<Vec<Resource>, Unknown> {
    list_each(api, path, fields, Resource::read).await
}

pub async fn list_each<T>(
    api: &Api,
    path: &str,
    fields: Option<&str>,
    read: ItemReader<T>,
) -> Result<Vec<T>, Unknown> {
    all_pages(path, |token| async move {
        let query = [("pageToken", token.as_deref()), ("fields", fields)];
        let query = Vec::from_iter(query.into_iter().filter_map(|(key, value)| Some((key, value?))));
        read_page_with(path, &api.get_unparsed(path, &query).await?, read)
    })
    .await
}

impl Inventory {
    pub fn new(resources: impl IntoIterator<Item = Resource>) -> Self {
        Self::of_boxes(resources.into_iter().map(Box::new).collect())
    }

    fn of_boxes(mut resources: Boxes) -> Self {
        // Of two that a listing gave for one path, the later one counts.
        resources.reverse();
        resources.sort_by(|left, right| left.path.cmp(&right.path));
        resources.dedup_by(|left, right| left.path == right.path);
        let links = resources.iter().enumerate();
        let links =
            links.flat_map(|(resource, user)| (0..user.links.len()).map(move |link| Link { resource, link }));
        let mut links = Vec::from_iter(links);
        links.sort_by_key(|link| link.used(&resources));
        Self { resources, links }
    }

    pub fn get(&self, path: &str) -> Option<&Resource> {
        let index = self.resources.binary_search_by(|resource| resource.path.as_str().cmp(path)).ok()?;
        self.resources.get(index).map(Box::as_ref)
    }

    pub fn all(&self) -> impl Iterator<Item = &Resource> + Clone {
        self.resources.iter().map(Box::as_ref)
    }

    /// The resources whose path starts with the prefix.
    pub fn under(&self, prefix: String) -> impl Iterator<Item = &Resource> {
        let first = self.resources.partition_point(|resource| resource.path < prefix);
        self.resources[first..]
            .iter()
            .map(Box::as_ref)
            .take_while(move |resource| resource.path.starts_with(&prefix))
    }

    /// The paths of the resources that use this one.
    pub fn users(&self, path: &str) -> Vec<&str> {
        let resources = &self.resources;
        let first = self.links.partition_point(|link| link.used(resources) < Some(path));
        let links = self.links.iter().skip(first).take_while(|link| link.used(resources) == Some(path));
        let linking = links.filter_map(|link| resources.get(link.resource)).map(|user| &user.path);
        // A forwarding rule that was deleted between two listings must not count as someone else's use of the address.
        let has_gone = |user: &str| {
            (parent_of(user), collection_of(user)) == (parent_of(path), FORWARDING_RULES)
                && self.get(user).is_none()
        };
        let listed = self.get(path).into_iter().flat_map(|used| &used.users).filter(|user| !has_gone(user));
        linking.chain(listed).map(String::as_str).collect()
    }
}

impl Link {
    fn used<'a>(&self, resources: &'a Boxes) -> Option<&'a str> {
        resources.get(self.resource)?.links.get(self.link).map(String::as_str)
    }
}
