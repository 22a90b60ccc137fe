//! `nsalloc run`

mod lifecycle;
mod webhooks;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use kube::{Api, Client};
use lifecycle::Lifecycle;
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};
use webhooks::WebhookArgs;

use super::{Result, connect::Connection};
use crate::{
    admission::{Reported, Webhooks},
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
        server,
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
    #[arg(long, hide = true, value_parser = seconds_to_an_hour)]
    window: Option<Duration>,
    #[command(flatten)]
    webhooks: WebhookArgs,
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
    // A replica that had lost one of its tasks would look healthy and do nothing.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let lifecycle = &Lifecycle::start()?;
    let (home, metrics) = (connection.namespace.as_str(), Metrics::new()?);
    let start = async {
        let client = connection.connect().await?;
        preflight::check(
            &client,
            home,
            &[preflight::allocator_needs(home), args.webhooks.needs(home)].concat(),
        )
        .await?;
        let listener = listen(args.metrics_addr, "--metrics-addr").await?;
        tokio::spawn(server::serve(listener, metrics.clone(), lifecycle.status.subscribe()));
        until_sole_allocator(&client, home, args.take_over, lifecycle).await;
        Result::Ok(client)
    };
    let Some(client) = lifecycle.unless_stopped(start).await.transpose()? else { return Ok(()) };

    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "nsalloc".into());
    let identity = format!("{host}_{:08x}", rand::random::<u32>());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), identity, namespace = home, "starting");
    let controller = Arc::new(Controller {
        allocator: Allocator::start(
            &client,
            home,
            args.window.map_or(Window::STANDARD, Window),
            metrics.clone(),
        ),
        wanted: settings::follow(Api::namespaced(client.clone(), home), args.require_config, metrics.clone()),
        events: Events::start(client.clone(), home, &identity, metrics.clone()),
        board: Board::default(),
    });
    lifecycle.attach(controller.clone());

    let webhooks = Webhooks {
        allocator: controller.allocator.clone(),
        client: client.clone(),
        home: home.into(),
        default_pod_mode: args.webhooks.default_pod_mode,
        events: controller.events.clone(),
        reported: Reported::default(),
    };
    let serving = async { args.webhooks.serve(webhooks, lifecycle).await.inspect_err(|_| lifecycle.stop()) };
    let mut elector = Elector::new(client, home.into(), identity, args.lease_duration, metrics);
    let work = controller.run(elector.roles());
    // Owns the elector, so that the controller ends with it.
    let election = async move {
        let obstacle = lifecycle.unless_stopped(elector.campaign()).await;
        lifecycle.stop();
        elector.resign().await;
        obstacle
    };
    let ((), obstacle, served) = tokio::join!(work, election, serving);
    // Carries the last confirmations, which would otherwise wait for a sweep.
    drop(timeout(Duration::from_secs(2), controller.allocator.store.flush()).await);
    tracing::info!("stopped");
    obstacle.map_or(served, |obstacle| Err(obstacle.into()))
}

async fn until_sole_allocator(client: &Client, home: &str, take_over: bool, lifecycle: &Lifecycle) {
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
            lifecycle.hold(Some(&reason));
            logged = reason;
        }
        // Random, so that two installations that withdrew together do not meet again.
        sleep(Duration::from_millis(rand::random_range(2000..4000))).await;
    }
}
