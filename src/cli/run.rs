//! `nsalloc run`: its flags. The work is in `daemon`.

use std::{collections::HashSet, net::SocketAddr, path::PathBuf, time::Duration};

use clap::{
    ArgAction,
    builder::{PossibleValuesParser, TypedValueParser},
};

use super::{Outcome, Result, connect::Connection};
use crate::{
    allocator::STANDARD_WINDOW,
    daemon::{self, Settings, WebhookSettings},
    model::values::{Name, PodMode},
    telemetry::logs::{self, LogFormat},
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
    /// Keep a block taken while a volume has its files, and keep a history of former holders
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true")]
    hold_volumes: bool,
    /// Namespaces that the platform may not let nsalloc patch. A refusal is reported once, and counts in no gauge
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    exempt_namespaces: Vec<String>,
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

#[derive(clap::Args)]
#[command(next_help_heading = "Webhooks")]
struct WebhookArgs {
    /// Where to serve the admission webhooks; without it there are none
    #[arg(long, value_name = "IP:PORT")]
    webhook_addr: Option<SocketAddr>,
    /// The mode of namespaces without the label nsalloc.dev/pods; the webhook configurations must agree
    #[arg(long, value_name = "MODE", value_parser = pod_mode(), default_value = "off")]
    default_pod_mode: PodMode,
    /// Namespaces whose mode is off whatever their label, besides the exempt ones; the webhook configurations must agree
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    off_namespaces: Vec<String>,
    /// Only read the Secret nsalloc-tls, which something else, such as cert-manager, issues
    #[arg(long)]
    external_certificate: bool,
    /// Serve only callers with a client certificate from one of the authorities in this PEM file
    #[arg(long, value_name = "FILE", requires = "webhook_addr")]
    client_ca: Option<PathBuf>,
    /// How long to go on serving after SIGTERM, while the Service drops this replica
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    shutdown_delay: Duration,
    /// For tests only: how long each certificate is served
    #[arg(long, hide = true, default_value = "120d", value_parser = humantime::parse_duration)]
    certificate_period: Duration,
}

fn pod_mode() -> impl TypedValueParser<Value = PodMode> {
    PossibleValuesParser::new(PodMode::ALL.map(PodMode::name)).try_map(|name| name.parse::<PodMode>())
}

fn seconds_to_an_hour(text: &str) -> std::result::Result<Duration, &'static str> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(1);
    humantime::parse_duration(text)
        .ok()
        .filter(|time| allowed.contains(time))
        .ok_or("expected a duration from 1s to 1h")
}

fn names(listed: &[String]) -> HashSet<Name> {
    listed.iter().map(|name| name.trim().into()).collect()
}

impl WebhookArgs {
    fn settings(self) -> Option<WebhookSettings> {
        Some(WebhookSettings {
            address: self.webhook_addr?,
            default_pod_mode: self.default_pod_mode,
            off_namespaces: names(&self.off_namespaces),
            certificate_period: if self.external_certificate { None } else { Some(self.certificate_period) },
            client_ca: self.client_ca,
            shutdown_delay: self.shutdown_delay,
        })
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    logs::init(args.log_format);
    let settings = Settings {
        cluster: connection.cluster(),
        home: connection.namespace.clone(),
        metrics_address: args.metrics_addr,
        require_config: args.require_config,
        take_over: args.take_over,
        hold_volumes: args.hold_volumes,
        exempt_namespaces: names(&args.exempt_namespaces),
        lease_duration: args.lease_duration,
        window: args.window.unwrap_or(STANDARD_WINDOW),
        webhooks: args.webhooks.settings(),
    };
    Box::pin(daemon::run(settings)).await?;
    Ok(Outcome::Good)
}
