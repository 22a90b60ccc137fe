//! The pod of `nsalloc adopt` is no way to become root, and `adopt` changes nothing while something is in its way.

use serde_json::{Value, json};
use testbed::{DEFAULT_CONFIG, USERS, Values};

use super::{pod, spec_in};
use crate::{
    admission::{Guarded, assert_refused, assert_says, kubectl},
    volumes::{bind, says},
};

const OWN: u32 = 1_000_980_000;
const OTHER: u32 = 1_000_010_000;
const NAME: &str = "nsalloc-adopt-test";
const CREATE: &str = "create -n shop --validate=false -o json -f -";

async fn on_any_kubernetes() -> Guarded {
    Guarded::with(&format!("{DEFAULT_CONFIG}pods: {{strictGroups: false}}"), &[], &[], 1).await
}

/// The arguments of a pod that gives the files of the UID `from` to `to`.
fn renumber(path: &str, from: u32, to: u32) -> Value {
    let table = json!({"uids": {from.to_string(): to}, "gids": {}});
    let renumbering = json!({"identity": "2-1.1", "table": table, "topFrom": "0:0", "topTo": "0:0:0755"});
    json!(["renumber", "--", path, renumbering.to_string()])
}

/// As `adopt` makes it.
fn adopt_pod() -> Value {
    let spec = json!({
        "restartPolicy": "Never", "automountServiceAccountToken": false, "enableServiceLinks": false,
        "securityContext": {
            "runAsUser": 0, "runAsGroup": 0, "seccompProfile": {"type": "RuntimeDefault"},
            "seLinuxOptions": {"level": Values::block(98).level},
        },
        "volumes": [{"name": "volume", "persistentVolumeClaim": {"claimName": "data"}}],
        "containers": [{
            "name": "renumber", "image": format!("nsalloc:{}", env!("CARGO_PKG_VERSION")),
            "command": ["/usr/local/bin/nsalloc"],
            "args": renumber("/volume", 999, OWN),
            "volumeMounts": [{"name": "volume", "mountPath": "/volume"}],
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"], "add": ["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"]},
            },
        }],
    });
    pod(NAME, &spec)
}

