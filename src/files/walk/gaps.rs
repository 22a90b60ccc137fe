//! What a walk left out, and why.

use std::{io, path::PathBuf};

use rustix::io::Errno;

use crate::files::FileNotes;

/// Why something in the tree was not dealt with.
#[derive(Debug, Clone, Copy)]
pub enum Trouble {
    System(Errno),
    Changed,
}

impl From<Errno> for Trouble {
    fn from(error: Errno) -> Self {
        Self::System(error)
    }
}

impl Trouble {
    /// Whether a name has come to mean something else since it was listed.
    pub(super) fn is_a_change(self) -> bool {
        matches!(self, Self::Changed | Self::System(Errno::LOOP | Errno::NOTDIR | Errno::STALE))
    }

    pub fn explain(self) -> String {
        match self {
            Self::Changed => "it changed meanwhile; stop what writes there, and run again".into(),
            Self::System(Errno::ACCESS | Errno::PERM) => {
                "permission denied; run as root, on a mount that does not squash root".into()
            }
            Self::System(Errno::ROFS) => "the mount is read-only".into(),
            Self::System(Errno::LOOP | Errno::NOTDIR) => {
                "it is not a folder, and links are not followed".into()
            }
            Self::System(error) => io::Error::from(error).to_string(),
        }
    }
}

#[derive(Debug, Default, serde::Serialize)]
pub struct Gaps {
    pub errors: FileNotes,
    pub mounts: FileNotes,
}

impl Gaps {
    pub(super) fn note(&mut self, trouble: Trouble, path: impl FnOnce() -> PathBuf) {
        // What has been deleted needs nothing.
        if !matches!(trouble, Trouble::System(Errno::NOENT)) {
            self.errors.add(|| (path(), trouble.explain()));
        }
    }
}
