//! A backup tool puts an earlier ledger back.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use serde_json::Value;
use testbed::{Admin, Cluster, DEFAULT_CONFIG, LEDGER, Values, eventually_eq};
use tokio::time::sleep;

use crate::{
    SHORT_WINDOW,
    admission::Guarded,
    assert_distinct, running,
    volumes::{await_mark, bind, set_phase},
};

pub struct LedgerBackup(ConfigMap);

impl LedgerBackup {
    pub async fn take(admin: &Admin) -> Self {
        let mut stored = admin.config_maps().get(LEDGER).await.unwrap();
        stored.metadata.resource_version = None;
        Self(stored)
    }

    pub async fn put_back(&self, admin: &Admin) {
        admin.config_maps().replace(LEDGER, &PostParams::default(), &self.0).await.unwrap();
    }

    pub async fn await_later_one(&self, admin: &Admin) {
        eventually_eq("a later ledger", true, async || Self::take(admin).await.0.data != self.0.data).await;
    }

    fn is_rebuilding(&self) -> bool {
        let state: Value = serde_json::from_str(&self.0.data.as_ref().unwrap()["state.json"]).unwrap();
        state["rebuilding"] == true
    }
}

/// Leaves a volume that holds the block of a namespace that is gone.
async fn leave_a_volume(cluster: &Cluster, name: &str) -> Values {
    let values = cluster.allocate(name).await;
    bind(cluster, name, name, &format!("/{name}")).await;
    await_mark(cluster, name, &values.range).await;
    cluster.delete(name).await;
    set_phase(cluster, name, "Released").await;
    values
}

#[tokio::test]
async fn blocks_that_rest_or_that_volumes_hold_are_not_given_out_again() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[SHORT_WINDOW, "--hold-volumes"]).await;
    let backup = LedgerBackup::take(&cluster).await;
    let resting = cluster.allocate("gone").await;
    cluster.delete("gone").await;
    let held = leave_a_volume(&cluster, "retained").await;
    replica.await_blocks("resting", 1).await;

    backup.put_back(&cluster).await;
    for name in ["first", "second"] {
        let values = cluster.allocate(name).await;
        assert!(values != resting && values != held, "{name} got {values:?}");
    }
    cluster.await_warning("LedgerLost", &["has gone back"]).await;
    replica.await_blocks("resting", 1).await;
}

#[tokio::test]
async fn one_that_nobody_sees_go_back_shares_no_block_of_a_namespace_or_a_volume() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &["--hold-volumes"]).await;
    let backup = LedgerBackup::take(&cluster).await;
    let held = leave_a_volume(&cluster, "retained").await;
    cluster.allocate("living").await;
    replica.stop().await;

    backup.put_back(&cluster).await;
    cluster.create_many("waiting", 3).await;
    let _replica = cluster.run(&["--hold-volumes"]).await;
    let mut all = cluster.all_served().await;
    all.insert("the volume".into(), held);
    assert_distinct(&all);
}

#[tokio::test]
async fn a_former_installations_is_noticed_although_it_counts_more_writes() {
    let (cluster, replica) = running(DEFAULT_CONFIG, &[SHORT_WINDOW]).await;
    let mut backup = LedgerBackup::take(&cluster).await;
    let text = backup.0.data.as_mut().unwrap().get_mut("state.json").unwrap();
    let mut state: Value = serde_json::from_str(text).unwrap();
    state["cursors"]["#writes"] = 50_000.into();
    state["cursors"]["#lineage"] = (state["cursors"]["#lineage"].as_u64().unwrap() ^ 1).into();
    *text = state.to_string();
    cluster.allocate("gone").await;
    cluster.delete("gone").await;
    replica.await_blocks("resting", 1).await;

    backup.put_back(&cluster).await;
    cluster.await_warning("LedgerLost", &["has gone back"]).await;
    assert_ne!(cluster.allocate("next").await, Values::block(5));
}

async fn put_back_among_creates(tries: usize) {
    let guarded = Guarded::with(DEFAULT_CONFIG, &[], &["--window=1s"], 2).await;
    let cluster = &guarded.cluster;
    for turn in 0..tries {
        let prefix = format!("turn-{turn}");
        let backup = LedgerBackup::take(cluster).await;
        let restore = async {
            backup.await_later_one(cluster).await;
            sleep(Duration::from_millis(rand::random_range(0..40))).await;
            backup.put_back(cluster).await;
        };
        tokio::join!(cluster.create_many(&prefix, 20), restore);
        assert_distinct(&cluster.all_served().await);
        backup.await_later_one(cluster).await;
        eventually_eq("the rebuild", false, async || LedgerBackup::take(cluster).await.is_rebuilding()).await;
    }
}

#[tokio::test]
async fn one_that_is_put_back_among_creates_shares_no_block() {
    put_back_among_creates(5).await;
}

#[tokio::test]
#[ignore = "takes 10 minutes: `make soak`"]
async fn soak() {
    put_back_among_creates(200).await;
}
