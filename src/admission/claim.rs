//! Values that a requester brings, at creation or later.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    Webhooks,
    review::{Rejection, Request},
};
use crate::{
    cluster::allocator::AllocationError,
    model::{
        config::OnConflict,
        edit::Edit,
        holdings::{Holder, Holdings, Overlap},
        ledger::Refusal,
        namespace::SHARED_ANNOTATION,
        problem::Problem,
    },
};

/// A rival's write usually lands or is confirmed within this, and then there is a real answer to give.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Granted {
    pub warnings: Vec<String>,
    /// Holders of the same blocks that the index may have yet to show.
    pub listed: Arc<Holdings>,
}

impl Webhooks {
    /// Enters the new values in the ledger, or refuses them.
    pub(super) async fn claim(&self, request: &Request, edit: &Edit<'_>) -> Result<Granted, Rejection> {
        let (name, wanted) = (&edit.new.name, Holder::new(edit.new.clone(), None));
        let malformed = edit.malformed();
        if !malformed.is_empty() {
            return Err(Rejection::Invalid(format!("namespace {name:?}: {}", Problem::Malformed(malformed))));
        }

        let give_up_at = Instant::now() + PATIENCE;
        let is_refused = self.allocator.ready()?.config().on_conflict == OnConflict::Refuse;
        let (conflict, listed) = loop {
            let known = self.allocator.conflict(&wanted, &Holdings::default())?;
            if request.dry_run || (is_refused && known.is_some()) {
                break (known, Arc::default());
            }
            match self.allocator.claim(&wanted, &edit.old.written.values()).await {
                Ok(listed) => break (self.allocator.conflict(&wanted, &listed)?, listed),
                Err(AllocationError::Refused(Refusal::Contended)) if Instant::now() < give_up_at => {
                    sleep(PAUSE).await;
                }
                Err(AllocationError::Refused(refusal)) => {
                    return Err(Rejection::TryAgain(format!(
                        "namespace {name:?}: {}: {refusal}",
                        wanted.values
                    )));
                }
                Err(AllocationError::Store(error)) => return Err(error.into()),
            }
        };

        let root = wanted.values.range.filter(|_| wanted.values.includes_root()).map(Problem::IncludesRoot);
        let mut warnings: Vec<String> =
            root.iter().map(|problem| format!("namespace {name:?}: {problem}")).collect();
        if let Some(Overlap { value, other }) = conflict {
            let other = if self.may_see(request, &other).await {
                format!("{other:?}")
            } else {
                "another namespace".into()
            };
            let way_out = if !is_refused {
                "run `nsalloc reassign` on it"
            } else if request.is_create() {
                "remove the annotations for a new block"
            } else {
                "choose other values"
            };
            let message = format!(
                "namespace {name:?}: {value} overlaps {other}; {way_out}, or set {SHARED_ANNOTATION}=true"
            );
            if is_refused {
                return Err(Rejection::Forbidden(message));
            }
            warnings.push(message);
        }
        Ok(Granted { warnings, listed })
    }
}
