//! Hands each object to its namespace's dossier, and then says where each namespace stands among the others.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Node;

use super::{
    Coverage, Standing, Storage, TenantReport,
    dossier::{DESTINATIONS, Dossier},
    shared_ids,
};
use crate::model::{
    allocation::holdings::Holdings,
    config::Config,
    pods::{Claim, RunningPod, suits},
    storage::adoption::Workload,
    text::first_few,
    values::{
        namespace::{Name, Namespace},
        pod_mode::{PodMode, name_of},
    },
};

const MOUNTS_ITS_FILES: &str = "can mount its files, and is not held to IDs of its own; \
                                put both under isolate, unless only administrators run pods there";
const HAS_ITS_IDS: &str = "has its values, or the IDs of its files; run `nsalloc audit`";

/// It must be given the nodes first, and claims before pods.
pub struct Census<'a> {
    config: &'a Config,
    storage: &'a Storage,
    dossiers: BTreeMap<&'a str, Dossier<'a>>,
    /// By node, the modes for which it lacks a feature.
    unsuited_modes: BTreeMap<String, Vec<PodMode>>,
}

impl<'a> Census<'a> {
    pub fn new(
        namespaces: impl Iterator<Item = (&'a Namespace, Coverage)>,
        default_mode: PodMode,
        config: &'a Config,
        storage: &'a Storage,
    ) -> Self {
        let dossiers = namespaces.map(|(namespace, coverage)| {
            (&*namespace.name, Dossier::new(namespace, coverage, default_mode, config, storage))
        });
        Self { config, storage, dossiers: dossiers.collect(), unsuited_modes: BTreeMap::new() }
    }

    pub fn add_node(&mut self, node: &Node) {
        let modes = DESTINATIONS.into_iter().filter(|&mode| !suits(node, mode, &self.config.pods));
        self.unsuited_modes.insert(node.metadata.name.clone().unwrap_or_default(), modes.collect());
    }

    pub fn add_claim(&mut self, namespace: &str, claim: &Claim) {
        if let Some(dossier) = self.dossiers.get_mut(namespace) {
            dossier.add_claim(claim);
        }
    }

    pub fn add_template(&mut self, workload: &Workload) {
        if let Some(dossier) = self.dossiers.get_mut(workload.namespace()) {
            dossier.add_template(&workload.to_string(), &workload.next_pod(None));
        }
    }

    pub fn add_pod(&mut self, running: &RunningPod) {
        let unsuited_modes = running.node.as_ref().and_then(|node| self.unsuited_modes.get(node));
        if let Some(dossier) = self.dossiers.get_mut(running.namespace.as_str()) {
            dossier.add_pod(running, unsuited_modes.map_or(&[], Vec::as_slice));
        }
    }

    /// `unread` tells what could not be read, which leaves nobody known to be protected.
    pub fn finish(
        mut self,
        is_wanted: impl Fn(&str) -> bool,
        holdings: &Holdings,
        unread: &[String],
    ) -> Vec<TenantReport> {
        self.note_what_hinders_moves(&is_wanted);
        let mut rivals = shared_ids::rivals(holdings, &self.config.geometry);
        let wanted = self.dossiers.iter().filter(|(name, _)| is_wanted(name));
        wanted
            .map(|(&name, dossier)| {
                self.report(dossier, holdings, &rivals.remove(name).unwrap_or_default(), unread)
            })
            .collect()
    }

    /// What lies outside a namespace: its neighbours, and the nodes.
    fn note_what_hinders_moves(&mut self, is_wanted: impl Fn(&str) -> bool) {
        let nodes = &self.unsuited_modes;
        let suits_no_node =
            |mode: &PodMode| !nodes.is_empty() && nodes.values().all(|modes| modes.contains(mode));
        let impossible: Vec<PodMode> = DESTINATIONS.into_iter().filter(suits_no_node).collect();
        for (name, dossier) in &mut self.dossiers {
            if !is_wanted(name) || dossier.promise().is_some() {
                continue;
            }
            if let Some(neighbour) = self.storage.neighbours_of(name).first() {
                let cause = "it has a volume with the same files".into();
                dossier.note_misfit(PodMode::Contain, &format!("Namespace/{neighbour}"), cause);
            }
            for &mode in &impossible {
                dossier.note_misfit(mode, "the nodes", "none has what it needs; run `nsalloc doctor`".into());
            }
        }
    }

    fn report(
        &self,
        dossier: &Dossier<'_>,
        holdings: &Holdings,
        rivals: &BTreeSet<Name>,
        unread: &[String],
    ) -> TenantReport {
        let name = &dossier.namespace.name;
        let (mut exposed_to, mut causes) = (BTreeSet::new(), Vec::new());
        let with_its_ids = rivals.iter().filter(|_| dossier.promise().is_some()).cloned().collect();
        for (others, cause) in [(self.threats_to(dossier), MOUNTS_ITS_FILES), (with_its_ids, HAS_ITS_IDS)] {
            if !others.is_empty() {
                causes.push(format!("{} {cause}", first_few(&others)));
                exposed_to.extend(others);
            }
        }
        causes.extend(dossier.gap().into_iter().chain(unread.iter().cloned()));
        let is_advised = dossier.promise().is_none() && unread.is_empty();
        let fits = if is_advised { dossier.fitting_modes() } else { Vec::new() };
        TenantReport {
            name: name.clone(),
            mode: name_of(&dossier.mode),
            standing: standing(dossier, !exposed_to.is_empty(), unread.is_empty()),
            pods: dossier.breaches.clone(),
            exposed_to: exposed_to.into_iter().collect(),
            causes,
            exceptions: self.exceptions_of(dossier, holdings, rivals),
            command: fits.first().map(|mode| format!("nsalloc adopt {name} --mode {mode}")),
            fits,
            obstacles: dossier.misfits.clone(),
        }
    }

    fn threats_to(&self, dossier: &Dossier<'_>) -> Vec<Name> {
        let names = self.storage.neighbours_of(&dossier.namespace.name);
        let neighbours = names.into_iter().filter_map(|name| self.dossiers.get(name));
        neighbours
            .filter(|other| dossier.is_threatened_by(other))
            .map(|other| other.namespace.name.clone())
            .collect()
    }

    fn exceptions_of(
        &self,
        dossier: &Dossier<'_>,
        holdings: &Holdings,
        rivals: &BTreeSet<Name>,
    ) -> Vec<String> {
        let mut exceptions = shared_ids::exceptions_of(dossier.namespace, holdings, rivals);
        exceptions.extend(dossier.exceptions.iter().map(ToString::to_string));
        let Some(mode) = dossier.promise() else { return exceptions };
        exceptions.extend(self.storage.exceptions_of(&dossier.namespace.name, mode.needs_private_claims()));
        if mode.gives_own_uid() && !self.config.pods.strict_groups {
            exceptions.push("pods.strictGroups is false, so an image can add any group".into());
        }
        exceptions
    }
}

fn standing(dossier: &Dossier<'_>, is_exposed: bool, is_all_read: bool) -> Standing {
    if is_exposed {
        Standing::Exposed
    } else if !is_all_read {
        Standing::Unknown
    } else if dossier.falls_short() {
        Standing::Unprotected
    } else if dossier.promise().is_some() {
        Standing::Protected
    } else if dossier.coverage == Coverage::Exempt {
        Standing::Exempt
    } else {
        Standing::NotMoved
    }
}
