//! Writes to users' objects and to Footprints. Each write fails if the object has changed since it was read.

use std::time::Duration;

use anyhow::{Result, ensure};
use backon::{ConstantBuilder, Retryable};
use jiff::Timestamp;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Map, Value, json};

use super::{Cluster, has_status, is_conflict, unless_missing};
use crate::domain::{Footprint, Notice, Record, Subject, Withdrawal, names};

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(names::APP.into()), ..PostParams::default() }
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(names::APP.into()), ..PatchParams::default() }
}

/// A change to cloudhold's own finalizer, annotations or condition on a user's object, or a withdrawal.
#[derive(Clone)]
pub struct Edit<'a> {
    subject: &'a Subject,
    guarded: bool,
    annotations: Map<String, Value>,
    conditions: Option<Vec<Value>>,
    spec: Option<Value>,
    avoids_status: bool,
}

impl<'a> Edit<'a> {
    pub fn of(subject: &'a Subject) -> Self {
        let guarded = subject.is_guarded();
        Self { subject, guarded, annotations: Map::new(), conditions: None, spec: None, avoids_status: false }
    }

    pub fn guard(self) -> Self {
        Self { guarded: true, ..self }
    }

    pub fn unguard(mut self) -> Self {
        self.guarded = false;
        // The annotations stay on a terminating object, because changing one sends the service controller
        // down its create path even then.
        if self.subject.is_terminating() { self.notify(None) } else { self.erase_bookkeeping().notify(None) }
    }

    pub fn erase_bookkeeping(self) -> Self {
        names::BOOKKEEPING.into_iter().fold(self, |edit, key| edit.annotate(key, None))
    }

    pub fn withdraw(self, Withdrawal { annotations, spec, .. }: Withdrawal) -> Self {
        annotations
            .iter()
            .fold(Self { spec, ..self }, |edit, (key, value)| edit.annotate(key, value.as_deref()))
    }

    pub fn annotate(mut self, key: &str, value: Option<&str>) -> Self {
        if self.subject.annotation(key) != value {
            self.annotations.insert(key.to_owned(), value.into());
        }
        self
    }

    pub fn notify(mut self, notice: Option<&Notice>) -> Self {
        let old = self.subject.hold_condition();
        if old.is_some() || notice.is_some() {
            let others = self.subject.conditions.iter().filter(|condition| Some(*condition) != old).cloned();
            let now = || Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into();
            let ours = notice.map(|notice| {
                json!({
                    "type": names::CONDITION,
                    "status": "True",
                    "reason": notice.phase,
                    "message": notice.message,
                    "lastTransitionTime": old.map_or_else(now, |old| old["lastTransitionTime"].clone()),
                })
            });
            self.conditions = Some(others.chain(ours).collect());
        }
        self
    }

    pub fn changes_finalizer(&self) -> bool {
        self.guarded != self.subject.is_guarded()
    }

    /// A merge patch, which the API server refuses if the object has changed since it was read.
    pub fn patch(&self) -> Value {
        let Subject { reference, resource_version, .. } = self.subject;
        let mut patch = json!({"metadata": {"uid": reference.uid, "resourceVersion": resource_version}});
        if self.changes_finalizer() {
            let ours = self.guarded.then_some(names::FINALIZER);
            patch["metadata"]["finalizers"] = self.subject.foreign_finalizers().chain(ours).collect();
        }
        if !self.annotations.is_empty() {
            patch["metadata"]["annotations"] = self.annotations.clone().into();
        }
        if let Some(conditions) = &self.conditions {
            patch["status"] = json!({"conditions": conditions});
        }
        if let Some(spec) = &self.spec {
            patch["spec"] = spec.clone();
        }
        patch
    }

    /// Where it can, this writes through the status subresource. That can change finalizers and annotations too,
    /// and other people's webhooks, which may be down, seldom cover it.
    async fn send(&self, cluster: &Cluster, params: &PatchParams) -> kube::Result<DynamicObject> {
        let (reference, patch) = (&self.subject.reference, Patch::Merge(self.patch()));
        let api = cluster.objects(reference.kind, &reference.namespace);
        if self.avoids_status || self.spec.is_some() || reference.kind.info().is_custom_resource {
            api.patch(&reference.name, params, &patch).await
        } else {
            api.patch_status(&reference.name, params, &patch).await
        }
    }

