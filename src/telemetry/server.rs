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

#[derive(Clone, Default)]
pub struct Status {
    pub controller: Option<Arc<Controller>>,
    /// Keeps the replica from being ready, whatever the controller's state.
    pub obstacle: Option<String>,
}

type Shared = State<(Metrics, watch::Receiver<Status>)>;

pub async fn serve(
    listener: TcpListener,
    metrics: Metrics,
    status: watch::Receiver<Status>,
) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness));
    axum::serve(listener, routes.with_state((metrics, status))).await
}

async fn readiness(State((_, status)): Shared) -> (StatusCode, String) {
    let Status { controller, obstacle } = status.borrow().clone();
    let obstacle = obstacle.or_else(|| Some(controller?.allocator.ready().err()?.to_string()));
    obstacle
        .map_or((StatusCode::OK, "ok\n".into()), |reason| (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"))
}

async fn scrape(State((metrics, status)): Shared) -> Response {
    let scrape = match &status.borrow().controller {
        None => Scrape::default(),
        Some(controller) => {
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
