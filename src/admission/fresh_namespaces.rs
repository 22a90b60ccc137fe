//! Namespaces as the API server has just given them.
//!
//! A watch whose connection has gone silent looks like a quiet one, so the index can never vouch for itself.
//! Invariant: what is returned was read less than five seconds ago, and the index knows of nothing newer.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

use crate::{
    allocator::Allocator,
    k8s::{ApiError, Namespaces},
    model::values::{Name, Namespace, is_newer},
};

/// How long a read vouches for the index. Deleting a namespace takes Kubernetes longer than this.
const SHELF_LIFE: Duration = Duration::from_secs(2);
/// An answer that took longer is stale when it arrives.
const SLOWEST_READ: Duration = Duration::from_secs(3);
/// These calls share nsalloc's seats in the API server with the ledger, which a flood of reviews must not crowd out.
const CONCURRENT_READS: usize = 32;

struct Read {
    uid: Box<str>,
    version: Box<str>,
    asked_at: Instant,
}

pub struct FreshNamespaces {
    allocator: Arc<Allocator>,
    api: Namespaces,
    reads: Mutex<HashMap<Name, Read>>,
    turns: Semaphore,
}

impl FreshNamespaces {
    pub fn new(allocator: Arc<Allocator>, api: Namespaces) -> Self {
        Self { allocator, api, reads: Mutex::default(), turns: Semaphore::new(CONCURRENT_READS) }
    }

    /// The namespace as the index has it, if a recent read has found the index up to date with it.
    pub fn vouched_for(&self, name: &str) -> Option<Namespace> {
        let indexed = self.allocator.holdings().get(name)?.namespace;
        let reads = self.reads.lock();
        let read = reads.get(name).filter(|read| read.asked_at.elapsed() < SHELF_LIFE)?;
        // One that is Terminating may be gone at any moment, and its name be another's.
        if indexed.terminating || indexed.uid != read.uid || is_newer(&read.version, &indexed.version) {
            return None;
        }
        Some(indexed)
    }

    /// Nothing if it does not exist.
    pub async fn read(&self, name: &str) -> Result<Option<Namespace>, ApiError> {
        let _turn = self.turns.acquire().await;
        // The first attempt may meet a silent connection. Giving up on it closes that.
        for _ in 0..2 {
            let asked_at = Instant::now();
            if let Ok(answer) = timeout(SLOWEST_READ, self.api.get(name)).await {
                let found = answer?;
                self.remember(name, found.as_ref(), asked_at);
                return Ok(found);
            }
        }
        Err(ApiError::unanswered(
            "read the namespace",
            format!("the API server took over {SLOWEST_READ:?} to answer"),
        ))
    }

    fn remember(&self, name: &str, found: Option<&Namespace>, asked_at: Instant) {
        let mut reads = self.reads.lock();
        let Some(Namespace { name, uid, version, .. }) = found.cloned() else {
            reads.remove(name);
            return;
        };
        if reads.len() == reads.capacity() {
            reads.retain(|_, read| read.asked_at.elapsed() < SHELF_LIFE);
        }
        if reads.get(&name).is_none_or(|known| known.asked_at < asked_at) {
            reads.insert(name, Read { uid, version, asked_at });
        }
    }
}
