//! Watches, which go on through errors.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures::{Stream, StreamExt, stream};
use kube::{
    Api, ResourceExt,
    runtime::watcher::{self, Event},
};
use tokio::sync::watch;

use super::api::{Object, root_cause};
use crate::telemetry::{Category, Metrics};

pub const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Each state of one object; `None` while it does not exist.
pub fn one<K: Object<DynamicType = ()>>(
    api: Api<K>,
    name: &str,
    metrics: Metrics,
) -> impl Stream<Item = Option<K>> + Unpin + use<K> {
    let what = format!("{} {name}", K::kind(&()));
    let events = Box::pin(watcher::watch_object(api, name));
    Box::pin(stream::unfold((events, metrics, what), |(mut events, metrics, what)| async move {
        loop {
            match events.next().await? {
                Ok(state) => return Some((state, (events, metrics, what))),
                Err(error) => metrics
                    .error(Category::Watch, format_args!("cannot watch {what}: {}", root_cause(&error))),
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }))
}

pub enum Change<T, All> {
    /// All objects, at first and whenever the watch has missed some.
    Listed(All),
    Applied(T),
    Deleted(String),
}

/// What `keep` makes of each object of a kind, by name. It is empty until its first change, which is the whole list.
pub fn all<K: Object<DynamicType = ()>, T: Send + Sync + 'static>(
    api: Api<K>,
    metrics: Metrics,
    keep: fn(&K) -> T,
) -> watch::Receiver<BTreeMap<String, T>> {
    let (known, receiver) = watch::channel(BTreeMap::new());
    let with_name = move |object: &K| (object.name_any(), keep(object));
    follow(api, metrics, with_name, move |change| {
        known.send_modify(|known| match change {
            Change::Listed(all) => *known = all,
            Change::Applied((name, kept)) => drop(known.insert(name, kept)),
            Change::Deleted(name) => drop(known.remove(&name)),
        });
    });
    receiver
}

/// Watches `api`, for a caller that stores what `keep` makes of each object.
pub fn follow<K: Object<DynamicType = ()>, T, All: Default + Extend<T> + Send>(
    api: Api<K>,
    metrics: Metrics,
    keep: impl Fn(&K) -> T + Send + 'static,
    on_change: impl Fn(Change<T, All>) + Send + 'static,
) {
    // A page is parsed whole, and a parsed volume takes kilobytes.
    const PAGE_SIZE: u32 = 100;
    let events = watcher::watcher(api, watcher::Config::default().page_size(PAGE_SIZE));
    tokio::spawn(async move {
        let (mut events, mut listed) = (pin!(events), All::default());
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed = All::default(),
                Ok(Event::InitApply(object)) => listed.extend([keep(&object)]),
                Ok(Event::InitDone) => on_change(Change::Listed(std::mem::take(&mut listed))),
                Ok(Event::Apply(object)) => on_change(Change::Applied(keep(&object))),
                Ok(Event::Delete(object)) => on_change(Change::Deleted(object.name_any())),
                Err(error) => {
                    let (kind, cause) = (K::plural(&()), root_cause(&error));
                    metrics.error(Category::Watch, format_args!("cannot watch {kind}: {cause}"));
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        }
    });
}
