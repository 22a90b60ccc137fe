//! Every way in which a request is not admitted. A denial's message gives the values and the way out.

use std::time::Duration;

use axum::http::StatusCode;

use super::body::BodyError;
use crate::{
    allocator::{NoLedger, StoreError},
    k8s::{ApiError, CONFIG_NAME, LEDGER_NAME, config_map::ConfigMapError},
    model::{
        allocation::{Overlap, Problem, Refusal, UnsafeChange},
        cluster::{ADOPT_POD_PREFIX, Unread},
        moves::NotAdoptPod,
        pods::PodTooLarge,
        text::{counted, joined, quoted},
        values::{Name, NoSuchMode, SHARED_ANNOTATION, Values},
    },
};

pub const CONFIRM_DELETION: &str = "nsalloc.dev/confirm-deletion";

#[derive(Debug)]
pub enum Rejection {
    Denied(Box<Denial>),
    NoVerdict(NoVerdict),
}

/// nsalloc has decided against the request.
#[derive(Debug, thiserror::Error)]
pub enum Denial {
    #[error("{} is not a namespace's name, which has up to 63 lowercase letters, digits and '-'", quoted(.0))]
    BadName(Name),
    #[error("namespaces {0:?} already exists")]
    AlreadyExists(Name),
    #[error(
        "namespace {name:?}: {} needs the verb assign on allocations.nsalloc.dev; \
         leave that out, or ask for the ClusterRole nsalloc-assign",
        joined(privileges, " and ")
    )]
    NeedsAssign { name: Name, privileges: Vec<String> },
    #[error("namespace {name:?}: {problem}")]
    Invalid { name: Name, problem: Problem },
    #[error(transparent)]
    Overlap(OverlapNotice),
    #[error("namespace {name:?}: {values}: {refusal}; try again")]
    TryAgain { name: Name, values: Values, refusal: Refusal },
    #[error(
        "namespace {name:?}: {values}: {refusal}; create it without these values, \
         then run `nsalloc reassign {name} --to RANGE`"
    )]
    TooWide { name: Name, values: Values, refusal: Refusal },
    #[error("namespace {} does not exist", quoted(.0))]
    NoNamespace(Name),
    #[error("namespace {name:?}: {cause}")]
    NoSuchMode { name: Name, cause: NoSuchMode },
    #[error("nsalloc admits nothing that it could not judge: {0}")]
    NotJudged(NoVerdict),
    /// Of a pod or a claim.
    #[error("namespace {name:?}: {}", joined(violations, ". "))]
    Workload { name: Name, violations: Vec<String> },
    #[error("a pod named {ADOPT_POD_PREFIX}... runs as root, and only as `nsalloc adopt` makes it: {0}")]
    NotAdoptPod(NotAdoptPod),
    #[error("a pod named {ADOPT_POD_PREFIX}... runs as root, so nobody may enter it; read its log instead")]
    EnterAdoptPod,
    #[error(
        "a pod named {ADOPT_POD_PREFIX}... must have nsalloc's image: {0}; `nsalloc doctor` says what is amiss"
    )]
    UnknownImage(Unread),
    #[error("{CONFIG_NAME}: {0}")]
    InvalidConfig(ConfigMapError),
    #[error("{CONFIG_NAME}: {0}")]
    UnsafeConfig(UnsafeChange),
    #[error(
        "{LEDGER_NAME} records the blocks of {}{}, and which blocks rest; to delete it all the same, \
         annotate it with {CONFIRM_DELETION}=true",
        if *has_more { format!("more than {count} namespaces") } else { counted(count, "namespace") },
        names.as_ref().map(|names| format!(" ({names})")).unwrap_or_default()
    )]
    LedgerInUse { count: usize, has_more: bool, names: Option<String> },
}

