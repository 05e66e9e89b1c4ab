//! The leader's audits, for the metrics and `status`. They also show what leaked before cloudhold was installed.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;
use tracing::{info, warn};

use super::{
    installed::{AuditResult, Installed},
    metrics::Metrics,
};
use crate::{
    domain::{growing_delays, parse::NEVER, receipt::KnownCluster, text},
    engine::audit::Audit,
    provider::prices,
    rules::entries::Class,
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(3600);
/// The first audit waits, so that after a start the held objects get the cloud's quota first.
const FIRST_DELAY: Duration = Duration::from_secs(300);
const AFTER_FAILURE: Duration = Duration::from_secs(60);

/// `follows_gap` says that objects may have come and gone unseen. An audit is then made at once, and another when
/// their controllers have had time to finish. It never ends.
pub async fn repeat(audit: Audit<'_>, metrics: &Metrics, interval: Option<Duration>, follows_gap: bool) {
    let interval = interval.unwrap_or(DEFAULT_INTERVAL);
    if interval == NEVER {
        return std::future::pending().await;
    }
    let at_once = follows_gap.then_some(Duration::ZERO);
    for pause in at_once.into_iter().chain([FIRST_DELAY]).chain(std::iter::repeat(interval)) {
        sleep(pause.min(interval)).await;
        let mut delays = growing_delays(AFTER_FAILURE.min(interval), interval);
        while !report(audit, metrics).await {
            sleep(delays.next().unwrap_or(interval)).await;
        }
    }
}

/// Returns whether the audit was complete.
async fn report(audit: Audit<'_>, metrics: &Metrics) -> bool {
    let providers = &audit.engine.providers;
    let clouds = providers.all().filter(|provider| provider.cloud().is_some());
    let clouds = Vec::from_iter(clouds.filter_map(|provider| providers.home(provider.name())));
    if clouds.is_empty() {
        return false;
    }
    let mut known = KnownCluster { clouds, ..KnownCluster::default() };
    let entries = match Box::pin(audit.take(&mut known, Duration::ZERO)).await {
        Ok(entries) => entries,
        Err(unknown) => {
            warn!(cause = unknown.cause, "the audit could not confirm");
            metrics.count_audit_failure();
            return false;
        }
    };
    let totals =
        [("orphan", Class::Orphan), ("stranded", Class::Stranded), ("unattributed", Class::Unattributed)]
            .map(|(state, class)| {
                let of_class = entries.iter().filter(|entry| entry.class() == class);
                (state, of_class.clone().count(), of_class.map(prices::of_entry).sum())
            });
    let [orphans, stranded, unattributed] = totals.map(|(_, count, _)| count);
    info!(orphans, stranded, unattributed, "audited");
    metrics.set_audit(&totals);
    if let Some((cluster, _)) = audit.source.living() {
        let result = Some(AuditResult { at: Timestamp::now(), orphans });
        if let Err(error) = Installed::amend(cluster, |installed| installed.last_audit = result).await {
            warn!(error = text::causes(&*error), "cannot store the audit's result");
        }
    }
    true
}
