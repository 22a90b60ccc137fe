//! How much of the input was read, and what was skipped.

use std::{
    io::{self, Write},
    path::Path,
};

use serde::Serialize;

use super::{Found, name};
use crate::model::text::counted;

#[derive(clap::Args)]
pub struct Listing {
    /// Name each file and object that was skipped, and say why
    #[arg(long)]
    list_skipped: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    files_read: usize,
    files_skipped: usize,
    objects_used: usize,
    objects_skipped: usize,
    /// Only if it is asked for, since a backup may have millions.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<Vec<Skipped>>,
}

#[derive(Serialize)]
struct Skipped {
    file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<String>,
    reason: String,
}

impl Tally {
    pub fn new(listing: &Listing) -> Self {
        Self { skipped: listing.list_skipped.then(Vec::new), ..Self::default() }
    }

    pub(super) fn count_read<T>(&mut self, file: &Path, found: &Found<T>) {
        if found.wanted.is_empty() && found.skipped.is_empty() {
            return self.count_skipped(file, "it has no object");
        }
        self.files_read += 1;
        self.objects_used += found.wanted.len();
        self.objects_skipped += found.skipped.len();
        if let Some(list) = &mut self.skipped {
            list.extend(found.skipped.iter().map(|object| Skipped {
                file: name(file),
                line: Some(object.line),
                object: Some(object.subject.clone()),
                reason: object.reason.into(),
            }));
        }
    }

    pub(super) fn count_skipped(&mut self, file: &Path, reason: &str) {
        self.files_skipped += 1;
        if let Some(list) = &mut self.skipped {
            list.push(Skipped { file: name(file), line: None, object: None, reason: reason.into() });
        }
    }

    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { files_read, files_skipped, objects_used, objects_skipped, skipped } = self;
        for Skipped { file, line, object, reason } in skipped.iter().flatten() {
            match line.zip(object.as_ref()) {
                Some((line, object)) => writeln!(out, "skipped {object} in {file}, line {line}: {reason}")?,
                None => writeln!(out, "skipped {file}: {reason}")?,
            }
        }
        let has_unlisted = skipped.is_none() && files_skipped + objects_skipped > 0;
        writeln!(
            out,
            "input: {} read, {files_skipped} skipped; {} used, {objects_skipped} skipped{}",
            counted(files_read, "file"),
            counted(objects_used, "object"),
            if has_unlisted { " (--list-skipped names them)" } else { "" }
        )
    }
}
