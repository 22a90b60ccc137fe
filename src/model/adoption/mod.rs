//! Moving a running tenant under `isolate`: the plan, how each workload is stopped, and the pod that re-owns a volume.

mod inventory;
mod plan;
mod pod;
#[cfg(test)]
mod tests;
mod workload;

pub use inventory::Inventory;
pub use plan::{ClaimPlan, Plan, Tenant};
pub use pod::{Chown, NotAdoptPod, POD_PREFIX, ids_of_no_other_tenant};
pub use workload::{Kind, Workload};

use super::json::items;

/// On a namespace whose files have been re-owned to this range, until its workloads are started.
pub const RESUME_ANNOTATION: &str = "nsalloc.dev/adopted-range";

fn name_of(object: &serde_json::Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
