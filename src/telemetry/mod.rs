//! Logs, metrics and probes. This module knows nothing of what it reports on, beyond the model.

pub mod logs;
pub mod metrics;
pub mod server;
