//! What the birth, claim and update webhooks share: they run the allocator's transaction for a write that the API
//! server makes, and put its result into words for the requester.

use std::{sync::Arc, time::Instant};

use super::{
    access::Access,
    fresh_namespaces::FreshNamespaces,
    mode,
    rejection::{Denial, OverlapNotice, Rejection},
    review::{Admission, Request, ReviewedNamespace, Verdict},
};
use crate::{
    allocator::{AgreeError, Allocator, Grant},
    k8s::Events,
    model::{
        allocation::{Edit, Intent, NameCameBack, Overlap, Problem, Refusal},
        values::{Name, Namespace, Written, could_be_name},
    },
    telemetry::Metrics,
};

pub struct NamespaceAdmission {
    allocator: Arc<Allocator>,
    namespaces: Arc<FreshNamespaces>,
    access: Access,
    events: Events,
    metrics: Metrics,
}

impl NamespaceAdmission {
    pub fn new(
        allocator: Arc<Allocator>,
        namespaces: Arc<FreshNamespaces>,
        access: Access,
        events: Events,
        metrics: Metrics,
    ) -> Self {
        Self { allocator, namespaces, access, events, metrics }
    }

    /// Refuses an edit that needs `assign` from a requester who lacks it.
    pub async fn authorize(&self, request: &Request, edit: &Edit<'_>) -> Result<(), Rejection> {
        // First, so that a misspelling is not taken for a lack of permission.
        mode::check(edit)?;
        self.access.authorize(request, edit).await
    }

    /// Registers the values that a new namespace brings, and adds those that it lacks.
    pub async fn create(&self, request: &Request, new: &ReviewedNamespace) -> Verdict {
        let (namespace, name) = (&new.namespace, &new.namespace.name);
        if !could_be_name(name) {
            return Err(Denial::BadName(name.clone()).into());
        }
        if self.exists(name).await? {
            if namespace.written.is_empty() {
                // The API server refuses it, and no block is spent.
                return Ok(Admission::default());
            }
            // Values must not pass unclaimed, since the namespace may be gone by the time they are stored.
            return Err(Denial::AlreadyExists(name.clone()).into());
        }
        let (values, mut warnings) =
            self.agree(request, &Edit { old: &Namespace::default(), new: namespace }).await?;
        if let Some(notice) = NameCameBack::find(name, &values.values(), &self.allocator.holdings()) {
            warnings.push(format!("namespace {name:?}: {notice}"));
            if !request.dry_run {
                self.events.about_namespace(namespace, NameCameBack::REASON, notice);
            }
        }
        Ok(Admission { patch: new.annotate(values.missing_from(&namespace.written).annotations()), warnings })
    }

    async fn exists(&self, name: &str) -> Result<bool, Rejection> {
        if !self.allocator.holdings().contains(name) {
            return Ok(false);
        }
        // The index may have yet to show its deletion.
        Ok(self.namespaces.read(name).await?.is_some())
    }

    /// Enters the edit in the ledger. Returns the namespace's values, and the warnings for the requester.
    pub async fn agree(
        &self,
        request: &Request,
        edit: &Edit<'_>,
    ) -> Result<(Written, Vec<String>), Rejection> {
        let (began, name) = (Instant::now(), &edit.new.name);
        let malformed = edit.malformed();
        if !malformed.is_empty() {
            return Err(Denial::Invalid { name: name.clone(), problem: Problem::Malformed(malformed) }.into());
        }
        if let Err(bad_group) = edit.new.named_group(&edit.new.written.values()) {
            return Err(Denial::Invalid { name: name.clone(), problem: bad_group.into() }.into());
        }

        let on_conflict = self.allocator.ready()?.config().on_conflict;
        let intent = if request.is_create() {
            Intent::change_and_fill(&edit.old.written, edit.new.clone(), on_conflict)
        } else {
            Intent::change(&edit.old.written, edit.new.clone(), on_conflict)
        };
        let granted = if request.dry_run {
            self.allocator.preview_admission(&intent)
        } else {
            self.allocator.admit(&intent).await
        };
        let Grant { values, overlap, has_new_block, shortfall } = match granted {
            Ok(grant) => grant,
            Err(error) => return Err(self.reject(request, &intent, error).await),
        };
        if has_new_block && !request.dry_run {
            self.metrics.allocation_duration.observe(began.elapsed().as_secs_f64());
        }

        let mut warnings = Vec::new();
        if let Some(range) = intent.wanted.values.range
            && intent.wanted.values.includes_root()
        {
            warnings.push(format!("namespace {name:?}: {}", Problem::IncludesRoot(range)));
        }
        if let Some(overlap) = overlap {
            warnings
                .push(self.notice(request, name, overlap, "run `nsalloc reassign` on it").await.to_string());
        } else {
            warnings.extend(self.warning_of_rename(&intent)?);
        }
        if let Some(cause) = shortfall {
            warnings.push(format!("namespace {name:?} has to wait for its values: {cause}"));
        }
        Ok((values, warnings))
    }

    /// For IDs that are on a volume whose namespace is gone.
    fn warning_of_rename(&self, intent: &Intent) -> Result<Option<String>, Rejection> {
        if !intent.wants_other_ids {
            return Ok(None);
        }
        let (config, holdings) = (self.allocator.config()?, self.allocator.holdings());
        let name = &intent.wanted.namespace.name;
        let warning = holdings.foreign_volumes(&intent.wanted, &config.geometry).next().map(|(ids, volume)| {
            format!(
                "namespace {name:?}: the files on volume {:?} have {ids}, from a namespace of another name; \
                 unless this is that tenant, run `nsalloc reassign {name}`",
                volume.name
            )
        });
        Ok(warning)
    }

    async fn reject(&self, request: &Request, intent: &Intent, error: AgreeError) -> Rejection {
        let name = intent.wanted.namespace.name.clone();
        let denial = match error {
            AgreeError::Store(error) => return error.into(),
            AgreeError::Register(refusal @ Refusal::TooWide { .. }) => {
                Denial::TooWide { name, values: intent.wanted.values.clone(), refusal }
            }
            AgreeError::Register(refusal) => {
                Denial::TryAgain { name, values: intent.wanted.values.clone(), refusal }
            }
            AgreeError::ChoosePool(no_pool) => Denial::Invalid { name, problem: no_pool.into() },
            AgreeError::Overlap(overlap) => {
                let way_out = if request.is_create() {
                    "remove the annotations for a new block"
                } else {
                    "choose other values"
                };
                Denial::Overlap(self.notice(request, &name, overlap, way_out).await)
            }
        };
        denial.into()
    }

    async fn notice(
        &self,
        request: &Request,
        name: &Name,
        overlap: Overlap,
        way_out: &'static str,
    ) -> OverlapNotice {
        let may_see_other = self.access.may_see(request, &overlap.other).await;
        OverlapNotice { name: name.clone(), overlap, may_see_other, way_out }
    }
}
