//! Namespaces come and go while everything around two replicas fails, and a checker reads the whole history.
//!
//! The seed fixes the order of the faults and each random stream. It cannot fix how processes interleave, so a
//! violation is printed with the history of its block.

mod checker;
mod history;
mod noise;
mod outages;
mod rig;
mod tally;
mod volumes;
mod workload;

use std::{
    cell::{Cell, RefCell},
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use testbed::{Caller, eventually, eventually_eq};
use tokio::time::sleep;

use self::{
    checker::Checker, outages::Outage, rig::Rig, tally::Tally, volumes::RetainedVolumes, workload::Workload,
};

const WINDOW: Duration = Duration::from_secs(5);
const LEASE: Duration = Duration::from_secs(2);
/// Longer than the window, or a sweep's own wait could pass for a quarantine.
const QUARANTINE: Duration = Duration::from_secs(6);
/// Room for every name of the workload, but not for its churn.
const BLOCKS: u32 = 64;
/// How much longer a slow machine may take to show everything once.
const OVERTIME: Duration = Duration::from_mins(5);

#[tokio::test]
async fn the_promises_hold_through_every_kind_of_fault() {
    run(setting("SEED").unwrap_or(1), Duration::from_secs(30)).await;
}

#[tokio::test]
#[ignore = "takes 20 minutes: `make soak`"]
async fn soak() {
    let seconds = setting("SOAK_SECONDS").unwrap_or(20 * 60);
    run(setting("SEED").unwrap_or_else(rand::random), Duration::from_secs(seconds)).await;
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

async fn run(seed: u64, length: Duration) {
    println!("SEED={seed}, for {length:?}");
    let (mut rng, tally) = (StdRng::seed_from_u64(seed), Tally::default());
    let mut rig = Rig::start(&mut rng, &tally).await;
    let (admin, began) = (rig.cluster.admin(), Instant::now());
    let checker = RefCell::new(Checker::new(BLOCKS, QUARANTINE, tally.clone()));
    let version = history::begin(&admin, &checker, began).await;
    let workload = Workload::new(&admin, &checker, &tally, began);

    let scenario = async {
        let (is_over, workload_seed) = (Cell::new(false), rng.random::<u64>());
        let caller = Caller::new(rig.service.address());
        let in_vain = workload.run_in_vain(!workload_seed, &caller, &is_over);
        tokio::join!(workload.run(workload_seed, &is_over), in_vain, async {
            disturb(&mut rig, &mut rng, &tally, began, length).await;
            is_over.set(true);
        });
        println!("{:.1?}: calm", began.elapsed());
        rig.set_noisy(false);
        workload.finish_deletions().await;
        settle(&rig, &workload.volumes, &checker, &tally).await;
    };
    tokio::select! {
        () = scenario => {}
        violation = history::follow(&admin, version, &checker, began) => panic!("SEED={seed}: {violation}"),
    }
}

/// Deals outages from a shuffled deck, the first time to its end, until `length` is up and all has been seen.
async fn disturb(rig: &mut Rig, rng: &mut StdRng, tally: &Tally, began: Instant, length: Duration) {
    rig.set_noisy(true);
    for round in 0.. {
        let mut deck = Outage::ALL;
        deck.shuffle(rng);
        for outage in deck.into_iter().take_while(|_| round == 0 || began.elapsed() < length) {
            // Now and then long enough for a sweep, which most outages abort.
            let longest = if round > 0 && rng.random_bool(0.3) { 3 * WINDOW } else { LEASE };
            sleep(longest.mul_f64(rng.random())).await;
            println!("{:.1?}: {}", began.elapsed(), outage.name());
            outage.inflict(rig, rng).await;
            tally.add(outage.name());
        }
        if began.elapsed() >= length {
            break;
        }
    }

    let required =
        [&Outage::ALL.map(Outage::name)[..], &noise::REQUIRED, &workload::REQUIRED, &checker::REQUIRED]
            .concat();
    let give_up_at = Instant::now() + OVERTIME;
    loop {
        tally.set(noise::DROPPED_COMMIT, rig.dropped_commits());
        let Some(missing) = required.iter().find(|what| tally.get(what) == 0) else { break };
        assert!(Instant::now() < give_up_at, "the run never saw {missing:?}:\n{tally}");
        sleep(Duration::from_millis(200)).await;
    }
}

/// Every namespace is served, and every block is free that neither a namespace nor a volume holds.
async fn settle(rig: &Rig, volumes: &RetainedVolumes<'_>, checker: &RefCell<Checker>, tally: &Tally) {
    let cluster = &rig.cluster;
    let free = eventually("every unheld block to be free", async || {
        let mut held = volumes.marked_ranges().await;
        held.extend(cluster.all_served().await.into_values().map(|values| values.range));
        let free = BLOCKS - u32::try_from(held.len()).unwrap();
        let seen = rig.members[0].replica().metric("nsalloc_blocks{state=free}").await;
        if seen == Some(free.into()) { Ok(free) } else { Err((seen, free)) }
    })
    .await;
    let is_caught_up = async || {
        let listed = cluster.all_served().await;
        eventually_eq("the end of the history", listed, async || checker.borrow().values()).await;
    };
    is_caught_up().await;
    // Before the pool is filled, which would count as reuse.
    println!("{tally}");

    // Not on nsalloc's word alone: each of them can really be had.
    for index in 0..free {
        cluster.create(&format!("filler-{index}")).await;
    }
    is_caught_up().await;
}
