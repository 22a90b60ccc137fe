//! Counts a tree's files by their IDs, and tries whether an owner can be changed there.

use std::{collections::BTreeMap, ffi::CStr, fs, os::fd::AsFd, path::Path};

use rustix::{
    fs::{AtFlags, Gid, Mode, OFlags, StatxFlags, Uid, fchown, openat, statx, unlinkat},
    io::Errno,
};

use super::{
    Tree,
    walk::{Entry, FileStatus, Trouble, Visitor},
};
use crate::model::{
    storage::files::{Survey, VolumeError},
    values::Ids,
};

/// Always the same, so that one which a killed run has left is removed by the next.
const TRIAL_FILE: &CStr = c".nsalloc-adopt-trial";
/// Neither root's, nor those that a server gives to a squashed root.
const TRIAL_IDS: Ids = Ids { uid: 1, gid: 1 };

pub fn survey(path: &Path) -> Result<Survey, VolumeError> {
    let tree = Tree::open(path).map_err(|error| VolumeError::from(error.cause))?;
    let error = tree.keeping_its_time(Tree::try_a_change).err();
    let (Counter(files), gaps) = tree.walk(Counter::default);
    if let Some(first) = gaps.errors.examples.first() {
        return Err(error.unwrap_or(VolumeError::Other(format!("{}: {}", first.path, first.detail))));
    }
    Ok(Survey { identity: tree.identity()?, top_folder: tree.top_folder(), files, error })
}

impl From<Trouble> for VolumeError {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::System(Errno::ROFS) => Self::ReadOnly,
            Trouble::System(Errno::ACCESS | Errno::PERM) => Self::RootIsDenied,
            other => Self::Other(other.explain()),
        }
    }
}

impl From<Errno> for VolumeError {
    fn from(error: Errno) -> Self {
        Trouble::from(error).into()
    }
}

impl Tree {
    /// The same on each mount of one tree. Every disk's top folder has one number, so a time goes with it.
    pub fn identity(&self) -> Result<String, VolumeError> {
        let status =
            statx(self.top(), c"", AtFlags::EMPTY_PATH, StatxFlags::BASIC_STATS | StatxFlags::BTIME)?;
        let knows_birth = StatxFlags::from_bits_retain(status.stx_mask).contains(StatxFlags::BTIME);
        let time = if knows_birth { status.stx_btime } else { status.stx_mtime };
        Ok(format!("{}-{}.{}", status.stx_ino, time.tv_sec, time.tv_nsec))
    }

    /// The identity may rest on that time, and another claim may have the same folder.
    fn keeping_its_time(&self, work: fn(&Self) -> Result<(), VolumeError>) -> Result<(), VolumeError> {
        let top = fs::File::from(
            self.top().try_clone_to_owned().map_err(|error| VolumeError::Other(error.to_string()))?,
        );
        let before = top.metadata().and_then(|found| found.modified());
        let outcome = work(self);
        // Where this fails, the work has changed nothing either.
        before.and_then(|time| top.set_modified(time)).ok();
        outcome
    }

    /// On a file of its own, since nothing that is there may change yet.
    fn try_a_change(&self) -> Result<(), VolumeError> {
        let remove = || unlinkat(self.top(), TRIAL_FILE, AtFlags::empty());
        // Any other failure shows again in the next call.
        remove().ok();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = match openat(self.top(), TRIAL_FILE, flags, Mode::empty()) {
            // A full volume can be re-owned all the same.
            Err(Errno::NOSPC | Errno::DQUOT) => return Ok(()),
            outcome => outcome?,
        };
        let changed = fchown(&file, Some(Uid::from_raw(TRIAL_IDS.uid)), Some(Gid::from_raw(TRIAL_IDS.gid)));
        let status = FileStatus::read(file.as_fd(), c"");
        drop(file);
        remove().and(changed)?;
        if status?.file.ids == TRIAL_IDS { Ok(()) } else { Err(VolumeError::KeepsNoOwners) }
    }
}

#[derive(Default)]
struct Counter(BTreeMap<Ids, u64>);

impl Visitor for Counter {
    fn visit(&mut self, entry: &Entry<'_>) -> Result<(), Trouble> {
        *self.0.entry(entry.status.file.ids).or_default() += 1;
        Ok(())
    }

    fn merge(&mut self, other: Self) {
        for (ids, count) in other.0 {
            *self.0.entry(ids).or_default() += count;
        }
    }
}
