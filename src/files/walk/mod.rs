//! Shows a visitor everything in a tree, on several threads, without following a link or crossing a mount.

mod batch;
mod entry;
mod gaps;

use std::{
    collections::HashSet,
    ffi::{CStr, CString},
    iter::once,
    mem::MaybeUninit,
    num::NonZero,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use batch::Batch;
pub use entry::{Entry, FileStatus, Inode};
use entry::{Trail, path_of};
pub use gaps::{Gaps, Trouble};
use parking_lot::Mutex;
use rayon::{Scope, ThreadPool, ThreadPoolBuilder};
use rustix::{
    fs::{CWD, Mode, OFlags, RawDir, openat},
    io::Errno,
};

use crate::model::{
    storage::files::{File, Ownership},
    text::quoted,
};

const MOST_THREADS: usize = 8;
const LISTING_BUFFER: usize = 32 << 10;

#[derive(Debug, thiserror::Error)]
#[error("cannot open {}: {}", quoted(&path.to_string_lossy()), cause.explain())]
pub struct OpenError {
    path: PathBuf,
    pub(super) cause: Trouble,
}

/// Each thread has its own. A folder is shown first, then what is in it but folders, and then it is left.
pub trait Visitor: Send {
    /// Whether each file comes with a [pin](Entry::pin). To change a file by its name could change another.
    const NEEDS_PINS: bool = false;
    /// Whether it is a gap if a folder is moved or replaced during the walk.
    const MINDS_CHANGES: bool = true;

    fn visit(&mut self, entry: &Entry<'_>) -> Result<(), Trouble>;
    /// A folder in the current one, which is visited in its own turn.
    fn glimpse(&mut self, _subfolder: &File) {}
    fn leave(&mut self, _folder: &Entry<'_>) -> Result<(), Trouble> {
        Ok(())
    }
    /// Takes in what another thread's visitor found.
    fn merge(&mut self, other: Self);
}

pub struct Tree {
    top: Arc<OwnedFd>,
    status: FileStatus,
    path: CString,
    threads: ThreadPool,
    /// How many entries the current walk has seen.
    progress: Arc<AtomicU64>,
}

/// A folder that is yet to be opened.
struct Job {
    parent: Arc<OwnedFd>,
    trail: Trail,
    is_reachable: bool,
}

fn open_folder(
    parent: BorrowedFd<'_>,
    name: impl rustix::path::Arg,
) -> Result<(OwnedFd, FileStatus), Trouble> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = openat(parent, name, flags, Mode::empty())?;
    let status = FileStatus::read(folder.as_fd(), c"")?;
    Ok((folder, status))
}

impl Tree {
    /// The last part of `path` must be no link either.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let failed = |cause: Trouble| OpenError { path: path.into(), cause };
        // Without a slash at the end, which would make the kernel follow a link.
        let plain = CString::new(path.components().as_path().as_os_str().as_bytes());
        let plain = plain.map_err(|_| failed(Errno::INVAL.into()))?;
        let (top, status) = open_folder(CWD, &plain).map_err(failed)?;
        let count = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
        let threads = ThreadPoolBuilder::new().num_threads(count).build();
        let threads = threads.map_err(|_| failed(Errno::AGAIN.into()))?;
        Ok(Self { top: top.into(), status, path: plain, threads, progress: Arc::default() })
    }

    pub fn progress(&self) -> Arc<AtomicU64> {
        self.progress.clone()
    }

    /// As it was when the tree was opened.
    pub fn top_folder(&self) -> Ownership {
        self.status.file.into()
    }

    pub(super) fn top(&self) -> BorrowedFd<'_> {
        self.top.as_fd()
    }

    pub(super) fn walk<V: Visitor>(&self, new_visitor: impl Fn() -> V + Sync) -> (V, Gaps) {
        self.progress.store(0, Ordering::Relaxed);
        let trail = Trail { parent: None, name: self.path.clone() };
        let new_worker = |_| Mutex::new((new_visitor(), vec![MaybeUninit::uninit(); LISTING_BUFFER]));
        let walk = Walk {
            tree: self,
            workers: (0..self.threads.current_num_threads()).map(new_worker).collect(),
            entered: Mutex::default(),
            gaps: Mutex::default(),
        };
        self.threads
            .scope(|jobs| walk.run(Job { parent: self.top.clone(), trail, is_reachable: true }, jobs));
        let mut all = new_visitor();
        for worker in walk.workers {
            all.merge(worker.into_inner().0);
        }
        (all, walk.gaps.into_inner())
    }
}

