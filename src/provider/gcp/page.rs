//! One page of a Compute listing, plain or aggregated.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::resource::{Resource, name_of};
use crate::{domain::Unknown, provider::http::Page};

/// The items stay raw JSON until each is read, because a page that is parsed whole takes many times its size.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawPage<'a> {
    kind: String,
    unreachables: Option<Vec<Value>>,
    warning: Option<Value>,
    #[serde(borrow)]
    items: Option<&'a RawValue>,
    next_page_token: Option<String>,
}

/// For each region or zone: its list, a warning, or both.
type Scopes<'a> = BTreeMap<String, BTreeMap<String, &'a RawValue>>;

pub type ItemReader<T> = fn(&Value) -> Result<T, Unknown>;

pub fn read_page(path: &str, body: &[u8]) -> Result<Page<Resource>, Unknown> {
    read_page_with(path, body, Resource::read)
}

/// An empty list has no `items`, so only its `kind` tells it from some other answer.
pub fn read_page_with<T>(path: &str, body: &[u8], read: ItemReader<T>) -> Result<Page<T>, Unknown> {
    let unusable = |why: &str| Unknown::new(format!("GET {path}: {why}"));
    let malformed = |error| unusable(&format!("the answer is not a list: {error}"));
    let listing: RawPage = serde_json::from_slice(body).map_err(malformed)?;
    if !listing.kind.ends_with("List") {
        return Err(unusable("the answer is not a list"));
    }
    if let Some(scope) = listing.unreachables.iter().flatten().next() {
        return Err(unusable(&format!("the list is partial, as {scope} is unreachable")));
    }
    let (mut warnings, mut lists) = (Vec::from_iter(listing.warning), Vec::new());
    match listing.items {
        Some(scopes) if scopes.get().starts_with('{') => {
            for scope in serde_json::from_str::<Scopes>(scopes.get()).map_err(malformed)?.values() {
                if let Some(warning) = scope.get("warning") {
                    warnings.push(serde_json::from_str(warning.get()).map_err(malformed)?);
                }
                lists.extend(scope.get(name_of(path)).copied());
            }
        }
        list => lists.extend(list),
    }
    if let Some(warning) = warnings.iter().find(|warning| warning["code"] != "NO_RESULTS_ON_PAGE") {
        return Err(unusable(&format!(
            "the list may be partial: {} {}",
            warning["code"], warning["message"]
        )));
    }
    let mut items = Vec::new();
    for list in lists {
        for item in serde_json::from_str::<Vec<&RawValue>>(list.get()).map_err(malformed)? {
            items.push(read(&serde_json::from_str(item.get()).map_err(malformed)?)?);
        }
    }
    Ok(Page { items, next: listing.next_page_token })
}
