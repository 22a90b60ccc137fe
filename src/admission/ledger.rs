//! Guards the ledger against deletion.

use super::{
    Webhooks,
    review::{Admission, Metadata, Rejection, Request, Verdict},
};
use crate::{
    cluster::LEDGER_NAME,
    model::{
        namespace::Name,
        text::{counted, joined},
    },
};

const CONFIRMATION: &str = "nsalloc.dev/confirm-deletion";
const MOST_NAMED: usize = 5;

pub async fn review(webhooks: &Webhooks, request: &Request) -> Verdict {
    request.expect_kind("ConfigMap")?;
    // In a collection delete only the old object has the name.
    let Metadata { metadata } = request.old_object()?;
    let is_confirmed =
        metadata.annotations.unwrap_or_default().get(CONFIRMATION).is_some_and(|value| value == "true");
    if metadata.name.as_deref() != Some(LEDGER_NAME) || is_confirmed {
        return Ok(Admission::default());
    }

    let allocator = &webhooks.allocator;
    let ledger = allocator.ready()?;
    let holders: Vec<Name> = (allocator.index.holdings().iter())
        .filter(|holder| !ledger.geometry().held_by([&holder.values]).is_empty())
        .map(|holder| holder.namespace.name.clone())
        .collect();
    if holders.is_empty()
        || allocator.namespaces.get(&webhooks.home).await?.is_none_or(|home| home.terminating)
    {
        return Ok(Admission::default());
    }

    let more = if holders.len() > MOST_NAMED { ", ..." } else { "" };
    let names = format!(" ({}{more})", joined(holders.iter().take(MOST_NAMED), ", "));
    Err(Rejection::Forbidden(format!(
        "{LEDGER_NAME} records the blocks of {}{}, and which blocks rest; to delete it all the same, \
         annotate it with {CONFIRMATION}=true",
        counted(holders.len(), "namespace"),
        if webhooks.may_see(request, "").await { &names } else { "" },
    )))
}
