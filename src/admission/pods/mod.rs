//! What the three pod webhooks share: finding the pod's namespace, and with it the mode and the rules.
//!
//! The rules themselves are in `model::pods`. No pod is refused on the word of the index alone.

pub mod check;
pub mod fill;
mod recent_events;
pub mod workloads;

use std::{ops::RangeInclusive, sync::Arc};

use recent_events::RecentEvents;
use serde::Deserialize;

use super::{
    rejection::{Denial, MalformedReview, Rejection},
    review::{Admission, Metadata, Request},
};
use crate::{
    allocator::Allocator,
    k8s::{events::Events, namespaces::Namespaces},
    model::{
        config::Config,
        namespace::Namespace,
        pod_mode::PodMode,
        pods::{Fault, MIRROR_ANNOTATION, NoValues, PodSpec, Rules},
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
    /// Nothing for a mirror pod, which only reports what a node runs already.
    fn of(request: &Request) -> Result<Option<Self>, MalformedReview> {
        #[derive(Deserialize)]
        struct Pod {
            spec: PodSpec,
        }

        request.expect_kind("Pod")?;
        if request.user_info.groups.iter().flatten().any(|group| group == "system:nodes") {
            let Metadata { metadata } = request.object()?;
            if metadata.annotations.is_some_and(|all| all.contains_key(MIRROR_ANNOTATION)) {
                return Ok(None);
            }
        }
        let before = if request.is_create() { None } else { Some(request.old_object::<Pod>()?.spec) };
        Ok(Some(Self { pod: request.object::<Pod>()?.spec, before }))
    }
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

    /// What `enforce` would say, if this mode looks for it.
    fn complaints(&self, faults: impl FnOnce(&Rules<'_>) -> Vec<Fault>) -> Vec<String> {
        match (self.mode, self.rules()) {
            (PodMode::Off, _) | (PodMode::Fill, Ok(_)) => Vec::new(),
            (_, Ok(rules)) => faults(&rules).iter().map(ToString::to_string).collect(),
            (_, Err(no_values)) => vec![no_values.to_string()],
        }
    }

    fn warning_heading(&self) -> String {
        let mode = if self.mode == PodMode::Warn { PodMode::Enforce } else { self.mode };
        format!("namespace {:?} would refuse the pod under {mode}", self.namespace.name)
    }

    fn admit_with_warnings(&self, complaints: &[String]) -> Admission {
        let warnings = complaints.iter().map(|complaint| format!("{}: {complaint}", self.warning_heading()));
        Admission { patch: Vec::new(), warnings: warnings.collect() }
    }
}

pub struct PodAdmission {
    allocator: Arc<Allocator>,
    api: Namespaces,
    default_mode: PodMode,
    events: RecentEvents,
    metrics: Metrics,
}

impl PodAdmission {
    pub fn new(
        allocator: Arc<Allocator>,
        api: Namespaces,
        default_mode: PodMode,
        events: Events,
        metrics: Metrics,
    ) -> Self {
        Self { allocator, api, default_mode, events: RecentEvents::new(events), metrics }
    }

    /// Finds the complaints about a request. The index is enough in the usual case. The namespace is read
    /// afresh when the index lacks it, when its mode is not one for which the API server makes this call,
    /// and before any complaint.
    async fn judge(
        &self,
        request: &Request,
        called_for: RangeInclusive<PodMode>,
        faults: impl Fn(PodMode, &Rules<'_>) -> Vec<Fault>,
    ) -> Result<(Tenant, Vec<String>), Rejection> {
        let config = self.allocator.ready()?.config().clone();
        let judged = |namespace: Namespace| {
            let mode = namespace.pods.unwrap_or(self.default_mode);
            let tenant = Tenant { mode, namespace, config: config.clone() };
            let complaints = tenant.complaints(|rules| faults(mode, rules));
            (tenant, complaints)
        };
        let indexed =
            self.allocator.holdings().get(&request.namespace).map(|holder| holder.namespace.clone());
        // A namespace that is Terminating in the index may since have been deleted and created again.
        if let Some((tenant, complaints)) = indexed.filter(|namespace| !namespace.terminating).map(judged)
            && called_for.contains(&tenant.mode)
            && complaints.is_empty()
        {
            return Ok((tenant, complaints));
        }
        match self.api.get(&request.namespace).await? {
            Some(namespace) => Ok(judged(namespace)),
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
