//! The cluster that scripts/e2e-node.sh started.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ops::Deref,
    path::Path,
};

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::ListParams};
use testbed::{Admin, HOME, Kubeconfig, Values, eventually_eq};

/// Derefs to its administrator.
pub struct Node(Admin);

impl Deref for Node {
    type Target = Admin;

    fn deref(&self) -> &Admin {
        &self.0
    }
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run `make e2e`"))
}

impl Node {
    pub async fn connect() -> Self {
        let [server, authority, token] = ["E2E_SERVER", "E2E_AUTHORITY", "E2E_TOKEN"].map(setting);
        Self(Admin::new(Kubeconfig::new(&server, Some(Path::new(&authority)), &token)).await)
    }

    /// In nsalloc's namespace. Expects success.
    pub async fn helm(&self, args: &[&str]) {
        let mut helm = self.kubeconfig().command(&Path::new(&setting("KUBEBUILDER_ASSETS")).join("helm"));
        helm.args(["--namespace", HOME]).args(args);
        let output = tokio::process::Command::from(helm).output().await.unwrap();
        assert!(output.status.success(), "helm {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Installs or upgrades the chart, and waits until only the new pods are left.
    pub async fn deploy(&self, config: &str, flags: &[&str]) {
        let config = format!("--set-literal=config={config}");
        self.helm(&[&["upgrade", "--install", "nsalloc", "manifests/chart", &config], flags].concat()).await;
        self.await_rollout().await;
    }

    pub async fn await_rollout(&self) {
        self.kubectl(&format!("-n {HOME} rollout status deployment/nsalloc --timeout=90s"), "").await;
        self.await_pod_count(2).await;
    }

    pub async fn uninstall(&self) {
        self.helm(&["uninstall", "nsalloc"]).await;
        self.await_pod_count(0).await;
    }

    async fn await_pod_count(&self, count: usize) {
        eventually_eq("the number of pods", count, async || self.pods().await.len()).await;
    }

    /// nsalloc's, those that are ending included.
    pub async fn pods(&self) -> Vec<Pod> {
        let ours = ListParams::default().labels("app.kubernetes.io/name=nsalloc");
        Api::namespaced(self.client(), HOME).list(&ours).await.unwrap().items
    }

    /// Their names, provided that none has restarted.
    pub async fn steady_pods(&self) -> BTreeSet<String> {
        let pods = self.pods().await;
        for pod in &pods {
            let container = &pod.status.as_ref().unwrap().container_statuses.as_ref().unwrap()[0];
            assert!(container.ready && container.restart_count == 0, "{}: {container:#?}", pod.name_any());
        }
        pods.iter().map(ResourceExt::name_any).collect()
    }

    /// Waits until every namespace has values. No two may share one, and those of `before` must remain.
    pub async fn all_served_since(&self, before: &BTreeMap<String, Values>) -> BTreeMap<String, Values> {
        let all = self.all_served().await;
        for (name, values) in before {
            assert_eq!(all.get(name), Some(values), "{name} changed");
        }
        let mut holders = BTreeMap::new();
        for (name, values) in &all {
            for value in values.annotations() {
                if let Some(other) = holders.insert(value, name) {
                    panic!("{name} and {other} both have {value:?}");
                }
            }
        }
        all
    }
}
