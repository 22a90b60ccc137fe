//! Three ways to read another tenant's files. Each works under the last release, which calls the victim protected.

use std::{fs, path::Path};

use serde_json::{Value, json};
use testbed::{Finished, eventually, eventually_eq, programs};

use crate::{
    node::{DISKS, Node, WIDE, config},
    pods::{Source, claim_spec, folder, script},
};

const BUSYBOX: &str = "busybox:e2e";
const WRITE_KEY: &str = "umask 077; echo secret >/data/key";

/// Two tenants. The thief has every right in its own namespace.
struct Pair<'a> {
    node: &'a Node,
    victim: String,
    thief: String,
    /// That of the folder, and of its volume.
    name: String,
    program: &'a Path,
}

impl<'a> Pair<'a> {
    async fn open(node: &'a Node, program: &'a Path, name: String, mode: &str) -> Self {
        let [victim, thief] = ["victim", "thief"].map(|role| format!("{name}-{role}"));
        for tenant in [&victim, &thief] {
            node.create(tenant).await;
            node.set_mode(tenant, mode).await;
        }
        node.kubectl(
            &format!("-n {thief} create rolebinding all --clusterrole=cluster-admin --user={thief}"),
            "",
        )
        .await;
        let pair = Self { node, victim, thief, name, program };
        eventually_eq("the binding", Some(0), async || pair.as_thief("get pods", "").await.code).await;
        pair
    }

    async fn as_thief(&self, line: &str, input: &str) -> Finished {
        let line = format!("-n {0} --as={0} {line}", self.thief);
        self.node.kubeconfig().kubectl(&line.split(' ').collect::<Vec<_>>(), input).await
    }

    async fn await_volume(&self, volume: &str, path: &str, words: &str) {
        eventually(&format!("{path} to have {words}"), async || {
            let seen = self.node.kubectl(&format!("get pv {volume} -o jsonpath={{.{path}}}"), "").await;
            if seen.contains(words) { Ok(()) } else { Err(seen) }
        })
        .await;
    }

    /// As the release at hand says.
    async fn standing(&self) -> String {
        let mut command = tokio::process::Command::from(self.node.kubeconfig().command(self.program));
        let output = command.args(["tenants", "-o=json", &self.victim]).output().await.unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        report["tenants"][0]["standing"].as_str().unwrap().into()
    }

    /// What the thief reads, or why it was refused.
    async fn keep_a_disk_mounted(&self) -> String {
        let (node, disk) = (self.node, folder(&self.name));
        node.claim_volume(&self.thief, "data", Source::Disk, &disk).await;
        let mut pod = script(BUSYBOX, Some("data"), "until cat /data/key 2>/dev/null; do sleep 1; done");
        pod["metadata"] = json!({"name": "app"});
        pod["spec"]["terminationGracePeriodSeconds"] = 1.into();
        self.as_thief("create -f -", &pod.to_string()).await.success();
        self.as_thief("wait pod/app --for=condition=Ready --timeout=90s", "").await.success();
        self.as_thief("delete pvc data --wait=false", "").await.success();
        let stripped =
            self.as_thief(r#"patch pvc data --type=merge -p {"metadata":{"finalizers":null}}"#, "").await;
        if stripped.code != Some(0) {
            return stripped.stderr;
        }
        // As the local static provisioner does.
        let volume = format!("{}-data", self.thief);
        self.await_volume(&volume, "status.phase", "Released").await;
        assert_eq!(fs::read_dir(&disk).unwrap().count(), 0);
        node.kubectl(&format!("delete pv {volume}"), "").await;
        node.claim_volume(&self.victim, "data", Source::Disk, &disk).await;
        node.run(&self.victim, &script(BUSYBOX, Some("data"), WRITE_KEY)).await;
        self.as_thief("wait pod/app --for=jsonpath={.status.phase}=Succeeded --timeout=90s", "")
            .await
            .success();
        self.as_thief("logs app", "").await.success()
    }

    async fn take_a_retained_volume(&self) -> String {
        let (node, volume) = (self.node, format!("{}-data", self.victim));
        node.claim_volume(&self.victim, "data", Source::Disk, &folder(&self.name)).await;
        node.run(&self.victim, &script(BUSYBOX, Some("data"), WRITE_KEY)).await;
        self.await_volume(&volume, "metadata.annotations", "uid-range").await;
        node.kubectl(&format!("-n {} delete pods,pvc --all", self.victim), "").await;
        self.await_volume(&volume, "status.phase", "Released").await;
        let mut claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim_spec()});
        (claim["spec"]["storageClassName"], claim["spec"]["volumeName"]) =
            (DISKS.into(), volume.clone().into());
        self.as_thief("create -f -", &claim.to_string()).await.success();
        // The administrator means to let the victim bind it again.
        let clear = ["patch", "pv", &volume, "--type=merge", r#"-p={"spec":{"claimRef":null}}"#];
        let cleared = node.kubeconfig().kubectl(&clear, "").await;
        if cleared.code != Some(0) {
            return cleared.stderr;
        }
        node.run(&self.thief, &script(BUSYBOX, Some("data"), "cat /data/key")).await
    }

    async fn read_an_open_share(&self) -> String {
        for tenant in [&self.victim, &self.thief] {
            self.node.claim_volume(tenant, "data", Source::HostPath, &folder(&self.name)).await;
        }
        self.node.run(&self.victim, &script(BUSYBOX, Some("data"), "echo secret >/data/key")).await;
        self.node.run(&self.thief, &script(BUSYBOX, Some("data"), "cat /data/key")).await
    }
}

/// For each way, what the thief got, and the victim's standing afterwards.
async fn try_all(node: &Node, program: &Path, round: &str) -> [(String, String); 3] {
    let open = async |name: &str, mode| Pair::open(node, program, format!("{round}-{name}"), mode).await;
    let [disk, retained, share] =
        [open("disk", "contain").await, open("kept", "contain").await, open("share", "isolate").await];
    let got = tokio::join!(
        disk.keep_a_disk_mounted(),
        retained.take_a_retained_volume(),
        share.read_an_open_share()
    );
    [(got.0, disk.standing().await), (got.1, retained.standing().await), (got.2, share.standing().await)]
}

#[tokio::test]
async fn reads_that_worked_in_the_last_release_fail_or_are_announced() {
    let node = &Node::bare().await;
    let config = format!("{}\npods: {{privateStorageClasses: [{DISKS}]}}", config(WIDE));
    node.deploy(programs::of_last_release("manifests/chart").to_str().unwrap(), &config).await;
    node.create_disk_class().await;
    for outcome in try_all(node, &programs::of_last_release("nsalloc"), "old").await {
        assert_eq!(outcome, ("secret\n".into(), "protected".into()));
    }

    node.deploy("manifests/chart", &config).await;
    let [disk, retained, share] = try_all(node, &programs::nsalloc(), "new").await;
    assert!(disk.0.contains("keeps the finalizer") && disk.1 == "protected", "{disk:?}");
    assert!(retained.0.contains("remove only claimRef.uid") && retained.1 == "protected", "{retained:?}");
    assert_eq!(share, ("secret\n".into(), "shared".into()));
    // What happened before the upgrade is told now.
    let earlier = node.kubeconfig().nsalloc(&["tenants", "old-kept-victim"]).await;
    assert!(earlier.stdout.contains("exposed to old-kept-thief"), "{earlier:?}");
}
