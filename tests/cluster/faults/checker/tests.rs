//! The checker can fail.

use std::time::Duration;

use testbed::Values;

use super::{
    Breach,
    Change::{self, Added, Deleted, Modified},
    Checker, Event, Tally,
};

const QUARANTINE: u64 = 10;

/// The name is the uid's first letter.
fn at(second: u64, change: Change, uid: &str, values: Values) -> Event {
    let seen_at = Duration::from_secs(second);
    Event {
        change,
        seen_at,
        version: String::new(),
        name: uid[..1].into(),
        uid: uid.into(),
        values,
        brought: None,
    }
}

fn restore(second: u64, uid: &str, offset: u32) -> Event {
    Event { brought: Some(block(offset).range), ..at(second, Added, uid, block(offset)) }
}

fn block(offset: u32) -> Values {
    Values::block(offset)
}

fn bare() -> Values {
    Values::default()
}

/// What `rest` breaches after "a" was born with block 0. Only the last event may be at fault.
fn verdict(rest: &[Event]) -> Option<Breach> {
    let mut checker = Checker::new(4, Duration::from_secs(QUARANTINE), Tally::default());
    let mut outcome = checker.check(&at(0, Added, "a", block(0)));
    for event in rest {
        outcome.unwrap();
        if event.change == Deleted {
            checker.expect_deletion(&event.uid, event.seen_at);
        }
        outcome = checker.check(event);
    }
    outcome.err().map(|violation| violation.breach)
}

#[test]
fn a_second_holder_is_a_duplicate() {
    let level_only = Values::new("", "", &block(0).level);
    for history in [
        vec![at(1, Added, "b", block(0))],
        vec![at(1, Added, "b", level_only)],
        vec![restore(1, "b", 0)],
        vec![at(1, Added, "b", bare()), at(2, Modified, "b", block(0))],
        vec![at(1, Modified, "a", bare()), at(99, Added, "b", block(0))],
    ] {
        assert_eq!(verdict(&history), Some(Breach::Duplicate), "{history:?}");
    }
}

#[test]
fn values_may_go_and_come_back_but_not_change() {
    assert_eq!(verdict(&[at(1, Modified, "a", bare()), at(2, Modified, "a", block(0))]), None);
    for history in [
        vec![at(1, Modified, "a", block(1))],
        vec![at(1, Modified, "a", Values { level: block(1).level, ..block(0) })],
        vec![at(1, Modified, "a", bare()), at(2, Modified, "a", block(1))],
        vec![Event { values: block(2), ..restore(1, "b", 1) }],
    ] {
        assert_eq!(verdict(&history), Some(Breach::ChangedValue), "{history:?}");
    }
}

#[test]
fn a_resting_block_may_be_restored_but_not_picked() {
    let gone = |second, uid| at(second, Deleted, uid, block(0));
    let pick = |second, uid| at(second, Added, uid, block(0));
    assert_eq!(verdict(&[gone(5, "a"), restore(5, "b", 0)]), None);
    assert_eq!(verdict(&[gone(5, "a"), pick(5 + QUARANTINE, "b")]), None);
    for history in [
        vec![gone(5, "a"), pick(4 + QUARANTINE, "b")],
        vec![gone(5, "a"), pick(6, "a-again")],
        vec![gone(5, "a"), restore(6, "b", 0), gone(14, "b"), pick(5 + QUARANTINE, "c")],
    ] {
        assert_eq!(verdict(&history), Some(Breach::EarlyReuse), "{history:?}");
    }
}

#[test]
fn a_block_whose_volume_is_left_may_be_restored_but_not_picked() {
    let (pick, late) = (at(99, Added, "b", block(0)), restore(99, "b", 0));
    for (next, is_deleted, expected) in
        [(&pick, false, Some(Breach::FilesForgotten)), (&late, false, None), (&pick, true, None)]
    {
        let mut checker = Checker::new(4, Duration::from_secs(QUARANTINE), Tally::default());
        checker.check(&at(0, Added, "a", block(0))).unwrap();
        checker.note_volume("data", "a");
        checker.expect_deletion("a", Duration::ZERO);
        checker.check(&at(1, Deleted, "a", block(0))).unwrap();
        if is_deleted {
            checker.forget_volume("data");
        }
        assert_eq!(checker.check(next).err().map(|violation| violation.breach), expected);
    }
}

#[test]
fn values_must_be_one_block_of_the_pool() {
    for values in [block(4), Values { level: block(0).level, ..block(1) }] {
        assert_eq!(verdict(&[at(1, Added, "b", values)]), Some(Breach::NotOneBlock));
    }
}

#[test]
fn a_missed_create_or_delete_is_noticed() {
    assert_eq!(verdict(&[at(1, Modified, "b", block(1))]), Some(Breach::Gap));
    assert_eq!(verdict(&[at(1, Added, "a-again", block(1))]), Some(Breach::Gap));
}
