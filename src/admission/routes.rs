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
use serde_json::json;
use tokio::time::timeout;

use super::{
    PATHS, Webhook, Webhooks,
    body::BodyReader,
    rejection::{Denial, NoVerdict, Rejection},
    review::{Answer, Request, uid_at_start},
};
use crate::{
    model::text::escaped,
    telemetry::{Category, Metrics},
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
        // A series that starts at zero lets `increase` see the first refusal.
        metrics.reviews.with_label_values(&[path, "refused"]);
        routes = routes.route(path, post(move |State(shared), body| respond(shared, path, webhook, body)));
    }
    routes
        .fallback(async || (StatusCode::NOT_FOUND, "no such webhook; an upgrade may be under way"))
        .with_state(Arc::new(Shared { webhooks, bodies: BodyReader::new(), metrics }))
}

async fn respond(shared: Arc<Shared>, path: &'static str, webhook: Webhook, body: Body) -> Response {
    let (began, metrics) = (Instant::now(), &shared.metrics);
    let mut head = Vec::new();
    let answer = timeout(DEADLINE, answer(&shared, webhook, body, &mut head)).await;
    let (result, response) = match answer.unwrap_or(Err(NoVerdict::Timeout(DEADLINE))) {
        Ok(answer) if answer.is_allowed() => ("admitted", Json(answer).into_response()),
        Ok(answer) => ("refused", Json(answer).into_response()),
        Err(error) => {
            report(&error, path, metrics);
            match uid_at_start(&head) {
                Some(uid) if webhook.guards_pods() && !error.is_outage() => {
                    ("refused", Json(Answer::denial(uid, &Denial::NotJudged(error))).into_response())
                }
                _ => ("error", failure(&error)),
            }
        }
    };
    metrics.reviews.with_label_values(&[path, result]).inc();
    metrics.review_duration.with_label_values(&[path]).observe(began.elapsed().as_secs_f64());
    response
}

/// The API server passes the message of a `Status` on to the requester. Of a plain 503 it tells nothing.
fn failure(error: &NoVerdict) -> Response {
    let (code, message) = (error.status(), error.to_string());
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message});
    (code, Json(status)).into_response()
}

fn report(error: &NoVerdict, path: &str, metrics: &Metrics) {
    if let NoVerdict::ReadBody(error) = error
        && let Some(limit) = error.limit()
    {
        metrics.limit_reached(limit);
    }
    let message = error.to_string();
    let message = escaped(&message[..message.floor_char_boundary(LONGEST_LOGGED)]);
    metrics.error(Category::Admission, format_args!("{path}: {message}"));
}

async fn answer(
    shared: &Shared,
    webhook: Webhook,
    body: Body,
    head: &mut Vec<u8>,
) -> Result<Answer, NoVerdict> {
    let (bytes, _charge) = shared.bodies.read(body, head).await?;
    let request = Request::parse(&bytes)?;
    drop(bytes);
    match shared.webhooks.review(webhook, &request).await {
        Ok(admission) => Ok(request.allow(admission)),
        Err(Rejection::Denied(denial)) => Ok(request.deny(&denial)),
        Err(Rejection::NoVerdict(error)) => Err(error),
    }
}
