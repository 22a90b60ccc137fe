use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use proptest::prelude::*;

use super::*;
use crate::model::{
    allocation::holdings::Holdings,
    fixtures::{config, namespace, seeded, values, written},
    values::{MOST_BLOCKS, Values},
    volumes::{Volume, VolumeMark},
};

const THREE_BLOCKS: &str = "pools: [{name: p, uidRange: 100-129/10}]\nquarantine: 10s";

fn ledger(text: &str) -> Ledger {
    Ledger::new(Arc::new(config(text)), &Blocks::new())
}

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

/// Reserves for a namespace named after the ticket, and gives the block's first UID.
fn reserve(ledger: &mut Ledger, ticket: u64) -> Result<u32, Refusal> {
    let block =
        ledger.reserve(Ticket(ticket), &format!("n{ticket}").into(), "p", None, &Holdings::default())?;
    Ok(block.uids.first())
}

fn register(ledger: &mut Ledger, ticket: u64, name: &str, range: &str) -> Result<bool, Refusal> {
    let wanted = values([range, "", ""]);
    let registration =
        ledger.register(Ticket(ticket), &name.into(), &Values::default(), &wanted, &Holdings::default())?;
    Ok(registration.contested)
}

fn sweep(ledger: &mut Ledger, held: &[u32], now: u64) {
    let mark = ledger.mark(now, at(now));
    ledger.release(mark, &held.iter().collect(), &Blocks::new(), at(now)).unwrap();
}

/// Taken, resting, free.
fn counts(ledger: &Ledger) -> (u64, u64, u64) {
    let usage = ledger.usage(ledger.geometry().section("p").unwrap());
    (usage.taken, usage.resting, usage.free)
}

#[test]
fn picking_goes_round_the_pool() {
    let mut ledger = ledger(THREE_BLOCKS);
    assert_eq!(reserve(&mut ledger, 1), Ok(100));
    ledger.roll_back(Ticket(1), &Holdings::default());
    assert_eq!([2, 3, 4].map(|ticket| reserve(&mut ledger, ticket)), [Ok(110), Ok(120), Ok(100)]);
    assert_eq!(
        reserve(&mut ledger, 5),
        Err(Refusal::Full { pool: "p".into(), next_free: None, volumes: Vec::new() })
    );
}

#[test]
fn picking_skips_held_blocks_and_those_set_aside() {
    let mut ledger = ledger("pools: [{name: p, uidRange: 100-139/10, firstOffset: 1}]");
    let holdings = Holdings::from_iter([namespace("a", ["115/1", "", "s0:c5,c0"])]);
    let mut pick = |ticket| {
        ledger.reserve(Ticket(ticket), &"b".into(), "p", None, &holdings).map(|block| block.uids.first())
    };
    assert_eq!(pick(1), Ok(130));
    assert!(matches!(pick(2), Err(Refusal::Full { .. })));
}

#[test]
fn a_retry_gets_the_same_block_before_and_after_a_sweep() {
    let mut ledger = ledger(THREE_BLOCKS);
    assert_eq!([1, 1].map(|ticket| reserve(&mut ledger, ticket)), [Ok(100), Ok(100)]);
    sweep(&mut ledger, &[], 100);
    let unused = "100/10".parse().ok();
    let block = ledger.reserve(Ticket(1), &"n1".into(), "p", unused, &Holdings::default()).unwrap();
    assert_eq!((Some(block.uids), counts(&ledger)), (unused, (1, 0, 2)));
}

#[test]
fn a_block_that_is_held_or_claimed_is_not_rolled_back() {
    let mut ledger = ledger(THREE_BLOCKS);
    reserve(&mut ledger, 1).unwrap();
    ledger.roll_back(Ticket(1), &Holdings::from_iter([namespace("a", ["100/1", "", ""])]));
    reserve(&mut ledger, 2).unwrap();
    let landed = Holdings::from_iter([namespace("n2", ["110/10", "", ""])]);
    let wanted = values(["110/10", "", ""]);
    ledger.register(Ticket(3), &"other".into(), &Values::default(), &wanted, &landed).unwrap();
    ledger.roll_back(Ticket(2), &Holdings::default());
    assert_eq!(counts(&ledger), (2, 0, 1));
}

