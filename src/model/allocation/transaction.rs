//! The order of the steps by which a namespace gets values, and what becomes of its block afterwards.
//!
//! ```text
//! register ──▶ catch up, if contested ──▶ check for conflicts ──▶ reserve ──▶ write ──▶ commit or roll back
//! ```
//!
//! Invariant: no write is allowed before the ledger has recorded every block that it gives, and a view of the
//! namespaces at least as new as that record shows no conflict. `allocator::transaction` takes these steps against
//! the cluster, and the model checker takes the same ones in every interleaving.

use super::{
    decision::{Fill, complete},
    holdings::{Holder, Holdings, Overlap},
    ledger::{Refusal, Registration},
};
use crate::model::{
    config::OnConflict,
    values::{Geometry, Namespace, NoPool, Values, Written},
};

/// What to do about keys that the wanted values lack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MissingKeys {
    Leave,
    Fill,
}

/// What a caller wants for one namespace.
#[derive(Debug, Clone)]
pub struct Intent {
    /// The namespace as it should be, as far as its values are known already.
    pub wanted: Holder,
    /// The values that are stored on it now. Their blocks need no registration.
    pub present: Values,
    pub missing_keys: MissingKeys,
    pub on_conflict: OnConflict,
    /// Whether it asks for IDs that it has not had, which another tenant's files must not have.
    pub wants_other_ids: bool,
}

/// How far a transaction has come.
#[derive(Debug, Clone)]
pub enum Progress {
    Begun,
    /// The ledger has recorded the registration.
    Registered(Registration),
    /// The index also shows all that happened before the registration was recorded.
    CaughtUp(Registration),
}

impl Progress {
    pub fn registration(&self) -> Option<&Registration> {
        match self {
            Self::Begun => None,
            Self::Registered(registration) | Self::CaughtUp(registration) => Some(registration),
        }
    }

    /// After `Step::CatchUp`.
    pub fn caught_up(self) -> Self {
        self.registration().cloned().map_or(self, Self::CaughtUp)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// Record in the ledger the blocks that the namespace gains.
    Register,
    /// Wait until the index shows all that happened before the registration.
    CatchUp,
    /// Reserve a block if the plan names a pool, and write.
    Write(WritePlan),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WritePlan {
    pub fill: Fill,
    /// A conflict that `OnConflict::Warn` lets through.
    pub overlap: Option<Overlap>,
}

/// Why a transaction cannot go on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CannotWrite {
    Overlap(Overlap),
    NoPool(NoPool),
    Register(Refusal),
}

impl Intent {
    /// Takes `old` to `new`, and fills in no key.
    pub fn change(old: &Written, new: Namespace, on_conflict: OnConflict) -> Self {
        let (wanted, present) = (Holder::new(new, None), old.values());
        let wants_other_ids = wanted.values.range != present.range || wanted.values.groups != present.groups;
        Self { wanted, present, missing_keys: MissingKeys::Leave, on_conflict, wants_other_ids }
    }

    /// Takes `old` to `new`, and fills in the keys that `new` lacks.
    pub fn change_and_fill(old: &Written, new: Namespace, on_conflict: OnConflict) -> Self {
        Self { missing_keys: MissingKeys::Fill, ..Self::change(old, new, on_conflict) }
    }

    /// What the reconciler wants: stripped values come back first, and only then is anything new filled in.
    pub fn repair(holder: &Holder) -> Self {
        let restored = Namespace { written: holder.kept.clone(), ..holder.namespace.clone() };
        let intent = if holder.stripped().is_empty() {
            Self::change_and_fill(&holder.namespace.written, restored, OnConflict::Refuse)
        } else {
            Self::change(&holder.namespace.written, restored, OnConflict::Refuse)
        };
        Self { wants_other_ids: false, ..intent }
    }

    pub fn next_step(
        &self,
        progress: &Progress,
        index: &Holdings,
        geometry: &Geometry,
    ) -> Result<Step, CannotWrite> {
        match progress {
            Progress::Begun if !geometry.gained(&self.present, &self.wanted.values).is_empty() => {
                // A conflict that is plain to see is not worth a write of the ledger.
                self.check_conflicts(index, geometry)?;
                return Ok(Step::Register);
            }
            Progress::Registered(registration) if registration.contested => return Ok(Step::CatchUp),
            Progress::CaughtUp(registration) => {
                registration.check_rivals(index, geometry).map_err(CannotWrite::Register)?;
            }
            Progress::Begun | Progress::Registered(_) => {}
        }
        // Only now, when the registration keeps everyone else off the block that missing keys may follow from.
        self.plan(index, geometry).map(Step::Write)
    }

    /// The write that would follow if the registration were granted. By itself this is good only for a dry run.
    pub fn plan(&self, index: &Holdings, geometry: &Geometry) -> Result<WritePlan, CannotWrite> {
        let overlap = self.check_conflicts(index, geometry)?;
        let fill = match self.missing_keys {
            MissingKeys::Leave => Fill::default(),
            MissingKeys::Fill => complete(&self.wanted, index, geometry).map_err(CannotWrite::NoPool)?,
        };
        Ok(WritePlan { fill, overlap })
    }

    fn check_conflicts(&self, index: &Holdings, geometry: &Geometry) -> Result<Option<Overlap>, CannotWrite> {
        let mut overlap = index.conflict(&self.wanted, geometry);
        if overlap.is_none() && self.wants_other_ids {
            overlap = index.volume_conflicts(&self.wanted, geometry).next();
        }
        match overlap {
            Some(overlap) if self.on_conflict == OnConflict::Refuse => Err(CannotWrite::Overlap(overlap)),
            tolerated => Ok(tolerated),
        }
    }
}

/// What is known of a write after it was tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WriteOutcome<T, E> {
    Landed(T),
    /// It was not sent, or the API server turned it down. It can never land.
    Refused(E),
    /// There was no clear answer, so it may have landed, or may yet.
    Unknown(E),
}

/// What becomes of a reserved block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Settlement {
    /// It stays taken. If no namespace turns up with it, a sweep releases it.
    Commit,
    /// It is free again at once.
    RollBack,
}

impl<T, E> WriteOutcome<T, E> {
    /// `is_retry`: the block was reserved for an earlier write too.
    pub fn settlement(&self, is_retry: bool) -> Settlement {
        match self {
            Self::Landed(_) | Self::Unknown(_) => Settlement::Commit,
            // The earlier write's outcome is unknown, or the block would not have been offered again.
            Self::Refused(_) if is_retry => Settlement::Commit,
            Self::Refused(_) => Settlement::RollBack,
        }
    }
}
