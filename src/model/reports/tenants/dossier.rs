//! What has been seen of one namespace. Each claim, pod and template is judged as it comes, and is not kept.

use std::collections::{BTreeMap, BTreeSet};

use super::{Breach, Coverage, Misfit, Storage};
use crate::model::{
    config::Config,
    pods::{Claim, NoValues, NotPrivate, Pod, PodException, RunningPod, Submission, Tenant},
    text::quoted,
    values::{
        namespace::Namespace,
        pod_mode::{ModeLabel, PodMode},
    },
};

/// More images run under the first.
pub const DESTINATIONS: [PodMode; 2] = [PodMode::Contain, PodMode::Isolate];
const FOR_MANY_NODES: &str =
    "a claim is ReadWriteMany, which is often NFS, and a user namespace cannot mount that";
const RUNS_AS_ROOT: &str = "its image runs as root, and may need to; \
                            if it works under any UID, `nsalloc adopt` moves it all the same";

pub struct Dossier<'a> {
    pub namespace: &'a Namespace,
    pub coverage: Coverage,
    pub mode: ModeLabel,
    pub breaches: Vec<Breach>,
    pub misfits: Vec<Misfit>,
    pub exceptions: BTreeSet<PodException>,
    config: &'a Config,
    storage: &'a Storage,
    volume_groups: Vec<i64>,
    claim_faults: BTreeMap<String, NotPrivate>,
}

impl<'a> Dossier<'a> {
    pub fn new(
        namespace: &'a Namespace,
        coverage: Coverage,
        default_mode: PodMode,
        config: &'a Config,
        storage: &'a Storage,
    ) -> Self {
        Self {
            namespace,
            coverage,
            mode: namespace.mode(if coverage == Coverage::Exempt { PodMode::Off } else { default_mode }),
            breaches: Vec::new(),
            misfits: Vec::new(),
            exceptions: BTreeSet::new(),
            config,
            storage,
            volume_groups: storage.groups_of(&namespace.name),
            claim_faults: BTreeMap::new(),
        }
    }

    /// Its mode, if that keeps tenants apart.
    pub fn promise(&self) -> Option<PodMode> {
        self.mode.clone().ok().filter(|mode| mode.keeps_tenants_apart())
    }

    /// The modes that its next pods are tried under.
    pub fn modes_to_try(&self) -> Vec<PodMode> {
        if self.coverage == Coverage::Exempt {
            return Vec::new();
        }
        self.promise().map_or(DESTINATIONS.into(), |mode| vec![mode])
    }

    /// Why its mode does not hold, whatever its pods are.
    pub fn gap(&self) -> Option<String> {
        if let Err(no_such_mode) = &self.mode {
            return Some(no_such_mode.to_string());
        }
        self.promise()?;
        match self.coverage {
            Coverage::Covered => self.tenant().err().map(|cause| cause.to_string()),
            Coverage::Exempt => Some("it is exempt from the webhooks, so nothing checks its new pods".into()),
            Coverage::NoWebhook => Some("no webhook checks its new pods; run `nsalloc doctor`".into()),
        }
    }

    pub fn falls_short(&self) -> bool {
        self.gap().is_some() || !self.breaches.is_empty()
    }

    /// Before the pods that may name it.
    pub fn add_claim(&mut self, claim: &Claim) {
        let fault = self.storage.fault_of(claim, &self.config.pods);
        let object = format!("PersistentVolumeClaim/{}", claim.name());
        if claim.is_for_many_nodes() && self.promise().is_none() {
            self.note_misfit(PodMode::Contain, &object, FOR_MANY_NODES.into());
        } else if let Some(fault) = &fault {
            self.note_misfit(PodMode::Contain, &object, format!("it {fault}"));
        }
        self.claim_faults.extend(fault.map(|fault| (claim.name().into(), fault)));
    }

    pub fn add_template(&mut self, object: &str, pod: &Pod) {
        for mode in self.modes_to_try() {
            if let Some(cause) = self.why_unfit(pod, mode) {
                self.note_misfit(mode, object, cause);
            }
        }
    }

