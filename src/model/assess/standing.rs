//! Who is protected now. The answer comes from pods, nodes, volumes and webhooks, and never from a label alone.
//!
//! Each namespace is first inspected by itself. Its standing then depends on its neighbours' inspections too.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::{
    Finding, Severity, audit,
    checks::CHECKS,
    obstacles,
    pods::{TenantView, running_pod},
    sharing,
};
use crate::model::{
    cluster::{Contents, Read, Snapshot, WorkloadKind},
    text::{first_few, joined},
    values::{IdRange, Name, Namespace, PodMode, name_of},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Standing {
    Protected,
    /// Its mode should keep it apart, and does not hold.
    Unprotected,
    /// Another namespace can reach its files.
    Exposed,
    Unknown,
    /// Its mode keeps nobody apart.
    NotMoved,
    /// The webhooks leave it alone.
    Exempt,
}

impl Standing {
    pub fn is_bad(self) -> bool {
        matches!(self, Self::Unprotected | Self::Exposed | Self::Unknown)
    }
}

/// What a namespace's own contents show. It is empty unless its mode should keep it apart.
#[derive(Debug, Clone, Default)]
pub struct Inspection {
    /// One for each running pod that does not meet the mode.
    pub pods: Vec<Finding>,
    /// The mode, with each thing that it will refuse once that starts.
    pub obstacles: Vec<(PodMode, Finding)>,
    findings: Vec<Finding>,
}

/// Its mode, if that keeps tenants apart.
pub fn protecting_mode(cluster: &Snapshot, namespace: &Namespace) -> Option<PodMode> {
    cluster.mode_of(namespace).ok()?.ok().filter(|mode| mode.keeps_tenants_apart())
}

pub fn inspect(cluster: &Snapshot, namespace: &Namespace, contents: &Read<Contents>) -> Inspection {
    try_to_inspect(cluster, namespace, contents)
        .unwrap_or_else(|finding| Inspection { findings: vec![finding], ..Inspection::default() })
}

fn try_to_inspect(
    cluster: &Snapshot,
    namespace: &Namespace,
    contents: &Read<Contents>,
) -> Result<Inspection, Finding> {
    let (contents, mut inspection) = (contents.as_ref()?, Inspection::default());
    let Some(mode) = protecting_mode(cluster, namespace) else { return Ok(inspection) };
    let served = cluster.as_served(namespace);
    let view = TenantView::new(cluster, &served, contents, cluster.volumes.as_ref()?)?;
    let mut exceptions = BTreeSet::new();
    for pod in contents.running_pods() {
        let running = running_pod(cluster, pod);
        inspection
            .pods
            .extend(view.violation_of(pod, &running, mode).map(|cause| Finding::refused(pod.name(), &cause)));
        exceptions.extend(view.tenant.exceptions_in(&running, mode));
    }
    inspection.findings.extend(exceptions.into_iter().map(|(id, message)| Finding::warning(id, message)));
    inspection.findings.extend(sharing::exceptions(view.volumes, &namespace.name, mode));
    if mode.gives_own_uid() && !cluster.config.pods.strict_groups {
        let message = "pods.strictGroups is false, so an image can add any group";
        inspection.findings.push(Finding::warning("loose-groups", message));
    }
    let templates = contents.tops().filter(|top| top.kind != WorkloadKind::Pod && !top.is_old_revision());
    let refused = templates
        .flat_map(|top| obstacles::of_workload(&view, top, mode))
        .chain(obstacles::of_claims(&view, mode));
    // These two are only reasons not to choose a mode.
    let refused = refused.filter(|finding| !["read-write-many", "root-image"].contains(&finding.id));
    inspection.obstacles = refused.map(|finding| (mode, finding)).collect();
    Ok(inspection)
}

#[derive(Debug)]
pub struct TenantStanding {
    pub mode: &'static str,
    pub standing: Standing,
    pub exposed_to: Vec<Name>,
    /// A fault is a cause of its standing, and a warning is an exception.
    pub findings: Vec<Finding>,
}

/// The findings of the checks, and the inspections of the namespaces that were asked for and of their neighbours.
pub struct Standings<'a> {
    cluster: &'a Snapshot,
    inspections: &'a BTreeMap<&'a str, Inspection>,
    findings: Vec<Finding>,
    /// The positions in `findings`, for each namespace that they name.
    by_namespace: HashMap<Name, Vec<usize>>,
    /// What could not be read, which leaves nobody known to be protected.
    unread: Vec<Finding>,
}

impl<'a> Standings<'a> {
    pub fn new(cluster: &'a Snapshot, inspections: &'a BTreeMap<&'a str, Inspection>) -> Self {
        let (mut findings, mut unread) = (Vec::new(), Vec::new());
        if !cluster.lacks_nsalloc() {
            let installation = &cluster.installation;
            let parts = [installation.is_present.as_ref().err(), cluster.ledger.as_ref().err()];
            unread.extend(parts.into_iter().flatten().take(1).map(Finding::from));
            unread.extend(installation.default_mode().err().map(Finding::from));
        }
        for (_, check) in CHECKS {
            match check(cluster) {
                Ok(outcome) => findings.extend(outcome.findings),
                Err(cause) => unread.push(cause.into()),
            }
        }
        let mut by_namespace = HashMap::<Name, Vec<usize>>::new();
        for (position, finding) in findings.iter().enumerate() {
            finding
                .namespaces
                .iter()
                .for_each(|name| by_namespace.entry(name.clone()).or_default().push(position));
        }
        Self { cluster, inspections, findings, by_namespace, unread }
    }

