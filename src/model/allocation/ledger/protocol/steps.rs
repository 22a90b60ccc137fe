//! What can happen in the model.

use std::sync::Arc;

use super::{
    Flaw,
    world::{
        CONFIGS, NAMES, Stage, Stored, StoredNamespaces, Sweeper, World, Writer, at, indexed, listed,
        namespace, spend,
    },
};
use crate::model::{
    allocation::{
        decision::{Decision, decide},
        holdings::Holdings,
        ledger::{Ledger, Ticket, register::Registration},
        transaction::{self, Intent, Progress, Settlement, WriteOutcome},
    },
    config::OnConflict,
    values::{Blocks, IdRange, Written},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    Current,
    Lagging,
}

/// Namespaces, writers and sweepers go by their position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Move {
    Reconcile(usize, Freshness),
    AdmitBare(usize, Freshness),
    AdmitClaim {
        name: usize,
        offset: u32,
        index: Freshness,
    },
    /// The barrier of a contested registration, or the request's arrival.
    Proceed(usize),
    /// Confirm what has landed, or roll back what was refused.
    Settle(usize, Freshness),
    /// The window passes.
    Lapse(usize),
    Retry(usize, Freshness),
    /// Also stands for a lost reply, from the ledger or the namespace.
    Crash(usize),
    Delete(usize),
    Strip(usize),
    CatchUp,
    SweepMark(usize),
    List(usize),
    Release(usize, Freshness),
    Tick,
    Reconfigure(usize, Freshness),
    LoseLedger {
        has_copy: bool,
    },
    BackUp,
    /// While replicas run that have seen a later ledger.
    PutBack,
    /// While no replica runs. Those that start afterwards list the namespaces.
    PutBackUnseen,
    /// The first write of a leader that starts afterwards.
    RecordHeld,
}

/// What a webhook wants for a new namespace that brings `uids`, or nothing.
fn creation(name: usize, uids: Option<IdRange>) -> Intent {
    Intent::change_and_fill(&Written::default(), namespace(name, 0, uids), OnConflict::Refuse)
}

impl World {
    pub fn possible_steps(&self, steps: &mut Vec<Move>) {
        let budget = self.budget;
        let lags = self.lagging != self.namespaces;
        let mut offer = |is_possible: bool, step| steps.extend(is_possible.then_some(step));
        for index in [Freshness::Current].into_iter().chain(lags.then_some(Freshness::Lagging)) {
            for name in (0..NAMES.len()).filter(|_| budget.writes > 0) {
                offer(true, Move::Reconcile(name, index));
                offer(true, Move::AdmitBare(name, index));
                (0..2).for_each(|offset| offer(true, Move::AdmitClaim { name, offset, index }));
            }
            for (at, writer) in self.writers.iter().enumerate() {
                offer(matches!(writer.stage, Stage::Landed | Stage::Refused), Move::Settle(at, index));
                let is_in_doubt =
                    !writer.is_registration && matches!(writer.stage, Stage::Sent | Stage::Lapsed);
                offer(budget.retries > 0 && is_in_doubt, Move::Retry(at, index));
            }
            for at in 0..2 {
                offer(
                    self.sweepers[at].as_ref().is_some_and(|sweeper| sweeper.listed.is_some()),
                    Move::Release(at, index),
                );
                offer(budget.reconfigurations > 0, Move::Reconfigure(at + 1, index));
            }
        }
        for (at, writer) in self.writers.iter().enumerate() {
            offer(writer.may_land(), Move::Proceed(at));
            offer(
                budget.retries > 0 && !writer.is_registration && writer.stage == Stage::Sent,
                Move::Lapse(at),
            );
            offer(true, Move::Crash(at));
        }
        for name in (0..NAMES.len()).filter(|&name| self.namespaces[name].is_some()) {
            offer(budget.deletes > 0, Move::Delete(name));
            offer(budget.strips > 0, Move::Strip(name));
        }
        for at in 0..2 {
            // The two leaders are alike, so the second begins only while the first is at work.
            offer(budget.sweeps > 0 && (at == 0 || self.sweepers[0].is_some()), Move::SweepMark(at));
            let has_waited = !self.writers.iter().any(|writer| writer.is_awaited[at]);
            offer(
                has_waited && self.sweepers[at].as_ref().is_some_and(|sweeper| sweeper.listed.is_none()),
                Move::List(at),
            );
            offer(budget.lost_ledgers > 0, Move::LoseLedger { has_copy: at == 0 });
        }
        offer(budget.backups > 0, Move::BackUp);
        offer(self.backup.is_some(), Move::PutBack);
        offer(self.backup.is_some() && self.writers.is_empty(), Move::PutBackUnseen);
        offer(self.awaits_leader, Move::RecordHeld);
        offer(lags, Move::CatchUp);
        offer(budget.ticks > 0, Move::Tick);
    }

