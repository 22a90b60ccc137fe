//! How large the pods of `adopt` may be, within a namespace's limit ranges and quotas.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, LimitRangeItem, ResourceQuota, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};

use crate::model::{
    assess::Finding,
    cluster::{Limits, Workload},
};

type Amounts = BTreeMap<String, Quantity>;

const MIB: f64 = 1024.0 * 1024.0;

struct Need {
    resource: &'static str,
    /// With less, `chown` would not finish.
    least: f64,
    request: f64,
    limit: f64,
}

/// A quota may demand a request and a limit of both.
const NEEDS: [Need; 2] = [
    Need { resource: "cpu", least: 0.01, request: 0.1, limit: 1.0 },
    Need { resource: "memory", least: 32.0 * MIB, request: 64.0 * MIB, limit: 256.0 * MIB },
];

/// The resources for one pod, while the pods `others` run too.
pub fn room_beside(limits: &Limits, others: &[&Workload]) -> Result<ResourceRequirements, Finding> {
    left_of(limits, &["pods", "count/pods"], others.iter().map(|_| 1.0).sum(), 1.0)?;
    let counted = others.iter().filter(|_| !limits.quotas.is_empty());
    let containers: Vec<Container> = counted.flat_map(|pod| pod.whole_pod_spec().containers).collect();
    let mut resources = ResourceRequirements::default();
    for need in &NEEDS {
        let (request, limit) = fit(limits, need, &containers)?;
        resources.requests.get_or_insert_default().insert(need.resource.into(), quantity(request));
        resources.limits.get_or_insert_default().insert(need.resource.into(), quantity(limit));
    }
    Ok(resources)
}

fn fit(limits: &Limits, need: &Need, others: &[Container]) -> Result<(f64, f64), Finding> {
    let resource = need.resource;
    let bounds = |pick: fn(&LimitRangeItem) -> &Option<Amounts>| {
        let items = limits.ranges.iter().flat_map(|range| &range.spec).flat_map(|spec| &spec.limits);
        items.filter_map(move |item| amount(pick(item).as_ref(), resource))
    };
    let used = |pick: fn(&ResourceRequirements) -> &Option<Amounts>| -> f64 {
        others
            .iter()
            .filter_map(|container| amount(pick(container.resources.as_ref()?).as_ref(), resource))
            .sum()
    };
    let most = bounds(|item| &item.max).fold(f64::INFINITY, f64::min);
    let least = bounds(|item| &item.min).fold(need.least.min(most), f64::max);
    let ratio = bounds(|item| &item.max_limit_request_ratio).fold(f64::INFINITY, f64::min);
    let for_request =
        left_of(limits, &[resource, &format!("requests.{resource}")], used(|all| &all.requests), least)?;
    let for_limit = left_of(limits, &[&format!("limits.{resource}")], used(|all| &all.limits), least)?;

    let limit = need.limit.min(most).min(for_limit).max(least);
    let request = need.request.min(limit).min(for_request).max(least);
    Ok((request, limit.min(request * ratio)))
}

/// What the quotas on any of `keys` leave beside `used`. It must be at least `needed`.
fn left_of(limits: &Limits, keys: &[&str], used: f64, needed: f64) -> Result<f64, Finding> {
    let mut left = f64::INFINITY;
    for quota in limits.quotas.iter().filter(|quota| covers_plain_pods(quota)) {
        for &key in keys {
            let Some(hard) = quota.spec.as_ref().and_then(|spec| amount(spec.hard.as_ref(), key)) else {
                continue;
            };
            left = left.min(hard - used);
            if left < needed {
                let message = format!(
                    "it leaves too little {key} for the pods of adopt, even with the workloads stopped"
                );
                let name = quota.metadata.name.as_deref().unwrap_or_default();
                return Err(Finding::fault("no-room", message)
                    .on(format_args!("ResourceQuota/{name}"))
                    .remedy("raise it"));
            }
        }
    }
    Ok(left)
}

/// These pods have resources, and neither a deadline nor a priority class.
fn covers_plain_pods(quota: &ResourceQuota) -> bool {
    quota.spec.as_ref().is_some_and(|spec| {
        let is_met = |scope: &String| scope == "NotTerminating" || scope == "NotBestEffort";
        spec.scope_selector.is_none() && spec.scopes.iter().flatten().all(is_met)
    })
}

/// In cores, bytes or pieces.
fn amount(amounts: Option<&Amounts>, key: &str) -> Option<f64> {
    let Quantity(text) = amounts?.get(key)?;
    let digits = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
    let (base, power): (f64, usize) = match &text[digits.len()..] {
        "" => (1.0, 0),
        suffix @ ("m" | "u" | "n") => (0.001, " mun".find(suffix)?),
        suffix => match suffix.strip_suffix('i') {
            Some(letter) => (1024.0, " KMGTPE".find(letter)?),
            None => (1000.0, " kMGTPE".find(suffix)?),
        },
    };
    Some(digits.parse::<f64>().ok()? * base.powi(power.try_into().ok()?))
}

/// The API server writes it in its shortest form.
fn quantity(amount: f64) -> Quantity {
    Quantity(format!("{:.0}m", amount * 1000.0))
}
