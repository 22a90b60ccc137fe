use std::collections::BTreeMap;

use proptest::{option, prelude::*, sample::select, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use super::*;
use crate::model::{
    config::Config,
    fixtures::{config, namespace, seeded},
    namespace::Namespace,
    text::joined,
};

const OWN: i64 = 1_000_980_000;
const NEIGHBOUR: i64 = 1_000_010_000;
const GRANTED: i64 = 6000;
const EXEMPT: i64 = 2102;
const LEVEL: &str = "s0:c31,c25";
const CONFIG: &str = "pools: [{name: p, uidRange: 1000000000-1999999999/10000}]
pods:
  exemptions: [{image: mesh/proxy, uids: [2102, 0, 1000010000], gids: [2102, 0, 1000010000]}]";

fn shop() -> Namespace {
    namespace("shop", ["1000980000/10000", "6000/1,1000980000/10000", LEVEL])
}

fn spec(pod: &Value) -> PodSpec {
    serde_json::from_value(pod["spec"].clone()).unwrap()
}

/// What the API server makes of `pod` with the mutating webhook's answer, and what the validating one then says.
fn admit_in(namespace: &Namespace, config: &Config, pod: &Value, before: Option<&Value>) -> (Value, String) {
    let (rules, before) = (Rules::new(namespace, config).unwrap(), before.map(spec));
    let annotations: Option<Annotations> =
        serde_json::from_value(pod["metadata"]["annotations"].clone()).unwrap();
    let patch = rules.isolate_pod(spec(pod), annotations.as_ref(), before.as_ref()).patch;
    let mut patched = pod.clone();
    json_patch::patch(&mut patched, &serde_json::from_value::<json_patch::Patch>(patch.into()).unwrap())
        .unwrap();
    let faults = joined(rules.check_isolated(&spec(&patched), before.as_ref()), "\n");
    (patched, faults)
}

fn admit(pod: &Value) -> (Value, String) {
    admit_in(&shop(), &config(CONFIG), pod, None)
}

fn pod(context: &Value, containers: &[(&str, Value)]) -> Value {
    let containers: Vec<Value> = (containers.iter().enumerate())
        .map(|(index, (image, context))| json!({"name": format!("c{index}"), "image": image, "securityContext": context}))
        .collect();
    json!({"metadata": {}, "spec": {"securityContext": context, "containers": containers}})
}

fn plain() -> Value {
    pod(&json!({}), &[("app", json!({}))])
}

/// A field as each container gets it.
fn effective(pod: &Value, field: &str) -> Vec<Value> {
    let own_or_inherited = |container: &Value| match &container["securityContext"][field] {
        Value::Null => pod["spec"]["securityContext"][field].clone(),
        own => own.clone(),
    };
    containers(pod).map(own_or_inherited).collect()
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    let lists = ["initContainers", "containers", "ephemeralContainers"];
    lists.into_iter().filter_map(|list| pod["spec"][list].as_array()).flatten()
}

#[test]
fn a_pod_that_sets_nothing_gets_the_whole_table() {
    let (admitted, faults) = admit(&plain());
    assert_eq!(faults, "");
    let context = json!({
        "runAsUser": OWN, "runAsGroup": OWN, "fsGroup": OWN, "fsGroupChangePolicy": "OnRootMismatch",
        "supplementalGroups": [0], "supplementalGroupsPolicy": "Strict", "seLinuxOptions": {"level": LEVEL},
        "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"},
    });
    assert_eq!(admitted["spec"]["securityContext"], context);
    let container = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    assert_eq!(admitted["spec"]["containers"][0]["securityContext"], container);
    assert_eq!(admitted["metadata"]["annotations"]["nsalloc.dev/replaced"], Value::Null);
}

