//! Gives a tree to a tenant in two passes: one that counts, and one that changes.

use std::{
    collections::BTreeMap,
    os::fd::{AsFd, BorrowedFd},
};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, Gid, Mode, OFlags, Uid, chownat, fchmod, openat};

use super::{
    Findings, Gaps, Tree,
    hard_links::HardLinks,
    walk::{Entry, Status, Trouble, Visitor},
};
use crate::model::files::{Handover, Ids};

const SET_ID_BITS: u32 = 0o6000;
/// What the kubelet looks for under `OnRootMismatch`: set-group-ID, and everything for the owner and the group.
const VOLUME_ROOT_BITS: u32 = 0o2770;

/// What the first pass found.
pub struct FirstPass<'a> {
    /// How many files have each UID and group.
    pub by_ids: BTreeMap<(u32, u32), u64>,
    pub gaps: Gaps,
    hard_links: HardLinks,
    tree: &'a Tree,
    handover: &'a Handover,
}

/// What the second pass did.
#[derive(Debug, Default)]
pub struct Changes {
    pub changed: u64,
    /// Left alone, since they have a link outside the tree.
    pub hard_linked: Findings,
    pub lost_set_id: Findings,
}

pub fn first_pass<'a>(tree: &'a Tree, handover: &'a Handover) -> FirstPass<'a> {
    let hard_links = Mutex::default();
    let (Counter { by_ids, .. }, gaps) =
        tree.walk(|| Counter { by_ids: BTreeMap::new(), hard_links: &hard_links });
    FirstPass { by_ids, gaps, hard_links: hard_links.into_inner(), tree, handover }
}

impl FirstPass<'_> {
    pub fn apply(&self) -> (Changes, Gaps) {
        let one_at_a_time = Mutex::new(());
        let new_changer =
            || Changer { first_pass: self, one_at_a_time: &one_at_a_time, changes: Changes::default() };
        let (Changer { changes, .. }, gaps) = self.tree.walk(new_changer);
        (changes, gaps)
    }
}

struct Counter<'a> {
    by_ids: BTreeMap<(u32, u32), u64>,
    hard_links: &'a Mutex<HardLinks>,
}

impl Visitor for Counter<'_> {
    fn visit(&mut self, Entry { status, .. }: &Entry<'_>) -> Result<(), Trouble> {
        *self.by_ids.entry((status.file.ids.uid, status.file.ids.gid)).or_default() += 1;
        if HardLinks::has_several(status) {
            self.hard_links.lock().note(status);
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) {
        for (ids, count) in other.by_ids {
            *self.by_ids.entry(ids).or_default() += count;
        }
    }
}

struct Changer<'a> {
    first_pass: &'a FirstPass<'a>,
    /// For files with several links, which two threads may reach at once.
    one_at_a_time: &'a Mutex<()>,
    changes: Changes,
}

impl Visitor for Changer<'_> {
    fn visit(&mut self, entry: &Entry<'_>) -> Result<(), Trouble> {
        if !HardLinks::has_several(&entry.status) {
            return self.change(entry, entry.status);
        }
        let _turn = self.one_at_a_time.lock();
        self.change(entry, Status::read(entry.folder, entry.name)?)
    }

    fn merge(&mut self, Self { changes, .. }: Self) {
        self.changes.changed += changes.changed;
        self.changes.hard_linked.merge(changes.hard_linked);
        self.changes.lost_set_id.merge(changes.lost_set_id);
    }
}

impl Changer<'_> {
    fn change(&mut self, entry: &Entry<'_>, status: Status) -> Result<(), Trouble> {
        let ids = self.first_pass.handover.apply(status.file.ids);
        if ids == status.file.ids {
            return Ok(());
        }
        // IDs that the first pass did not see were never shown to anybody, and may be another tenant's.
        if !self.first_pass.by_ids.contains_key(&(status.file.ids.uid, status.file.ids.gid)) {
            return Err(Trouble::Changed);
        }
        if HardLinks::has_several(&status) && !self.first_pass.hard_links.are_all_inside(&status) {
            self.changes
                .hard_linked
                .add(|| (entry.path(), format!("{} links, not all in the tree", status.links)));
            return Ok(());
        }

        // The name may lead to another file by now. So the file is pinned, and must be the one that was judged.
        let pinned;
        let file = if entry.name.is_empty() {
            entry.folder
        } else {
            pinned = openat(
                entry.folder,
                entry.name,
                OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                Mode::empty(),
            )?;
            if Status::read(pinned.as_fd(), c"")? != status {
                return Err(Trouble::Changed);
            }
            pinned.as_fd()
        };
        set_owner(file, ids)?;
        self.changes.changed += 1;

        let mode = status.file.mode;
        if mode & SET_ID_BITS != 0 {
            let now = Status::read(file, c"")?.file.mode;
            if now != mode {
                self.changes.lost_set_id.add(|| (entry.path(), format!("mode {mode:04o} became {now:04o}")));
            }
        }
        Ok(())
    }
}

fn set_owner(file: BorrowedFd<'_>, Ids { uid, gid }: Ids) -> rustix::io::Result<()> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW;
    chownat(file, c"", Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)), flags)
}

#[derive(Debug, thiserror::Error)]
#[error("cannot give the top folder its group and mode: {}", .0.explain())]
pub struct VolumeRootError(Trouble);

/// Leaves the top folder as the kubelet would for `fs_group`, so that it finds no reason to touch the rest.
pub fn prepare_volume_root(tree: &Tree, fs_group: u32) -> Result<(), VolumeRootError> {
    let prepare = || {
        let top = Status::read(tree.top(), c"")?.file;
        set_owner(tree.top(), Ids { gid: fs_group, ..top.ids })?;
        fchmod(tree.top(), Mode::from_raw_mode(top.mode | VOLUME_ROOT_BITS))
    };
    prepare().map_err(|error| VolumeRootError(error.into()))
}
