//! Reads what is in the namespaces, and keeps only one namespace's objects at a time.
//!
//! The API server lists objects in the order of their keys, which begin with the namespace. So one list of each kind,
//! read side by side, gives each namespace's contents in turn.

use std::collections::{BTreeMap, VecDeque};

use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        autoscaling::v1::HorizontalPodAutoscaler,
        core::v1::{LimitRange, PersistentVolumeClaim, ResourceQuota},
        policy::v1::PodDisruptionBudget,
    },
};
use kube::{Api, Client, api::ListParams};
use tokio::{sync::mpsc, task::yield_now};

use super::Reader;
use crate::{
    k8s::{
        api::{ApiError, Object, PAGE_SIZE, call_with_retries},
        workloads::{self, StoredWorkload},
    },
    model::{
        cluster::{Contents, Limits, Read, WorkloadKind},
        values::Namespace,
    },
};

/// Each namespace that is read by itself takes a dozen requests.
const MOST_READ_ONE_BY_ONE: usize = 10;

/// How much of a namespace to read. Each has all that those before it have.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Workloads,
    Claims,
    Limits,
    Everything,
}

impl Reader {
    pub async fn contents(&self, namespace: &str, depth: Depth) -> Read<Contents> {
        Lists::new(&self.client, Some(namespace)).take(namespace, depth).await
    }

    /// What `judge` makes of each of `namespaces`, by name.
    pub async fn map_contents<'a, T>(
        &self,
        mut namespaces: Vec<&'a Namespace>,
        depth: Depth,
        judge: impl Fn(&Namespace, Read<Contents>) -> T,
    ) -> BTreeMap<&'a str, T> {
        let mut results = BTreeMap::new();
        if namespaces.len() > MOST_READ_ONE_BY_ONE {
            namespaces.sort_by_cached_key(|namespace| key_of(&namespace.name));
            let mut lists = Lists::new(&self.client, None);
            for namespace in &namespaces {
                results.insert(&*namespace.name, judge(namespace, lists.take(&namespace.name, depth).await));
                // On one thread, this is when the next pages are asked for.
                yield_now().await;
            }
            // Kubernetes does not promise that order, and a store other than etcd may have another.
            if lists.were_in_order(depth).await {
                return results;
            }
        }
        for namespace in namespaces {
            results.insert(&namespace.name, judge(namespace, self.contents(&namespace.name, depth).await));
        }
        results
    }
}

/// So `a-b` comes before `a`.
fn key_of(namespace: &str) -> String {
    format!("{namespace}/")
}

struct Lists {
    workloads: Vec<(WorkloadKind, List<StoredWorkload>)>,
    claims: List<PersistentVolumeClaim>,
    ranges: List<LimitRange>,
    quotas: List<ResourceQuota>,
    autoscalers: List<HorizontalPodAutoscaler>,
    budgets: List<PodDisruptionBudget>,
}

impl Lists {
    /// They are of one namespace, or of all.
    fn new(client: &Client, namespace: Option<&str>) -> Self {
        let of_kind = |kind| {
            let mut list = List::new("list workloads", workloads::api(client, namespace, kind));
            // A cluster may have very many, and only `explain` looks at one.
            if kind == WorkloadKind::Pod && namespace.is_none() {
                list.params = list.params.fields("status.phase!=Succeeded,status.phase!=Failed");
            }
            (kind, list)
        };
        Self {
            workloads: WorkloadKind::ALL.iter().copied().map(of_kind).collect(),
            claims: List::typed("list volume claims", client, namespace),
            ranges: List::typed("list limit ranges", client, namespace),
            quotas: List::typed("list quotas", client, namespace),
            autoscalers: List::typed("list autoscalers", client, namespace),
            budgets: List::typed("list disruption budgets", client, namespace),
        }
    }

    async fn take(&mut self, namespace: &str, depth: Depth) -> Read<Contents> {
        let mut all = Vec::new();
        for (kind, list) in &mut self.workloads {
            for stored in list.take(namespace).await? {
                all.push(workloads::read(*kind, stored)?);
            }
        }
        let mut contents = Contents::new(all);
        if depth >= Depth::Claims {
            contents.claims = self.claims.take(namespace).await;
        }
        if depth >= Depth::Limits {
            let (ranges, quotas) = (self.ranges.take(namespace).await, self.quotas.take(namespace).await);
            contents.limits = ranges.and_then(|ranges| Ok(Limits { ranges, quotas: quotas? }));
        }
        if depth >= Depth::Everything {
            contents.autoscalers = self.autoscalers.take(namespace).await?;
            contents.budgets = self.budgets.take(namespace).await?;
        }
        Ok(contents)
    }

    /// Reads each to its end, where an object of an earlier namespace could still be.
    async fn were_in_order(mut self, depth: Depth) -> bool {
        drop(self.take("~", depth).await);
        let others = [self.claims.is_in_order, self.ranges.is_in_order, self.quotas.is_in_order];
        self.workloads.iter().map(|(_, list)| list.is_in_order).chain(others).all(|is_in_order| is_in_order)
    }
}

/// A consistent list. A task reads a page ahead, so that the API server works while the last one is judged.
struct List<K> {
    action: &'static str,
    api: Api<K>,
    params: ListParams,
    /// None until it is first needed.
    pages: Option<mpsc::Receiver<Result<Vec<K>, ApiError>>>,
    page: Result<VecDeque<K>, ApiError>,
    last_key: String,
    is_in_order: bool,
}

impl<K: Object<DynamicType = (), Scope = NamespaceResourceScope>> List<K> {
    fn typed(action: &'static str, client: &Client, namespace: Option<&str>) -> Self {
        let in_one = namespace.map(|name| Api::namespaced(client.clone(), name));
        Self::new(action, in_one.unwrap_or_else(|| Api::all(client.clone())))
    }
}

impl<K: Object> List<K> {
    fn new(action: &'static str, api: Api<K>) -> Self {
        let (params, page) = (ListParams::default().limit(PAGE_SIZE), Ok(VecDeque::new()));
        Self { action, api, params, pages: None, page, last_key: String::new(), is_in_order: true }
    }

    /// The objects of `namespace`. Those of the namespaces before it are passed over.
    async fn take(&mut self, namespace: &str) -> Read<Vec<K>> {
        let (wanted, mut taken) = (key_of(namespace), Vec::new());
        let pages =
            self.pages.get_or_insert_with(|| read_ahead(self.action, self.api.clone(), self.params.clone()));
        loop {
            let page = self.page.as_mut().map_err(|error| error.clone())?;
            let Some(next) = page.front() else {
                let Some(following) = pages.recv().await else { return Ok(taken) };
                self.page = following.map(Into::into);
                continue;
            };
            let key = key_of(next.meta().namespace.as_deref().unwrap_or_default());
            if key > wanted {
                return Ok(taken);
            }
            taken.extend(page.pop_front().filter(|_| key == wanted));
            self.is_in_order &= self.last_key <= key;
            self.last_key = key;
        }
    }
}

fn read_ahead<K: Object>(
    action: &'static str,
    api: Api<K>,
    mut params: ListParams,
) -> mpsc::Receiver<Result<Vec<K>, ApiError>> {
    let (sender, pages) = mpsc::channel(1);
    tokio::spawn(async move {
        while let Ok(room) = sender.reserve().await {
            let page = call_with_retries(action, || api.list(&params)).await;
            let token = page.as_ref().ok().and_then(|page| page.metadata.continue_.clone());
            params.continue_token = token.filter(|token| !token.is_empty());
            room.send(page.map(|page| page.items));
            if params.continue_token.is_none() {
                return;
            }
        }
    });
    pages
}
