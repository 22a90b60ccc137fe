//! Pods as they come in the field, under `isolate`.

use serde_json::{Value, json};
use testbed::{DEFAULT_CONFIG, Finished, USERS, Values, eventually_eq};

use super::{FIRST_UID, MODE, pod, spec_in, with_context};
use crate::admission::{
    Guarded, assert_refused, assert_says, assert_warned, bare, kubectl, manifest, with_label,
};
use crate::volumes::{bind_source, local, volume};

const OWN: u32 = FIRST_UID;

struct Shop {
    guarded: Guarded,
    /// The start of a `pods` section that suits this API server.
    pods_section: String,
}

impl Shop {
    /// With `pods.strictGroups: false` on an API server that does not know `supplementalGroupsPolicy`.
    async fn open() -> Self {
        let guarded = Guarded::start(1).await;
        guarded.open_shop("isolate").await;
        let knows_strict = guarded.knows_strict_groups().await;
        let shop = Self { guarded, pods_section: format!("pods:\n  strictGroups: {knows_strict}\n") };
        if !knows_strict {
            assert_refused(&shop.try_pod(&pod("app", &json!({}))).await, &["set pods.strictGroups: false"]);
            shop.configure("").await;
        }
        shop
    }

    async fn configure(&self, more_of_the_pods_section: &str) {
        let config = format!("{DEFAULT_CONFIG}{}{more_of_the_pods_section}", self.pods_section);
        let applied = || self.guarded.replicas[0].log().matches("a new configuration is in force").count();
        let before = applied();
        self.guarded.cluster.set_config(&config).await;
        eventually_eq("the configuration to be in force", before + 1, async || applied()).await;
    }

    async fn try_pod(&self, pod: &Value) -> Finished {
        self.guarded.try_pod(pod).await
    }

    async fn admitted(&self, pod: &Value) -> Value {
        serde_json::from_str(&self.try_pod(pod).await.success()).unwrap()
    }
}

fn container(name: &str, image: &str, context: &Value) -> Value {
    json!({"name": name, "image": image, "securityContext": context})
}

/// The user and the group of each container, init containers first.
fn ids(pod: &Value) -> Vec<[u64; 2]> {
    let (spec, lists) = (&pod["spec"], ["initContainers", "containers"]);
    let ids = |container: &Value| {
        ["runAsUser", "runAsGroup"].map(|field| {
            container["securityContext"][field].as_u64().or(spec["securityContext"][field].as_u64()).unwrap()
        })
    };
    lists.iter().filter_map(|list| spec[list].as_array()).flatten().map(ids).collect()
}

fn annotation<'a>(pod: &'a Value, key: &str) -> &'a str {
    pod["metadata"]["annotations"][key].as_str().unwrap_or_default()
}

#[tokio::test]
async fn stock_ids_are_replaced_and_the_tenants_own_are_kept() {
    let (shop, own) = (Shop::open().await, u64::from(OWN));
    for stock in [1001, 26] {
        let both = json!({"runAsUser": stock, "runAsGroup": stock});
        let mut chart =
            pod("app", &json!({"securityContext": both, "containers": [container("app", "app", &both)]}));
        chart["spec"]["securityContext"]["fsGroup"] = stock.into();
        assert_warned(
            &shop.try_pod(&chart).await,
            &[&format!("container \"app\": runAsUser {stock} becomes {OWN}")],
        );
        let admitted = shop.admitted(&chart).await;
        assert_eq!(
            (ids(&admitted), &admitted["spec"]["securityContext"]["fsGroup"]),
            (vec![[own, own]], &json!(OWN))
        );
        let replaced = annotation(&admitted, "nsalloc.dev/replaced");
        assert_eq!(replaced.lines().count(), 5, "{replaced}");
        assert_says(replaced, &[&format!("pod: fsGroup {stock} becomes {OWN}")]);

        // As a restore sends it: with all that it got the first time.
        let mut copy = admitted.clone();
        copy["metadata"] = json!({"name": "copy", "annotations": admitted["metadata"]["annotations"]});
        assert_eq!(shop.admitted(&copy).await["spec"], admitted["spec"]);
    }
    shop.guarded.replicas[0].await_metric_above("nsalloc_pod_replacements_total{field=fsGroup}", 1.0).await;

    let sidecars =
        [OWN + 9998, OWN + 9999].map(|uid| container(&format!("s{uid}"), "app", &json!({"runAsUser": uid})));
    let admitted = shop.admitted(&pod("app", &json!({"containers": sidecars}))).await;
    assert_eq!(ids(&admitted), [[own + 9998, own], [own + 9999, own]]);
    let lines = ["user1000989998:x:1000989998:1000980000:", "user1000989999:x:1000989999:1000980000:"];
    assert_says(annotation(&admitted, "nsalloc.dev/passwd-file"), &lines);
    assert_eq!(admitted["spec"]["containers"][1]["volumeMounts"][0]["mountPath"], "/etc/passwd");

    let proxy = container("proxy", "mesh/proxy:v2", &json!({"runAsUser": 2102, "runAsGroup": 2102}));
    for (listed, expected) in [("shop", [2102, 2102]), ("bank", [own, own])] {
        shop.configure(&format!(
            "  exemptions: [{{image: mesh/proxy, uids: [2102], gids: [2102], namespaces: [{listed}]}}]"
        ))
        .await;
        assert_eq!(ids(&shop.admitted(&pod("app", &json!({"containers": [proxy]}))).await), [expected]);
    }
}

