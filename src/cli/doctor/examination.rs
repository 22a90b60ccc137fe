//! Reads what the checks need. A read that fails becomes the verdict of each check that depends on it.

use std::time::SystemTime;

use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    apps::v1::Deployment,
    coordination::v1::Lease,
    core::v1::{self as core, Node, PersistentVolume, Secret},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PostParams},
};

use crate::{
    admission::tls::present,
    allocator::StoreError,
    cli::{Result, connect::Connection, status},
    k8s::{
        DEPLOYMENT_NAME, LEASE_NAME, SECRET_NAME, WEBHOOKS_NAME,
        api::{ApiError, call, list_all},
        namespaces::Namespaces,
        permissions,
        webhook_configurations::{check_revision, labels_of, selects},
        workloads::{Workloads, for_each_source_of_pods, probe_pod, security_context},
    },
    model::{
        allocation::{holdings::Holdings, ledger::Ledger},
        reports::doctor::{
            Diagnosis, classes,
            cluster::{self, Tenants},
            installation::{self, READ_THE_LOG, flag},
            volumes,
            webhooks::{self, APPLY_AGAIN, InstalledWebhook},
        },
        storage::adoption::{WorkloadKind, usual_resources},
        values::namespace::{Namespace, POOL_LABEL},
    },
};

/// The error is the verdict of a check that could not get so far.
type Read<T> = std::result::Result<T, Diagnosis>;

impl From<ApiError> for Diagnosis {
    fn from(error: ApiError) -> Self {
        match error.code() {
            Some(403) if !error.is_from_nsalloc() => Self::skipped(error.to_string()),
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
    deployment: Read<Deployment>,
    ledger: Read<Ledger>,
    configurations: Read<(MutatingWebhookConfiguration, ValidatingWebhookConfiguration)>,
    namespaces: Read<Vec<Namespace>>,
    nodes: Read<Vec<Node>>,
    volumes: Read<Vec<PersistentVolume>>,
}

impl Examination {
    pub async fn begin(connection: &Connection) -> Result<Self> {
        let (client, home) = (connection.connect().await?, connection.namespace.clone());
        let deployments = Api::<Deployment>::namespaced(client.clone(), &home);
        let deployment: Read<Deployment> =
            call("read the Deployment", deployments.get(DEPLOYMENT_NAME)).await.map_err(Into::into);
        let configurations = async {
            if deployment.as_ref().is_ok_and(|deployment| flag(deployment, "--webhook-addr").is_none()) {
                return Err(Diagnosis::skipped("the webhooks are switched off"));
            }
            let mutating = Api::<MutatingWebhookConfiguration>::all(client.clone());
            let validating = Api::<ValidatingWebhookConfiguration>::all(client.clone());
            let action = "read the webhook configurations";
            Ok((
                call(action, mutating.get(WEBHOOKS_NAME)).await?,
                call(action, validating.get(WEBHOOKS_NAME)).await?,
            ))
        }
        .await;
        let ledger = connection.ledger(&client).await.map_err(|error| match error {
            StoreError::Api(error) => error.into(),
            other => {
                Diagnosis::failed(other.to_string(), "a running nsalloc makes a new one within two minutes")
            }
        });
        let mut all = Vec::new();
        let listed = Namespaces::new(&client).for_each(|namespace| all.push(namespace)).await;
        let nodes = list_all("list nodes", &Api::<Node>::all(client.clone()), ListParams::default()).await;
        let (namespaces, nodes) = (listed.map(|_| all).map_err(Into::into), nodes.map_err(Into::into));
        let volumes = list_all("list volumes", &Api::all(client.clone()), ListParams::default())
            .await
            .map_err(Into::into);
        Ok(Self { client, home, deployment, ledger, configurations, namespaces, nodes, volumes })
    }

    pub async fn verdicts(&self) -> Vec<(&'static str, Diagnosis)> {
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
            ("daemon sets", self.daemon_sets().await),
            ("webhook revision", self.revision()),
            ("nodes", self.strict_groups()),
            ("host paths", self.host_paths().await),
            ("shared volumes", self.shared_volumes().await),
            ("relabelling", known(&self.volumes).map(|all| volumes::relabelling(all, &all.iter().collect()))),
            ("user namespaces", self.user_namespaces()),
            ("private classes", self.private_classes().await),
            ("conflicts", self.conflicts()),
            ("labels", known(&self.namespaces).map(|all| cluster::labels(all))),
            ("the kubelet's IDs", Ok(cluster::kubelet_ids())),
            ("pools", known(&self.ledger).map(cluster::room)),
            ("SELinux", Ok(cluster::selinux())),
        ];
        checks.into_iter().map(|(name, read)| (name, read.unwrap_or_else(|verdict| verdict))).collect()
    }

    fn webhooks(&self) -> Read<Vec<InstalledWebhook>> {
        let (mutating, validating) = known(&self.configurations)?.clone();
        let mutating = mutating.webhooks.into_iter().flatten().map(Into::into);
        Ok(mutating.chain(validating.webhooks.into_iter().flatten().map(Into::into)).collect())
    }

    /// Without the namespaces that are exempt from the pod webhooks.
    fn tenants(&self) -> Read<Tenants<'_>> {
        let (default, webhooks) = (installation::default_mode(known(&self.deployment)?), self.webhooks()?);
        let with_modes = known(&self.namespaces)?
            .iter()
            .filter_map(|namespace| Some((namespace, namespace.mode(default).ok()?)));
        let tenants = with_modes.filter(|&(namespace, mode)| {
            mode.changes_pods()
                && !namespace.terminating
                && selects(&webhooks, "fill-pods.nsalloc.dev", &labels_of(&namespace.name, mode))
        });
        Ok(tenants.map(|tenant| (&*tenant.0.name, tenant)).collect())
    }

