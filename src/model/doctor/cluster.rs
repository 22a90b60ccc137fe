//! Checks of what nsalloc needs of the cluster around it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Status, Verdict, text};
use crate::model::{
    config::Config, ids::IdRange, ledger::Ledger, namespace::Namespace, pod_mode::PodMode, text::joined,
    volumes::place_of,
};

/// The kubelet gives each pod this many host IDs for its user namespace, starting at as many.
const IDS_PER_POD: u32 = 65536;
const USUAL_MOST_PODS: u32 = 110;

/// The namespaces whose pods nsalloc changes, by name, with their mode.
pub type Tenants<'a> = BTreeMap<&'a str, (&'a Namespace, PodMode)>;

pub fn strict_groups(nodes: &[Value], config: &Config, tenants: &Tenants<'_>) -> Verdict {
    if !config.pods.strict_groups {
        let message = "pods.strictGroups is false, so an image can add any group".into();
        return Verdict {
            status: Status::Warning,
            message,
            way_out: Some("remove that key once the nodes allow it"),
        };
    }
    if nodes.is_empty() {
        return Verdict::skipped("there are none");
    }
    let lacking = nodes.iter().filter(|node| {
        node["status"]["features"]["supplementalGroupsPolicy"] != true
            && node["status"]["nodeInfo"]["operatingSystem"] != "windows"
    });
    let names: Vec<String> = lacking.map(|node| text(&node["metadata"]["name"]).into()).collect();
    let way_out = "use Kubernetes 1.33 with containerd 2.0 or CRI-O 1.31, or set pods.strictGroups: false";
    let mut verdict = Verdict::unless_any(
        &names,
        "all support supplementalGroupsPolicy",
        "pods under isolate cannot run on",
        way_out,
    );
    if verdict.status == Status::Failed && tenants.values().all(|&(_, mode)| mode != PodMode::Isolate) {
        verdict.status = Status::Warning;
    }
    verdict
}

/// `confined` are the namespaces labelled with the Pod Security level `baseline` or `restricted`.
pub fn host_paths(confined: &[Value], tenants: &Tenants<'_>) -> Verdict {
    let confined: BTreeSet<&str> =
        confined.iter().map(|namespace| text(&namespace["metadata"]["name"])).collect();
    let open =
        tenants.iter().filter(|&(name, &(_, mode))| mode != PodMode::Isolate && !confined.contains(name));
    Verdict::unless_any(
        &open.map(|(&name, _)| name.into()).collect::<Vec<_>>(),
        "no tenant under fill or enforce may mount one",
        "no Pod Security label keeps these tenants from mounting any file of a node",
        "label them pod-security.kubernetes.io/enforce=baseline, or use isolate",
    )
}

pub fn shared_volumes(volumes: &[Value], tenants: &Tenants<'_>) -> Verdict {
    let mut users = BTreeMap::<String, BTreeSet<&str>>::new();
    for volume in volumes.iter().filter(|volume| volume["status"]["phase"] == "Bound") {
        if let Some(place) = place_of(volume) {
            users.entry(place).or_default().insert(text(&volume["spec"]["claimRef"]["namespace"]));
        }
    }
    let has_fs_group = |name: &&str| tenants.get(name).is_some_and(|(namespace, _)| !namespace.fs_group_off);
    let at_risk = users.values().filter(|names| names.len() > 1 && names.iter().any(has_fs_group));
    Verdict::unless_any(
        &at_risk.map(|names| joined(names, " with ")).collect::<Vec<_>>(),
        "no fsGroup can take one over",
        "one tenant's fsGroup can take over the files that it shares",
        "label each of them nsalloc.dev/fs-group=off",
    )
}

pub fn user_namespaces(nodes: &[Value], config: &Config) -> Verdict {
    let most_pods =
        nodes.iter().filter_map(|node| text(&node["status"]["capacity"]["pods"]).parse().ok()).max();
    let last = IDS_PER_POD.saturating_mul(most_pods.unwrap_or(USUAL_MOST_PODS).saturating_add(1)) - 1;
    let overlaps = config.geometry.pooled(IdRange::between(IDS_PER_POD, last));
    Verdict::unless_any(
        &overlaps.map(|ids| ids.to_string()).collect::<Vec<_>>(),
        "no pool has IDs that the kubelet uses for them by default",
        "by default the kubelet gives pods with hostUsers: false these pooled IDs",
        "give the user kubelet another range in each node's /etc/subuid and /etc/subgid, or use a higher pool",
    )
}

pub fn room(ledger: &Ledger) -> Verdict {
    let nearly_full =
        ledger.usages().filter(|(_, usage)| usage.free * 10 < usage.taken + usage.resting + usage.free);
    Verdict::unless_any(
        &nearly_full.map(|(pool, usage)| format!("{} has {}", pool.name, usage.free)).collect::<Vec<_>>(),
        "each has a tenth or more of its blocks free",
        "less than a tenth of the blocks are free",
        "extend its uidRange, or add a pool",
    )
}

pub fn selinux() -> Verdict {
    let message = "no API shows whether the nodes enforce it, and without it levels do nothing".into();
    Verdict { status: Status::Unknown, message, way_out: Some("run `getenforce` on a node") }
}
