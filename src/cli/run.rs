//! `nsalloc run`

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use kube::{Api, Client};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{sleep, timeout},
};

use super::{Result, connect::Connection};
use crate::{
    cluster::{
        allocator::{Allocator, Window},
        events::Events,
        installation::{self, Obstacle},
        lease::Elector,
        preflight, settings,
    },
    controller::{Controller, board::Board},
    telemetry::{
        logs::{self, LogFormat},
        metrics::Metrics,
        server::{self, Phase},
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    metrics_addr: SocketAddr,
    /// Wait for the ConfigMap nsalloc-config instead of starting with OpenShift's defaults
    #[arg(long)]
    require_config: bool,
    /// Allocate although the cluster serves OpenShift's rangeallocations
    #[arg(long)]
    take_over: bool,
    /// How to write logs; `RUST_LOG` sets their level
    #[arg(long, value_name = "FORMAT", value_enum, default_value = "text")]
    log_format: LogFormat,
    /// How long a leader may be silent before another replica takes over
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = seconds_to_an_hour)]
    lease_duration: Duration,
    /// For tests only: a shorter window is unsafe against a slow API server
    #[arg(long, hide = true, default_value = "60s", value_parser = seconds_to_an_hour)]
    window: Duration,
}

fn seconds_to_an_hour(text: &str) -> std::result::Result<Duration, &'static str> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(1);
    humantime::parse_duration(text)
        .ok()
        .filter(|time| allowed.contains(time))
        .ok_or("expected a duration from 1s to 1h")
}

async fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.map_err(|error| format!("cannot listen on {address}: {error}; set {flag}"))?;
    tracing::info!(address = %listener.local_addr()?, "listening for {flag}");
    Ok(listener)
}

pub async fn run(args: Args, connection: &Connection) -> Result<()> {
    logs::init(args.log_format);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop = pin!(async { tokio::select!(_ = terminate.recv() => {}, _ = interrupt.recv() => {}) });

    let (home, metrics) = (connection.namespace.as_str(), Metrics::new()?);
    let phase = watch::Sender::new(Phase::Held("starting".into()));
    let start = async {
        let client = connection.connect().await?;
        preflight::check(&client, home, &preflight::allocator_needs(home)).await?;
        let listener = listen(args.metrics_addr, "--metrics-addr").await?;
        tokio::spawn(server::serve(listener, metrics.clone(), phase.subscribe()));
        until_sole_allocator(&client, home, args.take_over, &phase).await;
        Result::Ok(client)
    };
    let client = tokio::select! {
        client = start => client?,
        () = &mut stop => return Ok(()),
    };

    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "nsalloc".into());
    let identity = format!("{host}_{:08x}", rand::random::<u32>());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), identity, namespace = home, "starting");
    let controller = Arc::new(Controller {
        allocator: Allocator::start(&client, home, Window(args.window), metrics.clone()),
        wanted: settings::follow(Api::namespaced(client.clone(), home), args.require_config, metrics.clone()),
        events: Events::start(client.clone(), home, &identity, metrics.clone()),
        board: Board::default(),
    });
    phase.send_replace(Phase::Running(controller.clone()));

    let mut elector = Elector::new(client, home.into(), identity, args.lease_duration, metrics);
    let work = controller.run(elector.roles());
    let election = async move {
        let outcome = tokio::select! {
            obstacle = elector.campaign() => Err(obstacle),
            () = stop => Ok(()),
        };
        elector.resign().await;
        outcome
    };
    let ((), outcome) = tokio::join!(work, election);
    // Carries the last confirmations, which would otherwise wait for a sweep.
    drop(timeout(Duration::from_secs(2), controller.allocator.store.flush()).await);
    tracing::info!("stopped");
    Ok(outcome?)
}

async fn until_sole_allocator(client: &Client, home: &str, take_over: bool, phase: &watch::Sender<Phase>) {
    let check = async || -> std::result::Result<(), Obstacle> {
        if !take_over {
            installation::check_not_openshift(client).await?;
        }
        installation::establish(client, home).await
    };
    let mut logged = String::new();
    while let Err(obstacle) = check().await {
        let reason = obstacle.to_string();
        if reason != logged {
            tracing::error!("{reason}");
            phase.send_replace(Phase::Held(reason.clone()));
            logged = reason;
        }
        // Random, so that two installations that withdrew together do not meet again.
        sleep(Duration::from_millis(rand::random_range(2000..4000))).await;
    }
}
