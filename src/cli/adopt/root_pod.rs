//! Runs the pods that read and re-own a claim.

use backon::{ConstantBuilder, Retryable};
use indicatif::ProgressBar;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::sleep;

use super::tenant::{POLL, TenantApi};
use crate::{
    cli::Result,
    k8s::ApiError,
    model::{
        assess::probe::Observation,
        cluster::Workload,
        moves::{ClaimPlan, Move, Plan, Task},
        storage::files::{Renumbering, Survey, VolumeError},
        text::escaped,
        values::Level,
    },
};

/// A quota counts a pod for a moment after it has gone.
const QUOTA_TRIES: usize = 120;

#[derive(Debug, thiserror::Error)]
#[error("cannot {0}: its node has no room for the pod")]
pub struct NoRoom(String);

type Reading = std::result::Result<Survey, VolumeError>;

pub struct RootPods<'a> {
    pub api: &'a TenantApi<'a>,
    pub moving: &'a Move<'a>,
    pub plan: &'a Plan,
}

impl RootPods<'_> {
    /// On the node that has `claim` mounted, without mounting it.
    pub async fn finds_selinux(&self, claim: &ClaimPlan) -> Result<bool> {
        let (seen, _): (Observation, _) = self.ask(claim, Task::Look, true).await?;
        Ok(seen.label.parse::<Level>().is_ok())
    }

    /// With the node on which it was read.
    pub async fn survey(&self, claim: &ClaimPlan, is_in_use: bool) -> Result<(Reading, Option<String>)> {
        self.api.announce(format_args!("Reading claim {}", claim.name));
        let (found, ended): (Reading, _) = self.ask(claim, Task::Survey, is_in_use).await?;
        if let Ok(survey) = &found {
            eprintln!("  {survey}");
        }
        Ok((found, ended.node().map(Into::into)))
    }

    /// For a `task` whose pod prints its answer.
    async fn ask<T: DeserializeOwned>(
        &self,
        claim: &ClaimPlan,
        task: Task,
        is_in_use: bool,
    ) -> Result<(T, Workload)> {
        let pod = self.plan.root_pod(self.moving, claim, task, &claim.placement(is_in_use), is_in_use)?;
        let (ended, log) = self.run(&pod, &format!("read claim {}", claim.name)).await?;
        let answer = serde_json::from_str(&log?).map_err(|error| {
            format!(
                "cannot read what {ended} found: {error}; use the release of nsalloc that the cluster runs"
            )
        })?;
        Ok((answer, ended))
    }

    /// On the `node` on which it was read.
    pub async fn renumber(
        &self,
        claim: &ClaimPlan,
        node: Option<&str>,
        renumbering: Renumbering,
    ) -> Result<()> {
        self.api.announce(format_args!("Re-owning claim {}", claim.name));
        let (task, placement) = (Task::Renumber(renumbering), claim.placement(false).on(node));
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
            Ok(()) if ended.found_no_room() => Err(NoRoom(purpose.into()).into()),
            Ok(()) => Err(format!("cannot {purpose}{}", self.api.explain(&ended).await).into()),
            Err(error) => Err(format!("cannot {purpose}: {error}{}", self.api.explain(&ended).await).into()),
        };
        workloads.delete_pod(name).await?;
        outcome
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

    /// Those that a killed run has left. Gives their names, since they take a moment to go.
    pub async fn delete_all(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for left_over in self.api.read().await?.workloads().filter(|workload| workload.is_adopt_pod()) {
            self.api.workloads.delete_pod(left_over.name()).await?;
            names.push(left_over.to_string());
        }
        Ok(names)
    }
}