struct Walk<'a, V> {
    tree: &'a Tree,
    /// Each thread's visitor, and its buffer for listings.
    workers: Vec<Mutex<(V, Vec<MaybeUninit<u8>>)>>,
    /// A folder that is moved ahead of the walk would be seen twice, and so would the hard links in it.
    entered: Mutex<HashSet<Inode>>,
    gaps: Mutex<Gaps>,
}

impl<V: Visitor> Walk<'_, V> {
    /// A thread takes its newest job first, so few folders are open at a time.
    fn run<'s>(&'s self, Job { parent, trail, is_reachable }: Job, jobs: &Scope<'s>) {
        let (visitor, buffer) = &mut *self.workers[rayon::current_thread_index().unwrap_or_default()].lock();
        let trail = Arc::new(trail);
        let opened = open_folder(parent.as_fd(), if trail.parent.is_some() { &trail.name } else { c"." });
        drop(parent);
        let (folder, status) = match opened {
            Ok((folder, status)) => (Arc::new(folder), status),
            // It may only have been renamed, and one who changes files must miss none.
            Err(Trouble::System(Errno::NOENT)) if V::NEEDS_PINS => {
                return self.report(&trail, c"", Trouble::Changed);
            }
            Err(trouble) => return self.report(&trail, c"", trouble),
        };
        if self.leaves_out_as_mount(&trail, c"", &status) {
            return;
        }
        if !self.entered.lock().insert(status.inode) {
            return self.report(&trail, c"", Trouble::Changed);
        }

        let own = Entry::of_folder(folder.as_fd(), status, is_reachable, &trail);
        self.show(once(own), visitor);
        let mut batch = Batch::new(own, V::NEEDS_PINS);
        let mut listing = RawDir::new(folder.as_fd(), buffer);
        while let Some(listed) = listing.next() {
            match listed {
                Ok(listed) => {
                    if let Some(subfolder) =
                        self.step(&folder, &trail, listed.file_name(), &mut batch, visitor)
                    {
                        jobs.spawn(|jobs| self.run(subfolder, jobs));
                    }
                }
                Err(error) => {
                    self.report(&trail, c"", error.into());
                    break;
                }
            }
            if batch.is_full() {
                self.show(batch.entries(), visitor);
                batch.clear();
            }
        }
        self.show(batch.entries(), visitor);
        if let Err(trouble) = visitor.leave(&own) {
            self.report(&trail, c"", trouble);
        }
    }

    fn show<'a>(&self, entries: impl ExactSizeIterator<Item = Entry<'a>>, visitor: &mut impl Visitor) {
        self.tree.progress.fetch_add(entries.len() as u64, Ordering::Relaxed);
        for entry in entries {
            if let Err(trouble) = visitor.visit(&entry) {
                self.report(entry.trail, entry.name, trouble);
            }
        }
    }

    /// Deals with one name in a folder: a file joins the batch, and a subfolder is returned.
    fn step(
        &self,
        folder: &Arc<OwnedFd>,
        trail: &Arc<Trail>,
        name: &CStr,
        batch: &mut Batch<'_>,
        visitor: &mut V,
    ) -> Option<Job> {
        if name == c"." || name == c".." {
            return None;
        }
        let listed = batch.look_at(name).map_err(|error| self.report(trail, name, error.into())).ok()?;
        if self.leaves_out_as_mount(trail, name, &listed.status) {
            return None;
        }
        if !listed.status.is_folder() {
            batch.push(listed);
            return None;
        }
        visitor.glimpse(&listed.status.file);
        let trail = Trail { parent: Some(trail.clone()), name: name.into() };
        Some(Job { parent: folder.clone(), trail, is_reachable: batch.files_are_reachable() })
    }

    fn leaves_out_as_mount(&self, trail: &Trail, name: &CStr, status: &FileStatus) -> bool {
        let is_mount = !status.is_on_mount_of(&self.tree.status);
        if is_mount {
            self.gaps.lock().mounts.add(|| (path_of(trail, name), "another mount".into()));
        }
        is_mount
    }

    fn report(&self, trail: &Trail, name: &CStr, trouble: Trouble) {
        if V::MINDS_CHANGES || !trouble.is_a_change() {
            self.gaps.lock().note(trouble, || path_of(trail, name));
        }
    }
}
