//! A cluster for tests that build the providers and call nothing.

use kube::{Client, Config};

use super::Cluster;
use crate::names;

impl Cluster {
    /// The client's runtime ends here, so a call through it fails before it reaches any socket.
    pub fn offline() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let config = Config::new("http://127.0.0.1".parse().unwrap());
        let server = config.cluster_url.to_string();
        let client = runtime.block_on(async { Client::try_from(config) }).unwrap();
        Self {
            watch_client: client.clone(),
            client,
            server,
            uid: "kube-system-uid".into(),
            install_namespace: names::DEFAULT_NAMESPACE.into(),
        }
    }
}
