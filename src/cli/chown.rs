//! `nsalloc chown`

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::{self, Write},
    path::Path,
    time::Instant,
};

use serde::Serialize;

use super::{
    Outcome, Result,
    connect::Connection,
    output::{BAD, Consent, ODD, Output, Report, confirm},
    table,
    view::{Pools, View},
    walking,
};
use crate::{
    files::{self, Findings, FirstPass, Gaps},
    model::{
        files::{Handover, Ids},
        holdings::Holdings,
        ids::{IdError, IdRange},
        pods::Rules,
        text::{counted, quoted},
    },
};

const MOST_ROWS: usize = 20;

#[derive(clap::Args)]
#[command(
    override_usage = "nsalloc chown [OPTIONS] NAMESPACE PATH\n       nsalloc chown [OPTIONS] --to RANGE --from RANGE PATH",
    after_help = "Stop what writes to the tree first. If it is interrupted, run it again.\n\n\
                  Exit status: 0 if it is done or a dry run, 1 if you decline or a hard-linked file was left, 2 for an error."
)]
pub struct Args {
    /// The namespace that gets the files, and the tree. With --to, only the tree
    #[arg(value_name = "NAMESPACE PATH", num_args = 1..=2, required = true)]
    operands: Vec<OsString>,
    /// Change only this ID or range. It may be given several times
    #[arg(long, value_name = "ID|RANGE", value_parser = id_or_range)]
    from: Vec<IdRange>,
    /// Give the files to this range, without asking a cluster
    #[arg(long, value_name = "RANGE", value_parser = id_or_range, requires = "from")]
    to: Option<IdRange>,
    /// With --to, the group that the files get [default: the start of the range]
    #[arg(long, value_name = "GID", requires = "to", value_parser = clap::value_parser!(u32).range(..i64::from(u32::MAX)))]
    group: Option<u32>,
    /// With --to, leave this group or range of groups as it is. It may be given several times
    #[arg(long, value_name = "GID|RANGE", value_parser = id_or_range, requires = "to")]
    keep_group: Vec<IdRange>,
    /// Then give PATH itself the group and mode that a pod with this fsGroup expects of its volume
    #[arg(long, value_name = "GID", value_parser = clap::value_parser!(u32).range(..i64::from(u32::MAX)))]
    fs_group: Option<u32>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
}

fn id_or_range(text: &str) -> std::result::Result<IdRange, IdError> {
    text.parse().or_else(|error| text.trim().parse().map(|id| IdRange::between(id, id)).map_err(|_| error))
}

#[derive(Serialize)]
struct Row {
    from: String,
    to: String,
    files: u64,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Chown {
    files: u64,
    plan: Vec<Row>,
    /// By UID, the files whose owner is not the tenant and not named by `--from`.
    other_owners: BTreeMap<u32, u64>,
    applied: bool,
    changed: u64,
    /// Of the pass that changes.
    seconds: f64,
    hard_linked: Findings,
    lost_set_id: Findings,
    #[serde(flatten)]
    gaps: Gaps,
}

impl Report for Chown {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        if !self.plan.is_empty() {
            let rows = self
                .plan
                .iter()
                .take(MOST_ROWS)
                .map(|row| [row.from.clone(), row.to.clone(), row.files.to_string()]);
            table::write(out, ["FROM", "TO", "FILES"], rows)?;
        }
        for (uid, &files) in self.other_owners.iter().take(MOST_ROWS) {
            writeln!(
                out,
                "{ODD}kept:{ODD:#} {} of UID {uid}, which --from does not name",
                counted(files, "file")
            )?;
        }
        walking::write_findings(out, BAD, "left", &self.hard_linked)?;
        walking::write_findings(out, ODD, "set-ID bit cleared", &self.lost_set_id)?;
        walking::write_gaps(out, &self.gaps)?;
        let all = counted(self.files, "file");
        if self.applied {
            writeln!(out, "Changed {} of {all}.", self.changed)
        } else {
            writeln!(out, "{} of {all} would change.", self.plan.iter().map(|row| row.files).sum::<u64>())
        }
    }
}

