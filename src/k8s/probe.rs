//! Makes and removes what `doctor --probe` needs in the cluster. Its names tell a later run what an earlier one has left.

use std::time::Duration;

use k8s_openapi::api::{
    core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Secret, ServiceAccount},
    storage::v1::StorageClass,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    FIELD_MANAGER,
    api::{ApiError, call, create, delete, list, merge, unless_gone},
    namespaces::Namespaces,
    workloads::Workloads,
};
use crate::model::{
    allocation::Ledger,
    assess::probe::{
        Cleanup, LABEL, PREFIX, Seen, cleanup, must_await_volume,
        pods::{self, Own, ProbePods},
        probe_of,
    },
    cluster::OwnDeployment,
    config::Config,
    pods::Tenant,
    text::joined,
    values::{PODS_LABEL, POOL_LABEL, PodMode},
};

const POLL: Duration = Duration::from_millis(300);
/// For namespaces to come and go, however short the timeout for pods is.
const LEAST_PATIENCE: Duration = Duration::from_mins(1);

type Result<T> = std::result::Result<T, ApiError>;

pub struct Probe {
    client: Client,
    /// The names of its two namespaces.
    pub tenant: String,
    pub bench: String,
    timeout: Duration,
}

/// Gives what `look` finds, or nothing once `timeout` has passed.
async fn await_some<T>(
    timeout: Duration,
    mut look: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let began = Instant::now();
    loop {
        let found = look().await?;
        if found.is_some() || began.elapsed() > timeout {
            return Ok(found);
        }
        sleep(POLL).await;
    }
}

impl Probe {
    pub fn new(client: Client, timeout: Duration) -> Self {
        let name = format!("{PREFIX}{:08x}", rand::random::<u32>());
        Self { client, tenant: format!("{name}-tenant"), bench: format!("{name}-bench"), timeout }
    }

    pub async fn nodes(&self) -> Result<Vec<Node>> {
        list("list nodes", &Api::all(self.client.clone()), Clone::clone).await
    }

    pub async fn volumes(&self) -> Result<Vec<PersistentVolume>> {
        list("list volumes", &Api::all(self.client.clone()), Clone::clone).await
    }

    pub async fn set_up(&self, home: &str, own: &OwnDeployment, ledger: &Ledger) -> Result<ProbePods> {
        self.create_namespace(&self.tenant, PodMode::Isolate, ledger).await?;
        self.create_namespace(&self.bench, PodMode::Off, ledger).await?;
        for secret in &own.pull_secrets {
            self.copy_secret(home, &secret.name).await?;
        }
        let config = ledger.config();
        Ok(ProbePods {
            image: own.image.clone(),
            pull_secrets: own.pull_secrets.clone(),
            tenant: self.await_values(&self.tenant, config).await?,
            bench: self.await_values(&self.bench, config).await?,
            groups_policy: config.pods.strict_groups.then_some("Strict"),
        })
    }

    async fn create_namespace(&self, name: &str, mode: PodMode, ledger: &Ledger) -> Result<()> {
        let mut namespace = Namespace::default();
        namespace.metadata.name = Some(name.into());
        let pool = ledger.roomiest_pool().filter(|_| ledger.geometry().choose(None).is_err());
        let labels = [(LABEL, "true"), (PODS_LABEL, mode.name())]
            .into_iter()
            .chain(pool.map(|pool| (POOL_LABEL, pool)));
        namespace.labels_mut().extend(labels.map(|(key, value)| (key.into(), value.into())));
        create("create a namespace", &Api::all(self.client.clone()), &namespace).await.map(drop)
    }

