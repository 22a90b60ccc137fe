//! Reads claims and their volumes, to learn whether they are private.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::{Api, Client, ResourceExt, api::ListParams};
use tokio::sync::Semaphore;

use super::api::{ApiError, call_with_retries, for_each_listed};
use crate::model::{
    config::PodSettings,
    pods::{Claim, NotPrivate, class_of},
};

/// These calls share nsalloc's seats in the API server with the ledger, which a flood of reviews must not crowd out.
const CONCURRENT_READS: usize = 32;

/// It keeps nothing, so each answer is current.
pub struct Claims {
    client: Client,
    turns: Semaphore,
}

impl Claims {
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), turns: Semaphore::new(CONCURRENT_READS) }
    }

    pub async fn get(&self, namespace: &str, name: &str) -> Result<Option<Claim>, ApiError> {
        let api = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), namespace);
        Ok(self.read("read the claim", &api, name).await?.as_ref().map(Claim::from))
    }

    pub async fn fault_of(
        &self,
        claim: &Claim,
        settings: &PodSettings,
    ) -> Result<Option<NotPrivate>, ApiError> {
        let api = Api::<PersistentVolume>::all(self.client.clone());
        let volume =
            self.read("read the claim's volume", &api, claim.volume_name().unwrap_or_default()).await?;
        Ok(claim.check(volume.as_ref().map(class_of), settings).err())
    }

    /// Those of the whole cluster, by namespace and name.
    pub async fn all_faults(
        &self,
        settings: &PodSettings,
    ) -> Result<HashMap<(String, String), NotPrivate>, ApiError> {
        let (mut classes, mut faults) = (HashMap::new(), HashMap::new());
        let volumes = Api::<PersistentVolume>::all(self.client.clone());
        for_each_listed("list volumes", &volumes, ListParams::default(), |volume| {
            classes.insert(volume.name_any(), class_of(volume).to_owned());
        })
        .await?;
        let claims = Api::<PersistentVolumeClaim>::all(self.client.clone());
        for_each_listed("list volume claims", &claims, ListParams::default(), |stored| {
            let claim = Claim::from(stored);
            let volume_class = claim.volume_name().and_then(|name| classes.get(name));
            if let Err(fault) = claim.check(volume_class.map(String::as_str), settings) {
                faults.insert((stored.namespace().unwrap_or_default(), stored.name_any()), fault);
            }
        })
        .await?;
        Ok(faults)
    }

    async fn read<K>(&self, action: &'static str, api: &Api<K>, name: &str) -> Result<Option<K>, ApiError>
    where
        K: Clone + serde::de::DeserializeOwned + std::fmt::Debug,
    {
        if !could_be_name(name) {
            return Ok(None);
        }
        let _turn = self.turns.acquire().await;
        call_with_retries(action, || api.get_opt(name)).await
    }
}

/// A tenant may write any text for a name, and it goes into a URL as it is.
fn could_be_name(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    text.bytes().next().is_some_and(is_plain)
        && text.bytes().all(|byte| is_plain(byte) || b".-".contains(&byte))
}
