//! The order of a move's steps, and what follows the failure of each.
//!
//! ```text
//! forward:  read ──▶ stop ──▶ read the rest ──▶ change ──▶ label ──▶ start ──▶ await ──▶ moved
//!
//! back:     stop ──▶ label ──▶ change ──▶ start ──▶ await ──▶ as it was
//!             ▲                             ▲
//!    after the first change           before it
//! ```
//!
//! Only the workloads that must are stopped. The others serve throughout, and `start` rolls them.
//!
//! Invariant: workloads are started only when the files and the label agree. The way back takes the label first, so
//! that a first move can be rolled back while nsalloc is down.

use super::record::{Journal, RunStage};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// The claims that can be read while they are in use.
    Read,
    Stop,
    /// All the others, before any is changed.
    ReadRest,
    Change,
    Label,
    Start,
    /// Until the workloads are ready, and stay so.
    Await,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Forward(Step),
    Back(Step),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Moved,
    /// Nothing was stopped or stored.
    Untouched,
    AsItWas,
    /// The journal is kept, for a run that finishes or undoes the move.
    Unfinished,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Take(Position),
    End(Ending),
}

impl Position {
    pub fn first(journal: &Journal) -> Self {
        match journal.run.stage {
            RunStage::Unchanged | RunStage::Changing => Self::Forward(Step::Read),
            RunStage::Labelled => Self::Forward(Step::Start),
        }
    }

    pub fn after_success(self) -> Next {
        use Step::{Await, Change, Label, Read, ReadRest, Start, Stop};
        Next::Take(match self {
            Self::Forward(Read) => Self::Forward(Stop),
            Self::Forward(Stop) => Self::Forward(ReadRest),
            Self::Forward(ReadRest) => Self::Forward(Change),
            Self::Forward(Change) => Self::Forward(Label),
            Self::Forward(Label) => Self::Forward(Start),
            Self::Forward(Start) => Self::Forward(Await),
            Self::Forward(Await) => return Next::End(Ending::Moved),

            Self::Back(Read | Stop | ReadRest) => Self::Back(Label),
            Self::Back(Label) => Self::Back(Change),
            Self::Back(Change) => Self::Back(Start),
            Self::Back(Start) => Self::Back(Await),
            Self::Back(Await) => return Next::End(Ending::AsItWas),
        })
    }

    pub fn after_failure(self, journal: &Journal, no_rollback: bool) -> Next {
        let Self::Forward(step) = self else {
            let is_all_restored = self == Self::Back(Step::Await);
            return Next::End(if is_all_restored { Ending::AsItWas } else { Ending::Unfinished });
        };
        if step == Step::Read && !journal.is_resumed {
            Next::End(Ending::Untouched)
        } else if no_rollback {
            Next::End(Ending::Unfinished)
        } else if journal.run.stage == RunStage::Unchanged {
            Next::Take(Self::Back(Step::Start))
        } else if journal.way_back().is_some() {
            Next::Take(Self::Back(Step::Stop))
        } else if step == Step::Await {
            Next::End(Ending::Moved)
        } else {
            Next::End(Ending::Unfinished)
        }
    }
}

impl Journal {
    /// Whether the step `Start` has the workloads that go on serving replace their pods.
    pub fn rolls_at(&self, start: Position) -> bool {
        start == Position::Forward(Step::Start) || self.run.has_relabelled
    }
}
