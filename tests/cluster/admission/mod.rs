//! The webhooks, through the API server and the shipped manifests.

mod birth;
mod certificates;
mod claims;
mod guards;
mod outage;
mod server;
mod updates;

pub use guards::config;
use serde_json::{Value, json};
use testbed::{
    Cluster, DEFAULT_CONFIG, Finished, Kubeconfig, Proxy, Replica, Service, Values, eventually_eq,
};

/// A cluster with its webhooks served. The replicas come first, so that they end before the cluster.
pub struct Guarded {
    pub replicas: Vec<Replica>,
    pub service: Service,
    pub cluster: Cluster,
}

impl Guarded {
    pub async fn start(replicas: usize) -> Self {
        Self::with(DEFAULT_CONFIG, &[], &[], replicas).await
    }

    pub async fn with(config: &str, values: &[&str], args: &[&str], count: usize) -> Self {
        let cluster = Cluster::installed(config).await;
        let mut service = cluster.enable_webhooks(values).await;
        let mut replicas = Vec::new();
        for _ in 0..count {
            replicas.push(service.run(&cluster, args).await);
        }
        cluster.all_served().await;
        Self { replicas, service, cluster }
    }

    /// With one replica, behind a proxy.
    pub async fn proxied() -> (Self, Proxy) {
        let cluster = Cluster::installed(DEFAULT_CONFIG).await;
        let service = cluster.enable_webhooks(&[]).await;
        let proxy = Proxy::start(&cluster).await;
        let replica = proxy.spawn(&[&format!("--webhook-addr={}", service.address())]).ready().await;
        cluster.await_webhooks().await;
        cluster.all_served().await;
        (Self { replicas: vec![replica], service, cluster }, proxy)
    }

    pub async fn stop_replicas(&mut self) {
        for replica in self.replicas.drain(..) {
            replica.stop().await;
        }
    }

    pub async fn kubectl(&self, line: &str, input: &Value) -> Finished {
        kubectl(self.cluster.kubeconfig(), line, input).await
    }

    /// A user who may do anything to namespaces, and has `more` cluster roles.
    pub async fn editor(&self, user: &str, more: &[&str]) -> Kubeconfig {
        let role = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "editor"},
            "rules": [{"apiGroups": [""], "resources": ["namespaces", "namespaces/status", "namespaces/finalize"], "verbs": ["*"]}],
        });
        self.kubectl("apply -f -", &role).await.success();
        // Bindings reach the authorizer in order, so the last one shows that all have.
        for role in more.iter().chain(&["editor"]) {
            self.cluster
                .kubectl(
                    &format!("create clusterrolebinding {user}-{role} --clusterrole={role} --user={user}"),
                    "",
                )
                .await;
        }
        let kubeconfig = self.cluster.kubeconfig_of(user);
        eventually_eq("the binding", Some(0), async || {
            kubeconfig.kubectl(&["get", "namespaces"], "").await.code
        })
        .await;
        kubeconfig
    }
}

/// Splits `line` at spaces.
pub async fn kubectl(kubeconfig: &Kubeconfig, line: &str, input: &Value) -> Finished {
    kubeconfig.kubectl(&line.split(' ').collect::<Vec<_>>(), &input.to_string()).await
}

pub fn manifest(name: &str, values: &Values) -> Value {
    let mut manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    if *values != Values::default() {
        manifest["metadata"]["annotations"] = json!(values.annotations());
    }
    manifest
}

pub fn bare(name: &str) -> Value {
    manifest(name, &Values::default())
}

pub fn with_label(mut manifest: Value, key: &str, value: &str) -> Value {
    manifest["metadata"]["labels"][key] = value.into();
    manifest
}

pub fn shared(mut manifest: Value) -> Value {
    manifest["metadata"]["annotations"]["nsalloc.dev/shared"] = "true".into();
    manifest
}

/// The values in the reply to a command with `-o json`.
#[track_caller]
pub fn values_in(finished: Finished) -> Values {
    Values::of(&serde_json::from_str(&finished.success()).unwrap())
}

#[track_caller]
pub fn assert_refused(finished: &Finished, words: &[&str]) {
    assert_eq!(finished.code, Some(1), "admitted: {finished:?}");
    assert_says(&finished.stderr, words);
}

#[track_caller]
pub fn assert_warned(finished: &Finished, words: &[&str]) {
    assert_eq!(finished.code, Some(0), "refused: {finished:?}");
    assert_says(&finished.stderr, &[&["Warning: "], words].concat());
}

#[track_caller]
pub fn assert_says(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no {word:?} in {text}");
    }
}
