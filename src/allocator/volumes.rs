//! Blocks that volumes hold. The sweep asks a consistent list; all else asks the index.

use std::time::{Duration, Instant};

use super::{Allocator, StoreError};
use crate::model::{
    allocation::{Refusal, VolumeHolds},
    values::{Blocks, Geometry},
};

const SHELF_LIFE: Duration = Duration::from_secs(1);

impl Allocator {
    /// Adds to a full pool's refusal the volumes that keep it full. Many are refused at once, so they share a look.
    pub(super) fn name_volumes_in(&self, refusal: Refusal) -> Refusal {
        let (Refusal::Full { .. }, Ok(ledger)) = (&refusal, self.ledger()) else { return refusal };
        let mut recent = self.recent_holds.lock();
        recent.take_if(|(at, _)| at.elapsed() > SHELF_LIFE);
        let (_, holds) = recent
            .get_or_insert_with(|| (Instant::now(), VolumeHolds::new(&self.holdings(), ledger.geometry())));
        refusal.naming(holds, ledger.geometry())
    }

    /// By a consistent list.
    pub(super) async fn list_held_by_volumes(&self, geometry: &Geometry) -> Result<Blocks, StoreError> {
        match &self.volumes {
            Some(volumes) if volumes.hold_blocks => Ok(volumes.list().await?.held(geometry)),
            _ => Ok(Blocks::new()),
        }
    }
}
