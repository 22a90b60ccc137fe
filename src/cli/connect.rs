//! The flags that say which cluster, and where nsalloc is in it.

use std::path::PathBuf;

use kube::Client;

use crate::{
    allocator::{StoreError, read_ledger},
    k8s::client::{Cluster, ConnectError},
    model::allocation::ledger::Ledger,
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
    /// The namespace that nsalloc is installed in. For explain, that of the pod, by default the context's
    #[arg(
        long,
        short,
        global = true,
        value_name = "NS",
        env = "NSALLOC_NAMESPACE",
        default_value = "nsalloc-system"
    )]
    pub namespace: String,
    /// As a flag, and not by default or in the environment.
    #[arg(skip)]
    pub is_namespace_given: bool,
}

impl Connection {
    pub fn cluster(&self) -> Cluster {
        Cluster { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }

    pub async fn connect(&self) -> Result<Client, ConnectError> {
        Ok(self.cluster().connect().await?.client().clone())
    }

    /// For a command that is about the caller's namespace, and not about nsalloc's.
    pub fn own_namespace<'a>(&'a self, client: &'a Client) -> &'a str {
        if self.is_namespace_given { &self.namespace } else { client.default_namespace() }
    }

    pub async fn ledger(&self, client: &Client) -> Result<Ledger, StoreError> {
        read_ledger(client, &self.namespace).await
    }
}
