//! Takes the steps of one tenant's move in the order that `model::moves` gives, and says how that ended.

use super::{
    report::{MoveResult, TenantMove},
    steps::{Failure, Steps},
};
use crate::{
    cli::Result,
    model::{
        moves::{Ending, Move, Next, Position, is_storage_failure},
        text::joined,
    },
};

/// An obstacle goes into `report`, and any other failure is the error.
pub async fn carry_out(mut steps: Steps<'_>, report: &mut TenantMove) -> Result<()> {
    match steps.needs_nothing().await {
        Ok(false) => {}
        Ok(true) => {
            report.conclude(MoveResult::NothingToDo);
            return Ok(());
        }
        Err(failure) => return conclude(&steps, Ending::AsItWas, vec![failure], report),
    }
    steps.save_journal().await?;

    let (mut position, mut failures) = (Position::first(&steps.moving.journal), Vec::new());
    let ending = loop {
        let next = match steps.take(position).await {
            Ok(()) => position.after_success(),
            Err(failure) => {
                eprintln!("  failed: {failure}");
                failures.push(failure);
                position.after_failure(&steps.moving.journal, steps.moving.options.no_rollback)
            }
        };
        match next {
            Next::Take(following) => position = following,
            Next::End(ending) => break ending,
        }
    };
    if ending != Ending::Unfinished {
        failures.extend(steps.close_journal(ending).await.err().map(Failure::from));
    }
    conclude(&steps, ending, failures, report)
}

fn conclude(
    steps: &Steps<'_>,
    ending: Ending,
    failures: Vec<Failure>,
    report: &mut TenantMove,
) -> Result<()> {
    if let (Ending::AsItWas, [Failure::Obstacles(obstacles)]) = (ending, failures.as_slice())
        && !obstacles.iter().any(is_storage_failure)
    {
        report.block(obstacles.clone());
        return Ok(());
    }
    let (result, state) = match ending {
        Ending::Moved => {
            (MoveResult::Moved, "Its files and its label are moved, and its workloads are started.".into())
        }
        Ending::AsItWas => (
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
