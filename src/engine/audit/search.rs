//! Asks one cloud about each object of the cluster, and merges the answers.

use std::sync::Arc;

use futures::future::try_join_all;

use super::{
    Audit, Source,
    objects::{self, RelevantObjects},
};
use crate::{
    domain::{
        Finding, Home, Kind, ObjectRef, Proof, Record, Standing, Subject, TimeMath, Unknown,
        address::Unseen,
        kinds::Classes,
        names,
        receipt::{KnownCluster, KnownObject},
    },
    provider::{Cloud, ClusterListing, ClusterQuery, Found, Query},
    rules::{
        entries::{Entry, MergedFindings, Owner},
        plan, publishers,
        strangers::{self, Search},
    },
};

const CONCURRENT_SEARCHES: usize = 8;

pub struct CloudSearch<'a> {
    audit: Audit<'a>,
    cloud: &'a dyn Cloud,
    home: &'a Home,
    query: ClusterQuery<'a>,
    relevant: RelevantObjects,
    publishers: Vec<Arc<Subject>>,
    classes: Arc<Classes>,
}

impl<'a> CloudSearch<'a> {
    /// Adds the cluster's objects and Footprints to what is `known`.
    pub fn new(
        audit: Audit<'a>,
        cloud: &'a dyn Cloud,
        home: &'a Home,
        query: ClusterQuery<'a>,
        known: &mut KnownCluster,
    ) -> Result<Self, Unknown> {
        let (relevant, classes): (RelevantObjects, _) = match audit.source.view() {
            Some(view) => (
                RelevantObjects::enter(&audit.engine.providers, view, cloud, known, audit.omits_wanted)?,
                view.classes(),
            ),
            None => Default::default(),
        };
        let publishers = relevant.all().filter(|it| cloud.is_publisher(it, &classes)).cloned().collect();
        Ok(Self { audit, cloud, home, query, relevant, publishers, classes })
    }

    pub async fn run(
        self,
        mut listing: ClusterListing,
        known: &mut KnownCluster,
    ) -> Result<Vec<Entry>, Unknown> {
        let name = self.cloud.name();
        // A guard with an earlier release's rights still audits the other kinds.
        if let Source::Watched(..) = self.audit.source {
            listing.objects.retain(|inferred| !self.is_denied(inferred.object.kind));
        }
        let unproven = objects::enter_inferred(listing.objects, self.audit.source.view(), self.cloud, known);
        let (mut merged, mut searches) = (MergedFindings::default(), Vec::new());
        for objects in known.objects.chunks_mut(CONCURRENT_SEARCHES) {
            let own = objects.iter_mut().filter(|object| object.provider == name);
            for mut search in try_join_all(own.map(|object| self.find_for(object))).await? {
                if self.audit.omits_wanted {
                    merged.set_wanted_aside(&mut search.findings);
                }
                searches.extend((!search.findings.is_empty()).then_some(search));
            }
            if self.audit.omits_wanted {
                objects.iter_mut().for_each(|object| object.resources = Vec::new());
            }
            // The searches may never wait, and the guard renews its lease on this same task.
            tokio::task::yield_now().await;
        }
        strangers::keep_in_use(
            &mut searches,
            &Vec::from_iter(self.relevant.all().map(|it| &**it)),
            self.audit.named,
        );
        let with_owner =
            |Search { findings, owner, .. }| findings.into_iter().map(move |it| (it, owner.clone()));
        merged.add_all(searches.into_iter().flat_map(with_owner).collect());
        for known in unproven {
            for finding in self.find_for_unproven(&known).await? {
                merged.add(finding, Owner::Inferred(known.object.clone()));
            }
        }
        publishers::keep_published(&mut listing.ownerless, None, &self.publishers);
        listing.ownerless.into_iter().for_each(|finding| merged.add_ownerless(finding));
        let pending = self.relevant.all().find(|subject| self.is_being_provisioned(subject));
        for mut finding in listing.cluster_wide {
            if let Some(subject) = pending.filter(|_| self.audit.is_emptied) {
                finding.obstruct(format!(
                    "{} is waiting for a load balancer, which may need it; delete it if it never gets one",
                    subject.reference
                ));
            }
            merged.add_cluster_wide(finding, self.audit.is_emptied);
        }
        Ok(merged.judge(name))
    }

    fn is_denied(&self, kind: Kind) -> bool {
        kind.info().is_recent && self.audit.source.view().is_some_and(|view| !view.is_listed(kind))
    }

    /// Its load balancer is still to be made, so the cloud cannot show which shared resources it will use.
    fn is_being_provisioned(&self, subject: &Subject) -> bool {
        !subject.is_terminating()
            && subject.addresses.is_empty()
            && self.cloud.claim(subject, &self.classes).is_some()
    }

