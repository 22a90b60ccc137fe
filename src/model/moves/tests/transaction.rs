//! Every way in which the steps of any number of runs can succeed, fail or be killed.

use std::collections::HashSet;

use super::*;

/// The tenant is as it was where a field is false.
#[derive(Debug, Clone, Default)]
struct World {
    is_stopped: bool,
    /// None while they are half changed.
    has_new_files: Option<bool>,
    has_new_label: bool,
    /// Of a workload that is never stopped. None while it may have pods of either mode.
    serves_new_mode: Option<bool>,
    record: Option<MoveRecord>,
}

impl World {
    fn open(&self, goal: Goal) -> Journal {
        let mode = if self.has_new_label { PodMode::Isolate } else { PodMode::Off };
        let now = Labelling { mode, has_label: self.has_new_label };
        Journal::open(self.record.clone(), goal, now, "5000/100".parse().unwrap(), &Contents::new(Vec::new()))
    }

    /// The states that a step goes through, as `cli/adopt/steps.rs` takes it. The last is that of its success.
    fn through(&self, journal: &Journal, position: Position) -> Vec<(Self, Journal)> {
        let mut states = vec![(self.clone(), journal.clone())];
        let mut then = |change: &dyn Fn(&mut Self, &mut Journal)| {
            let (mut world, mut journal) = states[states.len() - 1].clone();
            change(&mut world, &mut journal);
            world.record = Some(journal.unfinished());
            states.push((world, journal));
        };
        let (Position::Forward(step) | Position::Back(step)) = position;
        let is_forward = position == Position::Forward(step);
        let is_to_new = is_forward == (journal.run.to.mode == PodMode::Isolate);
        match step {
            Step::Stop => then(&|world, _| world.is_stopped = true),
            Step::Change => {
                assert!(self.is_stopped, "{position:?} in {self:?}");
                then(&|_, journal| journal.run.stage = RunStage::Changing);
                then(&|world, _| world.has_new_files = None);
                then(&|world, _| world.has_new_files = Some(is_to_new));
                if !is_forward {
                    then(&|_, journal| journal.note_rolled_back());
                }
            }
            Step::Label => {
                let is_another = is_to_new != self.has_new_label;
                then(&|_, journal| journal.run.has_relabelled |= is_another);
                then(&|world, _| {
                    world.has_new_label = is_to_new;
                    world.serves_new_mode = world.serves_new_mode.filter(|_| !is_another);
                });
                if is_forward {
                    then(&|_, journal| journal.run.stage = RunStage::Labelled);
                }
            }
            Step::Start => {
                then(&|world, _| world.is_stopped = false);
                if journal.rolls_at(position) {
                    then(&|world, _| world.serves_new_mode = Some(world.has_new_label));
                }
            }
            Step::Read | Step::ReadRest | Step::Await => {}
        }
        states
    }
}

/// Adds each state in which the run may end or be killed.
fn explore(world: &World, journal: &Journal, position: Position, no_rollback: bool, left: &mut Vec<World>) {
    let states = world.through(journal, position);
    let mut outcomes: Vec<_> =
        states.iter().map(|state| (state, position.after_failure(&state.1, no_rollback))).collect();
    outcomes.push((&states[states.len() - 1], position.after_success()));
    for ((world, journal), next) in outcomes {
        assert!(
            world.is_stopped || world.has_new_files == Some(world.has_new_label),
            "{position:?} left {world:?}"
        );
        left.push(world.clone());
        match next {
            Next::Take(position) => explore(world, journal, position, no_rollback, left),
            Next::End(Ending::Unfinished) => {}
            Next::End(Ending::Untouched) => assert!(!world.is_stopped && !journal.is_resumed),
            Next::End(ending) => {
                let expected =
                    if ending == Ending::Moved { journal.run.to } else { journal.run.from.unwrap() };
                assert!(
                    !world.is_stopped && world.has_new_label == expected.mode.is_on(),
                    "{ending:?} is {world:?}"
                );
                assert_eq!(world.serves_new_mode, Some(world.has_new_label), "{ending:?} is {world:?}");
                left.push(World { record: journal.finished(ending == Ending::Moved), ..world.clone() });
            }
        }
    }
}

#[test]
fn a_tenant_runs_only_while_its_files_and_its_label_agree_and_ends_with_pods_of_its_mode() {
    let mut worlds =
        vec![World { has_new_files: Some(false), serves_new_mode: Some(false), ..World::default() }];
    let mut seen = HashSet::new();
    while let Some(world) = worlds.pop() {
        if !seen.insert(format!("{world:?}")) {
            continue;
        }
        for (goal, no_rollback) in
            [Goal::Isolate, Goal::Undo].into_iter().flat_map(|goal| [(goal, false), (goal, true)])
        {
            let journal = world.open(goal);
            explore(&world, &journal, Position::first(&journal), no_rollback, &mut worlds);
        }
    }
    assert!(seen.len() > 20, "{seen:#?}");
}

#[test]
fn a_failure_is_rolled_back_unless_that_is_forbidden_or_there_is_no_way_back() {
    use Position::{Back, Forward};
    use Step::{Await, Change, Read, ReadRest, Start, Stop};
    let unchanged = World::default().open(Goal::Isolate);
    let changing = |mut journal: Journal| {
        journal.run.stage = RunStage::Changing;
        journal
    };
    let reassigned = changing(World { has_new_label: true, ..World::default() }.open(Goal::Isolate));
    for (position, journal, no_rollback, expected) in [
        (Forward(Read), unchanged.clone(), true, Next::End(Ending::Untouched)),
        (Forward(ReadRest), unchanged.clone(), false, Next::Take(Back(Start))),
        (Forward(ReadRest), unchanged.clone(), true, Next::End(Ending::Unfinished)),
        (Forward(Await), changing(unchanged.clone()), false, Next::Take(Back(Stop))),
        (Back(Change), changing(unchanged), false, Next::End(Ending::Unfinished)),
        (Forward(Change), reassigned.clone(), false, Next::End(Ending::Unfinished)),
        (Forward(Await), reassigned, false, Next::End(Ending::Moved)),
    ] {
        assert_eq!(position.after_failure(&journal, no_rollback), expected, "{position:?}");
    }
}

#[test]
fn a_tenant_that_is_found_stopped_with_no_record_is_never_started_on_half_changed_files() {
    let record =
        json!({"metadata": {"annotations": {"nsalloc.dev/before-adopt": "2"}}, "spec": {"replicas": 0}});
    let journal = Shop::new([with(deployment(), &record)]).journal();
    assert_eq!(Position::Forward(Step::Read).after_failure(&journal, false), Next::End(Ending::Unfinished));
}

#[test]
fn pods_from_before_their_label_are_not_started_again_on_the_old_files() {
    let journal = Shop::new([deployment(), pod_of("Deployment")]).under(PodMode::Isolate).journal();
    assert_eq!(
        Position::Forward(Step::ReadRest).after_failure(&journal, false),
        Next::End(Ending::Unfinished)
    );
}
