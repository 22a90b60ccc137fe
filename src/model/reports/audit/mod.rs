//! Finds what is wrong in a set of namespaces, which may come from several clusters or dumps.
//!
//! Overlaps are reported as groups and not as pairs, so the work and the report stay near n log n even when
//! every namespace overlaps every other.

mod dominance;
mod overlaps;
#[cfg(test)]
mod tests;
mod volumes;

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use serde::Serialize;
pub use volumes::audit_volumes;

use crate::model::{
    allocation::{decision::is_complete, own_group::check_for_isolate, problem::Problem},
    text::joined,
    values::{
        Key, Values,
        geometry::Geometry,
        namespace::{Name, Namespace},
        pod_mode::PodMode,
    },
};

const REASSIGN: &str = "run `nsalloc reassign NAME`";

/// The namespaces of one cluster or dump.
pub struct Source {
    pub name: Name,
    pub namespaces: Vec<Namespace>,
}

/// Gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FindingKind {
    Overlap,
    VolumeOverlap,
    Dominance,
    NoOwnGroup,
    Malformed,
    Differs,
    Twins,
    Root,
    NoCategories,
    Missing,
    OutsidePools,
    HeldByVolume,
    ForeignVolume,
    UnmarkedVolume,
}

impl FindingKind {
    /// The others are notes.
    pub fn is_fault(self) -> bool {
        self <= Self::Malformed
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Overlap => "overlap",
            Self::VolumeOverlap => "volume-overlap",
            Self::Dominance => "dominance",
            Self::NoOwnGroup => "no-own-group",
            Self::Malformed => "malformed",
            Self::Differs => "differs",
            Self::Twins => "twins",
            Self::Root => "root",
            Self::NoCategories => "no-categories",
            Self::Missing => "missing",
            Self::OutsidePools => "outside-pools",
            Self::HeldByVolume => "held-by-volume",
            Self::ForeignVolume => "foreign-volume",
            Self::UnmarkedVolume => "unmarked-volume",
        })
    }
}

impl Serialize for FindingKind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Subject {
    pub name: Name,
    pub source: Name,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub kind: FindingKind,
    pub namespaces: Vec<Subject>,
    pub message: String,
    pub way_out: &'static str,
}

struct Entry<'a> {
    source: &'a Name,
    namespace: &'a Namespace,
    values: Values,
}

fn finding<'a>(
    kind: FindingKind,
    entries: impl IntoIterator<Item = &'a Entry<'a>>,
    message: String,
    way_out: &'static str,
) -> Finding {
    let subject =
        |entry: &Entry<'_>| Subject { name: entry.namespace.name.clone(), source: entry.source.clone() };
    Finding { kind, namespaces: entries.into_iter().map(subject).collect(), message, way_out }
}

