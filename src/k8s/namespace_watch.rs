//! Follows the namespaces: one list, then one unbroken watch for as long as that can be resumed.
//!
//! kube's `watcher` does not do for this. It hides a silent connection and the version that a list ended at, and it
//! starts a list over when one page fails, which among 100,000 namespaces may never end.
//!
//! Invariant: between two `ListBegan`, every change is shown, in order.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use kube::api::{WatchEvent, WatchParams};
use tokio::time::{Instant, sleep_until, timeout};

use super::{api::ApiError, namespaces::Namespaces, transport::Transport, watch::RETRY_PAUSE};
use crate::{
    model::values::Namespace,
    telemetry::{Category, Metrics},
};

/// The API server ends each watch request after this many seconds, which is a sign of life on a quiet cluster.
const REQUEST_SECONDS: u32 = 10;
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// The index must not lag by anything near the allocator's window, so a longer gap ends in a new list.
pub const LONGEST_GAP: Duration = Duration::from_secs(30);

pub enum Event {
    /// Changes may have been missed.
    ListBegan,
    Listed(Namespace),
    ListEnded {
        version: Box<str>,
    },
    Applied(Namespace),
    Deleted(Namespace),
    /// Nothing has changed, and the API server is there.
    Quiet,
}

#[derive(Debug, thiserror::Error)]
enum WatchError {
    #[error("cannot watch namespaces: nothing was heard for {LONGEST_SILENCE:?}, so nsalloc reconnects")]
    Silent,
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl From<kube::Error> for WatchError {
    fn from(error: kube::Error) -> Self {
        ApiError::new("watch namespaces", &error).into()
    }
}

pub struct NamespaceWatch<F> {
    transport: Transport,
    namespaces: Namespaces,
    metrics: Metrics,
    show: F,
    /// Where the watch resumes.
    version: String,
    heard_at: Instant,
}

impl<F: FnMut(Event)> NamespaceWatch<F> {
    pub fn new(transport: Transport, metrics: Metrics, show: F) -> Self {
        let namespaces = Namespaces::new(transport.client());
        Self { transport, namespaces, metrics, show, version: String::new(), heard_at: Instant::now() }
    }

    /// Never returns.
    pub async fn run(mut self) {
        loop {
            let not_before = Instant::now() + RETRY_PAUSE;
            match self.list().await {
                Ok(()) => self.watch().await,
                Err(error) => self.recover(&error.into()),
            }
            sleep_until(not_before).await;
        }
    }

    async fn list(&mut self) -> Result<(), ApiError> {
        (self.show)(Event::ListBegan);
        self.version = self.namespaces.for_each(|namespace| (self.show)(Event::Listed(namespace))).await?;
        self.hear(Event::ListEnded { version: self.version.as_str().into() });
        Ok(())
    }

    /// Returns when a new list is needed.
    async fn watch(&mut self) {
        while self.heard_at.elapsed() < LONGEST_GAP {
            let not_before = Instant::now() + RETRY_PAUSE;
            match self.watch_once().await {
                Ok(()) => self.hear(Event::Quiet),
                Err(WatchError::Api(error)) if error.code() == Some(410) => {
                    return self.metrics.error(Category::Watch, error);
                }
                Err(error) => self.recover(&error),
            }
            sleep_until(not_before).await;
        }
    }

    async fn watch_once(&mut self) -> Result<(), WatchError> {
        let (api, params) = (self.namespaces.api(), WatchParams::default().timeout(REQUEST_SECONDS));
        let opened = timeout(LONGEST_SILENCE, api.watch(&params, &self.version)).await;
        let mut events = pin!(opened.map_err(|_| WatchError::Silent)??);
        while let Some(event) =
            timeout(LONGEST_SILENCE, events.next()).await.map_err(|_| WatchError::Silent)?
        {
            let (object, event): (_, fn(Namespace) -> Event) = match event? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, Event::Applied),
                WatchEvent::Deleted(object) => (object, Event::Deleted),
                WatchEvent::Bookmark(bookmark) => {
                    self.version = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            };
            let namespace = Namespace::from(&object.metadata);
            self.version = namespace.version.to_string();
            self.hear(event(namespace));
        }
        Ok(())
    }

    fn hear(&mut self, event: Event) {
        self.heard_at = Instant::now();
        (self.show)(event);
    }

    fn recover(&self, error: &WatchError) {
        self.metrics.error(Category::Watch, error);
        let is_silent = match error {
            WatchError::Silent => true,
            WatchError::Api(error) => error.is_unanswered(),
        };
        if is_silent && let Err(error) = self.transport.reconnect() {
            self.metrics.error(Category::Watch, ApiError::new("reconnect", &error));
        }
    }
}
