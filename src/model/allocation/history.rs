//! Who had which values, and when. It informs people; no promise rests on it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::holdings::Holder;
use crate::model::{
    text::joined,
    values::{IdRange, Key, Name, Values, Written},
    volumes::Volume,
};

/// A ConfigMap takes 1 MiB.
const MOST_BYTES: usize = 900_000;

/// A namespace has given up its values. Times are in seconds since 1970.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    pub name: Name,
    pub range: Option<String>,
    pub groups: Option<String>,
    pub level: Option<String>,
    pub from: Option<i64>,
    pub until: i64,
}

impl Release {
    /// Nothing unless the namespace that was `before` is gone, or has another range `now`.
    pub fn between(before: &Holder, now: Option<&Holder>, at: i64) -> Option<Self> {
        let range = before.values.range?;
        if now.is_some_and(|now| now.namespace.uid == before.namespace.uid && now.values.range == Some(range))
        {
            return None;
        }
        let written = before.namespace.written.or(&before.kept);
        let [range, groups, level] = Key::ALL.map(|key| written.get(key).map(Into::into));
        Some(Self {
            name: before.namespace.name.clone(),
            range,
            groups,
            level,
            from: before.namespace.created,
            until: at,
        })
    }

    /// In seconds.
    fn lifetime(&self) -> i64 {
        self.from.map_or(i64::MAX, |from| self.until.saturating_sub(from))
    }

    pub fn values(&self) -> Values {
        Written::new(self.range.clone(), self.groups.clone(), self.level.clone()).values()
    }
}

/// One release on each line, as JSON, oldest first. A line that does not parse is passed over, and kept.
#[derive(Debug, Default)]
pub struct History(pub String);

impl History {
    pub fn releases(&self) -> impl DoubleEndedIterator<Item = Release> {
        self.0.lines().filter_map(|line| serde_json::from_str(line).ok())
    }

    /// To make room it drops the shortest-lived, so that churn pushes out no real tenant, and among those the oldest.
    pub fn append(&mut self, releases: &[Release]) {
        let mut ended = HashMap::new();
        // A line that does not tell how long it lasted goes last.
        let mut lines: Vec<(String, i64)> = Vec::new();
        for line in self.0.lines() {
            let release = serde_json::from_str::<Release>(line).ok();
            lines.push((line.into(), release.as_ref().map_or(i64::MAX, Release::lifetime)));
            ended.extend(release.map(|old| (old.name, old.until)));
        }
        for release in releases {
            // After a `reassign`, the values are younger than the namespace.
            let from = release.from.max(ended.insert(release.name.clone(), release.until));
            let release = Release { from, ..release.clone() };
            lines.extend(serde_json::to_string(&release).map(|line| (line, release.lifetime())));
        }
        let mut size: usize = lines.iter().map(|(line, _)| line.len() + 1).sum();
        let mut by_lifetime: Vec<_> = lines.iter_mut().collect();
        by_lifetime.sort_by_key(|(_, lifetime)| *lifetime);
        for (line, _) in by_lifetime {
            if size > MOST_BYTES {
                size -= std::mem::take(line).len() + 1;
            }
        }
        self.0 = joined(lines.into_iter().map(|(line, _)| line).filter(|line| !line.is_empty()), "\n");
    }
}

/// Whose UIDs were whose, by the history and by the marks on volumes.
#[derive(Debug, Default)]
pub struct FormerHolders(Vec<(IdRange, Name)>);

impl FormerHolders {
    pub fn new<'a>(history: &History, volumes: impl Iterator<Item = &'a Volume>) -> Self {
        let released =
            history.releases().rev().filter_map(|release| Some((release.values().range?, release.name)));
        let marked = volumes
            .flat_map(|volume| volume.ranges().map(|range| (range, volume.mark.namespace.as_str().into())));
        Self(released.chain(marked).collect())
    }

    pub fn latest(&self, uid: u32) -> Option<Name> {
        self.0.iter().find(|(range, _)| range.contains(uid)).map(|(_, name)| name.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(name: &str, until: i64) -> Release {
        Release {
            name: name.into(),
            range: Some("5000/100".into()),
            groups: None,
            level: None,
            from: Some(1),
            until,
        }
    }

    #[test]
    fn values_begin_where_the_same_names_earlier_ones_ended() {
        let mut history = History("not JSON".into());
        history.append(&[release("shop", 10)]);
        history.append(&[release("blog", 15), release("shop", 20)]);
        assert_eq!(history.releases().map(|release| release.from.unwrap()).collect::<Vec<_>>(), [1, 1, 10]);
        assert!(history.0.starts_with("not JSON\n"));
    }

    #[test]
    fn churn_pushes_out_the_shortest_lived_and_among_those_the_oldest() {
        let mut history = History::default();
        history.append(&[release("shop", 90_000)]);
        let brief = |index: i64| Release {
            from: Some(100_000 + index),
            ..release(&format!("ci-{index}"), 100_060 + index)
        };
        history.append(&(0..14_000).map(brief).collect::<Vec<_>>());
        assert!((MOST_BYTES - 200..=MOST_BYTES).contains(&history.0.len()));
        let kept: Vec<Name> = history.releases().map(|release| release.name).collect();
        assert_eq!((&*kept[0], kept[1].clone()), ("shop", format!("ci-{}", 14_001 - kept.len()).into()));
        assert_eq!(FormerHolders::new(&history, [].iter()).latest(5099).as_deref(), Some("ci-13999"));
    }
}
