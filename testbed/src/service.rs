//! The chart's Service, without a node.
//!
//! The API server dials the Service's ClusterIP, which is a loopback address here. So the shipped webhook
//! configurations work as they are, and a small balancer stands in for kube-proxy.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use k8s_openapi::api::core::v1 as core;
use kube::Api;
use tokio::{
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
};

use crate::{Admin, Cluster, HOME, Port, Replica, eventually};

pub struct Service {
    address: SocketAddr,
    endpoints: Arc<Mutex<Vec<Port>>>,
    balancer: Option<Balancer>,
    _port: Port,
}

struct Balancer {
    /// It is never bound again, since a closed listener can live on in a process that another test is starting.
    listener: Arc<TcpListener>,
    task: JoinHandle<()>,
}

impl Cluster {
    /// Applies the chart with its webhooks, which nothing serves yet. `values` are as for Helm's `--set`.
    pub async fn enable_webhooks(&self, values: &[&str]) -> Service {
        let port = Port::reserve();
        let number = port.address().port();
        self.apply_chart(HOME, &[&[format!("webhooks.port={number}").as_str()], values].concat()).await;
        let service = Api::<core::Service>::namespaced(self.client(), HOME).get("nsalloc").await.unwrap();
        let address = SocketAddr::new(service.spec.unwrap().cluster_ip.unwrap().parse().unwrap(), number);
        assert!(address.ip().is_loopback());
        Service { address, endpoints: Arc::default(), balancer: None, _port: port }
    }
}

impl Admin {
    /// Waits until the API server gets answers from the mutating and the validating webhooks.
    pub async fn await_webhooks(&self) {
        let kubectl =
            async |line: &str| self.kubeconfig().kubectl(&line.split(' ').collect::<Vec<_>>(), "").await;
        eventually("the webhooks to answer", async || {
            let born = kubectl("create namespace probe --dry-run=server -o yaml").await;
            let guarded = kubectl("delete configmap nsalloc-ledger -n nsalloc-system --dry-run=server").await;
            let answers = (born.stdout.contains("uid-range") || born.stderr.contains("\"probe\""))
                && guarded.stderr.contains("confirm-deletion");
            if answers { Ok(()) } else { Err((born, guarded)) }
        })
        .await;
    }
}

impl Service {
    /// For a sole replica that listens on it directly, with no balancer in between.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Starts a replica, and sends it a share of the connections once it is ready.
    pub async fn run(&mut self, cluster: &Cluster, args: &[&str]) -> Replica {
        self.listen().await;
        let port = Port::reserve();
        let replica =
            cluster.run(&[&[format!("--webhook-addr={}", port.address()).as_str()], args].concat()).await;
        self.endpoints.lock().unwrap().push(port);
        cluster.await_webhooks().await;
        replica
    }

    /// Closes the open connections, so that the API server has to make a new one, and judge the certificate again.
    pub async fn cut_connections(&mut self) {
        let balancer = self.balancer.as_mut().expect("a replica has been started");
        balancer.task.abort();
        let _ = (&mut balancer.task).await;
        balancer.task = tokio::spawn(balance(balancer.listener.clone(), self.endpoints.clone()));
    }

    /// An address for `--webhook-addr` that gets a share of the connections whenever something listens on it.
    pub async fn add_endpoint(&mut self) -> SocketAddr {
        self.listen().await;
        let port = Port::reserve();
        let address = port.address();
        self.endpoints.lock().unwrap().push(port);
        address
    }

    async fn listen(&mut self) {
        if self.balancer.is_none() {
            let listener = Arc::new(TcpListener::bind(self.address).await.unwrap());
            let task = tokio::spawn(balance(listener.clone(), self.endpoints.clone()));
            self.balancer = Some(Balancer { listener, task });
        }
    }

    /// Sends no new connection to the replica that was started first, as when its pod is deleted.
    pub fn drop_oldest(&self) -> Port {
        self.endpoints.lock().unwrap().remove(0)
    }
}

async fn balance(listener: Arc<TcpListener>, endpoints: Arc<Mutex<Vec<Port>>>) {
    // They end with the balancer.
    let mut connections = JoinSet::new();
    for turn in 0.. {
        while connections.try_join_next().is_some() {}
        let Ok((mut caller, _)) = listener.accept().await else { continue };
        let addresses: Vec<SocketAddr> = endpoints.lock().unwrap().iter().map(Port::address).collect();
        connections.spawn(async move {
            for address in addresses.iter().cycle().skip(turn % addresses.len().max(1)).take(addresses.len())
            {
                if let Ok(mut replica) = TcpStream::connect(address).await {
                    let _ = (caller.set_nodelay(true), replica.set_nodelay(true));
                    let _ = tokio::io::copy_bidirectional(&mut caller, &mut replica).await;
                    return;
                }
            }
        });
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Some(balancer) = &self.balancer {
            balancer.task.abort();
        }
    }
}
