//! Finds the cluster as kubectl does.

use std::{path::PathBuf, time::Duration};

use kube::{
    Config,
    config::{InferConfigError, KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::{
    api::{ApiError, call, root_cause},
    transport::Transport,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no cluster to talk to; set KUBECONFIG or pass --kubeconfig ({0})")]
    ReadKubeconfig(#[from] KubeconfigError),
    #[error("no cluster to talk to; set KUBECONFIG or pass --kubeconfig ({0})")]
    FindCluster(#[from] InferConfigError),
    #[error("cannot use the kubeconfig: {}", root_cause(.0))]
    BuildClient(Box<kube::Error>),
    #[error("cannot reach the API server at {url}: {}", source.cause())]
    Reach { url: String, source: ApiError },
    #[error("the API server at {url} rejects the credentials")]
    Authenticate { url: String },
}

/// Which cluster to talk to. With neither field, `$KUBECONFIG`, `~/.kube/config` or the pod's account says.
pub struct Cluster {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Cluster {
    /// Succeeds once the API server has answered.
    pub async fn connect(&self) -> Result<Transport, ConnectError> {
        let mut config = self.config().await?;
        // The client's own retries would hide an attempt that may have landed.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let transport = Transport::new(config).map_err(|error| ConnectError::BuildClient(error.into()))?;
        let url = transport.url().to_string();
        match call("ask for its version", transport.client().apiserver_version()).await {
            Err(error) if error.code() == Some(401) => Err(ConnectError::Authenticate { url }),
            Err(source) if source.code().is_none() => Err(ConnectError::Reach { url, source }),
            _ => Ok(transport),
        }
    }

    async fn config(&self) -> Result<Config, ConnectError> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        // kubectl passes over those that do not exist.
        let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
        let listed: Vec<PathBuf> = std::env::split_paths(&listed).filter(|path| path.exists()).collect();
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, _) if !listed.is_empty() => {
                let merged = listed
                    .iter()
                    .try_fold(Kubeconfig::default(), |all, path| all.merge(Kubeconfig::read_from(path)?))?;
                Config::from_custom_kubeconfig(merged, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        })
    }
}
