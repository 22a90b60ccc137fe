//! Checks what rests on the watch: the barrier, the confirmed registration, and the block that does not rest.
//!
//! Two names want a pool's only block. The leader's watch delivers one event at a time, as late as it likes, and may
//! list again, which loses the events in between. A second replica, whose watch is never late, admits requests too.
//! The ledger, the transaction, `Registration::proof_of_landing` and `NeverHeld` are the real ones.
//!
//! One thing is assumed besides the window: the watch lags by less than that window.

use std::{
    hash::{Hash, Hasher},
    sync::{Arc, LazyLock},
};

use stateright::{Checker, HasDiscoveries, Model, Property};

use super::world::{NAMES, StoredLedger, at, namespace, spend};
use crate::model::{
    allocation::{
        holdings::Holdings,
        ledger::{Ledger, NeverHeld, Registration, Share, SweepMark, Ticket},
        transaction::{self, Intent, Progress},
    },
    config::{Config, OnConflict},
    fixtures::config,
    values::{Blocks, Written},
};

static CONFIG: LazyLock<Arc<Config>> =
    LazyLock::new(|| config("mcs: null\nquarantine: 1s\npools: [{name: p, uidRange: 100-109/10}]").into());

const DISTINCT: &str = "no two namespaces have the block";
const RESTED: &str = "the block is not picked within its quarantine";
const SKIPS_REST: &str = "a block that nobody held is free after one sweep";
const CONFIRMS: &str = "a contested claim gives up its pending entry";

/// A condition taken out, to show that the check would miss it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Flaw {
    ClaimPassesNoBarrier,
    ClaimPassesAnEarlierBarrier,
    ConfirmsBeforeTheBarrier,
    ConfirmsAfterTakingOver,
    ConfirmsWhileTheNameHoldsIt,
    SweepPassesNoBarrier,
    SweepPassesBarrierBeforeList,
    NeverHeldOutlivesRelist,
    NeverHeldWasNotSeenFree,
    NeverHeldIgnoresHolders,
}

