//! The leader's work: keep the ledger configured, serve the namespaces, and sweep.

pub mod board;
mod keeper;
mod queue;
mod reconcile;
mod sweep;

use std::sync::Arc;

use board::Board;
use tokio::sync::watch;

use crate::cluster::{allocator::Allocator, events::Events, lease::Role, settings::Wanted};

pub struct Controller {
    pub allocator: Arc<Allocator>,
    pub wanted: watch::Receiver<Wanted>,
    pub events: Events,
    pub board: Board,
}

impl Controller {
    /// Works whenever this replica leads. Returns when the elector is gone.
    pub async fn run(&self, mut roles: watch::Receiver<Role>) {
        loop {
            let role = *roles.borrow_and_update();
            if let Role::Leader { is_first } = role {
                let deposed = async { drop(roles.wait_for(|&now| now != role).await) };
                tokio::select! {
                    () = queue::serve(self, deposed) => {}
                    () = keeper::keep(self, is_first) => {}
                    () = sweep::patrol(&self.allocator) => {}
                }
                self.board.clear();
                if *roles.borrow() != role {
                    continue;
                }
            }
            if roles.changed().await.is_err() {
                return;
            }
        }
    }
}
