//! The cluster's volumes, searchable by where their files are and by who has claimed them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::PersistentVolume;

use super::{
    fs_group::{DriverPolicies, FsGroupSupport},
    location::{Location, Sameness},
};
use crate::model::{
    pods::{PodSpec, SharedFiles},
    values::Name,
};

#[derive(Debug)]
pub struct StoredVolume {
    pub name: Name,
    pub location: Location,
    pub fs_group: FsGroupSupport,
    /// The namespace and the name of the claim that it is for. Both are empty if any claim may have it.
    claim: (Name, Name),
    phase: Phase,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Available,
    Bound,
    Released,
}

impl From<&PersistentVolume> for StoredVolume {
    fn from(volume: &PersistentVolume) -> Self {
        let name = volume.metadata.name.as_deref().unwrap_or_default();
        let spec = volume.spec.clone().unwrap_or_default();
        let claim = spec.claim_ref.clone().unwrap_or_default();
        Self {
            name: name.into(),
            location: Location::of(name, &spec),
            fs_group: FsGroupSupport::from(&spec),
            claim: (claim.namespace.unwrap_or_default().into(), claim.name.unwrap_or_default().into()),
            phase: match volume.status.as_ref().and_then(|status| status.phase.as_deref()) {
                Some("Bound") => Phase::Bound,
                Some("Released" | "Failed") => Phase::Released,
                _ => Phase::Available,
            },
        }
    }
}

impl StoredVolume {
    /// The namespace that it is, was or will be bound in.
    pub fn tenant(&self) -> Option<&str> {
        Some(&*self.claim.0).filter(|namespace| !namespace.is_empty())
    }

    /// Its claim is gone and its files are not. No claim can bind it again.
    pub fn is_released(&self) -> bool {
        self.phase == Phase::Released
    }

    fn is_bound(&self) -> bool {
        self.phase == Phase::Bound
    }
}

#[derive(Debug, Default)]
pub struct VolumeFiles {
    volumes: BTreeMap<Name, Box<StoredVolume>>,
    /// Each with the volume's name after it.
    by_address: BTreeSet<(Arc<str>, Name)>,
    by_claim: BTreeSet<((Name, Name), Name)>,
}

impl VolumeFiles {
    pub fn insert(&mut self, volume: &PersistentVolume) {
        let volume = StoredVolume::from(volume);
        self.remove(&volume.name);
        self.by_address.insert((volume.location.address().clone(), volume.name.clone()));
        self.by_claim.insert((volume.claim.clone(), volume.name.clone()));
        self.volumes.insert(volume.name.clone(), volume.into());
    }

    pub fn remove(&mut self, name: &str) {
        let Some(volume) = self.volumes.remove(name) else { return };
        self.by_address.remove(&(volume.location.address().clone(), volume.name.clone()));
        self.by_claim.remove(&(volume.claim, volume.name));
    }

    pub fn iter(&self) -> impl Iterator<Item = &StoredVolume> {
        self.volumes.values().map(AsRef::as_ref)
    }

    pub fn get(&self, name: &str) -> Option<&StoredVolume> {
        self.volumes.get(name).map(AsRef::as_ref)
    }

    /// Who else has this volume's files? These are the volumes that are known to have some of them, and are not
    /// `namespace`'s. Each is bound, reserved or released in another namespace, or is free for any claim.
    pub fn sharers<'a>(
        &'a self,
        volume: &'a StoredVolume,
        namespace: &str,
    ) -> impl Iterator<Item = &'a StoredVolume> {
        let address: &str = volume.location.address();
        let from = |address: &str| self.by_address.range((address.into(), Name::default())..);
        let above = address[..address.len() - 1].match_indices('/').flat_map(move |(slash, _)| {
            let folder = &address[..=slash];
            from(folder).take_while(move |(other, _)| **other == *folder)
        });
        let at_or_within = from(address).take_while(move |(other, _)| other.starts_with(address));
        let others = above.chain(at_or_within).map(|(_, name)| &*self.volumes[name]);
        others.filter(move |other| {
            other.name != volume.name
                && other.tenant() != Some(namespace)
                && other.location.compare(&volume.location) == Sameness::Same
        })
    }

    /// Another namespace that has, had or is to have a volume with the same files.
    pub fn other_tenant_of<'a>(&'a self, volume: &'a StoredVolume) -> Option<&'a str> {
        self.sharers(volume, volume.tenant()?).find_map(StoredVolume::tenant)
    }

    /// The first of a pod's volumes on which its `fsGroup` could take over files that are not its tenant's alone.
    pub fn shared_files_of(
        &self,
        pod: &PodSpec,
        namespace: &str,
        policies: &DriverPolicies,
    ) -> Option<SharedFiles> {
        let is_at_risk = |volume: &StoredVolume| {
            policies.applies_fs_group(&volume.fs_group) && self.sharers(volume, namespace).next().is_some()
        };
        let mut without_volume = Vec::new();
        for (pod_volume, claim) in pod.writable_claims() {
            let own = || claim.into_iter().flat_map(|claim| self.claimed_by(namespace, claim));
            if own().any(is_at_risk) {
                return Some(SharedFiles::Known(pod_volume.into()));
            }
            if !own().any(StoredVolume::is_bound) {
                without_volume.push((pod_volume, claim));
            }
        }
        // A tenant can make a claim bind any volume that is free, whatever its class.
        let &(first, _) = without_volume.first()?;
        if self.claimed_by("", "").any(is_at_risk) {
            return Some(SharedFiles::Possible(first.into()));
        }
        // The claim of an ephemeral volume is called POD-VOLUME, and the pod may have no name yet. A tenant can hand it
        // any claim that ends so. Each ending of a claim's name is looked up, since a pod may have many volumes.
        let ephemeral: BTreeSet<&str> =
            without_volume.into_iter().filter_map(|(name, claim)| claim.is_none().then_some(name)).collect();
        self.in_namespace(namespace).filter(|volume| !volume.is_released()).find_map(|volume| {
            let pod_volume = endings_of(&volume.claim.1).find(|ending| ephemeral.contains(ending))?;
            is_at_risk(volume).then(|| SharedFiles::Possible(pod_volume.into()))
        })
    }

    /// Without those that are released, which no claim can have again.
    fn claimed_by<'a>(
        &'a self,
        namespace: &'a str,
        claim: &'a str,
    ) -> impl Iterator<Item = &'a StoredVolume> {
        let volumes = self.starting_at(namespace, claim).take_while(move |volume| *volume.claim.1 == *claim);
        volumes.filter(|volume| volume.phase != Phase::Released)
    }

    /// Those that are bound, reserved or released there.
    pub fn in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a StoredVolume> {
        self.starting_at(namespace, "")
    }

    /// The namespace's volumes, in the order of their claims' names.
    fn starting_at<'a>(
        &'a self,
        namespace: &'a str,
        claim: &str,
    ) -> impl Iterator<Item = &'a StoredVolume> + use<'a> {
        let entries = self.by_claim.range(((namespace.into(), claim.into()), Name::default())..);
        entries.map(|(_, name)| &*self.volumes[name]).take_while(move |volume| *volume.claim.0 == *namespace)
    }
}

