use super::*;
use crate::model::values::{IdRange, Ids};

fn survey(top: &str, files: &[(&str, u64)]) -> Survey {
    let files = files.iter().map(|&(ids, count)| (ids.parse().unwrap(), count)).collect();
    Survey { identity: "2".into(), top_folder: top.parse().unwrap(), files, error: None }
}

impl Shop {
    fn change(&self, found: &Result<Survey, VolumeError>) -> Result<ClaimChange, String> {
        let mut in_use = self.clone();
        in_use.objects.all.push(deployment());
        let (view, moving) = in_use.open();
        let claim = ClaimPlan::judge(&view.claims[0], &view, &moving)
            .map_err(|obstacle| obstacle.to_string())?
            .unwrap();
        moving
            .changes(&[(&claim, found)], false)
            .map(|mut all| all.remove(0))
            .map_err(|obstacles| joined(obstacles, "\n"))
    }

    /// Its arguments, provided that the webhook admits its pod.
    fn admitted(&self, chown: Option<Chown>) -> Result<String, NotAdoptPod> {
        let pod = RootPod {
            claim: "data".into(),
            task: Task::Chown { chown: chown.unwrap(), identity: "2".into() },
        };
        let Move { cluster, namespace, .. } = self.open().1;
        let built = pod.build("nsalloc", namespace, &Placement::default(), &self.plan().resources);
        RootPod::check(&built["spec"], "nsalloc", namespace, &cluster.holdings)?;
        let args: Vec<String> = typed(&built["spec"]["containers"][0]["args"]);
        Ok(args[3..args.len() - 1].join(" "))
    }

    fn both_ways(&self, survey: Survey) -> [String; 2] {
        let change = self.change(&Ok(survey)).unwrap();
        [change.chown, change.way_back].map(|chown| self.admitted(chown).unwrap())
    }
}

#[test]
fn a_move_takes_the_ids_that_it_found_and_knows_the_way_back() {
    assert_eq!(
        Shop::new([]).both_ways(survey("0:999:2775", &[("999:999", 10), ("0:0", 50)])),
        [
            "--to=5000/100 --group=5000 --fs-group=5000 --from=0/1 --from=999/1",
            "--to=999/1 --group=999 --keep-open --top-folder=0:999:2775 --from=5000/100"
        ]
    );
    let [_, back] = Shop::new([]).both_ways(survey("0:0:0755", &[("0:0", 3)]));
    assert_eq!(back, "--to=0/1 --group=0 --keep-open --top-folder=0:0:0755 --from=5000/100");
}

#[test]
fn the_groups_that_the_tenant_was_granted_are_kept() {
    let shop = Shop::new([]).patched("Namespace", &with_ids("5000/100", "5000/100,60/1"));
    let [there, back] = shop.both_ways(survey("999:60:0770", &[("999:60", 1)]));
    assert_eq!(there, "--to=5000/100 --group=5000 --keep-group=60/1 --fs-group=5000 --from=999/1");
    assert!(back.starts_with("--to=999/1 --group=60 "), "{back}");
}

#[test]
fn several_owners_and_ids_of_another_namespace_are_obstacles() {
    let homes = Ok(survey("0:0:0755", &[("20001:100", 5), ("20002:100", 5), ("0:0", 1), ("5000:5000", 1)]));
    assert!(
        Shop::new([]).change(&homes).unwrap_err().contains("the UIDs 20001, 20002, which would become one")
    );
    let merging = Shop {
        options: MoveOptions { merged: vec!["data".into()], ..MoveOptions::default() },
        ..Shop::new([])
    };
    assert!(merging.change(&homes).unwrap().chown.is_some());
    for (ids, held) in [("60:999", "60/1"), ("999:60", "60/1"), ("7001:0", "7001/1")] {
        let obstacle = merging.change(&Ok(survey("0:0:0755", &[(ids, 1)]))).unwrap_err();
        assert!(obstacle.contains(&format!("`nsalloc chown --from {held}`")), "{obstacle}");
    }
}

#[test]
fn a_top_folder_that_its_program_keeps_closed_gets_no_fs_group() {
    let change = Shop::new([]).change(&Ok(survey("999:999:0700", &[("999:999", 9)]))).unwrap();
    assert_eq!((change.declining, change.chown.unwrap().fs_group), (vec!["Deployment/db".to_owned()], None));
}

#[test]
fn an_error_of_the_volume_matters_only_if_something_has_to_change_or_cannot_be_read() {
    let failing = |survey| Ok(Survey { error: Some(VolumeError::ReadOnly), ..survey });
    let done = Shop::new([]).change(&failing(survey("5000:5000:2770", &[("5000:5000", 9)]))).unwrap();
    assert_eq!(done, ClaimChange::default());
    let obstacle = Shop::new([]).change(&failing(survey("0:0:0755", &[("0:0", 1)]))).unwrap_err();
    assert!(obstacle.contains("read-only; pass --skip-claim data"), "{obstacle}");
    let steps = Shop::new([]).change(&Err(VolumeError::RootIsDenied)).unwrap_err();
    assert!(steps.ends_with("then `nsalloc adopt shop --skip-claim data --no-rollback`"), "{steps}");
}

