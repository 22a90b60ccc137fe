//! Logs, metrics and probes. This module knows nothing of what it reports on, beyond the model.

pub mod logs;
mod metrics;
pub mod server;

pub use metrics::{Category, Limit, Metrics, NamespaceCounts, Scrape};
