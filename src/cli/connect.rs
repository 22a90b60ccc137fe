//! Finds the cluster as kubectl does.

use std::{path::PathBuf, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use super::Result;
use crate::{
    cluster::{
        LEDGER_NAME,
        api::{call, root_cause},
        store::{self, Fault, StoreError},
    },
    model::ledger::Ledger,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace that nsalloc is installed in
    #[arg(
        long,
        short,
        global = true,
        value_name = "NS",
        env = "NSALLOC_NAMESPACE",
        default_value = "nsalloc-system"
    )]
    pub namespace: String,
}

impl Connection {
    async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        })
    }

    pub async fn connect(&self) -> Result<Client> {
        let no_cluster =
            |error| format!("no cluster to talk to; set KUBECONFIG or pass --kubeconfig ({error})");
        let mut config = self.config().await.map_err(no_cluster)?;
        // The client's own retries would hide an attempt that may have landed.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        let url = config.cluster_url.clone();
        let client = Client::try_from(config)
            .map_err(|error| format!("cannot use the kubeconfig: {}", root_cause(&error)))?;
        match call("ask for its version", client.apiserver_version()).await {
            Err(error) if error.code() == Some(401) => {
                Err(format!("the API server at {url} rejects the credentials").into())
            }
            Err(error) if error.code().is_none() => {
                Err(format!("cannot reach the API server at {url}: {}", error.cause()).into())
            }
            _ => Ok(client),
        }
    }

    pub async fn ledger(&self, client: &Client) -> std::result::Result<Ledger, StoreError> {
        let api = Api::<ConfigMap>::namespaced(client.clone(), &self.namespace);
        let stored = call("read the ledger", api.get_opt(LEDGER_NAME)).await?;
        Ok(store::decode(stored.ok_or(Fault::Missing)?, None).0?)
    }
}