/// `b-c` and `c`, for `a-b-c`.
fn endings_of(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('-').map(|(dash, _)| &name[dash + 1..])
}

impl<'a> FromIterator<&'a PersistentVolume> for VolumeFiles {
    fn from_iter<I: IntoIterator<Item = &'a PersistentVolume>>(volumes: I) -> Self {
        let mut files = Self::default();
        for volume in volumes {
            files.insert(volume);
        }
        files
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// `claim` is `NAMESPACE/NAME`, or empty.
    fn local(path: &str, claim: &str, phase: &str) -> PersistentVolume {
        let reference =
            claim.split_once('/').map(|(namespace, name)| json!({"namespace": namespace, "name": name}));
        let spec = json!({"local": {"path": path}, "claimRef": reference});
        from_value(json!({"metadata": {"name": format!("{claim} {path}")}, "spec": spec, "status": {"phase": phase}})).unwrap()
    }

    fn verdict(source: &Value, volumes: &[PersistentVolume]) -> Option<SharedFiles> {
        let mut volume = source.clone();
        volume["name"] = "v".into();
        let pod = from_value(json!({"volumes": [volume]})).unwrap();
        volumes.iter().collect::<VolumeFiles>().shared_files_of(&pod, "shop", &DriverPolicies::default())
    }

    #[test]
    fn an_fs_group_is_a_risk_on_files_that_another_volume_has_or_that_a_claim_may_bind() {
        let (known, possible) =
            (Some(SharedFiles::Known("v".into())), Some(SharedFiles::Possible("v".into())));
        let (own, theirs) =
            (local("/x/share", "shop/data", "Bound"), local("/x/share", "blog/data", "Bound"));
        let (free, disk) = (local("/x/share", "", "Available"), local("/disk", "shop/data", "Bound"));
        let claim = json!({"persistentVolumeClaim": {"claimName": "data"}});
        for (volumes, expected) in [
            (vec![own.clone(), theirs.clone()], &known),
            (vec![own.clone(), local("/x", "blog/data", "Released")], &known),
            (vec![own.clone(), local("/x/share/sub", "", "Available")], &known),
            (vec![local("/x/share", "shop/data", "Available"), theirs.clone()], &known),
            (vec![own.clone(), local("/x/share2", "blog/data", "Bound")], &None),
            (vec![own.clone(), local("/x/share", "shop/other", "Bound")], &None),
            (vec![free.clone(), theirs.clone()], &possible),
            (vec![free.clone(), theirs.clone(), disk], &None),
            (vec![free], &None),
            (vec![local("/x/share", "shop/data", "Released"), theirs.clone()], &None),
            (vec![local("/x/share", "wiki/data", "Available"), theirs.clone()], &None),
        ] {
            assert_eq!(verdict(&claim, &volumes), *expected, "{volumes:?}");
        }
        for (name, phase, expected) in [
            ("shop/app-v", "Available", &possible),
            ("shop/my-app-v", "Bound", &possible),
            ("shop/app-w", "Bound", &None),
        ] {
            let volumes = [local("/x/share", name, phase), theirs.clone()];
            assert_eq!(verdict(&json!({"ephemeral": {}}), &volumes), *expected, "{name}");
            assert_eq!(verdict(&claim, &volumes), None);
        }
        let read_only = json!({"persistentVolumeClaim": {"claimName": "data", "readOnly": true}});
        assert_eq!(verdict(&read_only, &[own, theirs]), None);
    }

    #[test]
    fn a_volume_that_changes_or_goes_leaves_nothing_behind() {
        let (own, mut theirs) = (local("/x", "shop/data", "Bound"), local("/x", "blog/data", "Bound"));
        let mut files: VolumeFiles = [&own, &theirs].into_iter().collect();
        assert_eq!(files.other_tenant_of(&(&own).into()), Some("blog"));
        theirs.spec = local("/y", "wiki/data", "Bound").spec;
        files.insert(&theirs);
        assert_eq!(files.other_tenant_of(&(&own).into()), None);
        files.remove("blog/data /x");
        assert_eq!([files.volumes.len(), files.by_address.len(), files.by_claim.len()], [1; 3]);
    }
}
