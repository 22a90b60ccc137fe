//! Child processes that end with their owner.

use std::{
    fs,
    process::{Child, Command, ExitStatus, Stdio},
    sync::Mutex,
};

use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

use crate::wait::PATIENCE;

#[derive(Debug, Clone, Copy)]
pub enum Signal {
    Kill,
    Term,
    Stop,
    Cont,
}

/// A server, with its output in a file.
pub struct Process {
    child: Mutex<Child>,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::with_prefix("nsalloc-log-").unwrap();
        let output = || log.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn();
        Self { child: Mutex::new(child.unwrap_or_else(|error| panic!("{command:?}: {error}"))), log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into()
    }

    pub fn log_tail(&self, count: usize) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    pub fn assert_running(&self, name: &str) {
        if let Some(status) = self.exit_status() {
            panic!("{name} ended with {status}:\n{}", self.log_tail(20));
        }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) {
        // Once a child has been waited for, its id may be another process's.
        self.assert_running("the process to be signalled");
        let id = self.id();
        let name = format!("{signal:?}").to_uppercase();
        // The standard library can send only SIGKILL.
        assert!(Command::new("sh").args(["-c", &format!("kill -s {name} {id}")]).status().unwrap().success());
    }

    pub fn kill(&mut self) {
        if let Ok(child) = self.child.get_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A command that has run to its end.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Finished {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Finished {
    pub(crate) async fn run(command: Command, input: &[u8]) -> Self {
        let shown = format!("{command:?}");
        let mut command = tokio::process::Command::from(command);
        command.kill_on_drop(true).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{shown}: {error}"));
        // A command that ends without reading its input says why on stderr.
        let _ = child.stdin.take().unwrap().write_all(input).await;
        let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await;
        output.unwrap_or_else(|_| panic!("{shown} did not end")).unwrap().into()
    }

    /// Its standard output, provided that it succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }
}
