//! What the leader writes on a volume: its mark, the label that guards it, and a reclaim policy that erases nothing.

use super::Sharing;
use crate::model::{
    allocation::Holdings,
    values::{Geometry, Name, PodMode},
    volumes::{Phase, Volume, VolumeMark},
};

/// A field is None where the volume stays as it is.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct VolumeUpdate {
    pub mark: Option<VolumeMark>,
    pub is_guarded: Option<bool>,
    /// Another tenant had this volume first, whose files would be erased if the claim were deleted.
    pub retain_for: Option<Name>,
}

impl VolumeUpdate {
    /// Nothing once its namespace is gone, so the label outlasts that.
    pub fn due(volume: &Volume, holdings: &Holdings, geometry: &Geometry) -> Option<Self> {
        let holder = holdings.get(&volume.namespace)?;
        let mut update = Self::default();
        if volume.phase == Phase::Bound && holder.values.range.is_some() {
            let mark = if has_mark_of_a_helper(volume, holdings, geometry) {
                VolumeMark::new(&volume.namespace, &holder.values, geometry)
            } else {
                volume.mark_with(&holder.values, geometry)
            };
            update.mark = Some(mark).filter(|mark| *mark != volume.mark);
        }
        if let Ok(mode) = holdings.mode_of(&holder.namespace).unwrap_or(Ok(PodMode::Off)) {
            let is_of_a_former_tenant = volume.phase != Phase::Bound
                && volume.ranges().next().is_some()
                && volume.ranges().all(|range| Some(range) != holder.values.range);
            let is_guarded = mode.keeps_tenants_apart() && (volume.is_used() || volume.is_guarded);
            if is_guarded != volume.is_guarded && !is_of_a_former_tenant {
                update.is_guarded = Some(is_guarded);
            }
            if mode.needs_private_claims() && volume.is_reachable() && !volume.is_retained {
                let sharing = Sharing::new(holdings, &volume.namespace);
                let rival = sharing.yields_to(volume, false, |rival| rival.was_bound_before(volume));
                update.retain_for = rival.map(|rival| rival.name.clone());
            }
        }
        (update != Self::default()).then_some(update)
    }
}

/// A populator or a restore tool fills a volume in a namespace of its own, and hands it on. Its pods got no IDs from
/// nsalloc, so no file has that namespace's.
fn has_mark_of_a_helper(volume: &Volume, holdings: &Holdings, geometry: &Geometry) -> bool {
    let Some(former) = holdings.get(&volume.mark.namespace) else { return false };
    *volume.namespace != volume.mark.namespace
        && matches!(holdings.mode_of(&former.namespace), Some(Ok(mode)) if !mode.changes_pods())
        && volume.mark == VolumeMark::new(&volume.mark.namespace, &former.values, geometry)
}
