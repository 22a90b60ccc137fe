//! Finds what would make a step of `adopt` fail, by reads and dry runs, while the tenant still runs.

use serde_json::json;

use super::steps::Adoption;
use crate::{
    cli::Result,
    k8s::webhook_revision::would_isolate,
    model::{adoption::ClaimPlan, pods::GROUPS_POLICY},
};

impl Adoption<'_> {
    /// Returns the obstacles.
    pub async fn rehearse(&self, claims: &[ClaimPlan]) -> Result<Vec<String>> {
        let mut obstacles = Vec::new();
        if !would_isolate(self.client, &self.namespace.name).await? {
            obstacles.push(
                "nsalloc's pod webhooks do not cover this namespace; see webhooks.enabled, webhooks.exemptNamespaces and \
                 pods.offNamespaces in the chart"
                    .into(),
            );
        }
        obstacles.extend(self.rehearse_probe().await?);
        for claim in claims {
            match self.create_pod_for(claim, true).await {
                Err(error) if error.is_refusal() => obstacles.push(format!(
                    "the pod that re-owns claim {} would not be admitted: {}; let it in for the time being, or pass \
                     --skip-claim and run `nsalloc chown` where the volume is mounted",
                    claim.name,
                    error.cause()
                )),
                outcome => drop(outcome?),
            }
        }
        Ok(obstacles)
    }

    /// The workloads are started only once a probe is isolated, so one must be able to get that far.
    async fn rehearse_probe(&self) -> Result<Option<String>> {
        let (mut probe, needs_strict) = (self.probe(), self.config.pods.strict_groups);
        if needs_strict {
            probe["spec"]["securityContext"] = json!({GROUPS_POLICY: "Strict"});
        }
        let admitted = match self.workloads.create_pod(&probe, true).await {
            Err(error) if error.is_refusal() => {
                let cause = error.cause();
                return Ok(Some(format!(
                    "the dry run of a pod that tests the label would not be admitted: {cause}; let it in for the time being"
                )));
            }
            outcome => outcome?,
        };
        if needs_strict && admitted.object["spec"]["securityContext"][GROUPS_POLICY].is_null() {
            return Ok(Some(format!(
                "the API server drops {GROUPS_POLICY}, so every pod would be refused; use Kubernetes 1.33 or later, or \
                 set pods.strictGroups: false in nsalloc's configuration"
            )));
        }
        Ok(None)
    }
}
