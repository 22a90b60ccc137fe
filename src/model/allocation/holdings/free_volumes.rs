//! The free volumes that have somebody's files. A claim that is not bound yet could get any of them.
//!
//! A review of a pod asks for these, and a cluster may have thousands of free disks. So they are not searched for.
//! Invariant: every change of a volume, or of a namespace's range or mode, looks again at the free volumes that it touches.

use super::{Holdings, VolumeIndex};
use crate::model::{
    values::{IdRange, Modes, Name},
    volumes::{FsGroupSupport, Location, Volume},
};

impl Holdings {
    pub fn volumes(&self) -> &VolumeIndex {
        &self.volumes
    }

    pub fn set_volumes(&mut self, volumes: VolumeIndex) {
        self.volumes = volumes;
        self.look_again_at_all();
    }

    pub fn set_modes(&mut self, modes: Option<Modes>) {
        self.modes = modes;
        self.look_again_at_all();
    }

    /// The namespaces that a range in a mark stands for: those that have it, and whose mode keeps them apart. Other
    /// namespaces pass volumes on as a matter of course, as those of a populator or a restore tool do.
    pub fn marked_by(&self, range: IdRange) -> impl Iterator<Item = &Name> {
        self.with_uids(range).filter(|name| {
            let mode = self.get(name).and_then(|holder| self.mode_of(&holder.namespace));
            matches!(mode, Some(Ok(mode)) if mode.keeps_tenants_apart())
        })
    }

    fn look_again_at_all(&mut self) {
        self.free_with_files.clear();
        self.look_again_at(free_among(self.volumes.in_namespace("")));
    }

    pub fn insert_volume(&mut self, volume: Volume) {
        self.remove_volume(&volume.name);
        let location = volume.location.clone();
        self.volumes.insert(volume);
        self.look_again_around(&location);
    }

    pub fn remove_volume(&mut self, name: &str) {
        let Some(volume) = self.volumes.remove(name) else { return };
        self.free_with_files.entry(volume.fs_group).or_default().remove(name);
        self.look_again_around(&volume.location);
    }

    /// Those of the kinds that are `wanted`. Each overlaps another volume, or has a tenant's mark.
    pub fn free_with_files(&self, wanted: impl Fn(&FsGroupSupport) -> bool) -> impl Iterator<Item = &Volume> {
        let kinds = self.free_with_files.iter().filter(move |(kind, _)| wanted(kind));
        kinds.flat_map(|(_, names)| names).filter_map(|name| self.volumes.get(name))
    }

    /// For a range that a namespace has gained or lost, or whose namespace has another mode now.
    pub(super) fn look_again_for(&mut self, range: IdRange) {
        self.look_again_at(free_among(self.volumes.with_ids(range)));
    }

    fn look_again_around(&mut self, location: &Location) {
        self.look_again_at(free_among(self.volumes.meeting(location)));
    }

    fn look_again_at(&mut self, free: Vec<Name>) {
        for name in free {
            let Some(volume) = self.volumes.get(&name) else { continue };
            let has_files = self.volumes.overlapping(volume).next().is_some()
                || volume.ranges().any(|range| self.marked_by(range).next().is_some());
            let of_its_kind = self.free_with_files.entry(volume.fs_group.clone()).or_default();
            if has_files {
                of_its_kind.insert(name);
            } else {
                of_its_kind.remove(&name);
            }
        }
    }
}

fn free_among<'a>(volumes: impl Iterator<Item = &'a Volume>) -> Vec<Name> {
    volumes.filter(|volume| volume.is_free()).map(|volume| volume.name.clone()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{from_value, json};

    use super::*;
    use crate::model::{
        fixtures::{namespace, seeded},
        values::{Namespace, PodMode},
        volumes::Sameness,
    };

    const PATHS: [&str; 4] = ["/a", "/a/b", "/ab", "/c"];
    const NODES: [&[&str]; 3] = [&["one"], &["two"], &["one", "two"]];
    const RANGES: [&str; 3] = ["", "100/10", "200/10"];

    fn volume(name: &str, path: &str, nodes: &[&str], is_free: bool, range: &str) -> Volume {
        let terms = json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}]}]);
        let claim = (!is_free).then(|| json!({"namespace": "shop", "name": "data"}));
        let spec = json!({"local": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}, "claimRef": claim});
        let metadata = json!({"name": name, "annotations": {"nsalloc.dev/uid-range": range}});
        Volume::from(&from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn after_any_changes_they_are_those_that_a_full_search_finds(
            changes in prop::collection::vec((0..7, "[a-d]", 0..4_usize, 0..3_usize, any::<bool>(), 0..3_usize), 0..20)
        ) {
            let mut holdings = Holdings::default();
            holdings.set_modes(Some(Modes { default: PodMode::Isolate, always_off: [].into() }));
            for (action, name, path, nodes, is_free, range) in changes {
                match action {
                    0 => holdings.remove_volume(&name),
                    1 => drop(holdings.remove(&name)),
                    2 => {
                        let pods = is_free.then_some(Ok(PodMode::Off));
                        holdings.insert(Namespace { pods, ..namespace(&name, [RANGES[range], "", ""]) });
                    }
                    3 => holdings.set_volumes(holdings.volumes.clone()),
                    _ => holdings.insert_volume(volume(&name, PATHS[path], NODES[nodes], is_free, RANGES[range])),
                }
                let has_files = |free: &&Volume| {
                    let mut others = holdings.volumes().iter().filter(|other| other.name != free.name);
                    others.any(|other| other.location.compare(&free.location) == Sameness::Same)
                        || holdings.iter().filter(|holder| holder.namespace.pods.is_none()).any(|holder| free.ranges().any(|range| holder.values.range == Some(range)))
                };
                let expected = free_among(holdings.volumes().iter().filter(has_files));
                prop_assert_eq!(free_among(holdings.free_with_files(|_| true)), expected);
            }
        }
    }
}
