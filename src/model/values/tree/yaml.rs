//! The YAML library's limits and errors, for manifests and for the configuration.

use serde_saphyr::{
    Budget, DuplicateKeyPolicy, Error, MessageFormatter, Options, UserMessageFormatter, budget::BudgetBreach,
};

/// The JSON parser's own limit, so both formats have the same.
pub const DEEPEST: usize = 128;
/// The parser keeps up to three copies of a string, and that could be the whole document.
const MOST_TEXT: usize = 128 << 20;
/// In one document: the keys and values under anchors, and those that aliases repeat.
const MOST_REPEATED: usize = 400_000;

/// As with kubectl, the last of a key that is given twice counts.
pub fn options() -> Options {
    let mut options = serde_saphyr::options! {
        budget: budget(),
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        emit_comments: false,
        with_snippet: false,
    };
    options.alias_limits.max_total_replayed_events = MOST_REPEATED;
    options
}

/// The caller limits the size. Only aliases can multiply that.
fn budget() -> Option<Budget> {
    serde_saphyr::budget! {
        max_depth: DEEPEST,
        max_total_scalar_bytes: MOST_TEXT,
        max_recorded_anchor_events: MOST_REPEATED,
        max_reader_input_bytes: None,
        max_documents: usize::MAX,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_aliases: usize::MAX,
        max_anchors: MOST_REPEATED,
        max_merge_keys: usize::MAX,
        enforce_alias_anchor_ratio: false,
    }
}

pub fn too_deep() -> String {
    format!("it nests deeper than the limit of {DEEPEST}")
}

/// The line, and the cause in a user's words.
pub fn explain(error: &Error) -> String {
    match error.location() {
        Some(place) => format!("line {}: {}", place.line(), cause_of(error)),
        None => cause_of(error),
    }
}

fn cause_of(error: &Error) -> String {
    match error {
        Error::IOError { cause } => cause.to_string(),
        Error::AliasError { error, .. } => cause_of(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        Error::Budget {
            breach: BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. },
            ..
        } => format!("its text passes the limit of {} MiB, or half of that under anchors", MOST_TEXT >> 20),
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => {
            format!("its anchors and aliases repeat more than the limit of {MOST_REPEATED} values")
        }
        Error::UnknownAnchor { .. } | Error::RecursiveReferencesRequireWeakTypes { .. } => {
            "a *name has no &name that ends before it; put it in quotes if it is text".into()
        }
        Error::NonFiniteFloat { .. } => "a value is read as an endless number; put it in quotes".into(),
        // Keys are the only values that are asked for as text.
        Error::Unexpected { .. } | Error::NullIntoString { .. } => {
            "expected a key, which is text; a template must be rendered first".into()
        }
        Error::ExternalMessage { .. } => {
            "it is not valid YAML or JSON; check the spaces, quotes and brackets up to here".into()
        }
        other => UserMessageFormatter.format_message(other).into(),
    }
}
