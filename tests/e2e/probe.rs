//! `doctor --probe`. Each of its lines is seen to pass and to fail, here or in `guest/probe.rs`.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
    process::Stdio,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use testbed::{eventually, programs};

use crate::{
    node::{Node, WIDE, config},
    pods::folder,
};

const PROVISIONER: &str = "example.test/provisioner";

pub struct Probed(Value);

impl Probed {
    #[track_caller]
    pub fn assert(&self, name: &str, status: &str, words: &str) {
        let mut probed = self.0["checks"].as_array().unwrap().iter().filter(|check| check["on"].is_string());
        let check =
            probed.find(|check| check["name"] == name).unwrap_or_else(|| panic!("no {name} in {:#}", self.0));
        assert!(check["status"] == status && check["message"].as_str().unwrap().contains(words), "{check:#}");
    }
}

impl Node {
    async fn create_class(&self, class: &str) {
        let stored = json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": class},
            "provisioner": PROVISIONER,
        });
        self.kubectl("create -f -", &stored.to_string()).await;
    }

    /// Probes with a class whose volumes each have `source`. Nothing may be left afterwards.
    pub async fn probe(&self, class: &str, source: Value, flags: &[&str]) -> Probed {
        self.create_class(class).await;
        let args = [&["doctor", "--probe", "--yes", "-o=json", "--storage-class", class], flags].concat();
        // With no deadline but its own: on the guest it takes minutes.
        let mut command = self.nsalloc_command();
        let finished = tokio::select! {
            finished = command.args(args).output() => finished.unwrap(),
            () = self.provision(class, &source) => unreachable!(),
        };
        assert_eq!(self.left_by_probes().await, "", "{finished:?}");
        Probed(serde_json::from_slice(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}")))
    }

    fn nsalloc_command(&self) -> tokio::process::Command {
        self.kubeconfig().command(&programs::nsalloc()).into()
    }

    async fn left_by_probes(&self) -> String {
        let all = self.kubectl("get namespaces,persistentvolumes -o name", "").await;
        all.lines().filter(|name| name.contains("nsalloc-probe-")).collect()
    }

    /// Does a provisioner's work, for as long as it is polled.
    async fn provision(&self, class: &str, source: &Value) {
        loop {
            let all: Value = serde_json::from_str(&self.kubectl("get pvc,pv -A -o json", "").await).unwrap();
            for object in
                all["items"].as_array().unwrap().iter().filter(|it| it["spec"]["storageClassName"] == class)
            {
                let (metadata, phase) = (&object["metadata"], &object["status"]["phase"]);
                if object["kind"] == "PersistentVolumeClaim" && phase == "Pending" {
                    let mut volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "spec": source});
                    volume["metadata"] = json!({"name": metadata["namespace"], "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}});
                    let spec = &mut volume["spec"];
                    spec["claimRef"] = json!({"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]});
                    (spec["storageClassName"], spec["accessModes"]) =
                        (class.into(), json!(["ReadWriteOnce"]));
                    spec["capacity"] = json!({"storage": "1Gi"});
                    // It may be there from the round before.
                    self.kubeconfig().kubectl(&["create", "-f", "-"], &volume.to_string()).await;
                } else if phase == "Released" && object["spec"]["persistentVolumeReclaimPolicy"] == "Delete" {
                    if let Some(path) = source["local"]["path"].as_str() {
                        fs::remove_dir_all(path).unwrap();
                    }
                    self.kubectl(&format!("delete pv {}", metadata["name"].as_str().unwrap()), "").await;
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Sends the signal once the probe has made its namespaces.
    async fn signal_probe(&self, signal: Signal) {
        let mut command = self.nsalloc_command();
        let mut child = command.args(["doctor", "--probe", "--yes"]).stderr(Stdio::null()).spawn().unwrap();
        eventually("the probe's namespaces", async || {
            let left = self.left_by_probes().await;
            if left.contains("-bench") { Ok(()) } else { Err(left) }
        })
        .await;
        send(&child, signal);
        assert!(!child.wait().await.unwrap().success());
    }

    /// Interrupts a probe whose provisioner is slow, and has a folder with files. Meanwhile it tries a second probe.
    async fn interrupt_while_provisioning(&self, path: &Path) {
        self.create_class("slow").await;
        let mut command = self.nsalloc_command();
        command.args(["doctor", "--probe", "--yes", "--storage-class=slow"]).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let claim = eventually("the probe's claim", async || {
            let claims = self.kubectl("get pvc -A -o json", "").await;
            let claims: Value = serde_json::from_str(&claims).unwrap();
            claims["items"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["spec"]["storageClassName"] == "slow")
                .cloned()
                .ok_or(())
        })
        .await;
        send(&child, Signal::INT);
        let second = self.kubeconfig().nsalloc(&["doctor", "--probe", "--yes"]).await;
        assert!(second.code == Some(2) && second.stderr.contains("is already running"), "{second:?}");

        let namespace = claim["metadata"]["namespace"].as_str().unwrap();
        assert_eq!(self.get(namespace).await.metadata.deletion_timestamp, None);
        let source = local(path, "Delete");
        tokio::select! {
            status = child.wait() => assert!(!status.unwrap().success()),
            () = self.provision("slow", &source) => unreachable!(),
        }
    }
}

fn send(child: &tokio::process::Child, signal: Signal) {
    kill_process(Pid::from_raw(child.id().unwrap().try_into().unwrap()).unwrap(), signal).unwrap();
}

fn local(path: &Path, policy: &str) -> Value {
    let terms = json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}]);
    json!({"persistentVolumeReclaimPolicy": policy, "local": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}})
}

#[tokio::test]
async fn it_reports_what_real_pods_see_and_leaves_nothing_behind() {
    let node = &Node::shared().await;
    let declined = node.kubeconfig().nsalloc_reading(&["doctor", "--probe"], b"n\n").await;
    assert!(declined.code == Some(1) && declined.stderr.contains("these nodes: e2e"), "{declined:?}");
    node.signal_probe(Signal::INT).await;
    assert_eq!(node.left_by_probes().await, "");
    let in_use = folder("slow");
    fs::write(in_use.join("orders"), "orders").unwrap();
    node.interrupt_while_provisioning(&in_use).await;
    assert_eq!((node.left_by_probes().await, in_use.join("orders").exists()), (String::new(), true));
    node.signal_probe(Signal::KILL).await;
    assert_ne!(node.left_by_probes().await, "");

    let disk = folder("probed");
    fs::set_permissions(&disk, Permissions::from_mode(0o770)).unwrap();
    let probed = node.probe("closed", local(&disk, "Retain"), &[]).await;
    probed.assert("IDs", "passed", "a pod under isolate has UID 10");
    probed.assert("image groups", "passed", "could not");
    probed.assert("level", "warning", "not enforced");
    probed.assert("user namespace", "passed", "it works");
    probed.assert("owners", "passed", "kept");
    probed.assert("top folder", "passed", "closed, with mode 2770");
    probed.assert("mount in a user namespace", "passed", "can mount it");
    probed.assert("NFS server", "skipped", "names none");
    assert!(!disk.exists());

    let prepared = node.kubeconfig().nsalloc(&["doctor", "--probe", "--yes", "--storage-class=disks"]).await;
    assert!(
        prepared.stdout.contains("skipped  owners on class disks: it makes no new volumes"),
        "{prepared:?}"
    );
}

#[tokio::test]
async fn it_fails_where_the_cluster_does_not_keep_tenants_apart() {
    let node = &Node::bare().await;
    node.install(&format!("{}\npods: {{strictGroups: false}}", config(WIDE))).await;
    node.kubectl("delete mutatingwebhookconfiguration,validatingwebhookconfiguration nsalloc", "").await;
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "!has(object.spec.hostUsers)"}]});
    let binding = json!({"policyName": "host-users", "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
    {
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "host-users"}, "spec": spec});
        node.kubectl("create -f -", &object.to_string()).await;
    }
    let in_use = folder("in-use");
    fs::write(in_use.join("orders"), "orders").unwrap();

    let probed = node.probe("in-use", local(&in_use, "Delete"), &[]).await;
    node.kubectl("delete validatingadmissionpolicy,validatingadmissionpolicybinding host-users", "").await;
    probed.assert("IDs", "failed", "has UID 65532");
    probed.assert("image groups", "failed", "an image has added the group");
    probed.assert("user namespace", "warning", "does not run");
    probed.assert("owners", "failed", "nothing was written");
    assert_eq!(fs::metadata(in_use.join("orders")).unwrap().gid(), 0);
}
