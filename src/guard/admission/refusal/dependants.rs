//! Whose cleanup depends on the object that is being deleted.

use std::sync::Arc;

use kube::{CustomResourceExt, api::ObjectMeta};

use super::controllers::{self, NeededDeployments};
use crate::{
    cluster::View,
    domain::{
        Footprint, Kind, ObjectRef, Phase, Record,
        kinds::ingress::{CLASS_ANNOTATION, DEFAULT_CLASS_ANNOTATION},
        names,
    },
    provider::{Dependency, GuardedObject, PROFILES},
};

const RBAC: &str = "rbac.authorization.k8s.io";
/// The Role and RoleBinding with which the chart lets cloudhold read the Secrets of a namespace.
pub const SECRETS_ROLE: &str = "cloudhold-instance-secrets";

/// Resources on which the needed-for-cleanup label is ignored: they come and go in normal operation, and most
/// only inherit the label. The chart's webhook repeats the list.
pub const NEVER_BY_LABEL: [(&str, &str); 6] = [
    ("", "pods"),
    ("", "nodes"),
    ("", "endpoints"),
    ("discovery.k8s.io", "endpointslices"),
    ("apps", "replicasets"),
    ("apps", "controllerrevisions"),
];

/// What a controller is installed with, and cannot work without. Its own webhook, which needs the Service and the
/// Secret, must admit the write that removes its finalizer. The chart's webhook repeats the list.
pub const CONTROLLER_PARTS: [(&str, &str); 9] = [
    ("apps", "deployments"),
    ("apps", "daemonsets"),
    ("", "serviceaccounts"),
    ("", "services"),
    ("", "secrets"),
    (RBAC, "roles"),
    (RBAC, "rolebindings"),
    (RBAC, "clusterroles"),
    (RBAC, "clusterrolebindings"),
];

pub struct RefusalFacts<'a> {
    pub view: &'a View,
    pub deployments: &'a NeededDeployments,
    pub install_namespace: &'a str,
    pub trusted_namespaces: &'a [String],
    pub holds_configurations: bool,
    pub dry_run: bool,
}

/// The object that is being deleted.
pub struct DeleteTarget<'a> {
    pub group: &'a str,
    pub resource: &'a str,
    pub metadata: &'a ObjectMeta,
}

/// An object whose cleanup is still to come.
pub struct Dependant {
    object: ObjectRef,
    /// Unset until the loop has written it.
    footprint: Option<Arc<Footprint>>,
    dependencies: Vec<Dependency>,
}

pub fn is_labelled(metadata: &ObjectMeta) -> bool {
    let value = metadata.labels.as_ref().and_then(|labels| labels.get(names::NEEDED_FOR_CLEANUP));
    value.is_some_and(|value| value == "true")
}

/// Whether the object has the annotation that allows its deletion, or is already terminating.
pub fn is_past_protection(metadata: &ObjectMeta) -> bool {
    is_annotated(metadata, names::ALLOW_DELETE) || metadata.deletion_timestamp.is_some()
}

fn is_annotated(metadata: &ObjectMeta, key: &str) -> bool {
    metadata.annotations.as_ref().and_then(|annotations| annotations.get(key)).is_some_and(|is| is == "true")
}

pub fn all(view: &View) -> Vec<Dependant> {
    let recorded = (view.footprints().into_iter())
        .filter(|footprint| !matches!(footprint.record().phase, Phase::Released | Phase::Abandoned))
        .map(|footprint| Dependant::new(footprint.spec.object.clone(), Some(footprint), view));
    let unrecorded = (view.subjects().into_iter())
        .filter(|subject| subject.is_guarded() && view.footprint(&subject.reference.uid).is_none())
        .map(|subject| Dependant::new(subject.reference.clone(), None, view));
    recorded.chain(unrecorded).collect()
}

/// The objects whose cleanup depends on the target, sorted. Empty if the delete may go ahead.
pub fn of(target: &DeleteTarget, facts: &RefusalFacts) -> Vec<ObjectRef> {
    let ending = target.namespace().filter(|namespace| facts.view.is_terminating(namespace));
    if is_past_protection(target.metadata) || ending.is_some() && target.must_go_for_cleanup() {
        return Vec::new();
    }
    let mut dependants = all(facts.view);
    // A terminating namespace can wait only for its own objects, because nothing has asked those elsewhere to go.
    dependants.retain(|Dependant { object, .. }| {
        Some(&object.uid) != target.metadata.uid.as_ref()
            && ending.is_none_or(|namespace| namespace == object.namespace)
    });
    // Two guarded objects with the label must not wait for each other.
    let is_labelled_peer =
        |object: &ObjectRef| facts.view.object(object).is_some_and(|it| it.subject.is_needed_for_cleanup);
    if target.must_go_for_cleanup() {
        dependants.retain(|dependant| !is_labelled_peer(&dependant.object));
    }
    let needs = needs(target, facts);
    let mut objects = Vec::from_iter(dependants.into_iter().filter(needs).map(|dependant| dependant.object));
    objects.sort();
    objects
}

