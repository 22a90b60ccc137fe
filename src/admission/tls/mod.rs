//! The HTTPS server, its certificate, and the API server's trust in it.

pub mod certificates;
mod config;
mod issuer;
mod server;
mod trust;

pub use config::{Callers, TlsError};
pub use server::Server;
