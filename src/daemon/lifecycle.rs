//! Whether the process is ready, and whether it is stopping.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};
use tokio_util::sync::CancellationToken;

use crate::{
    allocator::Allocator,
    controller::ProblemReports,
    k8s::{config_map::DesiredConfig, webhook_configurations::Configurations},
    model::{allocation::VolumeHolds, values::PodMode},
    telemetry::{Scrape, server::Replica},
};

/// The parts that the probes read, once they have started.
pub struct Started {
    pub allocator: Arc<Allocator>,
    pub desired: watch::Receiver<DesiredConfig>,
    pub reports: Arc<ProblemReports>,
    /// None in a replica that serves no webhooks.
    pub configurations: Option<watch::Receiver<Configurations>>,
    pub default_pod_mode: PodMode,
}

pub struct Lifecycle {
    /// What start-up is waiting for, if it has not finished.
    waiting_for: Mutex<Option<String>>,
    started: OnceLock<Started>,
    stopping: CancellationToken,
}

/// Is cancelled on SIGTERM or SIGINT, which no longer end the process.
pub fn stop_signal() -> std::io::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stopping = CancellationToken::new();
    let signalled = stopping.clone();
    tokio::spawn(async move {
        tokio::select!(_ = terminate.recv() => {}, _ = interrupt.recv() => {});
        signalled.cancel();
    });
    Ok(stopping)
}

impl Lifecycle {
    /// Stops on SIGTERM or SIGINT.
    pub fn start() -> std::io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            waiting_for: Mutex::new(Some("starting".into())),
            started: OnceLock::new(),
            stopping: stop_signal()?,
        }))
    }

    /// Keeps the replica from being ready. Returns whether the reason is a new one.
    pub fn set_waiting(&self, reason: &str) -> bool {
        self.waiting_for.lock().replace(reason.into()).as_deref() != Some(reason)
    }

    /// From now on the replica is ready whenever its allocator and the webhook configurations are.
    pub fn finish_starting(&self) {
        *self.waiting_for.lock() = None;
    }

    pub fn attach(&self, started: Started) {
        self.started.get_or_init(|| started);
    }

    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// Nothing if the process is told to stop first.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stopping.run_until_cancelled(work).await
    }
}

impl Replica for Lifecycle {
    fn why_not_ready(&self) -> Option<String> {
        if self.stopping.is_cancelled() {
            return Some("shutting down".into());
        }
        if let Some(reason) = self.waiting_for.lock().clone() {
            return Some(reason);
        }
        let started = self.started.get()?;
        if let Some(Err(error)) =
            started.configurations.as_ref().map(|known| known.borrow().check_revisions())
        {
            return Some(error.to_string());
        }
        started.allocator.health().err().map(|error| error.to_string())
    }

    fn scrape(&self) -> Scrape {
        let Some(Started { allocator, desired, reports, configurations, default_pod_mode }) =
            self.started.get()
        else {
            return Scrape::default();
        };
        let ledger = allocator.ledger().ok();
        let is_config_in_force = ledger.as_ref().is_some_and(|ledger| desired.borrow().is_in_force(ledger));
        let holdings = allocator.holdings();
        let volume_holds = ledger.as_ref().map(|ledger| VolumeHolds::new(&holdings, ledger.geometry()));
        Scrape {
            ledger,
            volume_holds: volume_holds.unwrap_or_default(),
            is_config_in_force,
            namespaces: reports.counts(),
            modes: PodMode::ALL.map(|mode| (mode, holdings.count_under(mode, *default_pod_mode))).into(),
            // A replica without webhooks protects no pod either.
            missing_configurations: configurations.as_ref().map_or(2, |known| known.borrow().missing()),
        }
    }
}
