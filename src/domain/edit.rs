//! What cloudhold writes on a user's object, besides its finalizer.

use super::{Identity, Phase, Subject, kinds::ingress};

const UNSERVED_CLASS: &str = "cloudhold.dev/withdrawn";

/// The condition that explains a hold on the object itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub phase: Phase,
    pub message: String,
}

/// An edit after which the provider no longer claims the object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Withdrawal {
    /// Annotations to set or remove. Admission sets them too, in the write that makes the withdrawal due.
    pub annotations: Vec<(&'static str, Option<String>)>,
    /// A merge patch of the spec, which only the loop can apply.
    pub spec: Option<serde_json::Value>,
    /// The edit is skipped if the record lists this identity. With that controller, the edit would delete
    /// resources that would have stayed if the object had simply vanished.
    pub unless_on_record: Option<Identity>,
    /// The controller is still provisioning, and the edit would make it lose track of what it has made. The object
    /// is then left to vanish instead, and is followed by its Footprint.
    pub is_too_early: bool,
}

impl Withdrawal {
    /// For a controller that serves an Ingress until it vanishes, and that reads the class annotation first.
    pub fn of_ingress_class(subject: &Subject) -> Option<Self> {
        (subject.ingress().is_some() && subject.foreign_finalizers().next().is_none()).then(|| Self {
            annotations: vec![(ingress::CLASS_ANNOTATION, Some(UNSERVED_CLASS.into()))],
            ..Self::default()
        })
    }
}
