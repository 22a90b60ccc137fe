//! A deadline on every call, and errors that say what was being done.

use std::time::Duration;

use kube::{Api, api::ListParams};
use serde::de::DeserializeOwned;

use crate::model::text::escaped;

const PAGE_SIZE: u32 = 500;
const MOST_RETRIES: u32 = 4;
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
}

impl ApiError {
    pub fn new(action: &'static str, error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                Self { action, cause: escaped(&status.message), code: Some(status.code) }
            }
            other => Self { action, cause: root_cause(other), code: None },
        }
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
        Err(_) => Err(ApiError { action, cause: format!("no answer within {DEADLINE:?}"), code: None }),
    }
}

/// For a request that may be made twice. It is tried again when the API server says that it is busy or in trouble.
pub async fn call_with_retries<T, F: Future<Output = kube::Result<T>>>(
    action: &'static str,
    request: impl Fn() -> F,
) -> Result<T, ApiError> {
    for retries in 0..MOST_RETRIES {
        match call(action, request()).await {
            Err(error) if error.is_transient() && !error.is_unanswered() => {
                tokio::time::sleep(FIRST_RETRY_PAUSE * (1 << retries)).await;
            }
            outcome => return outcome,
        }
    }
    call(action, request()).await
}

/// A consistent list, page by page: it shows every write that finished before it began. Returns its version.
pub async fn for_each_listed<K: Clone + DeserializeOwned + std::fmt::Debug>(
    action: &'static str,
    api: &Api<K>,
    params: ListParams,
    mut visit: impl FnMut(&K),
) -> Result<String, ApiError> {
    let mut params = params.limit(PAGE_SIZE);
    loop {
        let page = call_with_retries(action, || api.list(&params)).await?;
        page.items.iter().for_each(&mut visit);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(page.metadata.resource_version.unwrap_or_default());
        }
    }
}

/// A consistent list of objects as plain JSON.
pub async fn list_as_json<K: Clone + DeserializeOwned + serde::Serialize + std::fmt::Debug>(
    action: &'static str,
    api: &Api<K>,
    params: ListParams,
) -> Result<Vec<serde_json::Value>, ApiError> {
    let mut objects = Vec::new();
    for_each_listed(action, api, params, |object| objects.push(serde_json::json!(object))).await?;
    Ok(objects)
}
