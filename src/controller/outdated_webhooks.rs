//! Reports webhook configurations that predate `isolate`, to each namespace that asks for it.
//!
//! Pods are isolated under those too. But they rank `isolate` with `enforce`, so going from one to the other never
//! reaches the webhook that demands `assign`.

use tokio::sync::{broadcast::error::RecvError, watch};

use super::reports::REMINDER;
use crate::{
    allocator::{Allocator, Change},
    k8s::events::Events,
    model::{holdings::Holder, pod_mode::PodMode},
};

const MESSAGE: &str = "it asks for isolate, but the webhook configurations are older than that mode, so anyone who \
                       may edit it can weaken it to enforce, or remove nsalloc.dev/fs-group; upgrade the chart or the manifests";
/// One way out mends them all.
const MOST_AT_ONCE: usize = 20;

pub async fn run(allocator: &Allocator, events: &Events, mut are_outdated: watch::Receiver<bool>) {
    let is_isolated = |holder: &Holder| holder.namespace.pods == Some(PodMode::Isolate);
    let report = |holder: Holder| events.about_namespace(&holder.namespace, "WebhooksOutdated", MESSAGE);
    // The sender is gone only in a replica that serves no webhooks.
    while are_outdated.wait_for(|&are_outdated| are_outdated).await.is_ok() {
        allocator.until_synced().await;
        let mut changes = allocator.namespace_changes();
        allocator.holdings().iter().filter(is_isolated).take(MOST_AT_ONCE).for_each(report);

        let report_new_ones = async {
            loop {
                match changes.recv().await {
                    Ok(Change::One { name, before }) if !before.as_deref().is_some_and(is_isolated) => {
                        allocator.holdings().get(&name).into_iter().filter(is_isolated).for_each(report);
                    }
                    // The next reminder finds what is missed here.
                    Ok(_) | Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return,
                }
            }
        };
        tokio::select! {
            () = report_new_ones => {}
            () = tokio::time::sleep(REMINDER) => {}
            _ = are_outdated.changed() => {}
        }
    }
    std::future::pending::<()>().await;
}