    async fn leader(&self) -> Read<Diagnosis> {
        let lease =
            call("read the Lease", Api::<Lease>::namespaced(self.client.clone(), &self.home).get(LEASE_NAME))
                .await?;
        Ok(status::leader(lease)
            .map_or_else(|| Diagnosis::failed("no replica leads", READ_THE_LOG), Diagnosis::passed))
    }

    fn ledger(&self) -> Read<Diagnosis> {
        if known(&self.ledger)?.is_rebuilding() {
            return Ok(Diagnosis::failed("it is being rebuilt, and no block is handed out", "wait a minute"));
        }
        Ok(Diagnosis::passed("it can be read"))
    }

    async fn configuration(&self) -> Read<Diagnosis> {
        let ledger = known(&self.ledger)?;
        let warnings = ledger.config().warnings();
        Ok(match status::why_not_in_force(&self.client, &self.home, ledger).await? {
            Some(trouble) => Diagnosis::failed(trouble, "correct it, and try it with `nsalloc config check`"),
            None if warnings.is_empty() => Diagnosis::passed("it is in force"),
            None => Diagnosis::warning(warnings.join("; "), "change the configuration, unless that is meant"),
        })
    }

    async fn permissions(&self) -> Read<Diagnosis> {
        let deployment = known(&self.deployment)?;
        let has = |name| flag(deployment, name).is_some();
        let issues_certificates = has("--webhook-addr").then(|| !has("--external-certificate"));
        let needs = permissions::needs(
            &self.home,
            issues_certificates,
            flag(deployment, "--hold-volumes") != Some("false"),
        );
        let account = installation::account(deployment);
        let missing = permissions::lacked_by_account(&self.client, &self.home, account, &needs).await?;
        Ok(Diagnosis::unless_any(&missing, "nsalloc has all that it needs", "nsalloc may not", APPLY_AGAIN))
    }

    async fn certificate(&self) -> Read<Diagnosis> {
        let (webhooks, secrets) =
            (self.webhooks()?, Api::<Secret>::namespaced(self.client.clone(), &self.home));
        let secret = call("read the certificate", secrets.get(SECRET_NAME)).await?;
        Ok(installation::certificate(
            present(&secret.data.unwrap_or_default()),
            &self.home,
            &webhooks,
            SystemTime::now(),
        ))
    }

    async fn versions(&self) -> Read<Diagnosis> {
        let kubernetes = call("ask for Kubernetes' version", self.client.apiserver_version()).await?;
        Ok(installation::versions(
            env!("CARGO_PKG_VERSION"),
            known(&self.deployment)?,
            &kubernetes.git_version,
        ))
    }

    async fn birth(&self) -> Read<Diagnosis> {
        if self.webhooks()?.iter().all(|webhook| webhook.name != "birth.nsalloc.dev") {
            return Ok(Diagnosis::skipped("webhooks.birth is off, so they get their values a moment later"));
        }
        let roomiest = known(&self.ledger)?.roomiest_pool();
        let mut probe = core::Namespace::default();
        probe.metadata.name = Some(format!("nsalloc-doctor-{:08x}", rand::random::<u32>()));
        probe.metadata.labels = roomiest.map(|pool| [(POOL_LABEL.into(), pool.into())].into());
        let (api, dry_run) =
            (Api::all(self.client.clone()), PostParams { dry_run: true, ..PostParams::default() });
        let born = match call("create a namespace as a dry run", api.create(&dry_run, &probe)).await {
            // A policy may forbid the annotations that a namespace is born with.
            Err(error)
                if error.code() == Some(403) && permissions::may_create_namespaces(&self.client).await? =>
            {
                return Ok(Diagnosis::failed(error.to_string(), READ_THE_LOG));
            }
            outcome => outcome?,
        };
        Ok(match Namespace::from(&born.metadata).written.values().range {
            Some(range) => Diagnosis::passed(format!("a dry run is born with {range}")),
            None => Diagnosis::failed(
                "a dry run gets no values",
                "let the API server reach nsalloc's webhook port, and see that a pool has room",
            ),
        })
    }

