use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail};
use jiff::Timestamp;
use kube::client::AuthError;
use serde::Serialize;

use super::{
    Exit, Usage,
    cleanup::{self, Cleanup, CleanupFlags, REMAINING},
};
use crate::{
    audit::{Auditor, Site},
    cluster::{Cluster, ClusterFlags},
    footprint::Home,
    kinds::instance,
    logging::LogFlags,
    metrics::Metrics,
    provider::{Environment, Proof, Providers, Unknown},
    receipt::{Line, Outcome, Receipt, ReceiptFile},
    repair::{Budget, safety::Verdict},
    settings::Settings,
    text,
};

/// A server that is gone may leave a connection hanging.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// The cluster's receipt, from audit or teardown; without one, give --cluster-name and the scope
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
    #[command(flatten)]
    cleanup: CleanupFlags,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    #[serde(flatten)]
    cloud: cleanup::Report,
    /// Their credentials went with the cluster, so nobody can ask.
    open_instances: Vec<&'a Line>,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<Exit> {
    LogFlags::DEFAULT.install();
    let settings = &flags.settings;
    let environment = Environment {
        cluster: None,
        cluster_name: settings.cluster_name.clone(),
        is_guard: false,
        timeout: settings.cloud_timeout(),
        metrics: Arc::new(Metrics::new()),
    };
    let providers = Providers::new(&settings.provider_flags, &environment);
    let file = flags.receipt.as_deref().map(ReceiptFile::open).transpose()?;
    let receipt = file.as_ref().map(|file| stored_receipt(file, settings)).transpose()?;
    let (auditor, budget) = (
        Auditor { site: Site::Gone(&providers), is_emptied: true },
        Budget::per_minute(settings.repair_limit()),
    );
    let mut cleanup = Cleanup::new(auditor, &flags.cleanup, &budget, receipt.unwrap_or_default());
    if file.is_some() {
        cleanup.unknown = doubt_about_server(cluster, &cleanup.receipt).await?;
    } else {
        match place_by_name(&providers, &chosen_provider(settings)?).await {
            Ok(home) => cleanup.receipt.known.clouds.push(home),
            Err(unknown) => cleanup.unknown = Some(unknown),
        }
    }
    cleanup.receipt.known.clouds.iter().for_each(|home| cleanup.say(format!("Cloud: {home}")));
    if cleanup.unknown.is_none() && look(&mut cleanup).await? && flags.cleanup.repair {
        sweep(&mut cleanup, file).await?;
    }
    let open_instances = cleanup.receipt.resources.iter().filter(|line| is_open_instance(line)).collect();
    let report = Report { cloud: cleanup.report(&[]), open_instances };
    flags.cleanup.output.print(&report, |report| lines(report, flags.cleanup.repair))?;
    Ok(report.cloud.exit())
}

fn stored_receipt(file: &ReceiptFile, settings: &Settings) -> Result<Receipt> {
    let path = file.path.display();
    let receipt =
        file.stored().with_context(|| format!("cannot use the receipt {path}: it is missing or empty"))?;
    if receipt.known.clouds.is_empty() {
        bail!("the receipt {path} names no cloud");
    }
    let mut names = receipt.known.clouds.iter().filter_map(|home| home.scope.get("cluster"));
    if let Some(told) = &settings.cluster_name
        && let Some(name) = names.find(|name| !name.eq_ignore_ascii_case(told))
    {
        bail!(Usage(format!("--cluster-name is {told}, but the receipt {path} is for {name}")));
    }
    Ok(receipt.clone())
}

fn chosen_provider(settings: &Settings) -> Result<String> {
    if settings.cluster_name.is_none() {
        bail!(Usage("give --receipt, or --cluster-name and the scope".into()));
    }
    let named = if settings.providers.is_empty() {
        settings.provider_flags.mentioned()
    } else {
        settings.providers.clone()
    };
    match &named[..] {
        [only] => Ok(only.clone()),
        _ => bail!(Usage("give one --provider, as there are no Nodes to tell".into())),
    }
}

async fn place_by_name(providers: &Providers, name: &str) -> Result<Home, Unknown> {
    Ok(Home { provider: name.to_owned(), scope: providers.cloud(name)?.preflight(None).await? })
}

