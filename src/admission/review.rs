//! `admission.k8s.io/v1`. Objects stay unparsed until a webhook takes the few fields that it needs.

use k8s_openapi::{
    ByteString, api::authentication::v1::UserInfo, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use crate::{
    cluster::{api::ApiError, store::StoreError},
    model::{namespace::Namespace, text::quoted, values::Written},
};

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";

/// Why a request is not admitted.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    AlreadyExists(String),
    #[error("{0}; try again")]
    TryAgain(String),
    /// Not a verdict: the review itself is wrong.
    #[error("malformed AdmissionReview: {0}")]
    Malformed(String),
    /// Not a verdict either.
    #[error("nsalloc cannot decide at the moment: {0}")]
    Unavailable(#[from] StoreError),
}

impl From<ApiError> for Rejection {
    fn from(error: ApiError) -> Self {
        Self::Unavailable(error.into())
    }
}

impl From<serde_json::Error> for Rejection {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

#[derive(Debug, Default)]
pub struct Admission {
    /// JSON Patch operations.
    pub patch: Vec<Value>,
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
pub struct Kind {
    pub kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    uid: String,
    pub kind: Kind,
    #[serde(default)]
    pub namespace: String,
    pub user_info: UserInfo,
    #[serde(default)]
    pub dry_run: bool,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
pub struct Metadata {
    pub metadata: ObjectMeta,
}

impl Metadata {
    pub fn namespace(&self) -> Namespace {
        Namespace::from(&self.metadata)
    }

    /// The patch that adds `values`, and touches no other annotation.
    pub fn annotate(&self, values: &Written) -> Vec<Value> {
        let add = |path: String, value: Value| json!({"op": "add", "path": path, "value": value});
        if self.metadata.annotations.is_none() && !values.is_empty() {
            return vec![add("/metadata/annotations".into(), values.annotations().collect())];
        }
        values
            .annotations()
            .map(|(key, text)| add(format!("/metadata/annotations/{}", key.replace('/', "~1")), text.into()))
            .collect()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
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

impl Request {
    pub fn parse(body: &[u8]) -> Result<Self, Rejection> {
        let Review { api_version, kind, request } = serde_json::from_slice(body)?;
        if api_version != API_VERSION || kind != KIND {
            let got = format!("{} of {}", quoted(&kind), quoted(&api_version));
            return Err(Rejection::Malformed(format!("expected {KIND} of {API_VERSION}, got {got}")));
        }
        Ok(request)
    }

    pub fn expect_kind(&self, kind: &str) -> Result<(), Rejection> {
        let wrong = || {
            Rejection::Malformed(format!("this webhook reviews a {kind}, not {}", quoted(&self.kind.kind)))
        };
        (self.kind.kind == kind).then_some(()).ok_or_else(wrong)
    }

    pub fn object<T: DeserializeOwned>(&self) -> Result<T, Rejection> {
        parse(self.object.as_deref(), "object")
    }

    pub fn old_object<T: DeserializeOwned>(&self) -> Result<T, Rejection> {
        parse(self.old_object.as_deref(), "oldObject")
    }

    pub fn is_create(&self) -> bool {
        self.old_object.is_none()
    }

    /// The review that carries `verdict`, or the rejection again if it is no verdict.
    pub fn answer(&self, verdict: Verdict) -> Result<Value, Rejection> {
        let (Admission { patch, warnings }, status) = match verdict {
            Ok(admission) => (admission, None),
            Err(rejection) => {
                let (code, reason) = match rejection {
                    Rejection::Forbidden(_) => (403, "Forbidden"),
                    Rejection::Invalid(_) => (400, "BadRequest"),
                    Rejection::AlreadyExists(_) => (409, "AlreadyExists"),
                    Rejection::TryAgain(_) => (409, "Conflict"),
                    Rejection::Malformed(_) | Rejection::Unavailable(_) => return Err(rejection),
                };
                (
                    Admission::default(),
                    Some(json!({"code": code, "reason": reason, "message": rejection.to_string()})),
                )
            }
        };
        let patch = (!patch.is_empty()).then(|| ByteString(Value::from(patch).to_string().into_bytes()));
        let patch_type = patch.as_ref().map(|_| "JSONPatch");
        let response =
            Response { uid: &self.uid, allowed: status.is_none(), status, patch, patch_type, warnings };
        Ok(json!({"apiVersion": API_VERSION, "kind": KIND, "response": response}))
    }
}

fn parse<T: DeserializeOwned>(raw: Option<&RawValue>, field: &str) -> Result<T, Rejection> {
    let raw = raw.ok_or_else(|| Rejection::Malformed(format!("the request has no {field}")))?;
    Ok(serde_json::from_str(raw.get())?)
}
