//! The project's own files, by their path from its top.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub fn path(file: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(file)
}

pub fn read(file: &str) -> String {
    fs::read_to_string(path(file)).unwrap()
}

/// At any depth.
pub fn files_under(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let paths = fs::read_dir(path(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}
