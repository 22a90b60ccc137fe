//! Judges each tenant's claims, pods and templates as they come, and then says where it stands.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Node;

use super::{Breach, Coverage, Misfit, Standing, Storage, TenantReport, neighbours};
use crate::model::{
    allocation::holdings::Holdings,
    config::Config,
    pods::{Claim, NoValues, NotPrivate, Pod, PodException, RunningPod, Submission, Tenant, suits},
    storage::adoption::Workload,
    text::{first_few, quoted},
    values::{
        namespace::{Name, Namespace},
        pod_mode::{ModeLabel, PodMode, name_of},
    },
};

/// More images run under the first.
const DESTINATIONS: [PodMode; 2] = [PodMode::Contain, PodMode::Isolate];
const FOR_MANY_NODES: &str =
    "a claim is ReadWriteMany, which is often NFS, and a user namespace cannot mount that";

const RUNS_AS_ROOT: &str = "its image runs as root, and may need to; if it works under any UID, `nsalloc adopt` moves it all the same";

pub struct Subject<'a> {
    pub namespace: &'a Namespace,
    pub coverage: Coverage,
}

/// What has been seen of one namespace.
struct Dossier<'a> {
    namespace: &'a Namespace,
    coverage: Coverage,
    mode: ModeLabel,
    volume_groups: Vec<i64>,
    claim_faults: BTreeMap<String, NotPrivate>,
    breaches: Vec<Breach>,
    misfits: Vec<Misfit>,
    exceptions: BTreeSet<PodException>,
}

impl Dossier<'_> {
    /// Its mode, if that keeps tenants apart.
    fn promise(&self) -> Option<PodMode> {
        self.mode.clone().ok().filter(|mode| mode.keeps_tenants_apart())
    }

    /// The modes that its next pods are tried under.
    fn modes_to_try(&self) -> Vec<PodMode> {
        match self.promise() {
            _ if self.coverage == Coverage::Exempt => Vec::new(),
            Some(mode) => vec![mode],
            None => DESTINATIONS.into(),
        }
    }

    /// Why its mode does not hold, whatever its pods are.
    fn gap(&self, config: &Config) -> Option<String> {
        if let Err(no_such_mode) = &self.mode {
            return Some(no_such_mode.to_string());
        }
        self.promise()?;
        match self.coverage {
            Coverage::Covered => Tenant::new(self.namespace, config).err().map(|cause| cause.to_string()),
            Coverage::Exempt => Some("it is exempt from the webhooks, so nothing checks its new pods".into()),
            Coverage::NoWebhook => Some("no webhook checks its new pods; run `nsalloc doctor`".into()),
        }
    }

    fn try_pod(&mut self, object: &str, pod: &Pod, config: &Config) {
        for mode in self.modes_to_try() {
            let cause = match Tenant::new(self.namespace, config) {
                Err(NoValues) => Some(NoValues.to_string()),
                Ok(_)
                    if mode.needs_private_claims()
                        && pod.spec.makes_claim_for_many_nodes()
                        && self.promise().is_none() =>
                {
                    Some(FOR_MANY_NODES.into())
                }
                Ok(tenant) => {
                    tenant.judge(Submission::draft(pod.clone()), mode).faults.first().map(ToString::to_string)
                }
            };
            self.misfits.extend(cause.map(|cause| Misfit { mode, object: object.into(), cause }));
        }
    }

    fn try_running(&mut self, running: &RunningPod, config: &Config) {
        let (object, earlier) = (format!("Pod/{}", running.name), self.misfits.len());
        self.try_pod(&object, &running.pod, config);
        let is_refused = self.misfits[earlier..].iter().any(|misfit| misfit.mode == PodMode::Isolate);
        let is_root = running.real_ids.values().any(|ids| ids.uid == 0);
        if is_root && !is_refused && self.modes_to_try().contains(&PodMode::Isolate) {
            self.misfits.push(Misfit { mode: PodMode::Isolate, object, cause: RUNS_AS_ROOT.into() });
        }
    }
}

pub struct Census<'a> {
    config: &'a Config,
    storage: &'a Storage,
    dossiers: BTreeMap<&'a str, Dossier<'a>>,
    /// Each with the modes for which it lacks a feature.
    nodes: BTreeMap<String, Vec<PodMode>>,
}

