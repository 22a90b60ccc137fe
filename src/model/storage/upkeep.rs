//! What the leader writes on a volume: its mark, the label that guards it, and a reclaim policy that erases nothing.

use super::Sharing;
use crate::model::{
    allocation::Holdings,
    values::{Geometry, Modes, Name, PodMode},
    volumes::{Phase, Volume, VolumeMark},
};

/// A field is None where the volume stays as it is.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct VolumeUpdate {
    pub mark: Option<VolumeMark>,
    pub is_guarded: Option<bool>,
    /// Its claim is refused for this earlier volume, whose files would be erased if that claim were deleted.
    pub retain_for: Option<Name>,
}

impl VolumeUpdate {
    /// Nothing once its namespace is gone, so the label outlasts that. Without webhooks there are no `modes`.
    pub fn due(
        volume: &Volume,
        holdings: &Holdings,
        geometry: &Geometry,
        modes: Option<&Modes>,
    ) -> Option<Self> {
        let holder = holdings.get(&volume.namespace)?;
        let mut update = Self::default();
        if volume.phase == Phase::Bound && holder.values.range.is_some() {
            update.mark =
                Some(volume.mark_with(&holder.values, geometry)).filter(|mark| *mark != volume.mark);
        }
        if let Ok(mode) = modes.map_or(Ok(PodMode::Off), |modes| modes.of(&holder.namespace)) {
            let is_of_a_former_tenant = volume.phase != Phase::Bound
                && volume.ranges().next().is_some()
                && volume.ranges().all(|range| Some(range) != holder.values.range);
            let is_guarded = mode.keeps_tenants_apart() && (volume.is_used() || volume.is_guarded);
            if is_guarded != volume.is_guarded && !is_of_a_former_tenant {
                update.is_guarded = Some(is_guarded);
            }
            if mode.needs_private_claims() && volume.is_reachable() && !volume.is_retained {
                let earlier = Sharing::new(holdings, &volume.namespace).earlier_than(volume, true);
                update.retain_for = earlier.map(|earlier| earlier.name.clone());
            }
        }
        (update != Self::default()).then_some(update)
    }
}
