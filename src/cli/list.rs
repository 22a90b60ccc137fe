//! `nsalloc list`

use std::io::{BufWriter, Write, stdout};

use super::{Result, connect::Connection, table};
use crate::{
    cluster::namespaces::Namespaces,
    model::{config::Config, values::Key},
};

pub async fn run(connection: &Connection) -> Result<()> {
    let client = connection.connect().await?;
    let ledger = connection.ledger(&client).await?;
    let geometry =
        ledger.map_or_else(|| Config::openshift_defaults().geometry, |ledger| ledger.geometry().clone());
    let mut rows = Vec::new();
    Namespaces::new(&client)
        .for_each(|namespace| {
            let number = geometry.held_by([&namespace.written.values()]).min();
            let pool = number
                .and_then(|number| geometry.section_of(number))
                .map(|section| section.pool.name.clone());
            let text = |key| namespace.written.get(key).unwrap_or_default().to_owned();
            rows.push([
                namespace.name.to_string(),
                pool.unwrap_or_default(),
                text(Key::Range),
                text(Key::Level),
            ]);
        })
        .await?;
    let mut out = BufWriter::new(stdout().lock());
    table::write(&mut out, ["NAMESPACE", "POOL", "RANGE", "LEVEL"], rows)?;
    Ok(out.flush()?)
}
