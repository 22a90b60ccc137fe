//! Records the values that namespaces give up. A release that this replica's watch does not show is not recorded.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{
    allocator::{Allocator, IndexChange},
    k8s::HistoryStore,
    model::allocation::Release,
    telemetry::{Category, Metrics},
};

/// Each write is of the whole history, so releases that come close together share one.
const PAUSE: Duration = Duration::from_secs(2);
/// More than the history has room for.
const MOST_UNWRITTEN: usize = 20_000;

pub async fn run(allocator: &Allocator, store: &HistoryStore, metrics: &Metrics) {
    let unwritten = Mutex::new(Vec::new());
    tokio::join!(keep_noticing(allocator, &unwritten), keep_writing(store, &unwritten, metrics));
}

async fn keep_noticing(allocator: &Allocator, unwritten: &Mutex<Vec<Release>>) {
    let mut changes = allocator.namespace_changes();
    loop {
        if let Ok(IndexChange::One { before: Some(before), after, .. }) = changes.recv().await {
            let mut unwritten = unwritten.lock();
            if unwritten.len() < MOST_UNWRITTEN {
                unwritten.extend(Release::between(&before, after.as_deref(), Timestamp::now().as_second()));
            }
        }
    }
}

async fn keep_writing(store: &HistoryStore, unwritten: &Mutex<Vec<Release>>, metrics: &Metrics) {
    loop {
        sleep(PAUSE).await;
        let releases = unwritten.lock().clone();
        if releases.is_empty() {
            continue;
        }
        match store.append(&releases).await {
            Ok(()) => drop(unwritten.lock().drain(..releases.len())),
            Err(error) => metrics.error(Category::History, error),
        }
    }
}