    fn findings_of(&self, name: &str) -> impl Iterator<Item = &Finding> + use<'_> {
        let of_checks =
            self.by_namespace.get(name).into_iter().flatten().map(|&position| &self.findings[position]);
        of_checks.chain(self.inspections.get(name).into_iter().flat_map(|inspection| &inspection.findings))
    }

    pub fn of(&self, namespace: &Namespace) -> TenantStanding {
        let (cluster, name) = (self.cluster, &namespace.name);
        let mode = cluster.mode_of(namespace);
        let is_under_mode = protecting_mode(cluster, namespace).is_some();

        let mut findings = Vec::new();
        let mut exposed_to = self.threats_to(namespace);
        if !exposed_to.is_empty() {
            let message =
                format!("{} can mount its files, and is not held to IDs of its own", first_few(&exposed_to));
            findings.push(
                Finding::fault("exposed-volume", message)
                    .remedy("put both under isolate and mend the neighbour's causes, unless only administrators run pods there"),
            );
        }
        let rivals = audit::rivals_of(cluster, name, self.findings_of(name));
        let unread = self.unread.iter().chain(self.unread_of_neighbours(name).filter(|_| is_under_mode));
        for finding in
            self.findings_of(name).chain(unread).filter(|finding| finding.severity > Severity::Note)
        {
            if !findings.contains(finding) {
                findings.push(finding.clone());
            }
        }
        findings.extend(shared_ids(cluster, namespace, &rivals));
        exposed_to.extend(rivals.into_iter().filter(|_| is_under_mode));
        exposed_to.sort_unstable();
        exposed_to.dedup();

        let standing = if !exposed_to.is_empty() {
            Standing::Exposed
        } else if findings.iter().any(|finding| finding.id == Finding::UNREAD) {
            Standing::Unknown
        } else if matches!(mode, Ok(Err(_))) || (is_under_mode && self.falls_short(name, |_| true)) {
            Standing::Unprotected
        } else if is_under_mode {
            Standing::Protected
        } else if cluster.is_exempt(namespace) == Ok(true) {
            Standing::Exempt
        } else {
            Standing::NotMoved
        };
        TenantStanding { mode: mode.as_ref().map_or("unknown", name_of), standing, exposed_to, findings }
    }

    /// A neighbour whose pods could not be read may have one that is anyone on the files.
    fn unread_of_neighbours<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'s Finding> {
        let neighbours = self.cluster.volumes.iter().flat_map(|volumes| sharing::who_reaches(volumes, name));
        neighbours.flat_map(|other| self.findings_of(other)).filter(|finding| finding.id == Finding::UNREAD)
    }

    /// Whether it has a pod that does not meet its mode, or a fault that `counts`.
    fn falls_short(&self, name: &str, counts: impl Fn(&Finding) -> bool) -> bool {
        self.inspections.get(name).is_some_and(|inspection| !inspection.pods.is_empty())
            || self.findings_of(name).any(|finding| finding.is_fault() && counts(finding))
    }

    /// The neighbours whose pods can be anyone on the files that they share with this namespace.
    fn threats_to(&self, namespace: &Namespace) -> Vec<Name> {
        let (Ok(volumes), Ok(Ok(mode))) = (&self.cluster.volumes, self.cluster.mode_of(namespace)) else {
            return Vec::new();
        };
        // A neighbour that is in conflict with a third is still held to its IDs. One that is unread leaves it unknown.
        let frees_its_pods =
            |finding: &Finding| finding.id != Finding::UNREAD && !audit::is_conflict(finding);
        let is_threat = |neighbour: &&Namespace| match self.cluster.mode_of(neighbour) {
            Err(_) => false,
            Ok(Err(_)) => mode.is_on(),
            // Under `contain`, nothing keeps files private but that nobody else mounts them.
            Ok(Ok(_)) if mode.needs_private_claims() => true,
            Ok(Ok(other)) => {
                other.is_weaker_than(mode)
                    || (mode.keeps_tenants_apart() && self.falls_short(&neighbour.name, frees_its_pods))
            }
        };
        let names = sharing::who_reaches(volumes, &namespace.name).into_iter();
        let neighbours = names.filter_map(|name| self.cluster.namespace(name).ok());
        neighbours.filter(is_threat).map(|neighbour| neighbour.name.clone()).collect()
    }
}

/// The groups that it was granted, and the namespaces that have its block on purpose.
fn shared_ids(cluster: &Snapshot, namespace: &Namespace, rivals: &BTreeSet<Name>) -> Vec<Finding> {
    let (values, holdings, mut exceptions) = (namespace.written.values(), &cluster.holdings, Vec::new());
    let is_own =
        |groups: &IdRange| values.range.and_then(|range| range.intersection(*groups)) == Some(*groups);
    let granted = joined(values.group_ranges().iter().filter(|groups| !is_own(groups)), ", ");
    if !granted.is_empty() {
        exceptions.push(Finding::warning("granted-groups", format!("it is granted the groups {granted}")));
    }
    let with_uids = values.range.iter().flat_map(|&range| holdings.with_uids(range));
    let with_level = values.level.iter().flat_map(|level| holdings.with_level(level));
    let partners: BTreeSet<&Name> = with_uids
        .chain(with_level)
        .filter(|&other| *other != namespace.name && !rivals.contains(other))
        .collect();
    if !partners.is_empty() {
        let message = format!("it shares its block with {}", first_few(&Vec::from_iter(partners)));
        exceptions.push(Finding::warning("shared-block", message));
    }
    exceptions
}