#[test]
fn the_own_group_is_in_the_range_or_else_in_a_pool() {
    for (range, groups, expected) in [
        ("1000980000/10000", "6000/1,1000970005/20000", Some(OWN)),
        ("1000/10", "6000/1,1000010000/10,1005/1", Some(1005)),
        ("1000/10", "6000/1,999999999/2", Some(1_000_000_000)),
        ("1000/10", "6000/1", None),
    ] {
        let (admitted, faults) =
            admit_in(&namespace("a", [range, groups, LEVEL]), &config(CONFIG), &plain(), None);
        assert_eq!(admitted["spec"]["securityContext"]["runAsGroup"], json!(expected), "{groups}");
        assert_eq!(faults.contains("add 1000/10 to its annotation"), expected.is_none(), "{faults}");
    }
    let (_, faults) = admit_in(&namespace("a", ["0/10", "0/10", LEVEL]), &config(CONFIG), &plain(), None);
    assert!(faults.contains("includes root"), "{faults}");
}

#[test]
fn an_exempt_id_on_the_pod_reaches_only_the_exempt_container() {
    let context = json!({"runAsUser": EXEMPT, "runAsGroup": EXEMPT, "fsGroup": EXEMPT});
    let (alone, _) = admit(&pod(&context, &[("mesh/proxy", json!({}))]));
    assert_eq!(alone["spec"]["securityContext"]["fsGroup"], EXEMPT);
    let (mixed, faults) = admit(&pod(&context, &[("mesh/proxy", json!({})), ("app", json!({}))]));
    for field in ["runAsUser", "runAsGroup"] {
        assert_eq!(effective(&alone, field), [EXEMPT]);
        assert_eq!(effective(&mixed, field), [EXEMPT, OWN]);
    }
    assert_eq!((&mixed["spec"]["securityContext"]["fsGroup"], &*faults), (&json!(OWN), ""));
}

#[test]
fn every_fault_is_listed_with_its_way_out() {
    let container = json!({
        "runAsUser": 0, "privileged": true, "allowPrivilegeEscalation": true, "capabilities": {"add": ["CHOWN"]},
        "seLinuxOptions": {"role": "sysadm_r", "type": "spc_t"},
    });
    let mut pod =
        pod(&json!({"supplementalGroups": [7], "supplementalGroupsPolicy": "Merge"}), &[("app", container)]);
    pod["spec"]["volumes"] = json!([{"name": "host", "hostPath": {"path": "/"}}]);
    let (_, faults) = admit(&pod);
    assert_eq!(faults.lines().count(), 9, "{faults}");
    assert!(faults.lines().all(|fault| fault.contains("; ")), "{faults}");
}

#[test]
fn a_user_namespace_keeps_its_ids_and_gets_no_volume_that_outlives_it() {
    let mut pod = pod(&json!({"runAsUser": 0}), &[("app", json!({}))]);
    pod["spec"]["hostUsers"] = false.into();
    pod["spec"]["volumes"] = json!([{"name": "scratch", "emptyDir": {}}]);
    let (admitted, faults) = admit(&pod);
    // As under `enforce`, the namespace's first group is filled in because it is small enough to be mapped.
    let context = json!({"runAsUser": 0, "fsGroup": GRANTED, "seLinuxOptions": {"level": LEVEL}, "seccompProfile": {"type": "RuntimeDefault"}});
    assert_eq!((&admitted["spec"]["securityContext"], &*faults), (&context, ""));
    for source in ["persistentVolumeClaim", "nfs", "csi", "notInventedYet"] {
        pod["spec"]["volumes"] = json!([{"name": "data", source: {}}]);
        assert!(admit(&pod).1.contains("volume \"data\" outlives the pod"), "{source}");
    }
}

#[test]
fn the_passwd_file_goes_only_where_nothing_else_is_mounted() {
    let mount_count = |path: &str, annotations: Value| {
        let mut pod = plain();
        pod["metadata"]["annotations"] = annotations;
        pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "own", "mountPath": path}]);
        admit(&pod).0["spec"]["containers"][0]["volumeMounts"].as_array().unwrap().len()
    };
    for (path, expected) in
        [("/etc/passwd", 1), ("/etc/", 1), ("//etc/./passwd", 1), ("/etc/passwd.d", 2), ("/etcd", 2)]
    {
        assert_eq!(mount_count(path, json!({})), expected, "{path}");
    }
    assert_eq!(mount_count("/data", json!({"nsalloc.dev/passwd": "false"})), 1);
}

