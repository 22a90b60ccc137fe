//! The objects of one namespace that `adopt` reads and changes, as plain JSON.

use k8s_openapi::api::{
    apps::v1::Deployment,
    autoscaling::v1::HorizontalPodAutoscaler,
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod},
};
use kube::{
    Api, Client,
    api::{
        ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, LogParams, Patch,
        PatchParams, PostParams,
    },
};
use serde_json::{Value, json};

use super::{
    DEPLOYMENT_NAME, FIELD_MANAGER,
    api::{ApiError, call, call_with_retries, list_as_json},
};
use crate::model::adoption::{Chown, Inventory, Kind, Workload};

/// The image that nsalloc's Deployment names.
pub async fn own_image(client: &Client, home: &str) -> Result<String, ApiError> {
    let deployments = Api::<Deployment>::namespaced(client.clone(), home);
    let deployment =
        call_with_retries("read nsalloc's Deployment", || deployments.get(DEPLOYMENT_NAME)).await?;
    let containers = deployment.spec.and_then(|spec| spec.template.spec).map(|pod| pod.containers);
    let own = containers.into_iter().flatten().find(|container| container.name == DEPLOYMENT_NAME);
    Ok(own.and_then(|container| container.image).unwrap_or_default())
}

/// For a dry run. It sets no ID, and passes Pod Security's `restricted`.
pub fn probe_pod() -> Value {
    let context = json!({
        "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "runAsNonRoot": true,
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "nsalloc-probe-"},
        "spec": {"containers": [{"name": "probe", "image": "probe", "resources": Chown::resources(), "securityContext": context}]},
    })
}

pub struct Workloads {
    client: Client,
    namespace: String,
}

fn resource(kind: Kind) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(kind.group(), "v1", kind.name()))
}

async fn list(action: &'static str, api: Api<DynamicObject>) -> Result<Vec<Value>, ApiError> {
    list_as_json(action, &api, ListParams::default()).await
}

impl Workloads {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self { client: client.clone(), namespace: namespace.into() }
    }

    fn api(&self, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, resource)
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn list(&self) -> Result<Vec<Workload>, ApiError> {
        let mut workloads = Vec::new();
        for kind in Kind::ALL {
            let objects = list("list workloads", self.api(&resource(kind))).await?;
            workloads.extend(objects.into_iter().map(|object| Workload { kind, object }));
        }
        Ok(workloads)
    }

    pub async fn inventory(&self) -> Result<Inventory, ApiError> {
        let volumes = Api::all_with(self.client.clone(), &ApiResource::erase::<PersistentVolume>(&()));
        let (nodes, two) = (Api::<Node>::all(self.client.clone()), ListParams::default().limit(2));
        Ok(Inventory {
            has_several_nodes: call_with_retries("list nodes", || nodes.list(&two)).await?.items.len() > 1,
            workloads: self.list().await?,
            claims: list("list volume claims", self.api(&ApiResource::erase::<PersistentVolumeClaim>(&())))
                .await?,
            autoscalers: list(
                "list autoscalers",
                self.api(&ApiResource::erase::<HorizontalPodAutoscaler>(&())),
            )
            .await?,
            volumes: list("list volumes", volumes).await?,
        })
    }

    pub async fn patch(&self, workload: &Workload, patch: &Value) -> Result<(), ApiError> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let api = self.api(&resource(workload.kind));
        call("change the workload", api.patch(workload.name(), &params, &Patch::Merge(patch))).await?;
        Ok(())
    }

    pub async fn create_pod(&self, pod: &Value, dry_run: bool) -> Result<Workload, ApiError> {
        let create = async {
            let pod: Pod = serde_json::from_value(pod.clone()).map_err(kube::Error::SerdeError)?;
            self.pods().create(&PostParams { dry_run, ..PostParams::default() }, &pod).await
        };
        Ok(Workload { kind: Kind::Pod, object: json!(call("create the pod", create).await?) })
    }

    pub async fn pod(&self, name: &str) -> Result<Workload, ApiError> {
        let pods = self.pods();
        Ok(Workload {
            kind: Kind::Pod,
            object: json!(call_with_retries("read the pod", || pods.get(name)).await?),
        })
    }

    pub async fn log(&self, pod: &str) -> Result<String, ApiError> {
        call("read the pod's log", self.pods().logs(pod, &LogParams::default())).await
    }

    pub async fn delete_pod(&self, name: &str) -> Result<(), ApiError> {
        match call("delete the pod", self.pods().delete(name, &DeleteParams::default())).await {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }
}
