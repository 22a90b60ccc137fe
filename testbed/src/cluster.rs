//! A control plane: a real etcd and a real kube-apiserver.

use std::{
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
};

use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use serde_json::json;
use tempfile::TempDir;

use crate::{Admin, Kubeconfig, Port, Replica, eventually, process::Process, programs};

pub const ADMIN: &str = "admin";
pub const NSALLOC: &str = "system:serviceaccount:nsalloc-system:nsalloc";
/// The account of an installation in the namespace `second`.
pub const SECOND: &str = "system:serviceaccount:second:nsalloc";
/// They have no permissions until a test grants some.
pub const USERS: [&str; 3] = ["alice", "bob", "carol"];

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../manifests/chart");
const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

#[derive(Debug, Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch of its own")]
pub struct Options {
    /// Without it, a deleted namespace stays Terminating until `Admin::finalize`.
    pub namespace_controller: bool,
    /// Makes etcd wait for the disk, as it does in production.
    pub fsync: bool,
    /// Serves namespaces straight from etcd, so that a watch can resume across a restart of the API server.
    pub uncached_namespaces: bool,
    /// Gives the API server an `AdmissionConfiguration` with a client certificate for every webhook.
    pub webhook_client_certificate: bool,
}

/// Derefs to its administrator.
pub struct Cluster {
    admin: Admin,
    pub(crate) chart: PathBuf,
    // Fields drop in this order: processes go before their ports and files.
    controller: Option<Process>,
    api_server: Process,
    etcd: Process,
    site: Site,
}

/// The ports and files, which outlast a restart.
struct Site {
    api: Port,
    etcd: Port,
    etcd_peer: Port,
    secret: u128,
    options: Options,
    folder: TempDir,
}

impl Cluster {
    /// A cluster with nsalloc installed, but not running.
    pub async fn installed(config: &str) -> Self {
        let cluster = Self::start(Options::default()).await;
        cluster.install(crate::HOME, Some(config)).await;
        cluster
    }

    pub async fn start(options: Options) -> Self {
        let site = Site::new(options);
        let etcd = site.etcd();
        // The API server backs off for seconds if its first dial fails.
        eventually("etcd to listen", async || {
            etcd.assert_running("etcd");
            tokio::net::TcpStream::connect(site.etcd.address()).await
        })
        .await;
        let api_server = site.api_server();
        let admin = Admin::new(site.kubeconfig(ADMIN)).await;
        let mut cluster = Self { admin, chart: CHART.into(), controller: None, api_server, etcd, site };
        cluster.await_ready().await;
        if options.namespace_controller {
            cluster.run_controllers("namespace");
        }
        cluster
    }

    /// Starts these of Kubernetes' own, separated by commas.
    pub fn run_controllers(&mut self, names: &str) {
        let kubeconfig = self.admin.kubeconfig().path();
        self.controller = Some(Process::spawn(
            server("kube-controller-manager", kubeconfig.parent().unwrap())
                .args([
                    &format!("--controllers={names}"),
                    "--leader-elect=false",
                    "--secure-port=0",
                    "--kubeconfig",
                ])
                .arg(kubeconfig),
        ));
    }

    /// Installs from this chart, in place of the project's.
    pub fn use_chart(&mut self, chart: PathBuf) {
        self.chart = chart;
    }

    /// The authority behind `Options::webhook_client_certificate`.
    pub fn webhook_client_ca(&self) -> PathBuf {
        self.site.file("client-ca.crt")
    }

    pub fn stop_api_server(&mut self) {
        self.api_server.kill();
    }

    /// Kills the API server, and starts another on the same port and data.
    pub async fn restart_api_server(&mut self) {
        self.api_server.kill();
        self.api_server = self.site.api_server();
        self.await_ready().await;
    }

    /// A handle that a proxy's hook can own.
    pub fn admin(&self) -> Admin {
        self.admin.clone()
    }

    pub fn kubeconfig_of(&self, user: &str) -> Kubeconfig {
        self.site.kubeconfig(user)
    }

    /// Starts `nsalloc run` with `args`, as its ServiceAccount.
    pub fn spawn(&self, args: &[&str]) -> Replica {
        Replica::spawn(self.kubeconfig_of(NSALLOC), args)
    }

    /// Starts `nsalloc run`, and waits until it is ready.
    pub async fn run(&self, args: &[&str]) -> Replica {
        self.spawn(args).ready().await
    }

    pub(crate) fn token(&self, user: &str) -> String {
        self.site.token(user)
    }

    /// A client that adds no credentials to what it sends.
    pub(crate) async fn anonymous_client(&self) -> kube::Client {
        let mut config = self.admin.kubeconfig().config().await;
        config.auth_info = kube::config::AuthInfo::default();
        config.try_into().unwrap()
    }

