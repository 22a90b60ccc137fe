//! Users who create, restore, strip and delete namespaces. Any of their requests may fail.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use axum::http::{Method, Request};
use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, api::ListParams};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use testbed::{Admin, Caller, GROUPS, LEVEL, RANGE, Values, eventually_eq};

use super::{
    BLOCKS, WINDOW, checker::Checker, history::BROUGHT, rig::UNGUARDED, tally::Tally,
    volumes::RetainedVolumes,
};

const USERS: u64 = 4;
/// Few, so that names come back as new namespaces.
const NAMES_PER_USER: u32 = 6;
const BACKUPS: usize = 12;

const CREATE: &str = "operation: create";
const CREATE_UNGUARDED: &str = "operation: create past the webhook";
const RESTORE: &str = "operation: restore under the same name";
const RESTORE_RENAMED: &str = "operation: restore under another name";
const STRIP: &str = "operation: strip";
const STRIP_UNGUARDED: &str = "operation: strip in part, past the webhook";
const DELETE: &str = "operation: delete";
const FINALIZE: &str = "operation: finalize";
const INVALID_CREATE: &str = "operation: create that is refused after admission";
const DIRECT_POST: &str = "operation: review posted straight to the port";
pub const REQUIRED: [&str; 10] = [
    INVALID_CREATE,
    DIRECT_POST,
    CREATE,
    CREATE_UNGUARDED,
    RESTORE,
    RESTORE_RENAMED,
    STRIP,
    STRIP_UNGUARDED,
    DELETE,
    FINALIZE,
];

pub struct Workload<'a> {
    admin: &'a Admin,
    checker: &'a RefCell<Checker>,
    tally: &'a Tally,
    began: Instant,
    /// What each name had last.
    own_backups: RefCell<HashMap<String, Values>>,
    /// Of the namespaces deleted last. Some are still Terminating, and some blocks have a new holder.
    backups: RefCell<VecDeque<Values>>,
    pub volumes: RetainedVolumes<'a>,
}

impl<'a> Workload<'a> {
    pub fn new(admin: &'a Admin, checker: &'a RefCell<Checker>, tally: &'a Tally, began: Instant) -> Self {
        Self {
            admin,
            checker,
            tally,
            began,
            own_backups: RefCell::default(),
            backups: RefCell::default(),
            volumes: RetainedVolumes::new(admin, checker),
        }
    }

    pub async fn run(&self, seed: u64, is_over: &Cell<bool>) {
        let users = (0..USERS).map(async |user| {
            let mut rng = StdRng::seed_from_u64(seed ^ user);
            while !is_over.get() {
                let index = rng.random_range(0..NAMES_PER_USER);
                self.step(&format!("tenant-{user}-{index}"), index % 3 == 0, &mut rng).await;
                tokio::time::sleep(Duration::from_millis(rng.random_range(0..200))).await;
            }
        });
        futures::future::join_all(users).await;
    }

    /// Requests that come to nothing, but reach the ledger first.
    pub async fn run_in_vain(&self, seed: u64, caller: &Caller, is_over: &Cell<bool>) {
        let mut rng = StdRng::seed_from_u64(seed);
        while !is_over.get() {
            let name = format!("tenant-0-{}", rng.random_range(0..2 * NAMES_PER_USER));
            let roll = rng.random_range(0..4);
            if roll < 2 {
                let key = if roll == 0 { "name" } else { "generateName" };
                let invalid = json!({"metadata": {key: name, "labels": {"team": "not a label"}}});
                let request = Request::post("/api/v1/namespaces").header("content-type", "application/json");
                let reply =
                    self.admin.client().request_text(request.body(invalid.to_string().into()).unwrap()).await;
                if matches!(reply, Err(kube::Error::Api(status)) if status.code == 422) {
                    self.tally.add(INVALID_CREATE);
                }
            } else {
                let (start, blocks) = (rng.random_range(0..BLOCKS), [1, 2, BLOCKS][rng.random_range(0..3)]);
                let range = format!("{}/{}", 1_000_000_000 + start * 10_000, blocks * 10_000);
                let (path, metadata) = match roll {
                    2 => ("/namespaces/birth", json!({"name": name})),
                    _ => ("/namespaces/claim", json!({"name": name, "annotations": {RANGE: range}})),
                };
                // A replica that is stopped answers only when it is woken.
                if let Ok((200, _)) =
                    tokio::time::timeout(WINDOW, caller.pretend_to_create(path, metadata)).await
                {
                    self.tally.add(DIRECT_POST);
                }
            }
            tokio::time::sleep(Duration::from_millis(rng.random_range(0..1500))).await;
        }
    }