/// By name, whether the namespace exists. Each that does has the block.
type Namespaces = [bool; NAMES.len()];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Event {
    Stored {
        name: usize,
    },
    Deleted {
        name: usize,
    },
    ClaimBarrier(Ticket),
    SweepBarrier,
    /// Not an event: all before it happened before the sweep's mark, and so a window before its list.
    Marked,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Replica {
    Leader,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Request {
    ticket: Ticket,
    name: usize,
    /// Whether a contested registration has taken over an entry, and whether the other name had one. None once admitted.
    catching_up: Option<(bool, bool)>,
    /// It began before the sweep's mark, so the sweep waits for it.
    is_awaited: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Sweep {
    mark: SweepMark,
    /// Whether the list showed a holder.
    listed: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Budget {
    requests: u8,
    deletes: u8,
    updates: u8,
    relists: u8,
    sweeps: u8,
    ticks: u8,
}

#[derive(Debug, Clone, PartialEq)]
struct Record(NeverHeld);

impl Hash for Record {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0.blocks(&CONFIG.geometry).len(), self.0.is_kept_for(&CONFIG.geometry)).hash(state);
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Hash)]
struct Findings {
    early_reuse: bool,
    skipped_rest: bool,
    confirmed_contested: bool,
}

#[derive(Debug, Clone, PartialEq, Hash)]
struct World {
    stored: Namespaces,
    /// The leader's index, and what its watch has yet to deliver.
    index: Namespaces,
    undelivered: Vec<Event>,
    ledger: StoredLedger,
    never_held: Record,
    requests: Vec<Request>,
    /// By replica, the ticket that it confirms when it sees this name with the block, and whether it was contested.
    unconfirmed: [Option<(Ticket, usize, bool)>; 2],
    sweep: Option<Sweep>,
    budget: Budget,
    now: u8,
    was_held_lately: bool,
    found: Findings,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    Admit {
        name: usize,
        brings_values: bool,
        replica: Replica,
    },
    /// A contested registration goes on after its barrier, or an admitted request reaches storage.
    Proceed(usize),
    /// Something else refuses the request, or it times out.
    Fail(usize),
    Update(usize),
    Delete(usize),
    Deliver,
    Relist,
    NoteFree,
    SweepMark,
    List,
    Release,
    Tick,
}

fn holdings(namespaces: Namespaces) -> Holdings {
    let existing = (0..NAMES.len()).filter(|&name| namespaces[name]);
    existing.map(|name| namespace(name, 0, CONFIG.geometry.block_uids(0))).collect()
}

fn creation(name: usize, brings_values: bool) -> Intent {
    let uids = if brings_values { CONFIG.geometry.block_uids(0) } else { None };
    Intent::change_and_fill(&Written::default(), namespace(name, 0, uids), OnConflict::Refuse)
}

struct Watch {
    budget: Budget,
    flaw: Option<Flaw>,
}

impl Watch {
    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    fn admit(&self, world: &mut World, name: usize, brings_values: bool, replica: Replica) -> Option<()> {
        spend(&mut world.budget.requests)?;
        let index = holdings(if replica == Replica::Leader { world.index } else { world.stored });
        // The webhook reads a name that its index has, and refuses one that exists.
        if index.contains(NAMES[name]) && world.stored[name] {
            return None;
        }
        let (intent, serial) = (creation(name, brings_values), world.budget.requests.into());
        let ticket = Ticket::new(if brings_values { Share::Registrations } else { Share::Births }, serial);
        let mut request = Request { ticket, name, catching_up: None, is_awaited: false };
        let wanted = &intent.wanted;
        if intent.next_step(&Progress::Begun, &index, &CONFIG.geometry).ok()? != transaction::Step::Register {
            world.edit().reserve(ticket, &wanted.namespace.name, "p", None, &index).ok()?;
            world.found.early_reuse |= world.was_held_lately;
            world.unconfirmed[replica as usize] = Some((ticket, name, false));
            world.requests.push(request);
            return Some(());
        }

        let registration = world
            .edit()
            .register(ticket, &wanted.namespace.name, &intent.present, &wanted.values, &index)
            .ok()?;
        let step =
            intent.next_step(&Progress::Registered(registration.clone()), &index, &CONFIG.geometry).ok()?;
        if step != transaction::Step::CatchUp
            || replica == Replica::Other
            || self.has(Flaw::ClaimPassesNoBarrier)
        {
            self.finish_registration(world, request, &registration, &index, replica);
            return Some(());
        }
        request.catching_up = Some((registration.took_over, !registration.rivals.is_empty()));
        if self.has(Flaw::ConfirmsBeforeTheBarrier) {
            self.await_landing(world, request, &registration, &index, replica);
        }
        // A barrier from before the registration comes before what has happened since.
        let earlier = usize::from(self.has(Flaw::ClaimPassesAnEarlierBarrier));
        world
            .undelivered
            .insert(world.undelivered.len().saturating_sub(earlier), Event::ClaimBarrier(ticket));
        world.requests.push(request);
        Some(())
    }

    fn finish_registration(
        &self,
        world: &mut World,
        request: Request,
        registration: &Registration,
        index: &Holdings,
        replica: Replica,
    ) {
        let step = creation(request.name, true).next_step(
            &Progress::CaughtUp(registration.clone()),
            index,
            &CONFIG.geometry,
        );
        if let Ok(transaction::Step::Write(_)) = step {
            self.await_landing(world, request, registration, index, replica);
            world.requests.push(Request { catching_up: None, ..request });
        }
    }

    fn await_landing(
        &self,
        world: &mut World,
        request: Request,
        registration: &Registration,
        index: &Holdings,
        replica: Replica,
    ) {
        let registration = Registration {
            took_over: registration.took_over && !self.has(Flaw::ConfirmsAfterTakingOver),
            ..registration.clone()
        };
        let index = if self.has(Flaw::ConfirmsWhileTheNameHoldsIt) { &Holdings::default() } else { index };
        if registration.proof_of_landing(NAMES[request.name], index, &CONFIG.geometry).is_some() {
            world.unconfirmed[replica as usize] =
                Some((request.ticket, request.name, registration.contested));
        }
    }

    fn proceed(&self, world: &mut World, request: Request) -> Option<()> {
        if let Some((took_over, has_rival)) = request.catching_up {
            if world.undelivered.contains(&Event::ClaimBarrier(request.ticket)) {
                return None;
            }
            let rivals = if has_rival { vec![NAMES[1 - request.name].into()] } else { Vec::new() };
            let registration = Registration { blocks: Blocks::from([0]), contested: true, took_over, rivals };
            let index = holdings(world.index);
            self.finish_registration(world, request, &registration, &index, Replica::Leader);
        } else if !world.stored[request.name] {
            world.store(request.name);
        }
        Some(())
    }

    fn deliver(&self, world: &mut World) {
        match world.undelivered.remove(0) {
            Event::Stored { name } => {
                world.index[name] = true;
                world.confirm(Replica::Leader, name);
                if !self.has(Flaw::NeverHeldIgnoresHolders) {
                    world.never_held.0.note_holder(&creation(name, true).wanted.values);
                }
            }
            Event::Deleted { name } => world.index[name] = false,
            Event::ClaimBarrier(_) | Event::SweepBarrier | Event::Marked => {}
        }
    }

    fn relist(&self, world: &mut World) -> Option<()> {
        spend(&mut world.budget.relists)?;
        world.undelivered.clear();
        world.index = world.stored;
        world.unconfirmed[Replica::Leader as usize] = None;
        if !self.has(Flaw::NeverHeldOutlivesRelist) {
            world.never_held.0.forget();
        }
        Some(())
    }

    fn propose_free(&self, world: &mut World) {
        let held = holdings(world.index).held(&CONFIG.geometry);
        world.edit().take(&held);
        let proposal = if self.has(Flaw::NeverHeldWasNotSeenFree) {
            world.never_held.0.propose_free(&Ledger::new(CONFIG.clone(), &held))
        } else {
            world.never_held.0.propose_free(&world.ledger.0)
        };
        world.never_held.0.accept(proposal);
    }

    fn mark(&self, world: &mut World) -> Option<()> {
        spend(&mut world.budget.sweeps)?;
        let (epoch, now) = (world.budget.sweeps.into(), at(world.now));
        world.sweep = Some(Sweep { mark: world.edit().mark(epoch, now), listed: None });
        world.requests.iter_mut().for_each(|request| request.is_awaited = true);
        world.undelivered.push(Event::Marked);
        if self.has(Flaw::SweepPassesBarrierBeforeList) {
            world.undelivered.push(Event::SweepBarrier);
        }
        Some(())
    }

    fn list(&self, world: &mut World) -> Option<()> {
        if world.requests.iter().any(|request| request.is_awaited)
            || world.undelivered.contains(&Event::Marked)
        {
            return None;
        }
        world.sweep.as_mut()?.listed = Some(world.stored.contains(&true));
        if !self.has(Flaw::SweepPassesNoBarrier) && !self.has(Flaw::SweepPassesBarrierBeforeList) {
            world.undelivered.push(Event::SweepBarrier);
        }
        Some(())
    }

    fn release(&self, world: &mut World) -> Option<()> {
        let Sweep { mark, listed } = world.sweep.take()?;
        let mut held = holdings(world.index).held(&CONFIG.geometry);
        if listed? {
            held.insert(0);
        }
        // A sweep whose barrier fails goes on without it.
        let has_caught_up = !world.undelivered.contains(&Event::SweepBarrier);
        let never_held =
            if has_caught_up { world.never_held.0.blocks(&CONFIG.geometry) } else { Blocks::new() };
        let now = at(world.now);
        let released = world.edit().release(mark, &held, &never_held, now)?;
        world.found.skipped_rest |= released == 1 && world.ledger.0.state_of(0) == "free";
        world.undelivered.retain(|&event| event != Event::SweepBarrier);
        self.propose_free(world);
        Some(())
    }
}

impl World {
    fn edit(&mut self) -> &mut Ledger {
        Arc::make_mut(&mut self.ledger.0)
    }

    fn store(&mut self, name: usize) {
        self.stored[name] = true;
        self.undelivered.push(Event::Stored { name });
        self.confirm(Replica::Other, name);
    }

    fn confirm(&mut self, replica: Replica, seen: usize) {
        if let Some((ticket, name, was_contested)) = self.unconfirmed[replica as usize].take()
            && name == seen
        {
            self.found.confirmed_contested |= was_contested && self.ledger.0.pending.contains_key(&ticket);
            self.edit().confirm(ticket);
        }
    }
}

impl Model for Watch {
    type State = World;
    type Action = Step;

    /// The block is free, or `a` has it.
    fn init_states(&self) -> Vec<World> {
        let world = |stored: Namespaces| World {
            stored,
            index: stored,
            undelivered: Vec::new(),
            ledger: StoredLedger(
                Ledger::new(CONFIG.clone(), &holdings(stored).held(&CONFIG.geometry)).into(),
            ),
            never_held: Record(NeverHeld::default()),
            requests: Vec::new(),
            unconfirmed: [None; 2],
            sweep: None,
            budget: self.budget,
            now: 0,
            was_held_lately: false,
            found: Findings::default(),
        };
        vec![world([false, false]), world([true, false])]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        for name in 0..NAMES.len() {
            for (brings_values, replica) in [false, true]
                .into_iter()
                .flat_map(|brings| [(brings, Replica::Leader), (brings, Replica::Other)])
            {
                steps.push(Step::Admit { name, brings_values, replica });
            }
            if world.stored[name] {
                steps.extend([Step::Update(name), Step::Delete(name)]);
            }
        }
        steps.extend((0..world.requests.len()).flat_map(|at| [Step::Proceed(at), Step::Fail(at)]));
        if !world.undelivered.is_empty() {
            steps.push(Step::Deliver);
        }
        if self.budget.sweeps > 0 && !world.never_held.0.is_kept_for(&CONFIG.geometry) {
            steps.push(Step::NoteFree);
        }
        steps.push(match world.sweep {
            None => Step::SweepMark,
            Some(Sweep { listed: None, .. }) => Step::List,
            Some(_) => Step::Release,
        });
        steps.extend([Step::Relist, Step::Tick]);
    }

    fn next_state(&self, before: &World, step: Step) -> Option<World> {
        let mut world = before.clone();
        match step {
            Step::Admit { name, brings_values, replica } => {
                self.admit(&mut world, name, brings_values, replica)?;
            }
            Step::Proceed(at) => {
                let request = world.requests.remove(at);
                self.proceed(&mut world, request)?;
            }
            Step::Fail(at) => {
                world.requests.remove(at);
            }
            Step::Update(name) => {
                spend(&mut world.budget.updates)?;
                world.store(name);
            }
            Step::Delete(name) => {
                spend(&mut world.budget.deletes)?;
                (world.stored[name], world.was_held_lately) = (false, true);
                world.undelivered.push(Event::Deleted { name });
            }
            Step::Deliver => self.deliver(&mut world),
            Step::Relist => self.relist(&mut world)?,
            Step::NoteFree => self.propose_free(&mut world),
            Step::SweepMark => self.mark(&mut world)?,
            Step::List => self.list(&mut world)?,
            Step::Release => self.release(&mut world)?,
            Step::Tick => {
                spend(&mut world.budget.ticks)?;
                (world.now, world.was_held_lately) = (world.now + 1, false);
            }
        }
        world.requests.sort_unstable();
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let shortcut = if self.budget.sweeps > 0 {
            Property::sometimes(SKIPS_REST, |_, world: &World| world.found.skipped_rest)
        } else {
            Property::sometimes(CONFIRMS, |_, world: &World| world.found.confirmed_contested)
        };
        vec![
            Property::always(DISTINCT, |_, world: &World| world.stored != [true, true]),
            Property::always(RESTED, |_, world: &World| !world.found.early_reuse),
            shortcut,
        ]
    }
}

const CLAIMS: Budget = Budget { requests: 3, deletes: 2, updates: 1, relists: 1, sweeps: 0, ticks: 0 };
const ONE_SWEEP: Budget = Budget { requests: 3, deletes: 1, updates: 0, relists: 1, sweeps: 1, ticks: 0 };
const TWO_SWEEPS: Budget = Budget { requests: 2, deletes: 2, updates: 0, relists: 1, sweeps: 2, ticks: 1 };

#[test]
#[ignore = "`make model-check` runs it, optimised"]
fn the_promises_hold_with_a_watch_that_lags_and_lists_again() {
    for budget in [CLAIMS, ONE_SWEEP, TWO_SWEEPS] {
        let checker = Watch { budget, flaw: None }
            .checker()
            .finish_when(HasDiscoveries::AnyFailures)
            .spawn_dfs()
            .join();
        checker.assert_properties();
        println!("{budget:?}: {} states", checker.unique_state_count());
    }
}

#[test]
#[ignore = "`make model-check` runs it, optimised"]
fn each_condition_that_is_taken_out_breaks_a_promise() {
    for (flaw, budget, broken) in [
        (Flaw::ClaimPassesNoBarrier, CLAIMS, DISTINCT),
        (Flaw::ClaimPassesAnEarlierBarrier, CLAIMS, DISTINCT),
        (Flaw::ConfirmsBeforeTheBarrier, CLAIMS, DISTINCT),
        (Flaw::ConfirmsAfterTakingOver, CLAIMS, DISTINCT),
        (Flaw::ConfirmsWhileTheNameHoldsIt, CLAIMS, DISTINCT),
        (Flaw::SweepPassesNoBarrier, ONE_SWEEP, RESTED),
        (Flaw::SweepPassesBarrierBeforeList, ONE_SWEEP, RESTED),
        (Flaw::NeverHeldOutlivesRelist, ONE_SWEEP, RESTED),
        (Flaw::NeverHeldWasNotSeenFree, ONE_SWEEP, RESTED),
        (Flaw::NeverHeldIgnoresHolders, ONE_SWEEP, RESTED),
    ] {
        let enough = HasDiscoveries::AnyOf([broken].into());
        let checker = Watch { budget, flaw: Some(flaw) }.checker().finish_when(enough).spawn_bfs().join();
        assert!(checker.discovery(broken).is_some(), "{flaw:?} does not break: {broken}");
    }
}
