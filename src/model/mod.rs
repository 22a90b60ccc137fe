//! Every rule, as pure functions: no I/O, no clock, no randomness.
//!
//! ```text
//! ids, level ──▶ values ──▶ namespace ──▶ holdings ──┬─▶ decision ─┬─▶ transaction
//!     └──▶ mcs, pool ──▶ geometry ──▶ config ────────┼─▶ ledger ───┘
//!                                                    └─▶ pods, audit
//! ```

pub mod adoption;
pub mod audit;
pub mod config;
pub mod decision;
pub mod doctor;
pub mod edit;
pub mod files;
pub mod geometry;
pub mod history;
pub mod holdings;
pub mod ids;
pub mod json;
pub mod ledger;
pub mod level;
pub mod mcs;
pub mod namespace;
pub mod pod_mode;
pub mod pods;
pub mod pool;
pub mod problem;
pub mod reassignment;
pub mod text;
pub mod transaction;
pub mod values;
pub mod volumes;

#[cfg(test)]
pub mod fixtures;