#[tokio::test]
async fn the_pod_is_admitted_only_as_adopt_makes_it_and_nobody_can_enter_it() {
    let guarded = Guarded::start(1).await;
    guarded.open_shop("isolate").await;
    guarded.cluster.kubectl("create clusterrole pods --verb=* --resource=pods", "").await;
    let (tenant, gitops) = (
        guarded.editor(USERS[0], &["pods"]).await,
        guarded.editor(USERS[1], &["pods", "nsalloc-assign"]).await,
    );
    assert_refused(&kubectl(&tenant, CREATE, &adopt_pod()).await, &["needs the verb assign"]);

    let shell = json!({"exec": {"command": ["sh"]}});
    let container = "/spec/containers/0";
    let cases = [
        (container, "image", json!("busybox"), "\"image\""),
        (container, "command", json!(["sh"]), "\"command\""),
        (container, "env", json!([{"name": "LD_PRELOAD", "value": "/volume/evil.so"}]), "\"env\""),
        (container, "lifecycle", json!({"postStart": shell}), "\"lifecycle\""),
        (container, "livenessProbe", shell.clone(), "\"livenessProbe\""),
        ("/spec/containers/0/volumeMounts/0", "mountPath", json!("/usr/local/bin"), "\"volumeMounts\""),
        ("/spec", "initContainers", json!([{"name": "first", "image": "busybox"}]), "\"initContainers\""),
        ("/spec", "volumes", json!([{"name": "volume", "hostPath": {"path": "/"}}]), "\"volumes\""),
        ("/spec", "hostPID", json!(true), "\"hostPID\""),
    ];
    let wrong_args = [
        (renumber("/", 0, OWN), "\"args\""),
        (json!(["chown", "--yes", "--to=1000980000/10000", "--from=0/1", "/volume"]), "its arguments"),
        (renumber("/volume", OTHER, OWN), "of another namespace"),
        (renumber("/volume", 0, 999), "not the namespace's own"),
        (renumber("/volume", OWN, OTHER), "which another namespace has"),
    ];
    let cases = cases.into_iter().chain(wrong_args.map(|(args, cause)| (container, "args", args, cause)));
    for (pointer, key, value, cause) in cases {
        let mut changed = adopt_pod();
        changed.pointer_mut(pointer).unwrap()[key] = value;
        assert_refused(&kubectl(&gitops, CREATE, &changed).await, &[cause]);
    }
    let mut with_sidecar = adopt_pod();
    with_sidecar["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "shell", "image": "busybox"}));
    assert_refused(&kubectl(&gitops, CREATE, &with_sidecar).await, &["only as `nsalloc adopt` makes it"]);

    assert_eq!(spec_in(kubectl(&gitops, CREATE, &adopt_pod()).await)["securityContext"]["runAsUser"], 0);
    let as_admin = async |line: String| guarded.kubectl(&line, &Value::Null).await;
    assert_refused(
        &as_admin(format!("set image -n shop pod/{NAME} renumber=busybox")).await,
        &["\"containers\""],
    );
    assert_refused(&as_admin(format!("debug -n shop {NAME} --image=busybox")).await, &["denied the request"]);
    for entrance in ["exec?command=sh&stdout=true", "attach?stdout=true"] {
        let path = format!("/api/v1/namespaces/shop/pods/{NAME}/{entrance}");
        assert_refused(&as_admin(format!("create --raw {path} -f -")).await, &["nobody may enter it"]);
        assert_refused(&as_admin(format!("get --raw {path}")).await, &["nobody may enter it"]);
    }
    as_admin(format!("label -n shop pod/{NAME} seen=true")).await.success();

    // Where no other pod rule applies, a pod that is there from before the label is guarded all the same.
    guarded.set_mode("off").await;
    assert_refused(
        &as_admin(format!("debug -n shop {NAME} --image=busybox")).await,
        &["\"ephemeralContainers\""],
    );
}

#[tokio::test]
async fn adopt_changes_nothing_while_something_is_in_its_way() {
    let guarded = on_any_kubernetes().await;
    let cluster = &guarded.cluster;
    cluster.create_with("shop", &Values::block(98)).await;
    bind(cluster, "shop-data", "shop", "/shop-data").await;
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"volumeName": "shop-data", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    guarded.kubectl(CREATE, &claim).await.success();
    cluster
        .kubectl(
            "patch -n shop pvc data --subresource=status --type=merge -p {\"status\":{\"phase\":\"Bound\"}}",
            "",
        )
        .await;
    cluster.kubectl("create -n shop deployment web --image=web --replicas=3", "").await;
    cluster.kubectl("annotate -n shop deployment web argocd.argoproj.io/tracking-id=web", "").await;
    cluster.kubectl("autoscale -n shop deployment web --max=5", "").await;
    let plan = cluster.kubeconfig().nsalloc(&["adopt", "shop", "--dry-run"]).await.success();
    assert_says(&plan, &["Deployment/web", "shop-data", "rolls", "not read", "argocd app set"]);
    cluster.kubectl("rollout pause -n shop deployment/web", "").await;
    let plan = cluster.kubeconfig().nsalloc(&["adopt", "shop", "--dry-run"]).await.success();
    assert_says(&plan, &["stops     it is paused", "the autoscaler \"web\" leaves"]);
    assert_eq!(cluster.kubectl("get pods -n shop -o name", "").await, "");

    let exempt = cluster.kubeconfig().nsalloc(&["adopt", "kube-system", "--dry-run"]).await;
    assert_says(&exempt.stdout, &["obstacle: it is exempt from the webhooks"]);
    // As after a `reassign` that ended a conflict: the other namespace still has the IDs on these files.
    let mark = |range: &str| format!("annotate --overwrite pv shop-data nsalloc.dev/uid-range={range}");
    cluster.kubectl(&mark("1000010000/10000"), "").await;
    let conflict = cluster.kubeconfig().nsalloc(&["adopt", "shop", "--dry-run"]).await;
    assert_says(
        &conflict.stdout,
        &["obstacle: PersistentVolumeClaim/data: it may have files of 1000010000/10000"],
    );
    cluster.kubectl(&mark(""), "").await;

    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    guarded
        .kubectl(CREATE, &pod("bare", &json!({"volumes": volumes, "securityContext": {"runAsUser": 0}})))
        .await
        .success();
    cluster.patch("shop", json!({"labels": {"pod-security.kubernetes.io/enforce": "restricted"}})).await;
    let refused = testbed::eventually("Pod Security to apply", async || {
        let finished = cluster.kubeconfig().nsalloc(&["adopt", "shop", "--yes"]).await;
        if finished.stdout.contains("would not be admitted") { Ok(finished) } else { Err(finished) }
    })
    .await;
    assert_eq!(refused.code, Some(1));
    assert_says(
        &refused.stdout,
        &["Pod/bare: pod: runAsUser is 0", "Pod/bare: it uses claim data", "PodSecurity"],
    );
    assert_eq!(cluster.kubectl("get -n shop deployment web -o jsonpath={.spec.replicas}", "").await, "3");
}

#[tokio::test]
async fn adopt_stops_nothing_that_it_could_not_start_again() {
    let guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    cluster.create_with("shop", &Values::block(98)).await;
    let plan = async || cluster.kubeconfig().nsalloc(&["adopt", "shop", "--dry-run"]).await.stdout;
    assert_eq!(plan().await.contains("drops supplementalGroupsPolicy"), !guarded.knows_strict_groups().await);

    cluster.kubectl("create -n shop deployment web --image=web", "").await;
    cluster.kubectl("patch -n shop deployment/web -p {\"spec\":{\"template\":{\"spec\":{\"priorityClassName\":\"gone\"}}}}", "").await;
    assert_says(&plan().await, &["obstacle: Deployment/web: a dry run of its next pod was refused"]);

    cluster.kubectl("create -n shop quota none --hard=requests.memory=1Mi", "").await;
    assert_says(&plan().await, &["obstacle: ResourceQuota/none: it leaves too little requests.memory"]);
}

#[tokio::test]
async fn an_unfinished_rollout_is_an_obstacle_until_it_is_taken_back() {
    let mut guarded = on_any_kubernetes().await;
    guarded.cluster.run_controllers("deployment,replicaset,statefulset,daemonset");
    let cluster = &guarded.cluster;
    cluster.create("shop").await;
    cluster
        .kubectl("create -f -", r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one"}}"#)
        .await;
    // No kubelet runs here, so only the first pods get ready, as with a broken image.
    let workloads = [
        ("Deployment", "broken", json!({})),
        ("StatefulSet", "on-delete", json!({"updateStrategy": {"type": "OnDelete"}})),
        ("StatefulSet", "partition", json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}})),
        ("DaemonSet", "agent", json!({"updateStrategy": {"type": "OnDelete"}})),
    ];
    for (kind, name, spec) in &workloads {
        let pod =
            json!({"containers": [{"name": "app", "image": "old"}], "tolerations": [{"operator": "Exists"}]});
        let mut object =
            json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        object["spec"]["selector"] = json!({"matchLabels": {"app": name}});
        object["spec"]["template"] = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
        guarded.kubectl("create -n shop -f -", &object).await.success();
    }
    let count_pods = async || cluster.kubectl("get pods -n shop -o name", "").await.lines().count();
    testbed::eventually_eq("the first pods", workloads.len(), count_pods).await;
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    for pod in cluster.kubectl("get pods -n shop -o name", "").await.lines() {
        cluster.kubectl(&format!("patch -n shop {pod} --subresource=status -p {ready}"), "").await;
    }
    let plan = ["adopt", "shop", "--dry-run"];
    says(cluster, &plan, 0, &["is not changed yet"]).await;

    for (kind, name, _) in &workloads {
        cluster.kubectl(&format!("set image -n shop {kind}/{name} app=new"), "").await;
        says(cluster, &plan, 1, &[&format!("obstacle: {kind}/{name}: it has pods from an older template")])
            .await;
        cluster.kubectl(&format!("rollout undo -n shop {kind}/{name}"), "").await;
        says(cluster, &plan, 0, &["is not changed yet"]).await;
    }
}

