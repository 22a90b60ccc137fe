//! All that talks to the API server.
//!
//! ```text
//! namespace watch ──▶ index ──┐
//!                             ├──▶ allocator ◀── reconciler, webhooks
//! ledger ConfigMap ◀─▶ store ─┘
//! ```

pub mod allocator;
pub mod api;
pub mod events;
pub mod index;
pub mod installation;
pub mod lease;
pub mod namespaces;
mod offers;
pub mod pods;
pub mod preflight;
pub mod settings;
pub mod store;
mod survey;
pub mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub const CONFIG_NAME: &str = "nsalloc-config";
pub const LEDGER_NAME: &str = "nsalloc-ledger";
pub const LEASE_NAME: &str = "nsalloc";
pub const SECRET_NAME: &str = "nsalloc-tls";
pub const WEBHOOKS_NAME: &str = "nsalloc";
pub const FIELD_MANAGER: &str = "nsalloc";

/// A panic ends the process, so no lock is ever found poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
