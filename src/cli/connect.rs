//! The flags that say which cluster, and where nsalloc is in it.

use std::path::PathBuf;

use kube::Client;

use super::{Result, input, output::note};
use crate::{
    k8s::{Cluster, Part, Reader},
    model::{
        cluster::{Snapshot, Why},
        config::Config,
    },
};

#[derive(Default, clap::Args)]
pub struct Pools {
    /// Judge by this configuration [default: the cluster's, or OpenShift's defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Pools {
    fn given(&self) -> Result<Option<Config>> {
        self.config.as_deref().map(input::config).transpose()
    }

    /// For a command that reads no cluster.
    pub fn offline(&self) -> Result<Config> {
        Ok(self.given()?.unwrap_or_else(Config::openshift_defaults))
    }
}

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

    pub async fn reader(&self) -> Result<Reader> {
        Ok(Reader { client: self.cluster().connect().await?.client().clone(), home: self.namespace.clone() })
    }

    /// It is an error only if the namespaces cannot be read. Without the ledger or the volumes, there is a note.
    pub async fn read(&self, parts: &[Part], pools: &Pools) -> Result<(Reader, Snapshot)> {
        let reader = self.reader().await?;
        let cluster = reader.snapshot(parts, pools.given()?).await;
        cluster.namespaces.as_ref().map_err(Clone::clone)?;
        if let (Err(unread), None) = (&cluster.ledger, &pools.config)
            && unread.why != Why::Missing
        {
            note(format_args!("assuming OpenShift's default pool: {unread}"));
        }
        if let (Err(unread), true) = (&cluster.volumes_read, parts.contains(&Part::Volumes)) {
            note(unread);
        }
        Ok((reader, cluster))
    }

    /// For a command that is about the caller's namespace, and not about nsalloc's.
    pub fn own_namespace<'a>(&'a self, client: &'a Client) -> &'a str {
        if self.is_namespace_given { &self.namespace } else { client.default_namespace() }
    }
}