#[test]
fn contain_changes_only_what_a_user_namespace_cannot_have() {
    let mut shop = Shop::new([]).patched("Namespace", &tenant("shop", 98, "")).going_to(Goal::Contain);
    assert_eq!(shop.change(&Ok(survey("0:0:0777", &[("999:999", 1), ("65535:0", 1)]))).unwrap().chown, None);
    let isolated = survey("1000980000:1000980000:2770", &[("1000980000:1000980000", 9), ("33:33", 1)]);
    assert!(shop.change(&Ok(isolated.clone())).unwrap_err().contains("pass --owner data=999:999"));

    shop.options.owners.insert("data".into(), Ids { uid: 26, gid: 27 });
    let [there, back] = shop.both_ways(isolated);
    assert_eq!(there, "--to=26/1 --group=27 --keep-open --from=1000980000/1");
    assert!(back.ends_with("--top-folder=1000980000:1000980000:2770 --from=26/2"), "{back}");
    assert!(shop.change(&Ok(survey("0:0:0777", &[("70000:0", 1)]))).unwrap_err().contains("the ID 70000"));
    for unfit in ["70000:0", "7000:0", "26:60"] {
        shop.options.owners.insert("data".into(), unfit.parse().unwrap());
        assert!(
            shop.change(&Ok(survey("0:0:0777", &[]))).unwrap_err().contains(&format!("would get {unfit}"))
        );
    }
}

#[test]
fn the_pod_gives_away_only_the_tenants_files_and_to_no_other_tenant() {
    let shop = Shop::new([]).patched("Namespace", &with_ids("5000/100", "5000/100,60/1"));
    let ids = |text: &str| text.parse::<Ids>().unwrap();
    let giving = |to, from| Chown::to_owner(ids(to), &[IdRange::only(from)]);
    assert!(shop.admitted(Some(giving("999:999", 5007))).is_ok());
    for (chown, fault) in [
        (giving("999:999", 998), NotAdoptPod::NotOwn(IdRange::only(998))),
        (giving("999:999", 0), NotAdoptPod::NotOwn(IdRange::only(0))),
        (giving("999:999", 60), NotAdoptPod::OtherTenant(IdRange::only(60))),
        (giving("999:999", 7000), NotAdoptPod::OtherTenant(IdRange::only(7000))),
        (giving("7000:999", 5000), NotAdoptPod::ToOtherTenant(ids("7000:999"))),
        (giving("999:7000", 5000), NotAdoptPod::ToOtherTenant(ids("999:7000"))),
        (
            Chown { top_folder: "7000:0:0700".parse().ok(), ..giving("999:999", 5000) },
            NotAdoptPod::ToOtherTenant(ids("7000:0")),
        ),
        (Chown { fs_group: Some(7000), ..giving("999:999", 5000) }, NotAdoptPod::Arguments),
        (Chown { to: IdRange::between(999, 7000), ..giving("999:999", 5000) }, NotAdoptPod::Arguments),
    ] {
        assert_eq!(shop.admitted(Some(chown)), Err(fault));
    }
}

#[test]
fn the_first_owner_is_recorded_once_and_undo_leads_back_to_it() {
    let mut shop = Shop::new([]);
    // The second is what a run finds after the first was killed.
    for found in [survey("0:0:0777", &[("999:26", 9), ("0:0", 2)]), survey("5000:5000:0777", &[("0:0", 1)])] {
        let mut journal = shop.journal();
        journal.note("shop", &shop.change(&Ok(found)).unwrap());
        shop.record = Some(journal.unfinished());
    }
    shop.record = shop.journal().finished(true);

    let shop = shop.under(PodMode::Isolate).going_to(Goal::Undo);
    let [there, _] = shop.both_ways(survey("5000:5000:2770", &[("5000:5000", 10)]));
    assert_eq!(there, "--to=999/1 --group=26 --keep-open --top-folder=0:0:0777 --from=5000/1");
    assert!(joined(shop.plan().warnings, "").contains("had 1 file with other IDs than 999:26"));
    let to = shop.journal().run.to;
    assert_eq!([to.label(PodMode::Off), to.label(PodMode::Isolate)], [None, Some(PodMode::Off)]);
    assert_eq!(shop.journal().finished(true), None);

    // Also if something has removed the label meanwhile.
    assert_eq!(shop.clone().under(PodMode::Off).journal().finished(false), shop.record);
}

#[test]
fn a_stored_record_opens_whole() {
    let stored: Value =
        serde_json::from_str(&testbed::repository::read("tests/data/move-record-v1.json")).unwrap();
    assert_eq!(json!(typed::<MoveRecord>(&stored)), stored);
}

#[test]
fn an_undo_does_not_pass_over_files_from_before_a_reassign() {
    let mark = json!({"metadata": {"annotations": {"nsalloc.dev/uid-range": "4000/100,5000/100"}}});
    let shop = Shop::new([]).patched("PersistentVolume", &mark).under(PodMode::Isolate).going_to(Goal::Undo);
    let found = Ok(survey("4000:4000:2770", &[("4000:4000", 2)]));
    let obstacles = shop.open().1.changes(&[(&shop.plan().claims[0], &found)], false).unwrap_err();
    assert_eq!(ids_of(&obstacles), "former-range");
}
