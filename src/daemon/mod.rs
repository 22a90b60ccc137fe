//! `nsalloc run`: starts every part, gives each what it needs, and stops them in order.
//!
//! Every replica has an allocator and serves the webhooks. The one that holds the Lease also runs the controller.

mod lifecycle;
mod reach;
mod startup;

pub use lifecycle::stop_signal;

use std::{collections::HashSet, io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use futures::future::join;
use kube::{Api, Client};
use lifecycle::{Lifecycle, Started};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{net::TcpListener, time::timeout};

use crate::{
    admission::{
        self, Webhooks,
        tls::{Callers, Server, TlsError, certificates},
    },
    allocator::Allocator,
    controller::{Controller, ProblemReports},
    k8s::{
        Cluster, ConnectError, Elector, Events, HistoryStore, KnownStorage, Namespaces, Volumes, config_map,
        installation::InstallationError, permissions::PermissionError, webhook_configurations,
    },
    model::values::{Modes, Name, PodMode},
    telemetry::Metrics,
};

const LAST_FLUSH: Duration = Duration::from_secs(2);

pub struct Settings {
    pub cluster: Cluster,
    /// nsalloc's own namespace.
    pub home: String,
    pub metrics_address: SocketAddr,
    pub require_config: bool,
    pub take_over: bool,
    pub hold_volumes: bool,
    pub exempt_namespaces: HashSet<Name>,
    pub lease_duration: Duration,
    pub window: Duration,
    pub webhooks: Option<WebhookSettings>,
}

impl Settings {
    /// None without the webhooks, since no namespace is under a mode then.
    fn modes(&self) -> Option<Modes> {
        let webhooks = self.webhooks.as_ref()?;
        let always_off = &webhooks.off_namespaces | &self.exempt_namespaces;
        Some(Modes { default: webhooks.default_pod_mode, always_off })
    }

    /// The webhooks need to know them, also where they hold no blocks.
    fn volumes(&self, client: &Client) -> Option<Volumes> {
        if self.hold_volumes {
            return Some(Volumes::new(client));
        }
        self.webhooks.as_ref().map(|_| Volumes::new(client).without_marks())
    }
}

pub struct WebhookSettings {
    pub address: SocketAddr,
    pub default_pod_mode: PodMode,
    pub off_namespaces: HashSet<Name>,
    /// How long each of nsalloc's own certificates is served. None if something else issues them.
    pub certificate_period: Option<Duration>,
    pub client_ca: Option<PathBuf>,
    pub shutdown_delay: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error("cannot listen for signals: {0}")]
    HandleSignals(io::Error),
    #[error("cannot register the metrics: {0}")]
    RegisterMetrics(#[from] prometheus::Error),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    CheckPermissions(#[from] PermissionError),
    #[error("cannot listen on {address}: {source}; set {flag}")]
    Listen { address: SocketAddr, flag: &'static str, source: io::Error },
    #[error("cannot use {} as --client-ca: {source}", file.display())]
    ReadClientCa { file: PathBuf, source: TlsError },
    #[error(transparent)]
    KeepInstallation(#[from] InstallationError),
}

pub async fn run(settings: Settings) -> Result<(), DaemonError> {
    abort_on_panic();
    let lifecycle = &Lifecycle::start().map_err(DaemonError::HandleSignals)?;
    let metrics = Metrics::new()?;
    let Some(transport) = lifecycle.unless_stopped(startup::prepare(&settings, lifecycle, &metrics)).await
    else {
        return Ok(());
    };
    let (transport, home) = (transport?, settings.home.as_str());
    let client = transport.client().clone();

    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "nsalloc".into());
    let identity = format!("{host}_{:08x}", rand::random::<u32>());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), identity, namespace = home, "starting");
    let volumes = settings.volumes(&client);
    let allocator = Allocator::start(&transport, home, settings.window, volumes.clone(), metrics.clone());
    allocator.set_modes(settings.modes());
    let events = Events::start(client.clone(), home, &identity, metrics.clone());
    let desired =
        config_map::follow(Api::namespaced(client.clone(), home), settings.require_config, metrics.clone());
    let reports = Arc::new(ProblemReports::new(settings.exempt_namespaces.clone()));
    lifecycle.attach(Started {
        allocator: allocator.clone(),
        desired: desired.clone(),
        reports: reports.clone(),
        configurations: settings.webhooks.as_ref().map(|_| webhook_configurations::follow(&client, &metrics)),
        default_pod_mode: settings
            .webhooks
            .as_ref()
            .map_or(PodMode::Off, |webhooks| webhooks.default_pod_mode),
    });

    let admission = async {
        let Some(options) = &settings.webhooks else {
            lifecycle.finish_starting();
            return Ok(());
        };
        lifecycle.set_waiting("waiting for the lists of volumes, storage classes and CSI drivers");
        let lists = join(KnownStorage::follow(&client, &metrics), allocator.until_volumes_are_listed());
        let Some((storage, ())) = lifecycle.unless_stopped(lists).await else {
            return Ok(());
        };
        let webhooks =
            Webhooks::new(&client, home, options.default_pod_mode, &allocator, storage, &events, &metrics);
        let served = tokio::select! {
            served = serve_webhooks(webhooks, options, &client, home, lifecycle, &events, &metrics) => served,
            () = reach::keep_probing(Api::namespaced(client.clone(), home), &metrics) => Ok(()),
        };
        served.inspect_err(|_| lifecycle.stopping().cancel())
    };

    let mut elector =
        Elector::new(client.clone(), home.into(), identity, settings.lease_duration, metrics.clone());
    let controller = Controller {
        allocator: allocator.clone(),
        namespaces: Namespaces::new(&client),
        desired,
        memory: volumes
            .filter(|volumes| volumes.hold_blocks)
            .map(|volumes| (volumes, HistoryStore::new(&client, home))),
        reports,
        events: events.clone(),
        metrics: metrics.clone(),
    };
    let control = controller.run(elector.roles());
    // Owns the elector, so that the controller ends with it.
    let election = async move {
        let obstacle = lifecycle.unless_stopped(elector.campaign()).await;
        lifecycle.stopping().cancel();
        elector.resign().await;
        obstacle
    };

    let ((), obstacle, served) = tokio::join!(control, election, admission);
    // If this takes too long, a sweep does the same later.
    let _ = timeout(LAST_FLUSH, allocator.flush()).await;
    tracing::info!("stopped");
    match obstacle {
        Some(obstacle) => Err(obstacle.into()),
        None => served,
    }
}

