//! Promise 13: a standing comes from pods, nodes, volumes and webhooks, and never from a label alone.

use super::{Standing::*, *};
use crate::model::{cluster::Unread, text::joined};

/// The standing of `shop`. Then whom it is exposed to, its pods' violations, and its findings.
fn of_shop_in(objects: &Objects, cluster: &Snapshot) -> (Standing, String) {
    let (shop, violations) = standings(objects, cluster).remove("shop").unwrap();
    let names = shop.exposed_to.iter().map(|name| &**name);
    (
        shop.standing,
        joined(names.chain(violations).chain(shop.findings.iter().map(|finding| finding.id)), " "),
    )
}

#[track_caller]
fn assert_shop(objects: &Objects, standing: Standing, words: &str) {
    assert_eq!(of_shop_in(objects, &objects.snapshot()), (standing, words.into()));
}

fn annotated(object: Value, key: &str, text: &str) -> Value {
    with(object, &json!({"metadata": {"annotations": {key: text}}}))
}

fn marked(volume: Value, ranges: &str) -> Value {
    annotated(volume, "nsalloc.dev/uid-range", ranges)
}

fn nfs(path: &str) -> Value {
    json!({"nfs": {"server": "filer", "path": path}})
}

#[test]
fn each_pod_that_falls_short_and_each_exception_is_named() {
    let shop = tenant("shop", 98, "isolate");
    let mut base = Objects::installed([shop.clone(), node("old", false)]);
    base.pod_settings = "{exemptions: [{image: app, uids: [2102]}], inlineVolumes: [nfs]}";
    let cluster = base.snapshot();
    let good = |spec: Value| admitted(pod("shop/app", &spec), &shop, &cluster, PodMode::Isolate);
    let run_as = |uid: u32| json!({"securityContext": {"runAsUser": uid}});
    let user = json!({"linux": {"uid": 1_000_980_000, "gid": 1_000_980_000, "supplementalGroups": [0, 77]}});
    let with_group =
        with(good(json!({})), &json!({"status": {"containerStatuses": [{"name": "app", "user": user}]}}));
    let granting = annotated(volume("shop", "Bound", &local("/a")), "pv.beta.kubernetes.io/gid", "77");
    let opening =
        json!({"csi": {"driver": "nfs.csi.k8s.io", "volumeAttributes": {"mountPermissions": "0777"}}});
    let looped = with(
        pod("shop/app", &json!({})),
        &json!({"metadata": {"ownerReferences": [{"controller": true, "uid": "Pod shop/app"}]}}),
    );
    for (more, standing, words) in [
        (vec![], Protected, ""),
        (vec![good(json!({}))], Protected, ""),
        (vec![pod("shop/app", &run_as(0))], Unprotected, "run-as-user"),
        (vec![pod("shop/app", &run_as(1000))], Unprotected, "required-value"),
        (vec![pod("shop/app", &json!({}))], Unprotected, "required-value"),
        (vec![looped], Unprotected, "required-value"),
        (vec![with(pod("shop/app", &run_as(0)), &json!({"status": {"phase": "Failed"}}))], Protected, ""),
        (vec![good(json!({"nodeName": "old"}))], Unprotected, "node-support"),
        (
            vec![pod("shop/app", &json!({"nodeName": "other", "os": {"name": "windows"}}))],
            Unprotected,
            "node-support",
        ),
        (vec![pod("shop/app", &json!({"os": {"name": "windows"}}))], Protected, "windows-pod"),
        (vec![with_group.clone()], Unprotected, "running-ids"),
        (vec![with_group, granting], Protected, "volume-group"),
        (vec![good(run_as(2102))], Protected, "exempt-id"),
        (vec![good(json!({"volumes": [{"name": "a", "nfs": {}}]}))], Protected, "inline-volume"),
        (
            vec![volume("shop", "Bound", &json!({"csi": {"driver": "own.example"}}))],
            Protected,
            "opaque-volume",
        ),
        (vec![volume("shop", "Bound", &opening)], Protected, "opens-at-mount"),
        (
            vec![marked(volume("gone", "Released", &local("/a")), "1000980000/10000")],
            Protected,
            "foreign-volume",
        ),
        (
            vec![annotated(shop.clone(), "openshift.io/sa.scc.supplemental-groups", "1000980000/10000,5/1")],
            Protected,
            "granted-groups",
        ),
        (vec![annotated(tenant("copy", 98, ""), "nsalloc.dev/shared", "true")], Protected, "shared-block"),
        (
            vec![annotated(shop.clone(), "openshift.io/sa.scc.mcs", "typo")],
            Unprotected,
            "malformed namespace-values",
        ),
        (
            vec![annotated(shop.clone(), "openshift.io/sa.scc.supplemental-groups", "5/1")],
            Unprotected,
            "no-own-group granted-groups",
        ),
        (vec![tenant("shop", 98, "isolat")], Unprotected, "malformed"),
    ] {
        assert_shop(&Objects { all: [base.all.clone(), more].concat(), ..base }, standing, words);
    }
}

