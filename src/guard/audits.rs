//! The leader's audits, for the metrics. They show leaks from before cloudhold, which no hold can.

use std::time::Duration;

use tokio::time::sleep;
use tracing::{info, warn};

use crate::{
    audit::{Auditor, Class, Ledger, Site},
    context::Context,
    settings::NEVER,
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(3600);
/// After a start, held objects have the first call on the cloud's quota.
const FIRST_DELAY: Duration = Duration::from_secs(300);

/// It never ends.
pub async fn repeat(context: &Context) {
    let interval = context.behaviour.audit_interval.unwrap_or(DEFAULT_INTERVAL);
    if interval == NEVER {
        return std::future::pending().await;
    }
    sleep(interval.min(FIRST_DELAY)).await;
    loop {
        audit(context).await;
        sleep(interval).await;
    }
}

async fn audit(context: &Context) {
    let clouds = context.providers.all().filter(|provider| provider.cloud().is_some());
    let clouds = Vec::from_iter(clouds.filter_map(|provider| context.providers.home(provider.name())));
    if clouds.is_empty() {
        return;
    }
    let auditor = Auditor { site: Site::Watched(context), is_emptied: false };
    match Box::pin(auditor.take(&mut Ledger { clouds, ..Ledger::default() }, Duration::ZERO)).await {
        Ok(entries) => {
            let [orphans, stranded, unattributed] = [Class::Orphan, Class::Stranded, Class::Unattributed]
                .map(|class| entries.iter().filter(|entry| entry.class() == class).count());
            info!(orphans, stranded, unattributed, "audited");
            context.metrics.set_audit(&[
                ("orphan", orphans),
                ("stranded", stranded),
                ("unattributed", unattributed),
            ]);
        }
        Err(unknown) => {
            warn!(cause = unknown.cause, "the audit could not confirm");
            context.metrics.count_audit_failure();
        }
    }
}
