//! What outlives a run of `adopt`: how the tenant was before its first move, and how far an unfinished one has come.
//!
//! Invariant: the way back from a change is stored before the change is made, and only once. So a run that finds
//! half-changed files never takes them for the original.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{ClaimChange, Goal};
use crate::model::{
    assess::Finding,
    cluster::{Contents, Workload},
    config::IdKind,
    pods::User,
    storage::files::{IdTable, Ownership, Renumbering, Survey},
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
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FormerOwner {
    /// Those that became the tenant's own. None if nothing says.
    pub ids: Option<Ids>,
    pub top_folder: Option<Ownership>,
    /// Each other ID, with the one of the tenant's that it became.
    #[serde(default, skip_serializing_if = "IdTable::is_empty")]
    pub others: IdTable,
    /// How many files had other IDs and became the tenant's own all the same. They cannot be given back.
    pub other_files: u64,
}

impl FormerOwner {
    /// Each of the tenant's IDs that it has an answer for, with the one that it was.
    pub(super) fn table_back(&self, own: Ids) -> IdTable {
        let spares = self.others.entries().filter(|&(kind, _, to)| to != kind.of(own));
        let mut table: IdTable = spares.map(|(kind, from, to)| (kind, to, from)).collect();
        if let Some(ids) = self.ids {
            table.insert(own, ids);
        }
        table
    }

    /// What giving a claim's files back to this owner does not restore.
    pub(super) fn loss(&self, claim: &str) -> Option<Finding> {
        let files = counted(self.other_files, "file");
        let rest = self.ids.map_or("the rest".into(), |ids| format!("those of {ids}"));
        let message = format!("an undo cannot restore the IDs of {files}, which it cannot tell from {rest}");
        (self.other_files > 0).then(|| Finding::note("not-restored", message).on_claim(claim))
    }
}

/// What undoes a run's change of a volume.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WayBack {
    #[serde(default, skip_serializing_if = "IdTable::is_empty")]
    table: IdTable,
    /// Release 0.2 stored this in place of a table.
    #[serde(flatten)]
    one_owner: Option<OneOwner>,
    top_folder: Ownership,
}

/// Every ID in `from` becomes the start of `to`, or `group`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct OneOwner {
    from: Vec<IdRange>,
    to: IdRange,
    group: u32,
}

impl WayBack {
    pub(super) fn new(table: IdTable, top_folder: Ownership) -> Self {
        Self { table, one_owner: None, top_folder }
    }

    /// A resumed run may find IDs that the first did not. Of all others, only the first knows how they were.
    fn add_new_ids(&mut self, later: &Self) {
        let is_new =
            |kind: IdKind, id: u32| self.table[kind].iter().all(|(&from, &to)| id != from && id != to);
        let added = later.table.entries().filter(|&(kind, from, to)| is_new(kind, from) && is_new(kind, to));
        self.table = self.table.entries().chain(added).collect();
    }

    pub(super) fn is_of_one_owner(&self) -> bool {
        self.one_owner.is_some()
    }

    /// For the volume as `survey` has found it.
    pub fn renumbering(&self, survey: &Survey) -> Renumbering {
        let new_id = |kind: IdKind, id: u32| match &self.one_owner {
            Some(OneOwner { from, to, group }) => {
                let changes = from.iter().any(|range| range.contains(id)) && !to.contains(id);
                changes.then(|| kind.of(Ids { uid: to.first(), gid: *group }))
            }
            None => self.table[kind].get(&id).copied(),
        };
        let table = survey.all_ids().into_iter().filter_map(|(kind, id)| Some((kind, id, new_id(kind, id)?)));
        survey.renumbering(table.collect(), self.top_folder)
    }
}

