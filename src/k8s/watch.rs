//! Watches, which go on through errors.

use std::{pin::pin, time::Duration};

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

/// What is kept of all objects of one kind.
pub trait Digest<K>: Default + Send + Sync + 'static {
    fn put(&mut self, object: &K);
    fn forget(&mut self, name: &str);
}

pub enum Change<K, D> {
    /// All objects, at first and whenever the watch has missed some.
    Listed(D),
    Applied(Box<K>),
    Deleted(String),
}

/// Starts following all objects of a kind. The digest is empty until its first change, which is the whole list.
pub fn all<K: Object<DynamicType = ()>, D: Digest<K>>(api: Api<K>, metrics: Metrics) -> watch::Receiver<D> {
    let (known, receiver) = watch::channel(D::default());
    follow(api, metrics, move |change| {
        known.send_modify(|known| match change {
            Change::Listed(all) => *known = all,
            Change::Applied(object) => known.put(&object),
            Change::Deleted(name) => known.forget(&name),
        });
    });
    receiver
}

/// Watches `api`, for a caller that keeps the digest itself.
pub fn follow<K: Object<DynamicType = ()>, D: Digest<K>>(
    api: Api<K>,
    metrics: Metrics,
    on_change: impl Fn(Change<K, D>) + Send + 'static,
) {
    // A page is parsed whole, and a parsed volume takes kilobytes.
    const PAGE_SIZE: u32 = 100;
    let events = watcher::watcher(api, watcher::Config::default().page_size(PAGE_SIZE));
    tokio::spawn(async move {
        let (mut events, mut listed) = (pin!(events), D::default());
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed = D::default(),
                Ok(Event::InitApply(object)) => listed.put(&object),
                Ok(Event::InitDone) => on_change(Change::Listed(std::mem::take(&mut listed))),
                Ok(Event::Apply(object)) => on_change(Change::Applied(object.into())),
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