    async fn fill(&self) -> Read<Diagnosis> {
        let (tenants, config) = (self.tenants()?, known(&self.ledger)?.config());
        let mut filled =
            tenants.values().filter(|&&(_, mode)| mode.keeps_tenants_apart() || config.pods.fill.run_as_user);
        let Some((namespace, _)) = filled.next() else {
            return Ok(Diagnosis::skipped(
                "no namespace has its pods filled yet; label one nsalloc.dev/pods=isolate",
            ));
        };
        let name = &namespace.name;
        let pod = match Workloads::new(&self.client, name)
            .create_pod(&probe_pod("probe", usual_resources()), true)
            .await
        {
            // Another policy's refusal says nothing about nsalloc.
            Err(error) if error.is_refusal() && !error.is_from_nsalloc() => {
                return Ok(Diagnosis::skipped(error.to_string()));
            }
            outcome => outcome?,
        };
        if pod.spec.as_ref().is_some_and(|spec| spec.host_users == Some(false)) {
            return Ok(Diagnosis::passed(format!("a dry run in {name} gets a user namespace")));
        }
        Ok(match security_context(pod).run_as_user {
            Some(uid) => Diagnosis::passed(format!("a dry run in {name} gets the UID {uid}")),
            None => Diagnosis::failed(
                format!("a dry run in {name} gets neither a UID nor a user namespace"),
                "let the API server reach nsalloc's webhook port",
            ),
        })
    }

    fn default_mode(&self) -> Read<Diagnosis> {
        let (mode, all) = (installation::default_mode(known(&self.deployment)?), self.webhooks()?);
        Ok(webhooks::default_mode(mode, |name, labels| selects(&all, name, labels)))
    }

    async fn daemon_sets(&self) -> Read<Diagnosis> {
        let (tenants, config, mut reached) = (self.tenants()?, known(&self.ledger)?.config(), Vec::new());
        for_each_source_of_pods(&self.client, None, &[WorkloadKind::DaemonSet], |set| {
            if cluster::is_broken_by_default_mode(set, &tenants, config) {
                reached.push(format!("{}/{}", set.namespace(), set.name()));
            }
        })
        .await?;
        Ok(cluster::daemon_sets(&reached))
    }

    fn revision(&self) -> Read<Diagnosis> {
        let (mutating, validating) = known(&self.configurations)?;
        if check_revision(mutating).and(check_revision(validating)).is_err() {
            return Ok(Diagnosis::failed("the configurations are older than this command", APPLY_AGAIN));
        }
        Ok(Diagnosis::passed("the configurations are current"))
    }

    fn strict_groups(&self) -> Read<Diagnosis> {
        Ok(cluster::strict_groups(known(&self.nodes)?, known(&self.ledger)?.config(), &self.tenants()?))
    }

    async fn host_paths(&self) -> Read<Diagnosis> {
        let labelled =
            ListParams::default().labels("pod-security.kubernetes.io/enforce in (baseline,restricted)");
        let confined =
            list_all("list namespaces", &Api::<core::Namespace>::all(self.client.clone()), labelled).await?;
        Ok(cluster::host_paths(&confined.iter().map(ResourceExt::name_any).collect(), &self.tenants()?))
    }

    async fn shared_volumes(&self) -> Read<Diagnosis> {
        let drivers =
            list_all("list CSI drivers", &Api::all(self.client.clone()), ListParams::default()).await?;
        Ok(volumes::sharing(
            &known(&self.volumes)?.iter().collect(),
            &drivers.iter().collect(),
            &self.tenants()?,
        ))
    }

    fn conflicts(&self) -> Read<Diagnosis> {
        let mut holdings: Holdings = known(&self.namespaces)?.iter().cloned().collect();
        holdings.volumes = known(&self.volumes)?.iter().map(Into::into).collect();
        Ok(cluster::conflicts(&holdings, known(&self.ledger)?.geometry()))
    }

    fn user_namespaces(&self) -> Read<Diagnosis> {
        Ok(cluster::user_namespaces(known(&self.nodes)?, &self.tenants()?))
    }

    async fn private_classes(&self) -> Read<Diagnosis> {
        let all =
            list_all("list storage classes", &Api::all(self.client.clone()), ListParams::default()).await?;
        let settings = &known(&self.ledger)?.config().pods;
        Ok(classes::private_classes(&all, known(&self.volumes)?, settings, &self.tenants()?))
    }
}