#[test]
fn a_tenant_is_exposed_to_a_neighbour_that_can_be_anyone_on_its_files() {
    for (modes, phases, has_root, standing, words) in [
        (["isolate", "off"], ["Bound", "Bound"], false, Exposed, "blog exposed-volume"),
        (["isolate", "off"], ["Bound", "Available"], false, Exposed, "blog exposed-volume"),
        (["isolate", "off"], ["Released", "Bound"], false, Exposed, "blog exposed-volume"),
        (["isolate", "off"], ["Bound", "Released"], false, Protected, "released-volume"),
        (["isolate", "isolate"], ["Bound", "Bound"], false, Shared, "shared-volume"),
        // The neighbour's label proves as little as a tenant's own.
        (["isolate", "isolate"], ["Bound", "Bound"], true, Exposed, "blog exposed-volume"),
        (["isolate", "contain"], ["Bound", "Bound"], false, Exposed, "blog exposed-volume"),
        (["contain", "contain"], ["Bound", "Bound"], false, Exposed, "blog exposed-volume"),
        (["enforce", "off"], ["Bound", "Bound"], false, Exposed, "blog exposed-volume host-paths"),
        (["off", "off"], ["Bound", "Bound"], true, NotMoved, ""),
    ] {
        let mut objects = Objects::installed([
            tenant("shop", 1, modes[0]),
            tenant("blog", 2, modes[1]),
            tenant("wiki", 3, "off"),
            volume("shop", phases[0], &nfs("/share/shop")),
            volume("blog", phases[1], &nfs("/share")),
            volume("wiki", "Bound", &nfs("/other")),
        ]);
        objects.all.extend(has_root.then(|| pod("blog/root", &json!({}))));
        assert_eq!(
            of_shop_in(&objects, &objects.snapshot()),
            (standing, words.into()),
            "{modes:?} {phases:?}"
        );
    }
}

#[test]
fn files_are_reached_by_free_volumes_and_by_pods_and_a_common_folder_is_a_grant() {
    let own = || volume("shop", "Bound", &nfs("/a"));
    let granting = |volume, group| annotated(volume, "pv.beta.kubernetes.io/gid", group);
    let theirs = |path, group| granting(volume("blog", "Bound", &nfs(path)), group);
    let using =
        |source: Value| pod("blog/app", &json!({"volumes": [with(json!({"name": "data"}), &source)]}));
    let claiming = || using(json!({"persistentVolumeClaim": {"claimName": "data"}}));
    let at = |object, time: &str| {
        with(object, &json!({"metadata": {"creationTimestamp": format!("2027-01-01T{time}:00Z")}}))
    };
    let released = || at(volume("blog", "Released", &nfs("/a")), "12:00");
    let next = || with(volume("blog", "Bound", &nfs("/b")), &json!({"metadata": {"name": "next"}}));
    let freed = |tenant, range| {
        annotated(marked(volume("", "Available", &nfs("/")), range), "nsalloc.dev/namespace", tenant)
    };
    let twin = annotated(tenant("twin", 1, "off"), "nsalloc.dev/shared", "true");
    let of_driver =
        json!({"csi": {"driver": "nfs.csi.k8s.io", "volumeAttributes": {"server": "filer", "share": "/"}}});
    for (mode, more, standing, words) in [
        ("off", vec![own(), volume("", "Available", &nfs("/"))], Exposed, "free-volume"),
        ("off", vec![freed("shop", "1000010000/10000")], Exposed, "free-volume"),
        ("off", vec![freed("blog", "1000020000/10000")], Protected, ""),
        ("off", vec![own(), volume("typo", "Available", &nfs("/a"))], Exposed, "free-volume"),
        ("off", vec![own(), twin, volume("twin", "Bound", &nfs("/a"))], Protected, "shared-block"),
        ("isolate", vec![granting(own(), "5000"), theirs("/a", "5000")], Protected, "common-folder"),
        (
            "isolate",
            vec![granting(own(), "5000"), theirs("/a", "5001")],
            Shared,
            "shared-volume volume-group",
        ),
        ("isolate", vec![granting(own(), "5000"), theirs("/", "5000")], Shared, "shared-volume volume-group"),
        (
            "off",
            vec![granting(own(), "5000"), theirs("/a", "5000")],
            Exposed,
            "blog exposed-volume common-folder",
        ),
        ("off", vec![own(), released(), claiming()], Exposed, "blog exposed-volume released-volume"),
        (
            "off",
            vec![own(), released(), next(), at(claiming(), "11:00")],
            Exposed,
            "blog exposed-volume released-volume",
        ),
        ("off", vec![own(), released(), next(), at(claiming(), "13:00")], Protected, "released-volume"),
        ("off", vec![own(), using(nfs("/"))], Exposed, "blog exposed-volume"),
        ("off", vec![own(), using(of_driver)], Exposed, "blog exposed-volume"),
        ("off", vec![own(), using(nfs("/b"))], Protected, ""),
        ("off", vec![own(), with(using(nfs("/")), &json!({"status": {"phase": "Failed"}}))], Protected, ""),
    ] {
        let tenants = [tenant("shop", 1, "isolate"), tenant("blog", 2, mode)];
        let objects = Objects::installed(tenants.into_iter().chain(more.clone()));
        assert_eq!(of_shop_in(&objects, &objects.snapshot()), (standing, words.into()), "{more:?}");
    }
}

