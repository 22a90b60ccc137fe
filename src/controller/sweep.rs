//! Releases the blocks that no namespace or volume holds: mark them, outwait every pending write, list, release.
//!
//! The index only suggests when a sweep is worth it. What is released is decided by a consistent list, and
//! it rests unless `NeverHeld` knows that no namespace had it.

use std::time::SystemTime;

use tokio::time::sleep;

use crate::{
    allocator::{Allocator, StoreError},
    k8s::watch::RETRY_PAUSE,
    model::allocation::Leftovers,
    telemetry::{Category, Metrics},
};

const LOOKS_PER_WINDOW: u32 = 12;

pub async fn run(allocator: &Allocator, metrics: &Metrics) {
    tokio::join!(keep_looking(allocator, metrics), keep_noting_free_blocks(allocator, metrics));
}

/// Only a block that was noted as free can skip its rest, so this does not wait for the next look.
async fn keep_noting_free_blocks(allocator: &Allocator, metrics: &Metrics) {
    let mut snapshots = allocator.ledger_snapshots();
    loop {
        allocator.until_ready().await;
        if let Err(error) = allocator.note_free_blocks().await {
            metrics.error(Category::Sweep, format_args!("cannot note which blocks are free: {error}"));
            sleep(RETRY_PAUSE).await;
            continue;
        }
        tokio::select! {
            Ok(()) = snapshots.changed() => {}
            () = allocator.until_listing() => {}
        }
    }
}

async fn keep_looking(allocator: &Allocator, metrics: &Metrics) {
    let mut earlier = Leftovers::default();
    loop {
        match look(allocator, metrics, &mut earlier).await {
            // Whatever is left, the next look finds.
            Ok(()) | Err(StoreError::SweepOvertaken) => {}
            Err(error) => metrics.error(Category::Sweep, format_args!("the sweep will start over: {error}")),
        }
        sleep(allocator.window() / LOOKS_PER_WINDOW).await;
    }
}

/// Sweeps if something that was left over at the `earlier` look still is.
async fn look(allocator: &Allocator, metrics: &Metrics, earlier: &mut Leftovers) -> Result<(), StoreError> {
    let Ok(ledger) = allocator.ready() else { return Ok(()) };
    let held = allocator.holdings().held(ledger.geometry());
    let leftovers = ledger.leftovers(&held);
    if ledger.is_sweep_due(SystemTime::now()) || leftovers.lingers_from(earlier) {
        *earlier = Leftovers::default();
        return sweep(allocator, metrics).await;
    }
    *earlier = leftovers;
    if !ledger.has_taken(&held) {
        // The reconciler records new holdings at once; this covers volumes, and a ledger that was put back unseen.
        allocator.record_all_held().await?;
    }
    Ok(())
}

async fn sweep(allocator: &Allocator, metrics: &Metrics) -> Result<(), StoreError> {
    let sweep = allocator.begin_sweep().await?;
    sleep(allocator.window()).await;
    let released = allocator.finish_sweep(sweep).await?;
    metrics.sweeps.inc();
    tracing::info!(released, "swept");
    Ok(())
}
