//! The walk, on real trees. These need no root: `tests/e2e/running/files.rs` has what does.

use std::{
    ffi::OsStr,
    fs,
    os::{
        fd::AsFd,
        unix::{ffi::OsStrExt, fs::symlink},
    },
    path::{Path, PathBuf},
    sync::atomic::Ordering,
};

use rustix::fs::{CWD, Mode, OFlags, mkdirat, openat};
use tempfile::TempDir;

use super::{
    hard_links::HardLinks,
    walk::{Entry, FileStatus, Trouble, Visitor},
    *,
};

/// Notes each entry, and calls `meddle` between the sight of a folder and its opening.
struct Recorder<'a> {
    paths: FileNotes,
    links: Vec<FileStatus>,
    meddle: &'a (dyn Fn() + Sync),
}

impl Visitor for Recorder<'_> {
    fn visit(&mut self, entry: &Entry<'_>) -> Result<(), Trouble> {
        self.paths.add(|| (entry.path(), String::new()));
        if HardLinks::has_several(&entry.status) {
            self.links.push(entry.status);
        }
        Ok(())
    }

    fn glimpse(&mut self, _: &crate::model::storage::files::File) {
        (self.meddle)();
    }

    fn merge(&mut self, other: Self) {
        self.paths.merge(other.paths);
        self.links.extend(other.links);
    }
}

fn record<'a>(top: &Path, meddle: &'a (dyn Fn() + Sync)) -> (Recorder<'a>, Gaps) {
    Tree::open(top).unwrap().walk(|| Recorder { paths: FileNotes::default(), links: Vec::new(), meddle })
}

fn names(findings: &FileNotes, top: &Path) -> Vec<String> {
    findings.examples.iter().map(|found| found.path.replace(top.to_str().unwrap(), "")).collect()
}

/// A tree, and beside it a folder with a secret.
fn tree_and_outside() -> (TempDir, PathBuf, PathBuf) {
    let both = TempDir::new().unwrap();
    let (top, outside) = (both.path().join("top"), both.path().join("outside"));
    fs::create_dir(&top).unwrap();
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("secret"), "").unwrap();
    (both, top, outside)
}

#[test]
fn a_link_is_seen_and_not_followed() {
    let (_both, top, outside) = tree_and_outside();
    symlink(&outside, top.join("out")).unwrap();
    let (seen, gaps) = record(&top, &|| {});
    assert_eq!((names(&seen.paths, &top), gaps.errors.count), (vec![String::new(), "/out".into()], 0));
    for path in ["out", "out/", "out/."] {
        assert!(
            Tree::open(&top.join(path)).is_err_and(|error| error.to_string().contains("not followed")),
            "{path}"
        );
    }
}

#[test]
fn a_folder_that_is_swapped_for_a_link_is_reported_and_not_entered() {
    let (_both, top, outside) = tree_and_outside();
    fs::create_dir(top.join("data")).unwrap();
    let swap = || {
        symlink(&outside, outside.join("link")).unwrap();
        fs::remove_dir(top.join("data")).unwrap();
        fs::rename(outside.join("link"), top.join("data")).unwrap();
    };
    let (seen, gaps) = record(&top, &swap);
    assert!(!names(&seen.paths, &top).iter().any(|path| path.contains("secret")));
    assert_eq!(names(&gaps.errors, &top), ["/data"]);
}

#[test]
fn hard_links_are_inside_only_if_the_walk_saw_them_all() {
    let (_both, top, outside) = tree_and_outside();
    fs::write(top.join("one"), "own").unwrap();
    fs::hard_link(top.join("one"), top.join("two")).unwrap();
    fs::hard_link(outside.join("secret"), top.join("stolen")).unwrap();
    let (seen, _) = record(&top, &|| {});
    let mut links = HardLinks::default();
    seen.links.iter().for_each(|status| links.note(status));
    let mut verdicts: Vec<_> =
        seen.links.iter().map(|status| (status.file.size, links.are_all_inside(status))).collect();
    verdicts.sort_unstable();
    assert_eq!(verdicts, [(0, false), (3, true), (3, true)]);
}

#[test]
fn a_folder_of_any_size_is_seen_whole_and_counted_once() {
    let (_both, top, _) = tree_and_outside();
    for files in 1..=130 {
        fs::write(top.join(files.to_string()), "").unwrap();
        let tree = Tree::open(&top).unwrap();
        let (seen, _) =
            tree.walk(|| Recorder { paths: FileNotes::default(), links: Vec::new(), meddle: &|| {} });
        assert_eq!((seen.paths.count, tree.progress().load(Ordering::Relaxed)), (files + 1, files + 1));
    }
}

#[test]
fn any_name_is_printed_as_text() {
    let (_both, top, _) = tree_and_outside();
    fs::write(top.join(OsStr::from_bytes(b"caf\xE9\n\x1b[2J\"")), "").unwrap();
    fs::write(top.join("größe"), "").unwrap();
    assert_eq!(names(&record(&top, &|| {}).0.paths, &top), ["", r#"/caf\xE9\n\u{1b}[2J\""#, "/größe"]);
}

#[test]
fn a_tree_that_is_10_000_deep_is_walked_whole() {
    let (_both, top, _) = tree_and_outside();
    let mut folder = openat(CWD, &top, OFlags::PATH, Mode::empty()).unwrap();
    for _ in 0..10_000 {
        mkdirat(&folder, "d", Mode::RWXU).unwrap();
        folder = openat(folder.as_fd(), "d", OFlags::PATH, Mode::empty()).unwrap();
    }
    drop(folder);
    let (seen, gaps) = record(&top, &|| {});
    // The standard library would overflow the stack.
    assert!(std::process::Command::new("rm").arg("-r").arg(&top).status().unwrap().success());
    assert_eq!((seen.paths.count, gaps.errors.count), (10_001, 0));
    assert!(seen.paths.examples.iter().all(|found| found.path.matches("/d").count() <= 41));
}
