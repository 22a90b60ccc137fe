//! The state of the model.

use std::{
    hash::{Hash, Hasher},
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime},
};

use crate::model::{
    allocation::{
        holdings::Holdings,
        ledger::{Ledger, Ticket, sweep::SweepMark},
    },
    config::Config,
    fixtures::config,
    values::{Blocks, IdRange, Namespace, Written},
};

pub const NAMES: [&str; 2] = ["a", "b"];

/// Two blocks; another pool before them, which renumbers them; and their start moved.
pub static CONFIGS: LazyLock<[Arc<Config>; 3]> = LazyLock::new(|| {
    [
        "{name: p, uidRange: 100-119/10}",
        "{name: q, uidRange: 200-209/10}, {name: p, uidRange: 100-119/10, default: true}",
        "{name: p, uidRange: 105-124/10}",
    ]
    .map(|pools| Arc::new(config(&format!("mcs: null\nquarantine: 1s\npools: [{pools}]"))))
});

/// How many more times each thing may happen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Budget {
    pub writes: u8,
    pub retries: u8,
    pub deletes: u8,
    pub strips: u8,
    pub sweeps: u8,
    pub ticks: u8,
    pub reconfigurations: u8,
    pub lost_ledgers: u8,
    pub backups: u8,
}

pub fn spend(budget: &mut u8) -> Option<()> {
    *budget = budget.checked_sub(1)?;
    Some(())
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stored {
    /// Counts the namespaces that have had this name.
    pub uid: u8,
    pub version: u8,
    /// The first values that it was given.
    pub uids: Option<IdRange>,
    pub is_stripped: bool,
}

impl Stored {
    pub fn present(self) -> Option<IdRange> {
        self.uids.filter(|_| !self.is_stripped)
    }
}

pub type StoredNamespaces = [Option<Stored>; NAMES.len()];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    /// A contested registration, with the set of its rivals' names.
    CatchingUp {
        rivals: [bool; NAMES.len()],
    },
    Sent,
    Landed,
    Refused,
    /// The request can no longer land, but the replica remembers its offer.
    Lapsed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Writer {
    pub name: usize,
    pub ticket: Ticket,
    pub uids: IdRange,
    /// What a patch expects to find. None for a create.
    pub expects: Option<Stored>,
    pub is_registration: bool,
    /// No other request has been made under its ticket, or under one that it took over.
    pub is_sole: bool,
    pub stage: Stage,
    /// By sweeper: whether this began before its mark.
    pub is_awaited: [bool; 2],
}

impl Writer {
    pub fn may_land(&self) -> bool {
        matches!(self.stage, Stage::CatchingUp { .. } | Stage::Sent)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Sweeper {
    pub mark: SweepMark,
    pub listed: Option<Vec<u32>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StoredLedger(pub Arc<Ledger>);

impl Hash for StoredLedger {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Ledger {
            config,
            taken,
            suspect,
            unconfirmed,
            young,
            old,
            rotated_at,
            cursors,
            pending,
            epoch,
            rebuilding,
            // Only its order matters, and a ledger that differs from its backup is later.
            writes: _,
            lineage: _,
        } = &*self.0;
        let bits = |blocks: &Blocks| blocks.iter().fold(0_u8, |bits, number| bits | 1 << number);
        (
            config.text.len(),
            config.geometry.block_uids(0),
            [taken, suspect, unconfirmed, young, old].map(bits),
        )
            .hash(state);
        (rotated_at, cursors, epoch, rebuilding, pending.len()).hash(state);
        for (ticket, entry) in pending {
            (ticket, &entry.name, bits(&entry.blocks), entry.suspect).hash(state);
        }
    }
}

#[derive(Debug, Clone, PartialEq, Hash)]
pub struct World {
    pub namespaces: StoredNamespaces,
    /// The index of the replica that lags.
    pub lagging: StoredNamespaces,
    pub ledger: StoredLedger,
    /// An earlier ledger, which may be put back.
    pub backup: Option<StoredLedger>,
    /// The ledger was put back unseen, and no leader has yet recorded in it what is held.
    pub awaits_leader: bool,
    pub writers: Vec<Writer>,
    pub sweepers: [Option<Sweeper>; 2],
    pub budget: Budget,
    pub now: u8,
    pub uids_given: [u8; NAMES.len()],
    /// The ranges that lost their namespace less than a quarantine ago.
    pub lately_held: Vec<IdRange>,
    pub has_changed_a_value: bool,
    pub has_reused_early: bool,
}

pub fn namespace(name: usize, uid: u8, uids: Option<IdRange>) -> Namespace {
    let text = uids.map(|uids| uids.to_string());
    let written = Written::new(text.clone(), text, None);
    Namespace { name: NAMES[name].into(), uid: uid.to_string().into(), written, ..Namespace::default() }
}

fn existing(namespaces: StoredNamespaces) -> impl Iterator<Item = (usize, Stored)> {
    namespaces.into_iter().enumerate().filter_map(|(name, stored)| Some((name, stored?)))
}

/// What a list shows.
pub fn listed(namespaces: StoredNamespaces) -> Holdings {
    existing(namespaces).map(|(name, stored)| namespace(name, stored.uid, stored.present())).collect()
}

/// What an index shows, which also remembers stripped values.
pub fn indexed(namespaces: StoredNamespaces) -> Holdings {
    let history = existing(namespaces).flat_map(|(name, stored)| {
        let before = stored.is_stripped.then_some(stored.uids);
        before.into_iter().chain([stored.present()]).map(move |uids| namespace(name, stored.uid, uids))
    });
    history.collect()
}

pub fn at(ticks: u8) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(100 + u64::from(ticks))
}

impl World {
    /// `a` is absent, bare or served, and `b` absent or bare. No index has seen the values of `a` for certain.
    pub fn beginnings(budget: Budget) -> Vec<Self> {
        let bare = Some(Stored::default());
        let served = Some(Stored { uids: CONFIGS[0].geometry.block_uids(0), ..Stored::default() });
        let ledger = |namespaces: StoredNamespaces| {
            let mut ledger = Ledger::new(CONFIGS[0].clone(), &listed(namespaces).held(&CONFIGS[0].geometry));
            // Where time passes, the next pick must try the block that `a` may have left.
            if budget.ticks > 0 {
                ledger.cursors.clear();
            }
            StoredLedger(ledger.into())
        };
        let world = |namespaces: StoredNamespaces| Self {
            namespaces,
            lagging: namespaces.map(|stored| stored.filter(|stored| stored.uids.is_none())),
            ledger: ledger(namespaces),
            backup: None,
            awaits_leader: false,
            writers: Vec::new(),
            sweepers: [None, None],
            budget,
            now: 0,
            uids_given: [0; NAMES.len()],
            lately_held: Vec::new(),
            has_changed_a_value: false,
            has_reused_early: false,
        };
        [[None, None], [bare, None], [served, None], [served, bare]].map(world).into()
    }

    pub fn is_distinct(&self) -> bool {
        let [a, b] = self.namespaces.map(|stored| stored?.present());
        a.zip(b).is_none_or(|(a, b)| a.intersection(b).is_none())
    }

    /// Left in peace, a leader sweeps for as long as it sees a reason to. Then all that is unheld must be free.
    pub fn would_leak_nothing(&self) -> bool {
        if !self.writers.is_empty() || self.sweepers != [None, None] {
            return true;
        }
        let mut ledger = Ledger::clone(&self.ledger.0);
        let held = indexed(self.namespaces).held(ledger.geometry());
        for later in 10..14 {
            let leftovers = ledger.leftovers(&held);
            if ledger.is_sweep_due(at(later)) || leftovers.lingers_from(&leftovers) {
                let mark = ledger.mark(0, at(later));
                ledger.release(mark, &held, &Blocks::new(), at(later));
            }
        }
        ledger.in_use().is_subset(&held) && ledger.pending.is_empty() && !ledger.rebuilding
    }
}
