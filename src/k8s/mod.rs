//! Typed access to the API server: the watches and writes of a replica, and the `reader` of the commands.
//!
//! Nothing here knows how blocks are allocated. Every call has a deadline, and its error says what was being done.

pub mod api;
pub mod claims;
pub mod client;
pub mod config_map;
pub mod events;
pub mod history;
pub mod installation;
pub mod lease;
pub mod move_lock;
pub mod move_record;
mod namespace_metadata;
pub mod namespace_watch;
pub mod namespaces;
pub mod permissions;
pub mod probe;
pub mod reader;
pub mod storage;
pub mod transport;
pub mod volumes;
pub mod watch;
pub mod webhook_configurations;
pub mod workloads;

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
