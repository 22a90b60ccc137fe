//! Reads and changes one tenant's workloads, waits for them, and says why when it has waited in vain.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use indicatif::ProgressBar;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{
    cli::{Result, explain::PERMISSION_DENIED},
    k8s::{Depth, Reader, Workloads},
    model::{
        cluster::{Contents, Workload},
        text::escaped,
    },
};

pub const POLL: Duration = Duration::from_millis(500);
/// Without a readiness probe, a container is ready for a moment before each crash.
const STEADY: Duration = Duration::from_secs(10);

pub struct TenantApi<'a> {
    pub reader: &'a Reader,
    pub name: &'a str,
    pub workloads: Workloads,
    pub timeout: Duration,
}

impl TenantApi<'_> {
    pub fn announce(&self, step: impl fmt::Display) {
        eprintln!("{}: {step}", self.name);
    }

    /// Its workloads and pods, as they are now.
    pub async fn read(&self) -> Result<Contents> {
        Ok(self.reader.contents(self.name, Depth::Workloads).await?)
    }

    /// Starts over if a workload has changed since it was read.
    pub async fn patch_all(&self, patch_for: impl Fn(&Workload) -> Option<Value>) -> Result<()> {
        let changed_meanwhile = async || {
            let mut outdated = Vec::new();
            for workload in self.read().await?.stoppable() {
                let Some(patch) = patch_for(workload) else { continue };
                match self.workloads.patch(workload, &patch).await {
                    Err(error) if error.is_outdated() => outdated.push(workload.to_string()),
                    outcome => outcome.map_err(|error| format!("{workload}: {error}"))?,
                }
            }
            Ok(outdated)
        };
        self.wait("to hold still", changed_meanwhile).await
    }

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
        if began.elapsed() > self.timeout {
            return Err(format!("waited {} for {for_what}", humantime::format_duration(self.timeout)).into());
        }
        spinner.set_message(format!("waiting for {for_what}"));
        Ok(())
    }

    /// Waits for all the workloads but those that are `excused`.
    pub async fn await_readiness(&self, excused: &BTreeSet<String>) -> Result<()> {
        let Err(timeout) = self.await_steady_workloads(excused).await else { return Ok(()) };
        let (contents, mut message) = (self.read().await?, timeout.to_string());
        for workload in contents.stoppable().filter(|workload| !excused.contains(&workload.to_string())) {
            let pods = || contents.pods_of(workload);
            match pods().find(|pod| !pod.is_ready()).or_else(|| pods().find(|pod| pod.restarts() > 0)) {
                Some(pod) => message += &self.explain(pod).await,
                None if !workload.is_ready() => {
                    message += &self.explain(contents.maker_of_pods(workload)).await;
                }
                None => {}
            }
        }
        Err(message.into())
    }

    /// The timeout is for getting ready. The time to stay so comes on top.
    async fn await_steady_workloads(&self, excused: &BTreeSet<String>) -> Result<()> {
        let (began, spinner) = (Instant::now(), ProgressBar::new_spinner());
        let (mut steady_since, mut known_restarts) = (began, BTreeMap::new());
        loop {
            let (contents, mut unsteady, mut has_pods) = (self.read().await?, Vec::new(), false);
            for workload in contents.stoppable().filter(|workload| !excused.contains(&workload.to_string())) {
                has_pods |= contents.pods_of(workload).next().is_some();
                let restarts: i64 = contents.pods_of(workload).map(Workload::restarts).sum();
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
