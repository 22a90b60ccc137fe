//! Where a volume's files are, and who owns them.

pub mod files;
pub mod fs_group;
pub mod location;
pub mod provisioners;
pub mod sharing;
