//! The rules of `warn`, `fill` and `enforce`.

use proptest::prelude::*;

use super::*;
use crate::model::fixtures::seeded;

const VALUES: [&str; 3] = ["1000980000/10000", "1000980000/10000", "s0:c31,c25"];
const POOLS: &str = "pools: [{name: p, uidRange: 1000000000-1999999999/10000}, \
                     {name: low, uidRange: 5000-5999/100, mcsOffset: 500000}]\n";

fn violations_under(settings: &str, spec: &Value) -> String {
    let config = config(&format!("{POOLS}{settings}"));
    admit_under(PodMode::Enforce, &namespace("a", VALUES), &config, &json!({"spec": spec}), None).1
}

fn with_container(context: &Value) -> Value {
    json!({"containers": [{"name": "app", "image": "app", "securityContext": context}]})
}

#[test]
fn each_fault_names_its_container_and_value() {
    let pod = |context: Value| json!({"securityContext": context, "initContainers": [{"name": "a"}], "containers": [{"name": "b"}]});
    for (pod, expected) in [
        (pod(json!({"runAsUser": 0})), r#"containers "a", "b": runAsUser 0 is outside"#),
        (pod(json!({"fsGroup": 6000})), "pod: fsGroup 6000 is not among"),
        (pod(json!({"supplementalGroups": [6000, 5000]})), "pod: supplementalGroups has 5000"),
        (with_container(&json!({"runAsUser": 1_000_990_000})), r#"container "app": runAsUser 1000990000"#),
        (
            with_container(&json!({"runAsGroup": 1_000_010_000})),
            r#"container "app": runAsGroup has 1000010000"#,
        ),
        (
            with_container(&json!({"seLinuxOptions": {"level": "s0:c0.c1023"}})),
            r#"container "app": the level "s0:c0.c1023""#,
        ),
        (
            with_container(&json!({"seLinuxOptions": {"type": "spc_t"}})),
            r#"container "app": the SELinux type "spc_t""#,
        ),
        (json!({"hostUsers": false, "securityContext": {"fsGroup": 5000}}), "pod: fsGroup 5000"),
    ] {
        let violations = violations_under("", &pod);
        assert!(violations.starts_with(expected) && !violations.contains('\n'), "{pod}: {violations}");
    }
}

#[test]
fn harmless_settings_pass() {
    for pod in [
        with_container(&json!({"runAsUser": 1_000_989_999, "runAsGroup": 0})),
        with_container(&json!({"seLinuxOptions": {}})),
        with_container(&json!({"seLinuxOptions": {"level": "s0:c25,c31", "type": "container_init_t"}})),
        json!({"os": {"name": "windows"}, "containers": [{"name": "app"}]}),
    ] {
        assert_eq!(violations_under("", &pod), "", "{pod}");
    }
}

#[test]
fn an_exemption_covers_its_own_image_and_uid_alone() {
    let settings = "pods: {exemptions: [{image: mesh/proxy, uids: [2102]}, {image: tool, uids: [2102]}]}";
    for (image, uid, is_exempt) in [
        ("mesh/proxy", 2102, true),
        ("mesh/proxy:v2", 2102, true),
        ("mesh/proxy@sha256:00", 2102, true),
        ("mesh/proxy:v2", 0, false),
        ("mesh/proxy-mine", 2102, false),
        ("mesh/proxy/mine", 2102, false),
        ("mine/mesh/proxy", 2102, false),
        ("tool:5000/mine", 2102, false),
    ] {
        let pod =
            json!({"containers": [{"name": "p", "image": image, "securityContext": {"runAsUser": uid}}]});
        assert_eq!(violations_under(settings, &pod).is_empty(), is_exempt, "{image} as {uid}");
    }
}

#[test]
fn with_filling_switched_off_only_the_uid_must_be_set() {
    let settings = "pods: {fill: {runAsUser: false, fsGroup: false, level: false}}";
    let violations = violations_under(settings, &with_container(&json!({})));
    assert_eq!(
        violations,
        r#"container "app": runAsUser is unset; choose one from the namespace's range 1000980000/10000"#
    );
}

#[test]
fn a_namespace_without_usable_values_has_no_rules() {
    for values in [["", "", ""], [VALUES[0], VALUES[1], ""], [VALUES[0], "oops", VALUES[2]]] {
        assert!(Tenant::new(&namespace("a", values), &config(POOLS)).is_err(), "{values:?}");
    }
}

/// The ways in which people set nothing.
fn unset() -> impl Strategy<Value = Value> {
    prop::sample::select(vec![
        Value::Null,
        json!({}),
        json!({"runAsNonRoot": true}),
        json!({"seLinuxOptions": {}}),
        json!({"seLinuxOptions": {"level": ""}}),
    ])
}

fn containers(prefix: &'static str) -> impl Strategy<Value = Vec<Value>> {
    prop::collection::vec(unset(), 0..3).prop_map(move |contexts| {
        let named = contexts.into_iter().enumerate();
        named
            .map(|(index, context)| json!({"name": format!("{prefix}{index}"), "securityContext": context}))
            .collect()
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_pod_with_nothing_set_passes_once_filled_and_filling_again_changes_nothing(
        context in unset(), init in containers("i"), main in containers("c"), debug in containers("e"),
        host_users: Option<bool>, is_running: bool, offset in 0..100_010_u32,
    ) {
        let config = config(POOLS);
        let holder = Namespace { written: config.geometry.block(offset).unwrap().written, ..Namespace::default() };
        let mut pod = json!({"spec": {"securityContext": context, "initContainers": init, "containers": main, "hostUsers": host_users}});
        let before = is_running.then(|| pod.clone());
        pod["spec"]["ephemeralContainers"] = debug.into();

        let judge = |pod: &Value| judge_in(&holder, &config, PodMode::Enforce, pod, before.as_ref(), Stage::Draft);
        let (patched, violations) = admit_under(PodMode::Enforce, &holder, &config, &pod, before.as_ref());
        prop_assert_eq!(spec(&patched), judge(&pod).pod.spec);
        prop_assert_eq!(violations, "");
        prop_assert_eq!(judge(&patched).patch().0, []);
    }
}