#[tokio::test]
async fn what_would_reach_another_tenant_is_refused_and_the_namespaces_labels_count() {
    let shop = Shop::open().await;
    let (cluster, plain) = (&shop.guarded.cluster, pod("app", &json!({})));
    let greedy = pod(
        "app",
        &json!({
            "securityContext": {"seLinuxOptions": {"user": "unconfined_u"}},
            "initContainers": [container("chown", "app", &json!({"runAsUser": 0, "capabilities": {"add": ["CAP_SYS_ADMIN"]}}))],
            "volumes": [{"name": "host", "hostPath": {"path": "/run"}}],
        }),
    );
    let faults = [
        "container \"chown\": runAsUser is 0",
        "the mode contain",
        "\"CAP_SYS_ADMIN\"",
        "seLinuxOptions.user is \"unconfined_u\"",
        "volume \"host\" is a hostPath",
    ];
    assert_refused(&shop.try_pod(&greedy).await, &faults);

    let stock = json!({"metadata": {"labels": {"a": "b"}}, "spec": with_context(&json!({"runAsUser": 1001, "supplementalGroups": [7]}))["spec"]});
    let workload = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app"},
        "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": stock},
    });
    let warnings = [
        "would refuse the pod under isolate: pod: supplementalGroups has 7",
        "pod: runAsUser 1001 becomes 1000980000",
    ];
    assert_warned(&shop.try_pod(&workload).await, &warnings);
    let mut set = workload.clone();
    set["kind"] = "StatefulSet".into();
    set["spec"]["template"]["spec"]["hostUsers"] = false.into();
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "rows"}, "spec": claim}]);
    let answer = shop.try_pod(&set).await;
    // An API server without user namespaces drops the field.
    assert_eq!(answer.stderr.contains("\"rows\" outlives the pod"), answer.stdout.contains("hostUsers"));

    let context =
        async |pod: &Value, field: &str| shop.admitted(pod).await["spec"]["securityContext"][field].take();
    assert_eq!(context(&plain, "fsGroupChangePolicy").await, "OnRootMismatch");
    cluster.patch("shop", json!({"labels": {"storage.openshift.io/fsgroup-change-policy": "Always"}})).await;
    let with_own = with_context(&json!({"fsGroup": OWN}));
    eventually_eq("OpenShift's policy", json!("Always"), async || {
        context(&with_own, "fsGroupChangePolicy").await
    })
    .await;
    assert_eq!(context(&plain, "fsGroupChangePolicy").await, "OnRootMismatch");

    cluster.patch("shop", json!({"labels": {"nsalloc.dev/fs-group": "off"}})).await;
    eventually_eq("the fsGroup", Value::Null, async || context(&with_own, "fsGroup").await).await;
    assert_eq!(context(&plain, "fsGroup").await, Value::Null);

    cluster.patch("shop", json!({"labels": {"pod-security.kubernetes.io/enforce": "restricted"}})).await;
    let is_restricted = async || shop.try_pod(&greedy).await.stderr.contains("violates PodSecurity");
    eventually_eq("Pod Security to apply", true, is_restricted).await;
    shop.admitted(&plain).await;
}

