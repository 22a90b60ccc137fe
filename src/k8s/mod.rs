//! Typed access to the API server: the watches and writes of a replica, and the `reader` of the commands.
//!
//! Nothing here knows how blocks are allocated. Every call has a deadline, and its error says what was being done.

mod api;
mod claims;
mod client;
pub mod config_map;
mod events;
mod history;
pub mod installation;
mod lease;
mod move_record;
mod namespace_metadata;
pub mod namespace_watch;
mod namespaces;
pub mod permissions;
mod probe;
mod reader;
mod run_lock;
mod storage;
mod transport;
mod volumes;
pub mod watch;
pub mod webhook_configurations;
mod workloads;

pub use api::{ApiError, Object, call, call_with_retries, create, replace};
pub use claims::Claims;
pub use client::{Cluster, ConnectError};
pub use events::Events;
pub use history::HistoryStore;
pub use lease::{Elector, Role};
pub use move_record::MoveRecordStore;
pub use namespaces::Namespaces;
pub use probe::Probe;
pub use reader::{Depth, Part, Reader};
pub use run_lock::RunLock;
pub use storage::KnownStorage;
pub use transport::Transport;
pub use volumes::{VolumeEvent, Volumes};
pub use workloads::Workloads;

/// That of the verb `assign`. A denial names it in its details, so that a command can tell nsalloc's from others.
pub const API_GROUP: &str = "nsalloc.dev";
pub const CONFIG_NAME: &str = "nsalloc-config";
pub const LEDGER_NAME: &str = "nsalloc-ledger";
pub const HISTORY_NAME: &str = "nsalloc-history";
pub const DEPLOYMENT_NAME: &str = "nsalloc";
pub const LEASE_NAME: &str = "nsalloc";
pub const SECRET_NAME: &str = "nsalloc-tls";
pub const WEBHOOKS_NAME: &str = "nsalloc";
pub const FIELD_MANAGER: &str = "nsalloc";