/// Where `--undo` leads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub labelling: Labelling,
    /// By the volume's name.
    pub volumes: BTreeMap<String, FormerOwner>,
    /// The volumes that a move has made decline an `fsGroup`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub declining: BTreeSet<String>,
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
    /// None if it cannot go back: it was found stopped with no record of how it was, or it takes over a copy.
    pub(super) from: Option<Labelling>,
    pub to: Labelling,
    pub stage: RunStage,
    /// The workloads that were not ready before it.
    pub not_awaited: BTreeSet<String>,
    /// The volumes that it has come to, by name, each with what undoes its change, if it needed one.
    pub volumes: BTreeMap<String, Option<WayBack>>,
    /// The workloads that it has not stopped.
    #[serde(default)]
    pub serving: BTreeSet<String>,
    /// Whether it has given the namespace another mode, so that a serving workload may have pods of either.
    #[serde(default)]
    pub has_relabelled: bool,
    /// By claim. Only a pod that runs shows the IDs of its image.
    #[serde(default)]
    pub(super) users: BTreeMap<String, BTreeSet<User>>,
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
        let origin = Origin { labelling: now, volumes: BTreeMap::new(), declining: BTreeSet::new() };
        let MoveRecord { mut origin, unfinished } = stored.unwrap_or(MoveRecord { origin, unfinished: None });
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
        let serving = contents.stoppable().filter(|top| !top.is_stopped_by_adopt());
        let fresh = Run {
            goal,
            range,
            from: Some(now),
            to,
            stage: RunStage::Unchanged,
            not_awaited,
            volumes: BTreeMap::new(),
            serving: serving.map(ToString::to_string).collect(),
            has_relabelled: false,
            users: BTreeMap::new(),
        };
        let is_resumed = earlier.is_some() || contents.stoppable().any(Workload::is_stopped_by_adopt);
        let run = match earlier {
            // The same move has got as far as its label, and only the start is left.
            Some(run) if run.stage == RunStage::Labelled && run.goal == goal && now.mode == to.mode => run,
            // Files may have changed. Every step is taken again, and the ways back that were recorded are kept.
            Some(run) if is_half_done => Run { goal, to, stage: RunStage::Changing, ..run },
            // Nothing has changed. Some workloads may be unready only because that run has restarted them.
            Some(run) => Run { goal, from: Some(now), to, ..run },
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

    /// Whether its workloads must not be started as they were.
    pub(super) fn is_half_done(&self) -> bool {
        self.run.stage != RunStage::Unchanged
    }

    /// Whether some of its files may be changed.
    pub(super) fn has_begun_on(&self, volume: &str) -> bool {
        self.run.volumes.get(volume).is_some_and(Option::is_some)
    }

    /// To be stored before the volume is changed.
    pub fn note(&mut self, volume: &str, change: &ClaimChange) {
        self.run.stage = RunStage::Changing;
        match (self.run.volumes.entry(volume.into()).or_default(), &change.way_back) {
            (Some(stored), Some(later)) => stored.add_new_ids(later),
            (Some(_), None) => {}
            (stored, later) => stored.clone_from(later),
        }
        if let Some(owner) = &change.former_owner {
            self.origin.volumes.insert(volume.into(), owner.clone());
        }
    }

    pub fn note_rolled_back(&mut self) {
        self.run.stage = RunStage::Unchanged;
        self.run.volumes.clear();
    }

    pub fn unfinished(&self) -> MoveRecord {
        MoveRecord { origin: self.origin.clone(), unfinished: Some(self.run.clone()) }
    }

    /// Once the move has ended well, or has been rolled back.
    pub fn mode_after(&self, has_arrived: bool) -> PodMode {
        self.run.from.filter(|_| !has_arrived).unwrap_or(self.run.to).mode
    }

    /// What is kept of a move that has ended well or has been rolled back. None if there is nothing to undo.
    pub fn finished(&self, has_arrived: bool) -> Option<MoveRecord> {
        let is_needed = if has_arrived {
            self.run.goal != Goal::Undo || self.run.to.mode == PodMode::Isolate
        } else {
            self.origin.labelling != self.run.from.unwrap_or(self.run.to) || !self.origin.volumes.is_empty()
        };
        let mut origin = self.origin.clone();
        if self.mode_after(has_arrived) != PodMode::Isolate {
            origin.declining.clear();
        }
        is_needed.then_some(MoveRecord { origin, unfinished: None })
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
