//! Waits for the cluster, and says why when it has waited in vain.

use std::{collections::BTreeMap, time::Duration};

use indicatif::ProgressBar;
use tokio::time::{Instant, sleep};

use super::adoption::Adoption;
use crate::{
    cli::{Result, explain::PERMISSION_DENIED},
    k8s::workloads::security_context,
    model::{
        storage::adoption::{Inventory, Workload},
        text::escaped,
        values::pod_mode::{PODS_LABEL, PodMode},
    },
};

pub const POLL: Duration = Duration::from_millis(500);
/// Without a readiness probe, a container is ready for a moment before each crash.
const STEADY: Duration = Duration::from_secs(10);

impl Adoption<'_> {
    /// Until `awaited` names nothing.
    pub async fn wait(&self, for_what: &str, awaited: impl AsyncFn() -> Result<Vec<String>>) -> Result<()> {
        let (began, spinner) = (Instant::now(), ProgressBar::new_spinner());
        loop {
            let awaited = awaited().await?;
            if awaited.is_empty() {
                return Ok(());
            }
            self.go_on_waiting(began, &spinner, &format!("{} {for_what}", awaited.join(", ")))?;
            sleep(POLL).await;
        }
    }

    fn go_on_waiting(&self, began: Instant, spinner: &ProgressBar, for_what: &str) -> Result<()> {
        let timeout = self.setting.timeout;
        if began.elapsed() > timeout {
            return Err(format!("waited {} for {for_what}", humantime::format_duration(timeout)).into());
        }
        spinner.set_message(format!("waiting for {for_what}"));
        Ok(())
    }

    /// The API server and the webhooks learn of a label a moment late. A pod that started before that would keep its
    /// old IDs, so a dry run must show the new mode.
    pub async fn await_mode(&self, mode: PodMode) -> Result<()> {
        let pending = async || {
            let admitted = match self.workloads.create_pod(&self.probe(), true).await {
                Ok(admitted) => admitted,
                Err(error) => return Ok(vec![format!("the label {PODS_LABEL} ({error})")]),
            };
            let is_contained = admitted.spec.as_ref().is_some_and(|spec| spec.host_users == Some(false));
            let is_isolated = security_context(admitted).run_as_group == Some(self.moving.own.gid.into());
            let is_in_effect = match mode {
                PodMode::Isolate => is_isolated,
                PodMode::Contain => is_contained,
                // Another policy may give pods a user namespace too.
                _ if [self.moving.mode, self.moving.destination()].contains(&PodMode::Contain) => {
                    !is_contained && !is_isolated
                }
                _ => !is_isolated,
            };
            Ok(if is_in_effect { Vec::new() } else { vec![format!("the label {PODS_LABEL}")] })
        };
        self.wait("to take effect", pending).await
    }

    pub async fn await_readiness(&self) -> Result<()> {
        let Err(timeout) = self.await_steady_workloads().await else { return Ok(()) };
        let (inventory, mut message) = (self.workloads_only().await?, timeout.to_string());
        for workload in self.awaited(&inventory) {
            let pods = || inventory.pods_of(workload);
            match pods().find(|pod| !pod.is_ready()).or_else(|| pods().find(|pod| pod.restarts() > 0)) {
                Some(pod) => message += &self.explain(pod).await,
                None if !workload.is_ready() => {
                    message += &self.explain(inventory.maker_of_pods(workload)).await;
                }
                None => {}
            }
        }
        Err(message.into())
    }

    fn awaited<'i>(&self, inventory: &'i Inventory) -> Vec<&'i Workload> {
        let excused = &self.moving.journal.run.not_awaited;
        inventory.stoppable().filter(|workload| !excused.contains(&workload.to_string())).collect()
    }

    /// The timeout is for getting ready. The time to stay so comes on top.
    async fn await_steady_workloads(&self) -> Result<()> {
        let (began, spinner) = (Instant::now(), ProgressBar::new_spinner());
        let (mut steady_since, mut known_restarts) = (began, BTreeMap::new());
        loop {
            let (inventory, mut unsteady, mut has_pods) = (self.workloads_only().await?, Vec::new(), false);
            for workload in self.awaited(&inventory) {
                has_pods |= inventory.pods_of(workload).next().is_some();
                let restarts: i64 = inventory.pods_of(workload).map(Workload::restarts).sum();
                let has_restarted = known_restarts
                    .insert(workload.to_string(), restarts)
                    .is_some_and(|known| known < restarts);
                if has_restarted || !workload.is_ready() {
                    unsteady.push(workload.to_string());
                }
            }
            if !unsteady.is_empty() {
                steady_since = Instant::now();
                self.go_on_waiting(began, &spinner, &format!("{} to be ready", unsteady.join(", ")))?;
            } else if !has_pods || steady_since.elapsed() >= STEADY {
                return Ok(());
            }
            sleep(POLL).await;
        }
    }

    /// On lines of its own: its status, its last warning and the end of its log, as far as they can be read.
    pub async fn explain(&self, subject: &Workload) -> String {
        let mut lines = vec![format!("{subject}: {}", subject.trouble())];
        let warning = self.workloads.last_warning(subject).await.unwrap_or_default();
        lines.extend(warning.map(|text| format!("  its last warning: {}", escaped(&text))));
        if let Some(container) = subject.failing_container() {
            let log = self.workloads.end_of_log(subject.name(), container, false).await;
            lines.extend(log.unwrap_or_default().lines().map(|line| format!("  | {}", escaped(line))));
            lines.extend((!subject.is_adopt_pod()).then(|| PERMISSION_DENIED.into()));
        }
        format!("\n  {}", lines.join("\n  "))
    }
}
