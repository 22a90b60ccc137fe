//! A cluster with its webhooks on, and two replicas that each have a proxy.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use rand::{RngExt, rngs::StdRng};
use serde_json::json;
use testbed::{Cluster, HOME, Options, Proxy, Replica, Service, eventually};

use super::{BLOCKS, LEASE, QUARANTINE, WINDOW, noise::Noise, tally::Tally};
use crate::recovery::LedgerBackup;

/// A namespace with this label is left to the reconciler, unless it brings values.
pub const UNGUARDED: &str = "faults.test/unguarded";

pub struct Member {
    replica: Option<Replica>,
    pub proxy: Proxy,
    pub noise: Arc<Noise>,
    args: [String; 3],
}

impl Member {
    pub fn replica(&self) -> &Replica {
        self.replica.as_ref().unwrap()
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.replica = None;
    }

    pub async fn start(&mut self) {
        self.replica = Some(self.proxy.spawn(&self.args.each_ref().map(String::as_str)).ready().await);
    }

    pub async fn leads(&self) -> bool {
        self.replica().metric("nsalloc_leader").await.is_some_and(|value| value > 0.0)
    }
}

/// The replicas come first, so that they end before the cluster.
pub struct Rig {
    pub members: Vec<Member>,
    pub service: Service,
    /// The ledger as it was when the test began.
    pub backup: LedgerBackup,
    pub cluster: Cluster,
}

impl Rig {
    pub async fn start(rng: &mut StdRng, tally: &Tally) -> Self {
        let cluster = Cluster::start(Options { uncached_namespaces: true, ..Options::default() }).await;
        let config = json!({
            "apiVersion": "nsalloc.dev/v1", "kind": "Config", "quarantine": format!("{QUARANTINE:?}"),
            "pools": [{"name": "default", "firstOffset": 0, "uidRange": format!("1000000000-{}/10000", 999_999_999 + BLOCKS * 10_000)}],
        });
        cluster.install(HOME, Some(&config.to_string())).await;
        let mut service = cluster.enable_webhooks(&[]).await;
        adapt_webhooks(&cluster).await;

        let mut members = Vec::new();
        for _ in 0..2 {
            let proxy = Proxy::start(&cluster).await;
            proxy.stop_recording();
            let noise = Noise::attach(&proxy, rng.random(), tally.clone());
            let args = [
                format!("--window={WINDOW:?}"),
                format!("--lease-duration={LEASE:?}"),
                format!("--webhook-addr={}", service.add_endpoint().await),
            ];
            let mut member = Member { replica: None, proxy, noise, args };
            member.start().await;
            members.push(member);
        }
        cluster.await_webhooks().await;
        cluster.all_served().await;
        Self { members, service, backup: LedgerBackup::take(&cluster).await, cluster }
    }

    pub fn set_noisy(&self, is_on: bool) {
        for member in &self.members {
            member.noise.is_on.store(is_on, Relaxed);
        }
    }

    pub fn dropped_commits(&self) -> usize {
        self.members.iter().map(|member| member.proxy.dropped_commits()).sum()
    }

    pub async fn leader(&self) -> usize {
        eventually("one leader", async || {
            match (self.members[0].leads().await, self.members[1].leads().await) {
                (true, false) => Ok(0),
                (false, true) => Ok(1),
                other => Err(other),
            }
        })
        .await
    }
}

/// Shrinks the timeouts along with the window, and opens the way for `UNGUARDED`.
async fn adapt_webhooks(cluster: &Cluster) {
    let api = Api::<MutatingWebhookConfiguration>::all(cluster.client());
    let mut webhooks = Vec::new();
    for webhook in api.get("nsalloc").await.unwrap().webhooks.unwrap() {
        let mut change = json!({"name": webhook.name, "timeoutSeconds": WINDOW.as_secs() / 2});
        if matches!(webhook.name.split('.').next(), Some("birth" | "restore")) {
            change["objectSelector"] =
                json!({"matchExpressions": [{"key": UNGUARDED, "operator": "DoesNotExist"}]});
        }
        webhooks.push(change);
    }
    api.patch("nsalloc", &PatchParams::default(), &Patch::Strategic(json!({"webhooks": webhooks})))
        .await
        .unwrap();
}
