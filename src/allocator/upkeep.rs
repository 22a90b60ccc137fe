//! The changes of the ledger that give no namespace anything: recording what is held, the two ends of a sweep, a
//! new configuration, and a ledger where there is none. The leader decides when; see `controller`.

use std::{sync::Arc, time::SystemTime};

use super::{Allocator, StoreError};
use crate::model::{
    config::Config,
    geometry::{Blocks, Geometry},
    ledger::{Ledger, Mark, UnsafeChange},
    values::Values,
};

#[derive(Debug, thiserror::Error)]
pub enum ReconfigureError {
    #[error(transparent)]
    Unsafe(#[from] UnsafeChange),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A sweep that has marked its suspects.
pub struct Sweep {
    mark: Mark,
    config: Arc<Config>,
}

impl Allocator {
    /// Records the blocks of values that turned up on a namespace without passing through the ledger.
    pub async fn record_held(&self, values: Values) -> Result<(), StoreError> {
        self.store.update(move |ledger, _| ledger.take(&ledger.geometry().held_by([&values]))).await
    }

    /// Likewise, for every namespace in the index.
    pub async fn record_all_held(&self) -> Result<(), StoreError> {
        self.store.update(|ledger, holdings| ledger.take(&holdings.held(ledger.geometry()))).await
    }

    pub async fn begin_sweep(&self) -> Result<Sweep, StoreError> {
        let epoch = rand::random();
        let mark = move |ledger: &mut Ledger, _: &_| Sweep {
            mark: ledger.mark(epoch, SystemTime::now()),
            config: ledger.config().clone(),
        };
        self.store.update(mark).await
    }

    /// To be called a whole window after `begin_sweep`. Returns how many blocks were released.
    pub async fn finish_sweep(&self, Sweep { mark, config }: Sweep) -> Result<u64, StoreError> {
        let listed = self.list_held(&config.geometry).await?;
        let release = self.store.edit(move |ledger, holdings| {
            // The index adds values that were stripped and are yet to be put back.
            let held = holdings.held(&config.geometry) | &listed;
            ledger.release(mark, &held, SystemTime::now()).ok_or(StoreError::SweepOvertaken)
        });
        release.await
    }

    pub async fn reconfigure(&self, config: Arc<Config>) -> Result<(), ReconfigureError> {
        let change = self.store.edit(move |ledger, holdings| {
            ledger.reconfigure(&config)?;
            ledger.take(&holdings.held(&config.geometry));
            Ok(())
        });
        change.await
    }

    /// Stores an installation's first ledger.
    pub async fn create_ledger(&self, config: Arc<Config>) -> Result<(), StoreError> {
        let held = self.index.holdings().held(&config.geometry);
        self.store.replace_lost(Ledger::new(config, &held)).await
    }

    /// Replaces a ledger that is lost, from a `copy` of any age.
    pub async fn rebuild_ledger(&self, copy: &Ledger) -> Result<(), StoreError> {
        let held = self.list_held(copy.geometry()).await?;
        self.store.replace_lost(copy.rebuilt(&held)).await
    }

    /// The blocks that are held, by a consistent list.
    async fn list_held(&self, geometry: &Geometry) -> Result<Blocks, StoreError> {
        let mut held = Blocks::new();
        self.namespaces.for_each(|namespace| held |= geometry.held_by([&namespace.written.values()])).await?;
        Ok(held)
    }
}
