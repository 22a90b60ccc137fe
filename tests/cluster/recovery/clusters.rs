//! Clusters that share storage, one that is rebuilt over it, and an installation that starts over.

use std::{collections::BTreeMap, fs};

use serde_json::json;
use testbed::{Cluster, HOME, Kubeconfig, Options, Page, Replica, Values};

use crate::{
    admission::assert_says,
    assert_distinct,
    volumes::{await_mark, bind},
};

/// As in `helm install`, with nothing but the values that `args` give.
async fn install(cluster: &Cluster, args: &[&str]) -> Replica {
    let chart = testbed::repository::path("manifests/chart");
    let install = ["install", "nsalloc", chart.to_str().unwrap(), "--namespace", HOME, "--create-namespace"];
    cluster.kubeconfig().helm(&[&install, args].concat()).await.success();
    run(cluster).await
}

/// No pod runs here, so the test starts the replica.
async fn run(cluster: &Cluster) -> Replica {
    cluster.await_permissions(HOME, false).await;
    cluster.run(&["--require-config"]).await
}

async fn values_of(clusters: &[(&str, &Cluster)]) -> BTreeMap<String, Values> {
    let mut all = BTreeMap::new();
    for (context, cluster) in clusters {
        let own = cluster.all_served().await;
        all.extend(own.into_iter().map(|(name, values)| (format!("{name} of {context}"), values)));
    }
    all
}

async fn empty_cluster() -> Cluster {
    Cluster::start(Options::default()).await
}

/// Ten blocks of 100,000 meet another ten by chance once in 5,000 times, and so a third cluster may decide.
#[tokio::test]
async fn clusters_with_the_default_configuration_give_out_different_blocks() {
    let ten_blocks = async || {
        let cluster = empty_cluster().await;
        let _replica = install(&cluster, &[]).await;
        cluster.create_many("tenant", 5).await;
        cluster.all_served().await.into_values().map(|values| values.range).collect::<Vec<_>>()
    };
    let first = ten_blocks().await;
    let differs = |other: Vec<String>| other.iter().all(|range| !first.contains(range));
    assert!(differs(ten_blocks().await) || differs(ten_blocks().await), "all gave out {first:?}");
}

#[tokio::test]
async fn config_check_finds_the_levels_that_ranges_apart_still_share() {
    let user = Kubeconfig::new("https://127.0.0.1:1", None, "unused");
    let files = [("east.yaml", "1000000000-1499999999"), ("west.yaml", "1500000000-1999999999")].map(
        |(name, range)| {
            let file = user.folder().join(name);
            fs::write(&file, format!("pools: [{{name: default, uidRange: {range}/10000}}]")).unwrap();
            file.into_os_string().into_string().unwrap()
        },
    );
    let checked = user.nsalloc(&["config", "check", &files[0], &files[1]]).await;
    assert_eq!(checked.code, Some(1), "{checked:?}");
    assert_says(
        &checked.stdout,
        &["west.yaml: both can hand out levels such as s0:c1,c0", "its own firstOffset"],
    );
}

#[tokio::test]
async fn the_page_on_several_clusters_gives_them_values_that_never_meet() {
    const BLOCKS: usize = 20;
    let (east, west, rebuilt) = tokio::join!(empty_cluster(), empty_cluster(), empty_cluster());
    let user = Kubeconfig::with_contexts(&[("east", &east), ("west", &west), ("east-2", &rebuilt)]);
    let blocks = BLOCKS.to_string();
    let variables = [("BLOCKS", blocks.as_str()), ("FIRST", "0"), ("IMAGE", "nsalloc")];
    let mut page = Page::read("docs/tasks/several-clusters.md", user.shell(&variables));
    let fill = async |cluster: &Cluster, replica: &Replica, count| {
        cluster.create_many("filler", count).await;
        replica.await_blocks("free", 0).await;
    };

    page.run_until("Check clusters that run already").await;
    let replicas = [run(&east).await, run(&west).await];
    east.create_from(json!({"name": "shop", "labels": {"nsalloc.dev/pods": "isolate"}})).await;
    fill(&east, &replicas[0], BLOCKS - 6).await;
    fill(&west, &replicas[1], BLOCKS - 5).await;
    let before = values_of(&[("east", &east), ("west", &west)]).await;
    assert_eq!(before.len(), 2 * BLOCKS);
    assert_distinct(&before);

    assert_says(&page.run_to_end().await, &["0 faults"]);
    let replica = run(&rebuilt).await;
    rebuilt.create_many("new", BLOCKS - 5).await;
    replica.await_blocks("free", 0).await;
    let mut after = values_of(&[("east-2", &rebuilt)]).await;
    for name in (0..BLOCKS - 6).map(|index| format!("filler-{index}")).chain(["shop".into()]) {
        assert_eq!(after.remove(&format!("{name} of east-2")).unwrap(), before[&format!("{name} of east")]);
    }
    assert_distinct(&before.into_iter().chain(after).collect());
}

#[tokio::test]
async fn an_installation_with_the_wrong_range_starts_over() {
    let cluster = Cluster::start(Options { namespace_controller: true, ..Options::default() }).await;
    let replica = install(&cluster, &[]).await;
    let wrong = cluster.allocate("shop").await;
    bind(&cluster, "shop-data", "shop", "/shop").await;
    await_mark(&cluster, "shop-data", &wrong.range).await;
    // Uninstalling would end its pod.
    replica.stop().await;

    let mut page = Page::read("docs/tasks/install.md", cluster.kubeconfig().shell(&[]));
    page.skip_until("Start over");
    page.run_to_end().await;
    let low = format!("--set-file=config={}", testbed::repository::path("config/low-uids.yaml").display());
    let _replica = install(&cluster, &[&low]).await;
    let all = cluster.all_served().await;
    assert!(all.values().all(|values| values.range.ends_with("/1000")), "{all:?}");
    await_mark(&cluster, "shop-data", &all["shop"].range).await;
}
