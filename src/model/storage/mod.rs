//! Whose files a volume has, who owns them, and how a tenant is moved with them.

pub mod adoption;
pub mod files;
pub mod fs_group;
pub mod location;
pub mod provisioners;
pub mod sharing;
