//! Things to say about single files. There may be millions, so all are counted and the first are kept.

use std::path::PathBuf;

use serde::Serialize;

const MOST_KEPT: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FileNote {
    /// With control characters and bytes that are not UTF-8 escaped.
    pub path: String,
    pub detail: String,
}

#[derive(Debug, Default, Serialize)]
pub struct FileNotes {
    pub count: u64,
    pub examples: Vec<FileNote>,
}

impl FileNotes {
    pub(super) fn add(&mut self, describe: impl FnOnce() -> (PathBuf, String)) {
        self.count += 1;
        if self.examples.len() < MOST_KEPT {
            let (path, detail) = describe();
            #[expect(
                clippy::unnecessary_debug_formatting,
                reason = "it escapes, where `display` would lose bytes"
            )]
            let quoted = format!("{path:?}");
            self.examples.push(FileNote { path: quoted[1..quoted.len() - 1].into(), detail });
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.examples.extend(other.examples);
        self.examples.sort();
        self.examples.truncate(MOST_KEPT);
    }
}
