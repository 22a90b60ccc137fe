//! Faults that befall a whole process or watch. Each is over when `inflict` returns.

use std::sync::atomic::Ordering::Relaxed;

use rand::{RngExt, rngs::StdRng};
use testbed::{Signal, eventually_eq};
use tokio::time::sleep;

use super::{LEASE, WINDOW, rig::Rig};

#[derive(Clone, Copy)]
pub enum Outage {
    Kill,
    KillBoth,
    StopPastLease,
    StopPastWindow,
    RestartApiServer,
    StallWatch,
    ExpireWatch,
    SilenceConnections,
    PutLedgerBack,
}

impl Outage {
    pub const ALL: [Self; 9] = [
        Self::Kill,
        Self::KillBoth,
        Self::StopPastLease,
        Self::StopPastWindow,
        Self::RestartApiServer,
        Self::StallWatch,
        Self::ExpireWatch,
        Self::SilenceConnections,
        Self::PutLedgerBack,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kill => "fault: SIGKILL",
            Self::KillBoth => "fault: SIGKILL of both replicas",
            Self::StopPastLease => "fault: SIGSTOP past the lease",
            Self::StopPastWindow => "fault: SIGSTOP past the window",
            Self::RestartApiServer => "fault: API server restart",
            Self::StallWatch => "fault: watch stalled",
            Self::ExpireWatch => "fault: watch expired (410)",
            Self::SilenceConnections => "fault: connections silent",
            Self::PutLedgerBack => "fault: an old ledger put back",
        }
    }

    pub async fn inflict(self, rig: &mut Rig, rng: &mut StdRng) {
        let leader = rig.leader().await;
        // Mostly the leader, but a standby serves webhooks too.
        let victim = if rng.random_bool(0.7) { leader } else { 1 - leader };
        let pause = LEASE.mul_f64(rng.random());
        match self {
            Self::Kill | Self::KillBoth => {
                let victims = if let Self::Kill = self { victim..=victim } else { 0..=1 };
                for member in &mut rig.members[victims.clone()] {
                    member.kill();
                }
                sleep(pause).await;
                for member in &mut rig.members[victims] {
                    member.start().await;
                }
            }
            Self::StopPastLease | Self::StopPastWindow => {
                let (sleeper, other) = (rig.members[leader].replica(), &rig.members[1 - leader]);
                sleeper.signal(Signal::Stop);
                sleep(if let Self::StopPastLease = self { LEASE } else { WINDOW + pause }).await;
                eventually_eq("the standby to take over", true, async || other.leads().await).await;
                sleeper.signal(Signal::Cont);
            }
            Self::RestartApiServer => rig.cluster.restart_api_server().await,
            Self::PutLedgerBack => {
                rig.backup.put_back(&rig.cluster).await;
                // If both replicas were killed first, nobody would notice, which is a stated limit.
                rig.backup.await_later_one(&rig.cluster).await;
            }
            Self::StallWatch => {
                let proxy = &rig.members[victim].proxy;
                proxy.freeze_watches(true);
                sleep(pause * 3).await;
                proxy.freeze_watches(false);
            }
            Self::SilenceConnections => {
                let member = &rig.members[victim];
                // Again and again, since its watch may be between two connections.
                let reconnects = || member.replica().log().matches("so nsalloc reconnects").count();
                let before = reconnects();
                eventually_eq("the replica to notice", true, async || {
                    if reconnects() > before {
                        return true;
                    }
                    member.proxy.silence_connections();
                    sleep(LEASE).await;
                    false
                })
                .await;
            }
            Self::ExpireWatch => {
                let member = &rig.members[victim];
                // So that there are events which it never gets.
                member.proxy.freeze_watches(true);
                sleep(pause).await;
                member.noise.expires_watch.store(true, Relaxed);
                member.proxy.cut_watches();
                member.proxy.freeze_watches(false);
                let is_pending = async || member.noise.expires_watch.load(Relaxed);
                eventually_eq("the wait for a new watch", false, is_pending).await;
            }
        }
    }
}
