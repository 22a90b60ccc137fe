//! Reads all that `adopt` plans with.

use std::{collections::BTreeSet, fmt::Debug};

use k8s_openapi::{
    NamespaceResourceScope,
    api::{autoscaling::v1::HorizontalPodAutoscaler, core::v1::Node, policy::v1::PodDisruptionBudget},
};
use kube::{
    Api, Resource, ResourceExt,
    api::ListParams,
    core::{Selector, SelectorExt},
};
use serde::de::DeserializeOwned;

use super::{
    api::{ApiError, call_with_retries, list_all},
    workloads::Workloads,
};
use crate::model::storage::adoption::{Autoscaler, Budget, Inventory, Workload};

impl Workloads {
    pub async fn inventory(&self) -> Result<Inventory, ApiError> {
        let (client, all) = (|| self.client.clone(), ListParams::default);
        let (nodes, two) = (Api::<Node>::all(client()), all().limit(2));
        let volumes = list_all("list volumes", &Api::all(client()), all()).await?;
        let mut inventory = Inventory {
            has_several_nodes: call_with_retries("list nodes", || nodes.list(&two)).await?.items.len() > 1,
            workloads: self.list().await?,
            claims: self.list_of("list volume claims").await?,
            autoscalers: self.list_of("list autoscalers").await?.iter().map(autoscaler).collect(),
            limit_ranges: self.list_of("list limit ranges").await?,
            quotas: self.list_of("list quotas").await?,
            files: volumes.iter().collect(),
            volumes,
            drivers: list_all("list CSI drivers", &Api::all(client()), all()).await?.iter().collect(),
            ..Inventory::default()
        };
        let budgets = self.list_of("list disruption budgets").await?;
        inventory.budgets = budgets.into_iter().map(|stored| budget(stored, &inventory)).collect();
        let names: BTreeSet<String> =
            inventory.running_pods().filter_map(Workload::node).map(Into::into).collect();
        for name in names {
            inventory.nodes.extend(
                list_all("list nodes", &nodes, all().fields(&format!("metadata.name={name}"))).await?,
            );
        }
        Ok(inventory)
    }

    async fn list_of<K>(&self, action: &'static str) -> Result<Vec<K>, ApiError>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + DeserializeOwned + Debug,
    {
        list_all(action, &Api::namespaced(self.client.clone(), &self.namespace), ListParams::default()).await
    }
}

fn autoscaler(stored: &HorizontalPodAutoscaler) -> Autoscaler {
    Autoscaler {
        name: stored.name_any(),
        is_of_keda: stored.owner_references().iter().any(|owner| owner.kind == "ScaledObject"),
        scales_from_zero: stored.spec.as_ref().is_some_and(|spec| spec.min_replicas == Some(0)),
    }
}

fn budget(stored: PodDisruptionBudget, inventory: &Inventory) -> Budget {
    let name = stored.name_any();
    let selector = stored.spec.and_then(|spec| Selector::try_from(spec.selector?).ok());
    let is_covered = |workload: &&Workload| {
        selector.as_ref().is_some_and(|selector| selector.matches(&workload.pod_labels()))
    };
    Budget { name, workloads: inventory.stoppable().filter(is_covered).map(ToString::to_string).collect() }
}
