//! Volumes that outlive their namespaces. Any request for one may fail.

use std::{
    cell::RefCell,
    collections::{BTreeSet, VecDeque},
    time::Instant,
};

use k8s_openapi::api::core::v1::{Namespace, PersistentVolume};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use serde_json::json;
use testbed::{Admin, Values};

use super::{LEASE, checker::Checker};
use crate::volumes::volume;

/// The oldest is deleted to make room, and its block comes free.
const MOST_KEPT: usize = 4;

pub struct RetainedVolumes<'a> {
    api: Api<PersistentVolume>,
    checker: &'a RefCell<Checker>,
    names: RefCell<VecDeque<String>>,
}

fn mark_of(volume: &PersistentVolume) -> &str {
    volume.annotations().get("nsalloc.dev/uid-range").map_or("", String::as_str)
}

impl<'a> RetainedVolumes<'a> {
    pub fn new(admin: &Admin, checker: &'a RefCell<Checker>) -> Self {
        Self { api: Api::all(admin.client()), checker, names: RefCell::default() }
    }

    /// Gives a namespace that is about to be deleted a volume. The checker learns of it only if it gets marked in time.
    pub async fn leave_one(&self, namespace: &Namespace) -> kube::Result<()> {
        let (name, range) = (namespace.uid().unwrap(), Values::of(namespace).range);
        let spec = json!({"hostPath": {"path": format!("/{name}")}, "claimRef": {"namespace": namespace.name_any(), "name": "data"}});
        self.api
            .create(&PostParams::default(), &serde_json::from_value(volume(&name, spec)).unwrap())
            .await?;
        self.names.borrow_mut().push_front(name.clone());
        self.set_phase(&name, "Bound").await?;
        let began = Instant::now();
        while began.elapsed() < LEASE {
            if mark_of(&self.api.get(&name).await?) == range && !range.is_empty() {
                self.checker.borrow_mut().note_volume(&name, &name);
                break;
            }
            tokio::time::sleep(LEASE / 20).await;
        }
        self.set_phase(&name, "Released").await?;
        self.delete_oldest().await
    }

    async fn set_phase(&self, name: &str, phase: &str) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"status": {"phase": phase}}));
        self.api.patch_status(name, &PatchParams::default(), &patch).await.map(drop)
    }

    async fn delete_oldest(&self) -> kube::Result<()> {
        if self.names.borrow().len() <= MOST_KEPT {
            return Ok(());
        }
        let name = self.names.borrow_mut().pop_back().unwrap();
        self.checker.borrow_mut().forget_volume(&name);
        let unprotect = Patch::Merge(json!({"metadata": {"finalizers": null}}));
        self.api.patch(&name, &PatchParams::default(), &unprotect).await?;
        self.api.delete(&name, &DeleteParams::default()).await.map(drop)
    }

    pub async fn marked_ranges(&self) -> BTreeSet<String> {
        let volumes = self.api.list(&ListParams::default()).await.unwrap();
        let ranges = volumes.iter().flat_map(|volume| mark_of(volume).split(','));
        ranges.filter(|range| !range.is_empty()).map(Into::into).collect()
    }
}
