//! `nsalloc list`

use std::io::{self, Write};

use serde::Serialize;

use super::{
    Outcome, Result,
    connect::{Connection, Pools},
    output::{Report, SheetOutput},
    table,
};
use crate::model::values::{Geometry, Key, Namespace, Values};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pools: Pools,
    #[command(flatten)]
    output: SheetOutput,
}

/// A namespace's values as they are written.
#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pool: Option<String>,
    pub range: Option<String>,
    pub groups: Option<String>,
    pub level: Option<String>,
    pub shared: bool,
    terminating: bool,
}

impl Row {
    pub fn new(namespace: &Namespace, geometry: &Geometry) -> Self {
        // By its range alone: groups and a level may come from elsewhere.
        let uids = Values { range: namespace.written.values().range, ..Values::default() };
        let section = geometry.held_by([&uids]).min().and_then(|number| geometry.section_of(number));
        let [range, groups, level] = Key::ALL.map(|key| namespace.written.get(key).map(Into::into));
        let Namespace { name, shared, terminating, .. } = namespace;
        let pool = section.map(|section| section.pool.name.clone());
        Self {
            name: name.to_string(),
            pool,
            range,
            groups,
            level,
            shared: *shared,
            terminating: *terminating,
        }
    }

    pub fn write_all(rows: &[Self], out: &mut impl Write) -> io::Result<()> {
        let cells = |row: &Self| {
            [Some(&row.name), row.pool.as_ref(), row.range.as_ref(), row.level.as_ref()]
                .map(|cell| cell.cloned().unwrap_or_default())
        };
        table::write(out, ["NAMESPACE", "POOL", "RANGE", "LEVEL"], rows.iter().map(cells))
    }
}

#[derive(Serialize)]
struct List {
    namespaces: Vec<Row>,
}

impl Report for List {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        Row::write_all(&self.namespaces, out)
    }
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let (_, cluster) = connection.read(&[], &args.pools).await?;
    let namespaces =
        cluster.namespaces()?.map(|namespace| Row::new(namespace, &cluster.config.geometry)).collect();
    let list = List { namespaces };
    let rows = list.namespaces.iter().map(|row| {
        let [pool, range, groups, level] =
            [&row.pool, &row.range, &row.groups, &row.level].map(|cell| cell.clone().unwrap_or_default());
        [row.name.clone(), pool, range, groups, level, row.shared.to_string(), row.terminating.to_string()]
    });
    args.output.print(&list, ["name", "pool", "range", "groups", "level", "shared", "terminating"], rows)?;
    Ok(Outcome::Good)
}
