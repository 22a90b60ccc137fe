//! Who holds which block, and how a namespace comes by one.

pub mod decision;
pub mod edit;
pub mod history;
pub mod holdings;
pub mod ledger;
pub mod own_group;
pub mod problem;
pub mod reassignment;
pub mod transaction;
pub mod volume_holds;
pub mod volumes;
