//! Moving a running tenant to another mode, with its files, and back.
//!
//! `plan` says what would happen and what is in the way, and `advice` which mode that leaves a tenant. `transaction`
//! gives the order of the steps, and `record` is what outlives a run. Each claim is judged by `claim`, read by a `pod`
//! that runs as root, and given the change that `owners` derives from that reading.

mod advice;
mod claim;
mod notes;
mod options;
mod owners;
mod patches;
mod plan;
mod pod;
mod record;
mod room;
mod tenant;
#[cfg(test)]
mod tests;
mod transaction;

pub use advice::{Advice, advise};
pub use claim::ClaimPlan;
pub use options::{Goal, MoveOptions};
pub use owners::{ClaimChange, is_storage_failure};
pub use plan::{Plan, pods_to_outwait};
pub use pod::{Chown, NotAdoptPod, Placement, RootPod, Task};
pub use record::{Labelling, MoveRecord, RunStage};
pub use tenant::{Move, TenantIds};
pub use transaction::{Ending, Next, Position, Step};
