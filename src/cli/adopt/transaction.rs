//! Takes the steps of one tenant's move in the order that `model::moves` gives, and says how that ended.

use super::{
    report::{MoveResult, TenantMove},
    steps::{Failure, Steps},
};
use crate::{
    cli::Result,
    model::{
        moves::{Ending, Move, Next, Position, Step},
        text::joined,
    },
};

/// How far a run goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// It only reads the claims, for the plan that a person is asked about.
    Preview,
    /// That person has said yes.
    Confirmed,
    /// Nobody is asked, and it shows the plan before it changes anything.
    Unasked,
}

/// An obstacle goes into `report`, and any other failure is the error.
pub async fn carry_out(mut steps: Steps<'_>, extent: Extent, report: &mut TenantMove) -> Result<()> {
    let (mut position, mut failures) = (Position::first(&steps.moving.journal), Vec::new());
    let mut has_begun = false;
    let ending = loop {
        if !has_begun && position != Position::Forward(Step::Read) {
            has_begun = true;
            report.plan = steps.plan.clone();
            if steps.plan.has_nothing_to_do(&steps.moving) {
                report.conclude(MoveResult::NothingToDo);
                return Ok(());
            }
            match extent {
                Extent::Preview => return Ok(()),
                Extent::Confirmed => {}
                Extent::Unasked => report.write_plan(&mut anstream::stderr())?,
            }
        }
        let next = match steps.take(position).await {
            Ok(()) => position.after_success(),
            Err(failure) => {
                let next = match extent {
                    Extent::Preview => Next::End(Ending::Untouched),
                    _ => position.after_failure(&steps.moving.journal, steps.moving.options.no_rollback),
                };
                if next != Next::End(Ending::Untouched) {
                    eprintln!("  failed: {failure}");
                }
                failures.push(failure);
                next
            }
        };
        match next {
            Next::Take(following) => position = following,
            Next::End(ending) => break ending,
        }
    };
    if matches!(ending, Ending::Moved | Ending::AsItWas) {
        failures.extend(steps.close(ending).await.err().map(Failure::from));
    }
    report.plan = steps.plan.clone();
    conclude(&steps, ending, failures, report)
}

fn conclude(
    steps: &Steps<'_>,
    ending: Ending,
    failures: Vec<Failure>,
    report: &mut TenantMove,
) -> Result<()> {
    if let (Ending::Untouched | Ending::AsItWas, [Failure::Obstacles(obstacles)]) =
        (ending, failures.as_slice())
    {
        report.block(obstacles.clone());
        return Ok(());
    }
    let (result, state) = match ending {
        Ending::Moved => {
            (MoveResult::Moved, "Its files and its label are moved, and its workloads are started.".into())
        }
        Ending::Untouched | Ending::AsItWas => (
            MoveResult::RolledBack,
            "It is not moved, and has the label and the replicas that it had.".into(),
        ),
        Ending::Unfinished => (MoveResult::Unfinished, ways_on(&steps.moving, &failures)),
    };
    report.conclude(result);
    if failures.is_empty() {
        return Ok(());
    }
    let mut lines = vec![joined(failures, "\nThen: "), state];
    lines.extend(steps.losses.iter().map(|loss| format!("Not restored: {loss}")));
    Err(lines.join("\n").into())
}

fn ways_on(moving: &Move<'_>, failures: &[Failure]) -> String {
    let (finish, undo) = (moving.options.command(&moving.namespace.name), moving.command_to_undo());
    // The same command would meet the same obstacle.
    if matches!(failures.last(), Some(Failure::Obstacles(_))) {
        return format!("Its workloads are stopped. Go on as it says above, or undo with `{undo}`.");
    }
    format!("Its workloads may be stopped. Finish with `{finish}`, or undo with `{undo}`.")
}
