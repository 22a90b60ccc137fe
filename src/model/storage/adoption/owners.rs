//! From what was read on a claim to the change that it needs, and the change that would take it back.

use std::collections::BTreeSet;

use super::{
    Chown, ClaimPlan, MoveObstacle, MovingTenant, Wishes, claim::Heir, obstacle::ManualSteps,
    record::FormerOwner,
};
use crate::model::{
    pods::HIGHEST_MAPPED_ID,
    storage::files::{Handover, Hindrance, Survey, TopFolder, several_owners},
    values::{
        ids::{IdRange, IdSet},
        pod_mode::PodMode,
    },
};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClaimChange {
    /// None if the claim is right as it is.
    pub chown: Option<Chown>,
    pub(super) way_back: Option<Chown>,
    /// None if its files are a tenant's already.
    pub(super) former_owner: Option<FormerOwner>,
    /// The workloads that must decline an `fsGroup`, which would open a top folder that their program wants closed.
    pub declining: Vec<String>,
    /// Whether a tenant that runs under its mode has to be stopped for it.
    pub is_worth_a_stop: bool,
}

impl MovingTenant<'_> {
    /// For all claims at once, since one claim's obstacle keeps every other as it is.
    pub fn changes(
        &self,
        readings: &[(&ClaimPlan, &Result<Survey, Hindrance>)],
        is_in_use: bool,
    ) -> Result<Vec<ClaimChange>, Vec<MoveObstacle>> {
        let (mut changes, mut obstacles, mut denied) = (Vec::new(), Vec::new(), Vec::new());
        for &(claim, reading) in readings {
            match self.change_unless_hindered(claim, reading) {
                Ok(change) => changes.push(change),
                // Those steps stop the tenant, which one that runs under its mode hardly needs.
                Err(MoveObstacle::Hindered { cause: Hindrance::RootIsDenied, .. }) if !is_in_use => {
                    denied.push(claim);
                }
                Err(obstacle) => obstacles.push(obstacle),
            }
        }
        if !denied.is_empty() {
            obstacles.push(MoveObstacle::RootIsDenied(self.manual_steps(&denied)));
        }
        if obstacles.is_empty() { Ok(changes) } else { Err(obstacles) }
    }

    fn change_unless_hindered(
        &self,
        claim: &ClaimPlan,
        reading: &Result<Survey, Hindrance>,
    ) -> Result<ClaimChange, MoveObstacle> {
        let hindered =
            |cause: &Hindrance| MoveObstacle::Hindered { claim: claim.name.clone(), cause: cause.clone() };
        let survey = reading.as_ref().map_err(hindered)?;
        let change = self.change(claim, survey)?;
        match &survey.hindrance {
            Some(cause) if change.chown.is_some() => Err(hindered(cause)),
            _ => Ok(change),
        }
    }

    fn change(&self, claim: &ClaimPlan, survey: &Survey) -> Result<ClaimChange, MoveObstacle> {
        let change = match claim.facts.heir {
            Heir::Tenant => self.take(claim, survey)?,
            Heir::Former(owner) => self.give_away(claim, owner, survey)?,
            Heir::Unknown(_) if self.ids_to_give_away(claim, survey)?.is_empty() => ClaimChange::default(),
            Heir::Unknown(suggested) => {
                return Err(MoveObstacle::NoOwner { claim: claim.name.clone(), suggested });
            }
        };
        let (ids, other_files) = survey.main_owner();
        let is_a_tenants = self.ids.range.contains(ids.uid) || claim.facts.marked.contains(ids.uid);
        let former_owner = FormerOwner { ids, top_folder: Some(survey.top_folder), other_files };
        Ok(ClaimChange { former_owner: (!is_a_tenants).then_some(former_owner), ..change })
    }

    fn take(&self, claim: &ClaimPlan, survey: &Survey) -> Result<ClaimChange, MoveObstacle> {
        let uids = || survey.uids().filter(|&uid| !self.ids.range.contains(uid));
        let foreign: BTreeSet<u32> =
            uids().chain(survey.gids().filter(|&gid| !self.ids.groups.contains(gid))).collect();
        if let Some(ids) = foreign.iter().map(|&id| IdRange::only(id)).find(|&ids| !self.ids.can_reach(ids)) {
            return Err(MoveObstacle::OutOfReach { claim: claim.name.clone(), ids });
        }
        if let Some(owners) = several_owners(uids()).filter(|_| !self.wishes.merged.contains(&claim.name)) {
            return Err(MoveObstacle::SeveralOwners { claim: claim.name.clone(), owners });
        }

        let wants_closed_top = claim.fs_group.is_some() && survey.top_folder.is_kept_closed();
        let declining =
            if wants_closed_top { claim.facts.users_without_fs_group.clone() } else { Vec::new() };
        let without_fs_group =
            Chown { keep_open: self.wishes.keep_open, ..self.chown_to_tenant(foreign.iter().copied()) };
        let chown =
            Chown { fs_group: claim.fs_group.filter(|_| declining.is_empty()), ..without_fs_group.clone() };
        let changes =
            |chown: &Chown| !foreign.is_empty() || self.top_after(chown, survey) != survey.top_folder;
        // The kubelet gives the top folder its group at the next start, and some programs close it again.
        let is_worth_a_stop = changes(&without_fs_group);
        if !changes(&chown) {
            return Ok(ClaimChange { declining, ..ClaimChange::default() });
        }

        let (former, _) = survey.main_owner();
        let back = if self.ids.range.contains(former.uid) {
            self.chown_to_tenant([])
        } else {
            let own =
                [self.ids.range, IdRange::only(self.own.gid)].into_iter().filter(|&ids| self.ids.owns(ids));
            Chown::to_owner(former, own.collect::<IdSet>().ranges())
        };
        let way_back = Some(Chown { top_folder: Some(survey.top_folder), ..back });
        Ok(ClaimChange { chown: Some(chown), way_back, former_owner: None, declining, is_worth_a_stop })
    }

    /// Under `contain` only those that a user namespace cannot have.
    fn ids_to_give_away(&self, claim: &ClaimPlan, survey: &Survey) -> Result<BTreeSet<u32>, MoveObstacle> {
        let is_own = |&id: &u32| {
            (self.ids.range.contains(id) || id == self.own.gid) && self.ids.owns(IdRange::only(id))
        };
        let found = survey.uids().chain(survey.gids());
        if let Some(id) =
            survey.uids().find(|&uid| claim.facts.marked.contains(uid) && !self.ids.range.contains(uid))
        {
            return Err(MoveObstacle::FormerRange { claim: claim.name.clone(), id });
        }
        if self.destination() != PodMode::Contain {
            return Ok(found.filter(is_own).collect());
        }
        let unmappable: BTreeSet<u32> = found.filter(|&id| i64::from(id) > HIGHEST_MAPPED_ID).collect();
        match unmappable.iter().find(|id| !is_own(id)) {
            Some(&id) => Err(MoveObstacle::Unmappable { claim: claim.name.clone(), id }),
            None => Ok(unmappable),
        }
    }

    fn give_away(
        &self,
        claim: &ClaimPlan,
        owner: FormerOwner,
        survey: &Survey,
    ) -> Result<ClaimChange, MoveObstacle> {
        let ids = self.ids_to_give_away(claim, survey)?;
        // A killed run may have changed every file, and not yet the top folder.
        if ids.is_empty() && !self.journal.has_begun_on(&claim.volume) {
            return Ok(ClaimChange::default());
        }
        let chown = Chown::to_owner(owner.ids, &self.at_least_own(ids.iter().copied()));
        let given =
            [owner.ids.uid, owner.ids.gid].into_iter().filter(|&id| self.ids.can_reach(IdRange::only(id)));
        Ok(ClaimChange {
            chown: Some(Chown { top_folder: owner.top_folder, ..chown }),
            way_back: Some(Chown { top_folder: Some(survey.top_folder), ..self.chown_to_tenant(given) }),
            is_worth_a_stop: true,
            ..ClaimChange::default()
        })
    }

    fn chown_to_tenant(&self, from: impl IntoIterator<Item = u32>) -> Chown {
        Chown {
            to: self.ids.range,
            group: self.own.gid,
            from: self.at_least_own(from),
            fs_group: None,
            keep_open: true,
            top_folder: None,
        }
    }

    /// `chown` needs a `--from` even to change only the top folder.
    fn at_least_own(&self, ids: impl IntoIterator<Item = u32>) -> Vec<IdRange> {
        let ranges: IdSet = ids.into_iter().map(IdRange::only).collect();
        if ranges.ranges().is_empty() { vec![IdRange::only(self.own.uid)] } else { ranges.ranges().into() }
    }

    fn top_after(&self, chown: &Chown, survey: &Survey) -> TopFolder {
        let handover = Handover::new(chown.to, self.ids.groups.ranges(), chown.group, &chown.from);
        handover.top_folder(survey.top_folder, &chown.top_rule())
    }

    fn manual_steps(&self, claims: &[&ClaimPlan]) -> ManualSteps {
        let name = self.tenant.name();
        let chown_of = |claim: &&ClaimPlan| {
            let folder = claim.facts.export.clone().unwrap_or_else(|| format!("FOLDER_OF_{}", claim.name));
            let from = self.ids.range;
            match (claim.facts.heir, claim.owner) {
                (Heir::Tenant, _) => format!("nsalloc chown {name} {folder}"),
                (_, Some(ids)) => format!(
                    "nsalloc chown --from {from} --to {} --group {} --keep-open {folder}",
                    ids.uid, ids.gid
                ),
                (_, None) => format!("nsalloc chown --from {from} --to UID --group GID --keep-open {folder}"),
            }
        };
        let names: Vec<String> = claims.iter().map(|claim| claim.name.clone()).collect();
        // A rollback could not give those files back.
        let stop = Wishes { no_rollback: true, ..self.wishes.clone() };
        let finish = Wishes { skipped: [stop.skipped.clone(), names.clone()].concat(), ..stop.clone() };
        ManualSteps {
            claims: names,
            stop: stop.command(name),
            chowns: claims.iter().map(chown_of).collect(),
            finish: finish.command(name),
        }
    }
}
