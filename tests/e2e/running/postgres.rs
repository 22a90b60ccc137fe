//! A real PostgreSQL, from a StatefulSet that fixes its IDs as stock charts do.

use serde_json::{Value, json};
use testbed::eventually;

use crate::{
    node::Node,
    pods::{Source, claim_spec, folder, script},
};

pub fn stateful_set() -> Value {
    let start = "test -f $PGDATA/PG_VERSION || initdb --no-sync --username=postgres; exec postgres -k /tmp";
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
        "spec": {
            "selector": {"matchLabels": {"app": "db"}},
            "template": {
                "metadata": {"labels": {"app": "db"}},
                "spec": {
                    "securityContext": {"runAsUser": 999, "runAsGroup": 999, "fsGroup": 999},
                    "containers": [{
                        "name": "db", "image": "tools:e2e", "command": ["sh", "-c", start],
                        "env": [{"name": "PGDATA", "value": "/data/pg"}],
                        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
                    }],
                },
            },
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec()}],
        },
    })
}

impl Node {
    /// Returns once it takes queries. Its files are in the folder named after the namespace.
    pub async fn start_postgres(&self, namespace: &str) {
        self.offer_volume(namespace, "data-db-0", Source::Local, &folder(namespace)).await;
        self.kubectl(&format!("create -n {namespace} -f -"), &stateful_set().to_string()).await;
        self.sql(namespace, &format!("create table rows as select '{namespace}' as text")).await;
    }

    /// Waits for the server.
    pub async fn sql(&self, namespace: &str, statement: &str) -> String {
        let psql = ["exec", "-n", namespace, "db-0", "--", "psql", "-h/tmp", "-Upostgres", "-tAc", statement];
        eventually("PostgreSQL to answer", async || {
            let answer = self.kubeconfig().kubectl(&psql, "").await;
            if answer.code == Some(0) { Ok(answer.stdout) } else { Err(answer) }
        })
        .await
    }

    async fn restart_postgres(&self, namespace: &str) {
        self.kubectl(&format!("delete -n {namespace} pod/db-0"), "").await;
    }
}

#[tokio::test]
async fn it_runs_unchanged_in_two_namespaces_and_neither_can_read_the_others_rows() {
    let node = &Node::shared().await;
    let run = async |name: &str| {
        let own = node.open_tenant(name).await;
        node.start_postgres(name).await;
        node.restart_postgres(name).await;
        assert_eq!(node.sql(name, "select * from rows").await, format!("{name}\n"));
        assert_eq!(node.kubectl(&format!("exec -n {name} db-0 -- id -u"), "").await, format!("{own}\n"));
    };
    tokio::join!(run("books"), run("music"));

    let attempt = async |own: &str, other: &str| {
        node.claim_volume(own, "stolen", Source::HostPath, &folder(other)).await;
        let owner = node.own_uid(other).await;
        let mut read = script("busybox:e2e", Some("stolen"), "cat /data/pg/PG_VERSION");
        read["spec"]["securityContext"] = json!({"runAsUser": owner, "runAsGroup": owner});
        let denied = node.run(own, &read).await;
        assert!(denied.contains("Permission denied"), "{denied}");

        node.set_mode(own, "off").await;
        let version = node.run(own, &read).await;
        assert!(version.trim().parse::<u32>().is_ok(), "{version}");
        node.set_mode(own, "isolate").await;
    };
    tokio::join!(attempt("books", "music"), attempt("music", "books"));
}

#[tokio::test]
async fn under_enforce_a_restart_breaks_it() {
    let node = &Node::shared().await;
    // It must not fix its IDs there. Without OnRootMismatch, the kubelet then adds group write to the data folder.
    let mut unfixed = stateful_set();
    unfixed["spec"]["template"]["spec"]["securityContext"] = json!({});
    let name = "films";
    node.open_tenant(name).await;
    node.start_postgres(name).await;
    node.set_mode(name, "enforce").await;
    node.kubectl(&format!("replace -n {name} -f -"), &unfixed.to_string()).await;
    eventually("PostgreSQL to refuse its folder", async || {
        let log = node.kubeconfig().kubectl(&["logs", "-n", name, "db-0"], "").await;
        if log.stdout.contains("has invalid permissions") { Ok(()) } else { Err(log) }
    })
    .await;
    node.kubectl(&format!("delete -n {name} statefulset/db --wait=false"), "").await;
}
