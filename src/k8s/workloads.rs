//! Pods and what makes them, as the commands read and change them.

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{
        Capabilities, Container, Event, Pod, PodSecurityContext, PodSpec, ResourceRequirements,
        SeccompProfile, SecurityContext,
    },
};
use kube::{
    Api, Client,
    api::{
        ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, LogParams, ObjectMeta, Patch,
        PatchParams, PostParams,
    },
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    DEPLOYMENT_NAME, FIELD_MANAGER,
    api::{ApiError, api_in, call, call_with_retries, for_each_listed, list_all, unless_gone},
};
use crate::model::storage::adoption::{Workload, WorkloadKind};

/// Of the pods that are only ever dry runs, so that one exception lets them all past a policy.
const PROBE_PREFIX: &str = "nsalloc-probe-";
const LAST_LINES: i64 = 15;

pub async fn own_deployment(client: &Client, home: &str) -> Result<Deployment, ApiError> {
    let deployments = Api::<Deployment>::namespaced(client.clone(), home);
    call_with_retries("read nsalloc's Deployment", || deployments.get(DEPLOYMENT_NAME)).await
}

/// The image that nsalloc's Deployment names.
pub fn own_image(deployment: Deployment) -> String {
    let containers = deployment.spec.and_then(|spec| spec.template.spec).map(|pod| pod.containers);
    let own = containers.into_iter().flatten().find(|container| container.name == DEPLOYMENT_NAME);
    own.and_then(|container| container.image).unwrap_or_default()
}

/// For a dry run. It sets no ID, and passes Pod Security's `restricted`.
pub fn probe_pod(image: &str, resources: ResourceRequirements) -> Pod {
    let context = SecurityContext {
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
        run_as_non_root: Some(true),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
        ..SecurityContext::default()
    };
    let container = Container {
        name: "probe".into(),
        image: Some(image.into()),
        resources: Some(resources),
        security_context: Some(context),
        ..Container::default()
    };
    Pod {
        metadata: ObjectMeta { generate_name: Some(PROBE_PREFIX.into()), ..ObjectMeta::default() },
        spec: Some(PodSpec { containers: vec![container], ..PodSpec::default() }),
        status: None,
    }
}

/// The security context of a pod that the API server has admitted.
pub fn security_context(pod: Pod) -> PodSecurityContext {
    pod.spec.and_then(|spec| spec.security_context).unwrap_or_default()
}

pub struct Workloads {
    pub(super) client: Client,
    pub(super) namespace: String,
}

fn resource(kind: WorkloadKind) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(kind.group(), "v1", kind.name()))
}

fn read(kind: WorkloadKind, object: &impl Serialize) -> Result<Workload, ApiError> {
    Workload::read(kind, &json!(object))
        .map_err(|error| ApiError::new("read a workload", &kube::Error::SerdeError(error)))
}

/// Shows `visit` each workload of these kinds from whose template pods may yet come.
pub async fn for_each_source_of_pods(
    client: &Client,
    namespace: Option<&str>,
    kinds: &[WorkloadKind],
    mut visit: impl FnMut(&Workload),
) -> Result<(), ApiError> {
    let mut outcome = Ok(());
    for &kind in kinds.iter().filter(|&&kind| kind != WorkloadKind::Pod) {
        let api = api_in::<DynamicObject>(client, namespace, &resource(kind));
        for_each_listed("list workloads", &api, ListParams::default(), |object| match read(kind, object) {
            Ok(workload) if workload.is_source_of_pods() => visit(&workload),
            Ok(_) => {}
            Err(error) => outcome = Err(error),
        })
        .await?;
    }
    outcome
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
        for kind in WorkloadKind::ALL {
            for object in
                list_all("list workloads", &self.api(&resource(kind)), ListParams::default()).await?
            {
                workloads.push(read(kind, &object)?);
            }
        }
        Ok(workloads)
    }

    pub async fn patch(&self, workload: &Workload, patch: &Value) -> Result<(), ApiError> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let api = self.api(&resource(workload.kind));
        call("change the workload", api.patch(workload.name(), &params, &Patch::Merge(patch))).await?;
        Ok(())
    }

    pub async fn create_pod(&self, pod: &Pod, dry_run: bool) -> Result<Pod, ApiError> {
        call("create the pod", self.pods().create(&PostParams { dry_run, ..PostParams::default() }, pod))
            .await
    }

    /// A dry run of a pod that has no name yet. Gives it as it is admitted.
    pub async fn try_template(&self, mut pod: Value) -> Result<Workload, ApiError> {
        pod["metadata"]["generateName"] = PROBE_PREFIX.into();
        let api = self.api(&resource(WorkloadKind::Pod));
        let params = PostParams { dry_run: true, ..PostParams::default() };
        let create = async {
            api.create(&params, &serde_json::from_value(pod).map_err(kube::Error::SerdeError)?).await
        };
        read(WorkloadKind::Pod, &call("create the pod", create).await?)
    }

    pub async fn pod(&self, name: &str) -> Result<Workload, ApiError> {
        let pods = self.pods();
        read(WorkloadKind::Pod, &call_with_retries("read the pod", || pods.get(name)).await?)
    }

    pub async fn log(&self, pod: &str) -> Result<String, ApiError> {
        self.read_log(pod, &LogParams::default()).await
    }

    /// With `is_of_earlier_run`, that of the container before its last restart.
    pub async fn end_of_log(
        &self,
        pod: &str,
        container: &str,
        is_of_earlier_run: bool,
    ) -> Result<String, ApiError> {
        let params = LogParams {
            container: Some(container.into()),
            tail_lines: Some(LAST_LINES),
            previous: is_of_earlier_run,
            ..LogParams::default()
        };
        self.read_log(pod, &params).await
    }

    async fn read_log(&self, pod: &str, params: &LogParams) -> Result<String, ApiError> {
        let pods = self.pods();
        call_with_retries("read the pod's log", || pods.logs(pod, params)).await
    }

    /// Only an Event tells why a volume is not mounted, or why a controller has no pod.
    pub async fn last_warning(&self, about: &Workload) -> Result<Option<String>, ApiError> {
        let fields = format!("type=Warning,involvedObject.uid={}", about.uid().unwrap_or_default());
        let api = Api::<Event>::namespaced(self.client.clone(), &self.namespace);
        let events = list_all("list events", &api, ListParams::default().fields(&fields)).await?;
        Ok(events
            .into_iter()
            .max_by_key(|event| event.last_timestamp.clone())
            .and_then(|event| event.message))
    }

    pub async fn delete_pod(&self, name: &str) -> Result<(), ApiError> {
        unless_gone(call("delete the pod", self.pods().delete(name, &DeleteParams::default())).await)
    }
}
