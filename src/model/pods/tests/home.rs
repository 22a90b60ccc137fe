//! The home that `isolate` gives each container.

use super::*;

/// Each mount is a volume's name and a path. The names say what the volumes are.
fn mounting(mounts: &[(&str, &str)]) -> Value {
    let mut pod = plain();
    pod["spec"]["volumes"] = json!([
        {"name": "claim", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "read-only", "persistentVolumeClaim": {"claimName": "data", "readOnly": true}},
        {"name": "ephemeral", "ephemeral": {}},
        {"name": "empty", "emptyDir": {}},
        {"name": "secret", "secret": {}},
    ]);
    pod["spec"]["containers"][0]["volumeMounts"] =
        mounts.iter().map(|(name, path)| json!({"name": name, "mountPath": path})).collect();
    pod
}

fn homes(pod: &Value) -> Vec<&str> {
    containers(pod).map(|container| passwd_of(pod, container).unwrap().split(':').nth(5).unwrap()).collect()
}

fn mounted_at<'a>(pod: &'a Value, path: &str) -> &'a Value {
    let mounts = pod["spec"]["containers"][0]["volumeMounts"].as_array().unwrap();
    mounts.iter().find(|mount| mount["mountPath"] == path).unwrap_or(&Value::Null)
}

#[test]
fn the_mounts_tell_the_home() {
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[], "/tmp"),
        (&[("empty", "/data"), ("secret", "/etc/key"), ("read-only", "/models")], "/tmp"),
        (&[("claim", "/tmp/"), ("empty", "/home/node")], "/tmp"),
        (&[("ephemeral", "/tmp")], "/tmp"),
        (&[("ephemeral", "/tmp"), ("claim", "/root")], "/root"),
        (&[("claim", "/home//node/")], "/home/node"),
        (&[("empty", "/root"), ("claim", "/home/node")], "/home/node"),
        (&[("claim", "/home/node/.flows")], "/home/nsalloc"),
        (&[("secret", "/root/.ssh")], "/home/nsalloc"),
        (&[("claim", "/var/lib/app"), ("empty", "/tmp")], "/"),
        (&[("ephemeral", "/var/lib/app")], "/"),
        (&[("claim", "/home")], "/"),
        (&[("claim", "/home/../data")], "/"),
        (&[("claim", "/home/a:b\nroot")], "/"),
    ];
    for (mounts, home) in cases {
        let (admitted, violations) = admit(&mounting(mounts));
        assert_eq!((homes(&admitted), &*violations), (vec![*home], ""), "{mounts:?}");
        assert_eq!(warnings_in(&shop(), &admitted).contains("set HOME"), *home == "/", "{mounts:?}");
        assert_eq!(admit(&admitted).0, admitted, "{mounts:?}");
        assert_eq!(admitted["spec"]["containers"][0]["env"], Value::Null);
    }
}

#[test]
fn a_plain_home_in_the_environment_comes_first() {
    for (variables, home) in [
        (json!([{"name": "HOME", "value": "/work"}]), "/work"),
        (json!([{"name": "HOME", "value": "/old"}, {"name": "HOME", "value": "/my work"}]), "/my work"),
        (json!([{"name": "HOME", "value": "/old"}, {"name": "HOME", "valueFrom": {}}]), "/root"),
        (json!([{"name": "HOME", "value": "work"}]), "/root"),
        (json!([{"name": "HOME", "value": "/$(DATA)"}]), "/root"),
        (json!([{"name": "HOME", "value": "/:/bin/sh\nevil"}]), "/root"),
    ] {
        let mut pod = mounting(&[("claim", "/root")]);
        pod["spec"]["containers"][0]["env"] = variables;
        assert_eq!(homes(&admit(&pod).0), [home]);
    }
}

#[test]
fn what_is_beneath_a_home_is_mounted_again_beneath_the_one_that_is_given() {
    let mut pod = mounting(&[("claim", "/home/node/.flows"), ("secret", "/root/.ssh/key")]);
    pod["spec"]["containers"][0]["volumeMounts"][0]["subPathExpr"] = "$(POD)".into();
    pod["spec"]["containers"][0]["volumeMounts"][1]["readOnly"] = true.into();
    let (admitted, _) = admit(&pod);
    for (sent, again) in
        [("/home/node/.flows", "/home/nsalloc/.flows"), ("/root/.ssh/key", "/home/nsalloc/.ssh/key")]
    {
        let mut expected = mounted_at(&pod, sent).clone();
        assert_eq!(*mounted_at(&admitted, sent), expected);
        expected["mountPath"] = again.into();
        assert_eq!(*mounted_at(&admitted, again), expected);
    }
    let (admitted, _) = admit(&mounting(&[("claim", "/home/node"), ("secret", "/root/.ssh")]));
    assert_eq!(mounted_at(&admitted, "/home/node/.ssh")["name"], "secret");
}

#[test]
fn an_empty_dir_is_never_copied_over_a_claim() {
    let (admitted, _) = admit(&mounting(&[("empty", "/root/.data"), ("claim", "/home/node/.data")]));
    assert_eq!(mounted_at(&admitted, "/home/nsalloc/.data")["name"], "claim");
    let (admitted, _) = admit(&mounting(&[("claim", "/home/app"), ("empty", "/root/data")]));
    assert_eq!(*mounted_at(&admitted, "/home/app/data"), Value::Null);
}

#[test]
fn a_home_that_has_none_of_the_claims_comes_with_a_warning() {
    for sign in [("secret", "/root/.ssh"), ("empty", "/home/cache")] {
        assert!(
            warnings_in(&shop(), &mounting(&[sign, ("claim", "/var/lib/app")])).contains("set HOME"),
            "{sign:?}"
        );
    }
}

#[test]
fn containers_of_one_uid_have_their_own_homes_also_when_one_is_added_later() {
    let (mut pod, _) = admit(&mounting(&[("claim", "/root")]));
    pod["spec"]["initContainers"] = json!([
        {"name": "fetch", "volumeMounts": [{"name": "claim", "mountPath": "/data"}]},
        {"name": "wait"},
    ]);
    assert_eq!(homes(&admit(&pod).0), ["/", "/tmp", "/root"]);
}
