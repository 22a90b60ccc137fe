//! The steps of a move. Each can be taken twice, and what a later run needs to know is stored before it matters.

use std::{
    collections::{BTreeMap, BTreeSet},
    error::Error,
    fmt,
    time::{Duration, Instant, SystemTime},
};

use serde_json::json;

use super::{root_pod::RootPods, tenant::TenantApi};
use crate::{
    cli::Result,
    k8s::{FIELD_MANAGER, MoveRecordStore, Namespaces, Volumes},
    model::{
        assess::Finding,
        cluster::{Contents, Workload, WorkloadKind},
        moves::{ClaimPlan, Ending, Labelling, Move, Plan, Position, Restart, RunStage, Step},
        storage::{VolumeUpdate, files::Renumbering},
        text::{escaped, joined},
        values::{PODS_LABEL, PodMode},
        volumes::VolumeMark,
    },
};

/// The webhooks judge no pod by a view of its namespace that is older than five seconds.
const LABEL_IS_KNOWN: Duration = Duration::from_secs(6);

pub enum Failure {
    Obstacles(Vec<Finding>),
    Error(Box<dyn Error>),
}

pub type Taken = std::result::Result<(), Failure>;

/// One tenant's move, while it is made.
pub struct Steps<'a> {
    pub api: TenantApi<'a>,
    pub moving: Move<'a>,
    pub plan: Plan,
    /// As they were for the first plan.
    pub contents: Contents,
    /// By claim, the node on which it was read.
    pub nodes: BTreeMap<String, String>,
    /// What a rollback has not restored.
    pub losses: Vec<Finding>,
}

fn is_cron_job(workload: &Workload) -> bool {
    workload.kind == WorkloadKind::CronJob
}

