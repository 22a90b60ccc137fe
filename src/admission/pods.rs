//! Pods, and the workloads that make them.

use std::{
    collections::HashSet,
    ops::RangeInclusive,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::ObjectReference;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Webhooks,
    review::{Admission, Metadata, Rejection, Request, Verdict},
};
use crate::{
    cluster::lock,
    model::{
        config::Config,
        namespace::Namespace,
        pod_mode::PodMode,
        pods::{Fault, MIRROR_ANNOTATION, NoValues, PodSpec, Rules, template_pointer},
        text::{joined, quoted},
    },
};

#[derive(Deserialize)]
struct Pod {
    spec: PodSpec,
}

/// A pod to judge, and the same pod as it runs if this adds ephemeral containers to it.
struct Subject {
    pod: PodSpec,
    before: Option<PodSpec>,
}

impl Subject {
    /// Nothing for a mirror pod, which only reports what a node runs already.
    fn of(request: &Request) -> Result<Option<Self>, Rejection> {
        request.expect_kind("Pod")?;
        if request.user_info.groups.iter().flatten().any(|group| group == "system:nodes")
            && request
                .object::<Metadata>()?
                .metadata
                .annotations
                .is_some_and(|all| all.contains_key(MIRROR_ANNOTATION))
        {
            return Ok(None);
        }
        let before = (!request.is_create()).then(|| request.old_object::<Pod>()).transpose()?;
        Ok(Some(Self { pod: request.object::<Pod>()?.spec, before: before.map(|before| before.spec) }))
    }
}

/// A namespace's mode, and what its rules are made from.
struct Site {
    mode: PodMode,
    namespace: Namespace,
    config: Arc<Config>,
}

impl Site {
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
}

impl Webhooks {
    /// Finds the complaints about a request. The index is enough in the usual case. The namespace is read
    /// afresh when the index lacks it, when its mode is not one for which the API server makes this call,
    /// and before any complaint.
    async fn judge(
        &self,
        request: &Request,
        called_for: RangeInclusive<PodMode>,
        faults: impl Fn(PodMode, &Rules<'_>) -> Vec<Fault>,
    ) -> Result<(Site, Vec<String>), Rejection> {
        let config = self.allocator.ready()?.config().clone();
        let judged = |namespace: Namespace| {
            let site = Site {
                mode: namespace.pods.unwrap_or(self.default_pod_mode),
                namespace,
                config: config.clone(),
            };
            let complaints = site.complaints(|rules| faults(site.mode, rules));
            (site, complaints)
        };
        let indexed =
            self.allocator.index.holdings().get(&request.namespace).map(|holder| holder.namespace.clone());
        // A namespace that is Terminating in the index may since have been deleted and created again.
        if let Some((site, complaints)) = indexed.filter(|namespace| !namespace.terminating).map(judged)
            && called_for.contains(&site.mode)
            && complaints.is_empty()
        {
            return Ok((site, complaints));
        }
        let present = self.allocator.namespaces.get(&request.namespace).await?;
        present.map(judged).ok_or_else(|| {
            Rejection::Forbidden(format!("namespace {} does not exist", quoted(&request.namespace)))
        })
    }

    fn count(&self, mode: PodMode, result: &str) {
        self.allocator.metrics.pods.with_label_values(&[mode.name(), result]).inc();
    }

    fn refuse(&self, site: &Site, complaints: &[String]) -> Rejection {
        self.count(site.mode, "refused");
        Rejection::Forbidden(format!("namespace {:?}: {}", site.namespace.name, joined(complaints, ". ")))
    }
}

/// Mutating, under `fill` and `enforce`.
pub async fn fill(webhooks: &Webhooks, request: &Request) -> Verdict {
    let Some(Subject { mut pod, before }) = Subject::of(request)? else { return Ok(Admission::default()) };
    let (site, complaints) =
        webhooks.judge(request, PodMode::Fill..=PodMode::Enforce, |_, _| Vec::new()).await?;
    if site.mode < PodMode::Fill {
        return Ok(Admission::default());
    }
    let additions =
        site.rules().map_err(|_| webhooks.refuse(&site, &complaints))?.fill(&mut pod, before.as_ref());
    if !additions.is_empty() {
        webhooks.count(site.mode, "filled");
    }
    let patch = additions
        .iter()
        .map(|new| json!({"op": "add", "path": format!("/spec{}", new.pointer), "value": new.value}));
    Ok(Admission { patch: patch.collect(), warnings: Vec::new() })
}

/// Validating, under `called_for`, which is `warn` or `enforce`.
pub async fn check(webhooks: &Webhooks, request: &Request, called_for: PodMode) -> Verdict {
    let Some(Subject { pod, before }) = Subject::of(request)? else { return Ok(Admission::default()) };
    let faults = |mode, rules: &Rules<'_>| match mode {
        PodMode::Enforce => rules.check(&pod, before.as_ref()),
        _ => rules.preview(&pod, before.as_ref()),
    };
    let (site, complaints) = webhooks.judge(request, called_for..=called_for, faults).await?;
    if complaints.is_empty() {
        webhooks.count(site.mode, "passed");
        return Ok(Admission::default());
    }
    if site.mode != PodMode::Warn {
        return Err(webhooks.refuse(&site, &complaints));
    }
    webhooks.count(site.mode, "warned");
    let owner = owner(request)?;
    if !request.dry_run && webhooks.reported.is_news(&owner) {
        webhooks.events.publish(
            owner,
            "PodWouldBeRefused",
            format!("{}: {}", heading(&site), joined(&complaints, ". ")),
        );
    }
    Ok(warnings(&site, &complaints))
}