#[tokio::test]
async fn an_injected_container_is_isolated_or_else_refused_with_the_cause() {
    let (shop, own) = (Shop::open().await, u64::from(OWN));
    let orders = ["before-nsalloc", "then-after-nsalloc", "then-last-of-all"];
    let _injector = crate::other_webhooks::start_injector(&shop.guarded.cluster, &orders).await;
    let backed_up = |order| {
        let pod = with_context(&json!({"runAsUser": 1001}));
        [("inject", order), ("uid", "1000"), ("list", "initContainers")]
            .iter()
            .fold(pod, |pod, (key, value)| with_label(pod, key, value))
    };
    for order in &orders[..2] {
        let is_injected = async || shop.try_pod(&backed_up(order)).await.stdout.contains("mesh/proxy");
        eventually_eq("the injector", true, is_injected).await;
        let admitted = shop.admitted(&backed_up(order)).await;
        assert_eq!(ids(&admitted), [[own, own]; 2], "{order}");
        assert_eq!(admitted["spec"]["initContainers"][0]["volumeMounts"][0]["mountPath"], "/etc/passwd");
        assert_says(
            annotation(&admitted, "nsalloc.dev/replaced"),
            &["pod: runAsUser 1001", "container \"proxy\": runAsUser 1000"],
        );
    }

    let _late =
        crate::other_webhooks::start_late_injector(&shop.guarded.cluster, "then-before-the-last").await;
    let twice_injected = with_label(backed_up(orders[2]), "late", "true");
    eventually_eq("a refusal", Some(1), async || shop.try_pod(&twice_injected).await.code).await;
    let cause = ["container \"late\": runAsUser is 1000 and not 1000980000", "after nsalloc's last turn"];
    assert_refused(&shop.try_pod(&twice_injected).await, &cause);
}

#[tokio::test]
async fn an_ephemeral_container_is_isolated_too() {
    let shop = Shop::open().await;
    shop.guarded.kubectl("create -n shop -f -", &pod("app", &json!({}))).await.success();
    let debug = async |context: Value| {
        let mut pod: Value =
            serde_json::from_str(&shop.guarded.cluster.kubectl("get -n shop pod app -o json", "").await)
                .unwrap();
        pod["spec"]["ephemeralContainers"] = json!([container("debug", "app", &context)]);
        shop.guarded
            .kubectl("replace --raw /api/v1/namespaces/shop/pods/app/ephemeralcontainers -f -", &pod)
            .await
    };
    assert_refused(
        &debug(json!({"capabilities": {"add": ["SYS_PTRACE"]}})).await,
        &["container \"debug\"", "SYS_PTRACE", "--profile=restricted"],
    );
    let spec = spec_in(debug(json!({"runAsUser": 1_000_010_000})).await);
    let expected = json!({
        "runAsUser": OWN, "runAsGroup": OWN, "allowPrivilegeEscalation": false,
        "capabilities": {"add": ["NET_BIND_SERVICE"], "drop": ["ALL"]},
    });
    assert_eq!(spec["ephemeralContainers"][0]["securityContext"], expected);

    let kubectl_debug = async |flags: &str| {
        shop.guarded.kubectl(&format!("debug -n shop app --image=app{flags}"), &Value::Null).await
    };
    assert_refused(&kubectl_debug(" --profile=general").await, &["--profile=restricted"]);
    kubectl_debug(" --profile=restricted").await.success();
    kubectl_debug(" --profile=legacy").await.success();
}

#[tokio::test]
async fn it_can_be_the_default_mode_and_weakening_it_needs_assign() {
    let config = format!("{DEFAULT_CONFIG}pods: {{strictGroups: false}}");
    let guarded =
        Guarded::with(&config, &["pods.defaultMode=isolate"], &["--default-pod-mode=isolate"], 1).await;
    let (tenant, holder) =
        (guarded.editor(USERS[0], &[]).await, guarded.editor(USERS[1], &["nsalloc-assign"]).await);
    kubectl(&tenant, "create -f -", &bare("shop")).await.success();
    let context =
        spec_in(guarded.try_pod(&with_context(&json!({"runAsUser": 1001}))).await)["securityContext"].take();
    assert_eq!(format!("{}/10000", context["runAsGroup"]), Values::block(5).range);
    assert_eq!(
        (&context["runAsUser"], &context["supplementalGroupsPolicy"]),
        (&context["runAsGroup"], &Value::Null)
    );

    let weak = with_label(bare("weak"), MODE, "enforce");
    assert_refused(&kubectl(&tenant, "create -f -", &weak).await, &["from isolate to enforce", "assign"]);
    kubectl(&tenant, "label namespace shop nsalloc.dev/fs-group=off nsalloc.dev/pods=isolate", &Value::Null)
        .await
        .success();
    for change in ["nsalloc.dev/pods=enforce", "nsalloc.dev/fs-group=on", "nsalloc.dev/fs-group-"] {
        let line = format!("label --overwrite --dry-run=server namespace shop {change}");
        assert_refused(&kubectl(&tenant, &line, &Value::Null).await, &["needs the verb assign"]);
        kubectl(&holder, &line, &Value::Null).await.success();
    }
    assert_eq!(guarded.cluster.events("default").await, []);
}

