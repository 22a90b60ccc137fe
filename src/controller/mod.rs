//! The leader's work: serve the namespaces, keep the ledger configured, and sweep.
//!
//! Leading only saves duplicate work. Every step here is safe if two replicas take it at once.

mod announcements;
mod backoff;
mod configuration;
mod history;
mod reconciler;
mod reports;
mod scan;
mod sweep;
mod volumes;
mod work_queue;

use std::sync::Arc;

use configuration::Configurator;
use reconciler::Context;
pub use reports::ProblemReports;
use tokio::sync::watch;

use crate::{
    allocator::Allocator,
    k8s::{Events, HistoryStore, Namespaces, Role, Volumes, config_map::DesiredConfig},
    telemetry::Metrics,
};

pub struct Controller {
    pub allocator: Arc<Allocator>,
    pub namespaces: Namespaces,
    pub desired: watch::Receiver<DesiredConfig>,
    /// None with `--hold-volumes=false`.
    pub memory: Option<(Volumes, HistoryStore)>,
    pub reports: Arc<ProblemReports>,
    pub events: Events,
    pub metrics: Metrics,
}

impl Controller {
    /// Returns when the elector is gone.
    pub async fn run(self, roles: watch::Receiver<Role>) {
        tokio::select! {
            () = self.lead_when_elected(roles) => {}
            () = configuration::undo_restores(&self.allocator, &self.events, &self.metrics) => {}
        }
    }

    async fn lead_when_elected(&self, mut roles: watch::Receiver<Role>) {
        loop {
            let role = *roles.borrow_and_update();
            if let Role::Leader { is_first } = role {
                let deposed = async {
                    // An error means that the elector is gone, which ends the term too.
                    let _ = roles.wait_for(|&now| now != role).await;
                };
                self.lead(is_first, deposed).await;
                if *roles.borrow() != role {
                    continue;
                }
            }
            if roles.changed().await.is_err() {
                return;
            }
        }
    }

    async fn lead(&self, is_first_leader: bool, deposed: impl Future<Output = ()>) {
        let Self { allocator, namespaces, desired, memory, reports, events, metrics } = self;
        let context = Context::new(
            allocator.clone(),
            namespaces.clone(),
            reports.clone(),
            events.clone(),
            metrics.clone(),
        );
        let configurator = Configurator { allocator, events, metrics, is_first_leader };
        let remember = async {
            let Some((api, store)) = memory else { return std::future::pending().await };
            tokio::join!(
                volumes::run(allocator, api, events, metrics),
                history::run(allocator, store, metrics)
            );
        };
        tokio::select! {
            () = remember => {}
            () = reconciler::run(context, deposed) => {}
            () = configurator.run(desired.clone()) => {}
            () = announcements::run(allocator, events) => {}
            () = sweep::run(allocator, metrics) => {}
        }
        reports.clear();
    }
}
