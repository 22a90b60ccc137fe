//! Putting into a cluster what nsalloc needs there.

use k8s_openapi::api::{core::v1::ConfigMap, rbac::v1::ClusterRoleBinding};
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde_json::json;

use crate::{Admin, Cluster, NSALLOC, eventually};

pub const HOME: &str = "nsalloc-system";
pub const CONFIG: &str = "nsalloc-config";
pub const LEDGER: &str = "nsalloc-ledger";

/// OpenShift's defaults, in nsalloc's form.
pub const DEFAULT_CONFIG: &str = "\
apiVersion: nsalloc.dev/v1
kind: Config
pools:
  - name: default
    uidRange: 1000000000-1999999999/10000
";

impl Cluster {
    /// Makes the namespace, the ConfigMap and the RBAC. The only place that knows how.
    pub async fn install(&self, namespace: &str, config: Option<&str>) {
        self.create(namespace).await;
        if let Some(config) = config {
            self.set_config_in(namespace, config).await;
        }
        let binding = serde_json::from_value(json!({
            "metadata": {"name": namespace},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": NSALLOC}],
        }));
        Api::<ClusterRoleBinding>::all(self.client())
            .create(&PostParams::default(), &binding.unwrap())
            .await
            .unwrap();

        // The authorizer learns of a binding a moment after it is stored.
        let own = Api::<ConfigMap>::namespaced(self.kubeconfig_of(NSALLOC).client().await, namespace);
        eventually("nsalloc's permissions", async || own.get_opt(CONFIG).await).await;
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
