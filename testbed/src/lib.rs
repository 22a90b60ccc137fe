//! Throwaway Kubernetes control planes, for nsalloc's tests and its demo.
//!
//! ```text
//!   Replica ──▶ (Proxy) ──▶ kube-apiserver ──▶ etcd
//!   Admin ──────────────────▶
//! ```
//!
//! Everything listens on loopback, and is killed and removed when it is dropped.

#![allow(
    clippy::expect_used,
    clippy::missing_panics_doc,
    clippy::must_use_candidate,
    clippy::panic,
    clippy::unwrap_used,
    reason = "test code: a panic is how it reports a failure"
)]

mod admin;
mod caller;
mod cluster;
mod doomed;
mod events;
mod install;
mod kubeconfig;
pub mod large;
mod page;
mod port;
mod process;
pub mod programs;
mod proxy;
mod replica;
pub mod repository;
mod service;
mod usage;
mod values;
mod wait;
mod wire;

pub use admin::Admin;
pub use caller::Caller;
pub use cluster::{ADMIN, Cluster, NSALLOC, Options, SECOND, USERS};
pub use doomed::{Doomed, SHORT_LEASE, leader_after_a_jam};
pub use install::{CONFIG, DEFAULT_CONFIG, HOME, LEDGER};
pub use kubeconfig::Kubeconfig;
pub use page::Page;
pub use port::Port;
pub use process::{Finished, Signal};
pub use proxy::{Action, Proxy, Request};
pub use replica::Replica;
pub use service::Service;
pub use usage::Measured;
pub use values::{GROUPS, LEVEL, RANGE, Values};
pub use wait::{eventually, eventually_eq};
