//! A namespace is born with its values.

use tokio::time::Instant;

use super::{
    Webhooks,
    claim::Granted,
    review::{Admission, Metadata, Rejection, Request, Verdict},
};
use crate::{
    cluster::allocator::Reservation,
    model::{
        decision::complete,
        edit::Edit,
        holdings::Holder,
        namespace::{Namespace, could_be_name},
        text::quoted,
    },
};

/// For what only a holder of `assign` may bring. It is called first, and fails closed.
pub async fn claim(webhooks: &Webhooks, request: &Request) -> Verdict {
    let (object, new) = read(request)?;
    webhooks.authorize(request, &Edit { old: &Namespace::default(), new: &new }).await?;
    complete_new(webhooks, request, &object, &new).await
}

/// For every namespace that is still bare after that. It fails open.
pub async fn birth(webhooks: &Webhooks, request: &Request) -> Verdict {
    let (object, new) = read(request)?;
    if new.written.is_empty() {
        complete_new(webhooks, request, &object, &new).await
    } else {
        Ok(Admission::default())
    }
}

fn read(request: &Request) -> Result<(Metadata, Namespace), Rejection> {
    request.expect_kind("Namespace")?;
    let object: Metadata = request.object()?;
    // A restore may bring the uid and the state of the namespace that it was taken from.
    let new = Namespace { uid: "".into(), terminating: false, ..object.namespace() };
    Ok((object, new))
}

async fn complete_new(webhooks: &Webhooks, request: &Request, object: &Metadata, new: &Namespace) -> Verdict {
    let (began, allocator) = (Instant::now(), &webhooks.allocator);
    let (name, edit) = (&new.name, Edit { old: &Namespace::default(), new });
    if !could_be_name(name) {
        let rule = "up to 63 lowercase letters, digits and '-'";
        return Err(Rejection::Invalid(format!(
            "{} is not a namespace's name, which has {rule}",
            quoted(name)
        )));
    }
    let ledger = allocator.ready()?;

    let may_exist = allocator.index.holdings().get(name).is_some();
    if may_exist && allocator.namespaces.get(name).await?.is_some() {
        // Values must not pass unclaimed, since the namespace may be gone by the time they are stored.
        let exists = || Rejection::AlreadyExists(format!("namespaces {name:?} already exists"));
        return new.written.is_empty().then(Admission::default).ok_or_else(exists);
    }

    let Granted { mut warnings, listed } =
        if new.written.is_empty() { Granted::default() } else { webhooks.claim(request, &edit).await? };
    // Only after the claim, which keeps everyone else off the block that these keys may follow from.
    let fill =
        complete(&Holder::new(new.clone(), None), &[&allocator.index.holdings(), &listed], ledger.geometry())
            .map_err(|problem| Rejection::Invalid(format!("namespace {name:?}: {problem}")))?;

    let block = match &fill.pool {
        None => Ok(None),
        Some(pool) if request.dry_run => allocator.preview(new, pool).map(Some),
        // The API server does the write, and never says how it went.
        Some(pool) => allocator.reserve(new, pool).await.map(Reservation::commit).map(Some),
    };
    let block = block.unwrap_or_else(|error| {
        warnings.push(format!("namespace {name:?} has to wait for its values: {error}"));
        None
    });
    if block.is_some() && !request.dry_run {
        allocator.metrics.allocation_duration.observe(began.elapsed().as_secs_f64());
    }
    Ok(Admission { patch: object.annotate(&fill.additions(&new.written, block.as_ref())), warnings })
}