    async fn await_ready(&self) {
        let namespaces = Api::<Namespace>::all(self.client());
        eventually("the API server to be ready", async || {
            self.etcd.assert_running("etcd");
            self.api_server.assert_running("kube-apiserver");
            self.client().request_text(axum::http::Request::get("/readyz").body(Vec::new()).unwrap()).await?;
            for name in SYSTEM_NAMESPACES {
                namespaces.get(name).await?;
            }
            Ok::<_, kube::Error>(())
        })
        .await;
    }
}

impl Deref for Cluster {
    type Target = Admin;

    fn deref(&self) -> &Admin {
        &self.admin
    }
}

impl Site {
    fn new(options: Options) -> Self {
        let site = Self {
            api: Port::reserve(),
            etcd: Port::reserve(),
            etcd_peer: Port::reserve(),
            secret: rand::random(),
            options,
            folder: TempDir::with_prefix("nsalloc-cluster-").unwrap(),
        };
        // Elliptic-curve keys: the API server's own RSA ones take it far longer to make.
        let serving = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let accounts = rcgen::KeyPair::generate().unwrap();
        let groups = [
            (ADMIN, "system:masters"),
            (NSALLOC, "system:serviceaccounts"),
            (SECOND, "system:serviceaccounts"),
        ];
        let users = groups.into_iter().chain(USERS.map(|user| (user, "tenants")));
        let tokens: Vec<_> =
            users.map(|(user, group)| format!("{},{user},{user},{group}", site.token(user))).collect();
        for (name, content) in [
            ("serving.crt", serving.cert.pem()),
            ("serving.key", serving.signing_key.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
            ("accounts.key", accounts.serialize_pem()),
            ("tokens.csv", tokens.join("\n")),
        ] {
            fs::write(site.file(name), content).unwrap();
        }
        if options.webhook_client_certificate {
            site.write_admission_configuration();
        }
        site
    }

    fn write_admission_configuration(&self) {
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "webhook callers");
        let authority =
            rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = rcgen::CertificateParams::default().signed_by(&key, &authority).unwrap();

        let user =
            json!({"client-certificate": self.file("client.crt"), "client-key": self.file("client.key")});
        let credentials =
            json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
        let plugins = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"].map(|name| {
            let configuration = json!({
                "apiVersion": "apiserver.config.k8s.io/v1", "kind": "WebhookAdmissionConfiguration",
                "kubeConfigFile": self.file("webhooks.kubeconfig"),
            });
            json!({"name": name, "configuration": configuration})
        });
        let admission = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins});
        for (name, content) in [
            ("client-ca.crt", authority.pem()),
            ("client.crt", certificate.pem()),
            ("client.key", key.serialize_pem()),
            ("webhooks.kubeconfig", credentials.to_string()),
            ("admission.json", admission.to_string()),
        ] {
            fs::write(self.file(name), content).unwrap();
        }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn token(&self, user: &str) -> String {
        format!("{:x}-{}", self.secret, user.replace(':', "-"))
    }

    fn kubeconfig(&self, user: &str) -> Kubeconfig {
        let server = format!("https://{}", self.api.address());
        Kubeconfig::new(&server, Some(&self.file("serving.crt")), &self.token(user))
    }

    fn etcd(&self) -> Process {
        let [client, peer] = [&self.etcd, &self.etcd_peer].map(|port| format!("http://{}", port.address()));
        Process::spawn(
            server("etcd", self.folder.path())
                .args(["--data-dir=etcd", "--name=only", &format!("--initial-cluster=only={peer}")])
                .args(["--listen-client-urls", &client, "--advertise-client-urls", &client])
                .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
                // A lone member elects itself sooner.
                .args(["--heartbeat-interval=20", "--election-timeout=200"])
                .args((!self.options.fsync).then_some("--unsafe-no-fsync")),
        )
    }

    fn api_server(&self) -> Process {
        let uncached = self.options.uncached_namespaces.then_some("--watch-cache-sizes=namespaces#0");
        let admission = self
            .options
            .webhook_client_certificate
            .then_some("--admission-control-config-file=admission.json");
        Process::spawn(server("kube-apiserver", self.folder.path()).args(uncached).args(admission).args([
            &format!("--etcd-servers=http://{}", self.etcd.address()),
            &format!("--secure-port={}", self.api.address().port()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            // The API server dials a webhook's ClusterIP, and that must stay on loopback.
            "--service-cluster-ip-range=127.77.0.0/24",
            "--authorization-mode=Node,RBAC",
            // As on nearly every cluster, so that refusing such pods is left to nsalloc.
            "--allow-privileged",
            "--token-auth-file=tokens.csv",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            // No controller makes the accounts that pods would need.
            "--disable-admission-plugins=ServiceAccount",
        ]))
    }
}

fn server(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(std::path::absolute(programs::kubernetes(program)).unwrap());
    // Fewer garbage collections: every test pays for a start.
    command.env_clear().env("GOGC", "300").current_dir(folder);
    command
}
