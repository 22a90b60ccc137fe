mod advice;
mod owners;
mod plan;
mod readiness;
mod restart;
mod transaction;

use serde_json::{Value, json};

use super::{record::Journal, *};
use crate::model::{
    assess::{Finding, pods::TenantView},
    cluster::{Contents, Workload, fixtures::*},
    storage::files::{Survey, VolumeError},
    text::joined,
    values::{Key, PodMode},
};

fn template() -> Value {
    json!({"spec": {
        "securityContext": {"runAsUser": 999},
        "containers": [{"name": "app", "image": "app"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }})
}

fn workload(kind: &str, spec: &Value) -> Value {
    object(kind, "shop/db", spec)
}

fn deployment() -> Value {
    workload("Deployment", &json!({"template": template()}))
}

fn read(object: &Value) -> Workload {
    read_workload(object).unwrap()
}

/// A running pod of the workload of this kind.
fn pod_of(kind: &str) -> Value {
    let owners = json!([{"controller": true, "uid": format!("{kind} shop/db")}]);
    with(workload("Pod", &template()["spec"]), &json!({"metadata": {"ownerReferences": owners}}))
}

fn ids_of(findings: &[Finding]) -> String {
    joined(findings.iter().map(|finding| finding.id), " ")
}

/// The tenant has 5000/100 and the claim `data`. Its neighbour has 7000/100, and was granted the group 60.
#[derive(Clone)]
struct Shop {
    objects: Objects,
    options: MoveOptions,
    record: Option<MoveRecord>,
}

fn with_ids(range: &str, groups: &str) -> Value {
    json!({"metadata": {"annotations": {Key::Range.annotation(): range, Key::Groups.annotation(): groups}}})
}

impl Shop {
    fn new(more: impl IntoIterator<Item = Value>) -> Self {
        let blog = with(tenant("blog", 2, ""), &with_ids("7000/100", "7000/100,60/1"));
        let shop = with(tenant("shop", 0, ""), &with_ids("5000/100", "5000/100"));
        let own = [blog, shop, volume("shop", "Bound", &local("/data")), claim("shop")];
        Self {
            objects: Objects::installed(own.into_iter().chain(more)),
            options: MoveOptions::default(),
            record: None,
        }
    }

    /// Changes the last object of that kind.
    fn patched(mut self, kind: &str, patch: &Value) -> Self {
        self.objects.patch(kind, patch);
        self
    }

    fn under(self, mode: PodMode) -> Self {
        self.patched(
            "Namespace",
            &json!({"metadata": {"labels": {"nsalloc.dev/pods": mode.is_on().then_some(mode)}}}),
        )
    }

    fn going_to(mut self, goal: Goal) -> Self {
        self.options.goal = goal;
        self
    }

    /// What they borrow is leaked, which keeps the tests short.
    fn open(&self) -> (TenantView<'static>, Move<'static>) {
        let cluster = Box::leak(Box::new(self.objects.snapshot()));
        cluster.move_records = Ok(self
            .record
            .iter()
            .map(|record| ("Namespace shop".into(), json!(record).to_string()))
            .collect());
        let (namespace, contents) =
            (cluster.namespace("shop").unwrap(), Box::leak(Box::new(self.objects.contents("shop"))));
        let view = TenantView::new(cluster, namespace, contents, cluster.with_volumes().unwrap()).unwrap();
        let moving = Move::new(cluster, namespace, &view, &self.options).unwrap();
        (view, moving)
    }

    fn journal(&self) -> Journal {
        self.open().1.journal
    }

    fn plan(&self) -> Plan {
        let (view, moving) = self.open();
        Plan::new(&view, &moving).unwrap()
    }

    /// Once its claim has been read.
    fn plan_with(&self, found: Result<Survey, VolumeError>) -> Plan {
        let (view, mut moving) = self.open();
        moving.observed.surveys.insert("data".into(), found);
        Plan::new(&view, &moving).unwrap()
    }

    fn obstacles(&self) -> String {
        ids_of(&self.plan().obstacles)
    }
}