    /// Its node lacks a feature for each of `unsuited_modes`.
    pub fn add_pod(&mut self, running: &RunningPod, unsuited_modes: &[PodMode]) {
        let Some(mode) = self.promise() else { return self.try_pod(running) };
        let Ok(tenant) = self.tenant() else { return };
        if let Some(cause) = self.breach(&tenant, running, mode, unsuited_modes) {
            self.breaches.push(Breach { name: running.name.clone(), cause });
        }
        self.exceptions.extend(tenant.exceptions_in(running, mode));
    }

    fn tenant(&self) -> Result<Tenant<'a>, NoValues> {
        Tenant::new(self.namespace, self.config)
    }

    fn breach(
        &self,
        tenant: &Tenant<'_>,
        running: &RunningPod,
        mode: PodMode,
        unsuited_modes: &[PodMode],
    ) -> Option<String> {
        let shared_files = self.storage.shared_files_of(&running.pod.spec, &running.namespace);
        if let Some(cause) = tenant.breach(running, mode, shared_files.as_ref(), &self.volume_groups) {
            return Some(cause);
        }
        // An old kubelet may run such a pod all the same, without what its spec asks for.
        if let Some(node) = running.node.as_ref().filter(|_| unsuited_modes.contains(&mode)) {
            return Some(format!("its node {} lacks what {mode} needs", quoted(node)));
        }
        let claims = running.pod.spec.claims_to_check(&running.name, mode);
        claims.iter().find_map(|name| Some(self.claim_faults.get(name)?.of_claim(name)))
    }

    /// Of a tenant that is not moved yet.
    fn try_pod(&mut self, running: &RunningPod) {
        let is_root = running.real_ids.values().any(|ids| ids.uid == 0);
        for mode in self.modes_to_try() {
            let doubt = (is_root && mode.gives_own_uid()).then(|| RUNS_AS_ROOT.into());
            if let Some(cause) = self.why_unfit(&running.pod, mode).or(doubt) {
                self.note_misfit(mode, &format!("Pod/{}", running.name), cause);
            }
        }
    }

    fn why_unfit(&self, pod: &Pod, mode: PodMode) -> Option<String> {
        // Admission only warns of this, so it counts only for the advice.
        if mode.needs_private_claims() && self.promise().is_none() && pod.spec.makes_claim_for_many_nodes() {
            return Some(FOR_MANY_NODES.into());
        }
        match self.tenant() {
            Ok(tenant) => {
                tenant.judge(Submission::draft(pod.clone()), mode).faults.first().map(ToString::to_string)
            }
            Err(no_values) => Some(no_values.to_string()),
        }
    }

    /// Unless that mode is not in question for it.
    pub fn note_misfit(&mut self, mode: PodMode, object: &str, cause: String) {
        if self.modes_to_try().contains(&mode) {
            self.misfits.push(Misfit { mode, object: object.into(), cause });
        }
    }

    /// The modes that nothing is in the way of, the better one first.
    pub fn fitting_modes(&self) -> Vec<PodMode> {
        let mut modes = self.modes_to_try();
        modes.retain(|&mode| self.misfits.iter().all(|misfit| misfit.mode != mode));
        // Its files have the tenant's UID already, which a user namespace could not read.
        if self.mode.as_ref().is_ok_and(|mode| mode.gives_own_uid()) {
            modes.reverse();
        }
        modes
    }

    /// Whether `neighbour`'s pods can be anyone on the files that the two share.
    pub fn is_threatened_by(&self, neighbour: &Self) -> bool {
        let Ok(mode) = self.mode else { return false };
        let Ok(other) = neighbour.mode else { return mode.is_on() };
        // Under `contain`, nothing keeps files private but that nobody else mounts them.
        other.is_weaker_than(mode)
            || mode.needs_private_claims()
            || (mode.keeps_tenants_apart() && neighbour.falls_short())
    }
}