#[test]
fn a_tenant_is_exposed_to_whoever_has_its_values_or_a_level_above_its_own() {
    let (shop, other) = (tenant("shop", 1, "isolate"), || tenant("other", 2, ""));
    let ranged = |name, range| annotated(tenant(name, 0, ""), "openshift.io/sa.scc.uid-range", range);
    let marked = |tenant, range| marked(volume(tenant, "Bound", &local("/a")), range);
    for (more, standing, words) in [
        (vec![tenant("twin", 1, "")], Exposed, "twin overlap"),
        (
            vec![
                annotated(ranged("near", "1000019999/5"), "openshift.io/sa.scc.mcs", "s0:c9,c8"),
                annotated(other(), "openshift.io/sa.scc.mcs", "s0:c9,c7"),
            ],
            Exposed,
            "near overlap",
        ),
        (vec![annotated(other(), "openshift.io/sa.scc.mcs", "s0:c2,c3,c900")], Exposed, "other dominance"),
        (vec![annotated(other(), "openshift.io/sa.scc.mcs", "s0:c3")], Unprotected, "dominance"),
        (vec![other(), marked("shop", "1000020000/10000")], Unprotected, "volume-overlap"),
        (vec![other(), marked("other", "1000010000/10000")], Exposed, "other exposed-volume volume-overlap"),
    ] {
        assert_shop(&Objects::installed([shop.clone()].into_iter().chain(more)), standing, words);
    }
}

