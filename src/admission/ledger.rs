//! Validating: guards the ledger against deletion.

use std::sync::Arc;

use super::{
    access::Access,
    rejection::{CONFIRM_DELETION, Denial},
    review::{Admission, Metadata, Request, Verdict},
};
use crate::{
    allocator::Allocator,
    k8s::{LEDGER_NAME, namespaces::Namespaces},
    model::{namespace::Name, text::joined},
};

const MOST_NAMED: usize = 5;

pub struct LedgerGuard {
    allocator: Arc<Allocator>,
    api: Namespaces,
    access: Access,
    home: String,
}

impl LedgerGuard {
    pub fn new(allocator: Arc<Allocator>, api: Namespaces, access: Access, home: &str) -> Self {
        Self { allocator, api, access, home: home.into() }
    }

    pub async fn review(&self, request: &Request) -> Verdict {
        request.expect_kind("ConfigMap")?;
        // In a collection delete only the old object has the name.
        let Metadata { metadata } = request.old_object()?;
        let is_confirmed = metadata
            .annotations
            .unwrap_or_default()
            .get(CONFIRM_DELETION)
            .is_some_and(|value| value == "true");
        if metadata.name.as_deref() != Some(LEDGER_NAME) || is_confirmed {
            return Ok(Admission::default());
        }

        let ledger = self.allocator.ready()?;
        let holders: Vec<Name> = (self.allocator.holdings().iter())
            .filter(|holder| !ledger.geometry().held_by([&holder.values]).is_empty())
            .map(|holder| holder.namespace.name.clone())
            .collect();
        if holders.is_empty() || self.api.get(&self.home).await?.is_none_or(|home| home.terminating) {
            return Ok(Admission::default());
        }

        let mut names = None;
        if self.access.may_see(request, "").await {
            let more = if holders.len() > MOST_NAMED { ", ..." } else { "" };
            names = Some(joined(holders.iter().take(MOST_NAMED), ", ") + more);
        }
        Err(Denial::LedgerInUse { holders: holders.len(), names }.into())
    }
}
