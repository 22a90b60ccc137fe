//! Lists pods, by the fields that the pod rules read.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, ListParams, Object},
};
use serde::Deserialize;

use super::api::{ApiError, for_each_listed};
use crate::model::pods::{self, MIRROR_ANNOTATION, PodSpec, RealIds};

pub struct RunningPod<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub pod: pods::Pod,
    /// By container. Only a node that supports `supplementalGroupsPolicy` reports them.
    pub real_ids: BTreeMap<String, RealIds>,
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

/// Shows `visit` each pod that has not ended. Mirror pods are left out, as admission leaves them out.
pub async fn for_each_running(
    client: &Client,
    namespace: Option<&str>,
    mut visit: impl FnMut(&RunningPod<'_>),
) -> Result<(), ApiError> {
    let resource = ApiResource::erase::<Pod>(&());
    let api: Api<Object<PodSpec, Status>> = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let running = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    for_each_listed("list pods", &api, running, |pod| {
        if !pod.annotations().contains_key(MIRROR_ANNOTATION) {
            let mut for_rules = pods::Pod::from(pod.spec.clone());
            pod.annotations().iter().for_each(|(key, text)| for_rules.annotate(key, text));
            visit(&RunningPod {
                namespace: pod.metadata.namespace.as_deref().unwrap_or_default(),
                name: pod.metadata.name.as_deref().unwrap_or_default(),
                pod: for_rules,
                real_ids: pod.status.as_ref().map(Status::real_ids).unwrap_or_default(),
            });
        }
    })
    .await?;
    Ok(())
}
