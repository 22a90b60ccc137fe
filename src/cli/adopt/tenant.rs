//! Reads and changes one tenant's workloads, waits for them, and says why when it has waited in vain.

use std::{collections::BTreeSet, fmt, time::Duration};

use indicatif::ProgressBar;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{
    cli::{Result, explain::PERMISSION_DENIED},
    k8s::{Depth, Reader, Workloads},
    model::{
        cluster::{Contents, Workload},
        moves::{Readiness, Vigil},
        text::escaped,
    },
};

pub const POLL: Duration = Duration::from_millis(250);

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

    /// Those of the workloads that are `chosen`.
    pub async fn delete_unready_pods(&self, chosen: impl Fn(&Workload) -> bool) -> Result<()> {
        let contents = self.read().await?;
        let pods = contents.stoppable().filter(|top| chosen(top)).flat_map(|top| contents.pods_of(top));
        for pod in pods.filter(|pod| !pod.is_ready()) {
            self.workloads.delete_pod(pod.name()).await?;
        }
        Ok(())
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

    pub async fn await_readiness(&self, awaited: &BTreeSet<String>) -> Result<()> {
        let Err(failure) = self.await_steady_workloads(awaited).await else { return Ok(()) };
        let (contents, mut message) = (self.read().await?, failure.to_string());
        for workload in contents.stoppable().filter(|workload| awaited.contains(&workload.to_string())) {
            let pods = || contents.pods_of(workload);
            match pods().find(|pod| !pod.is_ready()).or_else(|| pods().find(|pod| pod.restarts() > 0)) {
                Some(pod) => message += &self.explain(pod).await,
                None if !workload.is_ready() || workload.has_old_pods(pods()) => {
                    message += &self.explain(contents.maker_of_pods(workload)).await;
                }
                None => {}
            }
        }
        Err(message.into())
    }

    /// The timeout is for the next pod to get ready. The time to stay so comes on top.
    async fn await_steady_workloads(&self, awaited: &BTreeSet<String>) -> Result<()> {
        let (began, spinner, mut vigil) = (Instant::now(), ProgressBar::new_spinner(), Vigil::default());
        let mut now = Duration::ZERO;
        loop {
            match vigil.observe(now, &self.read().await?, awaited) {
                Readiness::Steady => return Ok(()),
                Readiness::Awaited(names) if names.is_empty() => {}
                Readiness::Awaited(names) => {
                    let for_what = format!("{} to be ready", names.join(", "));
                    self.go_on_waiting(began + vigil.last_progress, &spinner, &for_what)?;
                }
                Readiness::Failed(names) => {
                    let names = names.join(", ");
                    return Err(format!(
                        "no pod has got ready for a minute, and those of {names} keep failing"
                    )
                    .into());
                }
            }
            sleep(POLL).await;
            now = began.elapsed();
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
