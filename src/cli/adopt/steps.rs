//! The steps of a move. Each can be taken twice, and what a later run needs to know is stored before it matters.

use std::{error::Error, fmt};

use serde_json::{Value, json};

use super::{adoption::Adoption, root_pod::Surveyed};
use crate::{
    cli::Result,
    k8s::{FIELD_MANAGER, api::ApiError, namespaces::Namespaces},
    model::{
        storage::adoption::{
            ClaimChange, ClaimPlan, Inventory, Labelling, MoveObstacle, MoveStage, MoveStep, Position,
            Workload,
        },
        text::{escaped, joined},
        values::pod_mode::{PODS_LABEL, PodMode},
    },
};

/// Release 0.1.0 noted a move's progress there, where a tenant could forge it.
const FORMER_NOTE: &str = "nsalloc.dev/adopted-range";

pub enum Failure {
    Obstacles(Vec<MoveObstacle>),
    Error(Box<dyn Error>),
}

type Taken<T = ()> = std::result::Result<T, Failure>;

/// A claim that has been read, in the order of the plan.
pub struct Reading {
    surveyed: Surveyed,
    change: ClaimChange,
}

impl Adoption<'_> {
    pub async fn take(&mut self, position: Position) -> Taken {
        let (Position::Forward(step) | Position::Back(step)) = position;
        let is_forward = position == Position::Forward(step);
        match step {
            MoveStep::Stop => Ok(self.stop(is_forward).await?),
            MoveStep::Read => {
                self.readings = self.read(&self.plan.claims, false).await?;
                Ok(())
            }
            MoveStep::Change if is_forward => Ok(self.change().await?),
            MoveStep::Change => self.change_back().await,
            MoveStep::Label if is_forward => {
                self.label(self.moving.journal.run.to).await?;
                self.moving.journal.run.stage = MoveStage::Labelled;
                Ok(self.save_journal().await?)
            }
            MoveStep::Label => {
                let former = self
                    .moving
                    .journal
                    .way_back()
                    .ok_or_else(|| Failure::Error("it has no way back".into()))?;
                Ok(self.label(former).await?)
            }
            MoveStep::Start => Ok(self.start().await?),
            MoveStep::Await => {
                self.announce("Waiting for the workloads");
                Ok(self.await_readiness().await?)
            }
        }
    }

    /// Whether a tenant that has its mode already has no file to change either. It runs on meanwhile.
    pub async fn needs_nothing(&self) -> Taken<bool> {
        let Some(in_place) = &self.plan.in_place else { return Ok(false) };
        self.delete_root_pods().await?;
        let readings = self.read(&in_place.claims_to_read, true).await?;
        Ok(!readings.iter().any(|reading| reading.change.is_worth_a_stop))
    }

    pub fn announce(&self, step: impl fmt::Display) {
        eprintln!("{}: {step}", self.namespace.name);
    }

    async fn stop(&self, is_forward: bool) -> Result<()> {
        self.announce(if is_forward { "Stopping the workloads" } else { "Rolling back" });
        self.delete_root_pods().await?;
        self.patch_all(|workload| Some(workload.stop_patch())).await?;
        for pod in self.workloads_only().await?.pods_that_hold_up_a_stop() {
            self.workloads.delete_pod(pod.name()).await?;
        }
        self.wait("to stop", async || self.still_running().await).await
    }

    async fn read(&self, claims: &[ClaimPlan], is_in_use: bool) -> Taken<Vec<Reading>> {
        let surveys = self.survey_all(claims, is_in_use).await?;
        let found: Vec<_> = claims.iter().zip(surveys.iter().map(|surveyed| &surveyed.found)).collect();
        let changes = self.moving.changes(&found, is_in_use).map_err(Failure::Obstacles)?;
        Ok(surveys.into_iter().zip(changes).map(|(surveyed, change)| Reading { surveyed, change }).collect())
    }

    async fn survey_all(&self, claims: &[ClaimPlan], is_in_use: bool) -> Taken<Vec<Surveyed>> {
        if claims.is_empty() {
            return Ok(Vec::new());
        }
        self.confirm(claims.iter().map(|claim| (claim, None))).await?;
        let mut surveys = Vec::new();
        for claim in claims {
            surveys.push(self.survey(claim, is_in_use).await?);
        }
        self.confirm(claims.iter().zip(surveys.iter().map(|surveyed| surveyed.node.as_deref()))).await?;
        Ok(surveys)
    }

    async fn confirm(&self, claims_and_nodes: impl Iterator<Item = (&ClaimPlan, Option<&str>)>) -> Taken {
        let inventory = self.workloads.inventory().await?;
        let judged = claims_and_nodes.map(|(claim, node)| claim.confirm(node, &inventory, &self.moving));
        let obstacles: Vec<MoveObstacle> = judged.filter_map(std::result::Result::err).collect();
        if obstacles.is_empty() { Ok(()) } else { Err(Failure::Obstacles(obstacles)) }
    }

    async fn change(&mut self) -> Result<()> {
        self.check_still_stopped().await?;
        for (claim, Reading { surveyed, change }) in self.plan.claims.iter().zip(&self.readings) {
            self.moving.journal.note(&claim.volume, change);
            self.save_journal().await?;
            if !change.declining.is_empty() {
                self.announce(format_args!(
                    "Claim {} has a closed top folder, so the pods of {} get the annotation nsalloc.dev/fs-group=off",
                    claim.name,
                    joined(&change.declining, ", ")
                ));
                let is_named = |workload: &Workload| change.declining.contains(&workload.to_string());
                self.patch_all(|workload| workload.decline_fs_group_patch().filter(|_| is_named(workload)))
                    .await?;
            }
            if let Some(chown) = &change.chown {
                self.reown(claim, surveyed, chown).await?;
            }
        }
        self.check_still_stopped().await?;
        self.moving.journal.run.stage = MoveStage::Changing;
        self.save_journal().await
    }

    async fn change_back(&mut self) -> Taken {
        for (volume, way_back) in &self.moving.journal.run.volumes {
            let Some(chown) = way_back else { continue };
            let Some(claim) = self.plan.claims.iter().find(|claim| claim.volume == *volume) else {
                return Err(Failure::Error(
                    format!("volume {volume} was changed, and no claim of the plan has it").into(),
                ));
            };
            for surveyed in self.survey_all(std::slice::from_ref(claim), false).await? {
                self.reown(claim, &surveyed, chown).await?;
            }
        }
        self.caveats = self.moving.losses_of_a_rollback(&self.plan.claims);
        self.moving.journal.note_rolled_back();
        Ok(self.save_journal().await?)
    }

    async fn label(&self, labelling: Labelling) -> Result<()> {
        self.announce(format_args!("Labelling the namespace for the mode {}", labelling.mode));
        self.patch_all(|workload| workload.fs_group_patch_for(labelling.mode)).await?;
        let label = labelling.label(self.setting.default_mode).map(PodMode::name);
        let metadata = json!({"labels": {PODS_LABEL: label}, "annotations": {FORMER_NOTE: null}});
        Namespaces::new(&self.setting.client).change(&self.namespace.name, metadata).await?;
        self.await_mode(labelling.mode).await
    }

    async fn start(&self) -> Result<()> {
        self.announce("Starting the workloads");
        self.delete_root_pods().await?;
        self.patch_all(Workload::start_patch).await?;
        self.release_fields().await
    }

    /// When nothing is to be rolled back any more.
    pub async fn tidy_workloads(&self) -> Result<()> {
        self.patch_all(Workload::forget_fs_group_patch).await?;
        self.release_fields().await
    }

    async fn release_fields(&self) -> Result<()> {
        self.patch_all(|workload| workload.release_patch(FIELD_MANAGER)).await
    }

    /// The rest of an inventory is left empty.
    pub async fn workloads_only(&self) -> Result<Inventory> {
        Ok(Inventory { workloads: self.workloads.list().await?, ..Inventory::default() })
    }

    async fn still_running(&self) -> Result<Vec<String>> {
        Ok(self.workloads_only().await?.pods_to_outwait(&self.plan.claims).map(ToString::to_string).collect())
    }

    async fn check_still_stopped(&self) -> Result<()> {
        let started = self.still_running().await?;
        if started.is_empty() {
            return Ok(());
        }
        Err(format!("something has started {} meanwhile; pause it", started.join(", ")).into())
    }

    /// Starts over if a workload has changed since it was read.
    async fn patch_all(&self, patch_for: impl Fn(&Workload) -> Option<Value>) -> Result<()> {
        let changed_meanwhile = async || {
            let mut outdated = Vec::new();
            for workload in self.workloads_only().await?.stoppable() {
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
}

impl From<Box<dyn Error>> for Failure {
    fn from(error: Box<dyn Error>) -> Self {
        Self::Error(error)
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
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
