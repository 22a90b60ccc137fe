//! NFS and SELinux, on the node that `make e2e-vm` adds. Its pods start slowly, so each test has few.

mod adopt;
mod levels;
mod nfs;
mod probe;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use testbed::eventually;
use tokio::process::Command;

use crate::{node::Node, pods::script};

pub const ADDRESS: &str = "10.87.0.2";

/// As root.
fn shell(script: &str) -> Command {
    let mut ssh = Command::new("ssh");
    ssh.args(["-F", "/run/e2e/ssh", "guest", &format!("export SERVER={ADDRESS}; {script}")]);
    ssh
}

/// Expects success.
async fn in_guest(script: &str) -> String {
    let output = shell(&format!("set -e; exec 2>&1; {script}")).output().await.unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{script}: {printed}");
    printed
}

/// Makes one that everyone may write to.
async fn folder(name: &str) -> PathBuf {
    let path = Path::new("/srv").join(name);
    in_guest(&format!("mkdir -m 777 {}", path.display())).await;
    path
}

fn on_guest(claim: &str, commands: &str) -> Value {
    let mut pod = script("busybox:e2e", Some(claim), commands);
    pod["spec"]["nodeName"] = "guest".into();
    pod["spec"]["terminationGracePeriodSeconds"] = 1.into();
    pod["spec"]["automountServiceAccountToken"] = false.into();
    pod
}

/// It is called `app`, and runs as 999.
fn deployment_on_guest(claim: &str, commands: &str) -> Value {
    let mut spec = on_guest(claim, "")["spec"].take();
    spec["containers"][0]["command"][2] = commands.into();
    spec["restartPolicy"] = "Always".into();
    spec["securityContext"] = json!({"runAsUser": 999, "runAsGroup": 999});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app"},
        "spec": {"selector": {"matchLabels": {"app": "app"}}, "template": {"metadata": {"labels": {"app": "app"}}, "spec": spec}},
    })
}

impl Node {
    /// Starts a pod that stays, and has the name of its claim.
    async fn start_on_guest(&self, namespace: &str, claim: &str) {
        let mut pod = on_guest(claim, "sleep 86400");
        pod["metadata"] = json!({"name": claim});
        self.kubectl(&format!("create -n {namespace} -f -"), &pod.to_string()).await;
        eventually("the pod to run", async || {
            let status =
                self.kubectl(&format!("get -n {namespace} pod/{claim} -o jsonpath={{.status}}"), "").await;
            if status.contains("\"phase\":\"Running\"") { Ok(()) } else { Err(status) }
        })
        .await;
    }

    /// Gives all that the commands print, whether or not they succeed.
    pub async fn exec(&self, namespace: &str, pod: &str, commands: &str) -> String {
        let script = format!("({commands}) 2>&1; true");
        self.kubeconfig()
            .kubectl(&["exec", "-n", namespace, pod, "--", "sh", "-c", &script], "")
            .await
            .success()
    }
}
