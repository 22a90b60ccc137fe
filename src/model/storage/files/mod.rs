//! The rules for files: whose they are, who can reach them, and what changes when a tenant is given them.

mod census;
mod handover;
mod owners;
mod renumbering;
mod survey;

pub use census::{Census, FolderOwners, Tally};
pub use handover::{Handover, TopRule};
pub use owners::{Owner, Owners};
pub use renumbering::{IdTable, Renumbering};
pub use survey::{Ownership, Survey, VolumeError};

use crate::model::values::Ids;

const GROUP_SHIFT: u32 = 3;
const READ_OR_WRITE: u32 = 0o6;
const SEARCH: u32 = 0o1;
const WRITE_AND_SEARCH: u32 = 0o3;
const STICKY: u32 = 0o1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Folder,
    Link,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct File {
    pub kind: FileKind,
    pub ids: Ids,
    /// Without the bits that give its kind.
    pub mode: u32,
    pub size: u64,
}

impl File {
    /// The digit of the mode that applies to a stranger. Every tenant is in group 0.
    fn strangers_digit(&self) -> u32 {
        if self.ids.gid == 0 { self.mode >> GROUP_SHIFT } else { self.mode }
    }

    pub fn lets_everyone_enter(&self) -> bool {
        self.strangers_digit() & SEARCH != 0
    }

    /// Of a folder: whether everyone may delete and replace what is in it, whatever the modes of that.
    pub fn lets_everyone_delete(&self) -> bool {
        self.strangers_digit() & WRITE_AND_SEARCH == WRITE_AND_SEARCH && self.mode & STICKY == 0
    }

    /// Provided that every folder above it lets everyone enter. The mode of a link means nothing.
    pub fn is_open_to_everyone(&self) -> bool {
        self.kind != FileKind::Link && self.strangers_digit() & READ_OR_WRITE != 0
    }
}
