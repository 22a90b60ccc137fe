//! What `adopt` prints: first the plans, and afterwards what became of each tenant.

use std::io::{self, Write};

use anstyle::Style;
use serde::{Serialize, Serializer};

use crate::{
    cli::{
        output::{BAD, GOOD, ODD, Report},
        table,
    },
    model::{
        assess::Finding,
        moves::{Move, Plan, Restart},
        text::escaped,
        values::PodMode,
    },
};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum MoveResult {
    /// It could be moved, and has not been.
    Planned,
    Blocked,
    NothingToDo,
    Moved,
    RolledBack,
    Unfinished,
}

#[derive(Serialize)]
pub struct TenantMove {
    pub namespace: String,
    range: String,
    mode: PodMode,
    #[serde(flatten)]
    pub plan: Plan,
    applied: bool,
    pub result: MoveResult,
}

impl TenantMove {
    pub fn planned(moving: &Move<'_>, plan: Plan) -> Self {
        Self {
            namespace: moving.namespace.name.to_string(),
            range: moving.ids.range.to_string(),
            mode: moving.destination(),
            result: if plan.obstacles.is_empty() { MoveResult::Planned } else { MoveResult::Blocked },
            plan,
            applied: false,
        }
    }

    pub fn block(&mut self, obstacles: Vec<Finding>) {
        self.plan.obstacles.extend(obstacles);
        self.result = MoveResult::Blocked;
    }

    pub fn conclude(&mut self, result: MoveResult) {
        self.result = result;
        self.applied = matches!(result, MoveResult::Moved | MoveResult::NothingToDo);
    }

    pub fn write_plan(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { namespace, range, mode, plan, .. } = self;
        writeln!(out, "Namespace {namespace:?}, to the mode {mode}:\n")?;
        let workloads = plan.workloads.iter().filter_map(|workload| {
            let restart = match workload.restart {
                Restart::Stop => "stops",
                Restart::Roll => "rolls",
                Restart::None => return None,
            };
            let replicas = workload.replicas.map(|count| count.to_string()).unwrap_or_default();
            Some([
                workload.name.clone(),
                replicas,
                restart.into(),
                workload.reason.clone().unwrap_or_default(),
            ])
        });
        write_unless_empty(out, ["WORKLOAD", "REPLICAS", "RESTART", "WHY"], workloads.collect())?;
        let claims = plan.claims.iter().map(|claim| {
            let files = match claim.files {
                Some(count) => count.to_string(),
                None if claim.is_read => String::new(),
                None => "not read".into(),
            };
            let is_as_it_is = claim.files.is_some() && claim.change.renumbering.is_none();
            let owner = match claim.owner {
                _ if is_as_it_is => String::new(),
                Some(ids) => format!("{ids}, for the tenant's files"),
                None if mode.gives_own_uid() => range.clone(),
                None => String::new(),
            };
            [claim.name.clone(), claim.volume.clone(), files, owner]
        });
        write_unless_empty(out, ["CLAIM", "VOLUME", "FILES TO CHANGE", "NEW OWNER"], claims.collect())?;
        if plan.claims.iter().any(|claim| !claim.is_read) {
            writeln!(
                out,
                "Files that have not been read may hold an obstacle, or need a stop of what uses them."
            )?;
        }
        for workload in &plan.workloads {
            workload.homes.iter().try_for_each(|home| writeln!(out, "{}: {home}", workload.name))?;
        }
        for warning in &plan.warnings {
            writeln!(out, "{ODD}warning:{ODD:#} {}", escaped(&warning.to_string()))?;
        }
        Ok(())
    }

    fn write_result(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { namespace, range, mode, plan, result, .. } = self;
        for obstacle in &plan.obstacles {
            writeln!(out, "{BAD}obstacle:{BAD:#} {}", escaped(&obstacle.to_string()))?;
        }
        let ids = if mode.gives_own_uid() { format!(", with {range}") } else { String::new() };
        let (style, words) = match result {
            MoveResult::Planned => (Style::new(), "is not changed yet".into()),
            MoveResult::Blocked => (Style::new(), "has an obstacle, and is not changed".into()),
            MoveResult::NothingToDo => (GOOD, format!("runs under {mode} already: nothing to do")),
            MoveResult::Moved if plan.tried().next().is_none() && !plan.not_tried.is_empty() => {
                (ODD, format!("has the mode {mode}{ids}, but nothing was tried"))
            }
            MoveResult::Moved => (GOOD, format!("runs under {mode}{ids}")),
            MoveResult::RolledBack => (BAD, "is not moved".into()),
            MoveResult::Unfinished => (BAD, "has a move that is unfinished".into()),
        };
        writeln!(out, "{style}Namespace {namespace:?} {words}.{style:#}")?;
        for untried in plan.not_tried.iter().filter(|_| *result == MoveResult::Moved) {
            writeln!(
                out,
                "{ODD}not tried:{ODD:#} {} ran no pod; try it with `{}`",
                untried.name, untried.command
            )?;
        }
        Ok(())
    }
}

fn write_unless_empty(out: &mut impl Write, headings: [&str; 4], rows: Vec<[String; 4]>) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    table::write(out, headings, rows)?;
    writeln!(out)
}

pub struct Moves {
    pub tenants: Vec<TenantMove>,
    /// Whether the command could have named several, which decides the shape of the JSON.
    pub is_list: bool,
    /// Once they have been shown, only the results are.
    pub shows_plans: bool,
}

impl Moves {
    pub fn has(&self, result: MoveResult) -> bool {
        self.tenants.iter().any(|tenant| tenant.result == result)
    }
}

impl Serialize for Moves {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.tenants.as_slice() {
            [only] if !self.is_list => only.serialize(serializer),
            all => serializer.collect_map([("tenants", all)]),
        }
    }
}

impl Report for Moves {
    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for (index, tenant) in self.tenants.iter().enumerate() {
            if self.shows_plans {
                write!(out, "{}", if index > 0 { "\n" } else { "" })?;
                tenant.write_plan(out)?;
            }
            tenant.write_result(out)?;
        }
        Ok(())
    }
}
