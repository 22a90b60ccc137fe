//! Gives a tree's files new owners in two passes: one that counts, and one that changes.

use std::{
    collections::{BTreeMap, HashMap},
    os::fd::BorrowedFd,
    time::UNIX_EPOCH,
};

use parking_lot::Mutex;
use rustix::{
    fs::{AtFlags, Gid, Mode, Uid, chownat, fchmod},
    io::Errno,
};

use super::{
    FileNotes, Gaps, Tree,
    hard_links::HardLinks,
    walk::{Entry, FileStatus, Inode, Trouble, Visitor},
};
use crate::model::{storage::files::Ownership, values::Ids};

/// The IDs that a file gets, by those that it has.
pub type NewIds<'a> = &'a (dyn Fn(Ids) -> Ids + Sync);

/// What the first pass found.
pub struct FirstPass<'a> {
    /// How many files have each UID and group.
    pub by_ids: BTreeMap<Ids, u64>,
    pub gaps: Gaps,
    hard_links: HardLinks,
    /// A file that has changed since this pass began has this time or a later one.
    began_at: i64,
    /// When a name last came or went in each folder.
    folder_times: HashMap<Inode, i64>,
    tree: &'a Tree,
    new_ids: NewIds<'a>,
}

/// What the second pass did.
#[derive(Debug, Default)]
pub struct Changes {
    pub changed: u64,
    /// Left alone, since they have a link outside the tree.
    pub hard_linked: FileNotes,
    pub lost_set_id: FileNotes,
}

pub fn first_pass<'a>(tree: &'a Tree, new_ids: NewIds<'a>) -> FirstPass<'a> {
    let (now, hard_links) = (nanoseconds_now(), Mutex::default());
    let (Counter { by_ids, last_change, folder_times, .. }, gaps) = tree.walk(|| Counter {
        by_ids: BTreeMap::new(),
        last_change: 0,
        folder_times: HashMap::new(),
        hard_links: &hard_links,
    });
    // The earlier of the two, since a file server's clock may be behind ours, and a file may be dated in the future.
    let began_at = last_change.min(now);
    FirstPass { by_ids, gaps, hard_links: hard_links.into_inner(), began_at, folder_times, tree, new_ids }
}

fn nanoseconds_now() -> i64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().try_into().unwrap_or_default()
}

impl FirstPass<'_> {
    pub fn apply(&self) -> (Changes, Gaps) {
        let one_at_a_time = Mutex::new(());
        let new_changer =
            || Changer { first_pass: self, one_at_a_time: &one_at_a_time, changes: Changes::default() };
        let (Changer { changes, .. }, gaps) = self.tree.walk(new_changer);
        (changes, gaps)
    }

    /// Whether one look at it is enough. A hard link to a file outside the tree can be removed just after it was
    /// pinned, and the file then shows a single link. That changes its folder, and the file too.
    fn is_settled(&self, Entry { status, folder_was_quiet, .. }: &Entry<'_>) -> bool {
        if status.is_folder() {
            return true;
        }
        *folder_was_quiet && status.changed_at < self.began_at && !HardLinks::has_several(status)
    }
}

struct Counter<'a> {
    by_ids: BTreeMap<Ids, u64>,
    last_change: i64,
    folder_times: HashMap<Inode, i64>,
    hard_links: &'a Mutex<HardLinks>,
}

impl Visitor for Counter<'_> {
    fn visit(&mut self, Entry { status, .. }: &Entry<'_>) -> Result<(), Trouble> {
        *self.by_ids.entry(status.file.ids).or_default() += 1;
        self.last_change = self.last_change.max(status.changed_at);
        if status.is_folder() {
            self.folder_times.insert(status.inode, status.modified_at);
        }
        if HardLinks::has_several(status) {
            self.hard_links.lock().note(status);
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) {
        self.last_change = self.last_change.max(other.last_change);
        self.folder_times.extend(other.folder_times);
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
    const NEEDS_PINS: bool = true;

    fn visit(&mut self, entry: &Entry<'_>) -> Result<(), Trouble> {
        let Some(pin) = entry.pin else { unreachable!("the changer asks for pins") };
        if self.first_pass.is_settled(entry) {
            return self.change(entry, pin);
        }
        let _turn = HardLinks::has_several(&entry.status).then(|| self.one_at_a_time.lock());
        let status = FileStatus::read(pin, c"")?;
        if (self.first_pass.new_ids)(status.file.ids) == status.file.ids {
            return Ok(());
        }
        // After the links were counted, so that the one in the tree was among them.
        match FileStatus::read(entry.folder, entry.name) {
            Ok(named) if named == status => {}
            Err(Errno::NOENT) if status.links == 0 => return Ok(()),
            Ok(_) | Err(Errno::NOENT) => return Err(Trouble::Changed),
            Err(error) => return Err(error.into()),
        }
        let mut fresh = *entry;
        fresh.status = status;
        self.change(&fresh, pin)
    }

    /// What is renamed during a listing, or is moved to where the walk has been, is never seen. Its folder shows it.
    fn leave(&mut self, folder: &Entry<'_>) -> Result<(), Trouble> {
        let now = FileStatus::read(folder.folder, c"")?;
        if self.first_pass.folder_times.get(&now.inode) != Some(&now.modified_at) {
            return Err(Trouble::Changed);
        }
        Ok(())
    }

    fn merge(&mut self, Self { changes, .. }: Self) {
        self.changes.changed += changes.changed;
        self.changes.hard_linked.merge(changes.hard_linked);
        self.changes.lost_set_id.merge(changes.lost_set_id);
    }
}

impl Changer<'_> {
    fn change(&mut self, entry: &Entry<'_>, pin: BorrowedFd<'_>) -> Result<(), Trouble> {
        let status = entry.status;
        let ids = (self.first_pass.new_ids)(status.file.ids);
        if ids == status.file.ids {
            return Ok(());
        }
        // IDs that the first pass did not see were never shown to anybody, and may be another tenant's.
        if !self.first_pass.by_ids.contains_key(&status.file.ids) {
            return Err(Trouble::Changed);
        }
        let hard_links = &self.first_pass.hard_links;
        // It has lost a link since the first pass, and the one that is left may be outside.
        if !HardLinks::has_several(&status) && hard_links.has_noted(&status) {
            return Err(Trouble::Changed);
        }
        if HardLinks::has_several(&status) && !hard_links.are_all_inside(&status) {
            self.changes
                .hard_linked
                .add(|| (entry.path(), format!("{} links, not all in the tree", status.links)));
            return Ok(());
        }

        set_owner(pin, ids)?;
        self.changes.changed += 1;

        let mode = status.file.mode;
        if Ownership::from(status.file).has_set_id_bit() {
            let now = FileStatus::read(pin, c"")?.file.mode;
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
pub struct TopFolderError(Trouble);

/// `rule` gives what the top folder should be, from what it is now.
pub fn change_top_folder(tree: &Tree, rule: impl Fn(Ownership) -> Ownership) -> Result<(), TopFolderError> {
    let change = || {
        let top = FileStatus::read(tree.top(), c"")?.file.into();
        let wanted = rule(top);
        if wanted == top {
            return Ok(());
        }
        set_owner(tree.top(), wanted.ids)?;
        fchmod(tree.top(), Mode::from_raw_mode(wanted.mode))
    };
    change().map_err(|error| TopFolderError(error.into()))
}

#[cfg(test)]
mod tests;
