//! Blocks that volumes hold. The sweep asks a consistent list; messages and gauges ask the watch.

use std::time::{Duration, Instant};

use super::{Allocator, StoreError};
use crate::{
    k8s::volumes::{KnownVolumes, Volumes},
    model::{
        allocation::{
            ledger::Refusal,
            volumes::{Volume, VolumeHolds},
        },
        values::geometry::{Blocks, Geometry},
    },
};

const SHELF_LIFE: Duration = Duration::from_secs(1);

/// Given to an allocator that lets volumes hold blocks.
#[derive(Clone)]
pub struct VolumeSource {
    pub api: Volumes,
    pub known: KnownVolumes,
}

fn blocks_of<'a>(volumes: impl IntoIterator<Item = &'a Volume>, geometry: &Geometry) -> Blocks {
    volumes.into_iter().fold(Blocks::new(), |all, volume| all | volume.blocks(geometry))
}

impl Allocator {
    /// By namespaces or by volumes, as the watches show them.
    pub fn known_held(&self, geometry: &Geometry) -> Blocks {
        let by_namespaces = self.holdings().held(geometry);
        match &self.volumes {
            Some(source) => by_namespaces | blocks_of(source.known.borrow().values(), geometry),
            None => by_namespaces,
        }
    }

    pub fn volume_holds(&self, geometry: &Geometry) -> VolumeHolds {
        let Some(source) = &self.volumes else { return VolumeHolds::default() };
        VolumeHolds::new(source.known.borrow().values(), &self.holdings(), geometry)
    }

    /// Adds to a full pool's refusal the volumes that keep it full. Many are refused at once, so they share a look.
    pub(super) fn name_volumes_in(&self, refusal: Refusal) -> Refusal {
        let (Refusal::Full { .. }, Ok(ledger)) = (&refusal, self.ledger()) else { return refusal };
        let mut recent = self.recent_holds.lock();
        recent.take_if(|(at, _)| at.elapsed() > SHELF_LIFE);
        let (_, holds) = recent.get_or_insert_with(|| (Instant::now(), self.volume_holds(ledger.geometry())));
        refusal.naming(holds, ledger.geometry())
    }

    /// By a consistent list.
    pub(super) async fn list_held_by_volumes(&self, geometry: &Geometry) -> Result<Blocks, StoreError> {
        match &self.volumes {
            Some(source) => Ok(blocks_of(&source.api.list().await?, geometry)),
            None => Ok(Blocks::new()),
        }
    }
}
