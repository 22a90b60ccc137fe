//! Feeds the checker every version of every namespace, in the order in which they were stored.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
};
use testbed::{Admin, Values};

use super::checker::{Change, Checker, Event, Violation};

/// The annotation in which a restore notes the range that it brings.
pub const BROUGHT: &str = "faults.test/brought";

/// Returns the version from which to follow.
pub async fn begin(admin: &Admin, checker: &RefCell<Checker>, began: Instant) -> String {
    let list = admin.namespaces().list(&ListParams::default()).await.unwrap();
    for namespace in &list {
        checker.borrow_mut().check(&event(Change::Added, namespace, began)).unwrap();
    }
    list.metadata.resource_version.unwrap()
}

/// Ends only with a violation. It never lists again, as that would hide what happened in between.
pub async fn follow(
    admin: &Admin,
    mut version: String,
    checker: &RefCell<Checker>,
    began: Instant,
) -> Violation {
    let namespaces = admin.namespaces();
    loop {
        if let Ok(events) = namespaces.watch(&WatchParams::default().disable_bookmarks(), &version).await {
            let mut events = events.boxed_local();
            while let Some(Ok(next)) = events.next().await {
                let (change, namespace) = match next {
                    WatchEvent::Added(namespace) => (Change::Added, namespace),
                    WatchEvent::Modified(namespace) => (Change::Modified, namespace),
                    WatchEvent::Deleted(namespace) => (Change::Deleted, namespace),
                    WatchEvent::Bookmark(_) => continue,
                    WatchEvent::Error(status) => {
                        assert_ne!(status.code, 410, "the history has a gap after version {version}");
                        break;
                    }
                };
                let event = event(change, &namespace, began);
                if let Err(violation) = checker.borrow_mut().check(&event) {
                    return violation;
                }
                version = event.version;
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn event(change: Change, namespace: &Namespace, began: Instant) -> Event {
    Event {
        change,
        seen_at: began.elapsed(),
        version: namespace.resource_version().unwrap(),
        name: namespace.name_any(),
        uid: namespace.uid().unwrap(),
        values: Values::of(namespace),
        brought: namespace.annotations().get(BROUGHT).cloned(),
    }
}
