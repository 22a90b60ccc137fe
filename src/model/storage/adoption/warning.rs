//! What a person should know before a tenant is moved.

use std::fmt;

use serde_with::SerializeDisplay;

use super::MoveObstacle;
use crate::model::{
    pods::Remark,
    text::{counted, joined, quoted},
    values::{ids::Ids, pod_mode::PodMode},
};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, SerializeDisplay)]
pub enum MoveWarning {
    #[error("claim {0} is a block device, and is left as it is")]
    BlockDevice(String),
    #[error("claim {0} is read-only, and is left as it is; the tenant's new IDs must be able to read it")]
    ReadOnly(String),
    #[error(
        "nsalloc cannot tell whether another volume has the files of claim {0}; if one does, pass --skip-claim {0}"
    )]
    CannotCompare(String),
    #[error("claim {claim} had {} with other IDs than {ids}, which cannot be told from the rest any more", counted(.files, "file"))]
    NotRestored { claim: String, ids: Ids, files: u64 },
    #[error("claim {0} was skipped, so what you have re-owned there keeps its new owner")]
    Skipped(String),
    #[error("{workload}: {warning}")]
    OfPod { workload: String, warning: Remark },
    #[error("{0} is not restarted, and keeps its IDs until it is")]
    NotRestarted(String),
    #[error("{0} is not ready now, so it is not waited for")]
    NotReady(String),
    #[error(
        "{0} is not ready now, so it is not waited for; it starts its pods in order, so those after the first \
         that is not ready will not come back"
    )]
    NotReadyInOrder(String),
    #[error("the disruption budget {budget} is overridden: all pods of {} stop at once", joined(.workloads, ", "))]
    Budget { budget: String, workloads: Vec<String> },
    #[error("{0} may start workloads again, or remove the label; {way}, and commit the label before you resume", way = .0.way_to_pause())]
    GitOps(GitOpsTool),
    #[error("the autoscaler {} leaves a workload with no replicas alone, so it needs nothing", quoted(.0))]
    Autoscaler(String),
    #[error("the autoscaler {} may start its workload again; set its minReplicas to 1 for the move", quoted(.0))]
    AutoscalerFromZero(String),
    #[error(
        "KEDA may start the workload of the autoscaler {} again; annotate its ScaledObject with \
         autoscaling.keda.sh/paused=true for the move",
        quoted(.0)
    )]
    Keda(String),
    /// It would have stopped a first run.
    #[error(transparent)]
    Passed(MoveObstacle),
    #[error("an earlier run did not finish, so workloads may be stopped now")]
    Resuming,
    #[error("an earlier run has changed the files and the label, so this one only starts the workloads")]
    OnlyStarting,
    #[error("it runs under {0} already, so its workloads are stopped only if a file has to change")]
    InPlace(PodMode),
    #[error("nothing would take it back to how it ran, so a failure may leave it stopped")]
    NoWayBack,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GitOpsTool {
    ArgoCd,
    Flux,
    Fleet,
}

impl GitOpsTool {
    /// Each with a part of the labels, annotations or field managers that it leaves.
    pub(super) const SIGNS: [(Self, &str); 3] =
        [(Self::ArgoCd, "argocd"), (Self::Flux, "toolkit.fluxcd.io"), (Self::Fleet, "fleetagent")];

    fn way_to_pause(self) -> &'static str {
        match self {
            Self::ArgoCd => "run `argocd app set APP --sync-policy none` first",
            Self::Flux => "run `flux suspend kustomization NAME` or `flux suspend helmrelease NAME` first",
            Self::Fleet => "set `spec.paused: true` on its GitRepo first",
        }
    }
}

impl fmt::Display for GitOpsTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ArgoCd => "Argo CD",
            Self::Flux => "Flux",
            Self::Fleet => "Fleet",
        })
    }
}
