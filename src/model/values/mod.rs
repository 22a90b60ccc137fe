//! IDs, levels, pools and modes, and a namespace as nsalloc sees it.

mod annotations;
pub mod geometry;
pub mod ids;
pub mod level;
pub mod mcs;
pub mod namespace;
pub mod pod_mode;
pub mod pool;
pub mod tree;

pub use annotations::{Key, Malformed, Values, Written};
