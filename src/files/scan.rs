//! Says whose files are in a tree. It changes nothing.

use super::{
    FileNotes, Gaps, Tree,
    walk::{Entry, Trouble, Visitor},
};
use crate::model::{
    storage::files::{Census, File, FolderOwners, Owners},
    text::joined,
};

pub struct Scan<'a> {
    pub census: Census,
    /// Folders that mix tenants.
    pub mixed: FileNotes,
    /// What every tenant can reach.
    pub open: FileNotes,
    /// Folders in which every tenant can delete and replace what a tenant has there.
    pub writable: FileNotes,
    owners: &'a Owners,
    in_folder: FolderOwners,
}

pub fn scan<'a>(tree: &Tree, owners: &'a Owners) -> (Scan<'a>, Gaps) {
    tree.walk(|| Scan {
        census: Census::default(),
        mixed: FileNotes::default(),
        open: FileNotes::default(),
        writable: FileNotes::default(),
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

    fn leave(&mut self, folder: &Entry<'_>) -> Result<(), Trouble> {
        let (file, inside) = (&folder.status.file, std::mem::take(&mut self.in_folder));
        if folder.is_reachable && file.lets_everyone_delete() {
            let tenants = inside.tenants(self.owners);
            if !tenants.is_empty() {
                let detail = || {
                    format!(
                        "mode {:04o}, so everyone can delete what {} has in it",
                        file.mode,
                        joined(&tenants, ", ")
                    )
                };
                self.writable.add(|| (folder.path(), detail()));
            }
        }
        if let Some(tenants) = inside.mixed_in(file, self.owners) {
            self.mixed.add(|| (folder.path(), joined(&tenants, ", ")));
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) {
        self.census.merge(other.census);
        self.mixed.merge(other.mixed);
        self.open.merge(other.open);
        self.writable.merge(other.writable);
    }
}