pub fn audit(sources: &[Source], geometry: &Geometry) -> Vec<Finding> {
    let mut findings = Vec::new();
    let (mut entries, mut seen) = (Vec::<Entry<'_>>::new(), HashMap::new());
    for source in sources {
        for namespace in &source.namespaces {
            let (values, unparsed) = namespace.written.parse();
            let mut malformed: Vec<String> = unparsed.iter().map(ToString::to_string).collect();
            malformed.extend(namespace.named_group(&values).err().map(|error| error.to_string()));
            malformed.extend(namespace.pods.clone().and_then(Result::err).map(|error| error.to_string()));
            // A namespace and its own backup are one.
            let likeness = (&namespace.name, values.clone(), malformed.len(), namespace.shared);
            let (entry, first) = (
                Entry { source: &source.name, namespace, values },
                *seen.entry(likeness).or_insert(entries.len()),
            );
            if let Some(earlier) = entries.get(first) {
                findings.extend(twins(earlier, &entry));
            } else {
                if malformed.is_empty() {
                    findings.extend(notes(&entry, geometry));
                } else {
                    findings.push(finding(
                        FindingKind::Malformed,
                        [&entry],
                        joined(malformed, "; "),
                        "correct or remove it",
                    ));
                }
                entries.push(entry);
            }
        }
    }
    findings.extend(namesakes(&entries));
    entries.retain(|entry| !entry.namespace.shared);
    findings.extend(overlaps::find(&entries, geometry));
    findings.extend(dominance::find(&entries));
    findings.sort_by_key(|finding| finding.kind);
    findings
}

fn notes(entry: &Entry<'_>, geometry: &Geometry) -> Vec<Finding> {
    let Entry { namespace, values, .. } = entry;
    let mut notes = Vec::new();
    let mut note = |kind, message, way_out| notes.push(finding(kind, [entry], message, way_out));
    if !namespace.terminating && !is_complete(&namespace.written, geometry) {
        let missing =
            Key::ALL.into_iter().filter(|&key| namespace.written.get(key).is_none()).map(Key::annotation);
        let message = if namespace.written.is_empty() {
            "it has no values".into()
        } else {
            format!("it lacks {}", joined(missing, ", "))
        };
        note(FindingKind::Missing, message, "nsalloc fills these in; `nsalloc status` says why it has not");
    }
    // A namespace without the label may have the mode by default, or be about to get it.
    if let Err(no_group) = check_for_isolate(namespace, values, PodMode::Isolate, geometry) {
        note(
            FindingKind::NoOwnGroup,
            Problem::from(no_group).to_string(),
            "give it a group of its own, or label it with another mode",
        );
    }
    if let Some(range) = values.range {
        if values.includes_root() {
            note(FindingKind::Root, format!("{range} includes root (UID 0)"), REASSIGN);
        } else if geometry.pooled(range).next().is_none() {
            note(
                FindingKind::OutsidePools,
                format!("{range} lies outside every pool"),
                "nothing, if that is meant; otherwise add a pool",
            );
        }
    }
    if let Some(level) = values.level.as_ref().filter(|level| level.categories().is_empty()) {
        note(
            FindingKind::NoCategories,
            format!("level {level} has no categories, so every level dominates it"),
            REASSIGN,
        );
    }
    notes
}

/// Clusters that were given the same manifests in the same order once gave each name the same block.
fn twins<'a>(one: &'a Entry<'a>, other: &'a Entry<'a>) -> Option<Finding> {
    let uids = [&one.namespace.uid, &other.namespace.uid];
    if uids[0] == uids[1] || uids.iter().any(|uid| uid.is_empty()) || one.values == Values::default() {
        return None;
    }
    let message = format!("they are different namespaces, and both have {}", one.values);
    let way_out = "nothing, if one was restored from the other, or they share no storage; otherwise run `nsalloc reassign NAME` on one";
    Some(finding(FindingKind::Twins, [one, other], message, way_out))
}

/// One name with different values in different sources.
fn namesakes(entries: &[Entry<'_>]) -> Vec<Finding> {
    let mut by_name: BTreeMap<&Name, Vec<&Entry<'_>>> = BTreeMap::new();
    for entry in entries.iter().filter(|entry| entry.values != Values::default()) {
        by_name.entry(&entry.namespace.name).or_default().push(entry);
    }
    let differing = by_name.into_values().filter_map(|same| {
        let other = same.iter().find(|entry| entry.values != same[0].values)?;
        let message = format!("one name has both {} and {}", same[0].values, other.values);
        let way_out = "restored files keep their owners: give the namespace the backup's range with `nsalloc reassign --to`";
        Some(finding(FindingKind::Differs, same, message, way_out))
    });
    differing.collect()
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SafeOffset {
    pub pool: String,
    /// None if the pool's last block is held.
    pub first_offset: Option<u32>,
}

/// For each open pool in use, the `firstOffset` that keeps new namespaces clear of every source.
pub fn safe_offsets(sources: &[Source], geometry: &Geometry) -> Vec<SafeOffset> {
    let values: Vec<Values> =
        sources.iter().flat_map(|source| &source.namespaces).map(|each| each.written.values()).collect();
    let held = geometry.held_by(&values);
    let offsets = geometry.sections().filter(|section| !section.pool.is_closed).filter_map(|section| {
        let next = section.offset(held.range(section.numbers()).next_back()?) + 1;
        Some(SafeOffset {
            pool: section.pool.name.clone(),
            first_offset: (next < section.pool.uids.blocks()).then_some(next),
        })
    });
    offsets.collect()
}
