//! IDs, levels, pools and modes, and a namespace as nsalloc sees it.

mod annotations;
pub mod geometry;
pub mod ids;
pub mod level;
pub mod manifest;
pub mod mcs;
pub mod namespace;
pub mod pod_mode;
pub mod pool;

pub use annotations::{Key, Malformed, Values, Written};