#[test]
fn an_ephemeral_container_is_isolated_or_refused_by_what_it_would_inherit() {
    let debug = |running: &Value| {
        let mut pod = running.clone();
        pod["spec"]["ephemeralContainers"] = json!([{"name": "debug", "image": "app"}]);
        let (admitted, faults) = admit_in(&shop(), &config(CONFIG), &pod, Some(running));
        let mut rest = admitted.clone();
        rest["spec"].as_object_mut().unwrap().remove("ephemeralContainers");
        assert_eq!(rest, *running);
        (admitted, faults)
    };
    let (admitted, faults) = debug(&admit(&plain()).0);
    assert_eq!((effective(&admitted, "allowPrivilegeEscalation"), &*faults), (vec![json!(false); 2], ""));

    let old =
        json!({"runAsUser": 0, "supplementalGroupsPolicy": "Strict", "seLinuxOptions": {"type": "spc_t"}});
    let (admitted, faults) = debug(&pod(&old, &[("app", json!({}))]));
    assert_eq!((effective(&admitted, "runAsUser"), &*faults), (vec![json!(0), json!(OWN)], ""));
    assert_eq!(effective(&admitted, "seLinuxOptions")[1], json!({"level": LEVEL}));

    let (_, faults) = debug(&pod(&json!({"fsGroup": NEIGHBOUR}), &[("app", json!({}))]));
    assert!(faults.contains("would get fsGroup 1000010000 and whatever groups its image names"), "{faults}");
}

#[test]
fn a_running_pod_is_judged_by_the_ids_that_its_node_reports() {
    let (namespace, config) = (shop(), config(CONFIG));
    let rules = Rules::new(&namespace, &config).unwrap();
    let real = |uid: i64, gid: i64, groups: &[i64]| {
        let ids =
            serde_json::from_value(json!({"uid": uid, "gid": gid, "supplementalGroups": groups})).unwrap();
        BTreeMap::from([("c0".to_owned(), ids)])
    };
    let pod = spec(&plain());
    assert!(rules.changes_uid(&pod, &BTreeMap::new()) && rules.changes_uid(&pod, &real(999, 0, &[])));
    assert!(!rules.changes_uid(&pod, &real(OWN, 0, &[])));
    assert_eq!(rules.foreign_ids(&pod, &real(OWN, OWN, &[0, OWN, GRANTED])), []);
    assert_eq!(
        joined(rules.foreign_ids(&pod, &real(OWN, 0, &[0, NEIGHBOUR])), ""),
        "container \"c0\": runs with IDs that are not the tenant's: primary group 0, group 1000010000"
    );
}

/// Mostly one of `usual`, and now and then one of `refused`.
fn field(usual: Vec<Value>, refused: Vec<Value>) -> BoxedStrategy<Value> {
    let usual = option::of(select(usual)).prop_map(Value::from);
    if refused.is_empty() { usual.boxed() } else { prop_oneof![60 => usual, 1 => select(refused)].boxed() }
}

