//! The configuration that the ConfigMap asks for. The one in force is the ledger's.

use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use tokio::sync::watch;

use super::CONFIG_NAME;
use crate::{
    model::{
        allocation::Ledger,
        config::{Config, ConfigError},
    },
    telemetry::Metrics,
};

pub const CONFIG_KEY: &str = "config.yaml";

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ConfigMapError {
    #[error("it has no key {CONFIG_KEY}")]
    NoKey,
    #[error("{CONFIG_KEY} is under binaryData; save it as UTF-8 text")]
    Binary,
    #[error("{CONFIG_KEY}: {0}")]
    Invalid(#[from] ConfigError),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DesiredConfig {
    Unread,
    /// There is no ConfigMap, and OpenShift's defaults may not stand in for it.
    Missing,
    /// There is no ConfigMap, so OpenShift's defaults apply, unless the ledger has another configuration.
    Defaults(Arc<Config>),
    Invalid(ConfigMapError),
    Valid(Arc<Config>),
}

impl DesiredConfig {
    pub fn config(&self) -> Option<&Arc<Config>> {
        match self {
            Self::Defaults(config) | Self::Valid(config) => Some(config),
            _ => None,
        }
    }

    pub fn is_in_force(&self, ledger: &Ledger) -> bool {
        self.config().is_some_and(|config| config.text == ledger.config().text)
    }

    pub fn read(stored: Option<&ConfigMap>, require_config: bool) -> Self {
        let parse = |stored| Ok(Config::parse(text_of(stored)?)?);
        match stored.map(parse) {
            Some(Ok(config)) => Self::Valid(config.into()),
            Some(Err(error)) => Self::Invalid(error),
            None if require_config => Self::Missing,
            None => Self::Defaults(Config::openshift_defaults().into()),
        }
    }
}

pub fn text_of(stored: &ConfigMap) -> Result<&str, ConfigMapError> {
    if stored.binary_data.as_ref().is_some_and(|data| data.contains_key(CONFIG_KEY)) {
        return Err(ConfigMapError::Binary);
    }
    stored
        .data
        .as_ref()
        .and_then(|data| data.get(CONFIG_KEY))
        .map(String::as_str)
        .ok_or(ConfigMapError::NoKey)
}

/// Starts following the ConfigMap.
pub fn follow(api: Api<ConfigMap>, require_config: bool, metrics: Metrics) -> watch::Receiver<DesiredConfig> {
    let (publish, desired) = watch::channel(DesiredConfig::Unread);
    tokio::spawn(async move {
        let mut states = super::watch::one(api, CONFIG_NAME, metrics);
        while let Some(state) = states.next().await {
            publish.send_replace(DesiredConfig::read(state.as_ref(), require_config));
        }
    });
    desired
}
