//! Finds by dry runs what would make a step of `adopt` fail, while the tenant still runs.

use crate::{
    cli::Result,
    k8s::{ApiError, Workloads},
    model::{
        assess::{Finding, pods::TenantView},
        cluster::Workload,
        moves::{Move, Plan, Task},
        pods::GROUPS_POLICY,
        values::PodMode,
    },
};

/// What became of a dry run.
enum Trial {
    Admitted(Box<Workload>),
    /// The running pods fill it. The plan knows what is left without them.
    OverQuota,
    Refused(ApiError),
}

impl Trial {
    fn of(answer: std::result::Result<Workload, ApiError>) -> Result<Self> {
        match answer {
            Ok(admitted) => Ok(Self::Admitted(admitted.into())),
            Err(error) if error.is_over_quota() => Ok(Self::OverQuota),
            Err(error) if error.is_refusal() => Ok(Self::Refused(error)),
            Err(error) => Err(error.into()),
        }
    }
}

/// Gives the obstacles. What a quota has no room for goes into the observations of `moving`.
pub async fn rehearse(
    workloads: &Workloads,
    view: &TenantView<'_>,
    moving: &mut Move<'_>,
    plan: &Plan,
) -> Result<Vec<Finding>> {
    let mut obstacles = Vec::from_iter(rehearse_probe(workloads, moving, plan).await?);
    for claim in &plan.claims {
        let pod = plan.root_pod(moving, claim, Task::Survey, &claim.placement(false), false)?;
        if let Trial::Refused(error) = Trial::of(workloads.create_pod(&pod, true).await)? {
            let message = format!("the pod that re-owns it would not be admitted: {}", error.cause());
            let remedy = "let it in for the time being, or pass --skip-claim and run `nsalloc chown` where the volume is mounted";
            obstacles.push(Finding::fault("root-pod-refused", message).on_claim(&claim.name).remedy(remedy));
        }
    }
    for workload in
        view.contents.stoppable().filter(|workload| workload.usual_scale() != workload.stopped_scale())
    {
        match Trial::of(workloads.try_pod(moving.trial_pod(workload, view)?).await)? {
            // nsalloc would answer by the present mode. The plan has the new one's answer.
            Trial::Refused(error) if !error.is_from_nsalloc() => {
                let message = format!(
                    "a dry run of its next pod was refused, so it would not start again: {}",
                    error.cause()
                );
                obstacles.push(Finding::fault("template-refused", message).on(workload));
            }
            Trial::OverQuota => drop(moving.observed.over_quota.insert(workload.to_string())),
            Trial::Refused(_) | Trial::Admitted(_) => {}
        }
    }
    Ok(obstacles)
}

/// The workloads are started only once a probe shows the mode, so one must be able to get that far.
async fn rehearse_probe(workloads: &Workloads, moving: &Move<'_>, plan: &Plan) -> Result<Option<Finding>> {
    let needs_strict = moving.destination() == PodMode::Isolate && moving.cluster.config.pods.strict_groups;
    let needs_user_namespace = moving.destination() == PodMode::Contain;
    let mut probe = plan.probe_pod(moving)?;
    probe["spec"]["hostUsers"] = needs_user_namespace.then_some(false).into();
    probe["spec"]["securityContext"][GROUPS_POLICY] = needs_strict.then_some("Strict").into();

    let dropped = |field: &str| {
        let message = format!("the API server drops {field}, so every pod would be refused");
        Finding::fault("field-dropped", message)
    };
    Ok(match Trial::of(workloads.try_pod(probe).await)? {
        Trial::Refused(error) => {
            let message =
                format!("the dry run of a pod that tests the label would not be admitted: {}", error.cause());
            Some(Finding::fault("probe-refused", message).remedy("let it in for the time being"))
        }
        Trial::Admitted(pod) if needs_user_namespace && !pod.pod.spec.has_user_namespace() => {
            Some(dropped("hostUsers").remedy("use Kubernetes 1.33 or later"))
        }
        Trial::Admitted(pod) if needs_strict && !pod.pod.spec.has_groups_policy() => {
            Some(dropped(GROUPS_POLICY).remedy(
                "use Kubernetes 1.33 or later, or set pods.strictGroups: false in nsalloc's configuration",
            ))
        }
        Trial::Admitted(_) | Trial::OverQuota => None,
    })
}
