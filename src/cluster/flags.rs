//! Which cluster to talk to, found as kubectl finds it.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use crate::{names, settings};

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
    pub(super) install_namespace: String,
}

impl ClusterFlags {
    pub fn names_a_context(&self) -> bool {
        self.context.as_ref().is_some_and(|name| !name.is_empty())
    }

    /// These flags with each context that the kubeconfig has for that server.
    pub fn for_server(&self, server: &str) -> Result<Vec<Self>> {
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
