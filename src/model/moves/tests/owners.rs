use proptest::prelude::*;

use super::*;
use crate::model::{
    config::IdKind,
    fixtures::seeded,
    storage::files::{Ownership, Renumbering},
    values::Ids,
};

/// Each as `UID:GID:MODE`.
fn survey(top: &str, files: &[(&str, u64)]) -> Survey {
    let files = files.iter().map(|&(file, count)| (file.parse().unwrap(), count)).collect();
    Survey {
        identity: "2".into(),
        top_folder: top.parse().unwrap(),
        lost_and_found: None,
        files,
        error: None,
    }
}

/// The tree, as the pod leaves it.
fn after(tree: &Survey, renumbering: &Renumbering) -> Survey {
    let mut changed = Survey { top_folder: renumbering.top_to, files: [].into(), ..tree.clone() };
    for (&file, count) in &tree.files {
        assert!(renumbering.table.has(file.ids), "the pod would refuse {file}");
        *changed.files.entry(Ownership { ids: renumbering.table.apply(file.ids), ..file }).or_default() +=
            count;
    }
    changed
}

/// A Deployment with one container for each `UID:GID`, as its node reports them.
fn running_as(users: &[&str]) -> Shop {
    let (mut containers, mut statuses) = (Vec::new(), Vec::new());
    for name in users {
        let Ids { uid, gid } = name.parse().unwrap();
        containers.push(json!({"name": name, "volumeMounts": [{"name": "data", "mountPath": "/data"}]}));
        statuses.push(json!({"name": name, "user": {"linux": {"uid": uid, "gid": gid}}}));
    }
    let spec = json!({"securityContext": null, "containers": containers});
    Shop::new([
        with(deployment(), &json!({"spec": {"template": {"spec": spec}}})),
        with(pod_of("Deployment"), &json!({"spec": spec, "status": {"containerStatuses": statuses}})),
    ])
}

impl Shop {
    fn merging(mut self) -> Self {
        self.options.merged = vec!["data".into()];
        self
    }

    fn admits(&self, renumbering: &Renumbering) -> Result<(), NotAdoptPod> {
        let pod = RootPod { claim: "data".into(), task: Task::Renumber(renumbering.clone()) };
        let Move { cluster, namespace, .. } = self.open().1;
        let built =
            pod.build("nsalloc", namespace, &Placement::default().on(Some("one")), &self.plan().resources);
        RootPod::check(&built["spec"], "nsalloc", namespace, &cluster.holdings)
    }

    /// Takes the step `Change`, provided that the webhook admits its pod. Gives the tree as it is then.
    fn change(&mut self, tree: &Survey) -> Survey {
        let mut plan = self.plan_with(Ok(tree.clone()));
        assert_eq!(plan.obstacles, []);
        let (change, mut journal) = (plan.claims.remove(0).change, self.journal());
        journal.note("shop", &change);
        self.record = Some(journal.unfinished());
        let Some(renumbering) = change.renumbering else { return tree.clone() };
        self.admits(&renumbering).unwrap();
        after(tree, &renumbering)
    }

    /// A whole move. Its pods are gone afterwards.
    fn moves(&mut self, goal: Goal, tree: &Survey) -> Survey {
        self.options.goal = goal;
        let (changed, journal) = (self.change(tree), self.journal());
        self.record = journal.finished(true);
        self.objects.all.retain(|object| object["kind"] != "Pod");
        *self = self.clone().under(journal.run.to.mode);
        changed
    }

    fn rolls_back(&self, tree: &Survey) -> Survey {
        let Some(way_back) = &self.journal().run.volumes["shop"] else { return tree.clone() };
        self.admits(&way_back.renumbering(tree)).unwrap();
        after(tree, &way_back.renumbering(tree))
    }

    fn obstacles_in(&self, tree: &Survey) -> String {
        joined(self.plan_with(Ok(tree.clone())).obstacles, "\n")
    }
}

