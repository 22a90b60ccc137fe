//! Moving a running tenant to another mode, with its files, and back.
//!
//! `plan` says what would happen and what is in the way. `transaction` gives the order of the steps, and `record` is
//! what outlives a run. Each claim is judged by `claim`, read by a `pod` that runs as root, and given the change that
//! `owners` derives from that reading.

mod claim;
mod inventory;
mod moving;
mod obstacle;
mod owners;
mod plan;
mod pod;
mod record;
mod room;
mod switch;
#[cfg(test)]
mod tests;
mod transaction;
mod trouble;
mod warning;
mod wishes;
mod workload;

pub use claim::ClaimPlan;
pub use inventory::{Autoscaler, Budget, Inventory};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub use moving::MovingTenant;
pub use moving::TenantIds;
pub use obstacle::MoveObstacle;
pub use owners::ClaimChange;
pub use plan::MovePlan;
pub use pod::{Chown, NotAdoptPod, POD_PREFIX, Placement, RootPod, Task, uninjected};
use record::Journal;
pub use record::{Labelling, MoveRecord, MoveStage};
pub use room::usual_resources;
pub use transaction::{Ending, MoveStep, Next, Position};
pub use warning::MoveWarning;
pub use wishes::{Goal, Wishes};
pub use workload::{Workload, WorkloadKind};

fn name_of(metadata: &ObjectMeta) -> &str {
    metadata.name.as_deref().unwrap_or_default()
}
