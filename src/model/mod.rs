//! Every rule, as pure functions: no I/O, no clock, no randomness.
//!
//! Each folder is a room with one subject, and imports only from the rooms before it:
//!
//! ```text
//! text ──▶ values ──▶ config ──▶ allocation ──▶ pods ──▶ storage ──▶ reports
//!                                                    certificate ──┘
//! ```

pub mod allocation;
pub mod certificate;
pub mod config;
pub mod pods;
pub mod reports;
pub mod storage;
pub mod text;
pub mod values;

#[cfg(test)]
pub mod fixtures;
