//! Promise 9: requests that create no namespace cannot keep a real one from its values, and cost no block for long.

mod floods;
mod port;
mod scale;
mod silence;

/// The first 25 blocks of the default pool, of which a cluster's own namespaces take five.
const SMALL_POOL: &str = "pools: [{name: default, uidRange: 1000000000-1000249999/10000, firstOffset: 0}]";
