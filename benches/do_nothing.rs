//! The floor for a webhook's cost: axum over rustls, which reads the body and sends a fixed answer.
//!
//! Usage: `do-nothing ADDRESS CERTIFICATE KEY`

use std::sync::Arc;

use anyhow::{Result, bail};
use axum::{Router, body::Bytes, http::header, routing::post};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

const ANSWER: &str =
    r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"allowed":true}}"#;

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [address, certificate, key] = &arguments[..] else {
        bail!("usage: do-nothing ADDRESS CERTIFICATE KEY")
    };
    let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(certificate)?],
            PrivateKeyDer::from_pem_file(key)?,
        )?;
    let tls = TlsAcceptor::from(Arc::new(config));
    let answer = async |_: Bytes| ([(header::CONTENT_TYPE, "application/json")], ANSWER);
    let service = TowerToHyperService::new(Router::new().route("/mutate", post(answer)).with_state(()));
    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let (tls, service) = (tls.clone(), service.clone());
        tokio::spawn(async move {
            let stream = TokioIo::new(tls.accept(stream).await?);
            anyhow::Ok(http1::Builder::new().serve_connection(stream, service).await?)
        });
    }
}
