//! `nsalloc whois`

use std::{
    collections::BTreeSet,
    io::{self, Write},
    str::FromStr,
};

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::{
    Outcome, Result,
    connect::{Connection, Pools},
    list::Row,
    output::{Output, Report, note},
};
use crate::k8s::Part;
use crate::model::{
    allocation::{Holdings, Release},
    text::{escaped, quoted},
    values::{Block, Geometry, IdRange, Level, Name, Values, could_be_name},
    volumes::Volume,
};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if a namespace holds it, 1 if none does, 2 for an error.")]
pub struct Args {
    /// A number such as 1000670000, a level such as s0:c26,c10, or a namespace's name
    #[arg(value_name = "UID|GID|LEVEL|NAME")]
    query: Query,
    #[command(flatten)]
    pools: Pools,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone)]
enum Query {
    Id(u32),
    Level(Level),
    Name(Name),
}

impl FromStr for Query {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let text = text.trim();
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            return text.parse().map(Self::Id).map_err(|_| format!("expected an ID from 0 to {}", u32::MAX));
        }
        match text.parse() {
            Ok(level) => Ok(Self::Level(level)),
            Err(_) if could_be_name(text) => Ok(Self::Name(text.into())),
            Err(cause) => Err(format!("expected an ID, a namespace's name or a level: {cause}")),
        }
    }
}

#[derive(Serialize)]
struct Place {
    pool: String,
    offset: u32,
    range: String,
    level: Option<String>,
    /// Unknown without a ledger.
    state: Option<&'static str>,
    closed: bool,
    /// The namespaces that hold the block by another of their values than the one that was asked about.
    #[serde(rename = "heldBy")]
    held_by: Vec<BlockHolder>,
}

#[derive(Serialize)]
struct BlockHolder {
    name: Name,
    by: &'static str,
}

#[derive(Serialize)]
struct Answer {
    query: String,
    #[serde(skip)]
    is_of_a_name: bool,
    block: Option<Place>,
    namespaces: Vec<Row>,
    /// The latest first.
    former: Vec<Former>,
    volumes: Vec<HoldingVolume>,
}

#[derive(Serialize)]
struct Former {
    name: Name,
    range: Option<String>,
    level: Option<String>,
    from: Option<String>,
    until: Option<String>,
}

#[derive(Serialize)]
struct HoldingVolume {
    name: Name,
    namespace: String,
    ranges: String,
    levels: Vec<String>,
}

impl From<Release> for Former {
    fn from(Release { name, range, level, from, until, .. }: Release) -> Self {
        let date = |seconds| Timestamp::from_second(seconds).ok().map(|time| time.to_string());
        Self { name, range, level, from: from.and_then(date), until: date(until) }
    }
}

impl Query {
    fn is_among(&self, name: &Name, values: &Values) -> bool {
        match self {
            Self::Name(wanted) => wanted == name,
            &Self::Id(id) => values.range.iter().chain(values.group_ranges()).any(|range| range.contains(id)),
            Self::Level(level) => values.level.as_ref() == Some(level),
        }
    }

    /// `block` is the number of the block that it belongs to.
    fn is_on(&self, volume: &Volume, block: Option<u32>, geometry: &Geometry) -> bool {
        let is_named = match self {
            &Self::Id(id) => volume.ranges().any(|range| range.contains(id)),
            Self::Name(name) => *volume.mark.namespace == **name,
            Self::Level(level) => volume.levels().any(|marked| marked == *level),
        };
        is_named || block.is_some_and(|number| volume.blocks(geometry).contains(number))
    }
}

impl Answer {
    fn write_of_name(&self, out: &mut impl Write) -> io::Result<()> {
        if self.namespaces.is_empty() {
            writeln!(out, "No namespace has the name {}.", self.query)?;
        } else {
            Row::write_all(&self.namespaces, out)?;
        }
        for former in &self.former {
            let range = escaped(former.range.as_deref().unwrap_or_default());
            writeln!(out, "That name had {range} {}.", former.dates())?;
        }
        for HoldingVolume { name, ranges, .. } in &self.volumes {
            writeln!(out, "Volume {} has its files, with {}.", quoted(name), escaped(ranges))?;
        }
        Ok(())
    }
}

impl Former {
    fn dates(&self) -> String {
        let [from, until] =
            [&self.from, &self.until].map(|date| date.as_deref().unwrap_or("an unknown date"));
        format!("from {from} until {until}")
    }
}

