//! Finds what would make a step of `adopt` fail, by reads and dry runs, while the tenant still runs.

use k8s_openapi::api::core::v1::Pod;

use super::adoption::Adoption;
use crate::{
    cli::Result,
    k8s::{api::ApiError, webhook_configurations::obstacle_to, workloads::probe_pod},
    model::{
        storage::adoption::{Inventory, MoveObstacle, Task},
        values::pod_mode::PodMode,
    },
};

/// What became of a dry run.
enum Trial<T> {
    Admitted(T),
    /// The running pods fill it. The plan knows what is left without them.
    OverQuota,
    Refused(ApiError),
}

impl<T> Trial<T> {
    fn of(answer: std::result::Result<T, ApiError>) -> Result<Self> {
        match answer {
            Ok(admitted) => Ok(Self::Admitted(admitted)),
            Err(error) if error.is_over_quota() => Ok(Self::OverQuota),
            Err(error) if error.is_refusal() => Ok(Self::Refused(error)),
            Err(error) => Err(error.into()),
        }
    }
}

impl Adoption<'_> {
    pub async fn rehearse(&self, inventory: &Inventory) -> Result<Vec<MoveObstacle>> {
        let mode = self.moving.destination();
        let mut obstacles =
            Vec::from_iter(obstacle_to(&self.setting.client, &self.namespace.name, mode).await?);
        obstacles.extend(self.rehearse_probe(mode).await?);
        for claim in &self.plan.claims {
            let pod = self.root_pod(claim, Task::Survey, &claim.placement(false), false);
            if let Trial::Refused(error) = Trial::of(self.workloads.create_pod(&pod, true).await)? {
                obstacles.push(MoveObstacle::ChownRefused {
                    claim: claim.name.clone(),
                    answer: error.cause().into(),
                });
            }
        }
        for workload in inventory.stoppable().filter(|workload| workload.is_in_use()) {
            let pod = self.moving.trial_pod(workload, inventory)?;
            // nsalloc would answer by the present mode. The plan has the new one's answer.
            if let Trial::Refused(error) = Trial::of(self.workloads.try_template(pod).await.map(drop))?
                && !error.is_from_nsalloc()
            {
                obstacles.push(MoveObstacle::TemplateRefused {
                    workload: workload.to_string(),
                    answer: error.cause().into(),
                });
            }
        }
        Ok(obstacles)
    }

    /// With nsalloc's image, since a policy may demand a certain registry.
    pub fn probe(&self) -> Pod {
        probe_pod(&self.setting.image, self.plan.resources.clone())
    }

    /// The workloads are started only once a probe shows the mode, so one must be able to get that far.
    async fn rehearse_probe(&self, mode: PodMode) -> Result<Option<MoveObstacle>> {
        let needs_strict = mode == PodMode::Isolate && self.moving.tenant.settings().strict_groups;
        let needs_user_namespace = mode == PodMode::Contain;
        let mut probe = self.probe();
        let spec = probe.spec.get_or_insert_default();
        spec.host_users = needs_user_namespace.then_some(false);
        spec.security_context.get_or_insert_default().supplemental_groups_policy =
            needs_strict.then(|| "Strict".into());

        let admitted = match Trial::of(self.workloads.create_pod(&probe, true).await)? {
            Trial::Admitted(pod) => pod.spec.unwrap_or_default(),
            Trial::OverQuota => return Ok(None),
            Trial::Refused(error) => {
                return Ok(Some(MoveObstacle::ProbeRefused { answer: error.cause().into() }));
            }
        };
        if needs_user_namespace && admitted.host_users.is_none() {
            return Ok(Some(MoveObstacle::NoUserNamespaces));
        }
        if needs_strict && admitted.security_context.unwrap_or_default().supplemental_groups_policy.is_none()
        {
            return Ok(Some(MoveObstacle::NoStrictGroups));
        }
        Ok(None)
    }
}