#[test]
fn the_workloads_ids_become_the_tenants_own_and_each_other_gets_a_spare_one() {
    let tree = survey("0:0:0777", &[("0:0:0644", 504), ("33:33:0600", 1), ("33:2000:0600", 1)]);
    let mut shop = running_as(&["33:33"]);
    assert_eq!(shop.plan_with(Ok(tree.clone())).claims[0].files, Some(506));
    let expected = [("5001:5001:0644", 504), ("5000:5000:0600", 1), ("5000:5002:0600", 1)];
    assert_eq!(shop.moves(Goal::Isolate, &tree), survey("5000:5000:2770", &expected));
}

#[test]
fn files_that_would_be_closed_to_the_tenant_are_an_obstacle() {
    let of_root = survey("0:0:0755", &[("0:0:0644", 504), ("33:33:0644", 1)]);
    let of_two = survey("0:0:0777", &[("999:999:0600", 2), ("1000:2000:0600", 1)]);
    let of_second_group = survey("0:0:0777", &[("999:999:0600", 2), ("7:2000:0640", 1)]);
    let of_one = survey("0:0:0755", &[("999:999:0600", 9)]);
    for (users, tree, closed) in [
        (&["0:0"][..], &of_root, Some("1 file of 33:33")),
        (&["999:999", "1000:2000"], &of_two, Some("1 file of 1000:2000")),
        (&["999:999", "999:2000"], &of_second_group, Some("1 file of 7:2000")),
        (&["999:999"], &of_two, None),
        // Its image starts as root, and gives that up.
        (&["0:0"], &Survey { lost_and_found: "0:0".parse().ok(), ..of_one }, None),
    ] {
        let plan = running_as(users).plan_with(Ok(tree.clone()));
        let expected = closed.map(|files| format!("would lose access to {files}; pass --merge-owners data"));
        assert_eq!(plan.obstacles.len(), usize::from(closed.is_some()), "{users:?}");
        assert!(expected.is_none_or(|words| plan.obstacles[0].text().contains(&words)), "{plan:#?}");
        assert_eq!(ids_of(&plan.warnings).contains("contain-fits"), closed.is_some() || users == ["0:0"]);
    }

    let mut merging = running_as(&["0:0"]).merging();
    let loss = "an undo cannot restore the IDs of 1 file, which it cannot tell from those of 0:0";
    assert!(joined(merging.plan_with(Ok(of_root.clone())).warnings, "").contains(loss));
    assert_eq!(
        merging.moves(Goal::Isolate, &of_root).files,
        survey("0:0:0", &[("5000:5000:0644", 505)]).files
    );
    assert!(joined(merging.going_to(Goal::Undo).plan().warnings, "").contains(loss));
}

#[test]
fn a_workload_that_runs_no_pod_and_names_no_user_may_run_as_root() {
    let mut idle = running_as(&["33:33"]);
    idle.objects.all.retain(|object| object["kind"] != "Pod");
    let obstacle = idle.obstacles_in(&survey("0:0:0755", &[("0:0:0644", 504), ("33:33:0644", 1)]));
    assert!(obstacle.contains("would lose access to 1 file of 33:33"), "{obstacle}");
}

#[test]
fn a_rollback_covers_the_ids_that_only_a_resumed_run_has_found() {
    let mut shop = running_as(&["999:999"]);
    shop.change(&survey("0:0:0777", &[("999:999:0600", 2)]));
    let tree = survey("0:0:0777", &[("999:999:0600", 2), ("33:33:0600", 1)]);
    let moved = shop.change(&tree);
    assert_eq!(shop.rolls_back(&moved), tree);
}

#[test]
fn a_range_with_too_few_ids_is_an_obstacle() {
    let small = running_as(&["999:999"]).patched("Namespace", &with_ids("5000/3", "5000/3"));
    assert_eq!(small.obstacles_in(&survey("0:0:0777", &[("0:0:0644", 1)])), "");
    let three = survey("0:0:0777", &[("0:0:0644", 1), ("1:0:0644", 1)]);
    assert!(small.obstacles_in(&three).contains("too few IDs"));
    assert_eq!(small.merging().obstacles_in(&three), "");
}

