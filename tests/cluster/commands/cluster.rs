//! The commands that read a cluster.

use serde_json::json;
use testbed::{Cluster, DEFAULT_CONFIG, Options, Values};

use super::{assert_error, assert_prints, findings_in, json_in, nsalloc};
use crate::{SHORT_WINDOW, admission::manifest, running};

const SEVEN_BLOCKS: &str = "pools: [{name: main, uidRange: 1000000000-1000069999/10000, firstOffset: 0}]";

#[tokio::test]
async fn status_whois_and_config_check_tell_of_a_running_installation() {
    let (cluster, replica) = running(SEVEN_BLOCKS, &[SHORT_WINDOW]).await;
    let run = async |line: &str, input: &str| nsalloc(cluster.kubeconfig(), line, input).await;
    cluster.allocate("shop").await;
    cluster.allocate("gone").await;
    cluster.delete("gone").await;
    replica.await_blocks("resting", 1).await;
    cluster.create("late").await;
    cluster.create_in_pool("lost", "typo").await;

    let words = [
        "Leader: nsalloc_",
        "Configuration: in force",
        "main 1000000000-1000069999/10000 [##################~~] 100% 6 1 0 20",
        "late pool \"main\" is full; resting blocks come free from 20",
        "lost there is no pool \"typo\"",
    ];
    assert_prints(&run("status", "").await, 0, &words);
    let status = json_in(&run("status -o json", "").await);
    assert_eq!((&status["configInForce"], &status["pools"][0]["resting"]), (&json!(true), &json!(1)));
    assert_prints(&run("status -n default", "").await, 0, &["pass --namespace nsalloc-system"]);
    assert_prints(&run("list -o yaml", "").await, 0, &["name: shop\n pool: main\n range: 1000050000/10000"]);

    for query in ["1000059999", "c4,c7"] {
        let words = [
            "block 5 (1000050000/10000) of pool main, which is taken",
            "shop main 1000050000/10000 s0:c7,c4",
        ];
        assert_prints(&run(&format!("whois {query}"), "").await, 0, &words);
    }
    assert_prints(&run("whois 1000060000", "").await, 1, &["which is resting", "No namespace holds it"]);
    assert_prints(&run("whois shop", "").await, 0, &["shop main 1000050000/10000"]);
    assert_error(&run("whois Shop!", "").await, &["expected an ID"]);

    let moved = SEVEN_BLOCKS.replace("/10000", "/5000");
    assert_prints(
        &run("config check -", &SEVEN_BLOCKS.replace("69999", "99999")).await,
        0,
        &["would accept it"],
    );
    assert_prints(&run("config check -", &moved).await, 1, &["would refuse it", "7 blocks taken or resting"]);
    cluster.set_config(&moved).await;
    replica.stop().await;
    assert_prints(&run("status", "").await, 0, &["Leader: none", "not in force: pool \"main\" has 7 blocks"]);
}

#[tokio::test]
async fn the_read_only_commands_need_nothing_installed() {
    let cluster = Cluster::start(Options::default()).await;
    let run = async |line: &str, input: &str| nsalloc(cluster.kubeconfig(), line, input).await;
    cluster.create_with("shop", &Values::block(67)).await;
    assert_prints(&run("status", "").await, 0, &["not installed", "1 0 99999"]);
    assert_prints(&run("list", "").await, 0, &["shop default 1000670000/10000 s0:c26,c10"]);
    assert_prints(&run("whois 1000670001", "").await, 0, &["block 67", "shop"]);
    assert_prints(
        &run("audit", "").await,
        0,
        &["missing default: it has no values", "5 namespaces: 0 faults, 4 notes"],
    );
    assert_prints(&run("config check -", DEFAULT_CONFIG).await, 0, &["Valid."]);
    assert_error(&run("reassign shop --yes", "").await, &["needs nsalloc's ledger"]);

    let backup = manifest("bank", &Values::block(67)).to_string();
    let words = ["overlap shop (cluster), bank (standard input)", "firstOffset: 68"];
    assert_prints(&run("audit --live -f -", &backup).await, 1, &words);
    for format in ["json", "yaml"] {
        let dump = cluster.kubectl(&format!("get namespaces -o {format}"), "").await;
        assert_eq!(findings_in(&run("audit -f -", &dump).await), findings_in(&run("audit", "").await));
    }

    let own = json!({"runAsUser": 1_000_670_000, "fsGroup": 1_000_670_000, "seLinuxOptions": {"level": "s0:c26,c10"}});
    for (name, context) in [("plain", json!({})), ("fixed", json!({"runAsUser": 1001})), ("right", own)] {
        let overrides = json!({"spec": {"securityContext": context}});
        cluster.kubectl(&format!("run {name} -n shop --image=app --overrides={overrides}"), "").await;
    }
    let audit = run("audit --pods --mode enforce", "").await;
    let words = [
        "refused Pod shop/fixed\n container \"fixed\": runAsUser 1001",
        "filled Pod shop/plain: runAsUser, fsGroup",
    ];
    assert_prints(&audit, 0, &words);
    assert!(!audit.stdout.contains("shop/right"), "{audit:?}");

    let with_claim =
        json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
    cluster.kubectl(&format!("run db -n shop --image=app --overrides={with_claim}"), "").await;
    let words = [
        "filled Pod shop/db\n its UID would change, and it has a persistent volume",
        "replaced Pod shop/fixed\n pod: runAsUser 1001 becomes 1000670000\nfilled",
    ];
    assert_prints(&run("audit --pods", "").await, 0, &words);
    assert_eq!(
        json_in(&run("audit --pods --mode isolate -o json", "").await)["pods"][0]["needsNewOwner"],
        true
    );

    for (name, system) in [("linux", "linux"), ("windows", "windows")] {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"kubernetes.io/os": system}}});
        cluster.kubectl("create -f -", &node.to_string()).await;
        let overrides = json!({"spec": {"nodeName": name, "os": {"name": "windows"}}});
        cluster.kubectl(&format!("run on-{name} -n shop --image=app --overrides={overrides}"), "").await;
    }
    let mirror = json!({
        "metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}},
        "spec": {"nodeName": "linux", "automountServiceAccountToken": false, "securityContext": {"runAsUser": 0}},
    });
    cluster.kubectl(&format!("run mirror -n shop --image=app --overrides={mirror}"), "").await;
    let audit = run("audit --pods", "").await;
    let words = [
        "refused Pod shop/mirror\n pod: runAsUser is 0",
        "refused Pod shop/on-linux\n pod: os.name is windows",
    ];
    assert_prints(&audit, 0, &words);
    assert!(!audit.stdout.contains("on-windows"), "{audit:?}");
}
