//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::{net::TcpListener, sync::watch};

use super::metrics::{Metrics, Scrape};
use crate::controller::Controller;

#[derive(Clone)]
pub enum Phase {
    /// Not allocating, for this reason.
    Held(String),
    Running(Arc<Controller>),
}

type Shared = State<(Metrics, watch::Receiver<Phase>)>;

pub async fn serve(
    listener: TcpListener,
    metrics: Metrics,
    phase: watch::Receiver<Phase>,
) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness));
    axum::serve(listener, routes.with_state((metrics, phase))).await
}

async fn readiness(State((_, phase)): Shared) -> (StatusCode, String) {
    let obstacle = match &*phase.borrow() {
        Phase::Held(reason) => Some(reason.clone()),
        Phase::Running(controller) => controller.allocator.ready().err().map(|error| error.to_string()),
    };
    obstacle
        .map_or((StatusCode::OK, "ok\n".into()), |reason| (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"))
}

async fn scrape(State((metrics, phase)): Shared) -> Response {
    let scrape = match &*phase.borrow() {
        Phase::Held(_) => Scrape::default(),
        Phase::Running(controller) => {
            let ledger = controller.allocator.store.ledger().ok();
            let is_config_in_force =
                ledger.as_ref().is_some_and(|ledger| controller.wanted.borrow().is_in_force(ledger));
            Scrape { ledger, is_config_in_force, board: controller.board.summary() }
        }
    };
    match metrics.render(&scrape) {
        Ok(text) => ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
