//! The files of one folder, a few at a time.

use std::{
    ffi::{CStr, CString},
    os::fd::{AsFd, OwnedFd},
};

use rustix::fs::{Mode, OFlags, openat};

use super::{Entry, FileStatus};

/// How many files are pinned before any is visited or closed. The threads share one table of open files, and slow
/// each other down if they take turns at it for every file.
const SIZE: usize = 64;

/// What a name led to.
pub struct Listed {
    pub status: FileStatus,
    name: CString,
    pin: Option<OwnedFd>,
}

pub struct Batch<'a> {
    parent: Entry<'a>,
    needs_pins: bool,
    /// The folder just before the first of `files` was pinned.
    folder_before: Option<FileStatus>,
    files: Vec<Listed>,
}

impl<'a> Batch<'a> {
    pub fn new(parent: Entry<'a>, needs_pins: bool) -> Self {
        Self { parent, needs_pins, folder_before: None, files: Vec::new() }
    }

    /// Whether every folder above the files lets everyone enter.
    pub fn files_are_reachable(&self) -> bool {
        self.parent.is_reachable && self.parent.status.file.lets_everyone_enter()
    }

    pub fn look_at(&mut self, name: &CStr) -> rustix::io::Result<Listed> {
        let folder = self.parent.folder;
        if !self.needs_pins {
            return Ok(Listed { status: FileStatus::read(folder, name)?, name: name.into(), pin: None });
        }
        if self.folder_before.is_none() {
            self.folder_before = Some(FileStatus::read(folder, c"")?);
        }
        let pin = openat(folder, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Listed { status: FileStatus::read(pin.as_fd(), c"")?, name: name.into(), pin: Some(pin) })
    }

    pub fn push(&mut self, file: Listed) {
        self.files.push(file);
    }

    pub fn is_full(&self) -> bool {
        self.files.len() == SIZE
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        let is_reachable = self.files_are_reachable();
        let folder_was_quiet =
            self.folder_before.is_some_and(|before| FileStatus::read(self.parent.folder, c"") == Ok(before));
        self.files.iter().map(move |file| Entry {
            name: &file.name,
            status: file.status,
            pin: file.pin.as_ref().map(AsFd::as_fd),
            is_reachable,
            folder_was_quiet,
            ..self.parent
        })
    }

    pub fn clear(&mut self) {
        self.files.clear();
        self.folder_before = None;
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, thread::sleep, time::Duration};

    use tempfile::TempDir;

    use super::{
        super::{Trail, Tree},
        *,
    };

    #[test]
    fn a_folder_is_quiet_unless_it_changes_while_a_batch_is_pinned() {
        let top = TempDir::new().unwrap();
        fs::write(top.path().join("file"), "").unwrap();
        let (tree, trail) = (Tree::open(top.path()).unwrap(), Trail { parent: None, name: c"".into() });
        let mut batch = Batch::new(Entry::of_folder(tree.top(), tree.status, true, &trail), true);

        let mut is_quiet_despite = |meddle: &dyn Fn()| {
            batch.clear();
            let first = batch.look_at(c"file").unwrap();
            batch.push(first);
            // Longer than a tick of the clock that older kernels date files by.
            sleep(Duration::from_millis(20));
            meddle();
            let second = batch.look_at(c"file").unwrap();
            batch.push(second);
            batch.entries().map(|entry| entry.folder_was_quiet).collect::<Vec<_>>()
        };
        let come_and_go = || {
            fs::write(top.path().join("other"), "").unwrap();
            fs::remove_file(top.path().join("other")).unwrap();
        };
        assert_eq!(is_quiet_despite(&|| {}), [true, true]);
        assert_eq!(is_quiet_despite(&come_and_go), [false, false]);
        assert_eq!(is_quiet_despite(&|| {}), [true, true]);
    }
}
