//! Checks of what nsalloc needs of the cluster around it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Node;

use super::{CheckStatus, Diagnosis};
use crate::model::{
    allocation::{holdings::Holdings, ledger::Ledger},
    config::Config,
    pods::{Submission, Tenant, lacks_strict_groups, lacks_user_namespaces},
    storage::adoption::Workload,
    values::{geometry::Geometry, namespace::Namespace, pod_mode::PodMode},
};

/// The namespaces whose pods nsalloc changes, by name, with their mode.
pub type Tenants<'a> = BTreeMap<&'a str, (&'a Namespace, PodMode)>;

fn names_of(nodes: &[Node], lacks_feature: fn(&Node) -> bool) -> Vec<String> {
    nodes.iter().filter(|node| lacks_feature(node)).filter_map(|node| node.metadata.name.clone()).collect()
}

pub fn strict_groups(nodes: &[Node], config: &Config, tenants: &Tenants<'_>) -> Diagnosis {
    if !config.pods.strict_groups {
        return Diagnosis::warning(
            "pods.strictGroups is false, so an image can add any group",
            "remove that key once the nodes allow it",
        );
    }
    if nodes.is_empty() {
        return Diagnosis::skipped("there are none");
    }
    let names = names_of(nodes, lacks_strict_groups);
    let way_out = "use Kubernetes 1.33 with containerd 2.0 or CRI-O 1.31, or set pods.strictGroups: false";
    Diagnosis::unless_any(
        &names,
        "all support supplementalGroupsPolicy",
        "pods under isolate cannot run on",
        way_out,
    )
    .failed_only_if(has_tenant_under(PodMode::Isolate, tenants))
}

pub(super) fn has_tenant_under(mode: PodMode, tenants: &Tenants<'_>) -> bool {
    tenants.values().any(|&(_, own)| own == mode)
}

pub fn user_namespaces(nodes: &[Node], tenants: &Tenants<'_>) -> Diagnosis {
    if nodes.is_empty() {
        return Diagnosis::skipped("there are no nodes");
    }
    Diagnosis::unless_any(
        &names_of(nodes, lacks_user_namespaces),
        "all nodes support them",
        "pods under contain cannot run on",
        "use Kubernetes 1.33 and Linux 6.3, with containerd 2.0 and runc 1.2, or with CRI-O",
    )
    .failed_only_if(has_tenant_under(PodMode::Contain, tenants))
}

/// `confined` are the namespaces labelled with the Pod Security level `baseline` or `restricted`.
pub fn host_paths(confined: &BTreeSet<String>, tenants: &Tenants<'_>) -> Diagnosis {
    let open =
        tenants.iter().filter(|&(name, &(_, mode))| !mode.keeps_tenants_apart() && !confined.contains(*name));
    Diagnosis::unless_any(
        &open.map(|(&name, _)| name.into()).collect::<Vec<_>>(),
        "no tenant under fill or enforce may mount one",
        "no Pod Security label keeps these tenants from mounting any file of a node",
        "label them pod-security.kubernetes.io/enforce=baseline, or use isolate",
    )
}

/// Whether it needs the node, and its namespace has a mode only by default.
pub fn is_broken_by_default_mode(set: &Workload, tenants: &Tenants<'_>, config: &Config) -> bool {
    let unlabelled = tenants.get(set.namespace()).filter(|(namespace, _)| namespace.pods.is_none());
    let Some(tenant) = unlabelled.and_then(|(namespace, _)| Tenant::new(namespace, config).ok()) else {
        return false;
    };
    // That mode refuses nothing else.
    !tenant.judge(Submission::draft(set.next_pod(None)), PodMode::Contain).faults.is_empty()
}

pub fn daemon_sets(reached: &[String]) -> Diagnosis {
    Diagnosis::unless_any(
        reached,
        "the default mode reaches none that needs the node",
        "the default mode reaches these, which need the node",
        "label their namespaces nsalloc.dev/pods=off, before a node restarts their pods",
    )
    .failed_only_if(false)
}

pub fn labels(namespaces: &[Namespace]) -> Diagnosis {
    let mislabelled = namespaces.iter().filter(|namespace| matches!(namespace.pods, Some(Err(_))));
    Diagnosis::unless_any(
        &mislabelled.map(|namespace| namespace.name.to_string()).collect::<Vec<_>>(),
        "each nsalloc.dev/pods is a mode",
        "these namespaces get no pods, since their nsalloc.dev/pods is not a mode",
        "correct the label; `nsalloc audit` shows it",
    )
}

pub fn conflicts(holdings: &Holdings, geometry: &Geometry) -> Diagnosis {
    let in_conflict = holdings.iter().filter(|holder| {
        holdings
            .conflicts(holder, geometry)
            .chain(holdings.volume_conflicts(holder, geometry))
            .next()
            .is_some()
    });
    Diagnosis::unless_any(
        &in_conflict.map(|holder| holder.namespace.name.to_string()).collect::<Vec<_>>(),
        "no namespace has values of another, or of another's files",
        "these namespaces have values of another, or of another's files",
        "run `nsalloc audit`, which names both sides and what to do",
    )
}

/// Unless a node says otherwise, its kubelet takes them from all 32 bits. So no pool is clear of them.
pub fn kubelet_ids() -> Diagnosis {
    Diagnosis {
        status: CheckStatus::Unknown,
        message:
            "no API shows which IDs a node gives to user namespaces, and by default they meet every pool"
                .into(),
        way_out: Some(
            "give the user kubelet a range outside the pools, in each node's /etc/subuid and /etc/subgid",
        ),
    }
}

pub fn room(ledger: &Ledger) -> Diagnosis {
    let nearly_full = ledger.usages().filter(|(pool, usage)| {
        !pool.is_closed && usage.free * 10 < usage.taken + usage.resting + usage.free
    });
    Diagnosis::unless_any(
        &nearly_full.map(|(pool, usage)| format!("{} has {}", pool.name, usage.free)).collect::<Vec<_>>(),
        "each open one has a tenth or more of its blocks free",
        "less than a tenth of the blocks are free",
        "extend its uidRange, or add a pool, make that the default, and give the full one closed: true",
    )
}

pub fn selinux() -> Diagnosis {
    let message = "no API shows whether the nodes enforce it, and without it levels do nothing".into();
    Diagnosis { status: CheckStatus::Unknown, message, way_out: Some("run `nsalloc doctor --probe`") }
}
