//! Who is protected now. The answer comes from pods, nodes, volumes and webhooks, and never from a label alone.
//!
//! Each namespace is first inspected by itself. Its standing then depends on its neighbours' inspections too.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::{
    Finding, Severity, audit,
    checks::CHECKS,
    guards, obstacles,
    pods::{TenantView, running_pod},
    reach::{self, Reach},
    sharing,
};
use crate::model::{
    allocation::VolumeIndex,
    cluster::{Contents, Read, Snapshot, WorkloadKind},
    storage::Sharing,
    text::{first_few, joined, quoted},
    values::{IdRange, Name, Namespace, PodMode, name_of},
    volumes::Volume,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Standing {
    Protected,
    /// An isolated tenant with other IDs reaches its files, so only their modes protect them.
    Shared,
    /// Its mode should keep it apart, and does not hold.
    Unprotected,
    /// Another namespace can reach its files, and be anyone there.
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

    /// For `--strict`: the namespace is protected, or somebody has decided that it need not be, or it runs nothing.
    pub fn is_settled(self, namespace: &Namespace, inspection: &Inspection) -> bool {
        matches!(self, Self::Protected | Self::Exempt)
            || namespace.pods == Some(Ok(PodMode::Off))
            || inspection.is_empty
    }
}

/// What a namespace's own contents show. It has findings only if its mode should keep it apart.
#[derive(Debug, Clone, Default)]
pub struct Inspection {
    /// One for each running pod that does not meet the mode.
    pub pods: Vec<Finding>,
    /// The mode, with each thing that it will refuse once that starts.
    pub obstacles: Vec<(PodMode, Finding)>,
    /// It has no workload and no pod.
    is_empty: bool,
    findings: Vec<Finding>,
    /// From `reach::mounts_in`.
    mounts: Vec<Volume>,
}

/// Its mode, if that keeps tenants apart.
pub fn protecting_mode(cluster: &Snapshot, namespace: &Namespace) -> Option<PodMode> {
    cluster.mode_of(namespace).ok()?.ok().filter(|mode| mode.keeps_tenants_apart())
}

pub fn inspect(cluster: &Snapshot, namespace: &Namespace, contents: &Read<Contents>) -> Inspection {
    let mut inspection = Inspection::default();
    if let Err(finding) = try_to_inspect(cluster, namespace, contents, &mut inspection) {
        inspection.findings.push(finding);
    }
    inspection
}

fn try_to_inspect(
    cluster: &Snapshot,
    namespace: &Namespace,
    contents: &Read<Contents>,
    inspection: &mut Inspection,
) -> Result<(), Finding> {
    let contents = contents.as_ref()?;
    inspection.is_empty = contents.tops().next().is_none();
    inspection.mounts = reach::mounts_in(Sharing::new(&cluster.holdings, &namespace.name), contents);
    let Some(mode) = protecting_mode(cluster, namespace) else { return Ok(()) };
    let served = cluster.as_served(namespace);
    let view = TenantView::new(cluster, &served, contents, cluster.with_volumes()?)?;
    let mut exceptions = BTreeSet::new();
    for pod in contents.running_pods() {
        let running = running_pod(cluster, pod);
        inspection
            .pods
            .extend(view.violation_of(pod, &running, mode).map(|cause| Finding::refused(pod.name(), &cause)));
        exceptions.extend(view.tenant.exceptions_in(&running, mode));
    }
    inspection.findings.extend(exceptions.into_iter().map(|(id, message)| Finding::warning(id, message)));
    inspection.findings.extend(sharing::exceptions(view.sharing, mode));
    if guards::guards_volumes(cluster) == Ok(false) {
        let message = "holdVolumes is false, so nothing keeps a volume that it has used from being set free";
        inspection.findings.push(Finding::warning("unguarded-volumes", message));
    }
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
    Ok(())
}

#[derive(Debug)]
pub struct TenantStanding {
    pub mode: &'static str,
    pub standing: Standing,
    pub exposed_to: Vec<Name>,
    /// The isolated tenants that reach its files, each with the first volume on which it does.
    pub shared_with: BTreeMap<Name, Name>,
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
    /// Those of all the inspections.
    mounts: VolumeIndex,
    /// Why the pods of some namespace were not read.
    unread_pods: Option<&'a Finding>,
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
        let mut mounts = VolumeIndex::default();
        mounts.extend(inspections.values().flat_map(|inspection| inspection.mounts.clone()));
        let mut of_inspections = inspections.values().flat_map(|inspection| &inspection.findings);
        let unread_pods = of_inspections.find(|finding| finding.id == Finding::UNREAD);
        Self { cluster, inspections, findings, by_namespace, unread, mounts, unread_pods }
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

        let sharing = Sharing::new(&cluster.holdings, name);
        let (mut exposed_to, mut shared_with) = (BTreeSet::new(), BTreeMap::new());
        for Reach { own, other } in reach::of(sharing, &self.mounts) {
            let Ok(neighbour) = cluster.namespace(&other.namespace) else { continue };
            if self.is_threat(neighbour, namespace) {
                exposed_to.insert(neighbour.name.clone());
            } else if is_under_mode && !own.is_common_folder_with(other) {
                shared_with.entry(neighbour.name.clone()).or_insert_with(|| own.name.clone());
            }
        }
        let free = if is_under_mode { reach::free_volumes(sharing) } else { BTreeSet::new() };
        let mut findings = causes_on_volumes(&exposed_to, &free, &shared_with);
        let rivals = audit::rivals_of(cluster, name, self.findings_of(name));
        let unread = self.unread.iter().chain(self.unread_of_neighbours(sharing).filter(|_| is_under_mode));
        for finding in
            self.findings_of(name).chain(unread).filter(|finding| finding.severity > Severity::Note)
        {
            if !findings.contains(finding) {
                findings.push(finding.clone());
            }
        }
        findings.extend(shared_ids(cluster, namespace, &rivals));
        exposed_to.extend(rivals.into_iter().filter(|_| is_under_mode));

        let standing = if !exposed_to.is_empty() || !free.is_empty() {
            Standing::Exposed
        } else if findings.iter().any(|finding| finding.id == Finding::UNREAD) {
            Standing::Unknown
        } else if matches!(mode, Ok(Err(_))) || (is_under_mode && self.falls_short(name, |_| true)) {
            Standing::Unprotected
        } else if !shared_with.is_empty() {
            Standing::Shared
        } else if is_under_mode {
            Standing::Protected
        } else if cluster.is_exempt(namespace) == Ok(true) {
            Standing::Exempt
        } else {
            Standing::NotMoved
        };
        let (mode, exposed_to) = (mode.as_ref().map_or("unknown", name_of), Vec::from_iter(exposed_to));
        TenantStanding { mode, standing, exposed_to, shared_with, findings }
    }

    /// A neighbour whose pods could not be read may have one that is anyone on the files.
    fn unread_of_neighbours<'s>(&'s self, sharing: Sharing<'s>) -> impl Iterator<Item = &'s Finding> {
        let of_neighbours = reach::neighbours(sharing).into_iter().flat_map(|other| self.findings_of(other));
        let of_any = self.unread_pods.filter(|_| reach::is_open_to_inline_volumes(sharing));
        of_neighbours.filter(|finding| finding.id == Finding::UNREAD).chain(of_any)
    }

    /// Whether it has a pod that does not meet its mode, or a fault that `counts`.
    fn falls_short(&self, name: &str, counts: impl Fn(&Finding) -> bool) -> bool {
        self.inspections.get(name).is_some_and(|inspection| !inspection.pods.is_empty())
            || self.findings_of(name).any(|finding| finding.is_fault() && counts(finding))
    }

    /// Whether the pods of `neighbour` can be anyone on the files that it shares with `namespace`.
    fn is_threat(&self, neighbour: &Namespace, namespace: &Namespace) -> bool {
        let Ok(Ok(mode)) = self.cluster.mode_of(namespace) else { return false };
        // A neighbour that is in conflict with a third is still held to its IDs. One that is unread leaves it unknown.
        let frees_its_pods =
            |finding: &Finding| finding.id != Finding::UNREAD && !audit::is_conflict(finding);
        match self.cluster.mode_of(neighbour) {
            Err(_) => false,
            Ok(Err(_)) => mode.is_on(),
            // Under `contain`, nothing keeps files private but that nobody else mounts them.
            Ok(Ok(_)) if mode.needs_private_claims() => true,
            Ok(Ok(other)) => {
                other.is_weaker_than(mode)
                    || (mode.keeps_tenants_apart() && self.falls_short(&neighbour.name, frees_its_pods))
            }
        }
    }
}

