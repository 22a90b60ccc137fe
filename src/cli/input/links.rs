//! Follows the links within an archive, by names alone.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

/// As on Linux.
const MOST_HOPS: usize = 40;

/// From a link's path to its target.
#[derive(Default)]
pub struct Links(BTreeMap<PathBuf, Target>);

enum Target {
    /// From the link's folder.
    Symbolic(PathBuf),
    /// From the top.
    Hard(PathBuf),
}

/// Without a leading `/` or `./`.
pub fn inner_path(path: &Path) -> PathBuf {
    path.components().filter(|part| !matches!(part, Component::RootDir | Component::CurDir)).collect()
}

impl Links {
    pub fn insert(&mut self, link: PathBuf, target: &Path, is_hard: bool) {
        let target = if is_hard { Target::Hard(inner_path(target)) } else { Target::Symbolic(target.into()) };
        self.0.insert(link, target);
    }

    /// Each link and where it ends. That is nowhere if it goes in a circle, or out of the archive.
    pub fn ends(&self) -> impl Iterator<Item = (&Path, Option<PathBuf>)> {
        self.0.keys().map(|link| (link.as_path(), self.follow(PathBuf::new(), link, &mut { MOST_HOPS })))
    }

    fn follow(&self, mut place: PathBuf, path: &Path, hops_left: &mut usize) -> Option<PathBuf> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if place.pop() => {}
                Component::Normal(name) => {
                    let next = place.join(name);
                    let Some(target) = self.0.get(&next) else {
                        place = next;
                        continue;
                    };
                    *hops_left = hops_left.checked_sub(1)?;
                    place = match target {
                        Target::Symbolic(path) => self.follow(place, path, hops_left)?,
                        Target::Hard(path) => self.follow(PathBuf::new(), path, hops_left)?,
                    };
                }
                _ => return None,
            }
        }
        Some(place)
    }
}