#[test]
fn each_released_block_rests_a_whole_quarantine() {
    let mut ledger = ledger(THREE_BLOCKS);
    ledger.take(&Blocks::from([0, 1, 2]));
    sweep(&mut ledger, &[1, 2], 100);
    assert_eq!(
        reserve(&mut ledger, 1),
        Err(Refusal::Full { pool: "p".into(), next_free: Some(at(110)), volumes: Vec::new() })
    );
    for (now, expected) in [(109, (1, 2, 0)), (110, (1, 1, 1)), (119, (1, 1, 1)), (120, (1, 0, 2))] {
        sweep(&mut ledger, &[2], now);
        assert_eq!(counts(&ledger), expected, "at {now}");
    }
    assert!(!ledger.is_sweep_due(at(1000)));
}

#[test]
fn a_sweep_spares_what_was_claimed_after_its_mark() {
    let mut ledger = ledger(THREE_BLOCKS);
    ledger.take(&Blocks::from([0, 1]));
    let mark = ledger.mark(1, at(100));
    assert_eq!(register(&mut ledger, 1, "a", "100/10"), Ok(true));
    assert_eq!(ledger.release(mark, &Blocks::new(), &Blocks::new(), at(100)), Some(1));
    assert_eq!(register(&mut ledger, 2, "b", "100/10"), Err(Refusal::Contended));
}

#[test]
fn a_registration_on_a_resting_block_is_contested() {
    let mut ledger = ledger(THREE_BLOCKS);
    ledger.take(&Blocks::from([0]));
    sweep(&mut ledger, &[], 100);
    assert_eq!(register(&mut ledger, 1, "a", "100/10"), Ok(true));
}

#[test]
fn a_sweep_that_was_overtaken_releases_nothing() {
    let mut ledger = ledger(THREE_BLOCKS);
    let first = ledger.mark(1, at(100));
    reserve(&mut ledger, 1).unwrap();
    ledger.mark(2, at(100));
    assert_eq!(ledger.release(first, &Blocks::new(), &Blocks::new(), at(100)), None);
}

#[test]
fn a_pending_registration_keeps_out_every_name_but_its_own() {
    let mut ledger = ledger(THREE_BLOCKS);
    assert_eq!(register(&mut ledger, 1, "a", "105/10"), Ok(false));
    assert_eq!(register(&mut ledger, 2, "b", "110/10"), Err(Refusal::Contended));
    assert_eq!(register(&mut ledger, 3, "a", "105/10"), Ok(true));
    assert_eq!(register(&mut ledger, 4, "", "120/10"), Ok(false));
    assert_eq!(register(&mut ledger, 5, "", "120/10"), Err(Refusal::Contended));
}

#[test]
fn a_scattered_registration_that_is_stored_and_retried_takes_only_its_own_blocks() {
    let mut ledger = ledger("pools: [{name: p, uidRange: 100-1099/10}]");
    let wanted = values(["", "100/1,300/1,500/1,700/1,1090/1", ""]);
    for ticket in 0..2 {
        ledger
            .register(Ticket(ticket), &"a".into(), &Values::default(), &wanted, &Holdings::default())
            .unwrap();
        ledger = Ledger::decode(&ledger.encode().unwrap(), None).unwrap();
    }
    assert_eq!(counts(&ledger), (5, 0, 95));
}

fn birth(ledger: &mut Ledger, serial: u64) -> Result<u32, Refusal> {
    let block =
        ledger.reserve(Ticket::new(Share::Births, serial), &"".into(), "p", None, &Holdings::default())?;
    Ok(block.uids.first())
}

fn webhook_registration(ledger: &mut Ledger, serial: u64, range: &str) -> Result<(), Refusal> {
    let (ticket, name) = (Ticket::new(Share::Registrations, serial), format!("c{serial}").into());
    ledger.register(ticket, &name, &Values::default(), &values([range, "", ""]), &Holdings::default())?;
    Ok(())
}

