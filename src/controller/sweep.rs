//! Runs a sweep whenever the index suggests that there is something to release.

use std::time::SystemTime;

use tokio::time::sleep;

use crate::{
    cluster::{allocator::Allocator, store::StoreError},
    model::ledger::Loose,
    telemetry::metrics::Category,
};

const LOOKS_PER_WINDOW: u32 = 12;

pub async fn patrol(allocator: &Allocator) {
    let mut earlier = Loose::default();
    loop {
        if let Ok(ledger) = allocator.ready() {
            let held = allocator.index.holdings().held(ledger.geometry());
            let loose = ledger.loose(&held);
            let is_wanted = ledger.is_sweep_due(SystemTime::now()) || loose.lingers_from(&earlier);
            earlier = loose;
            let outcome = if is_wanted {
                earlier = Loose::default();
                sweep(allocator).await
            } else if ledger.has_taken(&held) {
                Ok(())
            } else {
                // The reconciler takes new holdings at once; this covers a ledger that was put back by hand.
                allocator
                    .store
                    .update(|ledger, holdings| ledger.take(&holdings.held(ledger.geometry())))
                    .await
            };
            if let Err(error) = outcome {
                allocator.metrics.error(Category::Sweep, format_args!("the sweep will start over: {error}"));
            }
        }
        sleep(allocator.window.0 / LOOKS_PER_WINDOW).await;
    }
}

async fn sweep(allocator: &Allocator) -> Result<(), StoreError> {
    let epoch = rand::random();
    let mark = allocator
        .store
        .update(move |ledger, _| (ledger.mark(epoch, SystemTime::now()), ledger.config().clone()));
    let (mark, config) = mark.await?;
    sleep(allocator.window.0).await;

    let listed = allocator.namespaces.held(&config.geometry).await?;
    let release = allocator.store.edit(move |ledger, holdings| {
        // The index adds values that were stripped and are yet to be put back.
        let held = holdings.held(&config.geometry) | &listed;
        ledger.release(mark, &held, SystemTime::now()).ok_or(())
    });
    if let Ok(released) = release.await? {
        allocator.metrics.sweeps.inc();
        tracing::info!(released, "swept");
    }
    Ok(())
}
