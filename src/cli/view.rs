//! What the read-only commands know of a cluster. nsalloc need not be installed in it.

use std::{path::PathBuf, sync::Arc};

use kube::Client;

use super::{
    Result,
    connect::Connection,
    input,
    output::{counter, note},
};
use crate::{
    allocator::{NoLedger, StoreError},
    k8s::{history::HistoryStore, namespaces::Namespaces, volumes::Volumes},
    model::{
        allocation::{history::History, holdings::Holdings, ledger::Ledger, volumes::Volume},
        config::Config,
        text::quoted,
        values::namespace::Namespace,
    },
};

#[derive(Default, clap::Args)]
pub struct Pools {
    /// Judge by this configuration [default: the cluster's, or OpenShift's defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Pools {
    pub fn config(&self, ledger: Option<&Ledger>) -> Result<Arc<Config>> {
        Ok(match (&self.config, ledger) {
            (Some(path), _) => input::config(path)?.into(),
            (None, Some(ledger)) => ledger.config().clone(),
            (None, None) => Config::openshift_defaults().into(),
        })
    }
}

pub struct View {
    pub client: Client,
    pub namespaces: Vec<Namespace>,
    pub ledger: std::result::Result<Ledger, StoreError>,
    pub config: Arc<Config>,
}

impl View {
    pub async fn read(connection: &Connection, pools: &Pools) -> Result<Self> {
        let client = connection.connect().await?;
        let ledger = connection.ledger(&client).await;
        if let (Err(error), None) = (&ledger, &pools.config)
            && !matches!(error, StoreError::NoLedger(NoLedger::Missing))
        {
            note(format_args!("assuming OpenShift's default pool: {error}"));
        }
        let config = pools.config(ledger.as_ref().ok())?;
        let (mut namespaces, progress) = (Vec::new(), counter("namespaces"));
        let keep = |namespace| {
            progress.inc(1);
            namespaces.push(namespace);
        };
        Namespaces::new(&client).for_each(keep).await?;
        Ok(Self { client, namespaces, ledger, config })
    }

    pub fn tenant(&self, name: &str) -> Result<&Namespace> {
        let found = self.namespaces.iter().find(|namespace| *namespace.name == *name);
        Ok(found.ok_or_else(|| format!("namespace {} does not exist", quoted(name)))?)
    }

    /// None, with a note, for someone who may not list them.
    pub async fn volumes(&self) -> Vec<Volume> {
        Volumes::new(&self.client).list().await.inspect_err(|error| note(error)).unwrap_or_default()
    }

    /// With the volumes, likewise.
    pub async fn holdings(&self) -> Holdings {
        let mut holdings: Holdings = self.namespaces.iter().cloned().collect();
        holdings.volumes = self.volumes().await.into_iter().collect();
        holdings
    }

    /// Likewise.
    pub async fn history(&self, connection: &Connection) -> History {
        let store = HistoryStore::new(&self.client, &connection.namespace);
        store.read().await.inspect_err(|error| note(error)).unwrap_or_default()
    }

    /// The ledger, if it is there and is about the pools in use.
    pub fn ledger(&self) -> Option<&Ledger> {
        self.ledger.as_ref().ok().filter(|ledger| *ledger.geometry() == self.config.geometry)
    }
}
