//! Reads what the checks need. A read that fails becomes the verdict of each check that depends on it.

use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    apps::v1::Deployment,
    coordination::v1::Lease,
    core::v1::{self as core, Node, PersistentVolume, Secret},
};
use kube::{
    Api, Client,
    api::{ListParams, PostParams},
};
use serde_json::{Value, json};

use crate::{
    admission::tls::days_left,
    allocator::StoreError,
    cli::{Result, connect::Connection, status},
    k8s::{
        DEPLOYMENT_NAME, LEASE_NAME, SECRET_NAME, WEBHOOKS_NAME,
        api::{ApiError, call, list_as_json},
        namespaces::Namespaces,
        permissions,
        webhook_revision::{is_outdated, selects},
        workloads::{Workloads, probe_pod},
    },
    model::{
        doctor::{
            Verdict,
            cluster::{self, Tenants},
            installation::{self, READ_THE_LOG, flag},
            webhooks::{self, APPLY_AGAIN},
        },
        json::items,
        ledger::Ledger,
        namespace::{Namespace, POOL_LABEL},
        pod_mode::{PODS_LABEL, PodMode},
    },
};

/// The error is the verdict of a check that could not get so far.
type Read<T> = std::result::Result<T, Verdict>;

impl From<ApiError> for Verdict {
    fn from(error: ApiError) -> Self {
        match error.code() {
            Some(403) if error.cause().contains(" cannot ") => Self::skipped(error.to_string()),
            Some(404) => {
                Self::failed(error.to_string(), "install nsalloc, or pass its namespace with --namespace")
            }
            _ => Self::failed(error.to_string(), READ_THE_LOG),
        }
    }
}

fn known<T>(read: &Read<T>) -> Read<&T> {
    read.as_ref().map_err(Clone::clone)
}

pub struct Examination {
    client: Client,
    home: String,
    deployment: Read<Value>,
    ledger: Read<Ledger>,
    /// The mutating one and the validating one.
    configurations: Read<[Value; 2]>,
    namespaces: Read<Vec<Namespace>>,
    nodes: Read<Vec<Value>>,
}

impl Examination {
    pub async fn begin(connection: &Connection) -> Result<Self> {
        let (client, home) = (connection.connect().await?, connection.namespace.clone());
        let deployments = Api::<Deployment>::namespaced(client.clone(), &home);
        let deployment: Read<Value> =
            async { Ok(json!(call("read the Deployment", deployments.get(DEPLOYMENT_NAME)).await?)) }.await;
        let configurations = async {
            if deployment.as_ref().is_ok_and(|deployment| flag(deployment, "--webhook-addr").is_none()) {
                return Err(Verdict::skipped("the webhooks are switched off"));
            }
            let mutating = Api::<MutatingWebhookConfiguration>::all(client.clone());
            let validating = Api::<ValidatingWebhookConfiguration>::all(client.clone());
            let action = "read the webhook configurations";
            Ok([
                json!(call(action, mutating.get(WEBHOOKS_NAME)).await?),
                json!(call(action, validating.get(WEBHOOKS_NAME)).await?),
            ])
        }
        .await;
        let ledger = connection.ledger(&client).await.map_err(|error| match error {
            StoreError::Api(error) => error.into(),
            other => {
                Verdict::failed(other.to_string(), "a running nsalloc makes a new one within two minutes")
            }
        });
        let mut all = Vec::new();
        let listed = Namespaces::new(&client).for_each(|namespace| all.push(namespace)).await;
        let nodes =
            list_as_json("list nodes", &Api::<Node>::all(client.clone()), ListParams::default()).await;
        let (namespaces, nodes) = (listed.map(|_| all).map_err(Into::into), nodes.map_err(Into::into));
        Ok(Self { client, home, deployment, ledger, configurations, namespaces, nodes })
    }

