//! AdmissionReview in, AdmissionReview out.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::{
    mutation::{self, Mutation, Surroundings, Write},
    releases::Sighted,
};
use crate::{
    kinds::{Kind, Manifest, Subject},
    names, text,
};

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";
/// The API server may cut a warning at 256 characters, but only once they total 4,096.
const MAX_WARNING: usize = 700;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: Cow<'a, str>,
    kind: Cow<'a, str>,
    #[serde(borrow)]
    request: Request<'a>,
}

/// The objects stay raw here, so that one which cannot be understood does not spoil the review.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    kind: GroupVersionKind,
    operation: String,
    sub_resource: Option<String>,
    namespace: Option<String>,
    #[serde(default)]
    user_info: User,
    dry_run: Option<bool>,
    options: Option<Options>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct GroupVersionKind {
    #[serde(default)]
    group: String,
    version: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

pub struct Answer {
    pub json: Vec<u8>,
    pub release: Option<Sighted>,
}

#[derive(Default)]
struct Decision {
    patch: Vec<Value>,
    warnings: Vec<String>,
    release: Option<Sighted>,
}

/// An error means that the body is no review, so that there is nobody to answer.
pub fn answer(body: &[u8], surroundings: &Surroundings) -> Result<Answer, String> {
    let review: Review = serde_json::from_slice(body).map_err(|error| format!("not an {KIND}: {error}"))?;
    if (&*review.api_version, &*review.kind) != (API_VERSION, KIND) {
        return Err(format!("expected {API_VERSION} {KIND}, not {} {}", review.api_version, review.kind));
    }
    let Decision { patch, warnings, release } =
        decide(&review.request, surroundings).unwrap_or_else(|cause| Decision {
            warnings: vec![format!("not guarded, because {cause}")],
            ..Decision::default()
        });
    let patch = (!patch.is_empty()).then(|| STANDARD.encode(Value::Array(patch).to_string()));
    let response = Response {
        uid: &review.request.uid,
        allowed: true,
        patch_type: patch.is_some().then_some("JSONPatch"),
        patch,
        warnings: warnings
            .iter()
            .map(|warning| text::clipped(&format!("cloudhold: {warning}"), MAX_WARNING))
            .collect(),
    };
    let json = serde_json::to_vec(&Reply { api_version: API_VERSION, kind: KIND, response });
    Ok(Answer { json: json.map_err(|error| error.to_string())?, release })
}

fn decide(request: &Request, surroundings: &Surroundings) -> Result<Decision, String> {
    let GroupVersionKind { group, version, kind } = &request.kind;
    let kind = Kind::from_gvk(group, version, kind)
        .ok_or_else(|| format!("{group}/{version} {kind} is an unknown kind"))?;
    let is_update = match &*request.operation {
        "CREATE" => false,
        "UPDATE" => true,
        _ => return Ok(Decision::default()),
    };
    let field_manager = request.options.as_ref().and_then(|options| options.field_manager.as_deref());
    if request.user_info.username == surroundings.username && field_manager == Some(names::APP) {
        return Ok(Decision::default());
    }

    let mut new = manifest(request.object, "object")?;
    let old = is_update.then(|| manifest(request.old_object, "oldObject")).transpose()?;
    // The API server drops a spec that is sent to the status subresource.
    if let (Some(old), Some("status")) = (&old, request.sub_resource.as_deref()) {
        new.spec.clone_from(&old.spec);
    }
    let has_annotations = new.has_annotations();
    let read = |manifest| {
        Subject::read(kind, manifest).map_err(|error| format!("the spec cannot be understood: {error}"))
    };
    let (mut new, old) = (read(new)?, old.map(read).transpose()?);
    if let Some(namespace) = &request.namespace {
        new.reference.namespace.clone_from(namespace);
    }

    let write = Write { new: &new, old: old.as_ref(), username: &request.user_info.username };
    let mutation = mutation::decide(&write, surroundings);
    let release = old.zip(mutation.parting_release.clone()).filter(|_| request.dry_run != Some(true));
    Ok(Decision {
        patch: patch(&new, has_annotations, &mutation),
        warnings: mutation.warnings,
        release: release.map(|(old, release)| Sighted { object: old.reference, release }),
    })
}

fn manifest(raw: Option<&RawValue>, field: &str) -> Result<Manifest, String> {
    let raw = raw.ok_or_else(|| format!("the review has no {field}"))?;
    serde_json::from_str(raw.get()).map_err(|error| format!("the {field} cannot be understood: {error}"))
}

/// JSON Patch operations that touch nothing but our finalizer and our annotations.
fn patch(new: &Subject, has_annotations: bool, mutation: &Mutation) -> Vec<Value> {
    let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let remove = |path: &str| json!({"op": "remove", "path": path});
    let mut operations = Vec::new();
    match (new.is_guarded(), mutation.guarded) {
        (false, true) if new.finalizers.is_empty() => {
            operations.push(add("/metadata/finalizers", json!([names::FINALIZER])))
        }
        (false, true) => operations.push(add("/metadata/finalizers/-", names::FINALIZER.into())),
        (true, false) => {
            let ours =
                new.finalizers.iter().enumerate().filter(|(_, finalizer)| *finalizer == names::FINALIZER);
            operations.extend(ours.rev().map(|(index, _)| remove(&format!("/metadata/finalizers/{index}"))));
        }
        _ => {}
    }
    let changes = Vec::from_iter(
        mutation.annotations.iter().filter(|(key, value)| new.annotation(key) != value.as_deref()),
    );
    if !has_annotations && !changes.is_empty() {
        operations.push(add("/metadata/annotations", json!({})));
    }
    for (key, value) in changes {
        let path = format!("/metadata/annotations/{}", key.replace('/', "~1"));
        operations.push(value.as_deref().map_or_else(|| remove(&path), |value| add(&path, value.into())));
    }
    operations
}
