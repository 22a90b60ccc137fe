//! Who holds which block, and how a namespace comes by one.

mod decision;
mod edit;
mod history;
mod holdings;
mod ledger;
mod own_group;
mod problem;
mod reassignment;
mod transaction;
mod volume_holds;

pub use decision::{Decision, Fill, decide, is_complete};
pub use edit::Edit;
pub use history::{FormerHolders, History, Release};
pub use holdings::{Holder, Holdings, Overlap, VolumeIndex};
pub use ledger::{
    DecodeError, Encoded, Ledger, Leftovers, NeverHeld, Refusal, Registration, Share, SweepMark, Ticket,
    UnsafeChange,
};
pub use own_group::{NoOwnGroup, check_for_isolate, own_group};
pub use problem::{Problem, RE_OWN_OR_REASSIGN};
pub use reassignment::{FormerLevel, Reassignment, Target};
pub use transaction::{CannotWrite, Intent, Progress, Settlement, Step, WriteOutcome, WritePlan};
pub use volume_holds::{NameCameBack, VolumeHolds};
