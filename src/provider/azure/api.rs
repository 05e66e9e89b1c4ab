//! Calls to Azure Resource Manager.

use reqwest::{Method, Request, Url, header};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{
    credentials::Session,
    resource::{Resource, api_of, kind_of},
};
use crate::{
    domain::Unknown,
    provider::{
        Environment,
        http::{CallKind, CloudClient, Failure, Page, all_pages},
    },
};

pub struct Api {
    environment: Environment,
    client: CloudClient,
    session: OnceCell<Session>,
}

impl Api {
    pub fn new(environment: &Environment) -> Self {
        Self {
            environment: environment.clone(),
            client: CloudClient::new(super::NAME, environment),
            session: OnceCell::new(),
        }
    }

    async fn session(&self) -> Result<&Session, Unknown> {
        self.session.get_or_try_init(|| async { Session::new(&self.environment) }).await
    }

    async fn url(&self, path: &str) -> Result<Url, Unknown> {
        let mut url = self.session().await?.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().extend(path.split('/').skip(1));
        }
        url.query_pairs_mut().clear().append_pair("api-version", api_of(kind_of(path)).1);
        Ok(url)
    }

    /// A resource, or the first page of a listing.
    pub async fn get(&self, path: &str) -> Result<Value, Failure> {
        self.call(Method::GET, path, self.url(path).await?, None, None).await
    }

    /// `None` only if Azure says that it does not exist.
    pub async fn resource(&self, id: &str) -> Result<Option<Value>, Failure> {
        match self.get(id).await {
            Ok(resource) => checked(resource, id).map(Some).map_err(Failure::unusable),
            // Other 404s, such as `SubscriptionNotFound`, may only mean that the caller cannot see it.
            Err(failure) if failure.is_among(&["ResourceNotFound", "ResourceGroupNotFound"]) => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// One group's resources of a kind. A whole subscription's listing silently omits what is denied.
    pub async fn list(&self, path: &str) -> Result<Vec<Value>, Unknown> {
        Ok(self.try_list(path).await?)
    }

    pub async fn try_list(&self, path: &str) -> Result<Vec<Value>, Failure> {
        all_pages(&action(&Method::GET, path), |link| self.page(path, link)).await
    }

    async fn page(&self, path: &str, link: Option<String>) -> Result<Page<Value>, Failure> {
        let malformed =
            |what| Failure::unusable(Unknown::new(format!("{}: {what}", action(&Method::GET, path))));
        let first = self.url(path).await?;
        let url = match &link {
            None => first,
            Some(link) => (Url::parse(link).ok().filter(|url| url.origin() == first.origin()))
                .ok_or_else(|| malformed("the next page is on another host"))?,
        };
        let mut page = match self.call(Method::GET, path, url, None, None).await {
            Err(failure) if failure.code == "ResourceGroupNotFound" && link.is_none() => {
                return Ok(Page { items: Vec::new(), next: None });
            }
            page => page?,
        };
        let Some(Value::Array(items)) = page.get_mut("value").map(Value::take) else {
            return Err(malformed("the answer has no list"));
        };
        let items = items
            .into_iter()
            .map(|item| checked(item, path))
            .collect::<Result<_, _>>()
            .map_err(Failure::unusable)?;
        Ok(Page { items, next: page["nextLink"].as_str().map(str::to_owned) })
    }

    /// Replaces the resource, or with no body deletes it, unless it has changed since `etag`.
    pub async fn write(&self, id: &str, etag: &str, body: Option<&Value>) -> Result<(), Failure> {
        let method = if body.is_some() { Method::PUT } else { Method::DELETE };
        self.call(method, id, self.url(id).await?, Some(etag), body).await.map(drop)
    }

    /// For a resource that has no ETag.
    pub async fn delete(&self, id: &str) -> Result<(), Failure> {
        self.call(Method::DELETE, id, self.url(id).await?, None, None).await.map(drop)
    }

    async fn call(
        &self,
        method: Method,
        path: &str,
        url: Url,
        etag: Option<&str>,
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        let (action, session) = (action(&method, path), self.session().await?);
        let (kind, mut token) = (CallKind::of(&method), String::new());
        let request = async {
            token = session.token().await?;
            let mut request = Request::new(method, url);
            let headers = [
                (header::AUTHORIZATION, Some(format!("Bearer {token}"))),
                (header::IF_MATCH, etag.map(str::to_owned)),
                (header::CONTENT_TYPE, body.map(|_| "application/json".to_owned())),
            ];
            for (name, value) in headers.into_iter().filter_map(|(name, value)| Some((name, value?))) {
                let value =
                    value.parse().map_err(|_| Unknown::new(format!("{action}: bad {name} header")))?;
                request.headers_mut().insert(name, value);
            }
            *request.body_mut() = body.map(|body| body.to_string().into());
            Ok(request)
        };
        self.client.send(&action, kind, request).await?.into_json(&action, "/error", &[&token])
    }
}

/// Rejects an answer with no properties, which would otherwise look like a resource with no children.
fn checked(resource: Value, path: &str) -> Result<Value, Unknown> {
    if resource.id().is_empty() || resource.name().is_empty() || !resource["properties"].is_object() {
        return Err(Unknown::new(format!("{}: the answer is not a resource", action(&Method::GET, path))));
    }
    Ok(resource)
}

/// The permission that a call needs, and where.
pub fn action(method: &Method, path: &str) -> String {
    let verb = match *method {
        Method::GET => "read",
        Method::DELETE => "delete",
        _ => "write",
    };
    let (kind, mut segments) = (kind_of(path), path.split('/'));
    let subscription = segments.nth(2).unwrap_or_default();
    let group = segments.nth(1).filter(|_| !path.contains(&format!("/{subscription}/providers/")));
    format!("{}/{kind}/{verb} in {}", api_of(kind).0, group.unwrap_or(subscription))
}
