//! nsalloc gives every Kubernetes namespace its own block of UIDs and its own SELinux MCS level.
//!
//! **This is no stable API.** The library exists for the `nsalloc` binary and its fuzz target, and anything in it
//! may change in any release. What stays the same is the command line, the chart and the stored formats.
//!
//! `docs/architecture.md` is the map. A module imports only from those below it:
//!
//! ```text
//! cli
//! daemon
//! controller   admission
//! allocator
//! k8s   files
//! telemetry
//! model
//! ```

mod admission;
mod allocator;
mod cli;
mod controller;
mod daemon;
#[cfg(target_os = "linux")]
mod files;
mod k8s;
#[doc(hidden)]
#[allow(
    clippy::must_use_candidate,
    clippy::return_self_not_must_use,
    reason = "these are for APIs, and this is public only for the fuzz target"
)]
pub mod model;
mod telemetry;

pub use cli::main;
