//! Putting into a cluster what nsalloc needs there.

use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration,
    core::v1::{ConfigMap, Namespace, Secret},
};
use kube::{
    Api,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::json;

use crate::{Admin, Cluster, eventually};

const WITHOUT_WEBHOOKS: &str = "webhooks.enabled=false";

pub const HOME: &str = "nsalloc-system";
pub const CONFIG: &str = "nsalloc-config";
pub const LEDGER: &str = "nsalloc-ledger";

/// OpenShift's defaults, in nsalloc's form. It starts at the first block, so that tests know each namespace's.
pub const DEFAULT_CONFIG: &str = "\
apiVersion: nsalloc.dev/v1
kind: Config
pools:
  - name: default
    uidRange: 1000000000-1999999999/10000
    firstOffset: 0
";

impl Cluster {
    /// Makes the namespace and the ConfigMap, and applies the chart without its webhooks. No pod runs, as there is no node.
    pub async fn install(&self, namespace: &str, config: Option<&str>) {
        self.create(namespace).await;
        if let Some(config) = config {
            self.set_config_in(namespace, config).await;
        }
        self.apply_chart(namespace, &[WITHOUT_WEBHOOKS]).await;
    }

    /// `values` are as for Helm's `--set`.
    pub async fn apply_chart(&self, namespace: &str, values: &[&str]) {
        let chart = self.chart.to_str().unwrap();
        let mut args = vec!["template", "nsalloc", chart, "--namespace", namespace, "--set=config="];
        args.extend(values.iter().flat_map(|value| ["--set", value]));
        let manifests = self.kubeconfig().helm(&args).await.success();
        self.kubectl("apply --server-side --validate=false -f -", &manifests).await;
        self.await_permissions(namespace, !values.contains(&WITHOUT_WEBHOOKS)).await;
    }

    /// The authorizer learns of a binding a moment after it is stored.
    pub async fn await_permissions(&self, namespace: &str, has_webhooks: bool) {
        let account =
            self.kubeconfig_of(&format!("system:serviceaccount:{namespace}:nsalloc")).client().await;
        let own = ListParams::default().fields(&format!("metadata.name={CONFIG}"));
        eventually("nsalloc's permissions", async || {
            Api::<Namespace>::all(account.clone()).get(namespace).await?;
            if has_webhooks {
                let named = |name| ListParams::default().fields(&format!("metadata.name={name}"));
                Api::<MutatingWebhookConfiguration>::all(account.clone()).list(&named("nsalloc")).await?;
                Api::<Secret>::namespaced(account.clone(), namespace).list(&named("nsalloc-tls")).await?;
            }
            Api::<ConfigMap>::namespaced(account.clone(), namespace).list(&own).await
        })
        .await;
    }
}

impl Admin {
    /// Those in nsalloc's namespace.
    pub fn config_maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.client(), HOME)
    }

    pub async fn set_config(&self, text: &str) {
        self.set_config_in(HOME, text).await;
    }

    pub async fn delete_config_map(&self, name: &str) {
        self.config_maps().delete(name, &DeleteParams::default()).await.unwrap();
    }

    async fn set_config_in(&self, namespace: &str, text: &str) {
        let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": CONFIG}, "data": {"config.yaml": text}});
        let config_maps = Api::<ConfigMap>::namespaced(self.client(), namespace);
        config_maps
            .patch(CONFIG, &PatchParams::apply("testbed").force(), &Patch::Apply(config))
            .await
            .unwrap();
    }
}
