//! What can be wrong with one namespace. Each message gives the values and the way out.

use super::{holdings::Overlap, ledger::Refusal, own_group::NoOwnGroup};
use crate::model::{
    text::joined,
    values::{BadOwnGroup, IdRange, Malformed, NoPool, NoSuchMode, SHARED_ANNOTATION},
};

pub const RE_OWN_OR_REASSIGN: &str = "re-own those files with `nsalloc chown` and then remove the volume's annotation \
                                      nsalloc.dev/uid-range, or run `nsalloc reassign` on the namespace with their IDs";

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("{}; correct or remove it", joined(.0, "; "))]
    Malformed(Vec<Malformed>),
    #[error(transparent)]
    BadOwnGroup(#[from] BadOwnGroup),
    #[error("it gets no pods under isolate, since {0}")]
    NoOwnGroup(#[from] NoOwnGroup),
    #[error("it gets no pods, since {0}")]
    NoSuchMode(#[from] NoSuchMode),
    #[error(
        "{0}; {way_out}, or annotate one with {SHARED_ANNOTATION}=true",
        way_out = if .0.volume.is_some() { RE_OWN_OR_REASSIGN } else { "run `nsalloc reassign` on one of them" }
    )]
    Overlap(Overlap),
    #[error("{0} includes root (UID 0); run `nsalloc reassign` on it")]
    IncludesRoot(IdRange),
    #[error(transparent)]
    NoPool(#[from] NoPool),
    #[error(transparent)]
    Ledger(#[from] Refusal),
    #[error(
        "its values could not be written, and nsalloc keeps trying; if the platform forbids that, \
         list it in the chart's webhooks.exemptNamespaces: {answer}"
    )]
    WriteFailed { answer: String },
    #[error(
        "its values are removed again as soon as they are put back, so nsalloc puts them back less and less often; \
         look for a controller that syncs its annotations, and have it ignore openshift.io/sa.scc.*"
    )]
    StrippedAgain,
}

impl Problem {
    pub const REASONS: [&str; 8] = [
        "MalformedValue",
        "Conflict",
        "IncludesRoot",
        "NoOwnGroup",
        "NoPool",
        "PoolFull",
        "Waiting",
        "WriteFailed",
    ];

    /// Whether reporting `other` after this would tell nothing new. A server's error text may differ on
    /// every attempt, and of many rivals or volumes, any may be named.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::WriteFailed { .. }, Self::WriteFailed { .. }) => true,
            (Self::Overlap(one), Self::Overlap(another)) => one.value == another.value,
            (
                Self::Ledger(Refusal::Full { pool, next_free, .. }),
                Self::Ledger(Refusal::Full { pool: other_pool, next_free: other_next_free, .. }),
            ) => (pool, next_free) == (other_pool, other_next_free),
            _ => self == other,
        }
    }

    /// The Event's reason.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Malformed(_) | Self::BadOwnGroup(_) | Self::NoSuchMode(_) => "MalformedValue",
            Self::Overlap(_) => "Conflict",
            Self::IncludesRoot(_) => "IncludesRoot",
            Self::NoOwnGroup(_) => "NoOwnGroup",
            Self::NoPool(_) | Self::Ledger(Refusal::NoPool(_)) => "NoPool",
            Self::Ledger(Refusal::Full { .. }) => "PoolFull",
            Self::Ledger(_) => "Waiting",
            Self::WriteFailed { .. } | Self::StrippedAgain => "WriteFailed",
        }
    }
}