    /// Asks whether the API server would accept the edit.
    pub async fn dry_run(self, cluster: &Cluster) -> Result<()> {
        Ok(self.send(cluster, &patch_params().dry_run()).await.map(drop)?)
    }

    /// For the exits. A policy, a dead webhook or the user's rights may bar only the status subresource.
    pub async fn apply_by_any_route(self, cluster: &Cluster) -> Result<Option<Subject>> {
        match self.clone().apply(cluster).await {
            Err(error) if error.is::<kube::Error>() && !is_conflict(&error) => {
                let second = Self { avoids_status: true, ..self }.apply(cluster).await;
                second.map_err(|other| if is_conflict(&other) { other } else { error })
            }
            outcome => outcome,
        }
    }

    /// Returns the object, unless it is gone.
    pub async fn apply(self, cluster: &Cluster) -> Result<Option<Subject>> {
        let Subject { reference, resource_version, .. } = self.subject;
        let written = self.send(cluster, &patch_params()).await;
        // Someone else let it go first. A missing namespace gives the same code, for an object that is still there.
        if written.as_ref().is_err_and(|error| has_status(error, 404))
            && cluster.exact_subject(reference).await?.is_none()
        {
            return Ok(None);
        }
        let written = Subject::from_dynamic(reference.kind, written?)?;
        // The answer to the write that removes an object's last finalizer may show the object as it was before.
        let was_last =
            self.subject.is_terminating() && !self.guarded && self.subject.foreign_finalizers().count() == 0;
        if was_last && (written.finalizers.is_empty() || cluster.exact_subject(reference).await?.is_none()) {
            return Ok(None);
        }
        ensure!(
            written.is_guarded() == self.guarded && written.resource_version != *resource_version,
            "the write to {reference} was undone, probably by an admission webhook"
        );
        Ok(Some(written))
    }
}

impl Cluster {
    pub async fn create_footprint(&self, footprint: &Footprint) -> kube::Result<Footprint> {
        self.all().create(&post_params(), footprint).await
    }

    pub async fn update_footprint(&self, footprint: &Footprint, record: Record) -> kube::Result<Footprint> {
        let updated = Footprint { status: Some(record), ..footprint.clone() }.with_labels();
        self.all().replace(&footprint.spec.object.uid, &post_params(), &updated).await
    }

    pub async fn delete_footprint(&self, footprint: &Footprint) -> kube::Result<()> {
        let preconditions = Preconditions {
            uid: footprint.metadata.uid.clone(),
            resource_version: footprint.metadata.resource_version.clone(),
        };
        let params = DeleteParams::default().preconditions(preconditions);
        unless_missing(self.all::<Footprint>().delete(&footprint.spec.object.uid, &params).await).map(drop)
    }

    /// Changes the latest stored record, if there is one and it is this cluster's.
    pub async fn amend_footprint(&self, uid: &str, amend: impl Fn(&mut Record)) -> Result<()> {
        retry_on_conflict(|| async {
            if let Some(footprint) = self.footprint(uid).await? {
                let mut record = footprint.record().clone();
                amend(&mut record);
                if record != *footprint.record() {
                    unless_missing(self.update_footprint(&footprint, record).await)?;
                }
            }
            Ok(())
        })
        .await
    }
}

/// Each call of `attempt` must read again before it decides and writes.
pub async fn retry_on_conflict<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let at_once = ConstantBuilder::new().with_delay(Duration::ZERO).with_max_times(9);
    attempt.retry(at_once).when(is_conflict).await
}

/// For the objects that the guard makes for itself.
pub fn own_metadata(name: &str) -> kube::api::ObjectMeta {
    let labels = [("app.kubernetes.io/name".to_owned(), names::APP.to_owned())].into();
    kube::api::ObjectMeta { name: Some(name.to_owned()), labels: Some(labels), ..Default::default() }
}
