//! Whether the process is ready, and whether it is stopping.

use std::sync::Arc;

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use crate::{controller::Controller, telemetry::server::Status};

#[derive(Clone)]
pub struct Lifecycle {
    pub status: watch::Sender<Status>,
    pub stopping: watch::Sender<bool>,
}

impl Lifecycle {
    /// Stops on SIGTERM or SIGINT.
    pub fn start() -> std::io::Result<Self> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let lifecycle = Self { status: watch::Sender::default(), stopping: watch::Sender::new(false) };
        lifecycle.hold(Some("starting"));
        let signalled = lifecycle.clone();
        tokio::spawn(async move {
            tokio::select!(_ = terminate.recv() => {}, _ = interrupt.recv() => {});
            signalled.stop();
        });
        Ok(lifecycle)
    }

    /// Sets what keeps the replica from being ready.
    pub fn hold(&self, obstacle: Option<&str>) {
        if !*self.stopping.borrow() {
            self.status.send_modify(|status| status.obstacle = obstacle.map(Into::into));
        }
    }

    pub fn attach(&self, controller: Arc<Controller>) {
        self.status.send_modify(|status| status.controller = Some(controller));
    }

    pub fn stop(&self) {
        self.hold(Some("shutting down"));
        self.stopping.send_replace(true);
    }

    /// Nothing if the process is told to stop first.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut stopping = self.stopping.subscribe();
        tokio::select! {
            outcome = work => Some(outcome),
            _ = stopping.wait_for(|&stopping| stopping) => None,
        }
    }
}
