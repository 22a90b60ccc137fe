//! The steps of a move. Each can be taken twice, and what a later run needs to know is stored before it matters.

use std::{error::Error, fmt};

use serde_json::json;

use super::{
    root_pod::{RootPods, Surveyed},
    tenant::TenantApi,
};
use crate::{
    cli::Result,
    k8s::{Depth, FIELD_MANAGER, MoveRecordStore, Namespaces, Volumes},
    model::{
        assess::{Finding, pods::TenantView},
        cluster::Workload,
        moves::{
            ClaimChange, ClaimPlan, Ending, Goal, Labelling, Move, Plan, Position, RunStage, Step,
            pods_to_outwait,
        },
        storage::VolumeUpdate,
        text::{escaped, joined},
        values::{PODS_LABEL, PodMode},
        volumes::VolumeMark,
    },
};

pub enum Failure {
    Obstacles(Vec<Finding>),
    Error(Box<dyn Error>),
}

type Taken<T = ()> = std::result::Result<T, Failure>;

/// One tenant's move, while it is made.
pub struct Steps<'a> {
    api: TenantApi<'a>,
    pub moving: Move<'a>,
    plan: Plan,
    /// What the step `Read` has found on each claim of the plan, for the step `Change`.
    readings: Vec<(Surveyed, ClaimChange)>,
    /// What a rollback has not restored.
    pub losses: Vec<Finding>,
}

impl<'a> Steps<'a> {
    pub fn new(api: TenantApi<'a>, moving: Move<'a>, plan: Plan) -> Self {
        Self { api, moving, plan, readings: Vec::new(), losses: Vec::new() }
    }