#[test]
fn births_and_registrations_together_take_half_of_the_free_blocks_and_the_reconciler_the_rest() {
    let mut ledger = ledger("pools: [{name: p, uidRange: 100-169/10}]");
    let over_budget = Refusal::OverBudget { pool: "p".into() };
    assert_eq!(webhook_registration(&mut ledger, 1, "100/70"), Err(Refusal::TooWide { needed: 7, most: 4 }));
    webhook_registration(&mut ledger, 1, "150/20").unwrap();
    assert_eq!([1, 2].map(|serial| birth(&mut ledger, serial)), [Ok(100), Ok(110)]);

    // The budget is in what is stored, so it holds over all replicas.
    let mut ledger = Ledger::decode(&ledger.encode().unwrap(), None).unwrap();
    let before = ledger.clone();
    assert_eq!(birth(&mut ledger, 3), Err(over_budget.clone()));
    assert_eq!(webhook_registration(&mut ledger, 2, "140/10"), Err(over_budget.clone()));
    assert_eq!(ledger, before);

    // Claiming its own blocks again gives a request no room for more.
    webhook_registration(&mut ledger, 1, "150/20").unwrap();
    assert_eq!(birth(&mut ledger, 3), Err(over_budget));
    assert_eq!([1, 2, 3].map(|ticket| reserve(&mut ledger, ticket)), [Ok(120), Ok(130), Ok(140)]);
}

#[test]
fn a_confirmed_birth_and_a_registration_on_a_block_in_use_spend_no_budget() {
    let mut ledger = ledger("pools: [{name: p, uidRange: 100-139/10}]");
    ledger.take(&Blocks::from([0, 1]));
    sweep(&mut ledger, &[0], 100);
    assert_eq!(birth(&mut ledger, 1), Ok(120));
    assert!(matches!(birth(&mut ledger, 2), Err(Refusal::OverBudget { .. })));
    webhook_registration(&mut ledger, 1, "100/20").unwrap();
    ledger.confirm(Ticket::new(Share::Births, 1));
    assert_eq!(birth(&mut ledger, 2), Ok(130));
}

#[test]
fn each_kind_of_writer_has_pending_entries_of_its_own() {
    let mut ledger = ledger("mcs: null\npools: [{name: p, uidRange: 1-100000/1}]");
    for serial in 0..512 {
        birth(&mut ledger, serial).unwrap();
        webhook_registration(&mut ledger, serial, &format!("{}/1", 50_000 + serial)).unwrap();
    }
    assert_eq!(birth(&mut ledger, 512), Err(Refusal::Crowded(Share::Births)));
    assert_eq!(
        webhook_registration(&mut ledger, 512, "60000/1"),
        Err(Refusal::Crowded(Share::Registrations))
    );
    assert_eq!(reserve(&mut ledger, 1), Ok(513));
}

#[test]
fn only_a_block_that_was_seen_free_and_never_on_a_namespace_skips_its_rest() {
    let (mut ledger, mut never_held) = (ledger(THREE_BLOCKS), NeverHeld::default());
    reserve(&mut ledger, 1).unwrap();
    let proposal = never_held.propose_free(&ledger);
    never_held.accept(proposal);
    reserve(&mut ledger, 2).unwrap();
    reserve(&mut ledger, 3).unwrap();
    never_held.note_holder(&values(["110/10", "", ""]));

    let mark = ledger.mark(1, at(100));
    ledger.release(mark, &Blocks::new(), &never_held.blocks(ledger.geometry()), at(100)).unwrap();
    assert_eq!([0, 1, 2].map(|number| ledger.state_of(number)), ["resting", "resting", "free"]);
}

#[test]
fn a_rebuilt_ledger_waits_for_a_sweep_and_then_picks_past_the_highest_held_block() {
    let mut rebuilt = ledger("pools: [{name: p, uidRange: 100-149/10}]").rebuilt(&Blocks::from([0]));
    assert_eq!(reserve(&mut rebuilt, 1), Err(Refusal::Rebuilding));
    assert_eq!(register(&mut rebuilt, 1, "a", "100/10"), Err(Refusal::Rebuilding));
    sweep(&mut rebuilt, &[3], 100);
    assert_eq!(counts(&rebuilt), (1, 1, 3), "block 0 lost its namespace during the wait");
    assert_eq!(reserve(&mut rebuilt, 1), Ok(140));
}

