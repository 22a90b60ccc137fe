//! Checks promises 1 to 4 in every interleaving of a few writers and two sweeping leaders.
//!
//! The ledger, the holdings, the decision and the order of a transaction's steps are the real ones. Modelled is the
//! API server, whose requests land late or never. Any step may be taken by a replica whose index is current or by one
//! whose index lags without bound, and any writer or sweeper may crash at any step.
//!
//! Two things are assumed: a write lands within the window or never, and a replica confirms or offers again only a
//! block whose use it has not missed. For a retried create, the allocator catches up with its watch to see to that.

mod steps;
mod watch;
mod world;

use stateright::{Checker, HasDiscoveries, Model, Property};
use steps::Move;
use world::{Budget, World};

/// A part of the protocol taken out, to show that the check would miss it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Flaw {
    NoEpoch,
    SuspectMarkStays,
    NoCatchUpForContestedClaims,
    NoWaitAfterRebuild,
    NoCountOfWrites,
}

struct Protocol {
    budget: Budget,
    flaw: Option<Flaw>,
}

const DISTINCT: &str = "no two namespaces have the same UID";

impl Model for Protocol {
    type State = World;
    type Action = Move;

    fn init_states(&self) -> Vec<World> {
        World::beginnings(self.budget)
    }

    fn actions(&self, world: &World, steps: &mut Vec<Move>) {
        world.possible_steps(steps);
    }

    fn next_state(&self, world: &World, step: Move) -> Option<World> {
        let mut next = world.clone();
        next.take(step, self.flaw)?;
        next.writers.sort_unstable();
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(DISTINCT, |_, world: &World| world.is_distinct()),
            Property::always("no value changes", |_, world: &World| !world.has_changed_a_value),
            Property::always("sweeps free every unheld block", |_, world: &World| world.would_leak_nothing()),
            Property::always("no block is picked within its quarantine", |_, world: &World| {
                !world.has_reused_early
            }),
        ]
    }
}

fn holds(budget: Budget) {
    let checker =
        Protocol { budget, flaw: None }.checker().finish_when(HasDiscoveries::AnyFailures).spawn_dfs().join();
    checker.assert_properties();
    println!("{budget:?}: {} states", checker.unique_state_count());
}

fn finds_a_duplicate(budget: Budget, flaw: Flaw) {
    let enough = HasDiscoveries::AnyOf([DISTINCT].into());
    Protocol { budget, flaw: Some(flaw) }
        .checker()
        .finish_when(enough)
        .spawn_bfs()
        .join()
        .assert_any_discovery(DISTINCT);
}

const NOTHING: Budget = Budget {
    writes: 0,
    retries: 0,
    deletes: 0,
    strips: 0,
    sweeps: 0,
    ticks: 0,
    reconfigurations: 0,
    lost_ledgers: 0,
    backups: 0,
};
const TWO_LEADERS: Budget = Budget { writes: 2, deletes: 1, sweeps: 2, ..NOTHING };
const LOST_LEDGER: Budget = Budget { writes: 2, deletes: 1, sweeps: 1, lost_ledgers: 1, ..NOTHING };
const LEDGER_PUT_BACK: Budget = Budget { writes: 2, backups: 1, ..NOTHING };

#[test]
#[ignore = "`make model-check` runs it, optimised"]
fn the_promises_hold_with_two_leaders() {
    holds(TWO_LEADERS);
}

#[test]
#[ignore = "`make model-check` runs it, optimised"]
fn the_promises_hold_through_retries_and_restores_of_one_name() {
    holds(Budget { writes: 2, retries: 1, deletes: 1, sweeps: 1, ..NOTHING });
    holds(Budget { writes: 3, deletes: 1, ..NOTHING });
}

#[test]
#[ignore = "`make model-check` runs it, optimised"]
fn the_promises_hold_through_strips() {
    holds(Budget { writes: 2, strips: 1, sweeps: 1, ..NOTHING });
}

#[test]
#[ignore = "`make model-check` runs it, optimised"]
fn the_promises_hold_as_blocks_rest_and_come_free() {
    holds(Budget { writes: 1, deletes: 1, sweeps: 3, ticks: 1, ..NOTHING });
}

#[test]
#[ignore = "`make model-check` runs it, optimised"]
fn the_promises_hold_through_configuration_changes() {
    holds(Budget { writes: 2, sweeps: 1, reconfigurations: 1, ..NOTHING });
}

#[test]
#[ignore = "`make model-check` runs it, optimised"]
fn the_promises_hold_when_the_ledger_is_deleted() {
    holds(LOST_LEDGER);
}

#[test]
#[ignore = "`make model-check` runs it, optimised"]
fn the_promises_hold_when_an_old_ledger_is_put_back() {
    holds(Budget { deletes: 1, ..LEDGER_PUT_BACK });
    holds(Budget { writes: 1, deletes: 1, sweeps: 2, ..LEDGER_PUT_BACK });
}

#[test]
#[ignore = "`make model-check` runs it, optimised"]
fn each_part_that_is_taken_out_lets_a_duplicate_through() {
    finds_a_duplicate(TWO_LEADERS, Flaw::NoEpoch);
    finds_a_duplicate(TWO_LEADERS, Flaw::SuspectMarkStays);
    finds_a_duplicate(TWO_LEADERS, Flaw::NoCatchUpForContestedClaims);
    finds_a_duplicate(LOST_LEDGER, Flaw::NoWaitAfterRebuild);
    finds_a_duplicate(LEDGER_PUT_BACK, Flaw::NoCountOfWrites);
}
