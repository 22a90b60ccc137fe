//! A deadline on every call, and errors that say what was being done.

use std::time::Duration;

use kube::{Api, api::ListParams};
use serde::de::DeserializeOwned;

use crate::model::text::escaped;

pub const PAGE_SIZE: u32 = 500;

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

/// A consistent list, page by page: it shows every write that finished before it began.
pub async fn for_each_listed<K: Clone + DeserializeOwned + std::fmt::Debug>(
    action: &'static str,
    api: &Api<K>,
    params: ListParams,
    mut visit: impl FnMut(&K),
) -> Result<(), ApiError> {
    let mut params = params.limit(PAGE_SIZE);
    loop {
        let page = call(action, api.list(&params)).await?;
        page.items.iter().for_each(&mut visit);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}