fn any_file() -> impl Strategy<Value = Ownership> {
    let id = || prop::sample::select(vec![0, 26, 33, 999, 1000, 5007, 65534]);
    (id(), id(), 0..=0o777_u32).prop_map(|(uid, gid, mode)| Ownership { ids: Ids { uid, gid }, mode })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

    #[test]
    fn an_undo_and_a_rollback_are_exact_wherever_a_run_was_killed(
        top in any_file(),
        files in prop::collection::btree_map(any_file(), 1..9_u64, 0..8),
        done in 0..8_usize,
    ) {
        let (tree, mut shop) = (Survey { top_folder: top, files, ..survey("0:0:0", &[]) }, running_as(&["999:999"]));
        let half_way = |from: &Survey, renumbering: Option<Renumbering>| {
            let Some(renumbering) = renumbering else { return from.clone() };
            let mut half = after(&Survey { files: from.files.clone().into_iter().take(done).collect(), ..from.clone() }, &renumbering);
            for (&file, count) in from.files.iter().skip(done) {
                *half.files.entry(file).or_default() += count;
            }
            half
        };
        let killed = |shop: &mut Shop, from: &Survey| {
            let renumbering = shop.plan_with(Ok(from.clone())).claims.remove(0).change.renumbering;
            shop.change(from);
            half_way(from, renumbering)
        };

        let half = killed(&mut shop, &tree);
        prop_assert_eq!(&shop.rolls_back(&half), &tree);
        let mut moved = shop.moves(Goal::Isolate, &half);
        prop_assert!(moved.all_ids().iter().all(|(_, id)| (5000..5100).contains(id)), "{moved:?}");

        let mut expected = tree.clone();
        moved.files.insert("5000:5000:1000".parse().unwrap(), 1);
        expected.files.insert("999:999:1000".parse().unwrap(), 1);
        shop.options.goal = Goal::Undo;
        let half = killed(&mut shop, &moved);
        prop_assert_eq!(&shop.rolls_back(&half), &moved);
        prop_assert_eq!(shop.moves(Goal::Undo, &half), expected);
        prop_assert_eq!(shop.record, None);
    }
}

#[test]
fn a_move_into_isolate_makes_the_record_anew() {
    let mut shop = running_as(&["26:26"]);
    let moved = shop.moves(Goal::Isolate, &survey("0:0:0777", &[("26:26:0600", 1)]));
    shop.moves(Goal::Contain, &moved);

    let changed = survey("999:999:0755", &[("999:999:0600", 1)]);
    let moved = shop.moves(Goal::Isolate, &changed);
    assert_eq!(shop.moves(Goal::Contain, &moved), changed);
}

#[test]
fn a_reassign_keeps_each_id_in_its_place_and_the_undo_exact() {
    let (mut shop, tree) =
        (running_as(&["999:999"]), survey("0:0:0777", &[("999:999:0600", 2), ("0:0:0644", 1)]));
    let moved = shop.moves(Goal::Isolate, &tree);
    let mark = json!({"metadata": {"annotations": {"nsalloc.dev/uid-range": "5000/100,9000/100"}}});
    shop = shop.patched("Namespace", &with_ids("9000/100", "9000/100")).patched("PersistentVolume", &mark);
    assert!(shop.clone().going_to(Goal::Undo).obstacles_in(&moved).contains("from before a `reassign`"));

    let moved = shop.moves(Goal::Isolate, &moved);
    assert_eq!(moved, survey("9000:9000:2770", &[("9000:9000:0600", 2), ("9001:9001:0644", 1)]));
    assert_eq!(shop.moves(Goal::Undo, &moved), tree);
}

#[test]
fn files_that_are_put_among_an_isolated_tenants_need_its_consent_to_be_merged() {
    let mut shop = Shop::new([deployment()]).under(PodMode::Isolate);
    let own = survey("5000:5000:2770", &[("5000:5000:0600", 9)]);
    assert_eq!(shop.change(&own), own);
    let added = survey("5000:5000:2770", &[("5000:5000:0600", 9), ("0:0:0644", 1)]);
    assert!(shop.obstacles_in(&added).contains("--merge-owners"));
    assert_eq!(shop.merging().change(&added).ids(IdKind::User), [5000].into());
}

