//! The changes of the ledger that give no namespace anything: recording what is held, the two ends of a sweep, a
//! new configuration, and a ledger where there is none. The leader decides when; see `controller`.

use std::{sync::Arc, time::SystemTime};

use super::{Allocator, StoreError, index::Known};
use crate::model::{
    allocation::{Ledger, SweepMark, UnsafeChange},
    config::Config,
    values::{Blocks, Geometry, Values},
};

const BARRIER_ATTEMPTS: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum ReconfigureError {
    #[error(transparent)]
    Unsafe(#[from] UnsafeChange),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A sweep that has marked its suspects.
pub struct Sweep {
    mark: SweepMark,
    config: Arc<Config>,
}

impl Allocator {
    /// Records the blocks of values that turned up on a namespace without passing through the ledger.
    pub async fn record_held(&self, values: Values) -> Result<(), StoreError> {
        self.store.update(move |ledger, _| ledger.take(&ledger.geometry().held_by([&values]))).await
    }

    /// Records the blocks of every namespace and volume that the watches show.
    pub async fn record_all_held(&self) -> Result<(), StoreError> {
        let config = self.ready()?.config().clone();
        let held = self.holdings().held(&config.geometry);
        let record = self.store.update(move |ledger, _| {
            if *ledger.geometry() == config.geometry {
                ledger.take(&held);
            }
        });
        record.await
    }

    pub async fn begin_sweep(&self) -> Result<Sweep, StoreError> {
        let epoch = rand::random();
        let mark = move |ledger: &mut Ledger, _: &mut _| Sweep {
            mark: ledger.mark(epoch, SystemTime::now()),
            config: ledger.config().clone(),
        };
        self.store.update(mark).await
    }

    /// To be called a whole window after `begin_sweep`. Returns how many blocks were released.
    pub async fn finish_sweep(&self, Sweep { mark, config }: Sweep) -> Result<u64, StoreError> {
        let listed = self.list_held(&config.geometry).await?;
        let has_caught_up = self.catch_up_if_rest_may_be_skipped(&config.geometry, &listed).await;
        let release = self.store.edit(move |ledger, Known { holdings, never_held, .. }| {
            // The index adds values that were stripped and are yet to be put back.
            let held = holdings.held(&config.geometry) | &listed;
            let unused = if has_caught_up { never_held.blocks(&config.geometry) } else { Blocks::new() };
            let released =
                ledger.release(mark, &held, &unused, SystemTime::now()).ok_or(StoreError::SweepOvertaken)?;
            // In the same write, or a flood could take the blocks that come free before they are noted.
            Ok::<_, StoreError>((released, never_held.propose_free(ledger)))
        });
        let (released, proposal) = release.await?;
        self.index.lock().never_held.accept(proposal);
        Ok(released)
    }

    /// A block skips its rest only if the watch has shown all up to now, after the sweep's list.
    async fn catch_up_if_rest_may_be_skipped(&self, geometry: &Geometry, listed: &Blocks) -> bool {
        let unused = self.index.lock().never_held.blocks(geometry) - listed;
        if !self.ledger().is_ok_and(|ledger| ledger.has_taken_any(&unused)) {
            return false;
        }
        // Giving up costs these blocks a quarantine.
        for _ in 0..BARRIER_ATTEMPTS {
            if self.barrier.pass().await.is_ok() {
                return true;
            }
        }
        false
    }

    /// Starts the record of blocks that nobody has held, unless there is one since the last list, for these pools.
    pub async fn note_free_blocks(&self) -> Result<(), StoreError> {
        let ledger = self.ready()?;
        if self.index.lock().never_held.is_kept_for(ledger.geometry()) {
            return Ok(());
        }
        // As a write, since only that proves this replica's copy of the ledger to be current.
        let note = self.store.update(move |ledger, Known { holdings, never_held, .. }| {
            ledger.take(&holdings.held(ledger.geometry()));
            never_held.propose_free(ledger)
        });
        let proposal = note.await?;
        self.index.lock().never_held.accept(proposal);
        Ok(())
    }

    pub async fn reconfigure(&self, config: Arc<Config>) -> Result<(), ReconfigureError> {
        let by_volumes = self.list_held_by_volumes(&config.geometry).await?;
        let change = self.store.edit(move |ledger, Known { holdings, .. }| {
            ledger.reconfigure(&config)?;
            ledger.take(&holdings.held_by_namespaces(&config.geometry));
            ledger.choose_starts(random_below);
            ledger.take(&(holdings.held(&config.geometry) | &by_volumes));
            Ok(())
        });
        change.await
    }

    /// Stores an installation's first ledger.
    pub async fn create_ledger(&self, config: Arc<Config>) -> Result<(), StoreError> {
        let by_volumes = self.list_held_by_volumes(&config.geometry).await?;
        let held = self.holdings().held_by_namespaces(&config.geometry);
        let mut ledger = Ledger::new(config, &held);
        // Before the volumes count: the blocks just past theirs are likely those of the former cluster's other tenants.
        ledger.choose_starts(random_below);
        ledger.take(&by_volumes);
        self.store.replace_lost(ledger).await
    }

    /// Replaces a ledger that is lost, from a `copy` of any age.
    pub async fn rebuild_ledger(&self, copy: &Ledger) -> Result<(), StoreError> {
        let held = self.list_held(copy.geometry()).await?;
        let mut ledger = copy.rebuilt(&held);
        ledger.choose_starts(random_below);
        self.store.replace_lost(ledger).await
    }

    /// The blocks that are held, by consistent lists. Volumes come last: one is marked while its namespace exists.
    async fn list_held(&self, geometry: &Geometry) -> Result<Blocks, StoreError> {
        let mut held = Blocks::new();
        self.namespaces.for_each(|namespace| held |= geometry.held_by([&namespace.written.values()])).await?;
        Ok(held | self.list_held_by_volumes(geometry).await?)
    }
}

fn random_below(end: u32) -> u32 {
    rand::random_range(0..end)
}