    async fn copy_secret(&self, home: &str, name: &str) -> Result<()> {
        let secrets = |namespace| Api::<Secret>::namespaced(self.client.clone(), namespace);
        let original = call("read nsalloc's pull secret", secrets(home).get(name)).await?;
        let copy =
            Secret { metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }, ..original };
        for namespace in [&self.tenant, &self.bench] {
            create("copy nsalloc's pull secret", &secrets(namespace), &copy).await?;
        }
        Ok(())
    }

    /// It waits for the namespace's service account too, without which it gets no pods.
    async fn await_values(&self, name: &str, config: &Config) -> Result<Own> {
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), name);
        let own = await_some(self.timeout.max(LEAST_PATIENCE), async || {
            let has_account = call("read a service account", accounts.get_opt("default")).await?.is_some();
            let namespace = Namespaces::new(&self.client).get(name).await?.filter(|_| has_account);
            Ok(namespace.and_then(|namespace| {
                let ids = Tenant::new(&namespace, config).ok()?.own_ids().ok()?;
                Some(Own { ids, level: namespace.written.values().level })
            }))
        });
        let cause = format!("namespace {name} got no values or no service account; run `nsalloc doctor`");
        own.await?.ok_or(ApiError::unanswered("set up the probe", cause))
    }

    pub async fn create_claim(&self, class: &str) -> Result<()> {
        let claims = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), &self.bench);
        let (params, claim) = (PatchParams::apply(FIELD_MANAGER), Patch::Apply(pods::claim(class)));
        call("create a claim", claims.patch(pods::CLAIM, &params, &claim)).await?;
        Ok(())
    }

    /// Its storage is then deleted afterwards, even if its class would retain that.
    pub async fn mark_as_empty(&self, volume: &PersistentVolume) -> Result<()> {
        self.patch(volume, json!({"metadata": {"labels": {LABEL: "true"}}})).await
    }

    async fn patch(&self, volume: &PersistentVolume, patch: Value) -> Result<()> {
        let api = Api::<PersistentVolume>::all(self.client.clone());
        unless_gone(merge("change the volume", &api, &volume.name_any(), &patch).await)
    }

    pub async fn run(&self, namespace: &str, pod: &Value) -> Seen {
        let workloads = Workloads::new(&self.client, namespace);
        let seen: Result<Seen> = async {
            let created = workloads.create_pod(pod, false).await?;
            let name = created.name();
            await_some(self.timeout, async || Ok(workloads.pod(name).await?.has_ended().then_some(())))
                .await?;
            let pod = workloads.pod(name).await?;
            let seen = if pod.has_succeeded() {
                serde_json::from_str(&workloads.log(name).await?).map_err(|error| error.to_string())
            } else {
                let causes = [pod.trouble()].into_iter().chain(workloads.last_warning(&pod).await?);
                let causes = joined(causes.filter(|cause| !cause.is_empty()), "; ");
                Err(if causes.is_empty() { "it did not end in time".into() } else { causes })
            };
            workloads.delete_pod(name).await?;
            Ok(seen)
        }
        .await;
        seen.unwrap_or_else(|error| Err(error.to_string()))
    }

    /// Also what earlier runs have left. `on_kept` gets each volume whose storage is kept.
    pub async fn remove_all(&self, on_kept: impl Fn(&str)) -> Result<()> {
        let mut left = Vec::new();
        let is_gone = async || {
            left = self.remove_some(&on_kept).await?;
            Ok(left.is_empty().then_some(()))
        };
        let gone = await_some(self.timeout.max(LEAST_PATIENCE), is_gone).await?;
        gone.ok_or(ApiError::unanswered("clean up", format!("{} did not go in time", left.join(", "))))
    }

    /// Names what is still there.
    async fn remove_some(&self, on_kept: &impl Fn(&str)) -> Result<Vec<String>> {
        let (namespaces, mut left) = (Namespaces::new(&self.client), Vec::new());
        // Before the volumes are listed, so that the list has the volume of each claim that is seen to be bound.
        let mut ready_to_go = Vec::new();
        for name in
            namespaces.names_matching(LABEL).await?.into_iter().filter(|name| name.starts_with(PREFIX))
        {
            if self.may_get_a_volume(&name).await? {
                left.push(format!("{name} (a provisioner may still be making its volume)"));
            } else {
                ready_to_go.push(name);
            }
        }
        // Before their claims go, which is when a provisioner deletes files.
        for volume in self.volumes().await? {
            let (Some(namespace), name) = (probe_of(&volume), volume.name_any()) else { continue };
            match cleanup(&volume) {
                Cleanup::SetReclaimPolicy(policy) => {
                    self.patch(&volume, json!({"spec": {"persistentVolumeReclaimPolicy": policy}})).await?;
                }
                Cleanup::DeleteObject if namespaces.get(namespace).await?.is_none() => {
                    on_kept(&name);
                    delete("delete a volume", &Api::<PersistentVolume>::all(self.client.clone()), &name)
                        .await?;
                }
                Cleanup::DeleteObject | Cleanup::Wait => {}
            }
            left.push(name);
        }
        for name in ready_to_go {
            delete("delete a namespace", &namespaces.api(), &name).await?;
            left.push(name);
        }
        Ok(left)
    }

    /// If no provisioner has begun to work for the namespace's claim, this deletes the claim, so that none does.
    async fn may_get_a_volume(&self, namespace: &str) -> Result<bool> {
        let claims = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), namespace);
        let Some(claim) = call("read the claim", claims.get_opt(pods::CLAIM)).await? else {
            return Ok(false);
        };
        let spec = claim.spec.clone().unwrap_or_default();
        if spec.volume_name.is_some() || claim.metadata.deletion_timestamp.is_some() {
            return Ok(false);
        }
        let classes = Api::<StorageClass>::all(self.client.clone());
        let class =
            call("read the class", classes.get_opt(&spec.storage_class_name.unwrap_or_default())).await?;
        if class.is_some_and(|class| must_await_volume(&claim, &class)) {
            return Ok(true);
        }
        let unchanged = Preconditions { resource_version: claim.resource_version(), uid: None };
        let params = DeleteParams::default().preconditions(unchanged);
        match call("delete the claim", claims.delete(pods::CLAIM, &params)).await {
            Err(error) if error.is_outdated() => Ok(true),
            outcome => outcome.map(|_| false),
        }
    }
}
