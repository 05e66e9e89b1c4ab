//! Which cluster to talk to, found as kubectl finds it.

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use kube::{
    Config,
    client::AuthError,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::{Cluster, denials::is_optional_right_missing};
use crate::domain::{Kind, Makes, Subject, text};

/// A server that is gone may leave a connection hanging.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct ClusterChoice {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub install_namespace: String,
}

/// Whether a cluster that should be gone still has an API server.
pub enum Probe {
    /// The API server answers. The text is the evidence.
    Answers(String),
    /// The kubeconfig has no context for the cluster, nothing answers at its address, or another cluster answers there.
    Silent,
    /// The kubeconfig has a context for the cluster, but that cannot be used.
    Failed(anyhow::Error),
}

impl ClusterChoice {
    /// Tries each context that the kubeconfig has for `server`, until one gives a clear result. `uid` is the
    /// UID of the cluster's kube-system namespace.
    pub async fn probe(&self, server: &str, uid: &str) -> Probe {
        let choices = match self.for_server(server) {
            Ok(choices) => choices,
            Err(error) => return Probe::Failed(error),
        };
        let mut outcome = Probe::Silent;
        for choice in choices {
            let error = match tokio::time::timeout(PROBE_TIMEOUT, Cluster::connect(&choice, Vec::new())).await
            {
                Ok(Ok(cluster)) if cluster.uid == uid => {
                    return Probe::Answers("its API server answers".into());
                }
                Ok(Ok(_)) | Err(_) => return Probe::Silent,
                Ok(Err(error)) => error,
            };
            match error.downcast_ref() {
                // Even an API error identifies the cluster, because no other has a certificate from the
                // kubeconfig's CA.
                Some(kube::Error::Api(_)) => {
                    return Probe::Answers(format!("its API server answers ({})", text::causes(&*error)));
                }
                Some(error) if is_silence(error) => return Probe::Silent,
                _ => outcome = Probe::Failed(error),
            }
        }
        outcome
    }

    /// The Services, Ingresses and Gateways of the chosen context. There are none if no cluster is configured, or none answers.
    pub async fn balancer_objects(&self) -> Result<Vec<Subject>> {
        let cluster = match tokio::time::timeout(PROBE_TIMEOUT, Cluster::connect(self, Vec::new())).await {
            Ok(Ok(cluster)) => cluster,
            Ok(Err(error)) if error.downcast_ref().is_some_and(|error| !is_silence(error)) => {
                return Err(error);
            }
            Ok(Err(_)) | Err(_) => return Ok(Vec::new()),
        };
        let mut all = Vec::new();
        for kind in Kind::all_that_make(Makes::LoadBalancer) {
            match cluster.subjects(kind).await {
                Err(error) if is_optional_right_missing(kind, &error) => {}
                listed => all.extend(listed?),
            }
        }
        Ok(all)
    }

    fn for_server(&self, server: &str) -> Result<Vec<Self>> {
        let config = self.read_kubeconfig()?;
        let is_there = |name: &String| {
            let clusters = config.clusters.iter().filter(|cluster| cluster.name == *name);
            let mut urls = clusters.filter_map(|cluster| cluster.cluster.as_ref()?.server.as_deref());
            urls.any(|url| url.trim_end_matches('/') == server.trim_end_matches('/'))
        };
        let contexts =
            config.contexts.iter().filter(|it| it.context.as_ref().is_some_and(|it| is_there(&it.cluster)));
        Ok(contexts.map(|named| Self { context: Some(named.name.clone()), ..self.clone() }).collect())
    }

    pub(super) fn cluster_name(&self) -> Option<String> {
        let config = self.read_kubeconfig().ok()?;
        let chosen = self.context.as_ref().or(config.current_context.as_ref())?;
        Some(config.contexts.iter().find(|named| named.name == *chosen)?.context.as_ref()?.cluster.clone())
    }

    pub(super) async fn config(&self) -> Result<Config> {
        let kubeconfig = self.read_kubeconfig()?;
        let source = match (&self.kubeconfig, &self.context, &kubeconfig.current_context) {
            (Some(path), ..) => format!("--kubeconfig {}", path.display()),
            (_, Some(name), _) => format!("--context {name}"),
            (.., Some(name)) => format!("the current context, {name}"),
            _ => {
                return Config::infer()
                    .await
                    .context("no cluster is configured; set KUBECONFIG or --kubeconfig");
            }
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(kubeconfig, &options)
            .await
            .with_context(|| format!("cannot use {source}"))
    }

    /// Unlike kube's own reader, it passes over a missing file in KUBECONFIG.
    fn read_kubeconfig(&self) -> Result<Kubeconfig> {
        if let Some(path) = &self.kubeconfig {
            return read(path).with_context(|| format!("cannot use --kubeconfig {}", path.display()));
        }
        let paths = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => Vec::from_iter(env::split_paths(&list)),
            // A pod's user may have no right to look into the home directory.
            None => Vec::from_iter(
                env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists()),
            ),
        };
        let mut present = paths.iter().filter(|path| !matches!(path.try_exists(), Ok(false)));
        present.try_fold(Kubeconfig::default(), |merged, path| Ok(merged.merge(read(path)?)?))
    }
}

/// Whether nothing answered, as opposed to a refusal or a credential that cannot be had.
fn is_silence(error: &kube::Error) -> bool {
    matches!(error, kube::Error::HyperError(_))
        || matches!(error, kube::Error::Service(cause) if !cause.is::<AuthError>())
}

/// The parser's own message quotes the lines around the fault, which can hold a token.
fn read(path: &Path) -> Result<Kubeconfig> {
    Kubeconfig::read_from(path).map_err(|error| match error {
        KubeconfigError::Parse(error) => {
            let line = error.location().map(|at| format!(" (line {})", at.line())).unwrap_or_default();
            anyhow!("{} is not a valid kubeconfig{line}", path.display())
        }
        other => other.into(),
    })
}