    pub async fn verdicts(&self) -> Vec<(&'static str, Verdict)> {
        let checks = [
            ("replicas", known(&self.deployment).map(installation::replicas)),
            ("leader", self.leader().await),
            ("ledger", self.ledger()),
            ("configuration", self.configuration().await),
            ("permissions", self.permissions().await),
            ("certificate", self.certificate().await),
            ("versions", self.versions().await),
            ("new namespaces", self.birth().await),
            ("new pods", self.fill().await),
            ("selectors", self.webhooks().map(|all| webhooks::selectors(&all))),
            ("default mode", self.default_mode()),
            ("webhook revision", self.revision()),
            ("nodes", self.strict_groups()),
            ("host paths", self.host_paths().await),
            ("shared volumes", self.shared_volumes().await),
            ("user namespaces", self.user_namespaces()),
            ("pools", known(&self.ledger).map(cluster::room)),
            ("SELinux", Ok(cluster::selinux())),
        ];
        checks.into_iter().map(|(name, read)| (name, read.unwrap_or_else(|verdict| verdict))).collect()
    }

    fn webhooks(&self) -> Read<Vec<Value>> {
        Ok(known(&self.configurations)?
            .iter()
            .flat_map(|stored| items(&stored["webhooks"]))
            .cloned()
            .collect())
    }

