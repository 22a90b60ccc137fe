//! Makes and removes what the probe needs in the cluster. Its names tell a later run what an earlier one has left.

use std::time::Duration;

use k8s_openapi::api::core::v1::{
    Namespace, PersistentVolume, PersistentVolumeClaim, Pod, Secret, ServiceAccount,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    cli::{Result, connect::Connection, output::note},
    k8s::{
        api::{call, list_all, unless_gone},
        namespaces::Namespaces,
        workloads::{Workloads, own_deployment, own_image},
    },
    model::{
        allocation::ledger::Ledger,
        config::Config,
        pods::Tenant,
        reports::probe::{
            Seen,
            pods::{self, Own, ProbePods},
        },
        storage::provisioners::serves_disks,
        text::joined,
        values::{
            namespace::POOL_LABEL,
            pod_mode::{PODS_LABEL, PodMode},
        },
    },
};

const PREFIX: &str = "nsalloc-probe-";
const LABEL: &str = "nsalloc.dev/probe";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const POLL: Duration = Duration::from_millis(300);
/// For namespaces to come and go, however short the timeout for pods is.
const LEAST_PATIENCE: Duration = Duration::from_mins(1);

pub struct Rig {
    pub client: Client,
    /// The names of its two namespaces.
    pub tenant: String,
    pub bench: String,
    timeout: Duration,
}

/// Gives what `look` finds, or nothing once `timeout` has passed.
async fn await_some<T>(timeout: Duration, look: impl AsyncFn() -> Result<Option<T>>) -> Result<Option<T>> {
    let began = Instant::now();
    loop {
        let found = look().await?;
        if found.is_some() || began.elapsed() > timeout {
            return Ok(found);
        }
        sleep(POLL).await;
    }
}

/// The namespace of its claim, if a probe made that and a provisioner then the volume.
fn probe_of(volume: &PersistentVolume) -> Option<&str> {
    let claim = volume.spec.as_ref()?.claim_ref.as_ref()?;
    let is_made =
        volume.annotations().contains_key(PROVISIONED_BY) && claim.name.as_deref() == Some(pods::CLAIM);
    claim.namespace.as_deref().filter(|namespace| is_made && namespace.starts_with(PREFIX))
}

/// Whether its driver is known to give each claim storage of its own. Another may hand out a folder that is in use.
pub fn is_new_disk(volume: &PersistentVolume) -> bool {
    volume.spec.as_ref().and_then(|spec| spec.csi.as_ref()).is_some_and(|csi| serves_disks(&csi.driver))
}

fn policy_of(volume: &PersistentVolume) -> Option<&str> {
    volume.spec.as_ref()?.persistent_volume_reclaim_policy.as_deref()
}

impl Rig {
    pub fn new(client: Client, timeout: Duration) -> Self {
        let name = format!("{PREFIX}{:08x}", rand::random::<u32>());
        Self { client, tenant: format!("{name}-tenant"), bench: format!("{name}-bench"), timeout }
    }

    fn patience(&self) -> Duration {
        self.timeout.max(LEAST_PATIENCE)
    }

