//! What `audit` and `doctor` find.

pub mod audit;
pub mod doctor;
pub mod slices;
