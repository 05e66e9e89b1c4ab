//! A token from Keystone, and the endpoints that come with it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use reqwest::{Method, Request, Url, header};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use super::{NAME, config::Config};
use crate::{
    domain::{TimeMath, Unknown},
    provider::{
        Environment,
        http::{CallKind, CloudClient},
    },
};

const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(120);
/// Four listings, so that a deletion straight after another does not wait.
const BURST: u32 = 24;

pub struct Session {
    environment: Environment,
    client: OnceCell<CloudClient>,
    token: Mutex<Option<Arc<Token>>>,
}

/// It has no `Debug`, as it holds a secret.
pub struct Token {
    pub secret: String,
    pub project: String,
    /// The region that the credentials name.
    pub region: Option<String>,
    expires_at: jiff::Timestamp,
    /// Each service's type, region and URL, for the interface that the credentials name.
    endpoints: Vec<(String, String, String)>,
}

#[derive(Deserialize)]
struct Issued {
    project: Option<Project>,
    expires_at: jiff::Timestamp,
    #[serde(default)]
    catalog: Vec<Service>,
}

#[derive(Deserialize)]
struct Project {
    id: String,
}

#[derive(Deserialize)]
struct Service {
    r#type: String,
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize)]
struct Endpoint {
    interface: String,
    region_id: Option<String>,
    url: String,
}

impl Session {
    pub fn new(environment: &Environment) -> Self {
        Self { environment: environment.clone(), client: OnceCell::new(), token: Mutex::default() }
    }

    pub async fn client(&self) -> Result<&CloudClient, Unknown> {
        let build = || async {
            let tls = Config::load(&self.environment.variables)?.tls()?;
            Ok(CloudClient::with_tls(NAME, &self.environment, &tls).with_burst(BURST))
        };
        self.client.get_or_try_init(build).await
    }

    pub async fn token(&self) -> Result<Arc<Token>, Unknown> {
        let mut cached = self.token.lock().await;
        let is_good =
            |token: &&Arc<Token>| self.environment.clock.now().plus(RENEW_BEFORE_EXPIRY) < token.expires_at;
        match cached.as_ref().filter(is_good) {
            Some(token) => Ok(token.clone()),
            None => Ok(cached.insert(Arc::new(Box::pin(self.sign_in()).await?)).clone()),
        }
    }

    /// The next call reads the files again, which may hold a new credential by then.
    pub async fn forget(&self) {
        self.token.lock().await.take();
    }

    async fn sign_in(&self) -> Result<Token, Unknown> {
        const ACTION: &str = "signing in to Keystone";
        let config = Config::load(&self.environment.variables)?;
        let base = config.get("auth_url").ok_or_else(|| {
            Unknown::new(format!(
                "no OpenStack credentials; set OS_CLOUD, OS_AUTH_URL or {}",
                super::config::CLOUD_CONF_VARIABLE
            ))
        })?;
        let request =
            json_request(Method::POST, url(base, &["v3", "auth", "tokens"])?, Some(&config.token_request()?));
        let reply = self.client().await?.send(ACTION, CallKind::Read, async { Ok(request) }).await?;
        let secret = reply.header("x-subject-token").to_owned();
        let answer = reply.into_json(ACTION, "/error", &config.secrets())?;
        let issued = Issued::deserialize(&answer["token"])
            .map_err(|_| Unknown::new(format!("{ACTION}: the answer has no token")))?;
        let project = issued.project.ok_or_else(|| Unknown::new("the OpenStack token is for no project"))?;
        let interface = config.get("interface").unwrap_or("public").trim_end_matches("URL");
        let endpoints = issued.catalog.into_iter().flat_map(|Service { r#type, endpoints }| {
            let chosen = endpoints.into_iter().filter(|it| it.interface == interface);
            chosen.map(move |it| (r#type.clone(), it.region_id.unwrap_or_default(), it.url))
        });
        Ok(Token {
            secret,
            project: project.id,
            region: config.get("region_name").map(str::to_owned),
            expires_at: issued.expires_at,
            endpoints: endpoints.collect(),
        })
    }
}

impl Token {
    pub fn endpoint(&self, service: &str, region: &str) -> Option<&str> {
        self.endpoints
            .iter()
            .find(|(kind, its, _)| kind == service && its == region)
            .map(|(.., url)| url.as_str())
    }

    pub fn regions(&self, service: &str) -> BTreeSet<&str> {
        self.endpoints
            .iter()
            .filter(|(kind, ..)| kind == service)
            .map(|(_, region, _)| region.as_str())
            .collect()
    }
}

/// `path` starts with the API's version, which `base` may end with too. Each segment is escaped.
pub fn url(base: &str, path: &[&str]) -> Result<Url, Unknown> {
    let base = base.trim_end_matches('/');
    let base =
        ["/v1", "/v2", "/v2.0", "/v3"].iter().find_map(|version| base.strip_suffix(version)).unwrap_or(base);
    let not_a_url = || Unknown::new(format!("{base:?} is not a URL"));
    let mut url = Url::parse(base).map_err(|_| not_a_url())?;
    url.path_segments_mut().map_err(|()| not_a_url())?.pop_if_empty().extend(path);
    Ok(url)
}

pub fn json_request(method: Method, url: Url, body: Option<&Value>) -> Request {
    let mut request = Request::new(method, url);
    for name in [header::ACCEPT].into_iter().chain(body.map(|_| header::CONTENT_TYPE)) {
        request.headers_mut().insert(name, header::HeaderValue::from_static("application/json"));
    }
    *request.body_mut() = body.map(|body| body.to_string().into());
    request
}