async fn serve_webhooks(
    webhooks: Webhooks,
    options: &WebhookSettings,
    client: &Client,
    home: &str,
    lifecycle: &Lifecycle,
    events: &Events,
    metrics: &Metrics,
) -> Result<(), DaemonError> {
    let callers = match &options.client_ca {
        Some(file) => Callers::certified_by(file)
            .map_err(|source| DaemonError::ReadClientCa { file: file.clone(), source })?,
        None => Callers::anyone(),
    };
    lifecycle.set_waiting("waiting for a good certificate in the Secret nsalloc-tls");
    let tls = certificates::start(client, home, options.certificate_period, callers, events, metrics);
    let Some(tls) = lifecycle.unless_stopped(tls).await else { return Ok(()) };
    raise_file_limit();
    let listener = listen(options.address, "--webhook-addr").await?;
    lifecycle.finish_starting();
    let server = Server {
        tls,
        routes: admission::routes(webhooks, metrics.clone()),
        metrics: metrics.clone(),
        stopping: lifecycle.stopping().clone(),
        shutdown_delay: options.shutdown_delay,
    };
    server.serve(listener).await;
    Ok(())
}

/// Container runtimes often start a process with room for only 1,024 open files, and leave it to ask for more.
pub fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

async fn listen(address: SocketAddr, flag: &'static str) -> Result<TcpListener, DaemonError> {
    let failed = |source| DaemonError::Listen { address, flag, source };
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    tracing::info!(address = %bound, "listening for {flag}");
    Ok(listener)
}

/// A replica that had lost one of its tasks would look healthy and do nothing.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}
