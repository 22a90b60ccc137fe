//! Leader election. It saves duplicate work and nothing more: two leaders are safe.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{Api, Client};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    LEASE_NAME,
    api::{ApiError, call, replace},
    installation::{InstallationError, establish},
    watch::RETRY_PAUSE,
};
use crate::{
    model::values::is_newer,
    telemetry::{Category, Metrics},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Follower,
    /// `is_first`: the installation has had no other leader, so no write of an earlier one can be under way.
    Leader {
        is_first: bool,
    },
}

pub struct Elector {
    client: Client,
    home: String,
    identity: String,
    duration: Duration,
    metrics: Metrics,
    role: watch::Sender<Role>,
    lease: Option<Lease>,
    /// When the Lease last changed, by our own clock. Other machines' clocks are not trusted.
    changed_at: Instant,
}

impl Elector {
    pub fn new(client: Client, home: String, identity: String, duration: Duration, metrics: Metrics) -> Self {
        let role = watch::Sender::new(Role::Follower);
        Self { client, home, identity, duration, metrics, role, lease: None, changed_at: Instant::now() }
    }

    pub fn roles(&self) -> watch::Receiver<Role> {
        self.role.subscribe()
    }

    /// Returns only if the Lease was deleted and another installation has appeared.
    pub async fn campaign(&mut self) -> InstallationError {
        let mut states = super::watch::one(self.api(), LEASE_NAME, self.metrics.clone());
        loop {
            tokio::select! {
                Some(state) = states.next() => self.observe(state),
                () = sleep_until(self.next_turn()) => match timeout(self.duration, self.take_turn()).await {
                    Ok(Ok(())) => {}
                    Ok(Err(InstallationError::Api(error))) => {
                        self.metrics.error(Category::Lease, error);
                        sleep(RETRY_PAUSE).await;
                    }
                    Ok(Err(obstacle)) => return obstacle,
                    Err(_) => self.metrics.error(Category::Lease, "no answer about the Lease within its duration"),
                },
            }
            let leads = self.is_holder() && self.changed_at.elapsed() < self.duration;
            let is_first = self.spec().lease_transitions == Some(0);
            self.set_role(if leads { Role::Leader { is_first } } else { Role::Follower });
        }
    }

    /// Lets another replica lead at once.
    pub async fn resign(&mut self) {
        self.set_role(Role::Follower);
        let release = async {
            // A renewal that was cut short may have landed.
            self.read().await?;
            if self.is_holder() {
                self.write(LeaseSpec { holder_identity: None, ..self.spec() }).await
            } else {
                Ok(())
            }
        };
        if !matches!(timeout(Duration::from_secs(3), release).await, Ok(Ok(()))) {
            self.metrics.error(Category::Lease, "cannot release the Lease; it will expire instead");
        }
    }

    fn set_role(&self, role: Role) {
        if self.role.send_if_modified(|current| std::mem::replace(current, role) != role) {
            let leads = role != Role::Follower;
            self.metrics.leader.set(leads.into());
            let news = if leads { "leading" } else { "no longer leading" };
            tracing::info!(identity = self.identity, "{news}");
        }
    }

    fn api(&self) -> Api<Lease> {
        Api::namespaced(self.client.clone(), &self.home)
    }

    fn spec(&self) -> LeaseSpec {
        self.lease.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default()
    }

    fn is_holder(&self) -> bool {
        self.spec().holder_identity.as_ref() == Some(&self.identity)
    }

    fn next_turn(&self) -> Instant {
        let spec = self.spec();
        let theirs =
            spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).map(Duration::from_secs);
        self.changed_at
            + match spec.holder_identity.as_deref() {
                None | Some("") => Duration::ZERO,
                Some(holder) if holder == self.identity => self.duration / 3,
                Some(_) => theirs.unwrap_or(self.duration),
            }
    }

    fn observe(&mut self, state: Option<Lease>) {
        let version = |lease: &Lease| lease.metadata.resource_version.clone().unwrap_or_default();
        if state
            .as_ref()
            .zip(self.lease.as_ref())
            .is_none_or(|(new, known)| is_newer(&version(new), &version(known)))
        {
            (self.lease, self.changed_at) = (state, Instant::now());
        }
    }

    async fn take_turn(&mut self) -> Result<(), InstallationError> {
        if self.lease.is_none() {
            establish(&self.client, &self.home).await?;
            return Ok(self.read().await?);
        }
        let (mut spec, now) = (self.spec(), MicroTime(Timestamp::now()));
        if !self.is_holder() {
            let transitions =
                spec.acquire_time.replace(now.clone()).map(|_| spec.lease_transitions.unwrap_or(0));
            spec.lease_transitions = Some(transitions.map_or(0, |count| count.saturating_add(1)));
            spec.holder_identity = Some(self.identity.clone());
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(self.duration.as_secs().max(1).try_into().unwrap_or(i32::MAX));
        match self.write(spec).await {
            Err(error) if error.is_outdated() => Ok(self.read().await?),
            outcome => Ok(outcome?),
        }
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let state = call("read the Lease", self.api().get_opt(LEASE_NAME)).await?;
        self.observe(state);
        Ok(())
    }

    async fn write(&mut self, spec: LeaseSpec) -> Result<(), ApiError> {
        let lease = Lease { spec: Some(spec), ..self.lease.clone().unwrap_or_default() };
        let stored = replace("write the Lease", &self.api(), &lease).await?;
        self.observe(Some(stored));
        Ok(())
    }
}
