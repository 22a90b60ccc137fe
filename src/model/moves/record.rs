//! What outlives a run of `adopt`: how the tenant was before its first move, and how far an unfinished one has come.
//!
//! Invariant: the way back from a change is stored before the change is made, and only once. So a run that finds
//! half-changed files never takes them for the original.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Chown, ClaimChange, Goal};
use crate::model::{
    assess::Finding,
    cluster::{Contents, Workload},
    storage::files::TopFolder,
    text::counted,
    values::{IdRange, Ids, PodMode},
};

/// A namespace's mode, and whether a label of its own gives it that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Labelling {
    pub mode: PodMode,
    pub has_label: bool,
}

impl Labelling {
    pub fn by_label(mode: PodMode) -> Self {
        Self { mode, has_label: true }
    }

    /// The cluster's default may have changed since the namespace went without a label.
    pub fn label(self, default: PodMode) -> Option<PodMode> {
        (self.has_label || self.mode != default).then_some(self.mode)
    }
}

/// Whose a volume's files were.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FormerOwner {
    pub ids: Ids,
    /// None for an owner that a person has named.
    pub top_folder: Option<TopFolder>,
    /// How many files had other IDs, which cannot be given back.
    pub other_files: u64,
}

impl FormerOwner {
    /// What giving a claim's files back to this owner does not restore.
    pub(super) fn loss(self, claim: &str) -> Option<Finding> {
        let (files, ids) = (counted(self.other_files, "file"), self.ids);
        let message =
            format!("it had {files} with other IDs than {ids}, which cannot be told from the rest any more");
        (self.other_files > 0).then(|| Finding::note("not-restored", message).on_claim(claim))
    }
}

/// Where `--undo` leads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub labelling: Labelling,
    /// By the volume's name.
    pub volumes: BTreeMap<String, FormerOwner>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RunStage {
    /// Workloads may be stopped, and nothing else differs.
    Unchanged,
    Changing,
    /// The files and the label are as the goal wants them.
    Labelled,
}

/// One move, over as many runs as it takes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub goal: Goal,
    range: IdRange,
    /// None if the tenant was found stopped, with no record of how it was.
    pub(super) from: Option<Labelling>,
    pub to: Labelling,
    pub stage: RunStage,
    /// The workloads that were not ready before it.
    pub not_awaited: BTreeSet<String>,
    /// The volumes that it has come to, by name, each with what undoes its change, if it needed one.
    pub volumes: BTreeMap<String, Option<Chown>>,
}

/// As it is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MoveRecord {
    origin: Origin,
    unfinished: Option<Run>,
}

/// The record, while a run works on it.
#[derive(Debug, Clone)]
pub struct Journal {
    pub origin: Origin,
    pub run: Run,
    pub is_resumed: bool,
}

impl Journal {
    /// Begins a run, or takes up one that did not finish. `now` and `range` are the namespace's.
    pub fn open(
        stored: Option<MoveRecord>,
        goal: Goal,
        now: Labelling,
        range: IdRange,
        contents: &Contents,
    ) -> Self {
        let never_moved =
            MoveRecord { origin: Origin { labelling: now, volumes: BTreeMap::new() }, unfinished: None };
        let MoveRecord { mut origin, unfinished } = stored.unwrap_or(never_moved);
        // After a `reassign`, an earlier run's changes are about IDs that the tenant no longer has.
        let earlier = unfinished.filter(|run| run.range == range);
        let is_half_done = earlier.as_ref().is_some_and(|run| run.stage != RunStage::Unchanged);
        // Outside both modes it runs as it did before any move, so that is where an undo leads.
        if !is_half_done && !now.mode.keeps_tenants_apart() {
            origin.labelling = now;
        }

        let to = destination(goal, now, origin.labelling, earlier.as_ref());
        // One that a run has just stopped looks unready until its controller has seen that.
        let unready = contents.stoppable().filter(|top| !top.is_ready() && !top.is_stopped_by_adopt());
        let not_awaited = unready.map(ToString::to_string).collect();
        let fresh = Run {
            goal,
            range,
            from: Some(now),
            to,
            stage: RunStage::Unchanged,
            not_awaited,
            volumes: BTreeMap::new(),
        };
        let is_resumed = earlier.is_some() || contents.stoppable().any(Workload::is_stopped_by_adopt);
        let run = match earlier {
            // The same move has got as far as its label, and only the start is left.
            Some(run) if run.stage == RunStage::Labelled && run.goal == goal && now.mode == to.mode => run,
            // Files may have changed. Every step is taken again, and the ways back that were recorded are kept.
            Some(run) if is_half_done => Run { goal, to, stage: RunStage::Changing, ..run },
            // Nothing has changed. Some workloads may be unready only because that run has restarted them.
            Some(run) => Run { not_awaited: run.not_awaited, ..fresh },
            // It was found stopped, and its record is lost. Nothing says how its files are.
            None if is_resumed => Run { from: None, stage: RunStage::Changing, ..fresh },
            None => fresh,
        };
        Self { origin, run, is_resumed }
    }

    /// Within one mode there is none: after a `reassign`, no pod would get the files' former IDs again.
    pub fn way_back(&self) -> Option<Labelling> {
        self.run.from.filter(|from| from.mode != self.run.to.mode)
    }

    /// Whether some of its files may be changed.
    pub(super) fn has_begun_on(&self, volume: &str) -> bool {
        self.run.volumes.get(volume).is_some_and(Option::is_some)
    }

    /// To be stored before the volume is changed.
    pub fn note(&mut self, volume: &str, change: &ClaimChange) {
        self.run.stage = RunStage::Changing;
        if self.has_begun_on(volume) {
            return;
        }
        self.run.volumes.insert(volume.into(), change.way_back.clone());
        let is_first_move = self.run.from.is_some_and(|from| !from.mode.keeps_tenants_apart());
        if let Some(owner) = change.former_owner
            && self.run.goal != Goal::Undo
            && (is_first_move || !self.origin.volumes.contains_key(volume))
        {
            self.origin.volumes.insert(volume.into(), owner);
        }
    }

    pub fn note_rolled_back(&mut self) {
        self.run.stage = RunStage::Unchanged;
        self.run.volumes.clear();
    }

    pub fn unfinished(&self) -> MoveRecord {
        MoveRecord { origin: self.origin.clone(), unfinished: Some(self.run.clone()) }
    }

    /// What is kept of a move that has ended well or has been rolled back. None if there is nothing to undo.
    pub fn finished(&self, has_arrived: bool) -> Option<MoveRecord> {
        let is_needed = if has_arrived {
            self.run.goal != Goal::Undo
        } else {
            self.origin.labelling != self.run.from.unwrap_or(self.run.to) || !self.origin.volumes.is_empty()
        };
        is_needed.then(|| MoveRecord { origin: self.origin.clone(), unfinished: None })
    }
}

fn destination(goal: Goal, now: Labelling, origin: Labelling, earlier: Option<&Run>) -> Labelling {
    match (goal, earlier) {
        (Goal::Isolate, _) => Labelling::by_label(PodMode::Isolate),
        (Goal::Contain, _) => Labelling::by_label(PodMode::Contain),
        (Goal::Undo, Some(run)) if run.goal == Goal::Undo => run.to,
        (Goal::Undo, Some(run)) if run.goal == Goal::Contain => origin,
        // Nothing says what it had before isolate, under which its pods could not read the files that go back.
        (Goal::Undo, _) if origin.mode == PodMode::Isolate && now.mode == PodMode::Isolate => {
            Labelling::by_label(PodMode::Off)
        }
        (Goal::Undo, _) => origin,
    }
}