/// A cluster that is scaled to nothing has no machines, and still wants its load balancers.
/// Fails if it answers, and returns a doubt if the kubeconfig has it but it could not be asked.
async fn doubt_about_server(flags: &ClusterFlags, receipt: &Receipt) -> Result<Option<Unknown>> {
    const DOUBT: &str =
        "cannot ask whether the cluster lives; mend the kubeconfig, or remove the cluster from it";
    let contexts = match flags.for_server(&receipt.cluster.server) {
        Ok(contexts) => contexts,
        Err(error) => return Ok(Some(Unknown::because(DOUBT, &*error))),
    };
    let mut doubt = None;
    for flags in contexts {
        let error = match tokio::time::timeout(PROBE_TIMEOUT, Cluster::connect(&flags)).await {
            Ok(Ok(cluster)) if cluster.uid == receipt.cluster.uid => {
                return Err(alive("its API server answers"));
            }
            Ok(Ok(_)) | Err(_) => return Ok(None),
            Ok(Err(error)) => error,
        };
        match error.downcast_ref() {
            // Only that cluster has a certificate from the kubeconfig's CA.
            Some(kube::Error::Api(_)) => {
                return Err(alive(&format!("its API server answers ({})", text::causes(&*error))));
            }
            Some(kube::Error::Service(cause)) if !cause.is::<AuthError>() => return Ok(None),
            Some(kube::Error::HyperError(_)) => return Ok(None),
            _ => doubt = Some(Unknown::because(DOUBT, &*error)),
        }
    }
    Ok(doubt)
}

fn alive(sign: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "the cluster shows signs of life: {sign}; use teardown, or run this again once it is gone"
    )
}

/// Every round checks for life again: a new cluster may take the name at any time.
async fn look(cleanup: &mut Cleanup<'_>) -> Result<bool> {
    if !cleanup.look(Duration::ZERO).await? {
        return Ok(false);
    }
    match cleanup.auditor.sign_of_life(&mut cleanup.receipt.known).await {
        Ok(Some(sign)) => return Err(alive(&sign)),
        Ok(None) => {}
        Err(unknown) => cleanup.unknown = Some(unknown),
    }
    for finding in
        cleanup.entries.iter().map(|entry| &entry.finding).filter(|finding| finding.proof > Proof::None)
    {
        if let Some(backend) = &finding.serves {
            return Err(alive(&format!("{} sends traffic to {backend}", finding.resource)));
        }
    }
    Ok(cleanup.unknown.is_none())
}

async fn sweep(cleanup: &mut Cleanup<'_>, file: Option<ReceiptFile>) -> Result<()> {
    if !cleanup.can_delete() {
        return cleanup.keep_in(file);
    }
    cleanup.say_section("Left over", &REMAINING);
    let planned = cleanup.entries.iter().filter(|entry| !matches!(entry.verdict, Verdict::Refuse(_))).count();
    cleanup.begin(&format!("Delete {}?", text::count(planned, "cloud resource")), file)?;
    loop {
        let is_complete = look(cleanup).await?;
        if cleanup.is_overdue() || is_complete && !cleanup.can_delete() {
            return Ok(());
        }
        if is_complete {
            cleanup.delete().await?;
        }
        cleanup.wait(Timestamp::MAX).await;
    }
}

fn is_open_instance(line: &Line) -> bool {
    line.kind == instance::RESOURCE
        && matches!(line.outcome, Outcome::InUse | Outcome::Remains | Outcome::Deleting)
}

fn lines(report: &Report, repair: bool) -> Vec<String> {
    let mut lines = report.cloud.lines();
    for line in &report.open_instances {
        lines.push(format!(
            "Ask its broker about {} {}: its credentials went with the cluster.",
            line.kind, line.id
        ));
    }
    lines.extend(match report.cloud.exit() {
        Exit::Done => Some("The cloud shows nothing that can be attributed to the cluster.".into()),
        Exit::Remains if repair => Some("Cloud resources remain.".into()),
        Exit::Remains => Some("Nothing was changed. To delete these, add --repair.".into()),
        _ => None,
    });
    lines
}
