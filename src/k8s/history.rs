//! Keeps the history of releases in its ConfigMap.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

use super::{
    HISTORY_NAME,
    api::{ApiError, call, create, replace},
};
use crate::model::allocation::{History, Release};

const KEY: &str = "releases.jsonl";

pub struct HistoryStore(Api<ConfigMap>);

impl HistoryStore {
    pub fn new(client: &Client, home: &str) -> Self {
        Self(Api::namespaced(client.clone(), home))
    }

    /// Empty if none has been kept.
    pub async fn read(&self) -> Result<History, ApiError> {
        Ok(take_history(&mut self.stored().await?))
    }

    /// Fails if somebody else wrote it meanwhile.
    pub async fn append(&self, releases: &[Release]) -> Result<(), ApiError> {
        let mut stored = self.stored().await?;
        let mut history = take_history(&mut stored);
        history.append(releases);
        stored.data.get_or_insert_default().insert(KEY.into(), history.0);
        if stored.metadata.name.replace(HISTORY_NAME.into()).is_some() {
            replace("write the history", &self.0, &stored).await?;
        } else {
            create("create the history", &self.0, &stored).await?;
        }
        Ok(())
    }

    async fn stored(&self) -> Result<ConfigMap, ApiError> {
        Ok(call("read the history", self.0.get_opt(HISTORY_NAME)).await?.unwrap_or_default())
    }
}

fn take_history(stored: &mut ConfigMap) -> History {
    History(stored.data.as_mut().and_then(|data| data.remove(KEY)).unwrap_or_default())
}