#[test]
fn a_change_is_refused_only_where_it_touches_blocks_in_use() {
    const P: &str = "{name: p, uidRange: 100-129/10}";
    const Q: &str = "{name: q, uidRange: 200-229/10, mcsOffset: 100}";
    for (text, refusal) in [
        (format!("pools: [{Q}, {P}]"), None),
        (format!("pools: [{P}]"), None),
        (format!("pools: [{P}, {{name: q, uidRange: 300-399/5, mcsOffset: 50}}]"), None),
        ("pools: [{name: p, uidRange: 100-199/10}]".into(), None),
        ("pools: [{name: p, uidRange: 100-119/10, firstOffset: 1}]".into(), None),
        (
            "pools: [{name: p, uidRange: 100-109/10}]".into(),
            Some("cannot shrink to 100-109/10, which drops 110/10"),
        ),
        ("pools: [{name: p, uidRange: 90-129/10}]".into(), Some("from 100-129/10 to 90-129/10")),
        ("pools: [{name: p, uidRange: 100-129/5}]".into(), Some("from 100-129/10 to 100-129/5")),
        (
            "pools: [{name: p, uidRange: 100-129/10, mcsOffset: 1}]".into(),
            Some("mcsOffset cannot change from 0 to 1"),
        ),
        (format!("pools: [{P}]\nmcs: null"), Some("with labelsPerBlock 5 to null")),
        (format!("pools: [{P}]\nmcs: {{labelsPerBlock: 1}}"), Some("with labelsPerBlock 1")),
        (format!("pools: [{Q}]"), Some("cannot be removed or renamed")),
    ] {
        let mut ledger = ledger(&format!("pools: [{P}, {Q}]"));
        ledger.take(&Blocks::from([0, 1]));
        sweep(&mut ledger, &[0], 100);
        let before = ledger.clone();
        match (ledger.reconfigure(&Arc::new(config(&text))), refusal) {
            (Ok(()), None) => assert!(matches!(counts(&ledger), (1, 1, _)), "{text}"),
            (Err(error), Some(expected)) => {
                assert!(error.to_string().contains(expected), "{error}");
                assert_eq!(ledger, before);
            }
            (outcome, _) => panic!("{text}: {outcome:?}"),
        }
    }
}

#[test]
fn the_largest_ledger_fits_a_config_map() {
    let text = format!("mcs: null\npools: [{{name: p, uidRange: 1-{MOST_BLOCKS}/1}}]\n");
    let mut ledger = ledger(&format!("{text}{}", "#".repeat(64 * 1024 - text.len())));
    let count = ledger.geometry().block_count();
    [ledger.taken, ledger.young, ledger.old] = [0, 1, 2].map(|first| (first..count).step_by(3).collect());
    for ticket in 0..Share::ALL.map(Share::most_entries).iter().sum::<usize>() as u64 {
        let blocks = (1..=4).map(|run| count - 1 - 3 * run).collect();
        ledger.begin_write(Ticket(u64::MAX - ticket), &"n".repeat(63).into(), blocks);
    }
    ledger.suspect = ledger.taken.clone();
    ledger.unconfirmed =
        (0..count).step_by(3 * 40).take(budget::MOST_UNCONFIRMED.try_into().unwrap()).collect();
    let Encoded { data, binary_data } = ledger.encode().unwrap();
    let size =
        data.values().map(String::len).chain(binary_data.values().map(|bytes| bytes.0.len())).sum::<usize>();
    assert!(size < 1 << 20, "{size} bytes");
}

