//! `nsalloc adopt`, on tenants that run as 999 and have files.

mod downtime;
mod interrupted;
mod obstacles;
mod postgres;
mod serving;
mod several;
mod trees;

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    process::Stdio,
};

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};
use serde_json::{Value, json};
use testbed::{Finished, eventually_eq, programs};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStderr, Command},
};

use crate::{
    node::Node,
    pods::{Source, folder},
};

const STAY: &str = "trap exit TERM; sleep 9999 & wait";
/// For a run in which a workload is to fail. The pods of all other steps start well within it.
const SHORT: &str = "--timeout=30s";

/// Two pods that end at once unless they can read `/data/secret`.
fn app() -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app"},
        "spec": {
            "replicas": 2, "selector": {"matchLabels": {"app": "app"}}, "strategy": {"type": "Recreate"},
            "template": {
                "metadata": {"labels": {"app": "app"}},
                "spec": {
                    "securityContext": {"runAsUser": 999, "runAsGroup": 999},
                    "terminationGracePeriodSeconds": 1,
                    "containers": [{
                        "name": "app", "image": "busybox:e2e", "command": ["sh", "-ec", format!("cat /data/secret; {STAY}")],
                        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
                    }],
                    "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
                },
            },
        },
    })
}

/// Its image has a folder that only the image's own user may read.
fn app_that_breaks() -> Value {
    let mut app = app();
    let pod = &mut app["spec"]["template"]["spec"];
    pod["securityContext"] = json!({"runAsUser": 999, "runAsGroup": 1000});
    pod["containers"][0]["image"] = "users:e2e".into();
    pod["containers"][0]["command"][2] = format!("cat /data/secret; ls /opt/app; {STAY}").into();
    app
}

/// With pods that have a label of their own.
fn as_stateful_set(mut app: Value) -> Value {
    app["kind"] = "StatefulSet".into();
    app["spec"].as_object_mut().unwrap().remove("strategy");
    app["spec"]["selector"]["matchLabels"]["app"] = "set".into();
    app["spec"]["template"]["metadata"]["labels"]["app"] = "set".into();
    app
}

fn write_as(path: &Path, uid: u32) {
    fs::write(path, "kept\n").unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o600)).unwrap();
    chown(path, Some(uid), Some(uid)).unwrap();
}

/// As `UID:GID:MODE`.
fn state_of(path: &Path) -> String {
    let found = fs::symlink_metadata(path).unwrap();
    format!("{}:{}:{:o}", found.uid(), found.gid(), found.mode() & 0o7777)
}

fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

fn adopt_command(node: &Node, args: &[&str]) -> Command {
    let mut command = Command::from(node.kubeconfig().command(&programs::nsalloc()));
    command.args(["adopt", "--yes"]).args(args).kill_on_drop(true);
    if !args.contains(&SHORT) {
        command.arg("--timeout=3m");
    }
    command
}

/// It may take longer than other commands are given, and has a timeout of its own for each step.
pub async fn adopt(node: &Node, args: &[&str]) -> Finished {
    adopt_command(node, args).output().await.unwrap().into()
}

struct Tenant<'a> {
    node: &'a Node,
    name: String,
    /// That of its volume.
    folder: PathBuf,
}

struct Running {
    child: Child,
    /// The rest of its standard error.
    lines: Lines<BufReader<ChildStderr>>,
    said: String,
}

impl Running {
    /// False if it has ended instead.
    async fn says_more(&mut self) -> bool {
        let line = self.lines.next_line().await.unwrap();
        line.map(|line| self.said += &(line + "\n")).is_some()
    }

    async fn until(mut self, step: &str) -> Self {
        while !self.said.contains(step) {
            assert!(self.says_more().await, "it ended before {step:?}: {}", self.said);
        }
        self
    }

    /// Its exit status, and all that it has said.
    async fn end(mut self) -> (Option<i32>, String) {
        while self.says_more().await {}
        (self.child.wait().await.unwrap().code(), self.said)
    }
}

impl<'a> Tenant<'a> {
    /// With no mode, and nothing in it.
    async fn empty(node: &'a Node, name: &str) -> Self {
        node.create(name).await;
        Self { node, name: name.into(), folder: folder(name) }
    }

    /// With no mode, and `workload` running on the claim `data`.
    async fn start(node: &'a Node, name: &str, workload: &Value) -> Self {
        let tenant = Self::empty(node, name).await;
        write_as(&tenant.folder.join("secret"), 999);
        node.claim_volume(name, "data", Source::Disk, &tenant.folder).await;
        tenant.create(workload).await;
        tenant.kubectl("rollout status deployment/app --timeout=100s").await;
        tenant
    }

    async fn create(&self, object: &Value) {
        self.node.kubectl(&format!("create -n {} -f -", self.name), &object.to_string()).await;
    }

    async fn await_no_pods(&self) {
        let (pods, all) = (Api::<Pod>::namespaced(self.node.client(), &self.name), ListParams::default());
        eventually_eq("its pods to end", 0, async || pods.list_metadata(&all).await.unwrap().items.len())
            .await;
    }

    async fn kubectl(&self, line: &str) -> String {
        self.node.kubectl(&format!("-n {} {line}", self.name), "").await
    }

    async fn adopt(&self, flags: &[&str]) -> Finished {
        adopt(self.node, &[&[&*self.name], flags].concat()).await
    }

    fn start_adopt(&self, flags: &[&str]) -> Running {
        let mut command = adopt_command(self.node, &[&[&*self.name], flags].concat());
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        Running { lines: BufReader::new(child.stderr.take().unwrap()).lines(), child, said: String::new() }
    }

    async fn label(&self) -> String {
        self.kubectl(&format!(
            r"get namespace {} -o jsonpath={{.metadata.labels.nsalloc\.dev/pods}}",
            self.name
        ))
        .await
    }

    /// Both of its pods are ready, and read their file as `uid`.
    async fn assert_runs(&self, label: &str, uid: u32) {
        assert_eq!(self.label().await, label, "{}", self.name);
        let replicas =
            self.kubectl("get deployment/app -o jsonpath={.spec.replicas},{.status.readyReplicas}").await;
        assert_eq!(replicas, "2,2", "{}", self.name);
        assert_eq!(self.kubectl("exec deployment/app -- id -u").await, format!("{uid}\n"));
        assert_eq!(self.kubectl("exec deployment/app -- cat /data/secret").await, "kept\n");
        assert_eq!(state_of(&self.folder.join("secret")), format!("{uid}:{uid}:600"));
    }

    async fn assert_is_isolated(&self) {
        self.assert_runs("isolate", self.node.own_uid(&self.name).await).await;
    }

    async fn assert_is_as_it_began(&self) {
        self.assert_runs("", 999).await;
        assert_eq!(state_of(&self.folder), "0:0:777");
        let workload = self.kubectl("get deployment/app -o yaml --show-managed-fields").await;
        assert!(!workload.contains("nsalloc"), "{workload}");
    }

    /// The node has room for only so many pods.
    async fn remove(self) {
        self.kubectl("delete deployments,statefulsets --all").await;
        self.await_no_pods().await;
    }
}