#[tokio::test]
async fn a_workload_that_never_gets_ready_is_moved_back_unless_that_is_declined() {
    let guarded = on_any_kubernetes().await;
    let cluster = &guarded.cluster;
    cluster.create_with("shop", &Values::block(98)).await;
    cluster.kubectl("create -n shop deployment web --image=web --replicas=3", "").await;
    // No controller runs here, so it is ready only until it is changed.
    let fails = async |flags: &[&str]| {
        let generation =
            cluster.kubectl("get -n shop deployment web -o jsonpath={.metadata.generation}", "").await;
        let status = format!(
            r#"{{"status":{{"observedGeneration":{generation},"replicas":3,"readyReplicas":3,"updatedReplicas":3}}}}"#
        );
        cluster.kubectl(&format!("patch -n shop deployment web --subresource=status -p {status}"), "").await;
        let finished = cluster
            .kubeconfig()
            .nsalloc(&[&["adopt", "shop", "--yes", "--timeout=5s", "-o=json"], flags].concat())
            .await;
        assert_eq!(finished.code, Some(2), "{finished:?}");
        assert_eq!(cluster.kubectl("get -n shop deployment web -o jsonpath={.spec.replicas}", "").await, "3");
        let label =
            cluster.kubectl(r"get namespace shop -o jsonpath={.metadata.labels.nsalloc\.dev/pods}", "").await;
        let report: Value = serde_json::from_str(&finished.stdout).unwrap();
        (json!([report["result"], report["applied"], label]), finished.stderr)
    };
    let (outcome, said) = fails(&[]).await;
    assert_eq!(outcome, json!(["rolledBack", false, ""]));
    assert_says(&said, &["Deployment/web to be ready"]);
    assert!(
        !cluster.kubectl("get configmaps,leases --all-namespaces", "").await.contains("nsalloc-move-shop")
    );

    let (outcome, said) = fails(&["--no-rollback"]).await;
    assert_eq!(outcome, json!(["unfinished", false, "isolate"]));
    assert_says(&said, &["`nsalloc adopt shop --no-rollback`", "`nsalloc adopt shop --undo`"]);
}
