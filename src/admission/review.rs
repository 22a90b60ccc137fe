//! `admission.k8s.io/v1`. Objects stay unparsed until a webhook takes the few fields that it needs.

use std::collections::BTreeMap;

use json_patch::PatchOperation;
use k8s_openapi::{
    ByteString,
    api::core::v1::ObjectReference,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::rejection::{Denial, MalformedReview, Rejection};
use crate::{k8s::API_GROUP, model::values::Namespace};

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";

#[derive(Debug, Default)]
pub struct Admission {
    pub patch: Vec<PatchOperation>,
    pub warnings: Vec<String>,
}

pub type Verdict = Result<Admission, Rejection>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    api_version: String,
    kind: String,
    request: Request,
}

#[derive(Deserialize)]
pub struct RequestKind {
    pub kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    uid: String,
    pub kind: RequestKind,
    #[serde(default)]
    pub namespace: String,
    pub user_info: UserInfo,
    #[serde(default)]
    pub dry_run: bool,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
pub struct UserInfo {
    pub username: Option<String>,
    pub uid: Option<String>,
    pub groups: Option<Box<RawValue>>,
    pub extra: Option<Box<RawValue>>,
}

impl UserInfo {
    pub fn is_node(&self) -> bool {
        let groups = self.groups.as_ref().and_then(|raw| serde_json::from_str::<Vec<String>>(raw.get()).ok());
        groups.into_iter().flatten().any(|group| group == "system:nodes")
    }
}

/// An object, by the metadata that the webhooks read. `managedFields` is often most of an object, and is skipped.
#[derive(Deserialize)]
pub struct Object {
    pub metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: Option<String>,
    pub generate_name: Option<String>,
    pub uid: Option<String>,
    deletion_timestamp: Option<Time>,
    labels: Option<BTreeMap<String, String>>,
    pub annotations: Option<BTreeMap<String, String>>,
    pub owner_references: Option<Vec<OwnerReference>>,
}

impl Metadata {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// For an Event about the object, which is of the core group.
    pub fn reference(self, kind: &str, namespace: &str) -> ObjectReference {
        ObjectReference {
            api_version: Some("v1".into()),
            kind: Some(kind.into()),
            name: self.name,
            uid: self.uid,
            namespace: Some(namespace.into()),
            ..ObjectReference::default()
        }
    }
}

/// The namespace in a request.
pub struct ReviewedNamespace {
    pub namespace: Namespace,
    annotations: Option<BTreeMap<String, String>>,
}

impl From<Object> for ReviewedNamespace {
    fn from(Object { metadata }: Object) -> Self {
        let Metadata { name, uid, deletion_timestamp, labels, annotations, .. } = metadata;
        let metadata =
            ObjectMeta { name, uid, deletion_timestamp, labels, annotations, ..ObjectMeta::default() };
        Self { namespace: Namespace::from(&metadata), annotations: metadata.annotations }
    }
}

impl ReviewedNamespace {
    pub fn new_in(request: &Request) -> Result<Self, MalformedReview> {
        request.expect_kind("Namespace")?;
        let mut new = Self::from(request.object::<Object>()?);
        if request.is_create() {
            // A restore may bring the uid and the state of the namespace that it was taken from.
            (new.namespace.uid, new.namespace.terminating) = ("".into(), false);
        }
        Ok(new)
    }

    pub fn old_in(request: &Request) -> Result<Self, MalformedReview> {
        Ok(request.old_object::<Object>()?.into())
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// The patch that adds these annotations, and touches no other.
    pub fn annotate<'a>(
        &self,
        additions: impl Iterator<Item = (&'static str, &'a str)>,
    ) -> Vec<PatchOperation> {
        let additions: BTreeMap<_, _> = additions.collect();
        let needs_map = self.annotations.is_none() && !additions.is_empty();
        let bare = if needs_map { json!({}) } else { json!({"annotations": {}}) };
        json_patch::diff(&json!({"metadata": bare}), &json!({"metadata": {"annotations": additions}})).0
    }
}

/// The review that goes back to the API server.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    api_version: &'static str,
    kind: &'static str,
    response: Response,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    uid: String,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<ByteString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

impl Answer {
    fn new(response: Response) -> Self {
        Self { api_version: API_VERSION, kind: KIND, response }
    }

    pub fn denial(uid: String, denial: &Denial) -> Self {
        let (code, reason) = denial.status();
        let status = json!({"code": code, "reason": reason, "message": denial.to_string(), "details": {"group": API_GROUP}});
        Self::new(Response { uid, allowed: false, status: Some(status), ..Response::default() })
    }

    pub fn is_allowed(&self) -> bool {
        self.response.allowed
    }
}

impl Request {
    pub fn parse(body: &[u8]) -> Result<Self, MalformedReview> {
        let Review { api_version, kind, request } = serde_json::from_slice(body)?;
        if api_version != API_VERSION || kind != KIND {
            return Err(MalformedReview::Version { kind, api_version });
        }
        Ok(request)
    }

    pub fn expect_kind(&self, expected: &'static str) -> Result<(), MalformedReview> {
        if self.kind.kind != expected {
            return Err(MalformedReview::Kind { expected, found: self.kind.kind.clone() });
        }
        Ok(())
    }

    pub fn object<T: DeserializeOwned>(&self) -> Result<T, MalformedReview> {
        parse(self.object.as_deref(), "object")
    }

    /// The part of the object at a JSON pointer, if it has one. The rest is not parsed.
    pub fn object_part<T: DeserializeOwned>(&self, pointer: &str) -> Result<Option<T>, MalformedReview> {
        let mut part = self.object.as_deref().ok_or(MalformedReview::Missing("object"))?;
        for key in pointer.split('/').skip(1) {
            let Some(inner) = serde_json::from_str::<BTreeMap<String, &RawValue>>(part.get())?.remove(key)
            else {
                return Ok(None);
            };
            part = inner;
        }
        Ok(Some(serde_json::from_str(part.get())?))
    }

    pub fn old_object<T: DeserializeOwned>(&self) -> Result<T, MalformedReview> {
        parse(self.old_object.as_deref(), "oldObject")
    }

    pub fn is_create(&self) -> bool {
        self.old_object.is_none()
    }

    pub fn is_delete(&self) -> bool {
        self.object.is_none()
    }

    pub fn allow(self, Admission { patch, warnings }: Admission) -> Answer {
        let mut response = Response { uid: self.uid, allowed: true, warnings, ..Response::default() };
        if !patch.is_empty() {
            response.patch = Some(ByteString(json!(patch).to_string().into_bytes()));
            response.patch_type = Some("JSONPatch");
        }
        Answer::new(response)
    }

    pub fn deny(self, denial: &Denial) -> Answer {
        Answer::denial(self.uid, denial)
    }
}

/// The request's `uid`, from the first bytes of a review that cannot be parsed. The API server writes it first, and
/// takes an answer without it for an error.
pub fn uid_at_start(head: &[u8]) -> Option<String> {
    let head = String::from_utf8_lossy(head);
    let (_, rest) = head.split_once(r#""request":{"uid":""#)?;
    Some(rest.split_once('"')?.0.into())
}

fn parse<T: DeserializeOwned>(raw: Option<&RawValue>, field: &'static str) -> Result<T, MalformedReview> {
    Ok(serde_json::from_str(raw.ok_or(MalformedReview::Missing(field))?.get())?)
}
