//! What `adopt` learns of a volume before it changes anything. The pod that reads the volume prints it as JSON.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::File;
use crate::model::{
    text::{counted, escaped, joined},
    values::Ids,
};

const MOST_SHOWN: usize = 10;

/// Written as `UID:GID:MODE`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct TopFolder {
    pub ids: Ids,
    pub mode: u32,
}

impl TopFolder {
    /// As PostgreSQL demands of its data folder: 0700 or 0750, and its own.
    pub fn is_kept_closed(self) -> bool {
        self.ids.uid != 0 && self.mode & 0o027 == 0
    }
}

impl From<File> for TopFolder {
    fn from(File { ids, mode, .. }: File) -> Self {
        Self { ids, mode }
    }
}

impl fmt::Display for TopFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:04o}", self.ids, self.mode)
    }
}

impl FromStr for TopFolder {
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
    pub top_folder: TopFolder,
    /// How many have each owner and group.
    pub files: BTreeMap<Ids, u64>,
    /// What would keep an owner from being changed. The pod that writes it may be of another release.
    #[serde(rename = "hindrance")]
    pub error: Option<VolumeError>,
}

impl Survey {
    pub fn uids(&self) -> impl Iterator<Item = u32> {
        self.files.keys().map(|ids| ids.uid)
    }

    pub fn gids(&self) -> impl Iterator<Item = u32> {
        self.files.keys().map(|ids| ids.gid)
    }

    /// The IDs that most files have, and how many below the top have others. Root counts only if it owns everything.
    pub fn main_owner(&self) -> (Ids, u64) {
        let main = self.files.iter().max_by_key(|&(ids, &count)| (ids.uid != 0, count));
        let (&ids, count) = main.unwrap_or((&self.top_folder.ids, &0));
        let others = self.files.values().sum::<u64>() - count;
        (ids, others.saturating_sub((self.top_folder.ids != ids).into()))
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut by_count: Vec<_> = self.files.iter().collect();
        by_count.sort_by_key(|&(_, &count)| std::cmp::Reverse(count));
        let shown = by_count.iter().map(|(ids, count)| format!("{} of {ids}", counted(count, "file")));
        f.write_str(&first_few(shown.collect()))
    }
}

/// Ordinary owners that a change would make one for good.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SeveralOwners(BTreeSet<u32>);

/// Of the UIDs that are to change. Root is no ordinary owner.
pub fn several_owners(uids: impl Iterator<Item = u32>) -> Option<SeveralOwners> {
    let owners: BTreeSet<u32> = uids.filter(|&uid| uid != 0).collect();
    (owners.len() > 1).then_some(SeveralOwners(owners))
}

impl fmt::Display for SeveralOwners {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let uids = first_few(self.0.iter().map(ToString::to_string).collect());
        write!(f, "has files of the UIDs {uids}, which would become one owner for good")
    }
}

fn first_few(mut texts: Vec<String>) -> String {
    if texts.len() > MOST_SHOWN {
        let more = texts.split_off(MOST_SHOWN).len();
        texts.push(format!("and {more} more"));
    }
    joined(texts, ", ")
}
