//! Runs the pods that read and re-own a claim.

use backon::{ConstantBuilder, Retryable};
use indicatif::ProgressBar;
use serde_json::Value;
use tokio::time::sleep;

use super::tenant::{POLL, TenantApi};
use crate::{
    cli::Result,
    k8s::ApiError,
    model::{
        cluster::Workload,
        moves::{Chown, ClaimPlan, Move, Plan, Task},
        storage::files::{Survey, VolumeError},
        text::escaped,
    },
};

/// A quota counts a pod for a moment after it has gone.
const QUOTA_TRIES: usize = 60;

pub struct Surveyed {
    pub found: std::result::Result<Survey, VolumeError>,
    pub node: Option<String>,
}

pub struct RootPods<'a> {
    pub api: &'a TenantApi<'a>,
    pub moving: &'a Move<'a>,
    pub plan: &'a Plan,
}

impl RootPods<'_> {
    pub async fn survey(&self, claim: &ClaimPlan, is_in_use: bool) -> Result<Surveyed> {
        self.api.announce(format_args!("Reading claim {}", claim.name));
        let pod =
            self.plan.root_pod(self.moving, claim, Task::Survey, &claim.placement(is_in_use), is_in_use)?;
        let (ended, log) = self.run(&pod, &format!("read claim {}", claim.name)).await?;
        let found = serde_json::from_str(&log?)
            .map_err(|error| format!("cannot read what {ended} found: {error}"))?;
        if let Ok(survey) = &found {
            eprintln!("  {survey}");
        }
        Ok(Surveyed { found, node: ended.node().map(Into::into) })
    }

    /// The very tree that was surveyed, on the same node.
    pub async fn reown(&self, claim: &ClaimPlan, surveyed: &Surveyed, chown: &Chown) -> Result<()> {
        self.api.announce(format_args!("Re-owning claim {}", claim.name));
        let survey = surveyed.found.as_ref().map_err(|cause| format!("claim {} {cause}", claim.name))?;
        let task = Task::Chown { chown: chown.clone(), identity: survey.identity.clone() };
        let placement = claim.placement(false).on(surveyed.node.as_deref());
        let pod = self.plan.root_pod(self.moving, claim, task, &placement, false)?;
        let (_, log) = self.run(&pod, &format!("re-own claim {}", claim.name)).await?;
        log.unwrap_or_else(|error| error.to_string())
            .lines()
            .for_each(|line| eprintln!("  {}", escaped(line)));
        Ok(())
    }

    /// Gives the pod as it has ended well, and its log. The pod is gone afterwards.
    async fn run(
        &self,
        pod: &Value,
        purpose: &str,
    ) -> Result<(Workload, std::result::Result<String, ApiError>)> {
        let (workloads, pauses) =
            (&self.api.workloads, ConstantBuilder::new().with_delay(POLL).with_max_times(QUOTA_TRIES));
        let created =
            (|| workloads.create_pod(pod, false)).retry(pauses).when(ApiError::is_over_quota).await?;
        let name = created.name();

        let waited = self.await_end(name).await;
        let log = workloads.log(name).await;
        // After the log, which is then known to be that of the pod which was made here.
        let ended = workloads.pod(name).await?;
        if ended.uid() != created.uid() {
            return Err(format!("something has replaced {ended}").into());
        }
        let outcome = match waited {
            Ok(()) if ended.has_succeeded() => Ok((ended, log)),
            Ok(()) => Err(format!("cannot {purpose}{}", self.api.explain(&ended).await)),
            Err(error) => Err(format!("cannot {purpose}: {error}{}", self.api.explain(&ended).await)),
        };
        workloads.delete_pod(name).await?;
        Ok(outcome?)
    }

    async fn await_end(&self, name: &str) -> Result<()> {
        let pending = async || {
            let pod = self.api.workloads.pod(name).await?;
            Ok(if pod.is_pending() { vec![pod.to_string()] } else { Vec::new() })
        };
        self.api.wait("to start", pending).await?;
        let spinner = ProgressBar::new_spinner().with_message(format!("waiting for Pod/{name}"));
        while !self.api.workloads.pod(name).await?.has_ended() {
            spinner.tick();
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Those that a killed run has left.
    pub async fn delete_all(&self) -> Result<()> {
        for left_over in self.api.read().await?.workloads().filter(|workload| workload.is_adopt_pod()) {
            self.api.workloads.delete_pod(left_over.name()).await?;
        }
        Ok(())
    }
}
