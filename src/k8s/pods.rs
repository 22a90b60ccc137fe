//! Lists pods, by the fields that the pod rules read.

use std::collections::{BTreeMap, HashSet};

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, ListParams, Object, PartialObjectMeta},
};
use serde::Deserialize;

use super::api::{ApiError, api_in, for_each_listed, list_all};
use crate::model::pods::{self, PodSpec, RealIds, RunningPod};

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    #[serde(flatten)]
    for_rules: PodSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "they are Kubernetes' names")]
struct Status {
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
    ephemeral_container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Clone, Deserialize)]
struct ContainerStatus {
    name: String,
    user: Option<User>,
}

#[derive(Debug, Clone, Deserialize)]
struct User {
    linux: Option<RealIds>,
}

impl Status {
    fn real_ids(&self) -> BTreeMap<String, RealIds> {
        let all =
            [&self.init_container_statuses, &self.container_statuses, &self.ephemeral_container_statuses];
        let reported = |status: &ContainerStatus| Some((status.name.clone(), status.user.clone()?.linux?));
        all.into_iter().flatten().filter_map(reported).collect()
    }
}

/// None for someone who may not list nodes, so that no pod is excused unseen.
async fn windows_nodes(client: &Client) -> HashSet<String> {
    let api = Api::<PartialObjectMeta<Node>>::all(client.clone());
    let nodes = list_all("list nodes", &api, ListParams::default().labels("kubernetes.io/os=windows")).await;
    nodes.iter().flatten().map(ResourceExt::name_any).collect()
}

/// Shows `visit` each pod that has not ended. That includes mirror pods, since any pod can be annotated as one.
pub async fn for_each_running(
    client: &Client,
    namespace: Option<&str>,
    mut visit: impl FnMut(RunningPod),
) -> Result<(), ApiError> {
    let (resource, windows_nodes) = (ApiResource::erase::<Pod>(&()), windows_nodes(client).await);
    let api = api_in::<Object<Spec, Status>>(client, namespace, &resource);
    let running = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    for_each_listed("list pods", &api, running, |listed| {
        let mut pod = RunningPod {
            namespace: listed.namespace().unwrap_or_default(),
            name: listed.name_any(),
            node: listed.spec.node_name.clone(),
            pod: pods::Pod::from(listed.spec.for_rules.clone()),
            real_ids: listed.status.as_ref().map(Status::real_ids).unwrap_or_default(),
            fault: None,
        };
        listed.annotations().iter().for_each(|(key, text)| pod.pod.annotate(key, text));
        if let Some(node) = listed.spec.node_name.as_ref().filter(|&node| !windows_nodes.contains(node)) {
            pod.note_linux_node(node);
        }
        visit(pod);
    })
    .await?;
    Ok(())
}
