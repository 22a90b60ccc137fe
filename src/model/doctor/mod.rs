//! What `doctor` makes of what it has read. Each check is a function from objects to a verdict.

pub mod cluster;
pub mod installation;
pub mod webhooks;

use serde::Serialize;
use serde_json::Value;

use super::text::joined;

const MOST_NAMED: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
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
pub struct Verdict {
    pub status: Status,
    pub message: String,
    pub way_out: Option<&'static str>,
}

impl Verdict {
    pub fn passed(message: impl Into<String>) -> Self {
        Self { status: Status::Passed, message: message.into(), way_out: None }
    }

    pub fn skipped(message: impl Into<String>) -> Self {
        Self { status: Status::Skipped, message: message.into(), way_out: None }
    }

    pub fn failed(message: impl Into<String>, way_out: &'static str) -> Self {
        Self { status: Status::Failed, message: message.into(), way_out: Some(way_out) }
    }

    /// Fails if there are `culprits`, and names the first few after `wrong`.
    pub fn unless_any(culprits: &[String], good: &str, wrong: &str, way_out: &'static str) -> Self {
        let named = joined(culprits.iter().take(MOST_NAMED), ", ");
        match culprits.len() {
            0 => Self::passed(good),
            1..=MOST_NAMED => Self::failed(format!("{wrong}: {named}"), way_out),
            count => Self::failed(format!("{wrong}: {named} and {} more", count - MOST_NAMED), way_out),
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
