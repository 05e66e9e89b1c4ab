//! The webhook configuration's `caBundle`, and its URL when cloudhold runs outside the cluster.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{MutatingWebhookConfiguration, WebhookClientConfig},
};
use kube::Api;
use tokio::time::Instant;
use tracing::info;

use super::material::Certificate;
use crate::{
    admission,
    cluster::{Cluster, has_status, writes::post_params},
    names,
};

pub struct Publisher {
    api: Api<MutatingWebhookConfiguration>,
    base_url: Option<String>,
    last_seen: Option<(Vec<Certificate>, Instant)>,
}

pub struct Published {
    configuration: MutatingWebhookConfiguration,
    pub trusted: Vec<Certificate>,
    pub unchanged_for: Duration,
}

/// The CAs that every webhook of the configuration trusts.
pub fn trusted_by(configuration: &MutatingWebhookConfiguration) -> Vec<Certificate> {
    let bundle = |client: &WebhookClientConfig| {
        client.ca_bundle.iter().flat_map(|pem| Certificate::all_in(&pem.0)).collect()
    };
    let bundles = configuration.webhooks.iter().flatten().map(|webhook| bundle(&webhook.client_config));
    let common =
        |all: Vec<_>, one: Vec<_>| all.into_iter().filter(|authority| one.contains(authority)).collect();
    bundles.reduce(common).unwrap_or_default()
}

impl Publisher {
    pub fn new(cluster: &Cluster, base_url: Option<&reqwest::Url>) -> Self {
        let base_url = base_url.map(|url| url.as_str().trim_end_matches('/').to_owned());
        Self { api: cluster.all(), base_url, last_seen: None }
    }

    pub async fn read(&mut self) -> Result<Published> {
        let configuration =
            self.api.get(names::APP).await.context("cannot read the webhook configuration")?;
        let trusted = trusted_by(&configuration);
        let unchanged = self.last_seen.take().filter(|(seen, _)| *seen == trusted);
        let (_, since) =
            self.last_seen.insert(unchanged.unwrap_or_else(|| (trusted.clone(), Instant::now())));
        Ok(Published { configuration, trusted, unchanged_for: since.elapsed() })
    }

    /// Writes only what differs.
    pub async fn publish(&self, published: Published, trusted: &[Certificate]) -> Result<()> {
        let mut wanted = published.configuration.clone();
        for client in wanted.webhooks.iter_mut().flatten().map(|webhook| &mut webhook.client_config) {
            if published.trusted != trusted {
                client.ca_bundle = Some(ByteString(Certificate::bundle(trusted)));
            }
            if let Some(base_url) = &self.base_url {
                (client.url, client.service) = (Some(format!("{base_url}{}", admission::PATH)), None);
            }
        }
        if wanted != published.configuration {
            match self.api.replace(names::APP, &post_params(), &wanted).await {
                // Another replica was first.
                Err(error) if has_status(&error, 409) => {}
                other => {
                    other.context("cannot write the webhook configuration")?;
                    info!("updated the webhook configuration");
                }
            }
        }
        Ok(())
    }
}
