//! The steps of `adopt`. Each can be taken twice, and what a later run needs to know is kept in the cluster.

use std::time::Duration;

use indicatif::ProgressBar;
use kube::Client;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    cli::Result,
    k8s::{
        api::ApiError,
        namespaces::Namespaces,
        volumes::Volumes,
        workloads::{Workloads, probe_pod},
    },
    model::{
        adoption::{Chown, ClaimPlan, Inventory, RESUME_ANNOTATION, Workload, ids_of_no_other_tenant},
        config::Config,
        files::Ids,
        ids::{IdRange, IdSet},
        namespace::Namespace,
        pod_mode::{PODS_LABEL, PodMode},
        text::{escaped, joined},
        volumes::{Mark, ranges_to_mark},
    },
};

const POLL: Duration = Duration::from_millis(500);

pub struct Adoption<'a> {
    pub client: &'a Client,
    pub workloads: Workloads,
    pub namespace: &'a Namespace,
    pub config: &'a Config,
    pub image: String,
    pub range: IdRange,
    pub own: Ids,
    /// The IDs that may be taken from files, as they were when the plan was made.
    pub from: IdSet,
    pub timeout: Duration,
}

impl Adoption<'_> {
    fn pod_for(&self, claim: &ClaimPlan, from: &IdSet) -> Value {
        let (to, group, from) = (self.range, self.own.gid, from.ranges().into());
        let chown = Chown { claim: claim.name.clone(), to, group, fs_group: claim.fs_group, from };
        let mut pod = chown.pod(&self.image, self.namespace);
        for key in ["nodeName", "nodeSelector", "tolerations", "imagePullSecrets"] {
            pod["spec"][key] = claim.user[key].clone();
        }
        pod["spec"]["affinity"] = json!({"nodeAffinity": claim.user["affinity"]["nodeAffinity"]});
        pod
    }

    /// The webhook refuses the pod if a namespace has got some of its `--from` meanwhile. Then it is made anew.
    pub(super) async fn create_pod_for(
        &self,
        claim: &ClaimPlan,
        dry_run: bool,
    ) -> std::result::Result<Workload, ApiError> {
        let (began, mut from) = (Instant::now(), self.from.clone());
        loop {
            let refusal = match self.workloads.create_pod(&self.pod_for(claim, &from), dry_run).await {
                Err(error) if error.is_refusal() && error.cause().contains("its --from") => error,
                outcome => return outcome,
            };
            let mut namespaces = Vec::new();
            Namespaces::new(self.client).for_each(|namespace| namespaces.push(namespace)).await?;
            let now = ids_of_no_other_tenant(&self.namespace.name, &namespaces.into_iter().collect());
            if now == from || began.elapsed() > self.timeout {
                return Err(refusal);
            }
            from = now;
        }
    }

    pub(super) fn probe(&self) -> Value {
        let mut probe = probe_pod();
        // A policy may demand a certain registry.
        probe["spec"]["containers"][0]["image"] = self.image.as_str().into();
        probe
    }

    /// Whether an earlier run got as far as the label.
    pub async fn has_reowned(&self) -> Result<bool> {
        let recorded =
            Namespaces::new(self.client).annotation(&self.namespace.name, RESUME_ANNOTATION).await?;
        Ok(recorded == Some(self.range.to_string()) && self.namespace.pods == Some(PodMode::Isolate))
    }

    pub async fn stop_and_reown(&self, claims: &[ClaimPlan]) -> Result<()> {
        eprintln!("Stopping the workloads");
        for left_over in self.workloads.list().await?.iter().filter(|workload| workload.is_adopt_pod()) {
            self.workloads.delete_pod(left_over.name()).await?;
        }
        self.patch_all(|workload| Some(workload.stop_patch())).await?;
        self.wait("to stop", async || self.running(claims).await).await?;

        for claim in claims {
            eprintln!("Re-owning claim {}", claim.name);
            self.reown(claim).await?;
        }
        let started = self.running(claims).await?;
        if !started.is_empty() {
            return Err(format!("something has started {} meanwhile; pause it", started.join(", ")).into());
        }

        eprintln!("Labelling the namespace");
        let (labels, record) = (json!({PODS_LABEL: PodMode::Isolate.name()}), self.range.to_string());
        let metadata = json!({"labels": labels, "annotations": {RESUME_ANNOTATION: record}});
        Ok(Namespaces::new(self.client).change(&self.namespace.name, metadata).await?)
    }

    pub async fn start(&self) -> Result<()> {
        self.wait("to take effect", async || self.unless_isolating().await).await?;
        eprintln!("Starting the workloads");
        self.patch_all(Workload::start_patch).await?;
        // Nothing is left to resume, even if a workload never gets ready.
        let metadata = json!({"annotations": {RESUME_ANNOTATION: null}});
        Namespaces::new(self.client).change(&self.namespace.name, metadata).await?;
        eprintln!("Waiting for the workloads");
        let unready = async || {
            let workloads = self.workloads.list().await?;
            Ok(names(workloads.iter().filter(|workload| workload.can_be_stopped() && !workload.is_ready())))
        };
        self.wait("to be ready", unready).await
    }

    async fn running(&self, claims: &[ClaimPlan]) -> Result<Vec<String>> {
        let inventory = Inventory { workloads: self.workloads.list().await?, ..Inventory::default() };
        Ok(names(inventory.pods_to_outwait(claims)))
    }

    /// The API server and the webhooks learn of the label a moment late. A pod that started before that would keep
    /// its old IDs, so a dry run must show that one is isolated.
    async fn unless_isolating(&self) -> Result<Vec<String>> {
        Ok(match self.workloads.create_pod(&self.probe(), true).await {
            Ok(pod) if pod.object["spec"]["securityContext"]["runAsGroup"] == self.own.gid => Vec::new(),
            Ok(_) => vec![format!("the label {PODS_LABEL}")],
            Err(error) => vec![format!("the label {PODS_LABEL} ({error})")],
        })
    }

    async fn reown(&self, claim: &ClaimPlan) -> Result<()> {
        let name = self.create_pod_for(claim, false).await?.name().to_owned();
        let phase = async || {
            Ok::<_, Box<dyn std::error::Error>>(
                self.workloads.pod(&name).await?.object["status"]["phase"].take(),
            )
        };
        let pending =
            async || Ok(if phase().await? == "Pending" { vec![format!("Pod/{name}")] } else { Vec::new() });
        self.wait("to start", pending).await?;
        let spinner = ProgressBar::new_spinner().with_message(format!("waiting for Pod/{name}"));
        while !self.workloads.pod(&name).await?.has_ended() {
            spinner.tick();
            sleep(POLL).await;
        }
        spinner.finish_and_clear();

        let log = self.workloads.log(&name).await.unwrap_or_else(|error| error.to_string());
        log.lines().for_each(|line| eprintln!("  {}", escaped(line)));
        if phase().await? != "Succeeded" {
            return Err(format!("Pod/{name} could not re-own claim {}", claim.name).into());
        }
        self.workloads.delete_pod(&name).await?;
        // Its files carry no earlier range any more.
        let ranges = ranges_to_mark(&self.namespace.written.values(), &self.config.geometry);
        let mark = Mark { namespace: self.namespace.name.to_string(), ranges: joined(ranges, ",") };
        Ok(Volumes::new(self.client).mark(&claim.volume, None, &mark).await?)
    }

    /// Starts over if a workload has changed since it was read.
    async fn patch_all(&self, patch_for: impl Fn(&Workload) -> Option<Value>) -> Result<()> {
        let changed_meanwhile = async || {
            let mut outdated = Vec::new();
            for workload in self.workloads.list().await?.iter().filter(|workload| workload.can_be_stopped()) {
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
    async fn wait(&self, for_what: &str, awaited: impl AsyncFn() -> Result<Vec<String>>) -> Result<()> {
        let (began, spinner) = (Instant::now(), ProgressBar::new_spinner());
        loop {
            let awaited = awaited().await?;
            if awaited.is_empty() {
                spinner.finish_and_clear();
                return Ok(());
            }
            let what = format!("{} {for_what}", joined(awaited, ", "));
            if began.elapsed() > self.timeout {
                return Err(format!("waited {} for {what}", humantime::format_duration(self.timeout)).into());
            }
            spinner.set_message(format!("waiting for {what}"));
            sleep(POLL).await;
        }
    }
}

fn names<'a>(workloads: impl Iterator<Item = &'a Workload>) -> Vec<String> {
    workloads.map(ToString::to_string).collect()
}
