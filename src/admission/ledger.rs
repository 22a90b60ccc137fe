//! Validating: guards the ledger against deletion.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    access::Access,
    fresh_namespaces::FreshNamespaces,
    rejection::{CONFIRM_DELETION, Denial},
    review::{Admission, Object, Request, Verdict},
};
use crate::{
    allocator::{Allocator, StoreError},
    k8s::LEDGER_NAME,
    model::{text::joined, values::Name},
};

const MOST_NAMED: usize = 5;

pub struct LedgerGuard {
    allocator: Arc<Allocator>,
    namespaces: Arc<FreshNamespaces>,
    access: Access,
    home: String,
}

impl LedgerGuard {
    pub fn new(
        allocator: Arc<Allocator>,
        namespaces: Arc<FreshNamespaces>,
        access: Access,
        home: &str,
    ) -> Self {
        Self { allocator, namespaces, access, home: home.into() }
    }

    pub async fn review(&self, request: &Request) -> Verdict {
        request.expect_kind("ConfigMap")?;
        if !is_unconfirmed_ledger(&request.old_object()?) {
            return Ok(Admission::default());
        }
        let holders = self.some_holders()?;
        if holders.is_empty() || self.namespaces.read(&self.home).await?.is_none_or(|home| home.terminating) {
            return Ok(Admission::default());
        }

        let (count, has_more) = (holders.len().min(MOST_NAMED), holders.len() > MOST_NAMED);
        let mut names = None;
        if self.access.may_see(request, "").await {
            names = Some(joined(holders.iter().take(count), ", ") + if has_more { ", ..." } else { "" });
        }
        Err(Denial::LedgerInUse { count, has_more, names }.into())
    }

    /// One more than can be named, if there are that many. Counting them all would let a caller keep nsalloc busy.
    fn some_holders(&self) -> Result<BTreeSet<Name>, StoreError> {
        let (ledger, holdings) = (self.allocator.ready()?, self.allocator.holdings());
        let mut holders = BTreeSet::new();
        for block in ledger.taken_blocks() {
            holders.extend(holdings.holders_of(&block).next().cloned());
            if holders.len() > MOST_NAMED {
                break;
            }
        }
        Ok(holders)
    }
}

/// In a collection delete only the old object has the name.
fn is_unconfirmed_ledger(Object { metadata }: &Object) -> bool {
    metadata.name.as_deref() == Some(LEDGER_NAME) && metadata.annotation(CONFIRM_DELETION) != Some("true")
}
