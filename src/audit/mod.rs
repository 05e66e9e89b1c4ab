//! Compares a cloud with a whole cluster. `audit`, `teardown`, `sweep` and the guard's metrics rest on this.

mod entries;
mod ledger;
mod roll;

use std::{sync::Arc, time::Duration};

pub use entries::{Class, Entry, Owner};
use futures::future::try_join_all;
use jiff::Timestamp;
pub use ledger::{Account, Ledger};

use self::{entries::Tally, roll::Roll};
use crate::{
    clock::{self, TimeMath},
    cluster::{self, Node},
    context::Context,
    footprint::{Home, Record},
    kinds::{Kind, ObjectRef, Subject, ingress::IngressClasses},
    names, plan,
    provider::{Cloud, Finding, Proof, Providers, Query, Standing, Unknown},
};

pub const KINDS: [Kind; 2] = [Kind::Service, Kind::Ingress];
const CONCURRENT_SEARCHES: usize = 8;

#[derive(Clone, Copy)]
pub enum Site<'a> {
    /// Watches keep the view current.
    Watched(&'a Context),
    /// The view is read anew for each audit.
    Listed(&'a Context),
    Gone(&'a Providers),
}

#[derive(Clone, Copy)]
pub struct Auditor<'a> {
    pub site: Site<'a>,
    /// No load balancer is to stay, and so neither is what they all share.
    pub is_emptied: bool,
}

impl<'a> Auditor<'a> {
    pub fn providers(self) -> &'a Providers {
        match self.site {
            Site::Watched(context) | Site::Listed(context) => &context.providers,
            Site::Gone(providers) => providers,
        }
    }

    pub fn context(self) -> Option<&'a Context> {
        match self.site {
            Site::Watched(context) | Site::Listed(context) => Some(context),
            Site::Gone(_) => None,
        }
    }

    /// Listings are always fresh. What takes a call for each leftover may be `details_age` old.
    pub async fn take(self, ledger: &mut Ledger, details_age: Duration) -> Result<Vec<Entry>, Unknown> {
        let (started_at, mut entries) = (clock::now(), Vec::new());
        let nodes = ledger.note_nodes(self.nodes().await?);
        for home in &ledger.clouds.clone() {
            let cloud = self.providers().cloud(&home.provider)?;
            let search = Search {
                not_before: started_at,
                inspect_since: Some(started_at.minus(details_age)),
                ..Search::new(self, cloud, home)
            };
            entries.extend(search.whole_cluster(ledger, &nodes).await?);
        }
        if ledger.clouds.is_empty() {
            self.read_cluster().await?;
        }
        Ok(entries)
    }

    pub async fn sign_of_life(self, ledger: &mut Ledger) -> Result<Option<String>, Unknown> {
        let nodes = ledger.note_nodes(Vec::new());
        for home in &ledger.clouds {
            let search = Search::new(self, self.providers().cloud(&home.provider)?, home);
            if let Some(sign) = search.cloud.sign_of_life(&search.query_for_nobody(), &nodes).await? {
                return Ok(Some(sign));
            }
        }
        Ok(None)
    }

    /// The caller has judged the findings, and counted them against the cap.
    pub async fn delete(
        self,
        home: &Home,
        findings: &[&Finding],
    ) -> Result<Vec<Result<(), Unknown>>, Unknown> {
        let search = Search::new(self, self.providers().cloud(&home.provider)?, home);
        Ok(search.cloud.delete_all(&search.query_for_nobody(), findings).await)
    }

    /// The audit took time, in which someone may have come to want a leftover again.
    pub async fn check_no_new_wish(self) -> Result<(), Unknown> {
        let Some(context) = self.context() else { return Ok(()) };
        let mut before = ledger::Index::default();
        context
            .view
            .subjects()
            .into_iter()
            .for_each(|subject| before.insert(&subject.reference.clone(), subject));
        self.read_cluster().await?;
        let is_new = |subject: &Arc<Subject>| {
            let asks = subject.asks_for_load_balancer()
                || !subject.is_terminating()
                    && context.providers.claim(subject, &context.view.classes()).is_some();
            asks && before.get(&subject.reference).is_none_or(|old| old.asks_differently_than(subject))
        };
        match context.view.subjects().into_iter().find(is_new) {
            Some(subject) => Err(Unknown::new(format!("{} changed meanwhile", subject.reference))),
            None => Ok(()),
        }
    }

    /// A wrong scope lists without error, and looks clean. Load balancers that the cluster knows of give it away.
    pub fn check_scope(self, entries: &[Entry]) -> Result<(), Unknown> {
        let Some(Context { view, providers, .. }) = self.context() else { return Ok(()) };
        let is_provisioned = |subject: &Arc<Subject>| {
            !subject.is_terminating()
                && !subject.addresses.is_empty()
                && !view.is_opted_out(subject)
                && providers
                    .claim(subject, &view.classes())
                    .is_some_and(|claim| claim.provider.cloud().is_some())
        };
        match view.subjects().into_iter().find(is_provisioned) {
            Some(subject) if entries.iter().all(|entry| entry.class() == Class::Unattributed) => {
                Err(Unknown::new(format!(
                    "{} has an address, but the cloud shows nothing of this cluster; check the scope, or opt the object out",
                    subject.reference
                )))
            }
            _ => Ok(()),
        }
    }

    async fn nodes(self) -> Result<Vec<Node>, Unknown> {
        let Some(context) = self.context() else { return Ok(Vec::new()) };
        context.cluster.nodes().await.map_err(|error| Unknown::because("cannot list Nodes", &*error))
    }

    async fn read_cluster(self) -> Result<(), Unknown> {
        let Site::Listed(context) = self.site else { return Ok(()) };
        let loaded = cluster::load(&context.cluster, &context.view, &KINDS).await;
        loaded.map(drop).map_err(|error| Unknown::because("cannot read the cluster", &*error))
    }
}

