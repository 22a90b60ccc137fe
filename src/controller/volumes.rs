//! Writes on each volume what `VolumeUpdate` says is due: its tenant's values, the label that guards it, and `Retain`.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::{
    sync::broadcast::{Receiver, error::TryRecvError},
    time::sleep,
};

use crate::{
    allocator::{Allocator, IndexChange},
    k8s::{ApiError, Events, Volumes},
    model::{config::Config, storage::VolumeUpdate, text::quoted, values::Name, volumes::Volume},
    telemetry::{Category, Metrics},
};

const CONCURRENT_PATCHES: usize = 8;
/// Changes that come close together share one pass.
const PAUSE: Duration = Duration::from_millis(200);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub async fn run(allocator: &Allocator, api: &Volumes, events: &Events, metrics: &Metrics) {
    let (mut namespaces, mut volumes) = (allocator.namespace_changes(), allocator.volume_changes());
    // The configuration under which every volume has been looked at.
    let mut settled: Option<Arc<Config>> = None;
    loop {
        let config = allocator.until_ready().await.config().clone();
        let change = allocator.next_change();
        let changed = changed_volumes(allocator, &mut namespaces, &mut volumes);
        let changed =
            changed.filter(|_| settled.as_ref().is_some_and(|then| then.geometry == config.geometry));
        let due: Vec<_> = {
            let holdings = allocator.holdings();
            let with_update = |volume: &Volume| {
                let update = VolumeUpdate::due(volume, &holdings, &config.geometry)?;
                Some((volume.clone(), update))
            };
            match changed {
                Some(names) => {
                    names.iter().filter_map(|name| with_update(holdings.volumes().get(name)?)).collect()
                }
                None => holdings.volumes().iter().filter_map(with_update).collect(),
            }
        };
        let patches =
            stream::iter(due).map(async |(volume, update)| write(api, &volume, update, events).await);
        let outcomes: Vec<_> = patches.buffer_unordered(CONCURRENT_PATCHES).collect().await;
        // A volume that has changed meanwhile comes again through the watch.
        if let Some(error) = outcomes.into_iter().filter_map(Result::err).find(|error| !error.is_outdated()) {
            metrics.error(Category::Volumes, error);
            settled = None;
            sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        }
        settled = Some(config);
        tokio::join!(sleep(PAUSE), change);
    }
}

/// Those that have changed since the last call, or whose namespace has. None if that is not known.
fn changed_volumes(
    allocator: &Allocator,
    namespaces: &mut Receiver<IndexChange>,
    volumes: &mut Receiver<Option<Name>>,
) -> Option<BTreeSet<Name>> {
    let (namespaces, volumes) = (drain(namespaces), drain(volumes));
    let mut names: BTreeSet<Name> = volumes?.into_iter().collect::<Option<_>>()?;
    let holdings = allocator.holdings();
    for change in namespaces? {
        let IndexChange::One { name, .. } = change else { return None };
        names.extend(holdings.volumes().in_namespace(&name).map(|volume| volume.name.clone()));
    }
    Some(names)
}

/// All that is waiting. None if some was lost.
fn drain<T: Clone>(changes: &mut Receiver<T>) -> Option<Vec<T>> {
    let (mut all, mut is_whole) = (Vec::new(), true);
    loop {
        match changes.try_recv() {
            Ok(change) => all.push(change),
            Err(TryRecvError::Lagged(_)) => is_whole = false,
            Err(TryRecvError::Empty | TryRecvError::Closed) => return is_whole.then_some(all),
        }
    }
}

async fn write(
    api: &Volumes,
    volume: &Volume,
    update: VolumeUpdate,
    events: &Events,
) -> Result<(), ApiError> {
    api.update(&volume.name, Some(&volume.version), &update).await?;
    if let Some(earlier) = update.retain_for {
        let message = format!(
            "volume {} has files of volume {}, which is another namespace's; \
             its reclaim policy is now Retain, so that deleting its claim erases nothing",
            quoted(&volume.name),
            quoted(&earlier)
        );
        events.about_volume(volume, "VolumeRetained", message);
    }
    Ok(())
}
