use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{Exit, Usage};
use crate::{
    admission::{
        self, Webhook,
        refusal::{RefusalFlags, Refusals},
        releases,
    },
    certs::{self, CertificateFlags, Served},
    cluster::{self, Cluster, ClusterFlags, lease::Election},
    context::{Behaviour, Context},
    guard::{self, preflight},
    logging::LogFlags,
    readiness::Readiness,
    server::{self, Listen},
    settings::Settings,
    text,
};

/// The API servers keep calling a pod until they have seen it leave the Service's endpoints.
const LAME_DUCK: Duration = Duration::from_secs(5);
const RESIGN_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub struct Flags {
    #[command(flatten)]
    behaviour: Behaviour,

    /// The webhook's port, or address and port
    #[arg(long, env = "CLOUDHOLD_LISTEN", value_name = "ADDRESS", default_value = "10250", value_parser = Listen::parse)]
    listen: Listen,

    /// The port, or address and port, of /healthz, /readyz and /metrics
    #[arg(long, env = "CLOUDHOLD_ADMIN_LISTEN", value_name = "ADDRESS", default_value = "8080", value_parser = Listen::parse)]
    admin_listen: Listen,

    #[command(flatten)]
    certificates: CertificateFlags,

    #[command(flatten)]
    refusals: RefusalFlags,

    #[command(flatten)]
    log: LogFlags,

    #[command(flatten)]
    settings: Settings,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<Exit> {
    if flags.behaviour.repair && flags.behaviour.dry_run {
        bail!(Usage("--repair and --dry-run cannot both be on".into()));
    }
    flags.certificates.check().map_err(|error| Usage(text::causes(&*error)))?;
    flags.log.install();
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let webhook_listener = flags.listen.bind("--listen").await?;
    let admin_listener = flags.admin_listen.bind("--admin-listen").await?;
    let context = Arc::new(Context::new(Cluster::connect(cluster).await?, flags.settings, flags.behaviour));
    let username = context.cluster.username().await?;
    preflight::resume(&context).await?;
    let (webhook_address, admin_address) = (webhook_listener.local_addr()?, admin_listener.local_addr()?);
    info!(version = env!("CARGO_PKG_VERSION"), webhook = %webhook_address, admin = %admin_address, "starting");

    let (readiness, served, stop) =
        (Readiness::default(), Arc::new(Served::default()), CancellationToken::new());
    let (releases, release_recorder) = releases::channel(&context.cluster);
    let refusals = Arc::new(Refusals::new(flags.refusals));
    let upkeep = futures::future::join5(
        cluster::watch(&context.cluster, &context.view, &readiness),
        preflight::keep_current(&context, &readiness),
        certs::keep_current(&context, &flags.certificates, &served, readiness.wait_for("certificate")),
        release_recorder,
        refusals.watch_controllers(&context.cluster, readiness.wait_for("deployments")),
    );
    let admin_router = server::admin_router(context.clone(), readiness.clone());
    let admin = tokio::spawn(server::serve(admin_listener, None, admin_router, stop.clone()));
    let router = admission::router(Webhook {
        context: context.clone(),
        username,
        releases,
        refusals: refusals.clone(),
    });

    let tls = served.clone().acceptor()?;

    let life = async {
        let mut election = Election::new(&context.cluster);
        let mut webhook = None;
        let work = async {
            // A review answered from an empty view could guard what has opted out.
            readiness.ready().await;
            webhook = Some(tokio::spawn(server::serve(webhook_listener, Some(tls), router, stop.clone())));
            info!("ready");
            tokio::join!(guard::lead(&context, &mut election), refusals.keep_configurations(&context));
        };
        tokio::select! {
            () = work => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("stopping");
        readiness.wait_for("shutdown");
        context.metrics.set_leader(false);
        if let Ok(Err(error)) = timeout(RESIGN_TIMEOUT, election.resign()).await {
            warn!(error = text::causes(&*error), "cannot give up the lease");
        }
        if flags.certificates.webhook_url.is_none() {
            sleep(LAME_DUCK).await;
        }
        stop.cancel();
        futures::future::join_all(webhook.into_iter().chain([admin])).await;
    };
    tokio::select! {
        () = life => Ok(Exit::Done),
        _ = upkeep => bail!("a watch ended"),
    }
}
