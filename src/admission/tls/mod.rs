//! The HTTPS server, its certificate, and the API server's trust in it.

pub mod certificates;
mod issuer;
pub mod server;
mod trust;
