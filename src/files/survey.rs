//! Counts a tree's files by their IDs and modes, and tries whether an owner can be changed there. A workload may be
//! writing to it meanwhile.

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
    storage::files::{Ownership, Survey, VolumeError},
    values::Ids,
};

/// Always the same, so that one which a killed run has left is removed by the next.
const TRIAL_FILE: &CStr = c".nsalloc-adopt-trial";
/// Neither root's, nor those that a server gives to a squashed root.
const TRIAL_IDS: Ids = Ids { uid: 1, gid: 1 };

pub fn survey(path: &Path) -> Result<Survey, VolumeError> {
    let tree = Tree::open(path).map_err(|error| VolumeError::from(error.cause))?;
    let error = tree.try_a_change().err();
    let (Counter { files, lost_and_found }, gaps) = tree.walk(Counter::default);
    if let Some(first) = gaps.errors.examples.first() {
        return Err(error.unwrap_or(VolumeError::Other(format!("{}: {}", first.path, first.detail))));
    }
    Ok(Survey { identity: tree.identity()?, top_folder: tree.top_folder(), lost_and_found, files, error })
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
    /// The same on each mount of one tree. Every disk's top folder has one number, so its time of birth goes with it.
    /// NFS tells none, and there the server and its path do.
    pub fn identity(&self) -> Result<String, VolumeError> {
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME | StatxFlags::MNT_ID;
        let status = statx(self.top(), c"", AtFlags::EMPTY_PATH, wanted)?;
        if StatxFlags::from_bits_retain(status.stx_mask).contains(StatxFlags::BTIME) {
            return Ok(format!(
                "{}-{}.{}",
                status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec
            ));
        }
        Ok(format!("{}-{}", status.stx_ino, server_of(status.stx_mnt_id).unwrap_or_default()))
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

/// As `SERVER:PATH`. A device's name would not do, since it may differ from one mount to the next.
fn server_of(mount: u64) -> Option<String> {
    let mounts = fs::read_to_string("/proc/self/mountinfo").ok()?;
    let line = mounts.lines().find(|line| line.starts_with(&format!("{mount} ")))?;
    let source = line.split_once(" - ")?.1.split(' ').nth(1)?;
    source.contains(':').then(|| source.into())
}

#[derive(Default)]
struct Counter {
    files: BTreeMap<Ownership, u64>,
    lost_and_found: Option<Ids>,
}

impl Visitor for Counter {
    /// The pass that changes files refuses any IDs that this one has missed.
    const MINDS_CHANGES: bool = false;

    fn visit(&mut self, entry: &Entry<'_>) -> Result<(), Trouble> {
        if entry.is_lost_and_found() {
            self.lost_and_found = Some(entry.status.file.ids);
        } else if !entry.is_top_folder() {
            *self.files.entry(Ownership::counted(entry.status.file)).or_default() += 1;
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) {
        self.lost_and_found = self.lost_and_found.or(other.lost_and_found);
        for (file, count) in other.files {
            *self.files.entry(file).or_default() += count;
        }
    }
}
