//! Every step can be taken again, so an interrupted run is finished by the next.

mod freeze;
mod instances;
mod settling;
mod uncovered;

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use futures::future::join_all;
use kube::api::{DeleteParams, Preconditions};
use serde::Serialize;

use self::{
    instances::{Choice, Instances},
    settling::Settling,
};
use super::{
    Exit, Session, Usage,
    cleanup::{self, Cleanup, CleanupFlags},
    no_cloud, terminal,
};
use crate::{
    audit::{Auditor, Class, Site},
    clock::{self, TimeMath},
    cluster::{self, Cluster, ClusterFlags, unless_missing},
    context::Context,
    kinds::{Kind, ObjectRef, Subject},
    logging::LogFlags,
    names,
    provider::Unknown,
    receipt::{Outcome, ReceiptFile},
    settings::Settings,
    text,
};

const CONCURRENT_DELETES: usize = 16;
/// A controller that has removed nothing for this long is taken for dead.
const CONTROLLER_PATIENCE: Duration = Duration::from_secs(15);
/// While it only waits, a resource's tags and backends need not be read in every round.
const DETAILS_AGE: Duration = Duration::from_secs(120);
/// Long enough for a write to an Azure load balancer, during which nothing can be told of it.
const PLAN_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// Where to keep the record; an earlier receipt is added to [default: cloudhold-receipt-UID.json]
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
    /// What to do with ServiceInstances [default: they count as remaining]
    #[arg(long, value_name = "CHOICE")]
    instances: Option<Choice>,
    /// Only let load balancers be created again
    #[arg(long, conflicts_with_all = ["repair", "receipt", "instances"])]
    cancel: bool,
    #[command(flatten)]
    cleanup: CleanupFlags,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    #[serde(flatten)]
    cloud: cleanup::Report,
    /// Objects that could not be deleted.
    undeleted: Vec<ObjectRef>,
    /// Objects with a load balancer that no provider covers.
    uncovered: Vec<String>,
}

struct Teardown<'a> {
    context: &'a Context,
    cleanup: Cleanup<'a>,
    instances: Instances<'a>,
    uncovered: Vec<String>,
    /// The latest look read the cloud in full, whatever a broker said.
    has_read_cloud: bool,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<Exit> {
    if !cluster.names_a_context() {
        bail!(Usage("name the cluster with --context; teardown never assumes the current one".into()));
    }
    if flags.cancel {
        let was_frozen = freeze::lift(&Cluster::connect(cluster).await?).await?;
        let news =
            if was_frozen { "Load balancers can be created again." } else { "No teardown was under way." };
        flags.cleanup.output.print(&serde_json::json!({"cancelled": was_frozen}), |_| vec![news.into()])?;
        return Ok(Exit::Done);
    }
    LogFlags::DEFAULT.install();
    let session = Session::open(cluster, &flags.settings).await?;
    let context = &session.context;
    let default_path = || format!("cloudhold-receipt-{}.json", context.cluster.uid.replace('/', "-")).into();
    let file = ReceiptFile::open(&flags.receipt.clone().unwrap_or_else(default_path))?;
    let auditor = Auditor { site: Site::Listed(context), is_emptied: true };
    let mut teardown = Teardown {
        context,
        cleanup: Cleanup::new(auditor, &flags.cleanup, &context.budget, session.receipt(Some(&file))?),
        instances: Instances::new(context, flags.instances),
        uncovered: Vec::new(),
        has_read_cloud: false,
    };
    if teardown.plan(&session).await? {
        teardown.show_plan();
        teardown.cleanup.begin("Tear it down?", Some(file))?;
        if !freeze::impose(&context.cluster).await? {
            teardown.cleanup.say(
                "The policy was not seen to refuse a Service. Objects that come back are deleted again.",
            );
        }
        teardown.drain().await?;
    } else {
        teardown.cleanup.say("Nothing was changed.");
    }
    let report = Report {
        cloud: teardown.cleanup.report(&teardown.instances.entries),
        undeleted: teardown.living().iter().map(|subject| subject.reference.clone()).collect(),
        uncovered: teardown.uncovered,
    };
    flags.cleanup.output.print(&report, |report| report.lines(flags.cleanup.repair))?;
    Ok(report.exit())
}