impl Report for Answer {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        if self.is_of_a_name {
            return self.write_of_name(out);
        }
        match &self.block {
            Some(Place { pool, offset, range, state, closed, .. }) => {
                let kind = if *closed { "the closed pool" } else { "pool" };
                let state = if *closed && *state == Some("free") { Some("unused") } else { *state };
                let state = state.map(|state| format!(", which is {state}")).unwrap_or_default();
                writeln!(out, "{} belongs to block {offset} ({range}) of {kind} {pool}{state}.", self.query)?;
            }
            None => writeln!(out, "{} belongs to no pool's block.", self.query)?,
        }
        let block_holders = self.block.as_ref().map_or(&[][..], |place| &place.held_by);
        if !self.namespaces.is_empty() {
            Row::write_all(&self.namespaces, out)?;
        } else if block_holders.is_empty() {
            writeln!(out, "No namespace holds it.")?;
        } else {
            writeln!(out, "No namespace has it.")?;
        }
        for BlockHolder { name, by } in block_holders {
            writeln!(out, "Namespace {} holds its block, by {by}.", quoted(name))?;
        }
        for former in &self.former {
            writeln!(out, "Namespace {} had it {}.", quoted(&former.name), former.dates())?;
        }
        for HoldingVolume { name, namespace, .. } in &self.volumes {
            writeln!(out, "Volume {} of namespace {} holds it.", quoted(name), quoted(namespace))?;
        }
        Ok(())
    }
}

/// Those who hold `block`, but for the `named` ones.
fn block_holders(block: &Block, named: &BTreeSet<&Name>, holdings: &Holdings) -> Vec<BlockHolder> {
    let by_ids: BTreeSet<&Name> =
        holdings.with_uids(block.uids).chain(holdings.with_groups(block.uids)).collect();
    let others: BTreeSet<&Name> = holdings.holders_of(block).filter(|name| !named.contains(name)).collect();
    let describe = |name: &Name| BlockHolder {
        name: name.clone(),
        by: if by_ids.contains(name) { "its IDs" } else { "its level" },
    };
    others.into_iter().map(describe).collect()
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let (reader, cluster) = connection.read(&[Part::Volumes], &args.pools).await?;
    let (geometry, holdings) = (&cluster.config.geometry, &cluster.holdings);
    let (query, number, holders): (_, _, BTreeSet<&Name>) = match &args.query {
        &Query::Id(id) => {
            let ids = IdRange::only(id);
            (
                id.to_string(),
                geometry.number_at(id),
                holdings.with_uids(ids).chain(holdings.with_groups(ids)).collect(),
            )
        }
        Query::Level(level) => {
            (level.to_string(), geometry.number_with_level(level), holdings.with_level(level).collect())
        }
        Query::Name(name) => {
            (name.to_string(), None, [name].into_iter().filter(|name| holdings.contains(name)).collect())
        }
    };
    let block = number.and_then(|number| {
        let section = geometry.section_of(number)?;
        let block = section.block(number);
        let held_by = block_holders(&block, &holders, holdings);
        Some(Place {
            closed: section.pool.is_closed,
            held_by,
            pool: section.pool.name.clone(),
            offset: section.offset(number),
            range: block.uids.to_string(),
            level: block.level.map(|level| level.to_string()),
            state: cluster.current_ledger().map(|ledger| ledger.state_of(number)),
        })
    });
    let rows = holders
        .iter()
        .filter_map(|name| holdings.get(name))
        .map(|holder| Row::new(&holder.namespace, geometry));
    let history = reader.history().await.inspect_err(|unread| note(unread)).unwrap_or_default();
    let former = history
        .releases()
        .rev()
        .filter(|release| args.query.is_among(&release.name, &release.values()))
        .map(Former::from);
    let volumes = (holdings.volumes().iter())
        .filter(|volume| args.query.is_on(volume, number, geometry))
        .map(|volume| HoldingVolume {
            name: volume.name.clone(),
            namespace: volume.mark.namespace.clone(),
            ranges: volume.mark.ranges.clone(),
            levels: volume.levels().map(|level| level.to_string()).collect(),
        });
    let (namespaces, former, volumes) = (rows.collect(), former.collect(), volumes.collect());
    let is_of_a_name = matches!(args.query, Query::Name(_));
    args.output.print(&Answer { query, is_of_a_name, block, namespaces, former, volumes })?;
    Ok(Outcome::bad_if(holders.is_empty()))
}
