//! Levels whose categories include all of another's. A process at such a level can read the other's files.

use std::collections::{BTreeMap, HashSet};

use super::{Finding, Listed};
use crate::model::text::counted;

/// Many levels can dominate all others. Past this many, a finding names only those that no earlier one has.
const MOST_REPEATED: usize = 10;
const REMEDY: &str = "run `nsalloc reassign NAME` for the first, or annotate it with nsalloc.dev/shared=true";

/// Categories, highest first, as paths from the root.
#[derive(Default)]
struct Trie {
    /// The positions of the namespaces whose level ends here.
    holders: Vec<usize>,
    children: BTreeMap<u16, Self>,
}

impl Trie {
    /// Collects the holders of levels made of fewer than `size` of `categories`.
    fn subsets(&self, categories: &[u16], size: usize, found: &mut Vec<usize>) {
        if size <= 1 || self.children.is_empty() {
            return;
        }
        for (index, category) in categories.iter().enumerate() {
            if let Some(child) = self.children.get(category) {
                found.extend(&child.holders);
                child.subsets(&categories[index + 1..], size - 1, found);
            }
        }
    }
}

pub fn find(all: &[Listed<'_>]) -> Vec<Finding> {
    let (mut trie, mut by_level) = (Trie::default(), BTreeMap::<_, Vec<_>>::new());
    for (position, listed) in all.iter().enumerate() {
        let Some(level) = &listed.values.level else { continue };
        let categories = level.categories().iter();
        categories
            .fold(&mut trie, |node, &category| node.children.entry(category).or_default())
            .holders
            .push(position);
        by_level.entry(level).or_default().push(listed);
    }
    let (mut findings, mut named) = (Vec::new(), HashSet::new());
    for (level, holders) in by_level {
        let mut dominated = Vec::new();
        trie.subsets(level.categories(), level.categories().len(), &mut dominated);
        dominated
            .retain(|&other| holders.iter().any(|holder| holder.namespace.name != all[other].namespace.name));
        if dominated.is_empty() {
            continue;
        }
        let (name, whom) = (&holders[0].namespace.name, counted(dominated.len(), "other namespace"));
        let message = format!("the level of {name:?} dominates that of {whom}, so it can read their files");
        let shown = dominated
            .into_iter()
            .enumerate()
            .filter(|&(index, other)| named.insert(other) || index < MOST_REPEATED);
        let subjects = holders.into_iter().chain(shown.map(|(_, other)| &all[other]));
        findings.push(Finding::fault("dominance", message).of_all(subjects).remedy(REMEDY));
    }
    findings
}
