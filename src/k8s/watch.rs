//! Watches of single objects, which go on through errors.

use std::{fmt::Debug, time::Duration};

use futures::{Stream, StreamExt, stream};
use kube::{Api, Resource, runtime::watcher};
use serde::de::DeserializeOwned;

use super::api::root_cause;
use crate::telemetry::metrics::{Category, Metrics};

pub const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Each state of one object; `None` while it does not exist.
pub fn one<K>(api: Api<K>, name: &str, metrics: Metrics) -> impl Stream<Item = Option<K>> + Unpin + use<K>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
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
