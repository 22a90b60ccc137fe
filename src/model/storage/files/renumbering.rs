//! What the pod of `adopt` does to a volume: it gives each ID another by a table, so that the opposite table undoes it.

use std::{
    collections::BTreeMap,
    ops::{Index, IndexMut},
};

use serde::{Deserialize, Serialize};

use super::Ownership;
use crate::model::{config::IdKind, values::Ids};

/// Each ID, with the one that it becomes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdTable {
    uids: BTreeMap<u32, u32>,
    gids: BTreeMap<u32, u32>,
}

impl IdTable {
    pub fn is_empty(&self) -> bool {
        self.uids.is_empty() && self.gids.is_empty()
    }

    pub fn insert(&mut self, from: Ids, to: Ids) {
        self.uids.insert(from.uid, to.uid);
        self.gids.insert(from.gid, to.gid);
    }

    pub fn extend(&mut self, other: Self) {
        self.uids.extend(other.uids);
        self.gids.extend(other.gids);
    }

    pub fn has(&self, Ids { uid, gid }: Ids) -> bool {
        self.uids.contains_key(&uid) && self.gids.contains_key(&gid)
    }

    /// An ID that it lacks stays.
    pub fn apply(&self, Ids { uid, gid }: Ids) -> Ids {
        Ids { uid: *self.uids.get(&uid).unwrap_or(&uid), gid: *self.gids.get(&gid).unwrap_or(&gid) }
    }

    pub fn entries(&self) -> impl Iterator<Item = (IdKind, u32, u32)> {
        IdKind::BOTH.into_iter().flat_map(|kind| self[kind].iter().map(move |(&from, &to)| (kind, from, to)))
    }
}

impl FromIterator<(IdKind, u32, u32)> for IdTable {
    /// Of two entries for one ID, the later counts.
    fn from_iter<T: IntoIterator<Item = (IdKind, u32, u32)>>(entries: T) -> Self {
        let mut table = Self::default();
        for (kind, from, to) in entries {
            table[kind].insert(from, to);
        }
        table
    }
}

impl Index<IdKind> for IdTable {
    type Output = BTreeMap<u32, u32>;

    fn index(&self, kind: IdKind) -> &Self::Output {
        match kind {
            IdKind::User => &self.uids,
            IdKind::Group => &self.gids,
        }
    }
}

impl IndexMut<IdKind> for IdTable {
    fn index_mut(&mut self, kind: IdKind) -> &mut Self::Output {
        match kind {
            IdKind::User => &mut self.uids,
            IdKind::Group => &mut self.gids,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Renumbering {
    /// The one that a survey gave the tree. No other is changed.
    pub identity: String,
    /// It also has the IDs that stay, since a file with any other was not there when the tree was read.
    pub table: IdTable,
    pub top_from: Ids,
    pub top_to: Ownership,
}

impl Renumbering {
    /// Those of the table, and those of the top folder.
    pub fn entries(&self) -> impl Iterator<Item = (IdKind, u32, u32)> {
        let of_top = IdKind::BOTH.map(|kind| (kind, kind.of(self.top_from), kind.of(self.top_to.ids)));
        self.table.entries().chain(of_top)
    }

    /// IDs that the read did not see. `files` counts the whole tree, with its `top` folder.
    pub fn unseen(&self, top: Ids, files: &BTreeMap<Ids, u64>) -> Option<Ids> {
        if top != self.top_from {
            return Some(top);
        }
        let below_the_top = files.iter().filter(|&(&ids, &count)| ids != top || count > 1);
        below_the_top.map(|(&ids, _)| ids).find(|&ids| !self.table.has(ids))
    }

    /// Its JSON, in pieces that the kernel takes as a program's arguments.
    pub fn to_args(&self) -> Vec<String> {
        const MOST_CHARACTERS: usize = 30_000;
        let json: Vec<char> = serde_json::json!(self).to_string().chars().collect();
        json.chunks(MOST_CHARACTERS).map(String::from_iter).collect()
    }

    pub fn from_args(args: &[String]) -> serde_json::Result<Self> {
        serde_json::from_str(&args.concat())
    }
}
