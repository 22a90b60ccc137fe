//! The admission webhooks, served by every replica.
//!
//! The chart's `matchConditions` choose which requests arrive, but each webhook judges a request by its
//! content alone. A replica that cannot decide answers 503, which leaves it to the failure policy.

mod access;
pub mod certificates;
mod claim;
mod config;
mod create;
mod issue;
mod ledger;
mod pods;
mod review;
pub mod server;
mod trust;
mod update;

use std::sync::Arc;

use kube::Client;
pub use pods::Reported;

use crate::{
    cluster::{allocator::Allocator, events::Events},
    model::pod_mode::PodMode,
};

pub struct Webhooks {
    pub allocator: Arc<Allocator>,
    pub client: Client,
    /// nsalloc's own namespace.
    pub home: String,
    pub default_pod_mode: PodMode,
    pub events: Events,
    pub reported: Reported,
}
