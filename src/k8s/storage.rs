//! Follows where volumes have their files, and what their drivers do with `fsGroup`.

use k8s_openapi::api::{core::v1::PersistentVolume, storage::v1::CSIDriver};
use kube::{Api, Client};
use tokio::sync::watch::Receiver;

use super::watch::{self, Digest};
use crate::{
    model::{
        pods::{PodSpec, SharedFiles},
        storage::{DriverPolicies, VolumeFiles},
    },
    telemetry::Metrics,
};

/// As watches show it, which may lag.
pub struct KnownStorage {
    volumes: Receiver<VolumeFiles>,
    drivers: Receiver<DriverPolicies>,
}

impl KnownStorage {
    /// Returns once both have been listed, since an empty view would pass every volume as private.
    pub async fn follow(client: &Client, metrics: &Metrics) -> Self {
        let mut volumes = watch::all(Api::all(client.clone()), metrics.clone());
        let mut drivers = watch::all(Api::all(client.clone()), metrics.clone());
        // The watches never end.
        let _ = tokio::join!(volumes.changed(), drivers.changed());
        Self { volumes, drivers }
    }

    pub fn shared_files_of(&self, pod: &PodSpec, namespace: &str) -> Option<SharedFiles> {
        self.volumes.borrow().shared_files_of(pod, namespace, &self.drivers.borrow())
    }
}

impl Digest<PersistentVolume> for VolumeFiles {
    fn put(&mut self, volume: &PersistentVolume) {
        self.insert(volume);
    }

    fn forget(&mut self, name: &str) {
        self.remove(name);
    }
}

impl Digest<CSIDriver> for DriverPolicies {
    fn put(&mut self, driver: &CSIDriver) {
        self.insert(driver);
    }

    fn forget(&mut self, name: &str) {
        self.remove(name);
    }
}
