//! One running `nsalloc run`, seen from outside.

use std::{path::Path, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    Kubeconfig, Port, Signal, eventually, eventually_eq, process::Process, programs, usage, wait::PATIENCE,
};

/// Prints its log if the test fails, and fails the test if it panicked.
pub struct Replica {
    process: Process,
    metrics: Port,
    _kubeconfig: Kubeconfig,
}

impl Replica {
    pub fn spawn(kubeconfig: Kubeconfig, args: &[&str]) -> Self {
        Self::spawn_program(&programs::nsalloc(), kubeconfig, args)
    }

    /// For another build of nsalloc.
    pub fn spawn_program(program: &Path, kubeconfig: Kubeconfig, args: &[&str]) -> Self {
        let metrics = Port::reserve();
        let mut command = kubeconfig.command(program);
        command.args(["run", "--metrics-addr", &metrics.address().to_string()]).args(args);
        Self { process: Process::spawn(&mut command), metrics, _kubeconfig: kubeconfig }
    }

    pub async fn ready(self) -> Self {
        self.await_answer("/readyz", 200, &[]).await;
        self
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    pub async fn await_log(&self, words: &str) {
        eventually_eq(&format!("{words:?} in the log"), true, async || self.log().contains(words)).await;
    }

    /// The most memory that it has had resident.
    pub fn peak_mebibytes(&self) -> f64 {
        usage::peak_mebibytes(self.process.id()).unwrap()
    }

    pub fn cpu_time(&self) -> Duration {
        usage::cpu_time(self.process.id())
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub async fn stop(self) {
        self.signal(Signal::Term);
        let status =
            eventually("nsalloc to exit", async || self.process.exit_status().ok_or("it runs")).await;
        assert!(status.success(), "nsalloc ended with {status}");
    }

    /// The status and the body, or nothing while it does not listen.
    pub async fn get(&self, path: &str) -> Option<(u16, String)> {
        self.process.assert_running("nsalloc");
        let mut stream = TcpStream::connect(self.metrics.address()).await.ok()?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.ok()?;
        let mut reply = String::new();
        tokio::time::timeout(PATIENCE, stream.read_to_string(&mut reply))
            .await
            .expect("nsalloc answers")
            .ok()?;
        let (head, body) = reply.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.into()))
    }

    pub async fn await_answer(&self, path: &str, status: u16, words: &[&str]) {
        eventually(&format!("{path} to answer {status} {words:?}"), async || match self.get(path).await {
            Some((seen, body)) if seen == status && words.iter().all(|word| body.contains(word)) => Ok(()),
            other => Err(other),
        })
        .await;
    }

    /// The sum of the series that match a selector such as `nsalloc_blocks{state=taken}`, if any does.
    pub async fn metric(&self, selector: &str) -> Option<f64> {
        let (name, wanted) = name_and_labels(selector);
        let (_, page) = self.get("/metrics").await?;
        let page = page.replace('"', "");
        let matching = page.lines().filter_map(|line| {
            let (series, value) = line.rsplit_once(' ')?;
            let (found, labels) = name_and_labels(series);
            (found == name && wanted.iter().all(|label| labels.contains(label)))
                .then(|| value.parse::<f64>().unwrap())
        });
        matching.reduce(|sum, value| sum + value)
    }

    pub async fn await_metric(&self, selector: &str, expected: u32) {
        eventually_eq(selector, Some(expected.into()), async || self.metric(selector).await).await;
    }

    pub async fn await_metric_above(&self, selector: &str, floor: f64) {
        eventually(&format!("{selector} to pass {floor}"), async || match self.metric(selector).await {
            Some(value) if value > floor => Ok(()),
            other => Err(other),
        })
        .await;
    }

    /// Waits until this many blocks, of all pools together, are in `state`.
    pub async fn await_blocks(&self, state: &str, expected: u32) {
        self.await_metric(&format!("nsalloc_blocks{{state={state}}}"), expected).await;
    }
}

fn name_and_labels(series: &str) -> (&str, Vec<&str>) {
    let mut parts = series.split_terminator(['{', ',', '}']);
    (parts.next().unwrap_or_default(), parts.collect())
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.process.kill();
        if std::thread::panicking() {
            eprintln!("--- nsalloc on {} ---\n{}", self.metrics.address(), self.process.log_tail(60));
        } else {
            assert!(!self.log().contains("panicked at"), "nsalloc panicked:\n{}", self.log());
        }
    }
}