/// One audit of one cloud.
struct Search<'a> {
    auditor: Auditor<'a>,
    cloud: &'a dyn Cloud,
    home: &'a Home,
    not_before: Timestamp,
    inspect_since: Option<Timestamp>,
    roll: Roll,
    classes: Arc<IngressClasses>,
    nobody: (ObjectRef, Record),
}

impl<'a> Search<'a> {
    fn new(auditor: Auditor<'a>, cloud: &'a dyn Cloud, home: &'a Home) -> Self {
        Self {
            auditor,
            cloud,
            home,
            not_before: clock::now(),
            inspect_since: None,
            roll: Roll::default(),
            classes: Arc::default(),
            nobody: (ObjectRef::nobody(), Record::default()),
        }
    }

    fn query_for_nobody(&self) -> Query<'_> {
        Query {
            object: &self.nobody.0,
            subject: None,
            record: &self.nobody.1,
            scope: &self.home.scope,
            neighbours: &self.roll,
            classes: &self.classes,
            not_before: self.not_before,
            inspect_since: self.inspect_since,
        }
    }

    async fn whole_cluster(mut self, ledger: &mut Ledger, nodes: &[Node]) -> Result<Vec<Entry>, Unknown> {
        // The cloud comes first: the resources of an object that is made in between must not look orphaned.
        let census = self.cloud.census(&self.query_for_nobody(), nodes).await?;
        self.auditor.read_cluster().await?;
        if let Some(context) = self.auditor.context() {
            self.roll = Roll::call(context, self.cloud, self.home, ledger)?;
            self.classes = context.view.classes();
        }
        let unproven = roll::follow(census.leads, self.auditor.context(), &self.home.provider, ledger);

        let (mut tally, mut found) = (Tally::default(), Vec::new());
        for accounts in ledger.objects.chunks_mut(CONCURRENT_SEARCHES) {
            let own = accounts.iter_mut().filter(|account| account.provider == self.home.provider);
            for (findings, owner) in try_join_all(own.map(|account| self.one_object(account))).await? {
                found.extend(findings.into_iter().map(|finding| (finding, owner.clone())));
            }
            // In the guard, the lease is renewed on this task.
            tokio::task::yield_now().await;
        }
        tally.add_all(found);
        for account in unproven {
            for finding in self.unproven(&account).await? {
                tally.add(finding, Owner::Inferred(account.object.clone()));
            }
        }
        census.ownerless.into_iter().for_each(|finding| tally.add_ownerless(finding));
        for finding in census.cluster_wide {
            tally.add_cluster_wide(finding, self.auditor.is_emptied);
        }
        Ok(tally.judge(self.cloud.name()))
    }

    async fn one_object(&self, account: &mut Account) -> Result<(Vec<Finding>, Owner), Unknown> {
        let context = self.auditor.context();
        let tracked = context.and_then(|context| context.view.object(&account.object));
        let subject = tracked.as_ref().map(|tracked| &*tracked.subject);
        let living = subject.filter(|subject| !subject.is_terminating());
        if let Some((subject, context)) = subject.zip(context) {
            account.opted_out = context.view.is_opted_out(subject);
        }
        let mut record = account.record(self.home, living.and_then(|it| self.cloud.claim(it, &self.classes)));
        let query = Query { object: &account.object, subject, record: &record, ..self.query_for_nobody() };
        let mut findings = self.cloud.find(&query).await?.findings;
        plan::record_sightings(&mut record, &findings);
        account.resources = record.resources;

        let grace_end = subject
            .zip(context)
            .and_then(|(it, context)| Some(it.deleted_at?.plus(context.settings.grace())));
        let is_draining = !self.auditor.is_emptied && grace_end.is_some_and(|end| self.not_before < end);
        for finding in &mut findings {
            if let Some(tie) = account.tie.as_ref().filter(|_| finding.proof == Proof::Uid) {
                finding.evidence = format!("{}; {tie}", finding.evidence);
            }
            // The stranger may be a machine of this cluster whose Node has gone, so it still counts.
            if self.auditor.is_emptied
                && finding.serves.is_some()
                && let Standing::Spared(reason) = finding.standing.clone()
            {
                finding.standing = Standing::Leftover;
                finding.obstruct(reason);
            }
            if account.opted_out {
                finding.left_to = None;
                finding.spare(format!("{} is opted out with {}", account.object, names::IGNORE));
            } else if is_draining {
                finding.standing = Standing::Wanted;
            } else if self.auditor.is_emptied && living.is_some_and(Subject::asks_for_load_balancer) {
                finding.obstruct(format!("{} still asks for a load balancer", account.object));
            }
        }
        let owner = match subject {
            Some(_) => Owner::Exists,
            None if account.inferred => Owner::Inferred,
            None => Owner::Vanished,
        };
        Ok((findings, owner(account.object.clone())))
    }

    async fn unproven(&self, account: &Account) -> Result<Vec<Finding>, Unknown> {
        let record = account.record(self.home, None);
        let query = Query {
            object: &account.object,
            record: &record,
            inspect_since: None,
            ..self.query_for_nobody()
        };
        let findings = self.cloud.find(&query).await?.findings.into_iter().filter(Finding::is_leftover);
        let evidence = "named after the UID of a Service, but nothing shows of which cluster";
        Ok(findings
            .map(|finding| Finding { proof: Proof::None, evidence: evidence.into(), ..finding })
            .collect())
    }
}
