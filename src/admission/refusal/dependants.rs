//! Whose cleanup depends on the object that is being deleted.

use std::sync::Arc;

use kube::{CustomResourceExt, api::ObjectMeta};

use super::controllers::{self, Hosts};
use crate::{
    cluster::View,
    footprint::{Footprint, Phase, Record},
    kinds::{Kind, ObjectRef, ingress::CLASS_ANNOTATION, instance},
    names,
};

const RBAC: &str = "rbac.authorization.k8s.io";
const CATALOG: &str = instance::CATALOG.group;

/// They come and go in normal operation, and most inherit the label. The chart's webhook repeats the list.
pub const NEVER_BY_LABEL: [(&str, &str); 6] = [
    ("", "pods"),
    ("", "nodes"),
    ("", "endpoints"),
    ("discovery.k8s.io", "endpointslices"),
    ("apps", "replicasets"),
    ("apps", "controllerrevisions"),
];

pub struct Situation<'a> {
    pub view: &'a View,
    pub hosts: &'a Hosts,
    pub install_namespace: &'a str,
    pub trusted_namespaces: &'a [String],
    pub holds_configurations: bool,
    pub dry_run: bool,
}

/// The object that is being deleted.
pub struct Target<'a> {
    pub group: &'a str,
    pub resource: &'a str,
    pub metadata: &'a ObjectMeta,
}

/// An object whose cleanup is still to come.
pub struct Dependant {
    object: ObjectRef,
    /// Unset until the loop has written it.
    footprint: Option<Arc<Footprint>>,
}

pub fn is_labelled(metadata: &ObjectMeta) -> bool {
    let value = metadata.labels.as_ref().and_then(|labels| labels.get(names::NEEDED_FOR_CLEANUP));
    value.is_some_and(|value| value == "true")
}

/// It has the override, or is on its way already.
pub fn is_past_protection(metadata: &ObjectMeta) -> bool {
    is_annotated(metadata, names::ALLOW_DELETE) || metadata.deletion_timestamp.is_some()
}

fn is_annotated(metadata: &ObjectMeta, key: &str) -> bool {
    metadata.annotations.as_ref().and_then(|annotations| annotations.get(key)).is_some_and(|is| is == "true")
}

pub fn all(view: &View) -> Vec<Dependant> {
    let recorded = (view.footprints().into_iter())
        .filter(|footprint| !matches!(footprint.record().phase, Phase::Released | Phase::Abandoned))
        .map(|footprint| Dependant { object: footprint.spec.object.clone(), footprint: Some(footprint) });
    let unrecorded = (view.subjects().into_iter())
        .filter(|subject| subject.is_guarded() && view.footprint(&subject.reference.uid).is_none())
        .map(|subject| Dependant { object: subject.reference.clone(), footprint: None });
    recorded.chain(unrecorded).collect()
}

/// Sorted. Empty if the delete may go ahead.
pub fn of(target: &Target, situation: &Situation) -> Vec<ObjectRef> {
    let ending = target.namespace().filter(|namespace| situation.view.is_terminating(namespace));
    if is_past_protection(target.metadata) || ending.is_some() && target.must_go_for_cleanup() {
        return Vec::new();
    }
    let mut dependants = all(situation.view);
    // A namespace on its way out can wait only for its own objects: nothing has asked the others to go.
    dependants.retain(|Dependant { object, .. }| {
        Some(&object.uid) != target.metadata.uid.as_ref()
            && ending.is_none_or(|namespace| namespace == object.namespace)
    });
    // Two guarded objects with the label must not wait for each other.
    let is_labelled_peer =
        |object: &ObjectRef| situation.view.object(object).is_some_and(|it| it.subject.is_needed_for_cleanup);
    if target.must_go_for_cleanup() {
        dependants.retain(|dependant| !is_labelled_peer(&dependant.object));
    }
    let needs = needs(target, situation);
    let mut objects = Vec::from_iter(dependants.into_iter().filter(needs).map(|dependant| dependant.object));
    objects.sort();
    objects
}

fn needs<'a>(target: &'a Target, situation: &'a Situation) -> impl Fn(&Dependant) -> bool {
    let (name, namespace) = (target.name(), target.namespace());
    let is_namespace = (target.group, target.resource) == ("", "namespaces");
    let hosted = if is_namespace { situation.hosts.in_namespace(name) } else { Vec::new() };
    let is_trusted = |namespace: &str| situation.trusted_namespaces.iter().any(|one| one == namespace);
    let has_label = is_labelled(target.metadata)
        && !NEVER_BY_LABEL.contains(&(target.group, target.resource))
        || is_trusted(name) && hosted.iter().any(|hosted| hosted.is_labelled);
    // A tenant's label must not tie other tenants' objects to theirs.
    let label_reach = namespace.or(is_namespace.then_some(name)).filter(|namespace| !is_trusted(namespace));
    let is_cloudhold = target.is_cloudhold(situation.install_namespace);

    move |dependant| {
        let by_label = has_label && label_reach.is_none_or(|reach| reach == dependant.object.namespace);
        let by_kind = || match (target.group, target.resource) {
            ("", "namespaces") => {
                hosted.iter().any(|hosted| dependant.is_served_by(hosted.controllers))
                    || dependant.has_broker_in(name)
            }
            ("", "secrets") => dependant.secrets().any(|(at, own)| (Some(at), &*own) == (namespace, name)),
            ("apps", "deployments" | "daemonsets") => {
                dependant.is_served_by(controllers::run_by(target.metadata))
            }
            ("networking.k8s.io", "ingressclasses") => dependant.has_ingress_class(target, situation.view),
            (CATALOG, _) => dependant.is_offered_by(target, situation.view),
            (RBAC, "roles" | "rolebindings") if name == "cloudhold-instance-secrets" => {
                dependant.secrets().any(|(at, _)| Some(at) == namespace)
            }
            (RBAC, "clusterroles" | "clusterrolebindings") if name == "cloudhold-patch-services" => {
                dependant.is_served_by(&["cce-service-controller"])
            }
            _ => false,
        };
        is_cloudhold || by_label || by_kind()
    }
}

