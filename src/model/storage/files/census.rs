//! Counts files by their owner, and finds the folders that mix tenants.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{File, FileKind, Owner, Owners};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// Folders and links too.
    pub files: u64,
    pub bytes: u64,
    /// Those that every tenant can read or write.
    pub open: u64,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.files += other.files;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.open += other.open;
    }
}

/// By UID.
#[derive(Debug, Default)]
pub struct Census(BTreeMap<u32, Tally>);

impl Census {
    /// `is_reachable`: every folder above it lets everyone enter. Returns whether it counts as open. Root's files do
    /// not, since the top of a share has to be.
    pub fn count(&mut self, file: &File, is_reachable: bool) -> bool {
        let is_open = is_reachable && file.ids.uid != 0 && file.is_open_to_everyone();
        let bytes = if file.kind == FileKind::Folder { 0 } else { file.size };
        self.0.entry(file.ids.uid).or_default().add(Tally { files: 1, bytes, open: is_open.into() });
        is_open
    }

    pub fn merge(&mut self, other: Self) {
        for (uid, tally) in other.0 {
            self.0.entry(uid).or_default().add(tally);
        }
    }

    pub fn by_owner(&self, owners: &Owners) -> BTreeMap<Owner, Tally> {
        let mut tallies = BTreeMap::<Owner, Tally>::new();
        for (&uid, &tally) in &self.0 {
            tallies.entry(owners.of(uid)).or_default().add(tally);
        }
        tallies
    }
}

/// The UIDs of what is directly in one folder.
#[derive(Debug, Default)]
pub struct FolderOwners {
    of_files: BTreeSet<u32>,
    of_folders: BTreeSet<u32>,
}

impl FolderOwners {
    pub fn note(&mut self, file: &File) {
        let uids = if file.kind == FileKind::Folder { &mut self.of_folders } else { &mut self.of_files };
        uids.insert(file.ids.uid);
    }

    pub fn tenants(&self, owners: &Owners) -> BTreeSet<Owner> {
        self.of_files.union(&self.of_folders).map(|&uid| owners.of(uid)).filter(Owner::is_tenant).collect()
    }

    /// The tenants that `folder` mixes, if it does. A folder of no tenant may hold one folder for each, as the top of
    /// a share does.
    pub fn mixed_in(self, folder: &File, owners: &Owners) -> Option<BTreeSet<Owner>> {
        let Self { of_files: mut uids, of_folders } = self;
        uids.insert(folder.ids.uid);
        if uids.len() == 1 && of_folders.is_subset(&uids) {
            return None;
        }
        if owners.of(folder.ids.uid).is_tenant() {
            uids.extend(of_folders);
        }
        let tenants: BTreeSet<Owner> =
            uids.into_iter().map(|uid| owners.of(uid)).filter(Owner::is_tenant).collect();
        if tenants.len() > 1 { Some(tenants) } else { None }
    }
}