impl Teardown<'_> {
    /// Returns whether both the cluster and the cloud could be read.
    async fn plan(&mut self, session: &Session) -> Result<bool> {
        if let Err(unknown) = self.clouds(session).await {
            self.cleanup.unknown = Some(unknown);
            return Ok(false);
        }
        let give_up_at = clock::now().plus(PLAN_PATIENCE.min(self.context.settings.grace()));
        while !self.look(DETAILS_AGE, false).await? {
            if clock::now() >= give_up_at || self.cleanup.is_overdue() {
                return Ok(false);
            }
            self.cleanup.wait(give_up_at).await;
        }
        self.cleanup.unknown = self.cleanup.auditor.check_scope(&self.cleanup.entries).err();
        Ok(self.cleanup.unknown.is_none())
    }

    async fn clouds(&mut self, session: &Session) -> Result<(), Unknown> {
        let clouds = &mut self.cleanup.receipt.known.clouds;
        *clouds = session.clouds(clouds).await?;
        // Only a choice of providers can say that there is no cloud to ask.
        if clouds.is_empty() && self.context.settings.providers.is_empty() { Err(no_cloud()) } else { Ok(()) }
    }

    async fn look(&mut self, details_age: Duration, deprovision: bool) -> Result<bool> {
        let cleanup = &mut self.cleanup;
        let providers = Vec::from_iter(self.instances.providers().map(|provider| provider.name().to_owned()));
        let instances = self.instances.look(&mut cleanup.receipt.known, deprovision).await;
        for resource in self.instances.requested.drain(..) {
            cleanup.receipt.set_outcome(&resource, Outcome::Deleting);
        }
        if instances.is_ok() {
            cleanup.receipt.note(&providers, &self.instances.entries);
        }
        self.has_read_cloud = cleanup.look(details_age).await?;
        if self.has_read_cloud {
            match uncovered::find(self.context, &mut cleanup.receipt.known).await {
                Ok(uncovered) => (self.uncovered, cleanup.unknown) = (uncovered, instances.err()),
                Err(error) => cleanup.unknown = Some(Unknown::because("cannot read the cluster", &*error)),
            }
        }
        Ok(cleanup.unknown.is_none())
    }

    /// The objects to delete, also those that are terminating.
    fn doomed(&self) -> Vec<Arc<Subject>> {
        let Context { view, providers, .. } = self.context;
        let mut doomed = view.subjects();
        doomed.retain(|subject| {
            let is_claimed = match subject.reference.kind {
                Kind::Service | Kind::Ingress => providers.claim(subject, &view.classes()).is_some(),
                Kind::CatalogInstance | Kind::SapInstance => self.instances.are_deleted(),
            };
            is_claimed && !view.is_opted_out(subject)
        });
        doomed.sort_by(|left, right| left.reference.cmp(&right.reference));
        doomed
    }

    fn living(&self) -> Vec<Arc<Subject>> {
        self.doomed().into_iter().filter(|subject| !subject.is_terminating()).collect()
    }

    /// Deleting it would cut this command off.
    fn fronts_api_server(&self, subject: &Subject) -> bool {
        let server = reqwest::Url::parse(&self.context.cluster.server).ok();
        let host =
            server.as_ref().and_then(|url| url.host_str()).unwrap_or_default().trim_matches(['[', ']']);
        subject.addresses.iter().any(|address| address.eq_ignore_ascii_case(host))
    }

    fn show_plan(&self) {
        let cleanup = &self.cleanup;
        cleanup.say(format!("Cluster: {}", self.context.cluster.server));
        cleanup.receipt.known.clouds.iter().for_each(|home| cleanup.say(format!("Cloud: {home}")));
        let entries = || cleanup.entries.iter().chain(&self.instances.entries);
        let living = self.living();
        let row = |subject: &Arc<Subject>| {
            let resources = entries().filter(|entry| entry.owner.object() == Some(&subject.reference));
            [subject.reference.to_string(), resources.count().to_string(), subject.addresses.join(",")]
        };
        if !living.is_empty() {
            cleanup.say("");
            let table = terminal::table(["TO DELETE", "CLOUD RESOURCES", "ADDRESS"], living.iter().map(row));
            table.into_iter().for_each(|line| cleanup.say(line));
        }
        cleanup.say_section("Left over already", &cleanup::REMAINING);
        cleanup.say("");
        for entry in self.instances.entries.iter().filter(|entry| entry.class() != Class::InUse) {
            let (owner, resource) = (entry.owner.name().unwrap_or_default(), &entry.finding.resource);
            cleanup.say(match entry.verdict.clone().refusal() {
                Some(reason) => format!("{resource} of {owner} stays: {reason}."),
                None => format!("{resource} is left over from {owner}. With --repair, it is deprovisioned."),
            });
        }
        self.uncovered.iter().for_each(|name| cleanup.say(format!("{name} stays: no provider covers it.")));
        let shared = cleanup
            .entries
            .iter()
            .filter(|entry| entry.owner.object().is_none() && entry.class() == Class::InUse);
        cleanup.say(format!(
            "This stops new load balancers from being created and deletes {}. It then {} until the cloud shows \
             none of the cluster's load balancing{}.",
            text::count(living.len(), "object"),
            if cleanup.flags.repair { "deletes cloud resources" } else { "waits" },
            match shared.count() { 0 => String::new(), count => format!(", with {}", text::count(count, "shared resource")) },
        ));
    }

    async fn drain(&mut self) -> Result<()> {
        let (repair, grace) = (self.cleanup.flags.repair, self.context.settings.grace());
        let patience = CONTROLLER_PATIENCE.min(grace).min(self.cleanup.flags.timeout / 4);
        let (mut settling, mut is_repairing, mut progress) =
            (Settling::new(self.context, &self.cleanup.receipt.known), false, String::new());
        loop {
            if self.delete_objects(&mut settling).await {
                self.cleanup.note_change();
            }
            let started_at = clock::now();
            let quiet_for = started_at.elapsed_since(self.cleanup.changed_at);
            is_repairing |=
                repair && (quiet_for >= patience || self.doomed().is_empty() && settling.is_untouched());
            let details_age = if is_repairing { Duration::ZERO } else { DETAILS_AGE };
            let is_complete = self
                .look(details_age, repair && quiet_for >= grace.min(self.cleanup.flags.timeout / 2))
                .await?;

            let (living, remaining) = (self.living().len(), self.cleanup.remaining().len());
            let is_clean = is_complete && living + remaining == 0 && !self.instances.are_going();
            let confirmed_from = settling.confirmed_from(is_clean, self.context);
            if started_at >= confirmed_from {
                return Ok(());
            }
            let is_stuck = is_complete
                && !is_clean
                && started_at.elapsed_since(self.cleanup.changed_at) >= grace
                && !(repair && (self.cleanup.can_delete() || self.instances.can_deprovision()));
            if is_stuck || self.cleanup.is_overdue() {
                if is_clean {
                    self.cleanup.unknown =
                        Some(Unknown::new("--timeout ended before the absence had settled"));
                }
                return Ok(());
            }
            let going = remaining
                + self
                    .instances
                    .entries
                    .iter()
                    .filter(|it| it.remains() && self.instances.are_deleted())
                    .count();
            let news = match is_clean {
                true => "Nothing is left. Waiting, as a cloud can hide a new resource for a while.".into(),
                false => format!("Waiting for {}.", text::count(going, "cloud resource")),
            };
            if is_complete && news != progress {
                self.cleanup.say(&news);
                progress = news;
            }
            if is_repairing && self.has_read_cloud && self.cleanup.can_delete() {
                self.cleanup.delete().await?;
            }
            self.cleanup.wait(confirmed_from).await;
        }
    }

    /// Only those that the last look put in the receipt. Returns whether any delete was accepted.
    async fn delete_objects(&mut self, settling: &mut Settling) -> bool {
        // An object may have been opted out since that look, above all while the question stood.
        let kinds = BTreeSet::from_iter(self.living().iter().map(|subject| subject.reference.kind));
        if kinds.is_empty() {
            return false;
        }
        let Context { cluster, view, .. } = self.context;
        if let Err(error) = cluster::load(cluster, view, &Vec::from_iter(kinds)).await {
            self.cleanup.complain(Unknown::because("cannot read the cluster", &*error));
            return false;
        }
        let recorded: HashSet<_> =
            self.cleanup.receipt.known.objects.iter().map(|it| it.object.uid.clone()).collect();
        let living =
            Vec::from_iter(self.living().into_iter().filter(|it| recorded.contains(&it.reference.uid)));
        let (fronts, living): (Vec<_>, Vec<_>) =
            living.into_iter().partition(|it| self.fronts_api_server(it));
        for front in fronts {
            let cause = format!("{} is the way to the API server, so it is left for sweep", front.reference);
            self.cleanup.complain(Unknown::new(cause));
        }
        let mut deleted = 0;
        for subjects in living.chunks(CONCURRENT_DELETES) {
            let outcomes = join_all(subjects.iter().map(|subject| delete(cluster, subject))).await;
            for (subject, outcome) in subjects.iter().zip(outcomes) {
                match outcome {
                    Ok(()) => {
                        deleted += 1;
                        settling.note_deletion(self.context, subject);
                    }
                    Err(unknown) => self.cleanup.complain(unknown),
                }
            }
        }
        if deleted > 0 {
            self.cleanup.say(format!("Deleted {}.", text::count(deleted, "object")));
        }
        deleted > 0
    }
}

