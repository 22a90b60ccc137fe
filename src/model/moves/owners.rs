//! From what was read on a claim to the change that it needs, and the change that would take it back.

use std::collections::BTreeSet;

use super::{
    Chown, ClaimPlan, Move, MoveOptions,
    claim::{NewOwner, no_owner, out_of_reach},
    record::FormerOwner,
};
use crate::model::{
    assess::Finding,
    pods::HIGHEST_MAPPED_ID,
    storage::files::{Handover, Survey, TopFolder, VolumeError, several_owners},
    text::joined,
    values::{IdRange, IdSet, PodMode},
};

const VOLUME_ERROR: &str = "volume-error";
const ROOT_IS_DENIED: &str = "root-is-denied";

/// Whether the storage has failed the move, where any other obstacle asks a person to decide.
pub fn is_storage_failure(obstacle: &Finding) -> bool {
    [VOLUME_ERROR, ROOT_IS_DENIED].contains(&obstacle.id)
}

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

impl Move<'_> {
    /// For all claims at once, since one claim's obstacle keeps every other as it is.
    pub fn changes(
        &self,
        readings: &[(&ClaimPlan, &Result<Survey, VolumeError>)],
        is_in_use: bool,
    ) -> Result<Vec<ClaimChange>, Vec<Finding>> {
        let (mut changes, mut obstacles, mut denied) = (Vec::new(), Vec::new(), Vec::new());
        for &(claim, reading) in readings {
            let error = match reading.as_ref().map(|survey| (self.change(claim, survey), &survey.error)) {
                Ok((Err(obstacle), _)) => {
                    obstacles.push(obstacle);
                    continue;
                }
                // An error in changing an owner matters only if one has to change.
                Ok((Ok(ClaimChange { chown: Some(_), .. }), Some(error))) | Err(error) => error,
                Ok((Ok(change), _)) => {
                    changes.push(change);
                    continue;
                }
            };
            // Those steps stop the tenant, which one that runs under its mode hardly needs.
            if *error == VolumeError::RootIsDenied && !is_in_use {
                denied.push(claim);
            } else {
                let remedy = format!("pass --skip-claim {} to leave its files as they are", claim.name);
                obstacles.push(
                    Finding::fault(VOLUME_ERROR, format!("it {error}")).on_claim(&claim.name).remedy(remedy),
                );
            }
        }
        obstacles.extend((!denied.is_empty()).then(|| self.manual_steps(&denied)));
        if obstacles.is_empty() { Ok(changes) } else { Err(obstacles) }
    }

    fn change(&self, claim: &ClaimPlan, survey: &Survey) -> Result<ClaimChange, Finding> {
        let change = match claim.facts.new_owner {
            NewOwner::Tenant => self.take(claim, survey)?,
            NewOwner::Former(owner) => self.give_away(claim, owner, survey)?,
            NewOwner::Unknown(_) if self.ids_to_give_away(claim, survey)?.is_empty() => {
                ClaimChange::default()
            }
            NewOwner::Unknown(suggested) => return Err(no_owner(&claim.name, suggested)),
        };
        let (ids, other_files) = survey.main_owner();
        let is_a_tenants = self.ids.range.contains(ids.uid) || claim.facts.marked.contains(ids.uid);
        let former_owner = FormerOwner { ids, top_folder: Some(survey.top_folder), other_files };
        Ok(ClaimChange { former_owner: (!is_a_tenants).then_some(former_owner), ..change })
    }

    fn take(&self, claim: &ClaimPlan, survey: &Survey) -> Result<ClaimChange, Finding> {
        let uids = || survey.uids().filter(|&uid| !self.ids.range.contains(uid));
        let foreign: BTreeSet<u32> =
            uids().chain(survey.gids().filter(|&gid| !self.ids.groups.contains(gid))).collect();
        if let Some(ids) = foreign.iter().map(|&id| IdRange::only(id)).find(|&ids| !self.ids.can_reach(ids)) {
            return Err(out_of_reach(&claim.name, ids));
        }
        if let Some(owners) = several_owners(uids()).filter(|_| !self.options.merged.contains(&claim.name)) {
            let remedy = format!("pass --merge-owners {0} if that is right, or --skip-claim {0}", claim.name);
            return Err(Finding::fault("several-owners", format!("it {owners}"))
                .on_claim(&claim.name)
                .remedy(remedy));
        }

        let wants_closed_top = claim.fs_group.is_some() && survey.top_folder.is_kept_closed();
        let declining =
            if wants_closed_top { claim.facts.users_without_fs_group.clone() } else { Vec::new() };
        let without_fs_group =
            Chown { keep_open: self.options.keep_open, ..self.chown_to_tenant(foreign.iter().copied()) };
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
    fn ids_to_give_away(&self, claim: &ClaimPlan, survey: &Survey) -> Result<BTreeSet<u32>, Finding> {
        let is_own = |&id: &u32| {
            (self.ids.range.contains(id) || id == self.own.gid) && self.ids.owns(IdRange::only(id))
        };
        let found = survey.uids().chain(survey.gids());
        if let Some(id) =
            survey.uids().find(|&uid| claim.facts.marked.contains(uid) && !self.ids.range.contains(uid))
        {
            let message = format!("it has files of the UID {id}, from before a `reassign`");
            let obstacle = Finding::fault("former-range", message);
            return Err(obstacle.on_claim(&claim.name).remedy("run a plain `nsalloc adopt` first"));
        }
        if self.destination() != PodMode::Contain {
            return Ok(found.filter(is_own).collect());
        }
        let unmappable: BTreeSet<u32> = found.filter(|&id| i64::from(id) > HIGHEST_MAPPED_ID).collect();
        let Some(id) = unmappable.iter().find(|id| !is_own(id)) else { return Ok(unmappable) };
        let message = format!(
            "it has files with the ID {id}, which is not the tenant's, and a user namespace has none above {HIGHEST_MAPPED_ID}"
        );
        let remedy =
            format!("re-own them with `nsalloc chown --from {id} --to UID` where the volume is mounted");
        Err(Finding::fault("unmappable", message).on_claim(&claim.name).remedy(remedy))
    }

    fn give_away(
        &self,
        claim: &ClaimPlan,
        owner: FormerOwner,
        survey: &Survey,
    ) -> Result<ClaimChange, Finding> {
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
        Chown::new(self.ids.range, self.own.gid, self.at_least_own(from))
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

    /// For claims whose files only their server can re-own.
    fn manual_steps(&self, claims: &[&ClaimPlan]) -> Finding {
        let name = &self.namespace.name;
        let chown_of = |claim: &&ClaimPlan| {
            let folder = claim.facts.export.clone().unwrap_or_else(|| format!("FOLDER_OF_{}", claim.name));
            let from = self.ids.range;
            match (claim.facts.new_owner, claim.owner) {
                (NewOwner::Tenant, _) => format!("nsalloc chown {name} {folder}"),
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