impl Target<'_> {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty())
    }

    /// Whether it is one of the install file's objects.
    pub fn is_cloudhold(&self, install_namespace: &str) -> bool {
        match (self.group, self.resource) {
            ("", "namespaces") => self.name() == install_namespace,
            ("apiextensions.k8s.io", "customresourcedefinitions") => self.name() == Footprint::crd_name(),
            (RBAC, "clusterroles" | "clusterrolebindings") | ("scheduling.k8s.io", "priorityclasses") => {
                self.name() == names::APP
            }
            ("", "services" | "serviceaccounts")
            | ("apps", "deployments")
            | ("policy", "poddisruptionbudgets")
            | (RBAC, "roles" | "rolebindings") => {
                (self.namespace(), self.name()) == (Some(install_namespace), names::APP)
            }
            _ => false,
        }
    }

    /// A refusal stops the deletion of the rest of a collection, and an instance waits for its bindings.
    fn must_go_for_cleanup(&self) -> bool {
        Kind::ALL.into_iter().any(|kind| {
            kind.info().group == self.group
                && (kind.info().plural == self.resource
                    || kind.is_instance() && self.resource == "servicebindings")
        })
    }
}

impl Dependant {
    fn record(&self) -> Option<&Record> {
        self.footprint.as_deref().map(Footprint::record)
    }

    fn located(&self, key: &str) -> Option<&str> {
        self.record()?.located.as_ref()?.get(key)
    }

    /// A live object has nothing left of its earlier controllers'.
    fn is_served_by(&self, controllers: &[&str]) -> bool {
        self.record().is_some_and(|record| {
            let earlier = record.identities.iter().filter(|_| record.phase != Phase::Live);
            record.current.iter().chain(earlier).any(|identity| controllers.contains(&&*identity.controller))
        })
    }

    /// The namespace and name of each Secret that opens its broker.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, String)> {
        let suffixes: &[&str] = if self.object.kind == Kind::SapInstance { &["", "-tls"] } else { &[""] };
        let secret = self.located("secret").and_then(|path| path.split_once('/'));
        suffixes.iter().filter_map(move |suffix| secret.map(|(at, name)| (at, format!("{name}{suffix}"))))
    }

    pub fn namespace(&self) -> &str {
        &self.object.namespace
    }

    /// A Secret beside the instance needs no such help: it outlasts the instance in a terminating namespace.
    fn has_broker_in(&self, namespace: &str) -> bool {
        let is_own = namespace == self.object.namespace;
        let url = self.located("url").and_then(|url| reqwest::Url::parse(url).ok());
        let labels =
            Vec::from_iter(url.iter().filter_map(reqwest::Url::host_str).flat_map(|host| host.split('.')));
        let runs_there = matches!(labels[..], [_, at] | [_, at, "svc", ..] if at == namespace);
        // A tenant chooses the URL of a namespaced broker.
        runs_there && (is_own || self.located("namespaced").is_none())
            || !is_own && self.secrets().any(|(at, _)| at == namespace)
    }

    fn has_ingress_class(&self, class: &Target, view: &View) -> bool {
        let Some(tracked) = view.object(&self.object) else { return false };
        let spec =
            tracked.subject.ingress().filter(|_| tracked.subject.annotation(CLASS_ANNOTATION).is_none());
        spec.is_some_and(|spec| match &spec.class {
            Some(name) => name == class.name(),
            None => is_annotated(class.metadata, "ingressclass.kubernetes.io/is-default-class"),
        })
    }

    /// Whether the target is its broker, class or plan in Service Catalog.
    fn is_offered_by(&self, target: &Target, view: &View) -> bool {
        let tracked = view.object(&self.object).filter(|_| self.object.kind == Kind::CatalogInstance);
        let Some(instance) = tracked.as_ref().and_then(|tracked| tracked.subject.instance()) else {
            return false;
        };
        let name = match target.resource.trim_start_matches("cluster") {
            "servicebrokers" => self.located("broker"),
            "serviceclasses" => instance.class.as_deref(),
            "serviceplans" => instance.plan.as_deref(),
            _ => None,
        };
        (instance.namespaced.then_some(self.namespace()), name) == (target.namespace(), Some(target.name()))
    }
}
