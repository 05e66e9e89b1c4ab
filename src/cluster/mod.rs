//! The Kubernetes side: a connection, uncached reads, careful writes and a watched view.

mod churn;
mod gateways;
pub mod installed;
mod lean;
pub mod lease;
pub mod namespaces;
#[cfg(test)]
mod offline;
mod reads;
mod view;
mod watch;
pub mod writes;

use std::{io::ErrorKind, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{authentication::v1::SelfSubjectReview, core::v1::Namespace},
};
use kube::{
    Api, Client, Config, Resource,
    api::{DynamicObject, PostParams},
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
pub use reads::Node;
pub use view::{Tracked, View};
pub use watch::{Change, load, load_objects, watch, watch_deployments};

use crate::{kinds::Kind, names, settings};

const CALL_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The kubeconfig file [default: as for kubectl, then the pod's ServiceAccount]
    #[arg(long, global = true, env = "CLOUDHOLD_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, env = "CLOUDHOLD_CONTEXT", value_name = "NAME")]
    context: Option<String>,

    /// The namespace that cloudhold is installed in
    #[arg(long, global = true, env = "CLOUDHOLD_INSTALL_NAMESPACE", value_name = "NAME")]
    #[arg(default_value = names::DEFAULT_NAMESPACE, value_parser = settings::word)]
    install_namespace: String,
}

impl ClusterFlags {
    pub fn names_a_context(&self) -> bool {
        self.context.as_ref().is_some_and(|name| !name.is_empty())
    }

    /// These flags with each context that the kubeconfig has for that server. No kubeconfig has none.
    pub fn for_server(&self, server: &str) -> Result<Vec<Self>, KubeconfigError> {
        let config = match self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Err(KubeconfigError::FindPath) => Kubeconfig::default(),
            Err(KubeconfigError::ReadConfig(error, _)) if error.kind() == ErrorKind::NotFound => {
                Kubeconfig::default()
            }
            read => read?,
        };
        let is_there = |name: &String| {
            let clusters = config.clusters.iter().filter(|cluster| cluster.name == *name);
            let mut urls = clusters.filter_map(|cluster| cluster.cluster.as_ref()?.server.as_deref());
            urls.any(|url| url.trim_end_matches('/') == server.trim_end_matches('/'))
        };
        let contexts =
            config.contexts.iter().filter(|it| it.context.as_ref().is_some_and(|it| is_there(&it.cluster)));
        Ok(contexts.map(|named| Self { context: Some(named.name.clone()), ..self.clone() }).collect())
    }
}

#[derive(Clone)]
pub struct Cluster {
    /// Every call through this one has a deadline.
    pub client: Client,
    watch_client: Client,
    /// The UID of kube-system.
    pub uid: String,
    /// The API server's URL.
    pub server: String,
    pub install_namespace: String,
}

impl Cluster {
    pub async fn connect(flags: &ClusterFlags) -> Result<Self> {
        let mut config = load_config(flags).await?;
        let server = config.cluster_url.clone();
        // Retries belong to the callers, who know what is still worth doing.
        config.default_retry = false;
        config.connect_timeout = Some(CALL_TIMEOUT);
        let watch_client = Client::try_from(config.clone())?;
        config.read_timeout = Some(CALL_TIMEOUT);
        config.reset_reader_on_write = true;
        let client = Client::try_from(config)?;
        let kube_system = Api::<Namespace>::all(client.clone()).get("kube-system").await;
        let uid = kube_system.with_context(|| format!("cannot read the cluster at {server}"))?.metadata.uid;
        Ok(Self {
            client,
            watch_client,
            uid: uid.context("kube-system has no UID")?,
            server: server.to_string(),
            install_namespace: flags.install_namespace.clone(),
        })
    }

    pub fn all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    /// Objects in cloudhold's own namespace.
    pub fn own<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.install_namespace)
    }

    pub fn objects(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &kind.api_resource())
    }

    pub async fn username(&self) -> Result<String> {
        let review = self.all().create(&PostParams::default(), &SelfSubjectReview::default()).await;
        let status = review.context("cannot ask the API server who we are")?.status;
        status.and_then(|status| status.user_info?.username).context("the API server did not say who we are")
    }
}

async fn load_config(flags: &ClusterFlags) -> Result<Config> {
    let options = KubeConfigOptions { context: flags.context.clone(), ..KubeConfigOptions::default() };
    match (&flags.kubeconfig, &flags.context) {
        (Some(path), _) => {
            let read = async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
            read.await.with_context(|| format!("cannot use --kubeconfig {}", path.display()))
        }
        (None, Some(name)) => {
            Config::from_kubeconfig(&options).await.with_context(|| format!("cannot use --context {name}"))
        }
        (None, None) => {
            Config::infer().await.context("no cluster is configured; set KUBECONFIG or --kubeconfig")
        }
    }
}

pub fn has_status(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

#[derive(Debug, thiserror::Error)]
#[error("the cluster has changed since it was last seen")]
pub struct StaleView;

/// Whether someone else wrote first, so that the cure is to read again.
pub fn is_conflict(error: &anyhow::Error) -> bool {
    error.is::<StaleView>() || error.downcast_ref().is_some_and(|error| has_status(error, 409))
}

/// For what an earlier install file neither makes nor grants.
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
