//! The Kubernetes side: a connection, uncached reads, careful writes and a watched view.

mod classes;
pub mod denials;
mod footprints;
mod gateways;
mod kubeconfig;
mod lean;
pub mod lease;
mod load;
pub mod namespaces;
pub mod plain_objects;
pub mod readiness;
mod reads;
pub mod storage;
pub mod teardown_policy;
mod view;
mod watch;
pub mod writes;

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{authentication::v1::SelfSubjectReview, core::v1::Namespace},
};
use kube::{
    Api, Client, Resource,
    api::{DynamicObject, PostParams},
    client::{ClientBuilder, retry::RetryPolicy},
};
pub use kubeconfig::{ClusterChoice, Probe};
use tower::{buffer::BufferLayer, retry::RetryLayer};

pub use load::{
    Loaded, load, load_despite_failures, load_named, load_namespaces, load_objects_despite_failures, load_one,
};
pub use view::View;
pub use watch::{Change, watch, watch_deployments, watch_gateway_classes};

use crate::domain::{Kind, kinds::ingress::ParametersKind};

const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// For an API server that answers 429, 503 or 504. Its `Retry-After` counts if that is longer.
const RETRIES: u32 = 5;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
const QUEUED_CALLS: usize = 256;

#[derive(Clone)]
pub struct Cluster {
    /// Every call through this client has a deadline.
    pub client: Client,
    watch_client: Client,
    /// The UID of kube-system.
    pub uid: String,
    /// The API server's URL.
    pub server: String,
    /// The kubeconfig's name for the cluster. The clouds' own tools put its place there.
    pub name: Option<String>,
    pub install_namespace: String,
    /// The kinds of IngressClass parameters to read, as the providers name them.
    class_parameters: Vec<ParametersKind>,
}

impl Cluster {
    pub async fn connect(choice: &ClusterChoice, class_parameters: Vec<ParametersKind>) -> Result<Self> {
        let mut config = choice.config().await?;
        let server = config.cluster_url.clone();
        // kube's own retries would wait for minutes on an optional API that is down.
        config.default_retry = false;
        config.connect_timeout = Some(CALL_TIMEOUT);
        let watch_client = Client::try_from(config.clone())?;
        config.read_timeout = Some(CALL_TIMEOUT);
        config.reset_reader_on_write = true;
        let retries = RetryPolicy::new(FIRST_RETRY, LONGEST_RETRY, RETRIES, true)?;
        let client = (ClientBuilder::try_from(config)?.with_layer(&BufferLayer::new(QUEUED_CALLS)))
            .with_layer(&RetryLayer::new(retries))
            .build();
        let kube_system = Api::<Namespace>::all(client.clone()).get("kube-system").await;
        let uid = kube_system.with_context(|| format!("cannot read the cluster at {server}"))?.metadata.uid;
        Ok(Self {
            client,
            watch_client,
            uid: uid.context("kube-system has no UID")?,
            server: server.to_string(),
            name: choice.cluster_name(),
            install_namespace: choice.install_namespace.clone(),
            class_parameters,
        })
    }

    /// For tests, whose API server is a function and not a socket.
    #[cfg(test)]
    pub fn through(client: Client, uid: &str) -> Self {
        Self {
            watch_client: client.clone(),
            client,
            uid: uid.into(),
            server: "https://api.example.com".into(),
            name: None,
            install_namespace: crate::domain::names::DEFAULT_NAMESPACE.into(),
            class_parameters: Vec::new(),
        }
    }

    /// Whether this is the API server's host name or address. It may be given as a URL.
    pub fn is_served_at(&self, address: &str) -> bool {
        let host_of = |url: &str| {
            Some(url.parse::<axum::http::Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned())
        };
        let other = if address.contains("://") { host_of(address) } else { Some(address.to_owned()) };
        host_of(&self.server).zip(other).is_some_and(|(own, other)| own.eq_ignore_ascii_case(&other))
    }

    pub fn all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    /// Objects in cloudhold's own namespace.
    pub fn own<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.install_namespace)
    }

    pub fn objects(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        if kind.info().is_cluster_scoped {
            Api::all_with(self.client.clone(), &kind.api_resource())
        } else {
            Api::namespaced_with(self.client.clone(), namespace, &kind.api_resource())
        }
    }

    pub async fn username(&self) -> Result<String> {
        let review = self.all().create(&PostParams::default(), &SelfSubjectReview::default()).await;
        let status = review.context("cannot ask the API server who we are")?.status;
        status.and_then(|status| status.user_info?.username).context("the API server did not say who we are")
    }
}

pub fn has_status(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

#[derive(Debug, thiserror::Error)]
#[error("the cluster has changed since it was last seen")]
pub struct StaleView;

/// Whether someone else wrote first, so that the caller should read again and retry.
pub fn is_conflict(error: &anyhow::Error) -> bool {
    error.is::<StaleView>() || error.downcast_ref().is_some_and(|error| has_status(error, 409))
}

/// Treats a denied read like a missing object. Use it for objects that an older install file neither creates
/// nor grants the right to read.
pub fn unless_out_of_reach<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(error) if has_status(&error, 403) => Ok(None),
        other => unless_missing(other),
    }
}

pub fn unless_missing<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(error) if has_status(&error, 404) => Ok(None),
        other => other.map(Some),
    }
}
