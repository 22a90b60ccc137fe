//! Proves that the index is current, at any number of namespaces, with one small write.
//!
//! No read can tell of a namespace that has come and gone, and a quiet watch looks like a stalled one. But a watch
//! shows changes in order. So once it has shown a write to nsalloc's own namespace, it has shown all before it.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

use super::{StoreError, index::Index};
use crate::k8s::Namespaces;

/// Most of a review's 8 seconds. The rest is for its writes of the ledger, so that it can still say why it gave up.
const PATIENCE: Duration = Duration::from_secs(6);
/// Every watcher of namespaces in the cluster sees each barrier, so a flood of requests must not cause one of them.
const PAUSE: Duration = Duration::from_millis(20);

type Reply = oneshot::Sender<Result<(), StoreError>>;

pub struct Barrier(mpsc::UnboundedSender<Reply>);

impl Barrier {
    pub fn start(namespaces: Namespaces, home: String, index: Arc<Index>) -> Self {
        let (requests, mut inbox) = mpsc::unbounded_channel::<Reply>();
        tokio::spawn(async move {
            let mut waiting = Vec::new();
            // All who are waiting share the next write.
            while inbox.recv_many(&mut waiting, usize::MAX).await > 0 {
                let seen = async {
                    index.until_seen(&namespaces.touch(&home).await?).await;
                    Ok(())
                };
                let outcome = timeout(PATIENCE, seen).await.unwrap_or(Err(StoreError::Lagging));
                for reply in waiting.drain(..) {
                    // This fails only if the caller has given up.
                    let _ = reply.send(outcome.clone());
                }
                sleep(PAUSE).await;
            }
        });
        Self(requests)
    }

    /// Returns once the index shows all that happened before this call.
    pub async fn pass(&self) -> Result<(), StoreError> {
        let (reply, outcome) = oneshot::channel();
        self.0.send(reply).map_err(|_| StoreError::Stopped)?;
        match timeout(PATIENCE, outcome).await {
            Ok(outcome) => outcome.map_err(|_| StoreError::Stopped)?,
            Err(_) => Err(StoreError::Lagging),
        }
    }
}