#[test]
fn only_an_unused_pool_without_a_first_offset_starts_at_random() {
    let first_pick = |text: &str, held: &[u32]| {
        let mut ledger = Ledger::new(Arc::new(config(text)), &held.iter().collect());
        ledger.choose_starts(|blocks| blocks - 1);
        ledger.choose_starts(|_| 0);
        let pool = ledger.geometry().choose(None).unwrap().pool.name.clone();
        ledger.reserve(Ticket(1), &"a".into(), &pool, None, &Holdings::default()).unwrap().uids.first()
    };
    assert_eq!(first_pick(THREE_BLOCKS, &[]), 120);
    assert_eq!(first_pick(THREE_BLOCKS, &[0]), 110);
    assert_eq!(first_pick("pools: [{name: p, uidRange: 100-129/10, firstOffset: 0}]", &[]), 100);
    assert_eq!(first_pick("securityAllocator: {uidAllocatorRange: 100-129/10}", &[]), 100);
}

#[test]
fn a_block_that_a_volume_holds_is_not_picked_whatever_the_ledger_says() {
    let mark =
        VolumeMark { namespace: "gone".into(), ranges: "95/10,110/10".into(), ..VolumeMark::default() };
    let mut holdings = Holdings::default();
    holdings.insert_volume(Volume { name: "data".into(), mark, ..Volume::default() });
    let picked = ledger(THREE_BLOCKS).reserve(Ticket(1), &"a".into(), "p", None, &holdings);
    assert_eq!(picked.unwrap().uids.first(), 120);
}

#[test]
fn a_newer_format_is_told_from_damage() {
    let mut encoded = ledger(THREE_BLOCKS).encode().unwrap();
    encoded.binary_data.get_mut("taken").unwrap().0.pop();
    assert!(matches!(Ledger::decode(&encoded, None), Err(DecodeError::Damaged { key: "taken", .. })));
    encoded.data.insert("format".into(), "2".into());
    assert_eq!(Ledger::decode(&encoded, None), Err(DecodeError::Newer(2)));
}

#[test]
fn a_stored_ledger_of_format_1_opens_whole() {
    let stored: ConfigMap =
        serde_json::from_str(include_str!("../../../../tests/data/ledger-format-1.json")).unwrap();
    let encoded = Encoded { data: stored.data.unwrap(), binary_data: stored.binary_data.unwrap() };
    let pending =
        |name: &str, number, suspect| Pending { name: name.into(), blocks: Blocks::from([number]), suspect };
    let expected = Ledger {
        config: Arc::new(config(&encoded.data["config.yaml"])),
        taken: (0..4).chain(20..70_000).chain([100_001]).collect(),
        suspect: (0..3).collect(),
        unconfirmed: Blocks::new(),
        young: Blocks::from([5]),
        old: Blocks::from([6, 100_000]),
        rotated_at: at(1_790_000_000),
        cursors: [("default".into(), 70_000), ("low".into(), 2)].into(),
        pending: [(Ticket(7), pending("shop", 2, true)), (Ticket(u64::MAX), pending("", 3, false))].into(),
        epoch: Some(42),
        rebuilding: false,
        writes: 0,
        lineage: None,
    };
    assert_eq!(
        expected.geometry().block(100_001).unwrap().written,
        written(["101000/1000", "101000/1000", "s0:c1000,c505"])
    );
    assert_eq!(Ledger::decode(&encoded, None), Ok(expected));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_ledger_reads_back_as_written(steps in prop::collection::vec((0..8_u8, 0..20_u32), 0..40)) {
        let mut ledger = ledger("pools: [{name: p, uidRange: 100-299/10}]\nquarantine: 3s");
        for ((step, n), now) in steps.into_iter().zip(0..) {
ledger.count_write();
 match step {
                0 | 1 => drop(reserve(&mut ledger, n.into())),
                2 => drop(register(&mut ledger, now + 100, &format!("n{n}"), &format!("{}/15", 100 + n * 10))),
                3 => ledger.roll_back(Ticket(n.into()), &Holdings::default()),
                4 => drop(ledger.mark(now, at(now))),
                5 => drop(birth(&mut ledger, n.into())),
                6 if n < 3 => ledger = ledger.rebuilt(&Blocks::from([n])),
                _ => sweep(&mut ledger, &[n], now),
            }
        }
        prop_assert_eq!(Ledger::decode(&ledger.encode().unwrap(), None), Ok(ledger));
    }
}
