//! What must hold before a replica allocates: it has its permissions, and it is the cluster's only allocator.

use std::{sync::Arc, time::Duration};

use kube::Client;
use tokio::time::sleep;

use super::{DaemonError, Settings, lifecycle::Lifecycle, listen};
use crate::{
    k8s::{
        installation::{self, Obstacle},
        permissions,
    },
    telemetry::{self, metrics::Metrics},
};

/// Also starts the probes, which say what the replica is waiting for.
pub async fn prepare(
    settings: &Settings,
    lifecycle: &Arc<Lifecycle>,
    metrics: &Metrics,
) -> Result<Client, DaemonError> {
    let home = &settings.home;
    let client = settings.cluster.connect().await?;
    let mut needs = permissions::allocator_needs(home);
    if let Some(webhooks) = &settings.webhooks {
        needs.extend(permissions::webhook_needs(home, webhooks.certificate_period.is_some()));
    }
    permissions::check(&client, home, &needs).await?;

    let listener = listen(settings.metrics_address, "--metrics-addr").await?;
    tokio::spawn(telemetry::server::serve(listener, metrics.clone(), lifecycle.clone()));

    while let Err(obstacle) = become_sole_allocator(&client, settings).await {
        if lifecycle.set_waiting(&obstacle.to_string()) {
            tracing::error!("{obstacle}");
        }
        // Random, so that two installations that withdrew together do not meet again.
        sleep(Duration::from_millis(rand::random_range(2000..4000))).await;
    }
    Ok(client)
}

async fn become_sole_allocator(client: &Client, settings: &Settings) -> Result<(), Obstacle> {
    if !settings.take_over {
        installation::check_not_openshift(client).await?;
    }
    installation::establish(client, &settings.home).await
}