    /// Without the namespaces that are exempt from the pod webhooks.
    fn tenants(&self) -> Read<Tenants<'_>> {
        let (default, webhooks) = (installation::default_mode(known(&self.deployment)?), self.webhooks()?);
        let with_modes =
            known(&self.namespaces)?.iter().map(|namespace| (namespace, namespace.pods.unwrap_or(default)));
        let tenants = with_modes.filter(|&(namespace, mode)| {
            let labels = || {
                [("kubernetes.io/metadata.name", &*namespace.name), (PODS_LABEL, mode.name())]
                    .map(|(key, value)| (key.into(), value.into()))
            };
            mode >= PodMode::Fill
                && !namespace.terminating
                && selects(&webhooks, "fill-pods.nsalloc.dev", &labels().into())
        });
        Ok(tenants.map(|tenant| (&*tenant.0.name, tenant)).collect())
    }

    async fn leader(&self) -> Read<Verdict> {
        let lease =
            call("read the Lease", Api::<Lease>::namespaced(self.client.clone(), &self.home).get(LEASE_NAME))
                .await?;
        Ok(status::leader(lease)
            .map_or_else(|| Verdict::failed("no replica leads", READ_THE_LOG), Verdict::passed))
    }

    fn ledger(&self) -> Read<Verdict> {
        if known(&self.ledger)?.is_rebuilding() {
            return Ok(Verdict::failed("it is being rebuilt, and no block is handed out", "wait a minute"));
        }
        Ok(Verdict::passed("it can be read"))
    }

    async fn configuration(&self) -> Read<Verdict> {
        Ok(match status::why_not_in_force(&self.client, &self.home, known(&self.ledger)?).await? {
            Some(trouble) => Verdict::failed(trouble, "correct it, and try it with `nsalloc config check`"),
            None => Verdict::passed("it is in force"),
        })
    }

    async fn permissions(&self) -> Read<Verdict> {
        let deployment = known(&self.deployment)?;
        let has = |name| flag(deployment, name).is_some();
        let issues_certificates = has("--webhook-addr").then(|| !has("--external-certificate"));
        let needs = permissions::needs(&self.home, issues_certificates, has("--hold-volumes"));
        let account =
            deployment["spec"]["template"]["spec"]["serviceAccountName"].as_str().unwrap_or("default");
        let missing = permissions::lacked_by_account(&self.client, &self.home, account, &needs).await?;
        Ok(Verdict::unless_any(&missing, "nsalloc has all that it needs", "nsalloc may not", APPLY_AGAIN))
    }

    async fn certificate(&self) -> Read<Verdict> {
        let (webhooks, secrets) =
            (self.webhooks()?, Api::<Secret>::namespaced(self.client.clone(), &self.home));
        let secret = call("read the certificate", secrets.get(SECRET_NAME)).await?;
        Ok(installation::certificate(days_left(&secret.data.unwrap_or_default()), &webhooks))
    }

    async fn versions(&self) -> Read<Verdict> {
        let kubernetes = call("ask for Kubernetes' version", self.client.apiserver_version()).await?;
        Ok(installation::versions(
            env!("CARGO_PKG_VERSION"),
            known(&self.deployment)?,
            &kubernetes.git_version,
        ))
    }

    async fn birth(&self) -> Read<Verdict> {
        if self.webhooks()?.iter().all(|webhook| webhook["name"] != "birth.nsalloc.dev") {
            return Ok(Verdict::skipped("webhooks.birth is off, so they get their values a moment later"));
        }
        let roomiest = known(&self.ledger)?
            .usages()
            .max_by_key(|(_, usage)| usage.free)
            .map(|(pool, _)| pool.name.clone());
        let mut probe = core::Namespace::default();
        probe.metadata.name = Some(format!("nsalloc-doctor-{:08x}", rand::random::<u32>()));
        probe.metadata.labels = roomiest.map(|pool| [(POOL_LABEL.into(), pool)].into());
        let (api, dry_run) =
            (Api::all(self.client.clone()), PostParams { dry_run: true, ..PostParams::default() });
        let born = call("create a namespace as a dry run", api.create(&dry_run, &probe)).await?;
        Ok(match Namespace::from(&born.metadata).written.values().range {
            Some(range) => Verdict::passed(format!("a dry run is born with {range}")),
            None => Verdict::failed(
                "a dry run gets no values",
                "let the API server reach nsalloc's webhook port, and see that a pool has room",
            ),
        })
    }

    async fn fill(&self) -> Read<Verdict> {
        let (tenants, config) = (self.tenants()?, known(&self.ledger)?.config());
        let mut filled =
            tenants.values().filter(|&&(_, mode)| mode == PodMode::Isolate || config.pods.fill_run_as_user);
        let Some((namespace, _)) = filled.next() else {
            return Ok(Verdict::skipped(
                "no namespace has its pods filled yet; label one nsalloc.dev/pods=isolate",
            ));
        };
        let name = &namespace.name;
        let pod = match Workloads::new(&self.client, name).create_pod(&probe_pod(), true).await {
            // Another policy's refusal says nothing about nsalloc.
            Err(error) if error.is_refusal() && !error.cause().contains("nsalloc.dev") => {
                return Ok(Verdict::skipped(error.to_string()));
            }
            outcome => outcome?,
        };
        Ok(match pod.object["spec"]["securityContext"]["runAsUser"].as_u64() {
            Some(uid) => Verdict::passed(format!("a dry run in {name} gets the UID {uid}")),
            None => Verdict::failed(
                format!("a dry run in {name} gets no UID"),
                "let the API server reach nsalloc's webhook port",
            ),
        })
    }

    fn default_mode(&self) -> Read<Verdict> {
        let (mode, all) = (installation::default_mode(known(&self.deployment)?), self.webhooks()?);
        Ok(webhooks::default_mode(mode, |name, labels| selects(&all, name, labels)))
    }

    fn revision(&self) -> Read<Verdict> {
        let annotations = |stored: &Value| {
            serde_json::from_value(stored["metadata"]["annotations"].clone()).unwrap_or_default()
        };
        if known(&self.configurations)?.iter().any(|stored| is_outdated(&annotations(stored))) {
            return Ok(Verdict::failed("the configurations are older than this command", APPLY_AGAIN));
        }
        Ok(Verdict::passed("the configurations are current"))
    }

    fn strict_groups(&self) -> Read<Verdict> {
        Ok(cluster::strict_groups(known(&self.nodes)?, known(&self.ledger)?.config(), &self.tenants()?))
    }

    async fn host_paths(&self) -> Read<Verdict> {
        let labelled =
            ListParams::default().labels("pod-security.kubernetes.io/enforce in (baseline,restricted)");
        let confined =
            list_as_json("list namespaces", &Api::<core::Namespace>::all(self.client.clone()), labelled)
                .await?;
        Ok(cluster::host_paths(&confined, &self.tenants()?))
    }

    async fn shared_volumes(&self) -> Read<Verdict> {
        let api = Api::<PersistentVolume>::all(self.client.clone());
        Ok(cluster::shared_volumes(
            &list_as_json("list volumes", &api, ListParams::default()).await?,
            &self.tenants()?,
        ))
    }

    fn user_namespaces(&self) -> Read<Verdict> {
        Ok(cluster::user_namespaces(known(&self.nodes)?, known(&self.ledger)?.config()))
    }
}
