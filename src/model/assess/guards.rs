//! Does every guard that a mode needs cover this namespace, and fail closed? The guards are nsalloc's webhooks and
//! admission policies.

use super::{Finding, Outcome};
use crate::model::{
    cluster::{APPLY_AGAIN, Labels, Read, Snapshot, Unread, Webhooks, selects},
    text::joined,
    values::{Namespace, PODS_LABEL, PodMode},
};

type IsNeeded = fn(PodMode) -> bool;

/// Those that select namespaces by their mode.
const BY_MODE: [(&str, IsNeeded); 7] = [
    ("warn-pods", PodMode::only_warns),
    ("fill-pods", PodMode::changes_pods),
    ("enforce-pods", PodMode::refuses_pods),
    ("volume-claims", PodMode::needs_private_claims),
    ("copies", PodMode::keeps_tenants_apart),
    ("static-disks", PodMode::keeps_tenants_apart),
    ("claim-owners", PodMode::keeps_tenants_apart),
];
/// The modes that keep tenants apart need them all. The chart has the last only while nsalloc labels volumes.
pub const POLICIES: [&str; 3] = ["nsalloc-claims", "nsalloc-evictions", "nsalloc-volumes"];
/// Without these, a tenant could take another's values, weaken its own mode, or enter the root pod of `adopt`.
const FOR_ALL: [&str; 3] = ["claim", "update", "adopt-pods"];
const OWN_KEYS: [&str; 3] = ["kubernetes.io/metadata.name", PODS_LABEL, "app.kubernetes.io/component"];

/// `mode` is the one that the namespace has, or is to be labelled with.
pub fn gaps(cluster: &Snapshot, namespace: &Namespace, mode: PodMode) -> Read<Option<Finding>> {
    let webhooks = cluster.installation.webhooks.as_ref()?;
    if cluster.lacks_nsalloc() {
        return Ok(Some(not_installed(cluster)));
    }
    if let Some(finding) = outdated(webhooks) {
        return Ok(Some(finding));
    }
    if !mode.refuses_pods() {
        return Ok(None);
    }
    if cluster.is_exempt(namespace)? {
        let finding =
            Finding::fault("exempt", "it is exempt from the webhooks, so nothing checks its new pods");
        return Ok(Some(finding.remedy("see webhooks.exemptNamespaces and pods.offNamespaces in the chart")));
    }

    let mut labels = cluster.labels_under(namespace, mode);
    if namespace.pods.is_none() && cluster.mode_of(namespace)? == Ok(mode) {
        labels.remove(PODS_LABEL);
    }
    let by_mode = BY_MODE.iter().filter(|(_, is_needed)| is_needed(mode)).map(|&(name, _)| name);
    let (mut missing, mut open) = (Vec::new(), Vec::new());
    for name in by_mode.chain(FOR_ALL) {
        match webhooks.get(name).filter(|webhook| selects(&webhook.namespaces, &labels)) {
            None => missing.push(format!("{name}.nsalloc.dev")),
            Some(webhook) if webhook.failure_policy != "Fail" => open.push(&webhook.name),
            Some(_) => {}
        }
    }
    if mode.keeps_tenants_apart() {
        let policies = cluster.installation.policies.as_ref()?;
        let needed = if guards_volumes(cluster)? { &POLICIES[..] } else { &POLICIES[..2] };
        let covers = |name: &str| policies.get(name).is_some_and(|namespaces| selects(namespaces, &labels));
        missing.extend(needed.iter().filter(|name| !covers(name)).map(ToString::to_string));
    }
    if !missing.is_empty() {
        let message = format!(
            "{mode} needs webhooks or policies that are missing or do not cover it: {}",
            joined(missing, ", ")
        );
        return Ok(Some(
            Finding::fault("missing-guard", message).remedy(format!("{APPLY_AGAIN}, with webhooks.enabled")),
        ));
    }
    if open.is_empty() {
        return Ok(None);
    }
    let cause = format!("the failure policy of {} is Ignore", joined(open, ", "));
    Ok(Some(if cluster.installation.deployment.as_ref()?.ready_replicas > 0 {
        Finding::warning("fails-open", format!("{cause}, so nothing is checked while nsalloc is down"))
            .remedy("set pods.failurePolicy=Fail, unless that is meant")
    } else {
        Finding::fault("open-guard", format!("{cause}, and no replica is ready, so nothing is checked"))
            .remedy("get nsalloc running; `nsalloc doctor` says why it is not")
    }))
}

pub fn guards_volumes(cluster: &Snapshot) -> Read<bool> {
    cluster.installation.deployment.as_ref()?.has("hold-volumes")
}

/// The gaps of all the namespaces whose mode should keep them apart.
pub fn check(cluster: &Snapshot) -> Read<Outcome> {
    if let Some(added) = added_selectors(cluster.installation.webhooks.as_ref()?).first() {
        return Err(Unread::skipped(format!("cannot tell which namespaces the webhooks cover: {added}")));
    }
    let mut findings = Vec::new();
    for namespace in cluster.namespaces()? {
        if let Ok(mode) = cluster.mode_of(namespace)?
            && mode.keeps_tenants_apart()
        {
            findings.extend(gaps(cluster, namespace, mode)?.map(|gap| gap.of(&namespace.name)));
        }
    }
    Ok(Outcome::new(findings, "each tenant under isolate or contain has all that its mode needs"))
}

pub fn not_installed(cluster: &Snapshot) -> Finding {
    Finding::fault("not-installed", format!("nsalloc is not installed in {}", cluster.home))
        .remedy("install it, or pass its namespace with --namespace")
}

pub fn outdated(webhooks: &Webhooks) -> Option<Finding> {
    let finding =
        Finding::fault("outdated-webhooks", "the webhook configurations are older than this command");
    webhooks.are_outdated().then(|| finding.remedy(APPLY_AGAIN))
}

/// A tenant who can set such a label may get past the webhook.
pub fn added_selectors(webhooks: &Webhooks) -> Vec<Finding> {
    let mut findings = Vec::new();
    for webhook in &webhooks.all {
        for selector in [&webhook.namespaces, &webhook.objects] {
            let in_expressions =
                selector.match_expressions.iter().flatten().map(|expression| &expression.key);
            let keys = in_expressions.chain(selector.match_labels.iter().flat_map(Labels::keys));
            findings.extend(keys.filter(|key| !OWN_KEYS.contains(&key.as_str())).map(|key| {
                Finding::fault("added-selector", format!("somebody has added a selector for {key}"))
                    .on(&webhook.name)
                    .remedy("remove it, and stop what adds it: a namespace or pod with that label gets past nsalloc")
            }));
        }
    }
    findings
}

/// The webhooks that get the requests of a namespace without a label and should not, or the other way round.
pub fn against_default(webhooks: &Webhooks, default: PodMode) -> impl Iterator<Item = Finding> {
    let is_selected =
        |name| webhooks.get(name).is_some_and(|webhook| selects(&webhook.namespaces, &Labels::new()));
    BY_MODE.into_iter().filter(move |&(name, is_needed)| is_selected(name) != is_needed(default)).map(
        move |(name, _)| {
            let message = format!("the selector disagrees with the default mode, {default}");
            Finding::fault("wrong-default", message)
                .on(format_args!("{name}.nsalloc.dev"))
                .remedy(APPLY_AGAIN)
        },
    )
}
