//! `nsalloc chown`

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    io::{self, Write},
    path::Path,
    time::Instant,
};

use serde::Serialize;

use super::{
    Outcome, Result,
    connect::{Connection, Pools},
    output::{BAD, Consent, ODD, Output, Report, confirm},
    table, walking,
};
use crate::{
    files::{self, FileNotes, FirstPass, Gaps},
    model::{
        allocation::Holdings,
        pods::Tenant,
        storage::files::{Handover, Ownership, TopRule},
        text::{counted, first_few, quoted},
        values::{IdError, IdRange},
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
    /// At the end, give PATH itself the group and mode that a pod with this fsGroup expects of its volume
    #[arg(long, value_name = "GID", value_parser = clap::value_parser!(u32).range(..i64::from(u32::MAX)))]
    fs_group: Option<u32>,
    /// Leave everyone else's access to PATH itself as it is
    #[arg(long)]
    keep_open: bool,
    /// At the end, give PATH itself exactly this owner, group and mode
    #[arg(long, value_name = "UID:GID:MODE", conflicts_with = "fs_group")]
    top_folder: Option<Ownership>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: Output,
}

fn id_or_range(text: &str) -> std::result::Result<IdRange, IdError> {
    text.parse().or_else(|error| text.trim().parse().map(IdRange::only).map_err(|_| error))
}

#[derive(Serialize)]
struct Row {
    from: String,
    to: String,
    files: u64,
}

/// What happens to the top folder, beyond a new owner.
#[derive(Serialize)]
#[serde(tag = "result", rename_all = "camelCase")]
enum TopChange {
    Changed { from: String, to: String, group: u32 },
    LeftToOwner { uid: u32 },
}

impl TopChange {
    fn new(top: Ownership, wanted: Ownership, handover: &Handover) -> Option<Self> {
        if handover.leaves_to_owner(top.ids.uid) {
            return Some(Self::LeftToOwner { uid: top.ids.uid });
        }
        let [from, to] = [top, wanted].map(|folder| format!("{:04o}", folder.mode));
        let is_changed = from != to || wanted.ids != handover.apply(top.ids);
        is_changed.then_some(Self::Changed { from, to, group: wanted.ids.gid })
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Chown {
    files: u64,
    plan: Vec<Row>,
    /// By UID, the files whose owner is not the tenant and not named by `--from`.
    other_owners: BTreeMap<u32, u64>,
    top_folder: Option<TopChange>,
    applied: bool,
    changed: u64,
    /// Of the pass that changes.
    seconds: f64,
    hard_linked: FileNotes,
    lost_set_id: FileNotes,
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
        match &self.top_folder {
            Some(TopChange::Changed { from, to, group }) => {
                writeln!(out, "top folder: the mode {from} becomes {to}, with the group {group}")?;
            }
            Some(TopChange::LeftToOwner { uid }) => {
                writeln!(
                    out,
                    "{ODD}kept:{ODD:#} the top folder's group and mode, since it belongs to UID {uid}"
                )?;
            }
            None => {}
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
        (Some(range), [path]) if (range.first() != 0 || range.size() == 1) && range.first() != u32::MAX => {
            let group = args.group.unwrap_or(range.first());
            let groups = [&[range, IdRange::only(group)], args.keep_group.as_slice()].concat();
            let handover = Handover::new(range, &groups, group, &args.from);
            Ok((Path::new(path), handover, Holdings::default()))
        }
        (Some(range), [_]) => Err(format!("--to {range} is no tenant's range").into()),
        (None, [name, path]) => {
            let (name, (_, cluster)) =
                (name.to_string_lossy(), connection.read(&[], &Pools::default()).await?);
            let blame = |cause: &dyn std::fmt::Display| format!("namespace {}: {cause}", quoted(&name));
            let tenant =
                Tenant::new(cluster.namespace(&name)?, &cluster.config).map_err(|error| blame(&error))?;
            let own = tenant.own_ids().map_err(|error| blame(&error))?;
            let handover = Handover::new(tenant.range(), tenant.group_ranges(), own.gid, &args.from);
            Ok((Path::new(path), handover, cluster.namespaces()?.cloned().collect()))
        }
        _ => Err("give a namespace and a path, or --to, --from and a path".into()),
    }
}

fn plan(first_pass: &FirstPass<'_>, handover: &Handover, holdings: &Holdings) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (&ids, &files) in &first_pass.by_ids {
        if let Some((id, other)) = handover.other_tenant(ids, holdings) {
            return Err(format!(
                "the tree has {} with the ID {id} of namespace {other:?}, so nothing is changed; choose a folder \
                 without them, or name that ID with --from to take them. `nsalloc scan` shows whose files are there",
                counted(files, "file")
            )
            .into());
        }
        let new = handover.apply(ids);
        if new != ids {
            rows.push(Row { from: ids.to_string(), to: new.to_string(), files });
        }
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.files));
    Ok(rows)
}

/// Root is no ordinary owner.
fn check_owners(first_pass: &FirstPass<'_>, handover: &Handover) -> Result<()> {
    let changing =
        first_pass.by_ids.keys().filter(|&&ids| ids.uid != 0 && handover.apply(ids).uid != ids.uid);
    let owners: BTreeSet<u32> = changing.map(|ids| ids.uid).collect();
    if owners.len() <= 1 {
        return Ok(());
    }
    Err(format!(
        "the tree has files of the UIDs {}, which would become one owner for good, so nothing is changed; name each \
         that is to change with --from",
        first_few(&Vec::from_iter(owners))
    )
    .into())
}

fn other_owners(first_pass: &FirstPass<'_>, handover: &Handover) -> BTreeMap<u32, u64> {
    let mut by_uid = BTreeMap::new();
    for (ids, files) in first_pass.by_ids.iter().filter(|(ids, _)| handover.leaves_to_owner(ids.uid)) {
        *by_uid.entry(ids.uid).or_default() += files;
    }
    by_uid
}

pub async fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let (path, handover, holdings) = target(&args, connection).await?;
    let tree = walking::open(path)?;
    let new_ids = |ids| handover.apply(ids);
    let mut first_pass = walking::with_progress(&tree, None, || files::first_pass(&tree, &new_ids))?;
    let asked = TopRule { fs_group: args.fs_group, keep_open: args.keep_open, exactly: args.top_folder };
    let (top, rule) = (tree.top_folder(), |top| handover.top_folder(top, &asked));
    let proposal = Chown {
        top_folder: TopChange::new(top, rule(top), &handover),
        files: first_pass.by_ids.values().sum(),
        plan: plan(&first_pass, &handover, &holdings)?,
        other_owners: other_owners(&first_pass, &handover),
        gaps: std::mem::take(&mut first_pass.gaps),
        ..Chown::default()
    };
    if args.from.is_empty() {
        check_owners(&first_pass, &handover)?;
    }
    // What could not be read may be another tenant's.
    if args.consent.dry_run || proposal.gaps.errors.count > 0 {
        args.output.print(&proposal)?;
        return walking::check_complete(&proposal.gaps).map(|()| Outcome::Good);
    }
    let changes_anything = !proposal.plan.is_empty() || rule(top) != top;
    if !args.consent.yes && changes_anything && !confirm(&proposal, "Change them?").await? {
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
    let top_changed = files::change_top_folder(&tree, rule);
    args.output.print(&done)?;
    walking::check_complete(&done.gaps)?;
    top_changed?;
    Ok(Outcome::bad_if(done.hard_linked.count > 0))
}
