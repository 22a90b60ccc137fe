//! What a person asks of `adopt`, and the command that asks it again.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use serde::{Deserialize, Serialize};

use crate::model::{
    assess::Finding,
    values::{IdError, IdRange, Ids, could_be_name},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Goal {
    #[default]
    Isolate,
    Contain,
    Undo,
}

/// Whose IDs a copy's files have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Original {
    Namespace(String),
    Range(IdRange),
}

impl FromStr for Original {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        text.parse()
            .map(Self::Range)
            .or_else(|error| could_be_name(text).then(|| Self::Namespace(text.into())).ok_or(error))
    }
}

impl fmt::Display for Original {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespace(name) => name.fmt(f),
            Self::Range(range) => range.fmt(f),
        }
    }
}

/// Each list is of claims' names.
#[derive(Debug, Clone, Default)]
pub struct MoveOptions {
    pub goal: Goal,
    pub from: Option<Original>,
    pub skipped: Vec<String>,
    /// Their several owners may become one.
    pub merged: Vec<String>,
    /// Who gets the tenant's files, in place of the recorded owner.
    pub owners: BTreeMap<String, Ids>,
    pub keep_open: bool,
    pub no_rollback: bool,
}

impl MoveOptions {
    /// An obstacle for each claim that a flag names and that no tenant has. Such a typo may be meant to spare a claim.
    pub fn unknown_claims(&self, known: &BTreeSet<String>) -> Vec<Finding> {
        let unknown = self.named_claims().filter(|(_, claim)| !known.contains(*claim));
        unknown
            .map(|(flag, claim)| {
                Finding::fault("no-such-claim", format!("{flag} names {claim:?}, and there is no such claim"))
            })
            .collect()
    }

    /// Each with the flag that names it.
    pub fn named_claims(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let skipped = self.skipped.iter().map(|claim| ("--skip-claim", claim));
        let merged = self.merged.iter().map(|claim| ("--merge-owners", claim));
        skipped.chain(merged).chain(self.owners.keys().map(|claim| ("--owner", claim)))
    }

    /// Leaves out the claims of other tenants that move in the same run.
    pub fn for_claims(&self, is_own: impl Fn(&str) -> bool) -> Self {
        let mut own = self.clone();
        own.skipped.retain(|claim| is_own(claim));
        own.merged.retain(|claim| is_own(claim));
        own.owners.retain(|claim, _| is_own(claim));
        own
    }

    pub fn command(&self, namespace: &str) -> String {
        let mut words = vec![format!("nsalloc adopt {namespace}")];
        match self.goal {
            Goal::Isolate => {}
            Goal::Contain => words.push("--mode contain".into()),
            Goal::Undo => words.push("--undo".into()),
        }
        words.extend(self.from.iter().map(|original| format!("--from {original}")));
        words.extend(self.skipped.iter().map(|claim| format!("--skip-claim {claim}")));
        words.extend(self.merged.iter().map(|claim| format!("--merge-owners {claim}")));
        words.extend(self.owners.iter().map(|(claim, ids)| format!("--owner {claim}={ids}")));
        words.extend(self.keep_open.then(|| "--keep-open".into()));
        words.extend(self.no_rollback.then(|| "--no-rollback".into()));
        words.join(" ")
    }
}