fn causes_on_volumes(
    exposed_to: &BTreeSet<Name>,
    free: &BTreeSet<&str>,
    shared_with: &BTreeMap<Name, Name>,
) -> Vec<Finding> {
    let mut causes = Vec::new();
    if !exposed_to.is_empty() {
        let names = first_few(&Vec::from_iter(exposed_to));
        let message = format!("{names} can mount its files, and is not held to IDs of its own");
        let remedy = "put both under isolate and mend the neighbour's causes, unless only administrators run pods there";
        causes.push(Finding::fault("exposed-volume", message).remedy(remedy));
    }
    if !free.is_empty() {
        let names = first_few(&free.iter().map(|name| quoted(name)).collect::<Vec<_>>());
        let message =
            format!("its files are on volume {names}, which is free, or for a namespace that does not exist");
        let remedy =
            "reserve that volume for a tenant; if it was wiped, remove its annotation nsalloc.dev/uid-range";
        causes.push(Finding::fault("free-volume", message).remedy(remedy));
    }
    if !shared_with.is_empty() {
        let each = shared_with.iter().map(|(tenant, volume)| format!("{tenant} (volume {})", quoted(volume)));
        let message =
            format!("only the modes of its files keep out {}", first_few(&each.collect::<Vec<_>>()));
        let remedy = "give each tenant a folder of its own, or make this one a common folder";
        causes.push(Finding::fault("shared-volume", message).remedy(remedy));
    }
    causes
}

/// The groups that it was granted, the namespaces that have its block on purpose, and deleted tenants' files with its IDs.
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
    if let Some(holder) = holdings.get(&namespace.name) {
        let notes = audit::volumes::on_former_tenants(&holder, holdings, &cluster.config.geometry);
        exceptions.extend(notes.map(|note| Finding { severity: Severity::Warning, ..note }));
    }
    exceptions
}
