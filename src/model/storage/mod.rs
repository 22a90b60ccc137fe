//! Where a volume's files are, and who owns them.

pub mod files;
mod fs_group;
mod location;
mod provisioners;
mod sharing;

pub use fs_group::DriverPolicies;
pub use provisioners::{serves_disks, serves_files};
pub use sharing::{StoredVolume, VolumeFiles};
