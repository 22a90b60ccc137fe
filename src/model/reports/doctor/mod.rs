//! What `doctor` makes of what it has read. Each check is a function from objects to a verdict.

pub mod classes;
pub mod cluster;
pub mod installation;
pub mod volumes;
pub mod webhooks;

use serde::Serialize;

use crate::model::text::first_few;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Passed,
    /// Nothing is wrong yet.
    Warning,
    Failed,
    /// The caller may not make the check, or there is nothing to make it on.
    Skipped,
    /// No API shows it.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub status: CheckStatus,
    pub message: String,
    pub way_out: Option<&'static str>,
}

impl Diagnosis {
    pub fn passed(message: impl Into<String>) -> Self {
        Self { status: CheckStatus::Passed, message: message.into(), way_out: None }
    }

    pub fn skipped(message: impl Into<String>) -> Self {
        Self { status: CheckStatus::Skipped, message: message.into(), way_out: None }
    }

    pub fn warning(message: impl Into<String>, way_out: &'static str) -> Self {
        Self { status: CheckStatus::Warning, message: message.into(), way_out: Some(way_out) }
    }

    /// Makes a failure a warning, unless something relies on what was checked.
    fn failed_only_if(mut self, is_relied_on: bool) -> Self {
        if self.status == CheckStatus::Failed && !is_relied_on {
            self.status = CheckStatus::Warning;
        }
        self
    }

    pub fn failed(message: impl Into<String>, way_out: &'static str) -> Self {
        Self { status: CheckStatus::Failed, message: message.into(), way_out: Some(way_out) }
    }

    /// Fails if there are `culprits`, and names the first few after `wrong`.
    pub fn unless_any(culprits: &[String], good: &str, wrong: &str, way_out: &'static str) -> Self {
        if culprits.is_empty() {
            return Self::passed(good);
        }
        Self::failed(format!("{wrong}: {}", first_few(culprits)), way_out)
    }
}
