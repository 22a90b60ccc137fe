//! Carries out the decision for one namespace: reserve, write, and roll back if the write was refused.

use std::sync::Arc;

use tokio::{sync::Semaphore, time::Instant};

use super::Controller;
use crate::{
    cluster::{
        allocator::{AllocationError, Allocator, Reservation},
        api::ApiError,
    },
    model::{
        decision::{Decision, Fill, decide},
        geometry::Block,
        holdings::Holder,
        ledger::{Ledger, Refusal},
        namespace::{Name, Namespace},
        problem::Problem,
    },
    telemetry::metrics::Category,
};

const CONCURRENT_PATCHES: usize = 64;
/// After this many lost races in a row, the namespace is retried with backoff.
const MOST_RACES: usize = 8;

#[derive(Clone, Copy)]
pub enum Next {
    /// Nothing until something changes.
    Done,
    Retry,
    /// It has a problem that only a change can end.
    Remind,
}

enum Write {
    Landed,
    /// Nothing of ours landed, and the decision no longer stands.
    Outdated,
    Failed(ApiError),
}

pub struct Reconciler<'a> {
    controller: &'a Controller,
    allocator: &'a Allocator,
    patches: Semaphore,
}

impl<'a> Reconciler<'a> {
    pub fn new(controller: &'a Controller) -> Self {
        Self { controller, allocator: &controller.allocator, patches: Semaphore::new(CONCURRENT_PATCHES) }
    }

    pub async fn reconcile(&self, name: &Name) -> Next {
        // The queue starts over once the replica is ready again.
        let Some((holder, decision, ledger)) = self.look(name) else { return Next::Done };
        let held = ledger.geometry().held_by([&holder.values]);
        if !ledger.has_taken(&held) {
            let values = holder.values.clone();
            let take = self
                .allocator
                .store
                .update(move |ledger, _| ledger.take(&ledger.geometry().held_by([&values])));
            if take.await.is_err() {
                return Next::Retry;
            }
        }
        let outcome = match decision {
            Decision::Nothing => Ok(Next::Done),
            Decision::Report(problem) => Err(problem),
            Decision::Fill(fill) => self.fill(&holder, &fill).await,
        };
        outcome.unwrap_or_else(|problem| self.report(&holder.namespace, &problem))
    }

    fn look(&self, name: &str) -> Option<(Holder, Decision, Arc<Ledger>)> {
        let ledger = self.allocator.ready().ok()?;
        let holdings = self.allocator.index.holdings();
        let holder = holdings.get(name)?;
        Some((holder.clone(), decide(holder, &holdings, ledger.geometry()), ledger))
    }

    fn report(&self, namespace: &Namespace, problem: &Problem) -> Next {
        // It may have been served or deleted meanwhile.
        if self.look(&namespace.name).is_none_or(|(_, decision, _)| decision == Decision::Nothing) {
            return Next::Retry;
        }
        if self.controller.board.post(&namespace.name, problem) {
            self.controller.events.about_namespace(namespace, problem.reason(), problem);
        }
        match problem {
            // Retried too, since room or an end may come without a change that the queue sees.
            Problem::WriteFailed(_) | Problem::Ledger(_) | Problem::Overlap(_) => Next::Retry,
            _ => Next::Remind,
        }
    }

    async fn fill(&self, holder: &Holder, fill: &Fill) -> Result<Next, Problem> {
        let send_by = self.allocator.window.send_by();
        let reservation = match self.agree(holder, fill).await {
            Ok(Ok(reservation)) => reservation,
            Ok(Err(problem)) => return Err(problem),
            Err(
                AllocationError::Refused(Refusal::Contended | Refusal::Crowded) | AllocationError::Store(_),
            ) => {
                return Ok(Next::Retry);
            }
            Err(AllocationError::Refused(refusal)) => return Err(refusal.into()),
        };
        let write = self.write(holder, fill, reservation.as_ref().map(Reservation::block), send_by).await;
        let may_have_landed = match &write {
            Write::Landed => true,
            Write::Outdated => false,
            Write::Failed(error) => !error.is_refusal(),
        };
        self.allocator.settle(reservation, may_have_landed).await;
        match write {
            Write::Landed => Ok(Next::Done),
            Write::Outdated => Ok(Next::Retry),
            Write::Failed(error) => {
                self.allocator.metrics.count_error(Category::Write);
                Err(Problem::WriteFailed(error.cause().into()))
            }
        }
    }

    /// Gets the ledger's leave to write.
    async fn agree(
        &self,
        holder: &Holder,
        fill: &Fill,
    ) -> Result<Result<Option<Reservation>, Problem>, AllocationError> {
        let listed = self.allocator.claim(holder, &holder.namespace.written.values()).await?;
        if let Some(overlap) = self.allocator.conflict(holder, &listed)? {
            return Ok(Err(Problem::Overlap(overlap)));
        }
        let Some(pool) = &fill.pool else { return Ok(Ok(None)) };
        Ok(Ok(Some(self.allocator.reserve(&holder.namespace, pool).await?)))
    }

    async fn write(&self, holder: &Holder, fill: &Fill, block: Option<&Block>, send_by: Instant) -> Write {
        let Allocator { index, namespaces, metrics, .. } = self.allocator;
        let name = &holder.namespace.name;
        let since = self.controller.board.waiting_since(name).unwrap_or_else(Instant::now);
        let _turn = self.patches.acquire().await;
        for _ in 0..MOST_RACES {
            let Some(namespace) = self.still_due(holder, fill, block).filter(|_| Instant::now() < send_by)
            else {
                break;
            };
            match namespaces.assign(&namespace, &fill.additions(&namespace.written, block), None).await {
                Ok(patched) => {
                    tracing::info!(namespace = &**name, values = %patched.written.values(), "annotated");
                    metrics.allocation_duration.observe(since.elapsed().as_secs_f64());
                    index.refresh(patched);
                    return Write::Landed;
                }
                Err(error) if error.is_outdated() => match namespaces.get(name).await {
                    Ok(Some(now)) if now.uid == namespace.uid && now.version != namespace.version => {
                        index.refresh(now);
                    }
                    // Unchanged, so the status came from a policy and not from a race.
                    Ok(Some(now)) if now.uid == namespace.uid && error.code() == Some(404) => {
                        return Write::Failed(error);
                    }
                    Ok(Some(now)) if now.uid == namespace.uid => {}
                    Ok(_) | Err(_) => break,
                },
                Err(error) => return Write::Failed(error),
            }
        }
        Write::Outdated
    }

    /// The namespace as now known, if it still needs exactly `fill` and nobody has turned up with the block.
    fn still_due(&self, holder: &Holder, fill: &Fill, block: Option<&Block>) -> Option<Namespace> {
        let (now, decision, _) = self.look(&holder.namespace.name)?;
        let is_same = now.namespace.uid == holder.namespace.uid
            && matches!(decision, Decision::Fill(due) if due == *fill);
        let is_unheld = block.is_none_or(|block| !self.allocator.index.holdings().is_held(block));
        (is_same && is_unheld).then_some(now.namespace)
    }
}
