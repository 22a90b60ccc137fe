//! What `adopt` learns of a volume before it changes anything. The pod that reads the volume prints it as JSON.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{File, FileKind, IdTable, Renumbering};
use crate::model::{
    config::IdKind,
    text::{counted, escaped, first_few},
    values::Ids,
};

const SET_ID_BITS: u32 = 0o6000;

/// Written as `UID:GID:MODE`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct Ownership {
    pub ids: Ids,
    pub mode: u32,
}

impl Ownership {
    /// As a survey counts it. A folder keeps its set-ID bits under a new owner, so they are of no interest.
    pub fn counted(file: File) -> Self {
        let mode = if file.kind == FileKind::Folder { file.mode & !SET_ID_BITS } else { file.mode };
        Self { ids: file.ids, mode }
    }

    pub fn has_set_id_bit(self) -> bool {
        self.mode & SET_ID_BITS != 0
    }

    /// As PostgreSQL demands of its data folder: 0700 or 0750, and its own.
    pub fn is_kept_closed(self) -> bool {
        self.ids.uid != 0 && self.mode & 0o027 == 0
    }
}

impl From<File> for Ownership {
    fn from(File { ids, mode, .. }: File) -> Self {
        Self { ids, mode }
    }
}

impl fmt::Display for Ownership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:04o}", self.ids, self.mode)
    }
}

impl FromStr for Ownership {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(ids, mode): (&str, &str)| {
            let mode = u32::from_str_radix(mode, 8).ok().filter(|&mode| mode <= 0o7777)?;
            Some(Self { ids: ids.parse().ok()?, mode })
        };
        text.rsplit_once(':').and_then(parse).ok_or("expected UID:GID:MODE, such as 999:999:0700")
    }
}

/// Why root cannot read a volume, or cannot change an owner there.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VolumeError {
    #[error("is mounted read-only")]
    ReadOnly,
    #[error("does not let root change owners")]
    RootIsDenied,
    #[error("does not keep the owner that a file is given")]
    KeepsNoOwners,
    #[error("cannot be read or changed: {}", escaped(.0))]
    Other(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Survey {
    /// Tells the tree from any other that a later pod might find under the same claim's name.
    pub identity: String,
    pub top_folder: Ownership,
    /// The file system's own folder `lost+found`, which no workload needs.
    pub lost_and_found: Option<Ids>,
    /// How many of all the others have each owner, group and mode.
    pub files: BTreeMap<Ownership, u64>,
    /// What would keep an owner from being changed.
    pub error: Option<VolumeError>,
}

impl Survey {
    /// Those of its `files`.
    pub fn ids(&self, kind: IdKind) -> BTreeSet<u32> {
        self.files.keys().map(|file| kind.of(file.ids)).collect()
    }

    /// With those of the top folder and of `lost+found`.
    pub fn all_ids(&self) -> BTreeSet<(IdKind, u32)> {
        let all =
            self.files.keys().map(|file| file.ids).chain(self.lost_and_found).chain([self.top_folder.ids]);
        all.flat_map(|ids| IdKind::BOTH.map(|kind| (kind, kind.of(ids)))).collect()
    }

    pub fn count(&self, is_wanted: impl Fn(Ownership) -> bool) -> u64 {
        self.files.iter().filter(|&(&file, _)| is_wanted(file)).map(|(_, count)| count).sum()
    }

    /// By `table`. The IDs that it lacks and that the tree has stay.
    pub fn renumbering(&self, table: IdTable, top_to: Ownership) -> Renumbering {
        let mut whole: IdTable = self.all_ids().into_iter().map(|(kind, id)| (kind, id, id)).collect();
        whole.extend(table);
        Renumbering { identity: self.identity.clone(), table: whole, top_from: self.top_folder.ids, top_to }
    }

    pub fn count_changed(&self, table: &IdTable) -> u64 {
        let is_changed = |ids: Ids| table.apply(ids) != ids;
        self.count(|file| is_changed(file.ids)) + u64::from(self.lost_and_found.is_some_and(is_changed))
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut by_ids = BTreeMap::<Ids, u64>::new();
        for (file, count) in &self.files {
            *by_ids.entry(file.ids).or_default() += count;
        }
        let mut by_count = Vec::from_iter(by_ids);
        by_count.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let shown: Vec<String> =
            by_count.iter().map(|(ids, count)| format!("{} of {ids}", counted(count, "file"))).collect();
        if shown.is_empty() { f.write_str("no files") } else { f.write_str(&first_few(&shown)) }
    }
}
