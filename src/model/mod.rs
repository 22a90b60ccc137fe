//! Every rule, as pure functions: no I/O, no clock, no randomness.
//!
//! Each folder is a room with one subject, and imports only from the rooms before it:
//!
//! ```text
//! text ─▶ values ─▶ config ─▶ volumes ─▶ allocation ─▶ pods ─▶ storage ─▶ cluster ─▶ assess ─▶ moves
//!                                                          certificate ─┘
//! ```

pub mod allocation;
pub mod assess;
pub mod certificate;
pub mod cluster;
pub mod config;
pub mod moves;
pub mod pods;
pub mod storage;
pub mod text;
pub mod values;
pub mod volumes;

#[cfg(test)]
pub mod fixtures;
