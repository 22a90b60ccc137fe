//! Giving a claim's files to the tenant, one to one.
//!
//! The main owner and group become the tenant's own, and each other ID gets a spare one of the tenant's. The record
//! has that table. Files that are made later have the tenant's own IDs, and so go back to the main owner.

use std::collections::BTreeSet;

use super::{
    ClaimChange, ClaimPlan, Move,
    record::{FormerOwner, WayBack},
};
use crate::model::{
    assess::Finding,
    config::IdKind,
    pods::User,
    storage::files::{Handover, IdTable, Ownership, Survey, TopRule},
    text::{counted, first_few},
    values::{IdRange, Ids, PodMode},
};

pub(super) const SEVERAL_OWNERS: &str = "several-owners";

/// One claim, and what was read on it.
pub(super) struct Taking<'a> {
    pub moving: &'a Move<'a>,
    pub claim: &'a ClaimPlan,
    pub survey: &'a Survey,
}

impl Taking<'_> {
    pub fn change(&self) -> Result<ClaimChange, Finding> {
        let Self { moving, claim, survey } = *self;
        for (kind, id) in survey.all_ids() {
            if !moving.ids.has(kind, id) {
                moving.check_reach(&claim.name, IdRange::only(id))?;
            }
        }
        let mut former = self.record_to_add_to().unwrap_or_else(|| self.new_record());
        let known = self.known_ids(&former);
        let added = self.number_the_rest(&known)?;
        let table: IdTable = known.entries().chain(added.entries()).collect();

        let (top_folder, files) = (self.top_folder(), survey.count_changed(&table));
        if files == 0 && top_folder == survey.top_folder {
            return Ok(ClaimChange::default());
        }
        former.others = added.entries().chain(former.others.entries()).collect();
        former.other_files += self.merged_files(&former, &added);
        Ok(ClaimChange {
            losses: self.losses(&former, &table),
            way_back: Some(WayBack::new(self.way_back(&table, &former), survey.top_folder)),
            renumbering: Some(survey.renumbering(table, top_folder)),
            former_owner: Some(former),
            files,
        })
    }

    fn users(&self) -> impl Iterator<Item = &User> {
        self.moving.journal.run.users.get(&self.claim.name).into_iter().flatten()
    }

    /// What an ID becomes that is the tenant's, or is of a range that its files had before. That keeps its place.
    fn carried_over(&self, kind: IdKind, id: u32) -> Option<u32> {
        if self.moving.ids.has(kind, id) {
            return Some(id);
        }
        let earlier =
            self.moving.copied.iter().chain(&self.claim.facts.earlier).find(|range| range.contains(id))?;
        let new = kind.of(self.moving.own).checked_add(id - earlier.first())?;
        self.moving.ids.has(kind, new).then_some(new)
    }

    fn is_foreign(&self, uid: u32) -> bool {
        self.carried_over(IdKind::User, uid).is_none()
    }

    fn has_tenants_files(&self) -> bool {
        self.survey.count(|file| self.carried_over(IdKind::User, file.ids.uid) == Some(self.moving.own.uid))
            > 0
    }

    fn is_entering(&self) -> bool {
        self.moving.journal.run.from.is_some_and(|from| from.mode != PodMode::Isolate)
    }

    /// None on the way in from another mode, where the files may have had any owner since it was made.
    fn record_to_add_to(&self) -> Option<FormerOwner> {
        let journal = &self.moving.journal;
        let mut former = journal.origin.volumes.get(&self.claim.volume)?.clone();
        if self.is_entering() && !journal.has_begun_on(&self.claim.volume) && !self.has_tenants_files() {
            return None;
        }
        // After a `reassign`, the spare IDs are others.
        let renewed =
            |(kind, from, to)| (kind, from, self.carried_over(kind, to).unwrap_or(kind.of(self.moving.own)));
        former.others = former.others.entries().map(renewed).collect();
        Some(former)
    }

    fn new_record(&self) -> FormerOwner {
        let (ids, top) = (self.main_owner(), self.survey.top_folder);
        // IDs of the tenant's that files had before its move are theirs after an undo too.
        let kept = self.survey.all_ids().into_iter().filter(|&(kind, id)| {
            ids.is_some() && self.moving.ids.has(kind, id) && id != kind.of(self.moving.own)
        });
        FormerOwner {
            ids,
            top_folder: (self.is_entering() || (ids.is_some() && self.is_foreign(top.ids.uid)))
                .then_some(top),
            others: kept.map(|(kind, id)| (kind, id, id)).collect(),
            other_files: if ids.is_some() {
                self.survey.count(|file| file.ids.uid == self.moving.own.uid)
            } else {
                0
            },
        }
    }

    /// The IDs that its workload uses, or else those of most files. None if the files are the tenant's already.
    fn main_owner(&self) -> Option<Ids> {
        let files_of = |uid: &u32| self.survey.count(|file| file.ids.uid == *uid);
        // Root could use any file, so the files say more of it. An image that starts as root often gives that up.
        let of_users = self.users().map(|user| user.uid).filter(|&uid| uid != 0 && self.is_foreign(uid));
        let of_user = of_users.max_by_key(files_of);
        if self.has_tenants_files() && of_user.is_none_or(|uid| files_of(&uid) == 0) {
            return None;
        }
        let of_most = self.survey.ids(IdKind::User).into_iter().max_by_key(files_of);
        let uid = of_user.or(of_most).unwrap_or(self.survey.top_folder.ids.uid);
        self.is_foreign(uid).then(|| Ids { uid, gid: self.main_group(uid) })
    }

    fn main_group(&self, uid: u32) -> u32 {
        let users: Vec<&User> = self.users().filter(|user| user.uid == uid && uid != 0).collect();
        let primary = users.iter().find_map(|user| user.gid);
        let mut groups: BTreeSet<u32> = users.iter().flat_map(|user| &user.groups).copied().collect();
        if primary.is_none() {
            groups
                .extend(self.survey.files.keys().filter(|file| file.ids.uid == uid).map(|file| file.ids.gid));
        }
        let rank = |&gid: &u32| {
            let of_owner = self.survey.count(|file| file.ids == Ids { uid, gid });
            (of_owner, primary == Some(gid))
        };
        let top = self.survey.top_folder.ids;
        groups.into_iter().max_by_key(rank).unwrap_or(if top.uid == uid { top.gid } else { uid })
    }

    /// Those whose new number is settled.
    fn known_ids(&self, former: &FormerOwner) -> IdTable {
        let mut table = former.others.clone();
        table.insert(former.ids.unwrap_or(self.moving.own), self.moving.own);
        let of_users = self.users().map(|user| (IdKind::User, user.uid));
        let seen = self.survey.all_ids().into_iter().chain(table.entries().map(|(kind, id, _)| (kind, id)));
        let own = IdKind::BOTH.map(|kind| (kind, kind.of(self.moving.own)));
        let carried = seen
            .chain(of_users)
            .chain(own)
            .filter_map(|(kind, id)| Some((kind, id, self.carried_over(kind, id)?)));
        table.entries().chain(carried).collect()
    }

    fn is_merging(&self) -> bool {
        let begun = self.moving.journal.run.volumes.get(&self.claim.volume).and_then(Option::as_ref);
        self.moving.options.merged.contains(&self.claim.name) || begun.is_some_and(WayBack::is_of_one_owner)
    }

    /// Whether nothing is left to decide for an ID. One that a finished move has given a spare is on new files now.
    fn is_settled(&self, known: &IdTable, kind: IdKind, id: u32) -> bool {
        let is_resumed = self.moving.journal.has_begun_on(&self.claim.volume) && !self.is_merging();
        known[kind].get(&id).is_some_and(|&new| {
            is_resumed || new == kind.of(self.moving.own) || self.carried_over(kind, id).is_some()
        })
    }

    /// Gives each other ID on a file a spare one, or with `--merge-owners` the own one.
    fn number_the_rest(&self, known: &IdTable) -> Result<IdTable, Finding> {
        let mut added = IdTable::default();
        for kind in IdKind::BOTH {
            let own = kind.of(self.moving.own);
            let taken: BTreeSet<&u32> = known[kind].values().collect();
            let mut spares = self.moving.ids.after(kind, own).filter(|id| !taken.contains(id));
            for id in self.survey.ids(kind).into_iter().filter(|&id| !self.is_settled(known, kind, id)) {
                let spare = known[kind].get(&id).copied().or_else(|| spares.next());
                let new = if self.is_merging() { Some(own) } else { spare };
                let too_few =
                    || self.obstacle("the tenant has too few IDs to give each of its owners and groups one");
                added[kind].insert(id, new.ok_or_else(too_few)?);
            }
        }
        let table: IdTable = known.entries().chain(added.entries()).collect();
        let is_closed = |file: Ownership| added.apply(file.ids) != file.ids && self.closes(file, &table);
        let closed: BTreeSet<Ids> =
            self.survey.files.keys().filter(|&&file| is_closed(file)).map(|file| file.ids).collect();
        if closed.is_empty() || self.is_merging() {
            return Ok(added);
        }
        Err(self.obstacle(&format!(
            "with one owner for each, the tenant would lose access to {} of {}",
            counted(self.survey.count(is_closed), "file"),
            first_few(&Vec::from_iter(closed)),
        )))
    }

    fn obstacle(&self, message: &str) -> Finding {
        let remedy = format!("pass --merge-owners {} to give them all one owner for good", self.claim.name);
        Finding::fault(SEVERAL_OWNERS, message).on_claim(&self.claim.name).remedy(remedy)
    }

    /// Whether one of its users may do less with `file` under its new IDs.
    fn closes(&self, file: Ownership, table: &IdTable) -> bool {
        let Move { ids, own, .. } = self.moving;
        let renumbered = Ownership { ids: table.apply(file.ids), ..file };
        let loses = |user: &User| {
            let kept_groups = user.groups.iter().copied().filter(|&group| ids.has(IdKind::Group, group));
            let uid = self.carried_over(IdKind::User, user.uid).unwrap_or(own.uid);
            let moved = User { uid, gid: Some(own.gid), groups: kept_groups.chain([own.gid]).collect() };
            access(user, file) & !access(&moved, renumbered) != 0
        };
        // Whoever puts files among those of a tenant that has its IDs, and then runs `adopt`, means them to be its.
        let is_added_later =
            self.moving.mode.gives_own_uid() && self.has_tenants_files() && self.main_owner().is_none();
        self.users().any(loses)
            || (is_added_later && loses(&User { uid: 0, gid: None, groups: BTreeSet::new() }))
    }

    /// It becomes the tenant's own, whoever had it.
    fn top_folder(&self) -> Ownership {
        let (Move { ids, own, options, mode, .. }, top) = (self.moving, self.survey.top_folder);
        let handover = Handover::new(ids.range, ids.groups.ranges(), own.gid, &[]);
        let rule = TopRule { fs_group: None, keep_open: options.keep_open, exactly: None };
        // Then it has been given its `fsGroup` at the last start, and is as its program has left it.
        let is_in_service = *mode == PodMode::Isolate && self.claim.facts.node.is_some();
        if self.claim.keeps_closed(top) || (is_in_service && handover.top_folder(top, &rule) == top) {
            return handover.top_folder(top, &rule);
        }
        // Otherwise the kubelet would give the group to each file, and change its mode.
        handover.top_folder(top, &TopRule { fs_group: self.claim.fs_group, ..rule })
    }

    fn merged_files(&self, former: &FormerOwner, added: &IdTable) -> u64 {
        let back = former.table_back(self.moving.own);
        self.survey.count(|file| {
            let is_lost = |kind: IdKind| {
                let id = kind.of(file.ids);
                added[kind].get(&id).is_some_and(|new| back[kind].get(new) != Some(&id))
            };
            IdKind::BOTH.into_iter().any(is_lost)
        })
    }

    fn way_back(&self, table: &IdTable, former: &FormerOwner) -> IdTable {
        // Files that have their new ID already cannot be told from those that get it.
        let changed =
            table.entries().filter(|&(kind, from, to)| from != to && !self.survey.ids(kind).contains(&to));
        let mut back: IdTable = changed.map(|(kind, from, to)| (kind, to, from)).collect();
        if let Some(main) = former.ids {
            back.insert(self.moving.own, main);
        }
        back
    }

    fn losses(&self, former: &FormerOwner, table: &IdTable) -> Vec<Finding> {
        let programs = self.survey.count(|file| file.has_set_id_bit() && table.apply(file.ids) != file.ids);
        let message = format!("an undo cannot restore the set-ID bits of {}", counted(programs, "file"));
        let of_bits =
            (programs > 0).then(|| Finding::note("not-restored", message).on_claim(&self.claim.name));
        former.loss(&self.claim.name).into_iter().chain(of_bits).collect()
    }
}

/// The digit of the mode that applies to `user`. Root counts as the owner, since it has used the file as one.
fn access(user: &User, file: Ownership) -> u32 {
    let shift = if user.uid == 0 || user.uid == file.ids.uid {
        6
    } else if user.groups.contains(&file.ids.gid) {
        3
    } else {
        0
    };
    (file.mode >> shift) & 0o7
}
