//! What keeps a tenant from being moved. Each text gives the way out.

use std::fmt;

use serde_with::SerializeDisplay;

use crate::model::{
    pods::{GROUPS_POLICY, HIGHEST_MAPPED_ID, NotPrivate, Remark},
    storage::files::{Hindrance, SeveralOwners},
    text::joined,
    values::{
        ids::{IdRange, Ids},
        pod_mode::PodMode,
    },
};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, SerializeDisplay)]
pub enum MoveObstacle {
    #[error("{flag} names {claim:?}, and there is no such claim")]
    NoSuchClaim { flag: &'static str, claim: String },
    #[error(
        "claim {claim} has the same files as a volume of namespace {other}; pass --skip-claim {claim}, and run \
         `nsalloc chown` on this tenant's folder"
    )]
    SharedFiles { claim: String, other: String },
    #[error(
        "claim {claim} is a host path that may have files on any node; run `nsalloc chown` on each node that \
         has them, and pass --skip-claim {claim}"
    )]
    UnknownNode { claim: String },
    #[error(
        "claim {claim} may have files of {ids}, and another namespace holds such IDs; re-own it with \
         `nsalloc chown --from {ids}` where it is mounted, and pass --skip-claim {claim}"
    )]
    OutOfReach { claim: String, ids: IdRange },
    #[error("claim {claim} {owners}; pass --merge-owners {claim} if that is right, or --skip-claim {claim}")]
    SeveralOwners { claim: String, owners: SeveralOwners },
    #[error(
        "no record says who owned the files of claim {claim}; pass --owner {claim}={}",
        .suggested.map_or("UID:GID, with the IDs that its image runs as".into(), |ids| format!("{ids}, which its workload names"))
    )]
    NoOwner { claim: String, suggested: Option<Ids> },
    #[error(
        "the files of claim {claim} would get {ids}, which another namespace holds, or which the new mode cannot \
         use; pass --owner {claim}=UID:GID with other IDs"
    )]
    UnfitOwner { claim: String, ids: Ids },
    #[error(
        "claim {claim} has files with the ID {id}, which is not the tenant's, and a user namespace has none above \
         {HIGHEST_MAPPED_ID}; re-own them with `nsalloc chown --from {id} --to UID` where the volume is mounted"
    )]
    Unmappable { claim: String, id: u32 },
    #[error(
        "claim {claim} has files of the UID {id}, from before a `reassign`; run a plain `nsalloc adopt` first"
    )]
    FormerRange { claim: String, id: u32 },
    #[error("claim {claim} {cause}")]
    NotPrivate { claim: String, cause: NotPrivate },
    #[error(
        "claim {claim} is not the one that was planned, or has another volume or node; look at a new plan"
    )]
    Swapped { claim: String },
    #[error("claim {claim} {cause}; pass --skip-claim {claim} to leave its files as they are")]
    Hindered { claim: String, cause: Hindrance },
    #[error("{0}")]
    RootIsDenied(ManualSteps),
    #[error(
        "the quota {quota} leaves too little {resource} for the pods of adopt, even with the workloads stopped; raise it"
    )]
    NoRoom { quota: String, resource: String },
    #[error(
        "node {node} runs pods of this tenant, and cannot run them under {mode}; `nsalloc doctor` says what it lacks"
    )]
    UnfitNode { node: String, mode: PodMode },
    #[error("a dry run of the next pod of {workload} was refused, so it would not start again: {answer}")]
    TemplateRefused { workload: String, answer: String },
    #[error("the installation is older than this command; upgrade it first")]
    OlderInstallation,
    #[error("the API server drops hostUsers, so every pod would be refused; use Kubernetes 1.33 or later")]
    NoUserNamespaces,
    #[error("{workload} would be refused: {fault}")]
    WouldBeRefused { workload: String, fault: Remark },
    #[error(
        "{workload} deletes its claims when it is scaled down; set its \
         persistentVolumeClaimRetentionPolicy.whenScaled to Retain"
    )]
    DeletesClaims { workload: String },
    #[error(
        "{workload} has pods from an older template, and a restart would replace them with the newest; finish its \
         rollout, or take it back with `kubectl rollout undo`"
    )]
    UnfinishedRollout { workload: String },
    #[error("{workload} uses claim {claim}; {way_out}")]
    CannotBeStopped { workload: String, claim: String, way_out: WayToStop },
    #[error(
        "nsalloc's pod webhooks do not cover this namespace; see webhooks.enabled, webhooks.exemptNamespaces and \
         pods.offNamespaces in the chart"
    )]
    NotCovered,
    #[error(
        "the pod that re-owns claim {claim} would not be admitted: {answer}; let it in for the time being, or pass \
         --skip-claim and run `nsalloc chown` where the volume is mounted"
    )]
    ChownRefused { claim: String, answer: String },
    #[error(
        "the dry run of a pod that tests the label would not be admitted: {answer}; let it in for the time being"
    )]
    ProbeRefused { answer: String },
    #[error(
        "the API server drops {GROUPS_POLICY}, so every pod would be refused; use Kubernetes 1.33 or later, or \
         set pods.strictGroups: false in nsalloc's configuration"
    )]
    NoStrictGroups,
}

/// For a workload that `adopt` cannot stop and start by itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WayToStop {
    AskOperator { kind: String, name: String },
    Wait,
    Delete,
}

impl fmt::Display for WayToStop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AskOperator { kind, name } => write!(f, "have the operator of {kind}/{name} stop it"),
            Self::Wait => f.write_str("wait until it has ended"),
            Self::Delete => {
                f.write_str("nothing would start it again, so delete it, and create it again afterwards")
            }
        }
    }
}

/// For claims whose files only their server can re-own. All but the first field are commands.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ManualSteps {
    pub(super) claims: Vec<String>,
    pub(super) stop: String,
    pub(super) chowns: Vec<String>,
    pub(super) finish: String,
}

impl fmt::Display for ManualSteps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { claims, stop, chowns, finish } = self;
        write!(
            f,
            "root may not change owners on claim {}, as on NFS with root_squash. Export it with no_root_squash for \
             the move. Or run `{stop}`, which fails again and leaves the tenant stopped; then `{}` as root on the \
             server; then `{finish}`",
            joined(claims, " and claim "),
            joined(chowns, "` and `")
        )
    }
}

impl MoveObstacle {
    /// Whether the storage has failed the move, where any other obstacle asks a person to decide.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Hindered { .. } | Self::RootIsDenied(_))
    }
}