    /// A Terminating namespace is owed no values, so none may be left when all must be served.
    pub async fn finish_deletions(&self) {
        eventually_eq("the Terminating namespaces", 0, async || {
            let mut all = self.admin.namespaces().list(&ListParams::default()).await.unwrap().items;
            all.retain(|namespace| namespace.metadata.deletion_timestamp.is_some());
            for namespace in &all {
                self.finalize(namespace.clone()).await;
            }
            all.len()
        })
        .await;
    }

    async fn step(&self, name: &str, is_unguarded: bool, rng: &mut StdRng) {
        let (roll, pick) = (rng.random_range(0..100), rng.random_range(0..BACKUPS));
        let Ok(found) = self.admin.namespaces().get_opt(name).await else { return };
        match (found, roll) {
            (None, 0..15) => self.restore(name, is_unguarded).await,
            (None, 15..35) => {
                let backup = self.backups.borrow().get(pick).cloned();
                if let Some(backup) = backup {
                    self.create(RESTORE_RENAMED, name, is_unguarded, Some(backup)).await;
                }
            }
            (None, _) => {
                self.create(if is_unguarded { CREATE_UNGUARDED } else { CREATE }, name, is_unguarded, None)
                    .await;
            }
            (Some(found), _) if found.metadata.deletion_timestamp.is_some() => {
                if self.finalize(found).await && roll < 30 {
                    self.restore(name, is_unguarded).await;
                }
            }
            (Some(_), 0..45) => {
                // Past the webhook the range stays: a full strip is undone only if a running replica saw
                // the values, and here both get killed.
                let (what, annotations) = match (is_unguarded, pick % 3) {
                    (false, _) => (STRIP, json!({RANGE: null, GROUPS: null, LEVEL: null})),
                    (true, 0) => (STRIP_UNGUARDED, json!({GROUPS: null})),
                    (true, 1) => (STRIP_UNGUARDED, json!({LEVEL: null})),
                    (true, _) => (STRIP_UNGUARDED, json!({GROUPS: null, LEVEL: null})),
                };
                let patch = json!({"metadata": {"annotations": annotations}});
                self.send(what, Method::PATCH, &format!("/{name}"), patch).await;
            }
            (Some(found), _) => {
                self.back_up(&found);
                if roll >= 90 {
                    let _ = self.volumes.leave_one(&found).await;
                }
                self.send(DELETE, Method::DELETE, &format!("/{name}"), json!({})).await;
            }
        }
    }

    fn back_up(&self, namespace: &Namespace) {
        let values = Values::of(namespace);
        if values.is_complete() {
            self.own_backups.borrow_mut().insert(namespace.name_any(), values.clone());
            let mut backups = self.backups.borrow_mut();
            backups.push_front(values);
            backups.truncate(BACKUPS);
        }
    }

    async fn restore(&self, name: &str, is_unguarded: bool) {
        let backup = self.own_backups.borrow().get(name).cloned();
        if backup.is_some() {
            self.create(RESTORE, name, is_unguarded, backup).await;
        }
    }

    async fn create(&self, what: &str, name: &str, is_unguarded: bool, backup: Option<Values>) {
        let mut metadata = json!({"name": name});
        if is_unguarded {
            metadata["labels"][UNGUARDED] = "true".into();
        }
        if let Some(backup) = backup {
            metadata["annotations"] = json!(backup.annotations());
            metadata["annotations"][BROUGHT] = backup.range.into();
        }
        self.send(what, Method::POST, "", json!({"metadata": metadata})).await;
    }

    async fn finalize(&self, mut namespace: Namespace) -> bool {
        self.checker.borrow_mut().expect_deletion(&namespace.uid().unwrap(), self.began.elapsed());
        namespace.spec = None;
        self.send(FINALIZE, Method::PUT, &format!("/{}/finalize", namespace.name_any()), json!(namespace))
            .await
    }

    async fn send(&self, what: &str, method: Method, path: &str, body: Value) -> bool {
        let format =
            if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        // The API server's 34 seconds, shrunk along with the window, keep the timing assumption on a slow machine.
        let uri = format!("/api/v1/namespaces{path}?timeout={}ms", WINDOW.as_millis() * 34 / 60);
        let request = Request::builder().method(method).uri(uri).header("content-type", format);
        let reply = self.admin.client().request_text(request.body(body.to_string().into()).unwrap()).await;
        self.tally.add(&if reply.is_ok() { what.into() } else { format!("{what} (refused or failed)") });
        reply.is_ok()
    }
}
