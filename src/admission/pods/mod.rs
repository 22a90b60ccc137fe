//! What the three pod webhooks share: finding the pod's namespace, and with it the mode and the rules.
//!
//! The rules themselves are in `model::pods`. No pod is judged from a view of its namespace that is older than five
//! seconds, and none is refused without a read made for that request.

pub mod adopt;
pub mod check;
pub mod fill;
mod recent_events;
pub mod workloads;

use std::{ops::RangeInclusive, sync::Arc};

use recent_events::RecentEvents;
use serde::Deserialize;

use super::{
    fresh_namespaces::FreshNamespaces,
    rejection::{Denial, MalformedReview, Rejection},
    review::{Admission, Object, Request},
};
use crate::{
    allocator::Allocator,
    k8s::events::Events,
    model::{
        config::Config,
        namespace::Namespace,
        pod_mode::PodMode,
        pods::{Fault, Isolation, MIRROR_ANNOTATION, NoValues, PodSpec, Rules},
    },
    telemetry::metrics::Metrics,
};

/// The pod in a request.
struct ReviewedPod {
    pod: PodSpec,
    /// The same pod as it runs, if the request adds ephemeral containers to it.
    before: Option<PodSpec>,
}

impl ReviewedPod {
    fn of(request: &Request) -> Result<Self, MalformedReview> {
        #[derive(Deserialize)]
        struct Pod {
            spec: PodSpec,
        }

        let before =
            if request.is_create() { None } else { Some(within_limits(request.old_object::<Pod>()?.spec)?) };
        Ok(Self { pod: within_limits(request.object::<Pod>()?.spec)?, before })
    }
}

/// No node runs such a pod, and each container adds to the work and to the answer.
fn within_limits(pod: PodSpec) -> Result<PodSpec, MalformedReview> {
    const MOST_CONTAINERS: usize = 1000;
    const MOST_ENTRIES: usize = 20_000;
    if pod.container_count() > MOST_CONTAINERS || pod.entry_count() > MOST_ENTRIES {
        return Err(MalformedReview::PodTooLarge { containers: MOST_CONTAINERS, entries: MOST_ENTRIES });
    }
    Ok(pod)
}

/// A mirror pod only reports what a node runs already.
fn is_mirror_pod(request: &Request) -> Result<bool, MalformedReview> {
    request.expect_kind("Pod")?;
    Ok(request.user_info.is_node()
        && request.object::<Object>()?.metadata.annotation(MIRROR_ANNOTATION).is_some())
}

/// A pod's namespace, with its mode and what its rules are made from.
struct Tenant {
    mode: PodMode,
    namespace: Namespace,
    config: Arc<Config>,
}

impl Tenant {
    fn rules(&self) -> Result<Rules<'_>, NoValues> {
        Rules::new(&self.namespace, &self.config)
    }

    /// The faults, if this mode looks for them.
    fn complaints(
        &self,
        faults: impl FnOnce(&Rules<'_>) -> Result<Vec<Fault>, MalformedReview>,
    ) -> Result<Vec<String>, MalformedReview> {
        Ok(match (self.mode, self.rules()) {
            (PodMode::Off, _) | (PodMode::Fill, Ok(_)) => Vec::new(),
            (_, Ok(rules)) => faults(&rules)?.iter().map(ToString::to_string).collect(),
            (_, Err(no_values)) => vec![no_values.to_string()],
        })
    }

    fn warning_heading(&self) -> String {
        let mode = if self.mode == PodMode::Warn { PodMode::Enforce } else { self.mode };
        format!("namespace {:?} would refuse the pod under {mode}", self.namespace.name)
    }

    fn replacement_warnings(&self, isolation: &Isolation) -> Vec<String> {
        isolation
            .replaced()
            .map(|change| format!("namespace {:?} isolates its pods: {change}", self.namespace.name))
            .collect()
    }

    fn admit_with_warnings(&self, complaints: &[String]) -> Admission {
        let warnings = complaints.iter().map(|complaint| format!("{}: {complaint}", self.warning_heading()));
        Admission { patch: Vec::new(), warnings: warnings.collect() }
    }
}

pub struct PodAdmission {
    allocator: Arc<Allocator>,
    namespaces: Arc<FreshNamespaces>,
    default_mode: PodMode,
    events: RecentEvents,
    metrics: Metrics,
}

impl PodAdmission {
    pub fn new(
        allocator: Arc<Allocator>,
        namespaces: Arc<FreshNamespaces>,
        default_mode: PodMode,
        events: Events,
        metrics: Metrics,
    ) -> Self {
        Self { allocator, namespaces, default_mode, events: RecentEvents::new(events), metrics }
    }

    /// Finds the complaints about a request. `faults` parses the pod each time, so that none is kept during a wait.
    ///
    /// A recent read of the namespace is enough in the usual case. It is read again when its mode is not one for
    /// which the API server makes this call, and before any complaint.
    async fn judge(
        &self,
        request: &Request,
        called_for: RangeInclusive<PodMode>,
        faults: impl Fn(PodMode, &Rules<'_>) -> Result<Vec<Fault>, MalformedReview>,
    ) -> Result<(Tenant, Vec<String>), Rejection> {
        let judged = |namespace: Namespace| {
            let mode = namespace.pods.unwrap_or(self.default_mode);
            let tenant = Tenant { mode, namespace, config: self.allocator.config()? };
            let complaints = tenant.complaints(|rules| faults(mode, rules))?;
            Ok::<_, Rejection>((tenant, complaints))
        };
        if let Some(namespace) = self.namespaces.vouched_for(&request.namespace) {
            let (tenant, complaints) = judged(namespace)?;
            if called_for.contains(&tenant.mode) && complaints.is_empty() {
                return Ok((tenant, complaints));
            }
        }
        match self.namespaces.read(&request.namespace).await? {
            Some(namespace) => judged(namespace),
            None => Err(Denial::NoNamespace(request.namespace.as_str().into()).into()),
        }
    }

    fn count(&self, mode: PodMode, result: &str) {
        self.metrics.pods.with_label_values(&[mode.name(), result]).inc();
    }

    fn refuse(&self, tenant: &Tenant, complaints: Vec<String>) -> Rejection {
        self.count(tenant.mode, "refused");
        Denial::Pod { name: tenant.namespace.name.clone(), complaints }.into()
    }
}
