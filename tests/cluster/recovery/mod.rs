//! Promise 14: what people do to recover gives no two tenants the same IDs.

mod clusters;
mod old_ledger;
mod restores;

pub use old_ledger::LedgerBackup;
