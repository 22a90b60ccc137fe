//! Trees with many owners, groups and modes.

use std::{
    collections::BTreeMap,
    os::unix::fs::{lchown, symlink},
};

use rand::seq::IndexedRandom;

use super::*;

/// Every path below a folder, and that itself, with its owner, group and mode.
pub type Listing = BTreeMap<PathBuf, String>;

/// Fills `top` at random. It also gets the folder `common`, which is root's and open to all.
pub fn generate(top: &Path) {
    let (mut random, mut folders) = (rand::rng(), vec![top.to_owned()]);
    for number in 0..200 {
        let path = folders.choose(&mut random).unwrap().join(format!("generated-{number}"));
        let [uid, gid] = [(); 2].map(|()| *[0, 26, 33, 999, 1000, 65534].choose(&mut random).unwrap());
        let mode = match number % 10 {
            0 => symlink("secret", &path).map(|()| None),
            // A folder keeps its set-ID bits.
            1 | 2 => fs::create_dir(&path).map(|()| Some(rand::random_range(0..=0o7777))),
            _ => fs::write(&path, "").map(|()| Some(rand::random_range(0..=0o1777))),
        };
        lchown(&path, Some(uid), Some(gid)).unwrap();
        if let Some(mode) = mode.unwrap() {
            fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        }
        folders.extend(path.is_dir().then_some(path));
    }
    fs::create_dir(top.join("common")).unwrap();
    fs::set_permissions(top.join("common"), Permissions::from_mode(0o777)).unwrap();
}

pub fn list(top: &Path) -> Listing {
    let mut listing = Listing::from([(top.to_owned(), state_of(top))]);
    if fs::symlink_metadata(top).unwrap().is_dir() {
        listing.extend(fs::read_dir(top).unwrap().flat_map(|entry| list(&entry.unwrap().path())));
    }
    listing
}

#[track_caller]
pub fn assert_has(top: &Path, expected: &Listing) {
    let found = list(top);
    let differing: Vec<_> = found.iter().filter(|&(path, state)| expected.get(path) != Some(state)).collect();
    assert!(
        differing.is_empty() && found.len() == expected.len(),
        "{differing:#?} in place of {expected:#?}"
    );
}

impl Tenant<'_> {
    pub async fn restart_pods(&self) {
        self.kubectl("delete pods --all").await;
        eventually_eq("its new pods", "true true".to_owned(), async || {
            self.kubectl("get pods -o jsonpath={.items[*].status.containerStatuses[0].ready}").await
        })
        .await;
    }
}

async fn a_rollback_is_exact_also_under_the_policy_always(node: &Node) {
    let mut workload = app_that_breaks();
    workload["spec"]["template"]["spec"]["securityContext"]["fsGroupChangePolicy"] = "Always".into();
    let tenant = Tenant::start(node, "always", &workload).await;
    generate(&tenant.folder);
    let before = list(&tenant.folder);
    assert_eq!(tenant.adopt(&[SHORT]).await.code, Some(2));
    assert_has(&tenant.folder, &before);
    tenant.remove().await;
}

async fn a_paused_workload_keeps_its_closed_folder(node: &Node) {
    let tenant = Tenant::start(node, "paused", &app()).await;
    chown(&tenant.folder, Some(999), Some(999)).unwrap();
    fs::set_permissions(&tenant.folder, Permissions::from_mode(0o700)).unwrap();
    tenant.kubectl("rollout pause deployment/app").await;
    let (before, own) = (list(&tenant.folder), node.own_uid(&tenant.name).await);
    tenant.adopt(&[]).await.success();
    tenant.restart_pods().await;
    tenant.assert_is_isolated().await;
    assert_eq!(state_of(&tenant.folder), format!("{own}:{own}:700"));

    tenant.adopt(&["--undo"]).await.success();
    assert_has(&tenant.folder, &before);
    assert!(!tenant.kubectl("get pv/paused-data -o yaml").await.contains("fs-group"));
    tenant.remove().await;
}

async fn a_skipped_claim_stays_as_it_is(node: &Node) {
    let mut workload = app();
    workload["spec"]["template"]["spec"]["containers"][0]["command"][2] = STAY.into();
    let tenant = Tenant::start(node, "skipping", &workload).await;
    let before = list(&tenant.folder);
    tenant.adopt(&["--skip-claim=data"]).await.success();
    tenant.restart_pods().await;
    assert_has(&tenant.folder, &before);
    tenant.remove().await;
}

#[tokio::test]
async fn no_mode_changes() {
    let node = &Node::shared().await;
    tokio::join!(
        a_rollback_is_exact_also_under_the_policy_always(node),
        a_paused_workload_keeps_its_closed_folder(node),
        a_skipped_claim_stays_as_it_is(node),
    );
}
