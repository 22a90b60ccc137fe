//! Lets one run at a time move a tenant, or probe the cluster. A run that was killed is known by its silence.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ObjectMeta},
};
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
    #[error("`nsalloc {0}` is already running; wait until that run has ended")]
    AlreadyRunning(&'static str),
    #[error("another run of `nsalloc {0}` has taken over")]
    TakenOver(&'static str),
    #[error(transparent)]
    Api(#[from] ApiError),
}

pub struct RunLock {
    api: Api<Lease>,
    name: String,
    holder: String,
    command: &'static str,
}

impl RunLock {
    pub async fn for_move(client: &Client, home: &str, namespace: &Namespace) -> Result<Self, LockError> {
        Self::take(Api::namespaced(client.clone(), home), metadata_for(namespace), "adopt").await
    }

    pub async fn for_probe(client: &Client, home: &str) -> Result<Self, LockError> {
        let metadata = ObjectMeta { name: Some("nsalloc-probe".into()), ..ObjectMeta::default() };
        Self::take(Api::namespaced(client.clone(), home), metadata, "doctor --probe").await
    }

    async fn take(api: Api<Lease>, metadata: ObjectMeta, command: &'static str) -> Result<Self, LockError> {
        let holder = format!("{:016x}", rand::random::<u64>());
        let spec = LeaseSpec {
            holder_identity: Some(holder.clone()),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let mut lease = Lease { metadata, spec: Some(spec) };
        let lock = Self { api, name: lease.name_any(), holder, command };

        lease.metadata.resource_version = lock.await_silence().await?;
        let written = if lease.metadata.resource_version.is_some() {
            replace("take the Lease of the run", &lock.api, &lease).await
        } else {
            create("take the Lease of the run", &lock.api, &lease).await
        };
        match written {
            Ok(_) => Ok(lock),
            Err(error) if error.code() == Some(409) => Err(LockError::AlreadyRunning(command)),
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
                return Err(LockError::AlreadyRunning(self.command));
            }
        }
        Ok(first)
    }

    /// Does `work`, unless the lock is lost first. If it cannot be released afterwards, the next run outwaits it.
    pub async fn hold_during<T>(
        self,
        work: impl Future<Output = T>,
        on_unreleased: impl FnOnce(ApiError),
    ) -> Result<T, LockError> {
        tokio::select! {
            biased;
            lost = self.keep() => Err(lost),
            outcome = work => {
                self.release().await.unwrap_or_else(on_unreleased);
                Ok(outcome)
            }
        }
    }

    /// Ends only when the lock is lost. An API server that does not answer takes it from nobody.
    async fn keep(&self) -> LockError {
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
            return Err(LockError::TakenOver(self.command));
        }
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        replace("renew the Lease of the run", &self.api, &lease).await?;
        Ok(())
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        call_with_retries("read the Lease of the run", || self.api.get_opt(&self.name)).await
    }

    async fn release(&self) -> Result<(), ApiError> {
        let params = DeleteParams::default();
        // One attempt: a second could meet the Lease of the next run.
        unless_gone(call("release the Lease of the run", self.api.delete(&self.name, &params)).await)
    }
}
