//! Keeps a ledger in existence, under the configuration that the ConfigMap asks for if that is safe.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::{Controller, board::REMINDER};
use crate::{
    cluster::{
        CONFIG_NAME, LEDGER_NAME,
        settings::Wanted,
        store::{Fault, Snapshot, StoreError},
        watch::RETRY_PAUSE,
    },
    model::{
        config::Config,
        geometry::Blocks,
        ledger::{DecodeError, Ledger},
    },
    telemetry::metrics::Category,
};

/// Something that only an administrator can mend.
struct Complaint {
    about: &'static str,
    reason: &'static str,
    message: String,
}

pub async fn keep(controller: &Controller, is_first_leader: bool) {
    let (mut wishes, mut snapshots) = (controller.wanted.clone(), controller.allocator.store.snapshots());
    let mut reported: Option<(&str, Wanted, Instant)> = None;
    loop {
        controller.allocator.index.until_synced().await;
        let (wanted, snapshot) = (wishes.borrow_and_update().clone(), snapshots.borrow_and_update().clone());
        match step(controller, &wanted, snapshot, is_first_leader).await {
            Ok(None) => reported = None,
            Ok(Some(Complaint { about, reason, message })) => {
                let is_known = |(known, of, at): &(_, _, Instant)| {
                    *known == reason && *of == wanted && at.elapsed() < REMINDER
                };
                if !reported.as_ref().is_some_and(is_known) {
                    let category = if about == CONFIG_NAME { Category::Config } else { Category::Ledger };
                    controller.allocator.metrics.count_error(category);
                    controller.events.about_config_map(about, reason, message);
                    reported = Some((reason, wanted, Instant::now()));
                }
            }
            Err(error) => {
                controller.allocator.metrics.error(Category::Ledger, error);
                sleep(RETRY_PAUSE).await;
                continue;
            }
        }
        tokio::select! {
            Ok(()) = wishes.changed() => {}
            Ok(()) = snapshots.changed() => {}
            () = sleep(REMINDER) => {}
        }
    }
}

async fn step(
    controller: &Controller,
    wanted: &Wanted,
    snapshot: Snapshot,
    is_first_leader: bool,
) -> Result<Option<Complaint>, StoreError> {
    let fault = match snapshot.ledger {
        Ok(ledger) => return reconfigure(controller, wanted, &ledger).await,
        Err(Fault::Unread) => return Ok(None),
        Err(fault @ Fault::Undecodable(DecodeError::Newer(_))) => {
            return Ok(Some(Complaint {
                about: LEDGER_NAME,
                reason: "LedgerUnreadable",
                message: fault.to_string(),
            }));
        }
        Err(fault) => fault,
    };
    let is_missing = fault == Fault::Missing;
    let copy = match (snapshot.last_copy, wanted) {
        (Some(copy), _) => copy,
        (None, Wanted::Valid(config) | Wanted::Defaults(config)) if is_missing && is_first_leader => {
            let held = controller.allocator.index.holdings().held(&config.geometry);
            controller.allocator.store.install(Ledger::new(config.clone(), &held)).await?;
            return Ok(None);
        }
        (None, Wanted::Valid(config)) => Ledger::new(config.clone(), &Blocks::new()).into(),
        (None, Wanted::Defaults(config)) if is_missing => Ledger::new(config.clone(), &Blocks::new()).into(),
        (None, _) => return Ok(complaint(wanted, "nothing is allocated until it is mended")),
    };
    let held = controller.allocator.namespaces.held(copy.geometry()).await?;
    controller.allocator.store.install(copy.rebuilt(&held)).await?;
    let message = format!("{fault}; it is being rebuilt, and no block is handed out for about a minute");
    controller.events.about_config_map(LEDGER_NAME, "LedgerLost", message);
    Ok(None)
}

async fn reconfigure(
    controller: &Controller,
    wanted: &Wanted,
    ledger: &Ledger,
) -> Result<Option<Complaint>, StoreError> {
    const CONSEQUENCE: &str = "the last good configuration stays in force";
    let config: Arc<Config> = match wanted {
        _ if wanted.is_in_force(ledger) => return Ok(None),
        Wanted::Valid(config) => config.clone(),
        _ => return Ok(complaint(wanted, CONSEQUENCE)),
    };
    let applied = controller.allocator.store.edit(move |ledger, holdings| {
        ledger.reconfigure(&config).map(|()| ledger.take(&holdings.held(&config.geometry)))
    });
    Ok(match applied.await? {
        Ok(()) => {
            tracing::info!("a new configuration is in force");
            None
        }
        Err(change) => Some(refused(change, CONSEQUENCE)),
    })
}

fn refused(cause: impl std::fmt::Display, consequence: &str) -> Complaint {
    let message = format!("the ConfigMap {CONFIG_NAME} is refused, and {consequence}: {cause}");
    Complaint { about: CONFIG_NAME, reason: "ConfigRefused", message }
}

fn complaint(wanted: &Wanted, consequence: &str) -> Option<Complaint> {
    match wanted {
        Wanted::Unread | Wanted::Valid(_) => None,
        Wanted::Invalid(error) => Some(refused(error, consequence)),
        Wanted::Missing | Wanted::Defaults(_) => {
            let message = format!("the ConfigMap {CONFIG_NAME} does not exist; {consequence}");
            Some(Complaint { about: CONFIG_NAME, reason: "ConfigMissing", message })
        }
    }
}