#[tokio::test]
async fn a_named_group_needs_assign_and_is_no_other_namespaces() {
    let shop = Shop::open().await;
    let (guarded, none) = (&shop.guarded, &Value::Null);
    let person = |name: &str, uid: u32, groups: &str| {
        let values = Values { range: format!("{uid}/1"), groups: groups.into(), level: String::new() };
        with_label(manifest(name, &values), MODE, "isolate")
    };
    guarded.kubectl("create -f -", &person("ann", 20417, "500/1,7000/1")).await.success();
    let run = async || {
        guarded.kubectl("create -n ann --dry-run=server -o json -f -", &pod("app", &json!({}))).await
    };
    assert_refused(&run().await, &["name one in nsalloc.dev/group"]);

    let tenant = guarded.editor(USERS[0], &[]).await;
    let name = |group: &str| format!("annotate --overwrite namespace ann nsalloc.dev/group{group}");
    assert_refused(&kubectl(&tenant, &name("=7000"), none).await, &["needs the verb assign"]);
    assert_refused(&guarded.kubectl(&name("=7001"), none).await, &["must be one of the namespace's groups"]);
    guarded.kubectl(&name("=7000"), none).await.success();
    assert_eq!(ids(&serde_json::from_str(&run().await.success()).unwrap()), [[20417, 7000]]);
    for change in ["=500", "-"] {
        assert_refused(&kubectl(&tenant, &name(change), none).await, &["needs the verb assign"]);
    }
    let mut born_with_one = bare("eve");
    born_with_one["metadata"]["annotations"] = json!({"nsalloc.dev/group": "7000"});
    assert_refused(&kubectl(&tenant, "create -f -", &born_with_one).await, &["needs the verb assign"]);

    let is_overlap = async || {
        let answer = guarded.kubectl("create --dry-run=server -f -", &person("bob", 20418, "7000/1")).await;
        answer.stderr.contains("group range 7000/1 overlaps \"ann\"")
    };
    eventually_eq("an overlap", true, is_overlap).await;
    guarded.kubectl("create -f -", &person("bob", 20418, "500/1,7001/1")).await.success();
    guarded.cluster.kubeconfig().nsalloc(&["reassign", "ann", "--yes"]).await.success();
    assert_eq!(guarded.cluster.get("ann").await.metadata.annotations.unwrap()["nsalloc.dev/group"], "7000");
}

#[tokio::test]
async fn a_pod_gets_no_fs_group_where_the_kubelet_would_apply_it_to_shared_files() {
    let shop = Shop::open().await;
    let cluster = &shop.guarded.cluster;
    let using = |claim: &str| {
        let volumes = json!([{"name": "files", "persistentVolumeClaim": {"claimName": claim}}]);
        pod("app", &json!({"securityContext": {"fsGroup": OWN}, "volumes": volumes}))
    };
    let expect = async |claim: &str, reason: &str| {
        let expected = (json!(reason.is_empty().then_some(OWN)), reason.to_owned());
        eventually_eq("the fsGroup and the reason", expected, async || {
            let pod: Value =
                serde_json::from_str(&shop.try_pod(&using(claim)).await.stdout).unwrap_or_default();
            (
                pod["spec"]["securityContext"]["fsGroup"].clone(),
                annotation(&pod, "nsalloc.dev/no-fs-group").into(),
            )
        })
        .await;
    };
    let of_driver = |folder: &str| {
        let attributes = json!({"server": "filer", "share": "/x", "subDir": folder});
        json!({"csi": {"driver": "nfs.csi.k8s.io", "volumeHandle": folder, "volumeAttributes": attributes}})
    };
    bind_source(cluster, "own", "shop", of_driver("share/shop")).await;
    bind_source(cluster, "theirs", "blog", json!({"nfs": {"server": "filer", "path": "/x/share/"}})).await;
    bind_source(cluster, "disk", "blog", local("/mnt/disk")).await;
    expect("later", "").await;

    shop.guarded.kubectl("create -f -", &volume("free", local("/mnt/disk"))).await.success();
    expect("later", "volume \"files\" is not bound yet, and could get another tenant's files").await;
    // By now nsalloc has seen the earlier volumes too.
    expect("data", "").await;
    let driver = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": "nfs.csi.k8s.io"},
        "spec": {"fsGroupPolicy": "File"},
    });
    shop.guarded.kubectl("create -f -", &driver).await.success();
    expect("data", "volume \"files\" has files that are not this tenant's alone").await;
    assert_warned(&shop.try_pod(&using("data")).await, &["it gets no fsGroup"]);

    cluster.kubectl(r#"patch pv theirs --type=merge -p {"metadata":{"finalizers":null}}"#, "").await;
    cluster.kubectl("delete pv theirs", "").await;
    expect("data", "").await;
}
