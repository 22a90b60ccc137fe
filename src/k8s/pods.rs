//! Lists pods, by the fields that the pod rules read.

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, ListParams, NotUsed, Object},
};

use super::api::{ApiError, for_each_listed};
use crate::model::pods::{MIRROR_ANNOTATION, PodSpec};

/// Shows `visit` the namespace, name and spec of each pod that has not ended. Mirror pods are left out, as
/// admission leaves them out.
pub async fn for_each_running(
    client: &Client,
    namespace: Option<&str>,
    mut visit: impl FnMut(&str, &str, &PodSpec),
) -> Result<(), ApiError> {
    let resource = ApiResource::erase::<Pod>(&());
    let api: Api<Object<PodSpec, NotUsed>> = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let running = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    for_each_listed("list pods", &api, running, |pod| {
        if !pod.annotations().contains_key(MIRROR_ANNOTATION) {
            visit(&pod.namespace().unwrap_or_default(), &pod.name_any(), &pod.spec);
        }
    })
    .await?;
    Ok(())
}