/// An overlap as the requester is told of it.
#[derive(Debug, thiserror::Error)]
#[error(
    "namespace {name:?}: {}; {way_out}, or set {SHARED_ANNOTATION}=true",
    if *may_see_other { overlap.to_string() } else { format!("{} overlaps another namespace", overlap.value) }
)]
pub struct OverlapNotice {
    pub name: Name,
    pub overlap: Overlap,
    pub may_see_other: bool,
    pub way_out: &'static str,
}

impl Denial {
    /// The code and the reason of the `Status` that the requester gets.
    pub fn status(&self) -> (u16, &'static str) {
        match self {
            Self::NotJudged(cause) if cause.status().is_server_error() => (503, "ServiceUnavailable"),
            Self::BadName(_)
            | Self::NotJudged(_)
            | Self::NoSuchMode { .. }
            | Self::Invalid { .. }
            | Self::InvalidConfig(_)
            | Self::UnsafeConfig(_) => (400, "BadRequest"),
            Self::NeedsAssign { .. }
            | Self::Overlap(_)
            | Self::TooWide { .. }
            | Self::NoNamespace(_)
            | Self::Workload { .. }
            | Self::NotAdoptPod(_)
            | Self::EnterAdoptPod
            | Self::UnknownImage(_)
            | Self::LedgerInUse { .. } => (403, "Forbidden"),
            Self::AlreadyExists(_) => (409, "AlreadyExists"),
            Self::TryAgain { .. } => (409, "Conflict"),
        }
    }
}

/// nsalloc has not decided, so the webhook's failure policy does.
#[derive(Debug, thiserror::Error)]
pub enum NoVerdict {
    #[error(transparent)]
    ReadBody(#[from] BodyError),
    #[error("malformed AdmissionReview: {0}")]
    Parse(#[from] MalformedReview),
    #[error("nsalloc cannot decide at the moment: {0}")]
    Unavailable(#[from] StoreError),
    #[error("nsalloc came to no decision within {0:?}; the API server may be slow to answer it")]
    Timeout(Duration),
}

#[derive(Debug, thiserror::Error)]
pub enum MalformedReview {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(
        "expected AdmissionReview of admission.k8s.io/v1, got {} of {}",
        quoted(kind),
        quoted(api_version)
    )]
    Version { kind: String, api_version: String },
    #[error("this webhook reviews a {expected}, not {}", quoted(found))]
    Kind { expected: &'static str, found: String },
    #[error("the request has no {0}")]
    Missing(&'static str),
    #[error("{} has no pod template", quoted(kind))]
    NoTemplate { kind: String },
    #[error(transparent)]
    PodTooLarge(#[from] PodTooLarge),
}

impl NoVerdict {
    /// Otherwise the requester may have caused it, by what it sent or by how much.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    pub fn status(&self) -> StatusCode {
        match self {
            Self::ReadBody(BodyError::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::ReadBody(BodyError::Read(_)) | Self::Parse(_) => StatusCode::BAD_REQUEST,
            Self::ReadBody(BodyError::Busy) | Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Timeout(_) => StatusCode::GATEWAY_TIMEOUT,
        }
    }
}

impl Rejection {
    /// For a request that no failure policy may admit.
    pub fn into_denial(self) -> Self {
        match self {
            Self::NoVerdict(cause) => Denial::NotJudged(cause).into(),
            denied @ Self::Denied(_) => denied,
        }
    }
}

impl From<Denial> for Rejection {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial.into())
    }
}

impl From<MalformedReview> for Rejection {
    fn from(error: MalformedReview) -> Self {
        Self::NoVerdict(error.into())
    }
}

impl From<StoreError> for Rejection {
    fn from(error: StoreError) -> Self {
        Self::NoVerdict(error.into())
    }
}

impl From<ApiError> for Rejection {
    fn from(error: ApiError) -> Self {
        StoreError::from(error).into()
    }
}

impl From<NoLedger> for Rejection {
    fn from(error: NoLedger) -> Self {
        StoreError::from(error).into()
    }
}
