//! What a snapshot shows. Each question has one function, and every command that needs the answer asks that.
//!
//! | Question | Answered in |
//! |---|---|
//! | Who else has this volume's files? | `sharing` |
//! | Whose values overlap these, or whose level dominates? | `audit` |
//! | Does every guard that a mode needs cover this namespace, and fail closed? | `guards` |
//! | What would this mode do to this pod? | `pods` |
//! | What keeps this tenant from this mode? | `obstacles` |
//!
//! `checks` has those that `doctor` and `tenants` both show. The other files put answers together for one command.

pub mod audit;
pub mod checks;
pub mod doctor;
mod finding;
pub mod forecast;
pub mod guards;
mod health;
pub mod obstacles;
pub mod pods;
pub mod probe;
pub mod reach;
pub mod sharing;
pub mod slices;
pub mod standing;
pub mod status;
#[cfg(test)]
pub mod tests;

pub use finding::{Finding, Outcome, Severity};
