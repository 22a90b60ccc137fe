//! The pod of `nsalloc adopt` is no way to become root, and `adopt` changes nothing while something is in its way.

use serde_json::{Value, json};
use testbed::{DEFAULT_CONFIG, USERS, Values};

use super::{pod, spec_in};
use crate::{
    admission::{Guarded, assert_refused, assert_says, kubectl},
    volumes::bind,
};

const NAME: &str = "nsalloc-adopt-test";
const CREATE: &str = "create -n shop --validate=false -o json -f -";

async fn on_any_kubernetes() -> Guarded {
    Guarded::with(&format!("{DEFAULT_CONFIG}pods: {{strictGroups: false}}"), &[], &[], 1).await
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
            "name": "chown", "image": format!("nsalloc:{}", env!("CARGO_PKG_VERSION")),
            "command": ["/usr/local/bin/nsalloc", "chown", "--yes"],
            "args": ["--to=1000980000/10000", "--group=1000980000", "--from=0/1000", "/volume"],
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
        (
            container,
            "args",
            json!(["--to=1000980000/10000", "--group=1000980000", "--from=0/1", "/"]),
            "\"args\"",
        ),
        (
            container,
            "args",
            json!(["--to=1000980000/10000", "--group=1000980000", "/volume"]),
            "its arguments",
        ),
        (
            container,
            "args",
            json!(["--to=1000010000/10000", "--group=1000980000", "--from=0/1", "/volume"]),
            "its arguments",
        ),
        (
            container,
            "args",
            json!(["--to=1000980000/10000", "--group=1000980000", "--from=1000010000/1", "/volume"]),
            "IDs of another namespace",
        ),
    ];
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
        &as_admin(format!("set image -n shop pod/{NAME} chown=busybox")).await,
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
    assert_says(&plan, &["Deployment/web", "shop-data", "Argo CD may start", "the autoscaler web"]);

    let exempt = cluster.kubeconfig().nsalloc(&["adopt", "kube-system", "--dry-run"]).await;
    assert_says(&exempt.stdout, &["obstacle: nsalloc's pod webhooks do not cover"]);
    // As after a `reassign` that ended a conflict: the other namespace still has the IDs on these files.
    let mark = |range: &str| format!("annotate --overwrite pv shop-data nsalloc.dev/uid-range={range}");
    cluster.kubectl(&mark("1000010000/10000"), "").await;
    let conflict = cluster.kubeconfig().nsalloc(&["adopt", "shop", "--dry-run"]).await;
    assert_says(&conflict.stdout, &["obstacle: claim data may have files of 1000010000/10000"]);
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
    assert_says(&refused.stdout, &["Pod/bare would be refused", "Pod/bare uses claim data", "PodSecurity"]);
    assert_eq!(cluster.kubectl("get -n shop deployment web -o jsonpath={.spec.replicas}", "").await, "3");
}

#[tokio::test]
async fn adopt_stops_nothing_that_it_could_not_start_again() {
    let guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    cluster.create_with("shop", &Values::block(98)).await;
    let plan = async || cluster.kubeconfig().nsalloc(&["adopt", "shop", "--dry-run"]).await.stdout;
    assert_eq!(plan().await.contains("drops supplementalGroupsPolicy"), !guarded.knows_strict_groups().await);

    let limits = json!({
        "apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"},
        "spec": {"limits": [{"type": "Container", "max": {"cpu": "500m"}}]},
    });
    guarded.kubectl(CREATE, &limits).await.success();
    let is_obstacle = async || plan().await.contains("obstacle: the dry run of a pod that tests the label");
    testbed::eventually_eq("the limits to apply", true, is_obstacle).await;
}

#[tokio::test]
async fn a_workload_that_never_gets_ready_leaves_nothing_to_resume() {
    let guarded = on_any_kubernetes().await;
    let cluster = &guarded.cluster;
    cluster.create_with("shop", &Values::block(98)).await;
    cluster.kubectl("create -n shop deployment web --image=web --replicas=3", "").await;
    // No controller runs here.
    let timed_out = cluster.kubeconfig().nsalloc(&["adopt", "shop", "--yes", "--timeout=5s"]).await;
    assert_says(&timed_out.stderr, &["Deployment/web to be ready"]);
    assert_eq!(cluster.kubectl("get -n shop deployment web -o jsonpath={.spec.replicas}", "").await, "3");
    assert!(!cluster.kubectl("get namespace shop -o yaml", "").await.contains("nsalloc.dev/adopted-range"));
}