    /// Nothing if the step cannot be taken, or is refused and changes nothing.
    pub fn take(&mut self, step: Move, flaw: Option<Flaw>) -> Option<()> {
        let suspect = self.ledger.0.suspect.clone();
        match step {
            Move::Reconcile(name, index) => self.reconcile(name, index)?,
            Move::AdmitBare(name, index) => self.begin(name, &creation(name, None), None, index)?,
            Move::AdmitClaim { name, offset, index } => {
                let uids = self.ledger.0.geometry().section("p")?.pool.uids.block(offset);
                self.begin(name, &creation(name, Some(uids)), None, index)?;
            }
            Move::Proceed(at) => self.proceed(at, flaw),
            Move::Settle(at, index) => {
                let (writer, holdings) = (self.writers.remove(at), self.index(index));
                match writer.stage {
                    Stage::Landed => self.edit().confirm(writer.ticket),
                    _ => self.edit().roll_back(writer.ticket, &holdings),
                }
            }
            Move::Lapse(at) => {
                (self.writers[at].stage, self.writers[at].is_awaited) = (Stage::Lapsed, [false; 2]);
            }
            Move::Retry(at, index) => self.retry(at, index)?,
            Move::Crash(at) => drop(self.writers.remove(at)),
            Move::Delete(name) => {
                spend(&mut self.budget.deletes)?;
                self.lately_held.extend(self.namespaces[name].take()?.present());
            }
            Move::Strip(name) => {
                spend(&mut self.budget.strips)?;
                let stored = self.namespaces[name].as_mut()?;
                self.lately_held.push(stored.present()?);
                (stored.is_stripped, stored.version) = (true, stored.version + 1);
            }
            Move::CatchUp => self.lagging = self.namespaces,
            Move::SweepMark(_) | Move::List(_) | Move::Release(..) => self.sweep(step, flaw)?,
            Move::Tick => {
                spend(&mut self.budget.ticks)?;
                self.now += 1;
                self.lately_held.clear();
            }
            Move::Reconfigure(config, index) => {
                spend(&mut self.budget.reconfigurations)?;
                let held = self.index(index).held(&CONFIGS[config].geometry);
                self.edit().reconfigure(&CONFIGS[config]).ok()?;
                self.edit().take(&held);
            }
            Move::LoseLedger { has_copy } => {
                spend(&mut self.budget.lost_ledgers)?;
                if !has_copy {
                    // The stated limit: without a copy, the record of resting blocks is lost.
                    self.lately_held.clear();
                    *self.edit() = Ledger::new(self.ledger.0.config.clone(), &Blocks::new());
                }
                self.rebuild(flaw);
            }
            Move::BackUp => {
                spend(&mut self.budget.backups)?;
                self.backup = Some(self.ledger.clone());
            }
            Move::PutBack => {
                let backup = self.backup.take()?;
                if backup.0.has_gone_back_from(&self.ledger.0) && flaw != Some(Flaw::NoCountOfWrites) {
                    self.rebuild(flaw);
                } else {
                    self.ledger = backup;
                }
            }
            Move::PutBackUnseen => {
                (self.ledger, self.lagging, self.sweepers) =
                    (self.backup.take()?, self.namespaces, [None, None]);
                self.awaits_leader = true;
            }
            Move::RecordHeld => {
                let held = self.index(Freshness::Current).held(self.ledger.0.geometry());
                self.edit().take(&held);
                self.awaits_leader = false;
            }
        }
        if self.awaits_leader {
            // The stated limit: a block that has lost its namespace by then may not rest.
            self.lately_held.clear();
        }
        if flaw == Some(Flaw::SuspectMarkStays) && matches!(step, Move::AdmitClaim { .. } | Move::Retry(..)) {
            let ledger = self.edit();
            ledger.pending.values_mut().for_each(|entry| entry.suspect |= entry.blocks.is_subset(&suspect));
            ledger.suspect = suspect;
        }
        Some(())
    }