    fn query<'q>(
        &'q self,
        object: &'q ObjectRef,
        subject: Option<&'q Subject>,
        record: &'q Record,
    ) -> Query<'q> {
        let ClusterQuery { scope, not_before, inspect_since, .. } = self.query;
        Query {
            object,
            subject,
            record,
            scope,
            neighbours: &self.relevant,
            classes: &self.classes,
            not_before,
            inspect_since,
        }
    }

    async fn find_for(&self, known: &mut KnownObject) -> Result<Search, Unknown> {
        let Audit { engine, source, is_emptied, omits_wanted, .. } = self.audit;
        if self.is_denied(known.object.kind) {
            let kinds = known.object.kind.info().plural;
            return Err(Unknown::new(format!(
                "cannot list {kinds}, to tell whether {} exists",
                known.object
            )));
        }
        if let Some(footprint) =
            source.view().filter(|_| omits_wanted).and_then(|it| it.footprint(&known.object.uid))
        {
            known.resources.clone_from(&footprint.record().resources);
        }
        let subject = source.view().and_then(|view| view.subject(&known.object));
        let subject = subject.as_deref();
        let living = subject.filter(|subject| !subject.is_terminating());
        if let Some((subject, view)) = subject.zip(source.view()) {
            known.opted_out = view.is_opted_out(subject);
        }
        let mut record = known.record(self.home, living.and_then(|it| self.cloud.claim(it, &self.classes)));
        let Found { mut findings, listed_addresses, .. } =
            self.cloud.find(&self.query(&known.object, subject, &record)).await?;
        let published = subject.map(|it| self.cloud.cloud_addresses(it, &self.classes)).unwrap_or_default();
        note_addresses(&mut record, &published, &listed_addresses);
        for finding in findings.iter_mut().filter(|it| is_emptied && it.is_shared_in_cluster) {
            count_as_remaining(finding);
        }
        publishers::keep_published(&mut findings, Some(&known.object), &self.publishers);
        plan::record_sightings(&mut record, &findings);
        (known.resources, known.located) = (record.resources, record.located);
        // An object that only has the right name may be a namesake of the real owner.
        let is_tied = |it: &Finding| {
            subject.is_some_and(|own| it.proof == Proof::Uid || publishers::publishes(own, it))
        };
        let is_stranger = known.inferred && !findings.iter().any(is_tied);

        let grace_end =
            subject.and_then(|subject| subject.deleted_at).map(|time| time.plus(engine.timing.grace));
        let is_draining = !is_emptied && grace_end.is_some_and(|end| self.query.not_before < end);
        for finding in &mut findings {
            if let Some(evidence) = known.cluster_evidence.as_ref().filter(|_| finding.proof == Proof::Uid) {
                finding.evidence = format!("{}; {evidence}", finding.evidence);
            }
            // It was spared for serving a machine that is no Node. While a cluster is emptied, that may be one of
            // its own whose Node has gone, so the resource still counts as remaining.
            if is_emptied && finding.serves.is_some() {
                count_as_remaining(finding);
            }
            if known.opted_out {
                finding.left_to = None;
                finding.spare(format!("{} is opted out with {}", known.object, names::IGNORE));
            } else if is_draining {
                finding.standing = Standing::Wanted;
            } else if is_emptied && living.is_some_and(Subject::asks_for_load_balancer) {
                finding.obstruct(format!("{} still asks for a load balancer", known.object));
            }
        }
        let owner = match subject {
            Some(_) => Owner::Exists,
            None if known.inferred => Owner::Inferred,
            None => Owner::Vanished,
        };
        Ok(Search { findings, owner: owner(known.object.clone()), is_stranger })
    }

    /// For an object that may have been in any cluster. What is found is listed, and never deleted.
    async fn find_for_unproven(&self, known: &KnownObject) -> Result<Vec<Finding>, Unknown> {
        let record = known.record(self.home, None);
        let query = Query { inspect_since: None, ..self.query(&known.object, None, &record) };
        let findings = self.cloud.find(&query).await?.findings.into_iter().filter(Finding::is_leftover);
        let evidence = "named after the UID of a Service, but nothing shows of which cluster";
        Ok(findings
            .map(|finding| Finding { proof: Proof::None, evidence: evidence.into(), ..finding })
            .collect())
    }
}

/// Leaves those addresses marked that the listing should have shown, and did not.
fn note_addresses(record: &mut Record, published: &[String], listed: &[String]) {
    if record.resources.is_empty() {
        published.iter().for_each(|address| record.await_address(address));
    }
    let is_in = |list: &[String], address: &str| list.iter().any(|other| other == address);
    record.retain_unseen(|address, state| {
        !is_in(listed, address) && (state == Unseen::Missing || is_in(published, address))
    });
}

/// Reports a spared resource as left over, and still never deletes it.
fn count_as_remaining(finding: &mut Finding) {
    if let Standing::Spared(reason) = finding.standing.clone() {
        finding.standing = Standing::Leftover;
        finding.obstruct(reason);
    }
}
