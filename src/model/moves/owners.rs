//! From what was read on a claim to the change that it needs, and the change that would take it back.

use super::{
    ClaimPlan, Move, MoveOptions,
    claim::NewOwner,
    record::{FormerOwner, WayBack},
    take::Taking,
};
use crate::model::{
    assess::Finding,
    config::IdKind,
    pods::HIGHEST_MAPPED_ID,
    storage::files::{IdTable, Ownership, Renumbering, Survey, VolumeError},
    text::joined,
    values::{IdRange, PodMode},
};

pub(super) const ROOT_IS_DENIED: &str = "root-is-denied";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClaimChange {
    /// None if the claim is right as it is.
    pub renumbering: Option<Renumbering>,
    /// How many get other IDs, below the top folder.
    pub(super) files: u64,
    pub(super) way_back: Option<WayBack>,
    /// For files that become the tenant's.
    pub(super) former_owner: Option<FormerOwner>,
    /// What an undo could not restore.
    pub(super) losses: Vec<Finding>,
}

impl Move<'_> {
    pub(super) fn change(
        &self,
        claim: &ClaimPlan,
        reading: &Result<Survey, VolumeError>,
    ) -> Result<ClaimChange, Finding> {
        let survey = reading.as_ref().map_err(|error| self.volume_obstacle(claim, error))?;
        let change = match &claim.facts.new_owner {
            NewOwner::Tenant => Taking { moving: self, claim, survey }.change()?,
            NewOwner::Former(owner) => self.give_away(claim, owner, survey)?,
        };
        // An error in changing an owner matters only if one has to change.
        match (&change.renumbering, &survey.error) {
            (Some(_), Some(error)) => Err(self.volume_obstacle(claim, error)),
            _ => Ok(change),
        }
    }

    fn volume_obstacle(&self, claim: &ClaimPlan, error: &VolumeError) -> Finding {
        // The steps for that stop the tenant, which one that runs under its mode hardly needs.
        let is_under_way =
            self.mode != self.destination() || self.journal.is_half_done() || self.journal.is_resumed;
        let id =
            if *error == VolumeError::RootIsDenied && is_under_way { ROOT_IS_DENIED } else { "volume-error" };
        let remedy = format!("pass --skip-claim {} to leave its files as they are", claim.name);
        Finding::fault(id, format!("it {error}")).on_claim(&claim.name).remedy(remedy)
    }

    fn give_away(
        &self,
        claim: &ClaimPlan,
        former: &FormerOwner,
        survey: &Survey,
    ) -> Result<ClaimChange, Finding> {
        let back = former.table_back(self.own);
        let mut table = back.clone();
        for (kind, id) in survey.all_ids() {
            table[kind].insert(id, self.given_id(claim, &back, kind, id)?);
        }
        let (top, files) = (survey.top_folder, survey.count_changed(&table));
        let renumbered_top = Ownership { ids: table.apply(top.ids), ..top };
        let new_top = former.top_folder.unwrap_or(renumbered_top);
        // Under any other mode, the top folder is as the tenant has left it, unless a killed run was at it.
        let is_top_closed = self.mode == PodMode::Isolate || self.journal.has_begun_on(&claim.volume);
        if files == 0 && renumbered_top == top && (new_top == top || !is_top_closed) {
            return Ok(ClaimChange::default());
        }
        // Where several IDs become one, it goes back to the tenant's own.
        let changed = table.entries().chain(back.entries()).filter(|(_, from, to)| from != to);
        let way_back = changed.map(|(kind, from, to)| (kind, to, from)).collect();
        Ok(ClaimChange {
            renumbering: Some(survey.renumbering(table, new_top)),
            way_back: Some(WayBack::new(way_back, top)),
            files,
            ..ClaimChange::default()
        })
    }

    /// What `id` becomes. `back` has what the record says of the tenant's IDs.
    fn given_id(&self, claim: &ClaimPlan, back: &IdTable, kind: IdKind, id: u32) -> Result<u32, Finding> {
        let obstacle = |id, message: String, remedy: String| {
            Err(Finding::fault(id, message).on_claim(&claim.name).remedy(remedy))
        };
        // Any other group that it was granted stays.
        let is_tenants =
            self.ids.range.contains(id) || id == kind.of(self.own) || back[kind].contains_key(&id);
        if is_tenants && self.ids.owns(IdRange::only(id)) {
            let former = back[kind].get(&id).or(back[kind].get(&kind.of(self.own)));
            return former
                .copied()
                .or(self.can_keep(claim, id).then_some(id))
                .ok_or_else(|| claim.no_owner());
        }
        if kind == IdKind::User && claim.facts.earlier.iter().any(|range| range.contains(id)) {
            let message = format!("it has files of the UID {id}, from before a `reassign`");
            return obstacle("former-range", message, "run a plain `nsalloc adopt` first".into());
        }
        if self.is_unmappable(id) {
            let message = format!(
                "it has files with the ID {id}, which is not the tenant's, and a user namespace has none above {HIGHEST_MAPPED_ID}"
            );
            let remedy =
                format!("re-own them with `nsalloc chown --from {id} --to UID` where the volume is mounted");
            return obstacle("unmappable", message, remedy);
        }
        Ok(id)
    }

    /// Whether its pods can go on using files with one of the tenant's IDs.
    fn can_keep(&self, claim: &ClaimPlan, id: u32) -> bool {
        if self.destination() == PodMode::Contain {
            return !self.is_unmappable(id);
        }
        self.destination().gives_own_uid()
            || claim.facts.asked_for.is_some_and(|ids| self.ids.range.contains(ids.uid))
    }

    pub(super) fn is_unmappable(&self, id: u32) -> bool {
        self.destination() == PodMode::Contain && i64::from(id) > HIGHEST_MAPPED_ID
    }

    /// For claims whose files only their server can re-own.
    pub(super) fn manual_steps(&self, claims: &[&ClaimPlan]) -> Finding {
        let name = &self.namespace.name;
        let chown_of = |claim: &&ClaimPlan| {
            let folder = claim.facts.export.clone().unwrap_or_else(|| format!("FOLDER_OF_{}", claim.name));
            let from = self.ids.range;
            match (&claim.facts.new_owner, claim.owner) {
                (NewOwner::Tenant, _) => {
                    let copied = joined(self.copied.iter().map(|range| format!(" --from {range}")), "");
                    format!("nsalloc chown {name} {folder}{copied}")
                }
                (_, Some(ids)) => format!(
                    "nsalloc chown --from {from} --to {} --group {} --keep-open {folder}",
                    ids.uid, ids.gid
                ),
                (_, None) => format!("nsalloc chown --from {from} --to UID --group GID --keep-open {folder}"),
            }
        };
        let names: Vec<String> = claims.iter().map(|claim| claim.name.clone()).collect();
        // A rollback could not give those files back.
        let stop = MoveOptions { no_rollback: true, ..self.options.clone() };
        let finish = MoveOptions { skipped: [stop.skipped.clone(), names.clone()].concat(), ..stop.clone() };
        let message = format!(
            "root may not change owners on claim {}, as on NFS with root_squash",
            names.join(" and claim ")
        );
        Finding::fault(ROOT_IS_DENIED, message).remedy(format!(
            "export it with no_root_squash for the move. Or run `{}`, which fails again and leaves the tenant stopped; \
             then `{}` as root on the server; then `{}`",
            stop.command(name),
            joined(claims.iter().map(chown_of), "` and `"),
            finish.command(name)
        ))
    }
}
