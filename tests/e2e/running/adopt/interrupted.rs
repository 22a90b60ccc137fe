//! However a run is killed, the next one ends well.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use testbed::eventually;
use tokio::time::sleep;

use super::*;

/// Each is announced once the step before it is done.
const STEPS: [&str; 6] = ["Reading", "Stopping", "Re-owning", "Labelling", "Starting", "Waiting"];
const STEPS_BACK: [&str; 5] = ["Rolling back", "Labelling", "Reading", "Re-owning", "Starting"];

/// The process of the pod that re-owns a claim of `tenant`. The runtime knows it well before the pod's status does.
async fn chown_process(tenant: &str) -> Pid {
    let label = |key: &str, value: &str| format!("labels.\"io.kubernetes.{key}\"=={value}");
    let filter = [label("pod.namespace", tenant), label("container.name", "renumber")].join(",");
    eventually("the pod's process", async || {
        let listed =
            Command::new("ctr").args(["-n", "k8s.io", "containers", "list", "-q", &filter]).output().await;
        let containers = String::from_utf8(listed.unwrap().stdout).unwrap();
        let process = containers.lines().find_map(|container| {
            let file = format!("/run/containerd/io.containerd.runtime.v2.task/k8s.io/{container}/init.pid");
            Pid::from_raw(fs::read_to_string(file).ok()?.parse().ok()?)
        });
        process.ok_or(containers)
    })
    .await
}

impl Running {
    /// Within two seconds of announcing `step`. What it has said shows the moment, if the next run fails.
    async fn kill_during(self, step: &str) {
        let (mut running, delay) =
            (self.until(step).await, Duration::from_millis(rand::random_range(0..2000)));
        sleep(delay).await;
        running.child.kill().await.unwrap();
        println!("killed {delay:?} after {step:?}:\n{}", running.end().await.1);
    }
}

/// Each step has a tenant of its own, so that they take their time together.
#[tokio::test]
async fn a_move_and_an_undo_are_finished_and_leave_every_file_as_it_was() {
    let node = &Node::shared().await;
    let kill_in = async |(number, step)| {
        let tenant = Tenant::start(node, &format!("killed-{number}"), &app()).await;
        trees::generate(&tenant.folder);
        let mut expected = trees::list(&tenant.folder);
        tenant.start_adopt(&[]).kill_during(step).await;
        tenant.adopt(&[]).await.success();
        tenant.assert_is_isolated().await;
        node.exec(&tenant.name, "deployment/app", "umask 77; : >/data/common/new").await;
        expected.insert(tenant.folder.join("common/new"), "999:999:600".into());
        tenant.restart_pods().await;

        tenant.start_adopt(&["--undo"]).kill_during(step).await;
        tenant.adopt(&["--undo"]).await.success();
        tenant.assert_is_as_it_began().await;
        trees::assert_has(&tenant.folder, &expected);
        tenant.remove().await;
    };
    join_all(STEPS.into_iter().enumerate().map(kill_in)).await;
}

/// The second run is the same command, which fails again, or else an undo.
#[tokio::test]
async fn a_rollback_is_finished() {
    let node = &Node::shared().await;
    let kill_in = async |(number, step)| {
        let tenant = Tenant::start(node, &format!("broken-{number}"), &app_that_breaks()).await;
        trees::generate(&tenant.folder);
        let before = trees::list(&tenant.folder);
        let mut running =
            tenant.start_adopt(&[SHORT]).until("failed: waited 30s for Deployment/app to be ready").await;
        running.said.clear();
        running.kill_during(step).await;
        let (flag, status) = if rand::random() { (SHORT, 2) } else { ("--undo", 0) };
        let second = tenant.adopt(&[flag]).await;
        assert_eq!(second.code, Some(status), "{second:?}");
        tenant.assert_is_as_it_began().await;
        trees::assert_has(&tenant.folder, &before);
        tenant.remove().await;
    };
    join_all(STEPS_BACK.into_iter().enumerate().map(kill_in)).await;
}

impl Tenant<'_> {
    /// Kills the pod in the middle of its work. Gives what the command has said by its end.
    async fn kill_the_chown(&self) -> String {
        let first = fs::read_dir(self.folder.join("many")).unwrap().next().unwrap().unwrap().path();
        let (former, running) = (state_of(&first), self.start_adopt(&[]).until("Re-owning").await);
        let process = chown_process(&self.name).await;
        while state_of(&first) == former {
            sleep(Duration::from_millis(1)).await;
        }
        kill_process(process, Signal::KILL).unwrap();
        let (status, said) = running.end().await;
        assert_eq!(status, Some(2), "{said}");
        assert_says(&said, &["container renumber ended with status 137"]);
        said
    }

    fn owners_of_many(&self) -> usize {
        let files = fs::read_dir(self.folder.join("many")).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().uid()).collect::<BTreeSet<_>>().len()
    }
}

async fn a_chown_that_is_killed_is_rolled_back_or_finished(node: &Node) {
    let tenant = Tenant::start(node, "half-changed", &app()).await;
    fs::create_dir(tenant.folder.join("many")).unwrap();
    (0..100_000).for_each(|index| write_as(&tenant.folder.join(format!("many/{index}")), 999));
    tenant.kill_the_chown().await;
    tenant.assert_is_as_it_began().await;
    assert_eq!(tenant.owners_of_many(), 1);

    // After a reassign there is no way back.
    tenant.adopt(&[]).await.success();
    node.kubeconfig().nsalloc(&["reassign", &tenant.name, "--yes"]).await.success();
    let said = tenant.kill_the_chown().await;
    assert_says(
        &said,
        &["Finish with `nsalloc adopt half-changed`, or undo with `nsalloc adopt half-changed --undo`"],
    );
    assert_eq!(tenant.owners_of_many(), 2);
    tenant.adopt(&[]).await.success();
    tenant.assert_is_isolated().await;
    assert_eq!(tenant.owners_of_many(), 1);
    let marked = tenant
        .kubectl(r"get pv half-changed-data -o jsonpath={.metadata.annotations.nsalloc\.dev/uid-range}");
    assert_eq!(marked.await, node.values(&tenant.name).await.range);
    tenant.remove().await;
}

/// It was killed either while it changed the files, or once it had labelled the namespace.
async fn a_move_with_no_record_is_finished(node: &Node, has_labelled: bool) {
    let tenant = Tenant::start(node, &format!("begun-{has_labelled}"), &app()).await;
    let own = node.own_uid(&tenant.name).await;
    let stop =
        json!({"metadata": {"annotations": {"nsalloc.dev/before-adopt": "2"}}, "spec": {"replicas": 0}});
    tenant.kubectl(&format!("patch deployment/app --type=merge --field-manager=nsalloc -p {stop}")).await;
    write_as(&tenant.folder.join("changed"), own);
    if has_labelled {
        write_as(&tenant.folder.join("secret"), own);
        node.patch(&tenant.name, json!({"labels": {"nsalloc.dev/pods": "isolate"}})).await;
    }
    tenant.adopt(&[]).await.success();
    tenant.assert_is_isolated().await;
    tenant.remove().await;
}

#[tokio::test]
async fn half_changed_files_are_never_run_on() {
    let node = &Node::shared().await;
    tokio::join!(
        a_chown_that_is_killed_is_rolled_back_or_finished(node),
        a_move_with_no_record_is_finished(node, false),
        a_move_with_no_record_is_finished(node, true),
    );
}