#[test]
fn so_do_those_with_an_id_that_its_move_has_given_a_spare_one() {
    let (mut shop, old) = (running_as(&["999:999"]), [("999:999:0600", 9), ("0:0:0644", 1)]);
    let mut added = shop.moves(Goal::Isolate, &survey("0:0:0777", &old));
    added.files.insert("0:0:0600".parse().unwrap(), 1);
    assert!(shop.obstacles_in(&added).contains("lose access to 1 file of 0:0"));
    let mut shop = shop.merging();
    let merged = shop.moves(Goal::Isolate, &added);
    assert_eq!(shop.moves(Goal::Undo, &merged), survey("0:0:0777", &[("999:999:0600", 10), old[1]]));
}

#[test]
fn an_undo_opens_the_top_folder_of_a_tenant_that_had_its_ids_before() {
    let mut shop = Shop::new([]).under(PodMode::Enforce);
    let tree = survey("5000:5000:0777", &[("5000:5000:0600", 9)]);
    let moved = shop.moves(Goal::Isolate, &tree);
    assert_ne!(moved, tree);
    assert_eq!(shop.moves(Goal::Undo, &moved), tree);
}

#[test]
fn the_groups_that_the_tenant_was_granted_are_kept() {
    let mut shop = running_as(&["999:999"]).patched("Namespace", &with_ids("5000/100", "5000/100,60/1"));
    let tree = survey("999:60:0770", &[("999:60:0660", 1)]);
    let moved = shop.moves(Goal::Isolate, &tree);
    assert_eq!(moved, survey("5000:5000:2770", &[("5000:60:0660", 1)]));
    assert_eq!(shop.moves(Goal::Undo, &moved), tree);

    // Also one that no file had when it was moved.
    let mut shop = running_as(&["999:999"]).patched("Namespace", &with_ids("5000/100", "5000/100,61/1"));
    shop.moves(Goal::Isolate, &survey("999:999:0770", &[]));
    let undone = shop.moves(Goal::Undo, &survey("5000:5000:2770", &[("5000:61:0660", 1)]));
    assert_eq!(undone, survey("999:999:0770", &[("999:61:0660", 1)]));
}

#[test]
fn another_namespaces_ids_are_taken_only_with_from() {
    for (ids, held) in [("60:999", "60/1"), ("999:60", "60/1"), ("7001:0", "7001/1")] {
        let obstacle = Shop::new([]).obstacles_in(&survey("0:0:0755", &[(&format!("{ids}:0600"), 1)]));
        assert!(obstacle.contains(held) && obstacle.ends_with("pass --from blog"), "{obstacle}");
    }
    let copy = survey("0:0:0755", &[("7000:7000:0600", 9), ("7001:7002:0644", 1)]);
    for original in ["blog", "7000/100"] {
        let mut shop = Shop::new([]).under(PodMode::Isolate);
        shop.options.from = original.parse().ok();
        assert_eq!(shop.journal().way_back(), None);
        assert_eq!(
            shop.change(&copy),
            survey("5000:5000:2770", &[("5000:5000:0600", 9), ("5001:5002:0644", 1)])
        );
        shop.objects.all.push(volume("blog", "Bound", &local("/data")));
        assert_eq!(shop.obstacles(), "shared-files");
    }
}

