//! Runs the pods that read and re-own a claim.

use backon::{ConstantBuilder, Retryable};
use indicatif::ProgressBar;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::sleep;

use super::{adoption::Adoption, waiting::POLL};
use crate::{
    cli::Result,
    k8s::api::ApiError,
    model::{
        storage::{
            adoption::{Chown, ClaimPlan, Placement, RootPod, Task, Workload},
            files::{Hindrance, Survey},
        },
        text::escaped,
    },
};

/// A quota counts a pod for a moment after it has gone.
const QUOTA_TRIES: usize = 60;

pub struct Surveyed {
    pub found: std::result::Result<Survey, Hindrance>,
    pub node: Option<String>,
}

impl Adoption<'_> {
    pub fn root_pod(&self, claim: &ClaimPlan, task: Task, placement: &Placement, is_in_use: bool) -> Pod {
        let in_place = self.plan.in_place.as_ref().filter(|_| is_in_use);
        let resources = in_place.map_or(&self.plan.resources, |in_place| &in_place.resources);
        RootPod { claim: claim.name.clone(), task }.build(
            &self.setting.image,
            self.namespace,
            placement,
            resources,
        )
    }

    pub async fn survey(&self, claim: &ClaimPlan, is_in_use: bool) -> Result<Surveyed> {
        self.announce(format_args!("Reading claim {}", claim.name));
        let pod = self.root_pod(claim, Task::Survey, &claim.placement(is_in_use), is_in_use);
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
        self.announce(format_args!("Re-owning claim {}", claim.name));
        let survey = surveyed.found.as_ref().map_err(|cause| format!("claim {} {cause}", claim.name))?;
        let task = Task::Chown { chown: chown.clone(), identity: survey.identity.clone() };
        let pod = self.root_pod(claim, task, &claim.placement(false).on(surveyed.node.as_deref()), false);
        let (_, log) = self.run(&pod, &format!("re-own claim {}", claim.name)).await?;
        log.unwrap_or_else(|error| error.to_string())
            .lines()
            .for_each(|line| eprintln!("  {}", escaped(line)));
        Ok(())
    }

    /// Gives the pod as it has ended well, and its log. The pod is gone afterwards.
    async fn run(
        &self,
        pod: &Pod,
        purpose: &str,
    ) -> Result<(Workload, std::result::Result<String, ApiError>)> {
        let pauses = ConstantBuilder::new().with_delay(POLL).with_max_times(QUOTA_TRIES);
        let create = || self.workloads.create_pod(pod, false);
        let created = create.retry(pauses).when(ApiError::is_over_quota).await?;
        let name = created.name_any();

        let waited = self.await_end(&name).await;
        let log = self.workloads.log(&name).await;
        // After the log, which is then known to be that of the pod which was made here.
        let ended = self.workloads.pod(&name).await?;
        if ended.uid() != created.uid().as_deref() {
            return Err(format!("something has replaced {ended}").into());
        }
        let outcome = match waited {
            Ok(()) if ended.has_succeeded() => Ok((ended, log)),
            Ok(()) => Err(format!("cannot {purpose}{}", self.explain(&ended).await)),
            Err(error) => Err(format!("cannot {purpose}: {error}{}", self.explain(&ended).await)),
        };
        self.workloads.delete_pod(&name).await?;
        Ok(outcome?)
    }

    async fn await_end(&self, name: &str) -> Result<()> {
        let pending = async || {
            let pod = self.workloads.pod(name).await?;
            Ok(if pod.is_pending() { vec![pod.to_string()] } else { Vec::new() })
        };
        self.wait("to start", pending).await?;
        let spinner = ProgressBar::new_spinner().with_message(format!("waiting for Pod/{name}"));
        while !self.workloads.pod(name).await?.has_ended() {
            spinner.tick();
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Those that a killed run has left.
    pub async fn delete_root_pods(&self) -> Result<()> {
        for left_over in self.workloads.list().await?.iter().filter(|workload| workload.is_adopt_pod()) {
            self.workloads.delete_pod(left_over.name()).await?;
        }
        Ok(())
    }
}