    fn edit(&mut self) -> &mut Ledger {
        let ledger = Arc::make_mut(&mut self.ledger.0);
        ledger.count_write();
        ledger
    }

    fn rebuild(&mut self, flaw: Option<Flaw>) {
        let rebuilt = self.ledger.0.rebuilt(&listed(self.namespaces).held(self.ledger.0.geometry()));
        *self.edit() = Ledger { rebuilding: flaw != Some(Flaw::NoWaitAfterRebuild), ..rebuilt };
    }

    fn view(&self, index: Freshness) -> StoredNamespaces {
        if index == Freshness::Current { self.namespaces } else { self.lagging }
    }

    fn index(&self, index: Freshness) -> Holdings {
        indexed(self.view(index))
    }

    /// The lowest that nothing refers to, which keeps alike states the same.
    fn new_ticket(&self) -> Ticket {
        let is_used = |ticket: &Ticket| {
            self.ledger.0.pending.contains_key(ticket)
                || self.writers.iter().any(|writer| writer.ticket == *ticket)
        };
        (0..u64::MAX).map(Ticket).find(|ticket| !is_used(ticket)).unwrap()
    }

    fn reconcile(&mut self, name: usize, index: Freshness) -> Option<()> {
        let (seen, holdings) = (self.view(index)[name]?, self.index(index));
        let holder = &holdings.get(NAMES[name])?;
        let Decision::Fill(_) = decide(holder, &holdings, self.ledger.0.geometry()) else { return None };
        self.begin(name, &Intent::repair(holder), Some(seen), index)
    }

    /// Takes a transaction's steps for as long as they need nothing but the ledger.
    fn begin(
        &mut self,
        name: usize,
        intent: &Intent,
        expects: Option<Stored>,
        index: Freshness,
    ) -> Option<()> {
        spend(&mut self.budget.writes)?;
        let (ticket, holdings) = (self.new_ticket(), self.index(index));
        let (config, wanted) = (self.ledger.0.config.clone(), &intent.wanted);
        let mut progress = Progress::Begun;
        let (uids, stage) = loop {
            match (intent.next_step(&progress, &holdings, &config.geometry).ok()?, &progress) {
                (transaction::Step::Register, _) => {
                    let registration = self.edit().register(
                        ticket,
                        &wanted.namespace.name,
                        &intent.present,
                        &wanted.values,
                        &holdings,
                    );
                    progress = Progress::Registered(registration.ok()?);
                }
                (transaction::Step::CatchUp, Progress::Registered(registration)) => {
                    let rivals = NAMES.map(|name| registration.rivals.iter().any(|rival| **rival == *name));
                    break (wanted.values.range?, Stage::CatchingUp { rivals });
                }
                (transaction::Step::CatchUp, _) => unreachable!("only a claim is caught up with"),
                (transaction::Step::Write(plan), _) => {
                    let Some(pool) = plan.fill.pool else { break (wanted.values.range?, Stage::Sent) };
                    let uids = self
                        .edit()
                        .reserve(ticket, &wanted.namespace.name, &pool, None, &holdings)
                        .ok()?
                        .uids;
                    self.has_reused_early |=
                        self.lately_held.iter().any(|held| held.intersection(uids).is_some());
                    break (uids, Stage::Sent);
                }
            }
        };
        let is_registration = wanted.values.range.is_some();
        let is_sole = stage == Stage::Sent;
        self.writers.push(Writer {
            name,
            ticket,
            uids,
            expects,
            is_registration,
            is_sole,
            stage,
            is_awaited: [false; 2],
        });
        Some(())
    }

