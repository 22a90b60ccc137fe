//! How full the pools are, and who waits for values.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{
    allocation::{Decision, Ledger, Problem, VolumeHolds, decide},
    cluster::{Read, Snapshot, Why},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub installed: bool,
    pub leader: Option<String>,
    /// Why the leader is not known, if it is not.
    pub leader_unknown: Option<String>,
    /// None if that is not known.
    pub config_in_force: Option<bool>,
    /// Why nsalloc is not found, or why the configuration is not known to be in force.
    pub trouble: Option<String>,
    pub pools: Vec<PoolStatus>,
    pub namespaces: usize,
    pub waiting: Vec<Waiting>,
    /// Namespaces with a conflict or a bad value.
    pub problems: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    pub name: String,
    pub uid_range: String,
    pub closed: bool,
    pub taken: u64,
    pub resting: u64,
    pub free: u64,
    set_aside: u64,
    /// Those of the taken blocks that no namespace has.
    pub held_by_volumes: usize,
    pub next_free: Option<String>,
}

#[derive(Serialize)]
pub struct Waiting {
    pub name: String,
    pub why: String,
}

/// Why the configuration in the ConfigMap is not the one in force, if it is not.
pub fn why_not_in_force(cluster: &Snapshot) -> Read<Option<String>> {
    let ledger = cluster.ledger.as_ref()?;
    Ok(match &cluster.installation.wanted_config {
        Ok(wanted) if wanted.text == ledger.config().text => None,
        Ok(wanted) => match ledger.check_change(&wanted.geometry) {
            Ok(()) => Some("the leader has yet to apply it".into()),
            Err(refusal) => Some(refusal.to_string()),
        },
        Err(unread) if unread.why == Why::Skipped => return Err(unread.clone()),
        Err(unread) => Some(unread.to_string()),
    })
}

/// `write_failures` has the leader's last word on a namespace, by its uid.
pub fn status(cluster: &Snapshot, write_failures: &BTreeMap<String, String>) -> Read<Status> {
    let (holdings, geometry, leader) =
        (&cluster.holdings, &cluster.config.geometry, &cluster.installation.leader);
    let ledger = cluster.current_ledger().cloned();
    let ledger = ledger.unwrap_or_else(|| Ledger::new(cluster.config.clone(), &holdings.held(geometry)));
    let holds = VolumeHolds::new(holdings, geometry);

    let (mut waiting, mut problems) = (Vec::new(), 0);
    for holder in holdings.iter() {
        let why = match decide(&holder, holdings, geometry) {
            Decision::Nothing => continue,
            Decision::Report(problem @ Problem::NoPool(_)) => problem.to_string(),
            Decision::Report(_) => {
                problems += 1;
                continue;
            }
            Decision::Fill(fill) => match fill.pool.map(|pool| ledger.check_room(&pool)) {
                Some(Err(refusal)) => refusal.naming(&holds, geometry).to_string(),
                _ if *leader == Ok(None) => "no nsalloc is leading".into(),
                _ => write_failures
                    .get(&*holder.namespace.uid)
                    .map_or("it is in the queue", String::as_str)
                    .into(),
            },
        };
        waiting.push(Waiting { name: holder.namespace.name.to_string(), why });
    }

    let pools = ledger.usages().map(|(pool, usage)| PoolStatus {
        name: pool.name.clone(),
        uid_range: pool.uids.to_string(),
        closed: pool.is_closed,
        taken: usage.taken,
        resting: usage.resting,
        free: usage.free,
        set_aside: usage.set_aside,
        held_by_volumes: holds.in_pool(&pool.name, geometry).count(),
        next_free: usage.next_free.map(|at| humantime::format_rfc3339_seconds(at).to_string()),
    });
    let trouble = match &cluster.installation.is_present {
        Ok(true) => why_not_in_force(cluster),
        Ok(false) => Ok(Some(format!(
            "nsalloc is not installed in {}; the pools are OpenShift's default, or those of --config",
            cluster.home
        ))),
        Err(unread) => Err(unread.clone()),
    };
    let is_unknown = trouble.as_ref().is_err_and(|unread| unread.why == Why::Skipped);
    Ok(Status {
        installed: cluster.installation.is_present == Ok(true),
        leader: leader.clone().unwrap_or(None),
        leader_unknown: leader.as_ref().err().map(ToString::to_string),
        config_in_force: (!is_unknown).then_some(trouble == Ok(None)),
        trouble: trouble.unwrap_or_else(|unread| Some(unread.cause)),
        pools: pools.collect(),
        namespaces: cluster.namespaces()?.count(),
        waiting,
        problems,
    })
}
