//! Says whose files are in a tree. It changes nothing.

use super::{
    Findings, Gaps, Tree,
    walk::{Entry, Trouble, Visitor},
};
use crate::model::{
    files::{Census, File, FolderOwners, Owners},
    text::joined,
};

pub struct Scan<'a> {
    pub census: Census,
    /// Folders that mix tenants.
    pub mixed: Findings,
    /// What every tenant can reach.
    pub open: Findings,
    owners: &'a Owners,
    in_folder: FolderOwners,
}

pub fn scan<'a>(tree: &Tree, owners: &'a Owners) -> (Scan<'a>, Gaps) {
    tree.walk(|| Scan {
        census: Census::default(),
        mixed: Findings::default(),
        open: Findings::default(),
        owners,
        in_folder: FolderOwners::default(),
    })
}

impl Visitor for Scan<'_> {
    fn visit(&mut self, entry: &Entry<'_>) -> Result<(), Trouble> {
        let file = &entry.status.file;
        self.in_folder.note(file);
        if self.census.count(file, entry.is_reachable) {
            let way = if file.ids.gid == 0 { "group 0" } else { "its last digit" };
            let owner = || self.owners.of(file.ids.uid);
            self.open
                .add(|| (entry.path(), format!("of {}, mode {:04o}, through {way}", owner(), file.mode)));
        }
        Ok(())
    }

    fn glimpse(&mut self, subfolder: &File) {
        self.in_folder.note(subfolder);
    }

    fn leave(&mut self, folder: &Entry<'_>) {
        if let Some(tenants) = std::mem::take(&mut self.in_folder).mixed_in(&folder.status.file, self.owners)
        {
            self.mixed.add(|| (folder.path(), joined(&tenants, ", ")));
        }
    }

    fn merge(&mut self, other: Self) {
        self.census.merge(other.census);
        self.mixed.merge(other.mixed);
        self.open.merge(other.open);
    }
}