#[test]
fn the_volume_of_a_closed_top_folder_or_a_skipped_claim_declines_an_fs_group() {
    let (mut shop, tree) = (running_as(&["999:999"]), survey("999:999:0700", &[("999:999:0600", 9)]));
    let declining = [("shop".to_owned(), "data".to_owned())];
    assert_eq!(shop.plan_with(Ok(tree.clone())).declining, declining);
    assert_eq!(shop.change(&tree).top_folder.to_string(), "5000:5000:0700");

    // The kubelet applies no `fsGroup` to what a pod only reads.
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data", "readOnly": true}}]);
    let reader =
        with(template(), &json!({"spec": {"securityContext": {"fsGroup": 999}, "volumes": volumes}}));
    let shop = Shop::new([deployment(), workload("DaemonSet", &json!({"template": reader}))]);
    assert_eq!(shop.plan_with(Ok(tree)).declining, declining);

    let mut shop = Shop::new([deployment()]);
    assert_eq!(shop.plan_with(Ok(survey("0:0:0700", &[]))).declining, []);
    shop.options.skipped = vec!["data".into()];
    assert_eq!(shop.plan().declining, declining);
    assert_eq!(shop.going_to(Goal::Contain).plan().declining, []);
}

#[test]
fn an_error_of_the_volume_matters_only_if_something_has_to_change_or_cannot_be_read() {
    let failing = |survey| Survey { error: Some(VolumeError::ReadOnly), ..survey };
    assert_eq!(Shop::new([]).obstacles_in(&failing(survey("5000:5000:2770", &[("5000:5000:0600", 9)]))), "");
    let obstacle = Shop::new([]).obstacles_in(&failing(survey("0:0:0755", &[])));
    assert!(obstacle.contains("read-only; pass --skip-claim data"), "{obstacle}");
    let steps = joined(Shop::new([]).plan_with(Err(VolumeError::RootIsDenied)).obstacles, "");
    assert!(steps.ends_with("then `nsalloc adopt shop --skip-claim data --no-rollback`"), "{steps}");
}

#[test]
fn contain_changes_only_the_tenants_files_and_to_ids_that_a_user_namespace_has() {
    let mut shop =
        Shop::new([deployment()]).patched("Namespace", &tenant("shop", 98, "")).going_to(Goal::Contain);
    let mappable = survey("0:0:0777", &[("999:999:0600", 1), ("65535:0:0600", 1)]);
    assert_eq!(shop.clone().change(&mappable), mappable);
    let isolated =
        survey("1000980000:1000980000:2770", &[("1000980000:1000980000:0600", 9), ("33:33:0600", 1)]);
    assert!(shop.obstacles_in(&isolated).contains("pass --owner data=999:999"));

    shop.options.owners.insert("data".into(), Ids { uid: 26, gid: 27 });
    assert_eq!(shop.clone().change(&isolated), survey("26:27:2770", &[("26:27:0600", 9), ("33:33:0600", 1)]));
    assert!(shop.obstacles_in(&survey("0:0:0777", &[("70000:0:0600", 1)])).contains("the ID 70000"));
    for unfit in ["70000:0", "7000:0", "26:60"] {
        shop.options.owners.insert("data".into(), unfit.parse().unwrap());
        assert_eq!(shop.obstacles(), "unfit-owner");
    }
}

#[test]
fn the_pod_gives_no_file_to_another_tenant_and_takes_none_that_another_reaches() {
    let alone = Shop::new([]).patched("Namespace", &with_ids("5000/100", "5000/100,60/1"));
    let mut shared = alone.clone();
    shared.objects.all.push(volume("blog", "Bound", &local("/data/blog")));
    for (from, to, if_alone, if_shared) in [
        ("5007:5007", "999:999", Ok(()), Ok(())),
        ("999:60", "5000:60", Ok(()), Ok(())),
        ("998:5000", "999:999", Ok(()), Err(NotAdoptPod::NotOwn(998))),
        ("7000:999", "5000:5000", Ok(()), Err(NotAdoptPod::OtherTenant(7000))),
        ("7000:999", "7000:5000", Ok(()), Err(NotAdoptPod::OtherTenant(7000))),
        (
            "5000:5000",
            "7000:999",
            Err(NotAdoptPod::ToOtherTenant(7000)),
            Err(NotAdoptPod::ToOtherTenant(7000)),
        ),
        (
            "5000:5000",
            "999:7000",
            Err(NotAdoptPod::ToOtherTenant(7000)),
            Err(NotAdoptPod::ToOtherTenant(7000)),
        ),
    ] {
        let (from, to) = (from.parse().unwrap(), to.parse().unwrap());
        let mut of_files =
            survey("0:0:0", &[]).renumbering([].into_iter().collect(), "0:0:0".parse().unwrap());
        let of_top =
            Renumbering { top_from: from, top_to: Ownership { ids: to, mode: 0 }, ..of_files.clone() };
        of_files.table.insert(from, to);
        for renumbering in [of_files, of_top] {
            assert_eq!((&alone.admits(&renumbering), &shared.admits(&renumbering)), (&if_alone, &if_shared));
        }
    }
}

