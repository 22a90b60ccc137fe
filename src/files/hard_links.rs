//! Tells a file whose hard links are all in the tree from one that is also somebody else's.

use std::collections::HashMap;

use super::walk::{FileStatus, Inode};

#[derive(Default)]
pub struct HardLinks(HashMap<Inode, Sightings>);

struct Sightings {
    count: u32,
    /// At the first one. A link that is moved ahead of the walk would be counted twice, and moving it changes this.
    changed_at: i64,
}

impl HardLinks {
    pub fn has_several(status: &FileStatus) -> bool {
        !status.is_folder() && status.links > 1
    }

    pub fn note(&mut self, status: &FileStatus) {
        self.0.entry(status.inode).or_insert(Sightings { count: 0, changed_at: status.changed_at }).count +=
            1;
    }

    pub fn has_noted(&self, status: &FileStatus) -> bool {
        self.0.contains_key(&status.inode)
    }

    /// To be asked after a whole walk has been noted.
    pub fn are_all_inside(&self, status: &FileStatus) -> bool {
        self.0
            .get(&status.inode)
            .is_some_and(|seen| seen.count == status.links && seen.changed_at == status.changed_at)
    }
}