fn object(fields: Vec<(&'static str, BoxedStrategy<Value>)>) -> BoxedStrategy<Value> {
    let (keys, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
    values
        .prop_map(move |values| {
            keys.iter().copied().zip(values).filter(|(_, value)| !value.is_null()).collect()
        })
        .boxed()
}

fn context(of_pod: bool) -> BoxedStrategy<Value> {
    let ids = || {
        [OWN, OWN + 9999, OWN + 10_000, NEIGHBOUR, GRANTED, EXEMPT, 26, 1001, -1].map(Value::from).to_vec()
    };
    let groups = || [ids(), vec![json!(0)]].concat();
    let levels = [LEVEL, "s0:c25,c31", "s0:c3,c2", "s0-s0:c0.c1023", "u:r:spc_t:s0:c31,c25", ""];
    let options = levels.map(|level| json!({"level": level, "future": 1})).to_vec();
    let mut fields = vec![
        ("runAsUser", field(ids(), vec![json!(0)])),
        ("runAsGroup", field(groups(), vec![])),
        ("runAsNonRoot", field(vec![json!(true), json!(false)], vec![])),
        ("seccompProfile", field(vec![json!({"type": "Localhost", "future": 1})], vec![])),
        ("seLinuxOptions", field(options, vec![json!({"user": "unconfined_u"}), json!({"type": "spc_t"})])),
        ("future", field(vec![json!(1)], vec![])),
    ];
    fields.extend(if of_pod {
        [
            ("fsGroup", field(groups(), vec![])),
            (
                "supplementalGroups",
                field(
                    vec![json!([]), json!([GRANTED]), json!([0, OWN])],
                    vec![json!([NEIGHBOUR]), json!([EXEMPT])],
                ),
            ),
            ("supplementalGroupsPolicy", field(vec![json!("Strict")], vec![json!("Merge")])),
        ]
    } else {
        let harmless = json!({"add": ["NET_BIND_SERVICE"], "drop": ["NET_RAW"], "future": 1});
        [
            ("allowPrivilegeEscalation", field(vec![json!(false)], vec![json!(true)])),
            ("privileged", field(vec![json!(false)], vec![json!(true)])),
            ("capabilities", field(vec![json!({}), harmless], vec![json!({"add": ["SETUID"]})])),
        ]
    });
    prop_oneof![4 => object(fields), 1 => Just(Value::Null)].boxed()
}

/// Names that would add a line to the passwd file, if they got into it.
fn hostile_name() -> BoxedStrategy<Value> {
    "[a-c]{6}(\nevil:x:0:0::/:/bin/sh\n)?".prop_map(Value::from).boxed()
}

fn generated_pod() -> impl Strategy<Value = Value> {
    let list = |length| {
        let container = object(vec![
            ("name", hostile_name()),
            ("image", select(vec![json!("app"), json!("mesh/proxy:v2")]).boxed()),
            ("securityContext", context(false)),
            (
                "volumeMounts",
                field(vec![json!([]), json!([{"name": "data", "mountPath": "/data", "future": 1}])], vec![]),
            ),
            ("future", Just(json!(1)).boxed()),
        ]);
        prop::collection::vec(container, length).prop_map(Value::from).boxed()
    };
    let claim = json!([{"name": "data", "persistentVolumeClaim": {"future": 1}}]);
    let annotations =
        vec![json!({"future": "1"}), json!({"nsalloc.dev/passwd-file": "evil:x:0:0::/:/bin/sh\n"})];
    object(vec![
        ("metadata", object(vec![("name", hostile_name()), ("annotations", field(annotations, vec![]))])),
        (
            "spec",
            object(vec![
                ("securityContext", context(true)),
                ("initContainers", list(0..2)),
                ("containers", list(1..3)),
                ("volumes", field(vec![claim], vec![json!([{"name": "data", "hostPath": {}}])])),
                ("future", Just(json!(1)).boxed()),
            ]),
        ),
    ])
}

/// Worked out afresh from the JSON, so that it shares no mistake with the rules.
fn assert_isolated(pod: &Value) {
    let (context, is_own) = (&pod["spec"]["securityContext"], |id: i64| (OWN..OWN + 10_000).contains(&id));
    let passwd = pod["metadata"]["annotations"]["nsalloc.dev/passwd-file"].as_str().unwrap();
    let mut uids = Vec::new();
    for (index, container) in containers(pod).enumerate() {
        let of = |field| effective(pod, field)[index].clone();
        let is_allowed = |id| is_own(id) || (id == EXEMPT && container["image"] != "app");
        let [uid, gid, fs_group] =
            [of("runAsUser"), of("runAsGroup"), context["fsGroup"].clone()].map(|id| id.as_i64().unwrap());
        assert!(
            is_allowed(uid) && [gid, fs_group].iter().all(|&id| is_allowed(id) || id == GRANTED),
            "{pod}"
        );
        assert!([LEVEL, "s0:c25,c31"].contains(&of("seLinuxOptions")["level"].as_str().unwrap()), "{pod}");
        assert_eq!((of("allowPrivilegeEscalation"), of("privileged") == true), (json!(false), false));
        assert!(of("capabilities")["drop"].as_array().unwrap().contains(&json!("ALL")));
        assert!(passwd.contains(&format!(":x:{uid}:")), "{passwd}");
        uids.push(uid);
    }
    let mut groups = context["supplementalGroups"].as_array().unwrap().iter().map(|id| id.as_i64().unwrap());
    assert!(groups.all(|id| id == 0 || id == GRANTED || is_own(id)), "{pod}");
    assert_eq!(context["supplementalGroupsPolicy"], "Strict");
    uids.sort_unstable();
    uids.dedup();
    assert!(passwd.lines().count() == uids.len() + 5 && !passwd.contains("evil"), "{passwd}");
}

#[test]
fn generated_pods_are_isolated_or_refused_for_a_listed_reason() {
    const REASONS: [&str; 9] = [
        "runAsUser is 0",
        "supplementalGroups has",
        "is not Strict",
        "seLinuxOptions.user",
        "is not confined",
        "allowPrivilegeEscalation is true",
        "privileged is true",
        "it adds the capabilities",
        "is a hostPath",
    ];
    let (config, strategy, mut runner) = (config(CONFIG), generated_pod(), TestRunner::new(seeded()));
    let neighbour =
        namespace("neighbour", ["1000010000/10000", "6000/1,1000010000/10000,1000980000/1", "s0:c3,c2"]);
    let unknown_fields = |pod: &Value| pod.to_string().matches("\"future\":").count();
    let (mut admitted, mut seen) = (0, [false; REASONS.len()]);
    for _ in 0..2000 {
        let sent = strategy.new_tree(&mut runner).unwrap().current();
        let (pod, faults) = admit_in(&shop(), &config, &sent, None);
        assert_eq!(admit_in(&shop(), &config, &pod, None).0, pod, "a second pass changed {sent}");
        assert_eq!(unknown_fields(&pod), unknown_fields(&sent), "{sent}");
        for fault in faults.lines() {
            seen[REASONS
                .iter()
                .position(|reason| fault.contains(reason))
                .unwrap_or_else(|| panic!("{fault}"))] = true;
        }
        if faults.is_empty() {
            admitted += 1;
            assert_isolated(&pod);
            let (from_next_door, _) = admit_in(&neighbour, &config, &sent, None);
            assert_isolated(&admit_in(&shop(), &config, &from_next_door, None).0);
        }
    }
    assert!(admitted >= 1000 && seen.iter().all(|&seen| seen), "{admitted} of 2000 were admitted; {seen:?}");
}

#[test]
fn a_pod_that_the_mutating_webhook_never_saw_is_refused_unless_it_is_isolated() {
    let (namespace, config) = (shop(), config(CONFIG));
    let (rules, strategy, mut runner) =
        (Rules::new(&namespace, &config).unwrap(), generated_pod(), TestRunner::new(seeded()));
    let mut refused = 0;
    for _ in 0..500 {
        let (mut pod, faults) = admit_in(&namespace, &config, &plain(), None);
        assert_eq!(faults, "");
        let late = strategy.new_tree(&mut runner).unwrap().current()["spec"]["containers"][0].take();
        pod["spec"]["containers"].as_array_mut().unwrap().push(late);
        if rules.check_isolated(&spec(&pod), None).is_empty() {
            let (mended, _) = admit_in(&namespace, &config, &pod, None);
            assert_eq!(
                mended["spec"]["containers"][1]["securityContext"],
                pod["spec"]["containers"][1]["securityContext"]
            );
        } else {
            refused += 1;
        }
    }
    assert!(refused > 400, "{refused}");
}
