//! One thing in the tree, and what the kernel says of it.

use std::{
    ffi::{CStr, CString, OsStr},
    iter::successors,
    os::{fd::BorrowedFd, unix::ffi::OsStrExt},
    path::PathBuf,
    sync::Arc,
};

use rustix::fs::{AtFlags, FileType, StatxFlags, StatxTimestamp, statx};

use crate::model::{
    storage::files::{File, FileKind},
    values::Ids,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inode {
    device: (u32, u32),
    number: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileStatus {
    pub file: File,
    pub inode: Inode,
    pub links: u32,
    /// In nanoseconds. A new or removed link moves it.
    pub changed_at: i64,
    /// In nanoseconds. A folder's moves when a name in it comes or goes, and not with its owner.
    pub modified_at: i64,
    /// Kernels before 5.8 give 0 for all.
    mount: u64,
}

impl FileStatus {
    /// Of `name` in `folder`, or with an empty name, of what is open.
    pub fn read(folder: BorrowedFd<'_>, name: &CStr) -> rustix::io::Result<Self> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::EMPTY_PATH;
        let status = statx(folder, name, flags, StatxFlags::BASIC_STATS | StatxFlags::MNT_ID)?;
        let kind = match FileType::from_raw_mode(status.stx_mode.into()) {
            FileType::Directory => FileKind::Folder,
            FileType::Symlink => FileKind::Link,
            _ => FileKind::Other,
        };
        let ids = Ids { uid: status.stx_uid, gid: status.stx_gid };
        let nanoseconds =
            |time: StatxTimestamp| time.tv_sec.wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec.into());
        Ok(Self {
            file: File { kind, ids, mode: u32::from(status.stx_mode) & 0o7777, size: status.stx_size },
            inode: Inode { device: (status.stx_dev_major, status.stx_dev_minor), number: status.stx_ino },
            links: status.stx_nlink,
            changed_at: nanoseconds(status.stx_ctime),
            modified_at: nanoseconds(status.stx_mtime),
            mount: status.stx_mnt_id,
        })
    }

    pub fn is_folder(&self) -> bool {
        self.file.kind == FileKind::Folder
    }

    /// On an overlay, only folders have the device of their mount.
    pub fn is_on_mount_of(&self, top: &Self) -> bool {
        self.mount == top.mount && (!self.is_folder() || self.inode.device == top.inode.device)
    }
}

/// The way to a folder, for messages only.
pub struct Trail {
    pub parent: Option<Arc<Trail>>,
    pub name: CString,
}

impl Trail {
    /// A very deep one has `...` for its middle, since it could be megabytes long.
    pub fn path(&self) -> PathBuf {
        const AT_EACH_END: usize = 20;
        let mut names: Vec<&CStr> =
            successors(Some(self), |trail| trail.parent.as_deref()).map(|trail| &*trail.name).collect();
        if names.len() > 2 * AT_EACH_END {
            names.splice(AT_EACH_END..names.len() - AT_EACH_END, [c"..."]);
        }
        names.into_iter().rev().map(|name| OsStr::from_bytes(name.to_bytes())).collect()
    }
}

impl Drop for Trail {
    /// In a loop, since a deep tree would overflow the stack.
    fn drop(&mut self) {
        let mut next = self.parent.take();
        while let Some(mut last_user) = next.and_then(Arc::into_inner) {
            next = last_user.parent.take();
        }
    }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// The folder that it is in. For a folder, that folder itself.
    pub folder: BorrowedFd<'a>,
    /// Empty for a folder.
    pub name: &'a CStr,
    pub status: FileStatus,
    /// Every folder above it lets everyone enter.
    pub is_reachable: bool,
    /// A descriptor of the very file that `status` describes, wherever its name leads by now. A folder always has
    /// one, and a file if the visitor asks for it.
    pub pin: Option<BorrowedFd<'a>>,
    /// `folder` looked the same before the pinning and after the reading of `status`. False without a pin.
    pub folder_was_quiet: bool,
    pub(super) trail: &'a Trail,
}

impl<'a> Entry<'a> {
    pub(super) fn of_folder(
        folder: BorrowedFd<'a>,
        status: FileStatus,
        is_reachable: bool,
        trail: &'a Trail,
    ) -> Self {
        Self { folder, name: c"", status, is_reachable, pin: Some(folder), folder_was_quiet: false, trail }
    }

    pub fn is_top_folder(&self) -> bool {
        self.name.is_empty() && self.trail.parent.is_none()
    }

    /// The file system's own, which is in the top folder.
    pub fn is_lost_and_found(&self) -> bool {
        let is_in_top_folder = self.trail.parent.as_ref().is_some_and(|parent| parent.parent.is_none());
        self.name.is_empty() && is_in_top_folder && self.trail.name == c"lost+found"
    }

    pub fn path(&self) -> PathBuf {
        path_of(self.trail, self.name)
    }
}

pub fn path_of(folder: &Trail, name: &CStr) -> PathBuf {
    if name.is_empty() { folder.path() } else { folder.path().join(OsStr::from_bytes(name.to_bytes())) }
}
