//! The webhooks' flags, and their start.

use std::{net::SocketAddr, time::Duration};

use super::{lifecycle::Lifecycle, listen};
use crate::{
    admission::{Webhooks, certificates, server},
    cli::Result,
    cluster::preflight::{self, Need},
    model::pod_mode::PodMode,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Webhooks")]
pub struct WebhookArgs {
    /// Where to serve the admission webhooks; without it there are none
    #[arg(long, value_name = "IP:PORT")]
    webhook_addr: Option<SocketAddr>,
    /// The mode of namespaces without the label nsalloc.dev/pods; the webhook configurations must agree
    #[arg(long, value_name = "MODE", value_enum, default_value = "off")]
    pub default_pod_mode: PodMode,
    /// Only read the Secret nsalloc-tls, which something else, such as cert-manager, issues
    #[arg(long)]
    external_certificate: bool,
    /// How long to go on serving after SIGTERM, while the Service drops this replica
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    shutdown_delay: Duration,
    /// For tests only: how long each certificate is served
    #[arg(long, hide = true, default_value = "120d", value_parser = humantime::parse_duration)]
    certificate_period: Duration,
}

impl WebhookArgs {
    pub fn needs<'a>(&self, home: &'a str) -> Vec<Need<'a>> {
        self.webhook_addr
            .map(|_| preflight::webhook_needs(home, !self.external_certificate))
            .unwrap_or_default()
    }

    pub async fn serve(&self, webhooks: Webhooks, lifecycle: &Lifecycle) -> Result<()> {
        let Some(address) = self.webhook_addr else {
            lifecycle.hold(None);
            return Ok(());
        };
        lifecycle.hold(Some("waiting for a certificate in the Secret nsalloc-tls"));
        let period = (!self.external_certificate).then_some(self.certificate_period);
        let tls = certificates::start(&webhooks.client, &webhooks.home, period, &webhooks.allocator.metrics);
        let Some(tls) = lifecycle.unless_stopped(tls).await else { return Ok(()) };
        let listener = listen(address, "--webhook-addr").await?.into_std()?;
        lifecycle.hold(None);
        Ok(server::serve(listener, tls, webhooks, lifecycle.stopping.subscribe(), self.shutdown_delay)
            .await?)
    }
}