    fn root_pods(&self) -> RootPods<'_> {
        RootPods { api: &self.api, moving: &self.moving, plan: &self.plan }
    }

    fn records(&self) -> MoveRecordStore {
        MoveRecordStore::new(&self.api.reader.client, &self.api.reader.home, self.moving.namespace)
    }

    pub async fn take(&mut self, position: Position) -> Taken {
        match position {
            Position::Forward(Step::Stop) => self.stop("Stopping the workloads").await?,
            Position::Back(Step::Stop) => self.stop("Rolling back").await?,
            Position::Forward(Step::Read) | Position::Back(Step::Read) => {
                self.readings = self.read(&self.plan.claims, false).await?;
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
            Position::Forward(Step::Start) | Position::Back(Step::Start) => self.start().await?,
            Position::Forward(Step::Await) | Position::Back(Step::Await) => {
                self.api.announce("Waiting for the workloads");
                self.api.await_readiness(&self.moving.journal.run.not_awaited).await?;
            }
        }
        Ok(())
    }

    /// Whether a tenant that has its mode already has no file to change either. It runs on meanwhile.
    pub async fn needs_nothing(&self) -> Taken<bool> {
        let Some(in_place) = &self.plan.in_place else { return Ok(false) };
        self.root_pods().delete_all().await?;
        let readings = self.read(&in_place.claims_to_read, true).await?;
        Ok(!readings.iter().any(|(_, change)| change.is_worth_a_stop))
    }

    pub async fn save_journal(&self) -> Result<()> {
        Ok(self.records().write(Some(&self.moving.journal.unfinished())).await?)
    }

    /// For a move that has ended well, or has been rolled back.
    pub async fn close_journal(&self, ending: Ending) -> Result<()> {
        let Move { journal, namespace, cluster, .. } = &self.moving;
        self.api.patch_all(Workload::forget_fs_group_patch).await?;
        self.release_fields().await?;
        // Only now, when no rollback can give their files an earlier range again.
        if ending == Ending::Moved && journal.run.goal == Goal::Isolate {
            let mark =
                VolumeMark::new(&namespace.name, &namespace.written.values(), &cluster.config.geometry);
            let update = VolumeUpdate { mark: Some(mark), ..VolumeUpdate::default() };
            for claim in
                self.plan.claims.iter().filter(|claim| journal.run.volumes.contains_key(&claim.volume))
            {
                Volumes::new(&self.api.reader.client).update(&claim.volume, None, &update).await?;
            }
        }
        Ok(self.records().write(journal.finished(ending == Ending::Moved).as_ref()).await?)
    }

    async fn stop(&self, announcement: &str) -> Result<()> {
        self.api.announce(announcement);
        self.root_pods().delete_all().await?;
        self.api.patch_all(|workload| Some(workload.stop_patch())).await?;
        // A StatefulSet that stops its pods in order waits for ever while two of them are not ready.
        let contents = self.api.read().await?;
        let ordered = contents.stoppable().filter(|workload| workload.starts_in_order());
        for pod in ordered.flat_map(|set| contents.pods_of(set)).filter(|pod| !pod.is_ready()) {
            self.api.workloads.delete_pod(pod.name()).await?;
        }
        self.api.wait("to stop", async || self.still_running().await).await
    }

    async fn read(&self, claims: &[ClaimPlan], is_in_use: bool) -> Taken<Vec<(Surveyed, ClaimChange)>> {
        let surveys = self.survey_all(claims, is_in_use).await?;
        let found: Vec<_> = claims.iter().zip(surveys.iter().map(|surveyed| &surveyed.found)).collect();
        let changes = self.moving.changes(&found, is_in_use).map_err(Failure::Obstacles)?;
        Ok(surveys.into_iter().zip(changes).collect())
    }

    async fn survey_all(&self, claims: &[ClaimPlan], is_in_use: bool) -> Taken<Vec<Surveyed>> {
        if claims.is_empty() {
            return Ok(Vec::new());
        }
        self.confirm(claims.iter().map(|claim| (claim, None))).await?;
        let mut surveys = Vec::new();
        for claim in claims {
            surveys.push(self.root_pods().survey(claim, is_in_use).await?);
        }
        self.confirm(claims.iter().zip(surveys.iter().map(|surveyed| surveyed.node.as_deref()))).await?;
        Ok(surveys)
    }

    /// Judges the claims again, by a new read of them and of the volumes.
    async fn confirm(&self, claims_and_nodes: impl Iterator<Item = (&ClaimPlan, Option<&str>)>) -> Taken {
        let mut holdings = self.moving.cluster.holdings.clone();
        self.api.reader.read_volumes(&mut holdings).await?;
        let contents = self.api.reader.contents(self.api.name, Depth::Claims).await?;
        let view = TenantView::new(self.moving.cluster, self.moving.namespace, &contents, &holdings)?;
        let obstacles: Vec<Finding> = claims_and_nodes
            .filter_map(|(claim, node)| claim.confirm(node, &view, &self.moving).err())
            .collect();
        if obstacles.is_empty() { Ok(()) } else { Err(Failure::Obstacles(obstacles)) }
    }

    async fn change(&mut self) -> Result<()> {
        self.check_still_stopped().await?;
        for (claim, (surveyed, change)) in self.plan.claims.iter().zip(&self.readings) {
            self.moving.journal.note(&claim.volume, change);
            self.save_journal().await?;
            if !change.declining.is_empty() {
                self.api.announce(format_args!(
                    "Claim {} has a closed top folder, so the pods of {} get the annotation nsalloc.dev/fs-group=off",
                    claim.name,
                    joined(&change.declining, ", ")
                ));
                let is_named = |workload: &Workload| change.declining.contains(&workload.to_string());
                self.api
                    .patch_all(|workload| workload.decline_fs_group_patch().filter(|_| is_named(workload)))
                    .await?;
            }
            if let Some(chown) = &change.chown {
                self.root_pods().reown(claim, surveyed, chown).await?;
            }
        }
        self.check_still_stopped().await?;
        self.moving.journal.run.stage = RunStage::Changing;
        self.save_journal().await
    }

    async fn change_back(&mut self) -> Taken {
        for (volume, way_back) in &self.moving.journal.run.volumes {
            let Some(chown) = way_back else { continue };
            let claim = self.plan.claims.iter().find(|claim| claim.volume == *volume);
            let claim = claim
                .ok_or_else(|| format!("volume {volume} was changed, and no claim of the plan has it"))?;
            for surveyed in self.survey_all(std::slice::from_ref(claim), false).await? {
                self.root_pods().reown(claim, &surveyed, chown).await?;
            }
        }
        self.losses = self.moving.losses_of_a_rollback(&self.plan.claims);
        self.moving.journal.note_rolled_back();
        Ok(self.save_journal().await?)
    }

    async fn label(&self, labelling: Labelling) -> Result<()> {
        self.api.announce(format_args!("Labelling the namespace for the mode {}", labelling.mode));
        self.api.patch_all(|workload| workload.fs_group_patch_for(labelling.mode)).await?;
        let label = labelling.label(self.moving.cluster.installation.default_mode()?).map(PodMode::name);
        Namespaces::new(&self.api.reader.client)
            .change(self.api.name, json!({"labels": {PODS_LABEL: label}}))
            .await?;

        // The API server and the webhooks learn of a label a moment late. A pod that started before that would keep
        // its old IDs, so a dry run must show the new mode.
        let pending = async || {
            Ok(match self.api.workloads.try_pod(self.plan.probe_pod(&self.moving)?).await {
                Ok(admitted) if self.moving.is_in_effect(labelling.mode, &admitted) => Vec::new(),
                Ok(_) => vec![format!("the label {PODS_LABEL}")],
                Err(error) => vec![format!("the label {PODS_LABEL} ({error})")],
            })
        };
        self.api.wait("to take effect", pending).await
    }

    async fn start(&self) -> Result<()> {
        self.api.announce("Starting the workloads");
        self.root_pods().delete_all().await?;
        self.api.patch_all(Workload::start_patch).await?;
        self.release_fields().await
    }

    async fn release_fields(&self) -> Result<()> {
        self.api.patch_all(|workload| workload.release_patch(FIELD_MANAGER)).await
    }

    async fn still_running(&self) -> Result<Vec<String>> {
        Ok(pods_to_outwait(&self.api.read().await?, &self.plan.claims)
            .0
            .iter()
            .map(ToString::to_string)
            .collect())
    }

    async fn check_still_stopped(&self) -> Result<()> {
        let started = self.still_running().await?;
        if started.is_empty() {
            return Ok(());
        }
        Err(format!("something has started {} meanwhile; pause it", started.join(", ")).into())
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
