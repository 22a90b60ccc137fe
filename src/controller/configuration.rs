//! Keeps a ledger in existence, under the configuration that the ConfigMap asks for if that is safe.
//!
//! Invariant: whatever is wrong with the ConfigMap, the last good configuration stays in force.

use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::reports::REMINDER;
use crate::{
    allocator::{Allocator, NoLedger, ReconfigureError, StoreError, StoredLedger},
    k8s::{CONFIG_NAME, Events, LEDGER_NAME, config_map::DesiredConfig, watch::RETRY_PAUSE},
    model::{
        allocation::{DecodeError, Ledger},
        values::Blocks,
    },
    telemetry::{Category, Metrics},
};

/// Something that only an administrator can mend.
struct ConfigWarning {
    config_map: &'static str,
    reason: &'static str,
    message: String,
}

/// The warning that was last made into an Event.
struct Reported {
    reason: &'static str,
    desired: DesiredConfig,
    at: Instant,
}

pub struct Configurator<'a> {
    pub allocator: &'a Allocator,
    pub events: &'a Events,
    pub metrics: &'a Metrics,
    /// No earlier leader can have a write under way, so a missing ledger is a new one and not a lost one.
    pub is_first_leader: bool,
}

impl Configurator<'_> {
    pub async fn run(&self, mut desired_configs: watch::Receiver<DesiredConfig>) {
        let mut snapshots = self.allocator.ledger_snapshots();
        let mut reported = None;
        loop {
            self.allocator.until_synced().await;
            let desired = desired_configs.borrow_and_update().clone();
            let snapshot = snapshots.borrow_and_update().clone();
            match self.converge(&desired, snapshot).await {
                Ok(None) => reported = None,
                Ok(Some(warning)) => self.report(warning, desired, &mut reported),
                Err(error) => {
                    self.metrics.error(Category::Ledger, error);
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
            }
            tokio::select! {
                Ok(()) = desired_configs.changed() => {}
                Ok(()) = snapshots.changed() => {}
                () = sleep(REMINDER) => {}
            }
        }
    }

    fn report(&self, warning: ConfigWarning, desired: DesiredConfig, reported: &mut Option<Reported>) {
        let ConfigWarning { config_map, reason, message } = warning;
        if let Some(last) = reported
            && last.reason == reason
            && last.desired == desired
            && last.at.elapsed() < REMINDER
        {
            return;
        }
        self.metrics.count_error(if config_map == CONFIG_NAME { Category::Config } else { Category::Ledger });
        self.events.about_own("ConfigMap", config_map, reason, message);
        *reported = Some(Reported { reason, desired, at: Instant::now() });
    }

    async fn converge(
        &self,
        desired: &DesiredConfig,
        snapshot: StoredLedger,
    ) -> Result<Option<ConfigWarning>, StoreError> {
        match snapshot.ledger {
            Ok(ledger) => self.reconfigure(desired, &ledger).await,
            Err(NoLedger::Unread | NoLedger::WentBack) => Ok(None),
            Err(newer @ NoLedger::Undecodable(DecodeError::Newer(_))) => Ok(Some(ConfigWarning {
                config_map: LEDGER_NAME,
                reason: "LedgerUnreadable",
                message: newer.to_string(),
            })),
            Err(loss) => self.replace_ledger(desired, &loss, snapshot.last_copy.as_deref()).await,
        }
    }

    async fn reconfigure(
        &self,
        desired: &DesiredConfig,
        ledger: &Ledger,
    ) -> Result<Option<ConfigWarning>, StoreError> {
        const CONSEQUENCE: &str = "the last good configuration stays in force";
        if desired.is_in_force(ledger) {
            return Ok(None);
        }
        let DesiredConfig::Valid(config) = desired else { return Ok(warning(desired, CONSEQUENCE)) };
        match self.allocator.reconfigure(config.clone()).await {
            Ok(()) => {
                tracing::info!("a new configuration is in force");
                Ok(None)
            }
            Err(ReconfigureError::Unsafe(change)) => Ok(Some(refused(change, CONSEQUENCE))),
            Err(ReconfigureError::Store(error)) => Err(error),
        }
    }

    async fn replace_ledger(
        &self,
        desired: &DesiredConfig,
        loss: &NoLedger,
        last_copy: Option<&Ledger>,
    ) -> Result<Option<ConfigWarning>, StoreError> {
        let is_missing = *loss == NoLedger::Missing;
        if let Some(copy) = last_copy {
            self.allocator.rebuild_ledger(copy).await?;
        } else {
            let config = match desired {
                DesiredConfig::Valid(config) => config.clone(),
                // A damaged ledger may have had other pools, so the defaults cannot stand in for them.
                DesiredConfig::Defaults(config) if is_missing => config.clone(),
                _ => return Ok(warning(desired, "nothing is allocated until it is mended")),
            };
            if is_missing && self.is_first_leader {
                self.allocator.create_ledger(config).await?;
                return Ok(None);
            }
            self.allocator.rebuild_ledger(&Ledger::new(config, &Blocks::new())).await?;
        }
        report_loss(self.events, loss);
        Ok(None)
    }
}

/// Rebuilds a ledger that has gone back. Every replica does so, since the leader may have no later copy to tell it by.
pub async fn undo_restores(allocator: &Allocator, events: &Events, metrics: &Metrics) {
    let mut snapshots = allocator.ledger_snapshots();
    loop {
        let snapshot = snapshots.borrow_and_update().clone();
        if let (Err(loss @ NoLedger::WentBack), Some(copy)) = (&snapshot.ledger, &snapshot.last_copy) {
            if let Err(error) = allocator.rebuild_ledger(copy).await {
                metrics.error(Category::Ledger, error);
                sleep(RETRY_PAUSE).await;
                continue;
            }
            report_loss(events, loss);
        }
        if snapshots.changed().await.is_err() {
            return;
        }
    }
}

fn report_loss(events: &Events, loss: &NoLedger) {
    let message = format!("{loss}; it is being rebuilt, and no block is handed out for about a minute");
    events.about_own("ConfigMap", LEDGER_NAME, "LedgerLost", message);
}

fn refused(cause: impl std::fmt::Display, consequence: &str) -> ConfigWarning {
    let message = format!("the ConfigMap {CONFIG_NAME} is refused, and {consequence}: {cause}");
    ConfigWarning { config_map: CONFIG_NAME, reason: "ConfigRefused", message }
}

fn warning(desired: &DesiredConfig, consequence: &str) -> Option<ConfigWarning> {
    match desired {
        DesiredConfig::Unread | DesiredConfig::Valid(_) => None,
        DesiredConfig::Invalid(error) => Some(refused(error, consequence)),
        DesiredConfig::Missing | DesiredConfig::Defaults(_) => {
            let message = format!("the ConfigMap {CONFIG_NAME} does not exist; {consequence}");
            Some(ConfigWarning { config_map: CONFIG_NAME, reason: "ConfigMissing", message })
        }
    }
}