#[test]
fn the_pod_refuses_ids_that_the_read_did_not_see() {
    let tree = survey("0:0:0777", &[("999:999:0600", 1)]);
    let renumbering =
        running_as(&["999:999"]).plan_with(Ok(tree)).claims.remove(0).change.renumbering.unwrap();
    let unseen = |top: &str, other: &str| {
        let [top, other] = [top, other].map(|ids| ids.parse().unwrap());
        renumbering.unseen(top, &[(top, 1), (other, 1)].into()).map(|ids| ids.to_string())
    };
    assert_eq!(unseen("0:0", "999:999"), None);
    assert_eq!(unseen("0:0", "999:26").as_deref(), Some("999:26"));
    assert_eq!(unseen("26:26", "999:999").as_deref(), Some("26:26"));
}

#[test]
fn a_table_of_any_size_fits_a_pods_arguments() {
    let table = (0..20_000).map(|id| (IdKind::User, id, id + 1_000_000_000)).collect();
    let renumbering = survey("0:0:0", &[]).renumbering(table, "0:0:0".parse().unwrap());
    assert!(renumbering.to_args().iter().all(|arg| arg.len() < 128 << 10));
    assert_eq!(Renumbering::from_args(&renumbering.to_args()).unwrap(), renumbering);
}

#[test]
fn an_undo_leads_to_the_label_that_it_had() {
    let mut shop = Shop::new([]);
    shop.moves(Goal::Isolate, &survey("0:0:0777", &[("999:26:0600", 9)]));
    let shop = shop.going_to(Goal::Undo);
    let to = shop.journal().run.to;
    assert_eq!([to.label(PodMode::Off), to.label(PodMode::Isolate)], [None, Some(PodMode::Off)]);
    // Also if something has removed the label meanwhile.
    assert_eq!(shop.clone().under(PodMode::Off).journal().finished(false), shop.record);
}

#[test]
fn a_move_that_release_0_2_has_left_unfinished_is_finished_rolled_back_and_undone() {
    let stored = testbed::repository::read("tests/data/move-record-v1.json").replace("shop-data", "shop");
    let mut shop = running_as(&["0:0"]).patched("Namespace", &tenant("shop", 98, ""));
    shop.record = serde_json::from_str(&stored).unwrap();
    let journal = shop.journal();
    assert_eq!(journal.run.not_awaited, ["Deployment/web".into()].into());
    assert_eq!(shop.plan().named(Restart::Stop), ["Deployment/db".into()].into());
    // It is stored again with all that it had.
    shop.record = Some(typed(&json!(journal.unfinished())));
    assert_eq!(shop.record, Some(journal.unfinished()));

    let (own, began) = ("1000980000:1000980000:0600", survey("0:999:2775", &[("999:999:0600", 9)]));
    let half = survey("0:999:2775", &[("999:999:0600", 4), (own, 5)]);
    assert_eq!(shop.rolls_back(&half), began);
    assert_eq!(shop.clone().moves(Goal::Undo, &half), began);
    let moved =
        shop.moves(Goal::Isolate, &survey("0:999:2775", &[("999:999:0600", 3), ("0:0:0600", 1), (own, 5)]));
    assert_eq!(moved.files, survey("0:0:0", &[(own, 9)]).files);
    assert_eq!(shop.moves(Goal::Undo, &moved), began);
}