#[test]
fn every_guard_that_a_mode_needs_must_cover_the_namespace_and_fail_closed() {
    let (gone, open) = (Value::Null, json!({"failurePolicy": "Ignore"}));
    let only_for = |labels: Value| json!({"namespaceSelector": {"matchLabels": labels}});
    for (mode, webhook, patch, ready, standing, words) in [
        ("isolate", "enforce-pods", &gone, 2, Unprotected, "missing-guard"),
        ("isolate", "update", &gone, 2, Unprotected, "missing-guard"),
        ("isolate", "claim", &gone, 2, Unprotected, "missing-guard"),
        ("isolate", "volume-claims", &gone, 2, Protected, ""),
        ("isolate", "copies", &gone, 2, Unprotected, "missing-guard"),
        ("contain", "static-disks", &gone, 2, Unprotected, "missing-guard"),
        ("contain", "volume-claims", &gone, 2, Unprotected, "missing-guard"),
        (
            "contain",
            "fill-pods",
            &only_for(json!({"nsalloc.dev/pods": "fill"})),
            2,
            Unprotected,
            "missing-guard",
        ),
        ("contain", "enforce-pods", &open, 2, Protected, "fails-open"),
        ("contain", "enforce-pods", &open, 0, Unprotected, "open-guard"),
        ("contain", "birth", &gone, 0, Protected, ""),
        (
            "isolate",
            "enforce-pods",
            &only_for(json!({"kubernetes.io/metadata.name": "blog"})),
            2,
            Unprotected,
            "exempt",
        ),
        ("", "enforce-pods", &only_for(json!({"kubernetes.io/metadata.name": "blog"})), 2, Exempt, ""),
        ("isolate", "update", &only_for(json!({"team": "a"})), 2, Unknown, "unread"),
    ] {
        let mut objects = Objects::installed([tenant("shop", 1, mode)]);
        objects.patch_webhook(webhook, patch);
        objects.patch("Deployment", &json!({"status": {"readyReplicas": ready}}));
        assert_eq!(
            of_shop_in(&objects, &objects.snapshot()),
            (standing, words.into()),
            "{mode} {webhook} {patch}"
        );
    }

    // The last policy is that for volumes.
    let mut objects = Objects::installed([tenant("shop", 1, "isolate")]);
    objects.patch("ValidatingAdmissionPolicyBinding", &json!({"spec": {"validationActions": ["Warn"]}}));
    assert_shop(&objects, Unprotected, "missing-guard");
    objects.patch("Deployment", &json!({"metadata": {"annotations": {"nsalloc.dev/features": "webhooks"}}}));
    assert_shop(&objects, Protected, "unguarded-volumes");

    let mut objects = Objects::installed([tenant("shop", 1, "")]);
    // The selectors are still those for the default mode `off`.
    objects
        .patch("Deployment", &json!({"metadata": {"annotations": {"nsalloc.dev/default-mode": "isolate"}}}));
    assert_shop(&objects, Unprotected, "missing-guard");
    objects.patch("Deployment", &json!({"metadata": {"annotations": null}}));
    assert_shop(&objects, Unknown, "unread");
    assert_shop(&Objects::bare([tenant("shop", 1, "isolate")]), Unprotected, "not-installed");
}

#[test]
fn under_contain_a_pod_with_a_claim_that_is_not_private_falls_short() {
    let shop = tenant("shop", 1, "contain");
    let mut objects =
        Objects::installed([shop.clone(), volume("shop", "Bound", &local("/a")), claim("shop")]);
    let spec = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    objects.all.push(admitted(pod("shop/app", &spec), &shop, &objects.snapshot(), PodMode::Contain));
    assert_shop(&objects, Protected, "");
    objects.patch("PersistentVolume", &json!({"spec": {"storageClassName": "nfs"}}));
    assert_shop(&objects, Unprotected, "private-claims");
}

#[test]
fn nobody_is_protected_while_a_part_that_the_answer_needs_is_unread() {
    let objects = Objects::installed([tenant("shop", 1, "isolate")]);
    let losses: [fn(&mut Snapshot, Unread); 7] = [
        |cluster, unread| cluster.ledger = Err(unread),
        |cluster, unread| cluster.volumes_read = Err(unread),
        |cluster, unread| cluster.drivers = Err(unread),
        |cluster, unread| cluster.installation.policies = Err(unread),
        |cluster, unread| cluster.nodes = Err(unread),
        |cluster, unread| cluster.installation.webhooks = Err(unread),
        |cluster, unread| cluster.installation.deployment = Err(unread),
    ];
    for lose in losses {
        let mut cluster = objects.snapshot();
        lose(&mut cluster, Unread::skipped("forbidden"));
        assert_eq!(of_shop_in(&objects, &cluster), (Unknown, "unread".into()));
    }
}

#[test]
fn a_tenant_is_unknown_while_a_neighbour_on_its_files_is_unread() {
    // A pod of any namespace could name the NFS server.
    let all =
        [("shop", 1, local("/a")), ("blog", 2, local("/a")), ("wiki", 3, local("/b")), ("news", 4, nfs("/"))];
    let all = all.each_ref();
    let objects =
        all.map(|(name, block, source)| [tenant(name, *block, "isolate"), volume(name, "Bound", source)]);
    let objects = Objects::installed(objects.concat());
    let cluster = objects.snapshot();
    let inspections = all.map(|&(name, ..)| {
        let contents =
            if name == "blog" { Err(Unread::skipped("forbidden")) } else { Ok(objects.contents(name)) };
        (name, inspect(&cluster, cluster.namespace(name).unwrap(), &contents))
    });
    let inspections = inspections.into();
    let standings = Standings::new(&cluster, &inspections);
    assert_eq!(
        all.map(|(name, ..)| standings.of(cluster.namespace(name).unwrap()).standing),
        [Unknown, Unknown, Protected, Unknown]
    );
}
