//! `nsalloc adopt` moves a PostgreSQL that runs as 999, with its rows, however it is interrupted.

use std::{fs, os::unix::fs::MetadataExt, process::Stdio};

use testbed::{Values, eventually_eq, programs};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStderr},
};

use crate::{node::Node, pods::folder};

const TENANT: &str = "legacy";

struct Running {
    child: Child,
    /// The rest of its standard error.
    lines: Lines<BufReader<ChildStderr>>,
}

impl Node {
    async fn assert_runs_as_the_tenant(&self) {
        assert_eq!(self.sql(TENANT, "select * from rows").await, format!("{TENANT}\n"));
        let uid = self.kubectl(&format!("exec -n {TENANT} db-0 -- id -u"), "").await;
        let range = self.values(TENANT).await.range;
        assert_eq!(format!("{}/10000", uid.trim()), range);
        let replicas = self
            .kubectl(&format!("get -n {TENANT} deploy,sts -o jsonpath={{.items[*].spec.replicas}}"), "")
            .await;
        assert_eq!(replicas, "2 1");
        let mark = format!(
            r"get pv {TENANT}-data-db-0 -o jsonpath={{.metadata.annotations.nsalloc\.dev/uid-range}}"
        );
        assert_eq!(self.kubectl(&mark, "").await, range);
    }

    async fn adopt(&self) {
        self.kubeconfig().nsalloc(&["adopt", TENANT, "--yes", "--timeout=1m"]).await.success();
        self.assert_runs_as_the_tenant().await;
    }

    /// Returns once it has announced `step`.
    async fn start_adopt_until(&self, step: &str) -> Running {
        let mut command = tokio::process::Command::from(self.kubeconfig().command(&programs::nsalloc()));
        let mut adopt = command
            .args(["adopt", TENANT, "--yes"])
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let (mut lines, mut said) = (BufReader::new(adopt.stderr.take().unwrap()).lines(), String::new());
        while !said.contains(step) {
            said += &lines
                .next_line()
                .await
                .unwrap()
                .unwrap_or_else(|| panic!("it ended before {step:?}: {said}"));
        }
        Running { child: adopt, lines }
    }

    /// Kills it once it has announced `step`, and `until` has passed.
    async fn interrupt_adopt(&self, step: &str, until: impl Future<Output = ()>) {
        let mut adopt = self.start_adopt_until(step).await;
        until.await;
        adopt.child.kill().await.unwrap();
    }
}

pub async fn postgres_keeps_its_rows(node: &Node) {
    node.create_with(TENANT, &Values::block(210)).await;
    node.start_postgres(TENANT).await;
    assert_eq!(node.kubectl(&format!("exec -n {TENANT} db-0 -- id -u"), "").await, "999\n");
    let web = [
        "create",
        "-n",
        TENANT,
        "deployment",
        "web",
        "--image=busybox:e2e",
        "--replicas=2",
        "--",
        "sh",
        "-c",
    ];
    node.kubeconfig()
        .kubectl(&[&web[..], &["trap exit TERM; sleep 9999 & wait"]].concat(), "")
        .await
        .success();
    node.adopt().await;
}

/// Each round starts from a `reassign`, so that there are files to re-own, now in a namespace under `isolate`.
pub async fn a_second_run_finishes_what_was_interrupted(node: &Node) {
    let reassign = async || node.kubeconfig().nsalloc(&["reassign", TENANT, "--yes"]).await.success();
    for step in ["Re-owning", "Labelling", "Starting the workloads", "Waiting for the workloads"] {
        reassign().await;
        node.interrupt_adopt(step, async {}).await;
        node.adopt().await;
    }

    // A namespace that is born meanwhile gets IDs that the plan counted as nobody's.
    reassign().await;
    let mut adopt = node.start_adopt_until("Stopping the workloads").await;
    node.create("latecomer").await;
    let status = adopt.child.wait().await.unwrap();
    assert!(status.success(), "{:?}", adopt.lines.next_line().await);
    node.assert_runs_as_the_tenant().await;

    // Enough files to catch the pod at work. It is killed along with the command.
    let many = folder(TENANT).join("many");
    fs::create_dir(&many).unwrap();
    (0..200_000).for_each(|index| fs::write(many.join(index.to_string()), "").unwrap());
    let unowned = || {
        fs::read_dir(&many)
            .unwrap()
            .filter(|file| file.as_ref().unwrap().metadata().unwrap().uid() == 0)
            .count()
    };
    reassign().await;
    let kill_the_pod = async {
        while fs::metadata(&many).unwrap().uid() == 0 {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        for process in fs::read_dir("/proc").unwrap().flatten() {
            if fs::read(process.path().join("cmdline"))
                .is_ok_and(|line| line.starts_with(b"/usr/local/bin/nsalloc\0chown"))
            {
                let id = process.file_name().to_str().unwrap().parse().unwrap();
                rustix::process::kill_process(
                    rustix::process::Pid::from_raw(id).unwrap(),
                    rustix::process::Signal::KILL,
                )
                .unwrap();
            }
        }
    };
    node.interrupt_adopt("Re-owning", kill_the_pod).await;
    assert!(unowned() > 0, "the pod was not interrupted");
    node.adopt().await;
    assert_eq!(unowned(), 0);

    node.kubectl(&format!("delete -n {TENANT} sts/db deploy/web"), "").await;
    eventually_eq("its pods to end", String::new(), async || {
        node.kubectl(&format!("get -n {TENANT} pods -o name"), "").await
    })
    .await;
}