async fn delete(cluster: &Cluster, subject: &Subject) -> Result<(), Unknown> {
    let object = &subject.reference;
    let params = DeleteParams::background()
        .preconditions(Preconditions { uid: Some(object.uid.clone()), resource_version: None });
    let deleted =
        unless_missing(cluster.objects(object.kind, &object.namespace).delete(&object.name, &params).await);
    deleted.map(drop).map_err(|error| Unknown::because(&format!("cannot delete {object}"), &error))
}

impl Report {
    fn exit(&self) -> Exit {
        let undeleted = if self.undeleted.is_empty() { Exit::Done } else { Exit::Remains };
        self.cloud.exit().max(if self.uncovered.is_empty() { undeleted } else { Exit::Unconfirmed })
    }

    fn lines(&self, repair: bool) -> Vec<String> {
        let mut lines = self.cloud.lines();
        if self.cloud.cause.is_none() {
            lines.extend(self.undeleted.iter().map(|object| format!("{object} could not be deleted.")));
        }
        lines.extend(self.uncovered.iter().map(|name| {
            format!(
                "Could not confirm: no provider covers {name}. Delete it, or annotate it {}=true.",
                names::IGNORE
            )
        }));
        if !repair && self.cloud.remaining.iter().any(|item| item.blocked_by.is_none()) {
            lines.push("To delete what the controllers left, add --repair.".into());
        }
        lines.push(match self.exit() {
            Exit::Done => {
                "The cloud confirms that the cluster's load balancers are gone. It can be destroyed.".into()
            }
            _ => "Destroying the cluster now could leak.".into(),
        });
        lines
    }
}
