//! The steps that read a tenant's claims. Each ends with a new plan, which has what they have found.

use std::collections::BTreeMap;

use super::{
    root_pod::NoRoom,
    steps::{Failure, Steps, Taken},
};
use crate::{
    k8s::Depth,
    model::{
        assess::{Finding, pods::TenantView},
        moves::{ClaimPlan, Plan},
    },
};

const RELABELLED: &str = "can be read only after a stop, since SELinux would lock its pods out";
const FULL_NODE: &str = "can be read only after a stop, since its node is full";

impl Steps<'_> {
    /// While the tenant runs.
    pub(super) async fn read(&mut self) -> Taken {
        // One that a killed run has left may still be changing owners.
        self.api.wait("to end", async || self.root_pods().delete_all().await).await?;
        let (mut read, mut has_selinux) = (Vec::new(), BTreeMap::new());
        let claims: Vec<ClaimPlan> =
            self.plan.claims.iter().filter(|claim| claim.read_later.is_none()).cloned().collect();
        self.confirm(&claims).await?;
        for claim in claims {
            let hindrance = match self.read_in_use(&claim, &mut has_selinux).await {
                Err(error) if error.is::<NoRoom>() => Some(FULL_NODE),
                outcome => outcome?,
            };
            match hindrance {
                Some(reason) => drop(self.moving.observed.read_later.insert(claim.name, reason)),
                None => read.push(claim),
            }
        }
        self.confirm(&read).await?;
        self.plan_again()?;
        if self.plan.stops_for_manual_steps(&self.moving) { Ok(()) } else { self.check_plan() }
    }

    /// Gives the reason if that would do harm. `has_selinux` is what is known of the nodes.
    async fn read_in_use(
        &mut self,
        claim: &ClaimPlan,
        has_selinux: &mut BTreeMap<String, bool>,
    ) -> crate::cli::Result<Option<&'static str>> {
        if let Some(node) = claim.node_at_risk() {
            if !has_selinux.contains_key(node) {
                has_selinux.insert(node.into(), self.root_pods().finds_selinux(claim).await?);
            }
            if has_selinux[node] {
                return Ok(Some(RELABELLED));
            }
        }
        self.survey(claim, true).await?;
        Ok(None)
    }

    /// Once its users have stopped.
    pub(super) async fn read_the_rest(&mut self) -> Taken {
        let mut claims = self.plan.claims.clone();
        self.confirm(&claims).await?;
        claims.retain(|claim| claim.read_later.is_some());
        for claim in &claims {
            self.survey(claim, false).await?;
        }
        self.confirm(&claims).await?;
        self.plan_again()?;
        self.check_plan()
    }

    pub(super) async fn survey(&mut self, claim: &ClaimPlan, is_in_use: bool) -> crate::cli::Result<()> {
        let (found, node) = self.root_pods().survey(claim, is_in_use).await?;
        self.moving.observed.surveys.insert(claim.name.clone(), found);
        self.nodes.extend(node.map(|node| (claim.name.clone(), node)));
        Ok(())
    }

    fn plan_again(&mut self) -> Taken {
        let (cluster, namespace) = (self.moving.cluster, self.moving.namespace);
        let view = TenantView::new(cluster, namespace, &self.contents, &cluster.holdings)?;
        self.plan = Plan::new(&view, &self.moving)?;
        Ok(())
    }

    fn check_plan(&mut self) -> Taken {
        Failure::unless_empty(std::mem::take(&mut self.plan.obstacles))
    }

    /// Judges the claims again, by a new read of them and of the volumes.
    pub(super) async fn confirm(&self, claims: &[ClaimPlan]) -> Taken {
        if claims.is_empty() {
            return Ok(());
        }
        let mut holdings = self.moving.cluster.holdings.clone();
        self.api.reader.read_volumes(&mut holdings).await?;
        let contents = self.api.reader.contents(self.api.name, Depth::Claims).await?;
        let view = TenantView::new(self.moving.cluster, self.moving.namespace, &contents, &holdings)?;
        let obstacle_of = |claim: &ClaimPlan| -> Option<Finding> {
            claim.confirm(self.nodes.get(&claim.name).map(String::as_str), &view, &self.moving).err()
        };
        Failure::unless_empty(claims.iter().filter_map(obstacle_of).collect())
    }
}
