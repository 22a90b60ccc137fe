//! The values that a namespace gets when an administrator changes them on purpose.

use super::{
    history::History,
    holdings::{Holder, Holdings, Value},
    transaction::Intent,
};
use crate::model::{
    config::OnConflict,
    text::joined,
    values::{Geometry, IdRange, Key, Level, Malformed, Name, Namespace, Written},
};

pub enum Target<'a> {
    NewBlock,
    NewLevel,
    /// With the level that it had, if that is to come back too.
    Range(IdRange, Option<Level>),
    SameAs(&'a Namespace),
}

impl Target<'_> {
    /// The least that ends the conflicts of `old`. New UIDs lock it out of its files, and a new level does not.
    pub fn unless_given(old: &Namespace, holdings: &Holdings, geometry: &Geometry) -> Self {
        let holder = Holder::new(old.clone(), None);
        let overlaps: Vec<_> = holdings
            .conflicts(&holder, geometry)
            .chain(holdings.volume_conflicts(&holder, geometry))
            .collect();
        let are_all_of_levels = overlaps.iter().all(|overlap| matches!(overlap.value, Value::Level(_)));
        if !overlaps.is_empty() && are_all_of_levels { Self::NewLevel } else { Self::NewBlock }
    }
}

/// The level that went with a range before, by the history and by the marks on volumes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FormerLevel {
    /// The range is new, or has the level of its block.
    Unneeded,
    /// A volume has files of the range, and no record tells their level.
    Unknown,
    Free(Level),
    /// By another tenant.
    Taken(Level),
}

impl FormerLevel {
    /// For giving `range` to the namespace `name`.
    pub fn find(
        name: &str,
        range: IdRange,
        history: &History,
        holdings: &Holdings,
        geometry: &Geometry,
    ) -> Self {
        let released = history.releases().rev().map(|release| release.values());
        let last = released.filter(|values| values.range == Some(range)).find_map(|values| values.level);
        let volumes = || holdings.volumes().with_ids(range);
        match last.or_else(|| volumes().find_map(|volume| volume.level_of(range))) {
            Some(level) if holdings.is_level_free_for(name, range, &level) => Self::Free(level),
            Some(level) => Self::Taken(level),
            None if geometry.mcs().is_some()
                && geometry.number_of(range).is_none()
                && volumes().next().is_some() =>
            {
                Self::Unknown
            }
            None => Self::Unneeded,
        }
    }

    pub fn warning(&self, range: IdRange) -> Option<String> {
        match self {
            Self::Unknown => {
                Some(format!("no record tells the level that {range} had, so it gets a new one"))
            }
            Self::Taken(level) => {
                Some(format!("{range} had the level {level}, which another tenant has now"))
            }
            Self::Unneeded | Self::Free(_) => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error("a namespace cannot share with itself")]
    Itself,
    #[error("namespace {0:?} has no values")]
    NoValues(Name),
    #[error("{}; correct or remove it", joined(.0, "; "))]
    Malformed(Vec<Malformed>),
}

pub struct Reassignment {
    /// The values that the target does not give follow as they would for a new namespace.
    pub intent: Intent,
    /// Groups outside every pool, such as an NFS export's. They have nothing to do with the block.
    kept_groups: Vec<IdRange>,
}

impl Reassignment {
    pub fn new(old: &Namespace, target: &Target<'_>, geometry: &Geometry) -> Result<Self, TargetError> {
        let (written, shared) = match target {
            Target::NewBlock => (Written::default(), false),
            Target::NewLevel => {
                let kept = Written::from_fn(|key| old.written.get(key).filter(|_| key != Key::Level));
                let new = Namespace { written: kept, ..old.clone() };
                let intent = Intent::change_and_fill(&old.written, new, OnConflict::Refuse);
                return Ok(Self { intent, kept_groups: Vec::new() });
            }
            Target::Range(range, level) => {
                (Written::new(Some(range.to_string()), None, level.as_ref().map(Level::to_string)), false)
            }
            Target::SameAs(other) if other.name == old.name => return Err(TargetError::Itself),
            Target::SameAs(other) if other.written.is_empty() => {
                return Err(TargetError::NoValues(other.name.clone()));
            }
            Target::SameAs(other) => (other.written.clone(), true),
        };
        let (_, malformed) = written.parse();
        if !malformed.is_empty() {
            return Err(TargetError::Malformed(malformed));
        }

        let values = old.written.values();
        let is_apart =
            |&ids: &IdRange| !shared && Some(ids) != values.range && geometry.pooled(ids).next().is_none();
        let kept_groups: Vec<IdRange> = values.group_ranges().iter().copied().filter(is_apart).collect();
        let is_kept = |named: u32| kept_groups.iter().any(|range| range.contains(named));
        let group = match target {
            Target::SameAs(other) => other.group.clone(),
            _ => old.group.clone().filter(|text| text.parse().is_ok_and(is_kept)),
        };
        let new = Namespace { written, group, shared, ..old.clone() };
        Ok(Self { intent: Intent::change_and_fill(&old.written, new, OnConflict::Refuse), kept_groups })
    }

    /// The namespace with the values that the allocator has `granted`, and the groups that it keeps.
    pub fn apply(&self, granted: &Written) -> Namespace {
        let own_groups = granted.get(Key::Groups).map(str::to_owned);
        let groups =
            joined(own_groups.into_iter().chain(self.kept_groups.iter().map(IdRange::to_string)), ",");
        let written = Written::new(None, Some(groups).filter(|groups| !groups.is_empty()), None).or(granted);
        Namespace { written, ..self.intent.wanted.namespace.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        config::Config,
        fixtures::{namespace, volume},
    };

    #[test]
    fn a_former_level_is_found_in_the_history_or_on_a_volume_unless_it_is_anothers() {
        let (range, level) = ("5000/100".parse().unwrap(), |text: &str| text.parse().unwrap());
        let mut holdings = Holdings::default();
        let find = |history: &str, holdings: &Holdings| {
            FormerLevel::find(
                "shop",
                range,
                &History(history.into()),
                holdings,
                &Config::openshift_defaults().geometry,
            )
        };
        assert_eq!(find("", &holdings), FormerLevel::Unneeded);
        holdings.insert_volume(volume("data", "shop", "5000/100,7000/100", "s0:c1,c0"));
        assert_eq!(find("", &holdings), FormerLevel::Unknown);

        holdings.insert_volume(volume("data", "shop", "5000/100,7000/100", "s0:c3,c2;s0:c1,c0"));
        assert_eq!(find("", &holdings), FormerLevel::Free(level("s0:c3,c2")));
        let history = r#"{"name": "shop", "range": "5000/100", "level": "s0:c9,c4", "until": 1}"#;
        assert_eq!(find(history, &holdings), FormerLevel::Free(level("s0:c9,c4")));

        holdings.insert(namespace("other", ["1/1", "", "s0:c3,c2"]));
        assert_eq!(find("", &holdings), FormerLevel::Taken(level("s0:c3,c2")));
    }
}