/// Never refuses. A pod's own error would hide in the events of its controller.
pub async fn warn_of_workload(webhooks: &Webhooks, request: &Request) -> Verdict {
    let object: Value = request.object()?;
    let template = template_pointer(&request.kind.kind).and_then(|pointer| object.pointer(pointer));
    let no_template = || Rejection::Malformed(format!("{} has no pod template", quoted(&request.kind.kind)));
    let pod = PodSpec::deserialize(template.ok_or_else(no_template)?)?;
    match webhooks
        .judge(request, PodMode::Warn..=PodMode::Enforce, |_, rules| rules.preview(&pod, None))
        .await
    {
        Ok((site, complaints)) => Ok(warnings(&site, &complaints)),
        Err(Rejection::Forbidden(_)) => Ok(Admission::default()),
        Err(no_verdict) => Err(no_verdict),
    }
}

fn heading(site: &Site) -> String {
    let mode = if site.mode == PodMode::Warn { PodMode::Enforce } else { site.mode };
    format!("namespace {:?} would refuse the pod under {mode}", site.namespace.name)
}

fn warnings(site: &Site, complaints: &[String]) -> Admission {
    let warnings = complaints.iter().map(|complaint| format!("{}: {complaint}", heading(site)));
    Admission { patch: Vec::new(), warnings: warnings.collect() }
}

/// The pod's controller, where its people will look, or else the pod.
fn owner(request: &Request) -> Result<ObjectReference, Rejection> {
    let Metadata { metadata } = request.object()?;
    let controller =
        metadata.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
    let (api_version, kind, name, uid) = match controller {
        Some(owner) => (owner.api_version, owner.kind, Some(owner.name), Some(owner.uid)),
        None => ("v1".into(), "Pod".into(), metadata.name, metadata.uid),
    };
    let namespace = Some(request.namespace.clone());
    Ok(ObjectReference {
        api_version: Some(api_version),
        kind: Some(kind),
        name,
        uid,
        namespace,
        ..Default::default()
    })
}

/// Keeps a controller with many pods to one Event every few minutes.
#[derive(Default)]
pub struct Reported(Mutex<Option<(Instant, HashSet<String>)>>);

impl Reported {
    const PERIOD: Duration = Duration::from_mins(10);
    const MOST: usize = 1000;

    fn is_news(&self, owner: &ObjectReference) -> bool {
        let mut period = lock(&self.0);
        period.take_if(|(began, _)| began.elapsed() > Self::PERIOD);
        let (_, owners) = period.get_or_insert_with(|| (Instant::now(), HashSet::new()));
        owners.len() < Self::MOST
            && owners.insert(format!("{:?}", (&owner.namespace, &owner.kind, &owner.name)))
    }
}
