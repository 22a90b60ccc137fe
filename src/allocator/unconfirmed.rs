//! The writes that this replica has allowed, and whose blocks it has not yet seen on a namespace.
//!
//! A retry finds its block here, and a block that shows up ends its pending entry in the ledger. Forgetting a write
//! is always safe: a sweep then ends the entry.

use std::collections::{BTreeMap, HashMap};

use crate::model::{
    allocation::Ticket,
    values::{Geometry, IdRange, Name, Namespace},
};

/// Past this the oldest half is forgotten, which costs each of them one more block at most.
const MOST_WRITES: usize = 8192;

/// Whom a block is for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Recipient {
    /// Empty while the API server has yet to generate it.
    pub name: Name,
    /// Empty for a namespace that is being created.
    pub uid: Box<str>,
    /// None for a registration.
    pub pool: Option<String>,
}

impl Recipient {
    /// Without a uid, since a registration that is tried again is a registration of its own.
    pub fn of_registration(name: Name) -> Self {
        Self { name, uid: "".into(), pool: None }
    }
}

#[derive(Debug, Clone)]
pub struct Unconfirmed {
    pub ticket: Ticket,
    pub uids: Option<IdRange>,
    /// An earlier write under this ticket may still land.
    pub is_retry: bool,
    recipient: Recipient,
    number: Option<u32>,
    serial: u64,
}

impl Unconfirmed {
    /// Whether nothing more can land under its ticket, now that the watch shows its block on `holder`.
    fn has_landed_for_good(&self, holder: &Namespace) -> bool {
        let Recipient { name, uid, .. } = &self.recipient;
        let is_patch = !uid.is_empty();
        if is_patch {
            // Patches carry a version, so once one has landed no other can.
            return *uid == holder.uid;
        }
        // A create or a registration is known only by its name, if that. Of two attempts, the other may still land.
        let is_for_holder = name.is_empty() || *name == holder.name;
        is_for_holder && !self.is_retry
    }
}

#[derive(Default)]
pub struct UnconfirmedWrites {
    by_ticket: HashMap<Ticket, Unconfirmed>,
    by_recipient: HashMap<Recipient, Ticket>,
    by_number: BTreeMap<u32, Ticket>,
    /// What the numbers refer to.
    geometry: Option<Geometry>,
    opened: u64,
}

impl UnconfirmedWrites {
    pub fn has_one_for(&self, recipient: &Recipient) -> bool {
        self.by_recipient.contains_key(recipient)
    }

    /// The recipient's unconfirmed write, or a new one under `ticket`.
    pub fn open(&mut self, recipient: Recipient, ticket: Ticket) -> Unconfirmed {
        if let Some(write) =
            self.by_recipient.get(&recipient).and_then(|ticket| self.by_ticket.get_mut(ticket))
        {
            write.is_retry = true;
            return write.clone();
        }
        if self.by_ticket.len() >= MOST_WRITES {
            let is_old = |write: &&Unconfirmed| self.opened - write.serial > MOST_WRITES as u64 / 2;
            let old: Vec<Ticket> = self.by_ticket.values().filter(is_old).map(|write| write.ticket).collect();
            for ticket in old {
                self.close(ticket);
            }
        }
        self.opened += 1;
        if !recipient.name.is_empty() && recipient.pool.is_some() {
            self.by_recipient.insert(recipient.clone(), ticket);
        }
        let write =
            Unconfirmed { ticket, uids: None, is_retry: false, recipient, number: None, serial: self.opened };
        self.by_ticket.insert(ticket, write.clone());
        write
    }

    /// Notes the block that the ledger gave.
    pub fn bind(&mut self, ticket: Ticket, number: u32, geometry: &Geometry) {
        self.renumber(geometry);
        let Some(write) = self.by_ticket.get_mut(&ticket) else { return };
        write.uids = geometry.block_uids(number);
        if let Some(previous) = write.number.replace(number) {
            self.by_number.remove(&previous);
        }
        if let Some(displaced) = self.by_number.get(&number).copied() {
            self.close(displaced);
        }
        self.by_number.insert(number, ticket);
    }

    pub fn forget(&mut self, ticket: Ticket) {
        self.close(ticket);
    }

    fn close(&mut self, ticket: Ticket) -> Option<Unconfirmed> {
        let write = self.by_ticket.remove(&ticket)?;
        self.by_recipient.remove(&write.recipient);
        if let Some(number) = write.number {
            self.by_number.remove(&number);
        }
        Some(write)
    }

    /// Forgets the writes whose blocks `namespace` holds. Returns those under which no write can still land.
    pub fn observe(&mut self, namespace: &Namespace, geometry: Option<&Geometry>) -> Vec<Ticket> {
        let Some(geometry) = geometry else {
            // Without a ledger it cannot tell which blocks those are.
            *self = Self::default();
            return Vec::new();
        };
        if self.by_number.is_empty() {
            return Vec::new();
        }
        self.renumber(geometry);
        let held = geometry.held_by([&namespace.written.values()]);
        let span = held
            .min()
            .zip(held.max())
            .into_iter()
            .flat_map(|(first, last)| self.by_number.range(first..=last));
        let seen: Vec<Ticket> =
            span.filter(|&(&number, _)| held.contains(number)).map(|(_, &ticket)| ticket).collect();
        let closed = seen.into_iter().filter_map(|ticket| self.close(ticket));
        closed.filter(|write| write.has_landed_for_good(namespace)).map(|write| write.ticket).collect()
    }

    fn renumber(&mut self, geometry: &Geometry) {
        if self.geometry.as_ref() != Some(geometry) {
            self.geometry = Some(geometry.clone());
            let stale: Vec<Ticket> = self.by_number.values().copied().collect();
            for ticket in stale {
                self.close(ticket);
            }
        }
    }
}
