//! Which mode a tenant that is not moved yet could be given, going by the very plans that `adopt` would make.

use super::{Goal, Move, MoveOptions, Plan};
use crate::model::{
    assess::{Finding, Severity, pods::TenantView},
    cluster::{Contents, Snapshot},
    values::{Namespace, PodMode},
};

#[derive(Debug, Default)]
pub struct Advice {
    /// The modes that nothing speaks against, the better one first.
    pub fits: Vec<PodMode>,
    /// What speaks against the others.
    pub obstacles: Vec<(PodMode, Finding)>,
    /// Its plan has no obstacle. There is none before nsalloc is installed.
    pub command: Option<String>,
    /// What could not be read. There is no advice then.
    pub unread: Option<Finding>,
}

pub fn advise(cluster: &Snapshot, namespace: &Namespace, contents: &Contents) -> Advice {
    // More images run under `contain`, but it could not read files that have the tenant's UID already.
    let mut goals = [(Goal::Contain, PodMode::Contain), (Goal::Isolate, PodMode::Isolate)];
    if matches!(cluster.mode_of(namespace), Ok(Ok(mode)) if mode.gives_own_uid()) {
        goals.reverse();
    }
    let (served, mut advice) = (cluster.as_served(namespace), Advice::default());
    for (goal, mode) in goals {
        let mut against = match plan_for(cluster, &served, contents, goal) {
            Ok(plan) => [plan.obstacles, plan.warnings].concat(),
            Err(unread) if unread.id == Finding::UNREAD => {
                return Advice { unread: Some(unread), ..Advice::default() };
            }
            Err(obstacle) => vec![obstacle],
        };
        against.retain(|finding| finding.severity > Severity::Note && finding.id != "not-installed");
        if against.is_empty() {
            advice.fits.push(mode);
        }
        advice.obstacles.extend(against.into_iter().map(|finding| (mode, finding)));
    }
    let best = advice.fits.first().filter(|_| !cluster.lacks_nsalloc());
    advice.command = best.map(|mode| format!("nsalloc adopt {} --mode {mode}", namespace.name));
    advice
}

fn plan_for(
    cluster: &Snapshot,
    namespace: &Namespace,
    contents: &Contents,
    goal: Goal,
) -> Result<Plan, Finding> {
    let view = TenantView::new(cluster, namespace, contents, cluster.with_volumes()?)?;
    Plan::new(&view, &Move::new(cluster, namespace, &view, &MoveOptions { goal, ..MoveOptions::default() })?)
}
