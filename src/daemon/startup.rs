//! What must hold before a replica allocates: the API server answers, nsalloc has its permissions, and it is the
//! cluster's only allocator.
//!
//! What may pass by itself is waited for, live but not ready. What only a change to the installation mends is an error.

use std::{sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};

use super::{DaemonError, Settings, lifecycle::Lifecycle, listen};
use crate::{
    k8s::{
        ConnectError, Transport, installation,
        permissions::{self, PermissionError},
    },
    telemetry::{self, Metrics},
};

/// Each is up to twice as long by chance, so that two installations that withdrew together do not meet again.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(125))
    .with_max_delay(Duration::from_secs(2))
    .with_jitter()
    .without_max_times();

/// Also starts the probes, which say what the replica is waiting for.
pub async fn prepare(
    settings: &Settings,
    lifecycle: &Arc<Lifecycle>,
    metrics: &Metrics,
) -> Result<Transport, DaemonError> {
    let listener = listen(settings.metrics_address, "--metrics-addr").await?;
    tokio::spawn(telemetry::server::serve(listener, metrics.clone(), lifecycle.clone()));

    let tell = |error: &DaemonError, _| {
        if lifecycle.set_waiting(&error.to_string()) {
            tracing::error!("{error}");
        }
    };
    (|| check(settings)).retry(PAUSES).when(may_pass).notify(tell).await
}

async fn check(settings: &Settings) -> Result<Transport, DaemonError> {
    let transport = settings.cluster.connect().await?;
    let (client, home) = (transport.client(), &settings.home);
    let issues_certificates =
        settings.webhooks.as_ref().map(|webhooks| webhooks.certificate_period.is_some());
    let needs = permissions::needs(home, issues_certificates, settings.hold_volumes);
    permissions::check(client, home, &needs).await?;
    if !settings.take_over {
        installation::check_not_openshift(client).await?;
    }
    installation::establish(client, home).await?;
    Ok(transport)
}

fn may_pass(error: &DaemonError) -> bool {
    match error {
        DaemonError::Connect(ConnectError::Reach { .. })
        | DaemonError::KeepInstallation(_)
        | DaemonError::CheckPermissions(PermissionError::DeniedWhileStarting(_)) => true,
        DaemonError::CheckPermissions(PermissionError::Api(error)) => error.is_transient(),
        _ => false,
    }
}
