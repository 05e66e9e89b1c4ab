//! What a provider claims, as data. The guard turns it into an admission policy.

use crate::domain::kinds::{
    Classes,
    ingress::{CLASS_ANNOTATION, IngressClass},
};

/// An object is claimed if it meets every term.
pub type ClaimRule = Vec<Term>;

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// The type of a Service.
    IsLoadBalancer,
    /// The class in the object's spec is one of these. `None` is for no class.
    ClassIn(Vec<Option<String>>),
    /// The annotation has one of these values. `None` is for a missing one.
    AnnotationIn(&'static str, Vec<Option<String>>),
    /// The annotation is missing, or matches this regular expression.
    AnnotationFits(&'static str, &'static str),
    Not(Box<Term>),
}

impl Term {
    pub fn class_in(classes: &[Option<&str>]) -> Self {
        Self::ClassIn(owned(classes))
    }

    pub fn annotation_in(key: &'static str, values: &[Option<&str>]) -> Self {
        Self::AnnotationIn(key, owned(values))
    }

    pub fn class_annotation_in(values: &[Option<&str>]) -> Self {
        Self::annotation_in(CLASS_ANNOTATION, values)
    }

    /// An Ingress names one of the chosen IngressClasses, or gets it as the default.
    pub fn has_ingress_class(classes: &Classes, is_chosen: impl Fn(&IngressClass) -> bool) -> Self {
        let named =
            classes.ingress.iter().filter(|(_, class)| is_chosen(class)).map(|(name, _)| Some(name.clone()));
        let default =
            classes.ingress.values().find(|class| class.is_default).filter(|class| is_chosen(class));
        Self::ClassIn(named.chain(default.map(|_| None)).collect())
    }

    pub fn classless_load_balancer() -> ClaimRule {
        vec![Self::IsLoadBalancer, Self::class_in(&[None])]
    }
}

fn owned(values: &[Option<&str>]) -> Vec<Option<String>> {
    values.iter().map(|value| value.map(str::to_owned)).collect()
}
