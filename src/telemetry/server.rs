//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::net::TcpListener;

use super::metrics::{Metrics, Scrape};

/// What the probes and the gauges ask of the running replica.
pub trait Replica: Send + Sync + 'static {
    /// Nothing if it is ready.
    fn why_not_ready(&self) -> Option<String>;
    fn scrape(&self) -> Scrape;
}

type Shared = State<(Metrics, Arc<dyn Replica>)>;

pub async fn serve(
    listener: TcpListener,
    metrics: Metrics,
    replica: Arc<dyn Replica>,
) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness));
    axum::serve(listener, routes.with_state((metrics, replica))).await
}

async fn readiness(State((_, replica)): Shared) -> (StatusCode, String) {
    match replica.why_not_ready() {
        None => (StatusCode::OK, "ok\n".into()),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
    }
}

async fn scrape(State((metrics, replica)): Shared) -> Response {
    match metrics.render(&replica.scrape()) {
        Ok(text) => ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
