//! Looks at every namespace after any change.
//!
//! A change to one namespace, to a volume or to the ledger can begin or end another's conflict, or make room for it.
//! Nothing works out whose, so none is forgotten.

use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use tokio::{task::yield_now, time::sleep};

use crate::{allocator::Allocator, model::values::Name};

/// The webhooks get their turn after this many namespaces.
const SLICE: usize = 200;
/// Changes that come close together share one scan. The pause grows with the cluster, as a scan's cost does.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const PAUSE_PER_SLICE: Duration = Duration::from_millis(30);

/// The names for which `is_due` holds: at first, and again after each change. A scan begins once the names that the
/// last one found have all been taken.
pub fn names(allocator: &Allocator, is_due: impl Fn(&Name) -> bool + Copy) -> impl Stream<Item = Name> {
    let scans = stream::unfold(None, move |after_last_scan| async move {
        if let Some((pause, change)) = after_last_scan {
            tokio::join!(sleep(pause), change);
        }
        allocator.until_ready().await;
        let change = allocator.next_change();
        let (mut due, mut pause, mut after) = (Vec::new(), SHORTEST_PAUSE, Name::default());
        loop {
            let slice: Vec<Name> = allocator.holdings().names_after(&after).take(SLICE).cloned().collect();
            let Some(last) = slice.last().cloned() else { return Some((due, Some((pause, change)))) };
            due.extend(slice.into_iter().filter(is_due));
            (after, pause) = (last, pause + PAUSE_PER_SLICE);
            yield_now().await;
        }
    });
    scans.flat_map(stream::iter)
}
