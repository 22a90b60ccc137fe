//! `nsalloc adopt` moves a PostgreSQL that runs as 999, with its rows, however it is interrupted.

use std::{fs, os::unix::fs::MetadataExt, process::Stdio};

use testbed::{Values, eventually_eq, programs};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStderr},
};

use crate::{node::Node, pods::folder};

const TENANT: &str = "legacy";
/// Each is announced once the step before it is done.
const LATER_STEPS: [&str; 4] =
    ["Re-owning", "Labelling", "Starting the workloads", "Waiting for the workloads"];

struct Running {
    child: Child,
    /// The rest of its standard error.
    lines: Lines<BufReader<ChildStderr>>,
}

impl Node {
    /// Creates a namespace without the label, with PostgreSQL as 999 and a Deployment of two.
    async fn start_unlabelled(&self, tenant: &str, offset: u32) {
        self.create_with(tenant, &Values::block(offset)).await;
        self.start_postgres(tenant).await;
        assert_eq!(self.kubectl(&format!("exec -n {tenant} db-0 -- id -u"), "").await, "999\n");
        let web = [
            "create",
            "-n",
            tenant,
            "deployment",
            "web",
            "--image=busybox:e2e",
            "--replicas=2",
            "--",
            "sh",
            "-c",
        ];
        self.kubeconfig()
            .kubectl(&[&web[..], &["trap exit TERM; sleep 9999 & wait"]].concat(), "")
            .await
            .success();
    }

    async fn remove_workloads(&self, tenant: &str) {
        self.kubectl(&format!("delete -n {tenant} sts/db deploy/web"), "").await;
        eventually_eq("its pods to end", String::new(), async || {
            self.kubectl(&format!("get -n {tenant} pods -o name"), "").await
        })
        .await;
    }

    async fn assert_runs_as_the_tenant(&self, tenant: &str) {
        assert_eq!(self.sql(tenant, "select * from rows").await, format!("{tenant}\n"));
        let uid = self.kubectl(&format!("exec -n {tenant} db-0 -- id -u"), "").await;
        let range = self.values(tenant).await.range;
        assert_eq!(format!("{}/10000", uid.trim()), range);
        let replicas = self
            .kubectl(&format!("get -n {tenant} deploy,sts -o jsonpath={{.items[*].spec.replicas}}"), "")
            .await;
        assert_eq!(replicas, "2 1");
        let mark = format!(
            r"get pv {tenant}-data-db-0 -o jsonpath={{.metadata.annotations.nsalloc\.dev/uid-range}}"
        );
        assert_eq!(self.kubectl(&mark, "").await, range);
    }

    async fn adopt(&self, tenant: &str) {
        self.kubeconfig().nsalloc(&["adopt", tenant, "--yes", "--timeout=1m"]).await.success();
        self.assert_runs_as_the_tenant(tenant).await;
    }

    /// Returns once it has announced `step`.
    async fn start_adopt_until(&self, tenant: &str, step: &str) -> Running {
        let mut command = tokio::process::Command::from(self.kubeconfig().command(&programs::nsalloc()));
        let mut adopt = command
            .args(["adopt", tenant, "--yes"])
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
    async fn interrupt_adopt(&self, tenant: &str, step: &str, until: impl Future<Output = ()>) {
        let mut adopt = self.start_adopt_until(tenant, step).await;
        until.await;
        adopt.child.kill().await.unwrap();
    }

    async fn interrupt_chown_and_adopt_again(&self, tenant: &str) {
        // Enough files to catch the pod at work. It is killed along with the command.
        let many = folder(tenant).join("many");
        fs::create_dir(&many).unwrap();
        (0..200_000).for_each(|index| fs::write(many.join(index.to_string()), "").unwrap());
        let unowned = || {
            fs::read_dir(&many)
                .unwrap()
                .filter(|file| file.as_ref().unwrap().metadata().unwrap().uid() == 0)
                .count()
        };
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
        self.interrupt_adopt(tenant, "Re-owning", kill_the_pod).await;
        assert!(unowned() > 0, "the pod was not interrupted");
        self.adopt(tenant).await;
        assert_eq!(unowned(), 0);
    }
}

pub async fn postgres_keeps_its_rows(node: &Node) {
    node.start_unlabelled(TENANT, 210).await;
    node.adopt(TENANT).await;
}

/// Each round has a namespace of its own, since only a first move starts without the label.
pub async fn a_second_run_finishes_a_first_move(node: &Node) {
    for (step, offset) in LATER_STEPS.into_iter().zip(211..) {
        let tenant = format!("moving-{offset}");
        node.start_unlabelled(&tenant, offset).await;
        node.interrupt_adopt(&tenant, step, async {}).await;
        node.adopt(&tenant).await;
        node.remove_workloads(&tenant).await;
    }

    let tenant = "moving-many";
    node.start_unlabelled(tenant, 220).await;
    node.interrupt_chown_and_adopt_again(tenant).await;
    node.remove_workloads(tenant).await;
}

/// Each round starts from a `reassign`, so that there are files to re-own, now in a namespace under `isolate`.
pub async fn a_second_run_finishes_what_was_interrupted(node: &Node) {
    let reassign = async || node.kubeconfig().nsalloc(&["reassign", TENANT, "--yes"]).await.success();
    for step in LATER_STEPS {
        reassign().await;
        node.interrupt_adopt(TENANT, step, async {}).await;
        node.adopt(TENANT).await;
    }

    // A namespace that is born meanwhile gets IDs that the plan counted as nobody's.
    reassign().await;
    let mut adopt = node.start_adopt_until(TENANT, "Stopping the workloads").await;
    node.create("latecomer").await;
    let status = adopt.child.wait().await.unwrap();
    assert!(status.success(), "{:?}", adopt.lines.next_line().await);
    node.assert_runs_as_the_tenant(TENANT).await;

    reassign().await;
    node.interrupt_chown_and_adopt_again(TENANT).await;
    node.remove_workloads(TENANT).await;
}
