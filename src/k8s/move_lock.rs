//! Lets one run of `adopt` at a time work on a tenant. A run that was killed is known by its silence.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{Api, Client, ResourceExt, api::DeleteParams};
use tokio::time::{Instant, sleep};

use super::{
    api::{ApiError, call, call_with_retries, create, replace, unless_gone},
    move_record::metadata_for,
};
use crate::model::values::Namespace;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// By our own clock. Other machines' clocks are not trusted.
const LONGEST_SILENCE: Duration = Duration::from_secs(8);

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error("`nsalloc adopt` is already running for it; wait until that run has ended")]
    AlreadyRunning,
    #[error("another run of `nsalloc adopt` has taken over")]
    TakenOver,
    #[error(transparent)]
    Api(#[from] ApiError),
}

pub struct MoveLock {
    api: Api<Lease>,
    name: String,
    holder: String,
}

impl MoveLock {
    pub async fn take(client: &Client, home: &str, namespace: &Namespace) -> Result<Self, LockError> {
        let holder = format!("{:016x}", rand::random::<u64>());
        let spec = LeaseSpec {
            holder_identity: Some(holder.clone()),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let mut lease = Lease { metadata: metadata_for(namespace), spec: Some(spec) };
        let lock = Self { api: Api::namespaced(client.clone(), home), name: lease.name_any(), holder };

        lease.metadata.resource_version = lock.await_silence().await?;
        let written = if lease.metadata.resource_version.is_some() {
            replace("take the Lease of the move", &lock.api, &lease).await
        } else {
            create("take the Lease of the move", &lock.api, &lease).await
        };
        match written {
            Ok(_) => Ok(lock),
            Err(error) if error.code() == Some(409) => Err(LockError::AlreadyRunning),
            Err(error) => Err(error.into()),
        }
    }

    /// Gives the version of a Lease that a dead run has left.
    async fn await_silence(&self) -> Result<Option<String>, LockError> {
        let version = async || self.read().await.map(|lease| lease?.metadata.resource_version);
        let (first, began) = (version().await?, Instant::now());
        while first.is_some() && began.elapsed() < LONGEST_SILENCE {
            sleep(HEARTBEAT).await;
            if version().await? != first {
                return Err(LockError::AlreadyRunning);
            }
        }
        Ok(first)
    }

    /// Ends only when the lock is lost. An API server that does not answer takes it from nobody.
    pub async fn keep(&self) -> LockError {
        loop {
            sleep(HEARTBEAT).await;
            match self.renew().await {
                Err(LockError::Api(error)) if error.is_transient() || error.is_outdated() => {}
                Err(error) => return error,
                Ok(()) => {}
            }
        }
    }

    async fn renew(&self) -> Result<(), LockError> {
        let mut lease = self.read().await?.unwrap_or_default();
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(&self.holder) {
            return Err(LockError::TakenOver);
        }
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        replace("renew the Lease of the move", &self.api, &lease).await?;
        Ok(())
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        call_with_retries("read the Lease of the move", || self.api.get_opt(&self.name)).await
    }

    pub async fn release(&self) -> Result<(), ApiError> {
        let params = DeleteParams::default();
        // One attempt: a second could meet the Lease of the next run.
        unless_gone(call("release the Lease of the move", self.api.delete(&self.name, &params)).await)
    }
}
