//! A deadline on every call, and errors that say what was being done.

use std::{fmt::Debug, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{API_GROUP, FIELD_MANAGER};
use crate::model::{
    cluster::Unread,
    text::{escaped, joined},
};

pub const PAGE_SIZE: u32 = 500;
const MOST_RETRIES: usize = 4;
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Just past the 34 seconds after which the API server gives up on a write.
const DEADLINE: Duration = Duration::from_secs(35);

#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct ApiError {
    action: &'static str,
    cause: String,
    /// The HTTP status, if there was an answer.
    code: Option<u16>,
    is_from_nsalloc: bool,
}

impl ApiError {
    pub fn new(action: &'static str, error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let is_from_nsalloc =
                    status.details.as_ref().is_some_and(|details| details.group == API_GROUP);
                Self { action, cause: escaped(&status.message), code: Some(status.code), is_from_nsalloc }
            }
            other => Self::unanswered(action, root_cause(other)),
        }
    }

    pub fn unanswered(action: &'static str, cause: String) -> Self {
        Self { action, cause, code: None, is_from_nsalloc: false }
    }

    /// Whether one of nsalloc's own webhooks denied the request.
    pub fn is_from_nsalloc(&self) -> bool {
        self.is_from_nsalloc
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub fn code(&self) -> Option<u16> {
        self.code
    }

    /// Whether the write is certain not to have landed.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code, Some(400..=407 | 409..=498))
    }

    /// Kubernetes gives this refusal no reason of its own, so only its words tell it from a policy's.
    pub fn is_over_quota(&self) -> bool {
        self.code == Some(403) && self.cause.contains("exceeded quota")
    }

    /// Whether the same request may well succeed a moment later.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, None | Some(408 | 429 | 500..))
    }

    /// Whether the connection itself failed, or stayed silent.
    pub fn is_unanswered(&self) -> bool {
        self.code.is_none()
    }

    /// The object is not in the state that the write assumed.
    pub fn is_outdated(&self) -> bool {
        matches!(self.code, Some(404 | 409))
    }
}

impl From<ApiError> for Unread {
    fn from(error: ApiError) -> Self {
        match error.code {
            Some(403) if !error.is_from_nsalloc => Self::skipped(error.to_string()),
            Some(404) => Self::missing(error.to_string()),
            _ => Self::failed(error.to_string()),
        }
    }
}

/// A write has landed only if its answer shows it, since a mutating webhook can change it on its way.
/// `sent` maps each annotation to its text, or to null for one that is removed.
pub fn check_annotations(action: &'static str, sent: &Value, stored: &ObjectMeta) -> Result<(), ApiError> {
    let stored = json!(stored.annotations);
    let lost = sent.as_object().into_iter().flatten().filter(|&(key, value)| stored[key] != *value);
    let lost = joined(lost.map(|(key, _)| key), ", ");
    if lost.is_empty() {
        return Ok(());
    }
    let cause = format!(
        "the API server took the write, and did not store {lost} as sent; look for another mutating webhook that drops or changes annotations"
    );
    // This is no refusal, since a part of the write may have landed.
    Err(ApiError { action, cause, code: Some(200), is_from_nsalloc: false })
}

/// What is gone already needs nothing.
pub fn unless_gone<T>(outcome: Result<T, ApiError>) -> Result<(), ApiError> {
    match outcome {
        Err(error) if error.code() != Some(404) => Err(error),
        _ => Ok(()),
    }
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    escaped(&root.to_string())
}

pub async fn call<T>(
    action: &'static str,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    match tokio::time::timeout(DEADLINE, request).await {
        Ok(answer) => answer.map_err(|error| ApiError::new(action, &error)),
        Err(_) => Err(ApiError::unanswered(action, format!("no answer within {DEADLINE:?}"))),
    }
}

/// For a request that may be made twice. It is tried again when the API server says that it is busy or in trouble.
pub async fn call_with_retries<T, F: Future<Output = kube::Result<T>>>(
    action: &'static str,
    request: impl Fn() -> F,
) -> Result<T, ApiError> {
    let pauses = ExponentialBuilder::new().with_min_delay(FIRST_RETRY_PAUSE).with_max_times(MOST_RETRIES);
    let attempt = || call(action, request());
    attempt.retry(pauses).when(|error| error.is_transient() && !error.is_unanswered()).await
}

/// What an `Api` needs of its type of object.
pub trait Object: Resource + Clone + DeserializeOwned + Debug + Send + 'static {}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Object for K {}

pub async fn create<K: Object + Serialize>(
    action: &'static str,
    api: &Api<K>,
    new: &K,
) -> Result<K, ApiError> {
    call(action, api.create(&PostParams::default(), new)).await
}

/// It fails unless the object is still at the version that `new` has.
pub async fn replace<K: Object + Serialize>(
    action: &'static str,
    api: &Api<K>,
    new: &K,
) -> Result<K, ApiError> {
    call(action, api.replace(&new.name_any(), &PostParams::default(), new)).await
}

pub async fn merge<K: Object>(
    action: &'static str,
    api: &Api<K>,
    name: &str,
    patch: &Value,
) -> Result<K, ApiError> {
    let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    call(action, api.patch(name, &params, &Patch::Merge(patch))).await
}

pub async fn delete<K: Object>(action: &'static str, api: &Api<K>, name: &str) -> Result<(), ApiError> {
    let params = DeleteParams::default();
    unless_gone(call_with_retries(action, || api.delete(name, &params)).await)
}

/// A consistent list, page by page: it shows every write that finished before it began. Returns its version.
pub async fn for_each_listed<K: Object>(
    action: &'static str,
    api: &Api<K>,
    mut visit: impl FnMut(&K),
) -> Result<String, ApiError> {
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let page = call_with_retries(action, || api.list(&params)).await?;
        page.items.iter().for_each(&mut visit);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(page.metadata.resource_version.unwrap_or_default());
        }
    }
}

/// What `keep` makes of each object of a consistent list.
pub async fn list<K: Object, T, All: Default + Extend<T>>(
    action: &'static str,
    api: &Api<K>,
    keep: impl Fn(&K) -> T,
) -> Result<All, ApiError> {
    let mut all = All::default();
    for_each_listed(action, api, |object| all.extend([keep(object)])).await?;
    Ok(all)
}
