//! Everything in the project that a load balancer can be made of.

use std::collections::HashMap;

use futures::future::try_join_all;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{
    Place,
    api::Api,
    resource::{
        ADDRESSES, BACKEND_SERVICES, CERTIFICATES, FIREWALLS, FORWARDING_RULES, HEALTH_CHECKS,
        HTTP_HEALTH_CHECKS, HTTP_PROXIES, HTTPS_PROXIES, NEGS, Resource, TARGET_POOLS, URL_MAPS,
        collection_of, name_of, parent_of,
    },
};
use crate::provider::{
    Unknown,
    http::{Page, all_pages},
};

/// Each takes a connection, and two buffers the size of a page.
const CONCURRENT_LISTINGS: usize = 4;

pub struct Inventory {
    /// Sorted by path. A map would take twice the memory.
    resources: Vec<Resource>,
    users: HashMap<String, Vec<String>>,
}

/// The paths to list. Nothing is filtered, since a stranger's resource can be what uses one of ours.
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
        list_all(api, path, None).await
    }))
    .await?;
    let mut all = Vec::with_capacity(lists.iter().map(Vec::len).sum());
    all.extend(lists.into_iter().flatten());
    Ok(Inventory::new(all))
}

pub async fn list_all(api: &Api, path: &str, fields: Option<&str>) -> Result<Vec<Resource>, Unknown> {
    all_pages(path, |token| async move {
        let query = [("pageToken", token.as_deref()), ("fields", fields)];
        let query = Vec::from_iter(query.into_iter().filter_map(|(key, value)| Some((key, value?))));
        read_page(path, &api.get(path, &query).await?)
    })
    .await
}

/// An empty list has no `items`, so only its `kind` tells it from some other answer.
pub fn read_page(path: &str, body: &Value) -> Result<Page<Resource>, Unknown> {
    let unusable = |why: &str| Unknown::new(format!("GET {path}: {why}"));
    if !body["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) {
        return Err(unusable("the answer is not a list"));
    }
    if let Some(scope) = body["unreachables"].get(0) {
        return Err(unusable(&format!("the list is partial, as {scope} is unreachable")));
    }
    let scopes = || body["items"].as_object().into_iter().flat_map(|scopes| scopes.values());
    let mut warnings = scopes().chain([body]).filter_map(|part| part.get("warning"));
    if let Some(warning) = warnings.find(|warning| warning["code"] != "NO_RESULTS_ON_PAGE") {
        return Err(unusable(&format!(
            "the list may be partial: {} {}",
            warning["code"], warning["message"]
        )));
    }
    let lists = match &body["items"] {
        Value::Object(_) => scopes().map(|scope| &scope[name_of(path)]).collect(),
        items => vec![items],
    };
    let mut items = Vec::new();
    for list in lists.into_iter().filter(|list| !list.is_null()) {
        for item in list.as_array().ok_or_else(|| unusable("the answer is not a list"))? {
            items.push(Resource::read(item)?);
        }
    }
    Ok(Page { items, next: body["nextPageToken"].as_str().map(str::to_owned) })
}

impl Inventory {
    pub fn new(resources: impl IntoIterator<Item = Resource>) -> Self {
        let mut resources = Vec::from_iter(resources);
        // Of two that a listing gave for one path, the later one counts.
        resources.reverse();
        resources.sort_by(|left, right| left.path.cmp(&right.path));
        resources.dedup_by(|left, right| left.path == right.path);
        let mut users = HashMap::new();
        let mut note = |used: &String, user: &String| {
            users.entry(used.clone()).or_insert_with(|| Vec::with_capacity(1)).push(user.clone());
        };
        for resource in &resources {
            resource.links.iter().for_each(|link| note(link, &resource.path));
            // A rule that went between two listings must not pass for a stranger who keeps the address.
            let has_gone = |user: &str| {
                (parent_of(user), collection_of(user)) == (parent_of(&resource.path), FORWARDING_RULES)
                    && find(&resources, user).is_none()
            };
            for user in resource.users.iter().filter(|user| !has_gone(user)) {
                note(&resource.path, user);
            }
        }
        Self { resources, users }
    }

    pub fn get(&self, path: &str) -> Option<&Resource> {
        find(&self.resources, path)
    }

    pub fn all(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter()
    }

    /// The resources whose path starts with the prefix.
    pub fn under(&self, prefix: String) -> impl Iterator<Item = &Resource> {
        let first = self.resources.partition_point(|resource| resource.path < prefix);
        self.resources.iter().skip(first).take_while(move |resource| resource.path.starts_with(&prefix))
    }

    pub fn users(&self, path: &str) -> &[String] {
        self.users.get(path).map_or(&[], Vec::as_slice)
    }
}

fn find<'a>(sorted: &'a [Resource], path: &str) -> Option<&'a Resource> {
    sorted.get(sorted.binary_search_by(|resource| resource.path.as_str().cmp(path)).ok()?)
}
