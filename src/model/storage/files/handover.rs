//! Giving files to a tenant. As under `isolate`, its own IDs stay, and every other becomes its own UID or group.

use super::{Ids, Ownership};
use crate::model::{
    allocation::Holdings,
    values::{IdRange, IdSet, Name},
};

/// What is asked for the top folder.
#[derive(Debug, Clone, Copy)]
pub struct TopRule {
    pub fs_group: Option<u32>,
    pub keep_open: bool,
    /// It outranks the other two.
    pub exactly: Option<Ownership>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Handover {
    range: IdRange,
    groups: IdSet,
    own_group: u32,
    /// The IDs that may change. None for all.
    from: Option<IdSet>,
}

impl Handover {
    /// An empty `from` stands for every ID.
    pub fn new(range: IdRange, groups: &[IdRange], own_group: u32, from: &[IdRange]) -> Self {
        let from = if from.is_empty() { None } else { Some(from.iter().copied().collect()) };
        Self { range, groups: groups.iter().copied().collect(), own_group, from }
    }

    fn may_change(&self, id: u32) -> bool {
        self.from.as_ref().is_none_or(|from| from.contains(id))
    }

    /// A file whose owner is not to change is somebody else's, and keeps its group too. Root is nobody's.
    pub fn leaves_to_owner(&self, uid: u32) -> bool {
        uid != 0 && !self.range.contains(uid) && !self.may_change(uid)
    }

    pub fn apply(&self, Ids { uid, gid }: Ids) -> Ids {
        if self.leaves_to_owner(uid) {
            return Ids { uid, gid };
        }
        Ids {
            uid: if !self.range.contains(uid) && self.may_change(uid) { self.range.first() } else { uid },
            gid: if !self.groups.contains(gid) && self.may_change(gid) { self.own_group } else { gid },
        }
    }

    /// What the top folder becomes, beyond what any file does. One that is left to its owner stays as it is.
    pub fn top_folder(&self, top: Ownership, rule: &TopRule) -> Ownership {
        /// What the kubelet looks for under `OnRootMismatch`: set-group-ID, and everything for the owner and the group.
        const VOLUME_ROOT_BITS: u32 = 0o2770;

        if self.leaves_to_owner(top.ids.uid) {
            return top;
        }
        if let Some(exactly) = rule.exactly {
            return exactly;
        }
        let mut top = Ownership { ids: self.apply(top.ids), ..top };
        if let Some(group) = rule.fs_group {
            top.ids.gid = group;
            top.mode |= VOLUME_ROOT_BITS;
        }
        // Whoever may write to a folder can delete and replace what is in it. Every tenant is in group 0.
        if self.range.contains(top.ids.uid) && !rule.keep_open {
            top.mode &= if top.ids.gid == 0 { !0o077 } else { !0o007 };
        }
        top
    }

    /// Another namespace that has one of these IDs, unless that ID was asked for by name.
    pub fn other_tenant<'a>(&self, Ids { uid, gid }: Ids, holdings: &'a Holdings) -> Option<(u32, &'a Name)> {
        let is_unasked = |id| id != 0 && !self.from.as_ref().is_some_and(|from| from.contains(id));
        let by_owner = holdings.with_uids(IdRange::only(uid)).next();
        let by_group = holdings.with_groups(IdRange::only(gid)).next();
        let by_owner = by_owner.filter(|_| !self.range.contains(uid) && is_unasked(uid));
        let by_group = by_group.filter(|_| !self.groups.contains(gid) && is_unasked(gid));
        by_owner.map(|name| (uid, name)).or(by_group.map(|name| (gid, name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(from: &[&str], uid: u32, gid: u32) -> (u32, u32) {
        let ranges =
            |texts: &[&str]| texts.iter().map(|text| text.parse().unwrap()).collect::<Vec<IdRange>>();
        let handover =
            Handover::new(ranges(&["5000/100"])[0], &ranges(&["60/1", "5000/100"]), 5000, &ranges(from));
        let Ids { uid, gid } = handover.apply(Ids { uid, gid });
        (uid, gid)
    }

    #[test]
    fn the_tenants_ids_stay_and_every_other_becomes_its_own() {
        assert_eq!(after(&[], 5007, 60), (5007, 60));
        assert_eq!(after(&[], 999, 0), (5000, 5000));
        assert_eq!(after(&[], 60, 5099), (5000, 5099));
    }

    #[test]
    fn the_top_folder_is_closed_if_it_becomes_the_tenants() {
        let range = "5000/100".parse().unwrap();
        for (from, (uid, gid, mode), fs_group, keep_open, expected) in [
            ("0/1000", (0, 0, 0o777), None, false, (5000, 5000, 0o770)),
            ("0/1000", (0, 0, 0o777), None, true, (5000, 5000, 0o777)),
            ("0/1000", (999, 999, 0o755), Some(5001), false, (5000, 5001, 0o2770)),
            ("0/1000", (5007, 5000, 0o705), None, false, (5007, 5000, 0o700)),
            ("999/1", (999, 0, 0o775), None, false, (5000, 0, 0o700)),
            ("999/1", (0, 0, 0o777), None, false, (0, 0, 0o777)),
            ("0/1000", (7000, 7000, 0o707), Some(5000), false, (7000, 7000, 0o707)),
        ] {
            let handover = Handover::new(range, &[range], 5000, &[from.parse().unwrap()]);
            let top = Ownership { ids: Ids { uid, gid }, mode };
            let Ownership { ids, mode } =
                handover.top_folder(top, &TopRule { fs_group, keep_open, exactly: None });
            assert_eq!((ids.uid, ids.gid, mode), expected, "{top:?}");
        }
    }

    #[test]
    fn a_limit_leaves_other_peoples_files_whole() {
        assert_eq!(after(&["999/1"], 999, 26), (5000, 26));
        assert_eq!(after(&["999/1"], 26, 999), (26, 999));
        assert_eq!(after(&["999/1"], 0, 999), (0, 5000));
        assert_eq!(after(&["999/1"], 5007, 999), (5007, 5000));
    }
}