impl Steps<'_> {
    pub(super) fn root_pods(&self) -> RootPods<'_> {
        RootPods { api: &self.api, moving: &self.moving, plan: &self.plan }
    }

    fn records(&self) -> MoveRecordStore {
        MoveRecordStore::new(&self.api.reader.client, &self.api.reader.home, self.moving.namespace)
    }

    fn volumes(&self) -> Volumes {
        Volumes::new(&self.api.reader.client)
    }

    pub async fn take(&mut self, position: Position) -> Taken {
        match position {
            Position::Forward(Step::Read) | Position::Back(Step::Read) => self.read().await?,
            Position::Forward(Step::Stop) => self.stop().await?,
            Position::Back(Step::Stop) => {
                self.api.announce("Rolling back");
                self.stop().await?;
            }
            Position::Forward(Step::ReadRest) | Position::Back(Step::ReadRest) => {
                self.read_the_rest().await?;
            }
            Position::Forward(Step::Change) => self.change().await?,
            Position::Back(Step::Change) => self.change_back().await?,
            Position::Forward(Step::Label) => {
                self.label(self.moving.journal.run.to).await?;
                self.moving.journal.run.stage = RunStage::Labelled;
                self.save_journal().await?;
            }
            Position::Back(Step::Label) => {
                self.label(self.moving.journal.way_back().ok_or("it has no way back")?).await?;
            }
            Position::Forward(Step::Start) | Position::Back(Step::Start) => {
                self.start(self.moving.journal.rolls_at(position)).await?;
            }
            Position::Forward(Step::Await) | Position::Back(Step::Await) => {
                let not_awaited = &self.moving.journal.run.not_awaited;
                let awaited = self.plan.tried().filter(|&name| !not_awaited.contains(name));
                self.api.announce("Waiting for the workloads");
                self.api.await_readiness(&awaited.cloned().collect()).await?;
            }
        }
        Ok(())
    }

    async fn save_journal(&self) -> Result<()> {
        Ok(self.records().write(Some(&self.moving.journal.unfinished())).await?)
    }

    /// For a move that has ended well, or has been rolled back.
    pub async fn close(&self, ending: Ending) -> Result<()> {
        let Move { journal, namespace, cluster, .. } = &self.moving;
        // Only now, since a rollback would have had to wait for their Jobs.
        self.api.patch_all(Workload::start_patch).await?;
        let contents = self.api.read().await?;
        let has_rolled = |top: &Workload| top.is_ready() && !top.has_old_pods(contents.pods_of(top));
        self.api.patch_all(|top| top.forget_restart_patch().filter(|_| has_rolled(top))).await?;
        self.release_fields().await?;

        let has_moved = ending == Ending::Moved;
        if journal.mode_after(has_moved) != PodMode::Isolate {
            let volumes = cluster.holdings.volumes().in_namespace(&namespace.name);
            for volume in volumes.filter(|volume| journal.origin.declining.contains(&*volume.name)) {
                self.volumes().set_declines_fs_group(&volume.name, false).await?;
            }
        } else if has_moved {
            // Only now, when no rollback can give their files an earlier range again.
            let mark =
                VolumeMark::new(&namespace.name, &namespace.written.values(), &cluster.config.geometry);
            let update = VolumeUpdate { mark: Some(mark), ..VolumeUpdate::default() };
            for claim in
                self.plan.claims.iter().filter(|claim| journal.run.volumes.contains_key(&claim.volume))
            {
                self.volumes().update(&claim.volume, None, &update).await?;
            }
        }
        Ok(self.records().write(journal.finished(has_moved).as_ref()).await?)
    }

    async fn stop(&mut self) -> Taken {
        let names = self.plan.named(Restart::Stop);
        self.moving.journal.run.serving.retain(|name| !names.contains(name));
        self.save_journal().await?;
        self.root_pods().delete_all().await?;
        if !names.is_empty() {
            self.api.announce(format_args!("Stopping {}", joined(&names, ", ")));
        }
        let stop_patch = |top: &Workload| names.contains(&top.to_string()).then(|| top.stop_patch());
        // First, since one may have begun a Job after the plan, and nothing else should be down until that ends.
        self.api.patch_all(|top| stop_patch(top).filter(|_| is_cron_job(top))).await?;
        Failure::unless_empty(self.plan.running_jobs(&self.api.read().await?))?;
        self.api.patch_all(stop_patch).await?;
        // A StatefulSet that stops its pods in order waits for ever while two of them are not ready.
        self.api.delete_unready_pods(|top| top.starts_in_order() && names.contains(&top.to_string())).await?;
        Ok(self.api.wait("to stop", async || self.still_running().await).await?)
    }

    async fn change(&mut self) -> Result<()> {
        self.check_still_stopped().await?;
        for (volume, _) in &self.plan.declining {
            self.moving.journal.origin.declining.insert(volume.clone());
            self.save_journal().await?;
            self.volumes().set_declines_fs_group(volume, true).await?;
        }
        for claim in &self.plan.claims {
            self.moving.journal.note(&claim.volume, &claim.change);
            self.save_journal().await?;
            if let Some(renumbering) = &claim.change.renumbering {
                self.renumber(claim, renumbering.clone()).await?;
            }
        }
        self.check_still_stopped().await?;
        self.moving.journal.run.stage = RunStage::Changing;
        self.save_journal().await
    }

    async fn change_back(&mut self) -> Taken {
        for (volume, way_back) in self.moving.journal.run.volumes.clone() {
            let Some(way_back) = way_back else { continue };
            let claim = self.plan.claims.iter().find(|claim| claim.volume == volume).cloned();
            let claim = claim
                .ok_or_else(|| format!("volume {volume} was changed, and no claim of the plan has it"))?;
            self.confirm(std::slice::from_ref(&claim)).await?;
            self.survey(&claim, false).await?;
            self.confirm(std::slice::from_ref(&claim)).await?;
            let survey = self.moving.observed.surveys[&claim.name].as_ref();
            let survey = survey.map_err(|cause| format!("claim {} {cause}", claim.name))?;
            self.renumber(&claim, way_back.renumbering(survey)).await?;
        }
        self.losses = self.moving.losses_of_a_rollback(&self.plan.claims);
        self.moving.journal.note_rolled_back();
        Ok(self.save_journal().await?)
    }

    async fn renumber(&self, claim: &ClaimPlan, renumbering: Renumbering) -> Result<()> {
        self.root_pods().renumber(claim, self.nodes.get(&claim.name).map(String::as_str), renumbering).await
    }

    async fn label(&mut self, labelling: Labelling) -> Result<()> {
        self.api.announce(format_args!("Labelling the namespace for the mode {}", labelling.mode));
        self.moving.journal.run.has_relabelled |= labelling.mode != self.moving.mode;
        self.save_journal().await?;
        let label = labelling.label(self.moving.cluster.installation.default_mode()?).map(PodMode::name);
        Namespaces::new(&self.api.reader.client)
            .change(self.api.name, json!({"labels": {PODS_LABEL: label}}))
            .await?;

        // The API server and the webhooks learn of a label a moment late. A pod that started before that would keep
        // its old IDs, so a dry run must show the new mode. So too for the annotations of volumes, in their order.
        let (mut probe, began) = (self.plan.probe_pod(&self.moving)?, Instant::now());
        if let Some((_, claim)) = self.plan.declining.last().filter(|_| labelling.mode == PodMode::Isolate) {
            probe["spec"]["volumes"] =
                json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
        }
        let pending = async || {
            Ok(match self.api.workloads.try_pod(probe.clone()).await {
                Ok(admitted) if self.moving.is_in_effect(labelling.mode, &admitted) => Vec::new(),
                Ok(_) => vec![format!("the label {PODS_LABEL}")],
                // The pods that serve may fill it, and the answer then shows no pod.
                Err(error) if error.is_over_quota() && began.elapsed() > LABEL_IS_KNOWN => Vec::new(),
                Err(error) => vec![format!("the label {PODS_LABEL} ({error})")],
            })
        };
        self.api.wait("to take effect", pending).await
    }

    /// With `rolls`, the workloads that have gone on serving replace their pods too.
    async fn start(&self, rolls: bool) -> Result<()> {
        self.api.announce("Starting the workloads");
        self.root_pods().delete_all().await?;
        if rolls && self.moving.destination() != PodMode::Isolate {
            self.api.patch_all(Workload::accept_fs_group_patch).await?;
        }
        self.api.patch_all(|top| top.start_patch().filter(|_| !is_cron_job(top))).await?;
        if rolls {
            let serving = &self.moving.journal.run.serving;
            let rolling: BTreeSet<&String> =
                self.plan.tried().filter(|&name| serving.contains(name)).collect();
            let is_rolling = |top: &Workload| rolling.contains(&top.to_string());
            // A rollout would wait for them for ever. Their successors get the new mode, whatever their template.
            self.api.delete_unready_pods(is_rolling).await?;
            let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
            self.api.patch_all(|top| top.restart_patch(&now).filter(|_| is_rolling(top))).await?;
        }
        self.release_fields().await
    }

    async fn release_fields(&self) -> Result<()> {
        self.api.patch_all(|workload| workload.release_patch(FIELD_MANAGER)).await
    }

    async fn still_running(&self) -> Result<Vec<String>> {
        Ok(self.plan.pods_to_outwait(&self.api.read().await?).0.iter().map(ToString::to_string).collect())
    }

    async fn check_still_stopped(&self) -> Result<()> {
        let started = self.still_running().await?;
        if started.is_empty() {
            return Ok(());
        }
        Err(format!("something has started {} meanwhile; pause it", started.join(", ")).into())
    }
}

impl Failure {
    pub fn unless_empty(obstacles: Vec<Finding>) -> Taken {
        if obstacles.is_empty() { Ok(()) } else { Err(Self::Obstacles(obstacles)) }
    }
}

impl<E: Into<Box<dyn Error>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Obstacles(all) => {
                f.write_str(&joined(all.iter().map(|one| escaped(&one.to_string())), "\n"))
            }
            Self::Error(error) => error.fmt(f),
        }
    }
}
