//! What `scan` and `chown` share: opening a tree, the progress bar, and printing what was found.

use std::{
    io::{self, Write},
    path::Path,
    sync::{atomic::Ordering, mpsc},
    thread,
    time::Duration,
};

use anstyle::Style;
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    Result,
    output::{BAD, ODD},
};
use crate::{
    daemon::raise_file_limit,
    files::{FileNotes, Gaps, Tree},
    model::text::counted,
};

const MOST_SHOWN: usize = 10;
const REDRAW: Duration = Duration::from_millis(100);

pub fn open(path: &Path) -> Result<Tree> {
    // A deep tree keeps a folder open for each level, and `chown` a batch of files for each thread.
    raise_file_limit();
    Ok(Tree::open(path)?)
}

/// Shows how far `walk` is, at a terminal. It is a bar if the `total` is known, and else a count.
pub fn with_progress<T>(tree: &Tree, total: Option<u64>, walk: impl FnOnce() -> T) -> Result<T> {
    let template = if total.is_some() {
        "{wide_bar} {human_pos} of {human_len} files"
    } else {
        "{spinner} {human_pos} files"
    };
    let bar = ProgressBar::new(total.unwrap_or_default()).with_style(ProgressStyle::with_template(template)?);
    let (progress, (running, ended)) = (tree.progress(), mpsc::channel::<()>());
    Ok(thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(REDRAW) == Err(mpsc::RecvTimeoutError::Timeout) {
                bar.set_position(progress.load(Ordering::Relaxed));
            }
            bar.finish_and_clear();
        });
        let outcome = walk();
        drop(running);
        outcome
    }))
}

pub fn write_findings(
    out: &mut impl Write,
    style: Style,
    label: &str,
    findings: &FileNotes,
) -> io::Result<()> {
    for finding in findings.examples.iter().take(MOST_SHOWN) {
        writeln!(out, "{style}{label}{style:#} {}: {}", finding.path, finding.detail)?;
    }
    match findings.count.saturating_sub(MOST_SHOWN as u64) {
        0 => Ok(()),
        more => writeln!(out, "... and {more} more"),
    }
}

pub fn write_gaps(out: &mut impl Write, gaps: &Gaps) -> io::Result<()> {
    write_findings(out, ODD, "not entered", &gaps.mounts)?;
    write_findings(out, BAD, "failed", &gaps.errors)
}

/// Makes an error of a walk that missed something, after its report has been printed.
pub fn check_complete(gaps: &Gaps) -> Result<()> {
    match gaps.errors.examples.first() {
        None => Ok(()),
        Some(first) => Err(format!(
            "failed on {}, such as {}: {}",
            counted(gaps.errors.count, "path"),
            first.path,
            first.detail
        )
        .into()),
    }
}
