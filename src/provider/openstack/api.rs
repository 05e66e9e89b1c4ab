//! Calls to Octavia, Neutron and Magnum, in one project and region.

use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::session::{self, Session};
use crate::{
    domain::Unknown,
    provider::http::{CallKind, Failure, Page, all_pages},
};

/// A service's type in the catalog, and the start of its paths.
pub type Service = (&'static str, &'static [&'static str]);
pub const OCTAVIA: Service = ("load-balancer", &["v2", "lbaas"]);
pub const NEUTRON: Service = ("network", &["v2.0"]);
pub const MAGNUM: Service = ("container-infra", &["v1"]);

#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub session: &'a Session,
    pub project: &'a str,
    pub region: &'a str,
}

pub struct Call<'a> {
    pub method: Method,
    pub service: Service,
    pub path: &'a [&'a str],
    pub query: Vec<(&'a str, &'a str)>,
    pub body: Option<Value>,
    /// Neutron refuses the write if the resource has changed since this revision.
    pub revision: Option<u64>,
}

impl<'a> Call<'a> {
    pub fn new(method: Method, service: Service, path: &'a [&'a str]) -> Self {
        Self { method, service, path, query: Vec::new(), body: None, revision: None }
    }
}

impl Api<'_> {
    pub async fn send(self, call: Call<'_>) -> Result<Value, Failure> {
        let Call { method, service: (service, start), path, query, body, revision } = call;
        let (token, path) = (self.session.token().await?, [start, path].concat());
        // To any other project, Neutron answers as if this one's resources did not exist.
        if token.project != self.project {
            return Err(Unknown::new(format!(
                "the credentials are for project {}, not for {}",
                token.project, self.project
            ))
            .into());
        }
        let base = token.endpoint(service, self.region);
        let base = base.ok_or_else(|| {
            Unknown::new(format!("the catalog has no {service} endpoint in the region {}", self.region))
        })?;
        let (mut url, action) = (session::url(base, &path)?, format!("{method} /{}", path.join("/")));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let kind = if path.last() == Some(&"members") { CallKind::Detail } else { CallKind::of(&method) };
        let mut request = session::json_request(method, url, body.as_ref());
        let headers = [
            ("x-auth-token", Some(token.secret.clone())),
            ("if-match", revision.map(|it| format!("revision_number={it}"))),
        ];
        for (name, value) in headers.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            request.headers_mut().insert(
                name,
                value.parse().map_err(|_| Unknown::new(format!("{action}: bad {name} header")))?,
            );
        }
        let reply = self.session.client().await?.send(&action, kind, async { Ok(request) }).await?;
        if reply.status == StatusCode::UNAUTHORIZED {
            self.session.forget().await;
        }
        let answer: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        if reply.status.is_success() {
            return Ok(answer);
        }
        let detail = ["/faultstring", "/NeutronError/message", "/error/message"]
            .iter()
            .find_map(|at| answer.pointer(at)?.as_str());
        let unknown = reply.refusal(&action, detail.unwrap_or_default(), &[&token.secret]);
        Err(Failure { code: String::new(), status: Some(reply.status), unknown })
    }

    /// The project's items. Octavia's link to the next page drops the filters, and an administrator sees every
    /// project. So only the marker is taken from that link, and each item's project is checked.
    pub async fn list<T: DeserializeOwned>(
        self,
        service: Service,
        path: &[&str],
        fields: &[&str],
    ) -> Result<Vec<T>, Unknown> {
        let key = &path.last().copied().unwrap_or_default().replace('-', "_");
        let action = &format!("GET {}", path.join("/"));
        all_pages(action, |marker| async move {
            let filters = [("project_id", self.project), ("limit", "1000")]
                .into_iter()
                .chain(marker.as_deref().map(|it| ("marker", it)));
            let query = filters.chain(fields.iter().map(|field| ("fields", *field))).collect();
            let answer = self.send(Call { query, ..Call::new(Method::GET, service, path) }).await?;
            page(&answer, key, self.project).map_err(|problem| Unknown::new(format!("{action}: {problem}")))
        })
        .await
    }
}

fn page<T: DeserializeOwned>(answer: &Value, key: &str, project: &str) -> Result<Page<T>, String> {
    let listed = answer[key].as_array().ok_or("the answer has no list")?;
    let mut items = Vec::new();
    for item in listed {
        if item["project_id"].as_str().ok_or("an item has no project")? == project {
            items.push(T::deserialize(item).map_err(|error| format!("an item cannot be read: {error}"))?);
        }
    }
    let mut links = answer[format!("{key}_links")].as_array().into_iter().flatten();
    let marker = |link: &Value| {
        let url = Url::parse(link["href"].as_str()?).ok()?;
        url.query_pairs()
            .find(|(name, value)| name == "marker" && !value.is_empty())
            .map(|(_, value)| value.into_owned())
    };
    let next = links
        .find(|link| link["rel"] == "next")
        .map(|link| marker(link).ok_or("the next page has no marker"));
    Ok(Page { items, next: next.transpose()? })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_page_keeps_only_the_projects_items_and_only_the_marker_of_its_link() {
        let links = json!([{"rel": "previous", "href": "http://a/?marker=0"}, {"rel": "next", "href": "http://elsewhere/?marker=2"}]);
        let answer = json!({"pools": [{"project_id": "own"}, {"project_id": "other"}], "pools_links": links});
        let page = page::<Value>(&answer, "pools", "own").unwrap();
        assert_eq!((page.items.len(), page.next.as_deref()), (1, Some("2")));
    }

    #[test]
    fn an_answer_that_may_be_partial_is_no_page() {
        let unmarked = json!({"pools": [], "pools_links": [{"rel": "next", "href": "http://a/"}]});
        for answer in [json!({"versions": []}), json!({"pools": [{}]}), unmarked] {
            assert!(page::<Value>(&answer, "pools", "own").is_err(), "{answer}");
        }
    }
}