    pub async fn set_up(&self, connection: &Connection) -> Result<ProbePods> {
        let deployment = own_deployment(&self.client, &connection.namespace).await?;
        let ledger = connection.ledger(&self.client).await?;
        self.create_namespace(&self.tenant, PodMode::Isolate, &ledger).await?;
        self.create_namespace(&self.bench, PodMode::Off, &ledger).await?;
        let pull_secrets =
            deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()?.image_pull_secrets.clone());
        for secret in pull_secrets.iter().flatten() {
            self.copy_secret(&connection.namespace, &secret.name).await?;
        }
        let config = ledger.config();
        Ok(ProbePods {
            image: own_image(deployment),
            pull_secrets,
            tenant: self.await_values(&self.tenant, config).await?,
            bench: self.await_values(&self.bench, config).await?,
            groups_policy: config.pods.strict_groups.then(|| "Strict".into()),
        })
    }

    async fn create_namespace(&self, name: &str, mode: PodMode, ledger: &Ledger) -> Result<()> {
        let mut namespace = Namespace::default();
        namespace.metadata.name = Some(name.into());
        namespace
            .labels_mut()
            .extend([(LABEL.into(), "true".into()), (PODS_LABEL.into(), mode.name().into())]);
        if ledger.geometry().choose(None).is_err() {
            namespace
                .labels_mut()
                .extend(ledger.roomiest_pool().map(|pool| (POOL_LABEL.into(), pool.into())));
        }
        call("create a namespace", Api::all(self.client.clone()).create(&PostParams::default(), &namespace))
            .await?;
        Ok(())
    }

    async fn copy_secret(&self, home: &str, name: &str) -> Result<()> {
        let secrets = |namespace| Api::<Secret>::namespaced(self.client.clone(), namespace);
        let original = call("read nsalloc's pull secret", secrets(home).get(name)).await?;
        let copy =
            Secret { metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }, ..original };
        for namespace in [&self.tenant, &self.bench] {
            call("copy nsalloc's pull secret", secrets(namespace).create(&PostParams::default(), &copy))
                .await?;
        }
        Ok(())
    }

    /// And for its service account, without which it gets no pods.
    async fn await_values(&self, name: &str, config: &Config) -> Result<Own> {
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), name);
        let own = await_some(self.patience(), async || {
            let has_account = call("read a service account", accounts.get_opt("default")).await?.is_some();
            let Some(namespace) = Namespaces::new(&self.client).get(name).await?.filter(|_| has_account)
            else {
                return Ok(None);
            };
            let Ok(tenant) = Tenant::new(&namespace, config) else { return Ok(None) };
            Ok(Some(Own { ids: tenant.own_ids()?, level: namespace.written.values().level }))
        });
        Ok(own
            .await?
            .ok_or(format!("namespace {name} got no values or no service account; run `nsalloc doctor`"))?)
    }

    pub async fn create_claim(&self, class: &str) -> Result<()> {
        let claims = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), &self.bench);
        call("create a claim", claims.create(&PostParams::default(), &pods::claim(class))).await?;
        Ok(())
    }

    pub fn own_volume<'a>(&self, volumes: &'a [PersistentVolume]) -> Option<&'a PersistentVolume> {
        volumes.iter().find(|volume| probe_of(volume) == Some(&self.bench))
    }

    /// Then its storage goes with it, even if its class would retain that.
    pub async fn mark_as_empty(&self, volume: &PersistentVolume) -> Result<()> {
        self.patch(volume, json!({"metadata": {"labels": {LABEL: "true"}}})).await
    }

    async fn patch(&self, volume: &PersistentVolume, patch: Value) -> Result<()> {
        let (name, params, patch) = (volume.name_any(), PatchParams::default(), Patch::Merge(patch));
        Ok(unless_gone(call("change the volume", self.volumes().patch(&name, &params, &patch)).await)?)
    }

    fn volumes(&self) -> Api<PersistentVolume> {
        Api::all(self.client.clone())
    }

    pub async fn run(&self, namespace: &str, pod: &Pod) -> Seen {
        let workloads = Workloads::new(&self.client, namespace);
        let seen: Result<Seen> = async {
            let name = workloads.create_pod(pod, false).await?.name_any();
            await_some(self.timeout, async || Ok(workloads.pod(&name).await?.has_ended().then_some(())))
                .await?;
            let pod = workloads.pod(&name).await?;
            let seen = if pod.has_succeeded() {
                Ok(serde_json::from_str(&workloads.log(&name).await?)?)
            } else {
                let causes = [pod.trouble()].into_iter().chain(workloads.last_warning(&pod).await?);
                let causes = joined(causes.filter(|cause| !cause.is_empty()), "; ");
                Err(if causes.is_empty() { "it did not end in time".into() } else { causes })
            };
            workloads.delete_pod(&name).await?;
            Ok(seen)
        }
        .await;
        seen.unwrap_or_else(|error| Err(error.to_string()))
    }

    /// Also what earlier runs have left.
    pub async fn remove_all(&self) -> Result<()> {
        match await_some(self.patience(), async || Ok(self.remove_some().await?.is_empty().then_some(())))
            .await?
        {
            Some(()) => Ok(()),
            None => Err(format!("{} did not go in time", self.remove_some().await?.join(", ")).into()),
        }
    }

    /// Names what is still there.
    async fn remove_some(&self) -> Result<Vec<String>> {
        let mut left = Vec::new();
        // Before their claims go, which is when a provisioner deletes files.
        for volume in list_all("list volumes", &self.volumes(), ListParams::default()).await? {
            if let Some(namespace) = probe_of(&volume) {
                self.settle(&volume, namespace).await?;
                left.push(volume.name_any());
            }
        }
        let namespaces = Api::<Namespace>::all(self.client.clone());
        for name in Namespaces::new(&self.client).names_matching(LABEL).await? {
            if name.starts_with(PREFIX) {
                unless_gone(
                    call("delete a namespace", namespaces.delete(&name, &DeleteParams::default())).await,
                )?;
                left.push(name);
            }
        }
        Ok(left)
    }

    /// Has its storage deleted only if that is known to be the probe's alone, whatever its class says.
    async fn settle(&self, volume: &PersistentVolume, namespace: &str) -> Result<()> {
        let is_own = volume.labels().contains_key(LABEL) || is_new_disk(volume);
        let policy = if is_own { "Delete" } else { "Retain" };
        if policy_of(volume) != Some(policy) {
            return self.patch(volume, json!({"spec": {"persistentVolumeReclaimPolicy": policy}})).await;
        }
        let is_due = !is_own && volume.metadata.deletion_timestamp.is_none();
        if is_due && Namespaces::new(&self.client).get(namespace).await?.is_none() {
            let name = volume.name_any();
            note(format_args!("the storage behind volume {name} is kept, since it was not seen to be empty"));
            unless_gone(
                call("delete a volume", self.volumes().delete(&name, &DeleteParams::default())).await,
            )?;
        }
        Ok(())
    }
}
