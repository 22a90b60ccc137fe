//! What a person should know beside the plan: what else has a say in whether a tenant's pods run, and what a move
//! does not try.

use std::collections::BTreeSet;

use k8s_openapi::api::autoscaling::v1::HorizontalPodAutoscaler;
use serde::Serialize;

use crate::model::{
    assess::Finding,
    cluster::{Contents, Workload, WorkloadKind, selects},
    text::{joined, quoted},
};

/// Each with a part of the labels, annotations or field managers that it leaves, and the way to pause it.
const GITOPS_TOOLS: [(&str, &str, &str); 3] = [
    ("Argo CD", "argocd", "run `argocd app set APP --sync-policy none` first"),
    (
        "Flux",
        "toolkit.fluxcd.io",
        "run `flux suspend kustomization NAME` or `flux suspend helmrelease NAME` first",
    ),
    ("Fleet", "fleetagent", "set `spec.paused: true` on its GitRepo first"),
];

/// A workload that runs no pod during the move, so that nothing shows whether its next one works.
#[derive(Debug, Clone, Serialize)]
pub struct Untried {
    pub name: String,
    /// The one that tries it.
    pub command: String,
}

impl Untried {
    pub(super) fn of(top: &Workload) -> Option<Self> {
        let (namespace, name, kind) = (top.namespace(), top.name(), top.kind.name().to_lowercase());
        let command = match top.kind {
            WorkloadKind::CronJob => {
                format!("kubectl create job -n {namespace} --from=cronjob/{name} {name}-trial")
            }
            WorkloadKind::DaemonSet => format!("nsalloc explain -n {namespace} {kind}/{name}"),
            _ => format!("kubectl scale -n {namespace} {kind}/{name} --replicas=1"),
        };
        top.is_idle().then(|| Self { name: top.to_string(), command })
    }
}

/// `stopped` are the names of the workloads that stop.
pub fn notes(contents: &Contents, stopped: &BTreeSet<String>) -> Vec<Finding> {
    let mut notes = Vec::new();
    for budget in &contents.budgets {
        let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        let is_covered = |top: &&Workload| {
            stopped.contains(&top.to_string())
                && selector.is_some_and(|selector| selects(selector, &top.pod_labels))
        };
        let (name, covered) =
            (budget.metadata.name.clone(), joined(contents.stoppable().filter(is_covered), ", "));
        if !covered.is_empty() {
            let name = name.unwrap_or_default();
            let message =
                format!("the disruption budget {name} is overridden: all pods of {covered} stop at once");
            notes.push(Finding::note("disruption-budget", message));
        }
    }
    for (tool, sign, pause) in GITOPS_TOOLS {
        if contents.tops().any(|top| has_sign(top, sign)) {
            let note =
                Finding::note("gitops", format!("{tool} may start workloads again, or remove the label"));
            notes.push(note.remedy(format!("{pause}, and commit the label before you resume")));
        }
    }
    for autoscaler in &contents.autoscalers {
        let target = autoscaler.spec.as_ref().map(|spec| &spec.scale_target_ref);
        if target.is_some_and(|target| stopped.contains(&format!("{}/{}", target.kind, target.name))) {
            notes.push(of_autoscaler(autoscaler));
        }
    }
    notes
}

fn has_sign(Workload { metadata, .. }: &Workload, sign: &str) -> bool {
    let keys = metadata.labels.iter().chain(&metadata.annotations).flat_map(|map| map.keys());
    let managers = metadata.managed_fields.iter().flatten().filter_map(|entry| entry.manager.as_ref());
    keys.chain(managers).any(|text| text.contains(sign))
}

fn of_autoscaler(HorizontalPodAutoscaler { metadata, spec, .. }: &HorizontalPodAutoscaler) -> Finding {
    let name = quoted(metadata.name.as_deref().unwrap_or_default());
    if metadata.owner_references.iter().flatten().any(|owner| owner.kind == "ScaledObject") {
        Finding::note("autoscaler", format!("KEDA may start the workload of the autoscaler {name} again"))
            .remedy("annotate its ScaledObject with autoscaling.keda.sh/paused=true for the move")
    } else if spec.as_ref().is_some_and(|spec| spec.min_replicas == Some(0)) {
        Finding::note("autoscaler", format!("the autoscaler {name} may start its workload again"))
            .remedy("set its minReplicas to 1 for the move")
    } else {
        let message =
            format!("the autoscaler {name} leaves a workload with no replicas alone, so it needs nothing");
        Finding::note("autoscaler", message)
    }
}
