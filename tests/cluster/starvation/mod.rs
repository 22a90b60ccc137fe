//! Promise 9: requests that create no namespace cannot keep a real one from its values, and cost no block for long.

mod floods;
mod port;
mod scale;
mod silence;

use std::time::{Duration, Instant};

use testbed::{Cluster, Values};

/// The first 25 blocks of the default pool, of which a cluster's own namespaces take five.
const SMALL_POOL: &str = "pools: [{name: default, uidRange: 1000000000-1000249999/10000, firstOffset: 0}]";

async fn assert_served_promptly(cluster: &Cluster, name: &str) -> Values {
    let began = Instant::now();
    let served = tokio::time::timeout(Duration::from_secs(5), cluster.allocate(name)).await;
    served.unwrap_or_else(|_| panic!("{name} has no values after {:?}", began.elapsed()))
}
