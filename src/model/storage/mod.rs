//! Who has files on the cluster's volumes, and who owns each file.

pub mod files;
mod sharing;
#[cfg(test)]
mod tests;
mod upkeep;

pub use sharing::Sharing;
pub use upkeep::VolumeUpdate;
