//! What `audit`, `doctor` and `tenants` find.

pub mod audit;
pub mod doctor;
pub mod forecast;
pub mod probe;
pub mod slices;
pub mod tenants;
