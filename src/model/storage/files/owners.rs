//! Who an ID on a file stands for.

use std::{collections::BTreeSet, fmt};

use crate::model::{
    allocation::{FormerHolders, Holdings},
    text::{escaped, joined},
    values::{IdRange, Name},
};

/// Thousands of namespaces may share one range.
const MOST_NAMES: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// Several only if they share the ID.
    Namespaces(Vec<Name>),
    Former(Name),
    Root,
    Unknown(u32),
}

impl Owner {
    pub fn is_tenant(&self) -> bool {
        matches!(self, Self::Namespaces(_) | Self::Former(_))
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Namespaces(_) => "namespace",
            Self::Former(_) => "former",
            Self::Root => "root",
            Self::Unknown(_) => "unknown",
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespaces(names) => f.write_str(&escaped(&joined(names, ","))),
            Self::Former(name) => f.write_str(&escaped(name)),
            Self::Root => f.write_str("0"),
            Self::Unknown(id) => write!(f, "{id}"),
        }
    }
}

pub struct Owners {
    pub holdings: Holdings,
    pub former: FormerHolders,
}

impl Owners {
    pub fn of(&self, uid: u32) -> Owner {
        if uid == 0 {
            return Owner::Root;
        }
        let names: BTreeSet<&Name> = self.holdings.with_uids(IdRange::only(uid)).collect();
        if !names.is_empty() {
            return Owner::Namespaces(names.into_iter().take(MOST_NAMES).cloned().collect());
        }
        self.former.latest(uid).map_or(Owner::Unknown(uid), Owner::Former)
    }
}
