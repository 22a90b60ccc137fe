//! Marks each bound volume with its namespace's range and level, so that the block outlives the namespace.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::sleep;

use crate::{
    allocator::Allocator,
    k8s::Volumes,
    model::allocation::Volume,
    telemetry::{Category, Metrics},
};

const CONCURRENT_PATCHES: usize = 8;
/// Each pass looks at every volume, so changes that come close together share one.
const PAUSE: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub async fn run(allocator: &Allocator, api: &Volumes, metrics: &Metrics) {
    loop {
        let ledger = allocator.until_ready().await;
        let change = allocator.next_change();
        let due: Vec<_> = {
            let holdings = allocator.holdings();
            let with_mark = |volume: &Volume| {
                volume.due_mark(&holdings, ledger.geometry()).map(|mark| (volume.clone(), mark))
            };
            holdings.volumes.iter().filter_map(with_mark).collect()
        };
        let patches = stream::iter(due)
            .map(|(volume, mark)| async move { api.mark(&volume.name, Some(&volume.version), &mark).await });
        let outcomes: Vec<_> = patches.buffer_unordered(CONCURRENT_PATCHES).collect().await;
        // A volume that has changed meanwhile comes again through the watch.
        if let Some(error) = outcomes.into_iter().filter_map(Result::err).find(|error| !error.is_outdated()) {
            metrics.error(Category::Volumes, error);
            sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        }
        tokio::join!(sleep(PAUSE), change);
    }
}
