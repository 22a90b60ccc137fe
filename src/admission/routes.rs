//! From an HTTP request to a webhook and back, within a deadline, and counted.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    body::Body,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use tokio::time::timeout;

use super::{
    PATHS, Webhook, Webhooks,
    body::BodyReader,
    rejection::{NoVerdict, Rejection},
    review::{Answer, Request},
};
use crate::{
    model::text::escaped,
    telemetry::metrics::{Category, Metrics},
};

/// Under the 10 seconds that the chart gives each webhook, so that the requester learns the cause.
pub const DEADLINE: Duration = Duration::from_secs(8);

/// An error may quote what the caller sent.
const LONGEST_LOGGED: usize = 1000;

struct Shared {
    webhooks: Webhooks,
    bodies: BodyReader,
    metrics: Metrics,
}

pub fn routes(webhooks: Webhooks, metrics: Metrics) -> Router {
    let mut routes = Router::new();
    for (path, webhook) in PATHS {
        routes = routes.route(path, post(move |State(shared), body| respond(shared, path, webhook, body)));
    }
    routes
        .fallback(async || {
            (StatusCode::NOT_FOUND, "no such webhook; the manifests may be newer than nsalloc")
        })
        .with_state(Arc::new(Shared { webhooks, bodies: BodyReader::new(), metrics }))
}

async fn respond(shared: Arc<Shared>, path: &'static str, webhook: Webhook, body: Body) -> Response {
    let (began, metrics) = (Instant::now(), &shared.metrics);
    let answer = timeout(DEADLINE, answer(&shared, webhook, body)).await;
    let (result, response) = match answer.unwrap_or(Err(NoVerdict::Timeout)) {
        Ok(answer) if answer.is_allowed() => ("admitted", Json(answer).into_response()),
        Ok(answer) => ("refused", Json(answer).into_response()),
        Err(error) => {
            if let NoVerdict::ReadBody(error) = &error
                && let Some(limit) = error.limit()
            {
                metrics.limit_reached(limit);
            }
            let message = error.to_string();
            metrics.error(
                Category::Admission,
                format_args!("{path}: {}", escaped(&message[..message.floor_char_boundary(LONGEST_LOGGED)])),
            );
            ("error", (error.status(), message).into_response())
        }
    };
    metrics.reviews.with_label_values(&[path, result]).inc();
    metrics.review_duration.with_label_values(&[path]).observe(began.elapsed().as_secs_f64());
    response
}

async fn answer(shared: &Shared, webhook: Webhook, body: Body) -> Result<Answer, NoVerdict> {
    let (bytes, _charge) = shared.bodies.read(body).await?;
    let request = Request::parse(&bytes)?;
    drop(bytes);
    match shared.webhooks.review(webhook, &request).await {
        Ok(admission) => Ok(request.allow(admission)),
        Err(Rejection::Denied(denial)) => Ok(request.deny(&denial)),
        Err(Rejection::NoVerdict(error)) => Err(error),
    }
}
