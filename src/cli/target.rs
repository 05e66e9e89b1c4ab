//! The `KIND/NAME` that a command is about.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::{Usage, session::Session};
use crate::{
    cluster::View,
    domain::{Footprint, Kind, ObjectRef, Subject, parse},
};

#[derive(Clone, Debug, clap::Args)]
pub struct TargetFlags {
    /// The object, as for kubectl: svc/web, ingress/shop
    #[arg(value_name = "KIND/NAME", value_parser = Target::parse)]
    pub target: Target,

    /// The object's namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = parse::word)]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Target {
    Object(Kind, String),
    Namespace(String),
}

/// An object that has, or once had, the requested name. A name can be reused while the Footprint of an
/// earlier object remains.
pub struct StoredObject {
    pub object: ObjectRef,
    pub subject: Option<Arc<Subject>>,
    pub footprint: Option<Arc<Footprint>>,
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').ok_or("write it like svc/web")?;
        let name = parse::word(name).map_err(|error| format!("bad name: {error}"))?;
        match Kind::from_word(kind) {
            Some(kind) => Ok(Self::Object(kind, name)),
            None if matches!(&*kind.to_lowercase(), "ns" | "namespace" | "namespaces") => {
                Ok(Self::Namespace(name))
            }
            None => {
                let known = Kind::ALL.map(|kind| {
                    if kind.is_ambiguous() {
                        kind.info().short.to_owned()
                    } else {
                        kind.info().kind.to_lowercase()
                    }
                });
                Err(format!("the kind must be one of {}", known.join(", ")))
            }
        }
    }
}

impl TargetFlags {
    /// The UID is empty.
    pub fn named(&self, session: &Session) -> Result<ObjectRef> {
        let Target::Object(kind, name) = &self.target else {
            bail!(Usage("name one object; `cloudhold why namespace/NAME` lists those that are held".into()));
        };
        let namespace = self.namespace.as_deref().unwrap_or(session.cluster.client.default_namespace());
        let namespace = if kind.info().is_cluster_scoped { "" } else { namespace };
        Ok(ObjectRef { kind: *kind, namespace: namespace.to_owned(), name: name.clone(), uid: String::new() })
    }

    /// Loads the object and its vanished namesakes. If there are none, the error is [`NotStored`].
    pub async fn resolve(&self, session: &mut Session) -> Result<Vec<StoredObject>> {
        let named = self.named(session)?;
        session.load_named(&named).await?;
        let found = stored_objects(&session.view, |object| object.has_name_of(&named));
        match session.unread.first() {
            _ if !found.is_empty() => Ok(found),
            Some(unread) => bail!("there is no {named}, and its Footprint may have been missed: {unread}"),
            None => bail!(NotStored(named)),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("there is no {0}, and no Footprint of one")]
pub struct NotStored(pub ObjectRef);

/// Sorted by name, with an object that exists before its vanished namesakes.
pub fn stored_objects(view: &View, matches: impl Fn(&ObjectRef) -> bool) -> Vec<StoredObject> {
    let (subjects, footprints) = (view.subjects(), view.footprints());
    let objects = subjects.iter().map(|subject| &subject.reference);
    let mut objects: Vec<_> =
        objects.chain(footprints.iter().map(|footprint| &footprint.spec.object)).collect();
    // An object of a kind that could not be listed would look as if it had vanished.
    objects.retain(|object| matches(object) && view.is_listed(object.kind));
    objects.sort_by_cached_key(|object| {
        (&object.namespace, object.kind, &object.name, view.object(object).is_none(), &object.uid)
    });
    objects.dedup();
    let stored = |object: &ObjectRef| StoredObject {
        object: object.clone(),
        subject: view.subject(object),
        footprint: view.footprint(&object.uid),
    };
    objects.into_iter().map(stored).collect()
}