/// The holdings are empty if no cluster is asked.
async fn target<'a>(args: &'a Args, connection: &Connection) -> Result<(&'a Path, Handover, Holdings)> {
    match (args.to, args.operands.as_slice()) {
        (Some(range), [path]) if range.first() != 0 && range.first() != u32::MAX => {
            let group = args.group.unwrap_or(range.first());
            let groups = [&[range, IdRange::between(group, group)], args.keep_group.as_slice()].concat();
            let handover = Handover::new(range, &groups, group, &args.from);
            Ok((Path::new(path), handover, Holdings::default()))
        }
        (Some(range), [_]) => Err(format!("--to {range} is no tenant's range").into()),
        (None, [name, path]) => {
            let (name, view) = (name.to_string_lossy(), View::read(connection, &Pools::default()).await?);
            let blame = |cause: &dyn std::fmt::Display| format!("namespace {}: {cause}", quoted(&name));
            let rules = Rules::new(view.tenant(&name)?, &view.config).map_err(|error| blame(&error))?;
            let own = rules.own_ids().map_err(|error| blame(&error))?;
            let handover = Handover::new(rules.range(), rules.group_ranges(), own.gid, &args.from);
            Ok((Path::new(path), handover, view.namespaces.into_iter().collect()))
        }
        _ => Err("give a namespace and a path, or --to, --from and a path".into()),
    }
}

fn plan(first_pass: &FirstPass<'_>, handover: &Handover, holdings: &Holdings) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (&(uid, gid), &files) in &first_pass.by_ids {
        if let Some((id, other)) = handover.other_tenant(Ids { uid, gid }, holdings) {
            return Err(format!(
                "the tree has {} with the ID {id} of namespace {other:?}, so nothing is changed; choose a folder \
                 without them, or name that ID with --from to take them. `nsalloc scan` shows whose files are there",
                counted(files, "file")
            )
            .into());
        }
        let new = handover.apply(Ids { uid, gid });
        if new != (Ids { uid, gid }) {
            rows.push(Row { from: format!("{uid}:{gid}"), to: format!("{}:{}", new.uid, new.gid), files });
        }
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.files));
    Ok(rows)
}

fn other_owners(first_pass: &FirstPass<'_>, handover: &Handover) -> BTreeMap<u32, u64> {
    let mut by_uid = BTreeMap::new();
    for (&(uid, _), files) in first_pass.by_ids.iter().filter(|&(&(uid, _), _)| handover.leaves_to_owner(uid))
    {
        *by_uid.entry(uid).or_default() += files;
    }
    by_uid
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let (path, handover, holdings) = target(&args, connection).await?;
    let tree = walking::open(path)?;
    let mut first_pass = walking::with_progress(&tree, None, || files::first_pass(&tree, &handover))?;
    let proposal = Chown {
        files: first_pass.by_ids.values().sum(),
        plan: plan(&first_pass, &handover, &holdings)?,
        other_owners: other_owners(&first_pass, &handover),
        gaps: std::mem::take(&mut first_pass.gaps),
        ..Chown::default()
    };
    // What could not be read may be another tenant's.
    if args.consent.dry_run || proposal.gaps.errors.count > 0 {
        args.output.print(&proposal)?;
        return walking::check_complete(&proposal.gaps).map(|()| Outcome::Good);
    }
    if !args.consent.yes && !proposal.plan.is_empty() && !confirm(&proposal, "Change them?").await? {
        return Ok(Outcome::Bad);
    }

    let began = Instant::now();
    let (changes, gaps) = walking::with_progress(&tree, Some(proposal.files), || first_pass.apply())?;
    let done = Chown {
        applied: true,
        changed: changes.changed,
        seconds: began.elapsed().as_secs_f64(),
        hard_linked: changes.hard_linked,
        lost_set_id: changes.lost_set_id,
        gaps,
        ..proposal
    };
    args.output.print(&done)?;
    walking::check_complete(&done.gaps)?;
    if let Some(group) = args.fs_group {
        files::prepare_volume_root(&tree, group)?;
    }
    Ok(Outcome::bad_if(done.hard_linked.count > 0))
}