    fn retry(&mut self, at: usize, index: Freshness) -> Option<()> {
        spend(&mut self.budget.retries)?;
        self.writers[at].is_sole = false;
        let (earlier, holdings) = (self.writers[at], self.index(index));
        let block = self
            .edit()
            .reserve(earlier.ticket, &NAMES[earlier.name].into(), "p", Some(earlier.uids), &holdings)
            .ok()?;
        self.writers.push(Writer { uids: block.uids, stage: Stage::Sent, is_awaited: [false; 2], ..earlier });
        self.writers.retain(|writer| writer.stage != Stage::Lapsed);
        Some(())
    }

    fn proceed(&mut self, at: usize, flaw: Option<Flaw>) {
        let mut writer = self.writers.remove(at);
        if let Stage::CatchingUp { rivals } = writer.stage {
            if flaw == Some(Flaw::NoCatchUpForContestedClaims) || self.is_clear(&writer, rivals) {
                self.writers.push(Writer { stage: Stage::Sent, ..writer });
            }
            return;
        }

        let stored = &mut self.namespaces[writer.name];
        let lands = *stored == writer.expects;
        if lands {
            let before = stored.unwrap_or_else(|| {
                self.uids_given[writer.name] += 1;
                Stored { uid: self.uids_given[writer.name], ..Stored::default() }
            });
            self.has_changed_a_value |= before.uids.is_some_and(|first| first != writer.uids);
            *stored = Some(Stored {
                uids: Some(writer.uids),
                is_stripped: false,
                version: before.version + 1,
                ..before
            });
            if self.ledger.0.rebuilding {
                // A write from before the loss. The leader takes its block on sight.
                let held = listed(self.namespaces).held(self.ledger.0.geometry());
                self.edit().take(&held);
            }
            self.writers.retain(|other| other.stage != Stage::Lapsed || other.uids != writer.uids);
        }
        let is_patch_of_pick = writer.expects.is_some() && !writer.is_registration;
        (writer.stage, writer.is_awaited) = (if lands { Stage::Landed } else { Stage::Refused }, [false; 2]);
        let may_settle = if lands {
            writer.is_sole || is_patch_of_pick
        } else {
            // Only nsalloc's own patches have an outcome that it learns.
            let refused = WriteOutcome::<(), ()>::Refused(());
            is_patch_of_pick && refused.settlement(!writer.is_sole) == Settlement::RollBack
        };
        if may_settle {
            self.writers.push(writer);
        }
    }

    fn is_clear(&self, writer: &Writer, rivals: [bool; NAMES.len()]) -> bool {
        let (list, geometry) = (listed(self.namespaces), self.ledger.0.geometry());
        let intent = creation(writer.name, Some(writer.uids));
        let registration = Registration {
            blocks: geometry.held_by([&intent.wanted.values]),
            contested: true,
            took_over: false,
            rivals: NAMES
                .into_iter()
                .zip(rivals)
                .filter(|&(_, is_rival)| is_rival)
                .map(|(name, _)| name.into())
                .collect(),
        };
        matches!(
            intent.next_step(&Progress::CaughtUp(registration), &list, geometry),
            Ok(transaction::Step::Write(_))
        )
    }

    fn sweep(&mut self, step: Move, flaw: Option<Flaw>) -> Option<()> {
        let now = at(self.now);
        match step {
            Move::SweepMark(at) => {
                spend(&mut self.budget.sweeps)?;
                // It replaces whatever this leader was at, as after a crash.
                let epoch = self.budget.sweeps.into();
                self.sweepers[at] = Some(Sweeper { mark: self.edit().mark(epoch, now), listed: None });
                self.writers.iter_mut().for_each(|writer| writer.is_awaited[at] = writer.may_land());
            }
            Move::List(at) => {
                let held = listed(self.namespaces).held(self.ledger.0.geometry());
                self.sweepers[at].as_mut()?.listed = Some(held.iter().collect());
            }
            Move::Release(at, index) => {
                let Sweeper { mark, listed } = self.sweepers[at].take()?;
                let held =
                    self.index(index).held(self.ledger.0.geometry()) | listed?.iter().collect::<Blocks>();
                if flaw == Some(Flaw::NoEpoch) {
                    self.edit().epoch = Some(mark.epoch);
                }
                self.edit().release(mark, &held, &Blocks::new(), now);
            }
            _ => return None,
        }
        Some(())
    }
}
