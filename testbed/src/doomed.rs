//! Leaders that are killed with work in hand.

use std::sync::{
    Arc,
    atomic::{AtomicI32, Ordering},
};

use crate::{Action, Cluster, Proxy, Replica, Signal};

pub const SHORT_LEASE: &str = "--lease-duration=2s";

/// A replica whose writes stall after a few, so that it is sure to be killed with work in hand.
pub struct Doomed {
    pub replica: Replica,
    writes_left: Arc<AtomicI32>,
    _proxy: Proxy,
}

impl Doomed {
    pub async fn start(cluster: &Cluster, writes: i32, window: &str) -> Self {
        let proxy = Proxy::start(cluster).await;
        let writes_left = Arc::new(AtomicI32::new(writes));
        let left = writes_left.clone();
        proxy.hook(move |request| {
            let stalls = request.patched_namespace().is_some() && left.fetch_sub(1, Ordering::Relaxed) <= 0;
            async move { if stalls { std::future::pending().await } else { Action::Pass } }
        });
        Self { replica: proxy.spawn(&[SHORT_LEASE, window]), writes_left, _proxy: proxy }
    }

    pub fn is_spent(&self) -> bool {
        self.writes_left.load(Ordering::Relaxed) <= 0
    }
}

/// Kills leaders with their writes in hand, until their pending entries fill the reconciler's share. Returns the next.
pub async fn leader_after_a_jam(cluster: &Cluster, window: &str) -> Replica {
    // Each reserves as many as it reconciles at once, until the share is full.
    for entries in [384, 768, 1024, 1024] {
        let doomed = Doomed::start(cluster, 0, window).await;
        doomed.replica.await_metric("nsalloc_leader", 1).await;
        doomed.replica.await_metric("nsalloc_pending_entries{share=reconciler}", entries).await;
        doomed.replica.signal(Signal::Kill);
    }
    cluster.spawn(&[SHORT_LEASE, window])
}
