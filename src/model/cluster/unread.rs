//! A part of a cluster that is not in the snapshot. An answer that needs it is unknown.

pub type Read<T> = Result<T, Unread>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Unread {
    pub why: Why,
    pub cause: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Why {
    /// The caller may not read it, or there is no point in doing so. That says nothing bad of the cluster.
    Skipped,
    Missing,
    Failed,
}

impl Unread {
    pub fn skipped(cause: impl Into<String>) -> Self {
        Self { why: Why::Skipped, cause: cause.into() }
    }

    pub fn missing(cause: impl Into<String>) -> Self {
        Self { why: Why::Missing, cause: cause.into() }
    }

    pub fn failed(cause: impl Into<String>) -> Self {
        Self { why: Why::Failed, cause: cause.into() }
    }

    pub fn not_asked() -> Self {
        Self::skipped("this command does not read that part of the cluster")
    }
}

/// Lets `snapshot.part.as_ref()?` pass the cause on.
impl From<&Self> for Unread {
    fn from(unread: &Self) -> Self {
        unread.clone()
    }
}