fn needs<'a>(target: &'a DeleteTarget, facts: &'a RefusalFacts) -> impl Fn(&Dependant) -> bool {
    let (name, namespace) = (target.name(), target.namespace());
    let is_namespace = (target.group, target.resource) == ("", "namespaces");
    let needed = if is_namespace { facts.deployments.in_namespace(name) } else { Vec::new() };
    let is_trusted = |namespace: &str| facts.trusted_namespaces.iter().any(|one| one == namespace);
    let has_label = is_labelled(target.metadata)
        && !NEVER_BY_LABEL.contains(&(target.group, target.resource))
        || is_trusted(name) && needed.iter().any(|needed| needed.is_labelled);
    // A label in a tenant's namespace counts only there, so that it cannot make other tenants' objects dependants.
    let label_reach = namespace.or(is_namespace.then_some(name)).filter(|namespace| !is_trusted(namespace));
    let is_cloudhold = target.is_cloudhold(facts.install_namespace);
    let controllers = controllers::having_part(target.metadata);

    move |dependant| {
        let by_label = has_label && label_reach.is_none_or(|reach| reach == dependant.object.namespace);
        let by_kind = || match (target.group, target.resource) {
            ("", "namespaces") => {
                needed.iter().any(|needed| dependant.is_served_by(&needed.controllers))
 // A Secret beside its instance is safe: in a terminating namespace, it goes after the instance.
 || name != dependant.namespace() && dependant.secrets().any(|(at, _)| at == name)
            }
            part if CONTROLLER_PARTS.contains(&part) && dependant.is_served_by(&controllers) => true,
            ("networking.k8s.io", "ingressclasses") => dependant.has_ingress_class(target, facts.view),
            (RBAC, "roles" | "rolebindings") if name == SECRETS_ROLE => {
                dependant.secrets().any(|(at, _)| Some(at) == namespace)
            }
            (RBAC, "clusterroles" | "clusterrolebindings") => {
                let mut roles = PROFILES.iter().flat_map(|profile| profile.cluster_roles);
                roles.any(|role| role.name == name && dependant.is_served_by(role.controllers))
            }
            _ => false,
        };
        is_cloudhold || by_label || by_kind() || dependant.dependencies.iter().any(|needed| target.is(needed))
    }
}

impl DeleteTarget<'_> {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty())
    }

    fn is(&self, Dependency { group, resource, namespace, name }: &Dependency) -> bool {
        (self.group, self.resource, self.namespace(), self.name())
            == (group, resource, namespace.as_deref(), name)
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

    /// Whether it is of a guarded kind, or of one that such an object waits for. In a terminating namespace these
    /// are never refused, as one refusal stops the deletion of the rest of their collection.
    fn must_go_for_cleanup(&self) -> bool {
        Kind::ALL.into_iter().any(|kind| {
            kind.info().group == self.group
                && (kind.info().plural == self.resource || kind.info().waits_for.contains(&self.resource))
        })
    }
}

impl Dependant {
    fn new(object: ObjectRef, footprint: Option<Arc<Footprint>>, view: &View) -> Self {
        let (subject, record) = (view.subject(&object), footprint.as_deref().map(Footprint::record));
        let guarded =
            GuardedObject { object: &object, subject: subject.as_deref(), record, classes: &view.classes() };
        let profiles = PROFILES.iter().filter(|profile| profile.kinds.contains(&object.kind));
        let dependencies = profiles.flat_map(|profile| (profile.dependencies)(&guarded)).collect();
        Self { object, footprint, dependencies }
    }

    fn record(&self) -> Option<&Record> {
        self.footprint.as_deref().map(Footprint::record)
    }

    /// Whether one of these controllers is needed for the cleanup. Earlier controllers do not count for a
    /// live object, which has none of their resources left.
    fn is_served_by(&self, controllers: &[&str]) -> bool {
        self.record().is_some_and(|record| {
            let earlier = record.identities.iter().filter(|_| record.phase != Phase::Live);
            record.current.iter().chain(earlier).any(|identity| controllers.contains(&&*identity.controller))
        })
    }

    /// The namespace and name of each Secret that holds credentials for the object's broker.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        self.dependencies.iter().filter_map(Dependency::as_secret)
    }

    pub fn namespace(&self) -> &str {
        &self.object.namespace
    }

    fn has_ingress_class(&self, class: &DeleteTarget, view: &View) -> bool {
        let Some(tracked) = view.object(&self.object) else { return false };
        let spec =
            tracked.subject.ingress().filter(|_| tracked.subject.annotation(CLASS_ANNOTATION).is_none());
        spec.is_some_and(|spec| match &spec.class {
            Some(name) => name == class.name(),
            None => is_annotated(class.metadata, DEFAULT_CLASS_ANNOTATION),
        })
    }
}
