//! Running real processes as tenants, on volumes that are folders of the node.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde_json::{Value, json};
use testbed::{eventually, eventually_eq};

use crate::{
    guest,
    node::{DISKS, Node},
};

/// How a PersistentVolume offers its folder.
#[derive(Clone, Copy)]
pub enum Source {
    /// The kubelet leaves its files alone, as on NFS.
    HostPath,
    /// The kubelet gives its files to the pod's `fsGroup`.
    Local,
    /// A local volume of the private class.
    Disk,
    /// A host path of the private class, as an administrator might make by mistake.
    HostPathAsDisk,
    /// From the guest's server.
    Nfs,
    NfsAsDisk,
}

impl Source {
    fn class(self) -> &'static str {
        if matches!(self, Self::Disk | Self::HostPathAsDisk | Self::NfsAsDisk) { DISKS } else { "" }
    }
}

/// Makes a folder that everyone may write to.
pub fn folder(name: &str) -> PathBuf {
    let path = PathBuf::from("/run/e2e/volumes").join(name);
    fs::create_dir_all(&path).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o777)).unwrap();
    path
}

pub fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}})
}

/// A pod that runs `script` once, with `claim` at `/data` if one is given.
pub fn script(image: &str, claim: Option<&str>, script: &str) -> Value {
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "run-"},
        "spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "app", "image": image, "command": ["sh", "-c", format!("({script}) 2>&1; true")]}],
        },
    });
    if let Some(claim) = claim {
        pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
        pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    }
    pod
}

impl Node {
    /// Creates a namespace under `isolate`, and gives its own UID.
    pub async fn open_tenant(&self, name: &str) -> u32 {
        self.create(name).await;
        self.set_mode(name, "isolate").await;
        self.own_uid(name).await
    }

    pub async fn own_uid(&self, namespace: &str) -> u32 {
        self.served(namespace).await.range.replace("/10000", "").parse().unwrap()
    }

    /// Waits until pods are admitted under the new mode: `off`, `enforce`, `isolate` or `contain`.
    pub async fn set_mode(&self, namespace: &str, mode: &str) {
        self.patch(namespace, json!({"labels": {"nsalloc.dev/pods": mode}})).await;
        let probe = ["run", "probe", "--image=none", "--dry-run=server", "-o=json", "-n", namespace];
        eventually_eq("the mode", Some(mode), async || {
            let pod: Value =
                serde_json::from_str(&self.kubeconfig().kubectl(&probe, "").await.stdout).ok()?;
            let has = |field| !pod["spec"]["securityContext"][field].is_null();
            Some(if pod["spec"]["hostUsers"] == false {
                "contain"
            } else if has("runAsGroup") {
                "isolate"
            } else if has("runAsUser") {
                "enforce"
            } else {
                "off"
            })
        })
        .await;
    }

    /// Offers `path` as a PersistentVolume that is reserved for the claim `name`.
    pub async fn offer_volume(&self, namespace: &str, name: &str, source: Source, path: &Path) {
        let mut volume = json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("{namespace}-{name}")},
            "spec": {
                "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
                "claimRef": {"namespace": namespace, "name": name},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}]}},
            },
        });
        let (key, settings) = match source {
            Source::HostPath | Source::HostPathAsDisk => ("hostPath", json!({"path": path})),
            Source::Local | Source::Disk => ("local", json!({"path": path})),
            Source::Nfs | Source::NfsAsDisk => ("nfs", json!({"server": guest::ADDRESS, "path": path})),
        };
        volume["spec"]["storageClassName"] = source.class().into();
        volume["spec"][key] = settings;
        self.kubectl("create -f -", &volume.to_string()).await;
    }

    /// Offers a volume, and makes the claim for it.
    pub async fn claim_volume(&self, namespace: &str, name: &str, source: Source, path: &Path) {
        self.offer_volume(namespace, name, source, path).await;
        let mut claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": claim_spec()});
        claim["spec"]["storageClassName"] = source.class().into();
        claim["spec"]["volumeName"] = format!("{namespace}-{name}").into();
        self.kubectl(&format!("create -n {namespace} -f -"), &claim.to_string()).await;
    }

    /// Runs `pod` to its end, and gives its output.
    pub async fn run(&self, namespace: &str, pod: &Value) -> String {
        let name = self.kubectl(&format!("create -n {namespace} -o name -f -"), &pod.to_string()).await;
        let name = name.trim().trim_start_matches("pod/");
        let pods = Api::<Pod>::namespaced(self.client(), namespace);
        eventually("the pod to end", async || {
            let status = pods.get(name).await.unwrap().status.unwrap_or_default();
            if status.phase.as_deref() == Some("Succeeded") { Ok(()) } else { Err(status) }
        })
        .await;
        self.kubectl(&format!("logs -n {namespace} {name}"), "").await
    }
}
