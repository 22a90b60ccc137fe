//! One user's way to one server. Every command gets its own, so none can reach the developer's cluster.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use kube::config::KubeConfigOptions;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Admin, Finished, programs};

pub struct Kubeconfig {
    folder: TempDir,
}

impl Kubeconfig {
    /// Its one context is named `testbed`.
    pub fn new(server: &str, authority: Option<&Path>, token: &str) -> Self {
        let kubeconfig = Self { folder: TempDir::with_prefix("nsalloc-user-").unwrap() };
        let mut cluster = json!({"server": server});
        if let Some(authority) = authority {
            cluster["certificate-authority"] = json!(authority);
        }
        let content = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": "testbed", "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
            "current-context": "testbed",
        });
        fs::write(kubeconfig.path(), content.to_string()).unwrap();
        kubeconfig
    }

    /// With a context of that name for each administrator.
    pub fn with_contexts(admins: &[(&str, &Admin)]) -> Self {
        let mut content =
            json!({"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []});
        for (name, admin) in admins {
            let text = fs::read_to_string(admin.kubeconfig().path()).unwrap();
            let own: Value =
                serde_json::from_str(&text.replace("\"testbed\"", &format!("\"{name}\""))).unwrap();
            for list in ["clusters", "users", "contexts"] {
                content[list].as_array_mut().unwrap().push(own[list][0].clone());
            }
        }
        let kubeconfig = Self { folder: TempDir::with_prefix("nsalloc-user-").unwrap() };
        fs::write(kubeconfig.path(), content.to_string()).unwrap();
        kubeconfig
    }

    /// This user's home.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// A client that makes each request once.
    pub async fn client(&self) -> kube::Client {
        self.config().await.try_into().unwrap()
    }

    pub(crate) async fn config(&self) -> kube::Config {
        let file = kube::config::Kubeconfig::read_from(self.path()).unwrap();
        let mut config =
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
        config.default_retry = false;
        config.proxy_url = None;
        config
    }

    /// Without the developer's environment: its proxies, log filters and caches have no place here.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("KUBECONFIG", self.path()).env("HOME", self.folder.path());
        // kubectl and Helm spend a good part of their short lives collecting garbage.
        command.env("GOGC", "400");
        // `kubectl diff` runs `diff`.
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    pub async fn kubectl(&self, args: &[&str], input: &str) -> Finished {
        self.run(&programs::kubernetes("kubectl"), args, input.as_bytes()).await
    }

    pub async fn helm(&self, args: &[&str]) -> Finished {
        self.run(&programs::kubernetes("helm"), args, b"").await
    }

    /// Runs an nsalloc command that is expected to end.
    pub async fn nsalloc(&self, args: &[&str]) -> Finished {
        self.nsalloc_reading(args, b"").await
    }

    pub async fn nsalloc_reading(&self, args: &[&str], input: &[u8]) -> Finished {
        self.run(&programs::nsalloc(), args, input).await
    }

    async fn run(&self, program: &Path, args: &[&str], input: &[u8]) -> Finished {
        let mut command = self.command(program);
        command.args(args);
        Finished::run(command, input).await
    }
}