impl<'a> Census<'a> {
    pub fn new(
        subjects: impl Iterator<Item = Subject<'a>>,
        default_mode: PodMode,
        config: &'a Config,
        storage: &'a Storage,
    ) -> Self {
        let dossier = |Subject { namespace, coverage }: Subject<'a>| Dossier {
            namespace,
            coverage,
            mode: namespace.mode(if coverage == Coverage::Exempt { PodMode::Off } else { default_mode }),
            volume_groups: storage.groups_of(&namespace.name),
            claim_faults: BTreeMap::new(),
            breaches: Vec::new(),
            misfits: Vec::new(),
            exceptions: BTreeSet::new(),
        };
        Self {
            config,
            storage,
            nodes: BTreeMap::new(),
            dossiers: subjects.map(|subject| (&*subject.namespace.name, dossier(subject))).collect(),
        }
    }

    /// Before the pods.
    pub fn add_node(&mut self, node: &Node) {
        let lacking = DESTINATIONS.into_iter().filter(|&mode| !suits(node, mode, &self.config.pods));
        self.nodes.insert(node.metadata.name.clone().unwrap_or_default(), lacking.collect());
    }

    /// Before the pods that may name it.
    pub fn add_claim(&mut self, namespace: &str, claim: &Claim) {
        let Some(dossier) = self.dossiers.get_mut(namespace) else { return };
        let fault = self.storage.fault_of(claim, &self.config.pods);
        let is_advised_against = claim.is_for_many_nodes() && dossier.promise().is_none();
        let cause = if is_advised_against {
            Some(FOR_MANY_NODES.into())
        } else {
            fault.as_ref().map(|fault| format!("it {fault}"))
        };
        if let Some(cause) = cause.filter(|_| dossier.modes_to_try().contains(&PodMode::Contain)) {
            let object = format!("PersistentVolumeClaim/{}", claim.name());
            dossier.misfits.push(Misfit { mode: PodMode::Contain, object, cause });
        }
        dossier.claim_faults.extend(fault.map(|fault| (claim.name().into(), fault)));
    }

    pub fn add_pod(&mut self, running: &RunningPod) {
        let Some(dossier) = self.dossiers.get_mut(running.namespace.as_str()) else { return };
        let Some(mode) = dossier.promise() else {
            return dossier.try_running(running, self.config);
        };
        let Ok(tenant) = Tenant::new(dossier.namespace, self.config) else { return };
        let shared_files = self.storage.shared_files_of(&running.pod.spec, &running.namespace);
        // An old kubelet may run such a pod all the same, without what its spec asks for.
        let unfit_node = running
            .node
            .as_ref()
            .filter(|&node| self.nodes.get(node).is_some_and(|modes| modes.contains(&mode)));
        let cause =
            tenant.breach(running, mode, shared_files.as_ref(), &dossier.volume_groups).or_else(|| {
                let claims = running.pod.spec.claims_to_check(&running.name, mode);
                claims.iter().find_map(|name| Some(dossier.claim_faults.get(name)?.of_claim(name)))
            });
        let cause =
            cause.or(unfit_node.map(|node| format!("its node {} lacks what {mode} needs", quoted(node))));
        dossier.breaches.extend(cause.map(|cause| Breach { name: running.name.clone(), cause }));
        dossier.exceptions.extend(tenant.exceptions_in(running, mode));
    }

    pub fn add_template(&mut self, workload: &Workload) {
        if let Some(dossier) = self.dossiers.get_mut(workload.namespace()) {
            dossier.try_pod(&workload.to_string(), &workload.next_pod(None), self.config);
        }
    }

    /// `unread` tells what could not be read, which leaves nobody known to be protected.
    pub fn finish(
        mut self,
        is_wanted: impl Fn(&str) -> bool,
        holdings: &Holdings,
        unread: &[String],
    ) -> Vec<TenantReport> {
        let mut rivals = neighbours::rivals(holdings, &self.config.geometry);
        let mut reports = Vec::new();
        for (&name, dossier) in self.dossiers.iter().filter(|(name, _)| is_wanted(name)) {
            let rivals = rivals.remove(name).unwrap_or_default();
            let mut report = TenantReport {
                name: dossier.namespace.name.clone(),
                mode: name_of(&dossier.mode),
                exceptions: self.exceptions_of(dossier, holdings, &rivals),
                ..TenantReport::default()
            };
            self.note_exposure(dossier, rivals, &mut report);
            let gap = dossier.gap(self.config);
            report.standing = if !report.exposed_to.is_empty() {
                Standing::Exposed
            } else if !unread.is_empty() {
                Standing::Unknown
            } else if gap.is_some() || !dossier.breaches.is_empty() {
                Standing::Unprotected
            } else if dossier.promise().is_some() {
                Standing::Protected
            } else if dossier.coverage == Coverage::Exempt {
                Standing::Exempt
            } else {
                Standing::NotMoved
            };
            report.causes.extend(gap.into_iter().chain(unread.iter().cloned()));
            if dossier.promise().is_none() && unread.is_empty() {
                self.advise(dossier, &mut report);
            }
            reports.push(report);
        }
        for report in &mut reports {
            let Some(dossier) = self.dossiers.remove(&*report.name) else { continue };
            report.pods = dossier.breaches;
            report.obstacles.extend(dossier.misfits);
        }
        reports
    }

    fn exceptions_of(
        &self,
        dossier: &Dossier<'_>,
        holdings: &Holdings,
        rivals: &BTreeSet<Name>,
    ) -> Vec<String> {
        let mut exceptions = neighbours::exceptions_of(dossier.namespace, holdings, rivals);
        exceptions.extend(dossier.exceptions.iter().map(ToString::to_string));
        let Some(mode) = dossier.promise() else { return exceptions };
        exceptions.extend(self.storage.exceptions_of(&dossier.namespace.name, mode.needs_private_claims()));
        if mode.gives_own_uid() && !self.config.pods.strict_groups {
            exceptions.push("pods.strictGroups is false, so an image can add any group".into());
        }
        exceptions
    }

    /// Whether a neighbour's pods can be anyone on the files that it shares with `dossier`.
    fn threatens(&self, neighbour: &Dossier<'_>, dossier: &Dossier<'_>) -> bool {
        let Ok(mode) = dossier.mode else { return false };
        let Ok(other) = neighbour.mode else { return mode.is_on() };
        let falls_short = neighbour.gap(self.config).is_some() || !neighbour.breaches.is_empty();
        // Under `contain`, nothing keeps files private but that nobody else mounts them.
        other.is_weaker_than(mode)
            || mode.needs_private_claims()
            || (mode.keeps_tenants_apart() && falls_short)
    }

    fn note_exposure(&self, dossier: &Dossier<'_>, rivals: BTreeSet<Name>, report: &mut TenantReport) {
        let neighbours = self
            .storage
            .neighbours_of(&dossier.namespace.name)
            .into_iter()
            .filter_map(|name| self.dossiers.get(name));
        let threats = neighbours.filter(|neighbour| self.threatens(neighbour, dossier));
        let mut names: Vec<Name> = threats.map(|neighbour| neighbour.namespace.name.clone()).collect();
        if !names.is_empty() {
            let cause = "can mount its files, and is not held to IDs of its own; put both under isolate, unless only administrators run pods there";
            report.causes.push(format!("{} {cause}", first_few(&names)));
        }
        if dossier.promise().is_some() && !rivals.is_empty() {
            let rivals = Vec::from_iter(rivals);
            report.causes.push(format!(
                "{} has values of its own, or of its files; run `nsalloc audit`",
                first_few(&rivals)
            ));
            names.extend(rivals);
            names.sort();
            names.dedup();
        }
        report.exposed_to = names;
    }

    fn advise(&self, dossier: &Dossier<'_>, report: &mut TenantReport) {
        let (name, mut modes) = (&dossier.namespace.name, dossier.modes_to_try());
        if let Some(neighbour) = self.storage.neighbours_of(name).first().filter(|_| !modes.is_empty()) {
            let (object, cause) =
                (format!("Namespace/{neighbour}"), "it has a volume with the same files".into());
            report.obstacles.push(Misfit { mode: PodMode::Contain, object, cause });
        }
        for &mode in &modes {
            if !self.nodes.is_empty() && self.nodes.values().all(|lacking| lacking.contains(&mode)) {
                let cause = "none has what it needs; run `nsalloc doctor`".into();
                report.obstacles.push(Misfit { mode, object: "the nodes".into(), cause });
            }
        }
        modes.retain(|&mode| {
            dossier.misfits.iter().chain(&report.obstacles).all(|misfit| misfit.mode != mode)
        });
        // Its files have the tenant's UID already, which a user namespace could not read.
        if dossier.mode.as_ref().is_ok_and(|mode| mode.gives_own_uid()) {
            modes.reverse();
        }
        report.command = modes.first().map(|mode| format!("nsalloc adopt {name} --mode {mode}"));
        report.fits = modes;
    }
}
