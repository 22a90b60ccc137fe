//! A tenant tries to be given a file outside the tree, through a hard link that is gone when the links are counted.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::*;

/// What is left to show that the link was removed.
#[derive(Clone, Copy)]
enum Trace {
    /// The kernel lowers the count of links a moment before it sets the file's time.
    BusyFolder,
    /// With a coarse clock, a folder can change and keep its time.
    TimeOfFile,
    /// The link was removed only after the walk had read the file.
    EarlierCountOfLinks,
    /// The walk came by in the middle of the removal.
    None,
}

/// Meddles with each file once it is pinned, and hides all traces of that from the changer but `trace`.
struct Meddler<'a> {
    changer: Changer<'a>,
    meddle: fn(&Path),
    trace: Trace,
}

impl Visitor for Meddler<'_> {
    const NEEDS_PINS: bool = true;

    fn visit(&mut self, entry: &Entry<'_>) -> Result<(), Trouble> {
        if entry.status.is_folder() {
            return Ok(());
        }
        (self.meddle)(&entry.path());
        let now = FileStatus::read(entry.pin.unwrap(), c"")?;

        let mut shown = *entry;
        (shown.folder_was_quiet, shown.status.changed_at, shown.status.links) = (true, 0, now.links);
        match self.trace {
            Trace::BusyFolder => shown.folder_was_quiet = false,
            Trace::TimeOfFile => shown.status.changed_at = now.changed_at,
            Trace::EarlierCountOfLinks => shown.status.links = entry.status.links,
            Trace::None => {}
        }
        self.changer.visit(&shown)
    }

    fn merge(&mut self, other: Self) {
        self.changer.merge(other.changer);
    }
}

struct Scene {
    _both: TempDir,
    tree: Tree,
    bait: PathBuf,
    secret: PathBuf,
}

fn next_owner(ids: Ids) -> Ids {
    Ids { uid: ids.uid + 1, ..ids }
}

fn owner(path: &Path) -> u32 {
    fs::metadata(path).unwrap().uid()
}

impl Scene {
    fn new() -> Self {
        let both = TempDir::new().unwrap();
        let (top, secret) = (both.path().join("top"), both.path().join("secret"));
        fs::create_dir(&top).unwrap();
        fs::write(&secret, "").unwrap();
        Self { _both: both, tree: Tree::open(&top).unwrap(), bait: top.join("bait"), secret }
    }

    fn errors_after(&self, first_pass: &FirstPass<'_>, meddle: fn(&Path), trace: Trace) -> Vec<String> {
        let one_at_a_time = Mutex::new(());
        let (_, gaps) = self.tree.walk(|| Meddler {
            changer: Changer { first_pass, one_at_a_time: &one_at_a_time, changes: Changes::default() },
            meddle,
            trace,
        });
        gaps.errors.examples.into_iter().map(|error| error.detail).collect()
    }

    fn assert_that_the_theft_fails(&self, first_pass: &FirstPass<'_>, trace: Trace) {
        let replace = |path: &Path| {
            fs::remove_file(path).unwrap();
            fs::write(path, "").unwrap();
        };
        let before = owner(&self.secret);
        assert_eq!(self.errors_after(first_pass, replace, trace), [Trouble::Changed.explain()]);
        assert_eq!(owner(&self.secret), before);
    }
}

#[test]
fn a_link_from_before_the_first_pass_is_remembered() {
    let scene = Scene::new();
    fs::hard_link(&scene.secret, &scene.bait).unwrap();
    scene.assert_that_the_theft_fails(&first_pass(&scene.tree, &next_owner), Trace::None);
}

#[test]
fn a_link_from_after_the_first_pass_is_caught_by_any_one_trace() {
    for trace in [Trace::BusyFolder, Trace::TimeOfFile, Trace::EarlierCountOfLinks] {
        let scene = Scene::new();
        let first_pass = first_pass(&scene.tree, &next_owner);
        fs::hard_link(&scene.secret, &scene.bait).unwrap();
        scene.assert_that_the_theft_fails(&first_pass, trace);
    }
}

#[test]
fn a_file_that_is_renamed_meanwhile_is_reported_and_a_deleted_one_is_not() {
    let errors_after = |meddle| {
        let scene = Scene::new();
        fs::write(&scene.bait, "").unwrap();
        scene.errors_after(&first_pass(&scene.tree, &next_owner), meddle, Trace::BusyFolder)
    };
    let rename: fn(&Path) = |path| fs::rename(path, path.with_extension("old")).unwrap();
    assert_eq!(errors_after(rename), [Trouble::Changed.explain()]);
    assert!(errors_after(|path| fs::remove_file(path).unwrap()).is_empty());
}

#[test]
fn a_folder_that_is_renamed_meanwhile_is_never_skipped_in_silence() {
    let scene = Scene::new();
    let (here, there) = (scene.bait.with_file_name("here"), scene.bait.with_file_name("there"));
    fs::create_dir(&here).unwrap();
    // Nothing is to change, so that this needs no root.
    let first_pass = first_pass(&scene.tree, &|ids| ids);
    assert_eq!(first_pass.apply().1.errors.count, 0);

    // Longer than a tick of the clock that older kernels date files by.
    std::thread::sleep(std::time::Duration::from_millis(20));
    fs::rename(&here, &there).unwrap();
    fs::rename(&there, &here).unwrap();
    assert_eq!(first_pass.apply().1.errors.examples[0].detail, Trouble::Changed.explain());
}
