//! The HTTPS server.

use std::{
    io,
    net::TcpListener,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::State,
    http::{HeaderValue, StatusCode, header::CONNECTION},
    response::{IntoResponse, Response},
    routing::post,
};
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use hyper_util::rt::TokioTimer;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    Webhooks, config, create, ledger, pods,
    review::{Rejection, Request, Verdict},
    update,
};
use crate::{
    model::{pod_mode::PodMode, text::escaped},
    telemetry::metrics::Category,
};

/// The API server takes objects of 3 MiB, a review has two, and JSON can be several times their size.
const LARGEST_BODY: usize = 32 << 20;
/// Under the 10 seconds that the chart gives each webhook, so that the requester learns the cause.
const DEADLINE: Duration = Duration::from_secs(8);
/// Over the API server's own 90 seconds. If this side closed first, a request could cross the closing.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Debug, Clone, Copy)]
enum Webhook {
    Claim,
    Birth,
    Restore,
    Update,
    Config,
    Ledger,
    FillPod,
    CheckPod(PodMode),
    Workload,
}

impl Webhook {
    const PATHS: [(Self, &str); 10] = [
        (Self::Claim, "/namespaces/claim"),
        (Self::Birth, "/namespaces/birth"),
        (Self::Restore, "/namespaces/restore"),
        (Self::Update, "/namespaces/update"),
        (Self::Config, "/config"),
        (Self::Ledger, "/ledger"),
        (Self::FillPod, "/pods/fill"),
        (Self::CheckPod(PodMode::Warn), "/pods/warn"),
        (Self::CheckPod(PodMode::Enforce), "/pods/enforce"),
        (Self::Workload, "/workloads"),
    ];

    async fn review(self, webhooks: &Webhooks, request: &Request) -> Verdict {
        match self {
            Self::Claim => create::claim(webhooks, request).await,
            Self::Birth => create::birth(webhooks, request).await,
            Self::Restore => update::restore(request),
            Self::Update => update::review(webhooks, request).await,
            Self::Config => config::review(webhooks, request),
            Self::Ledger => ledger::review(webhooks, request).await,
            Self::FillPod => pods::fill(webhooks, request).await,
            Self::CheckPod(mode) => pods::check(webhooks, request, mode).await,
            Self::Workload => pods::warn_of_workload(webhooks, request).await,
        }
    }
}

type Shared = (Arc<Webhooks>, watch::Receiver<bool>);

/// Serves until `stopping` has been true for `delay`, which gives the Service time to drop this replica.
pub async fn serve(
    listener: TcpListener,
    tls: RustlsConfig,
    webhooks: Webhooks,
    mut stopping: watch::Receiver<bool>,
    delay: Duration,
) -> io::Result<()> {
    let routes = Webhook::PATHS.into_iter().fold(Router::new(), |routes, (webhook, path)| {
        routes.route(path, post(move |State(shared), body| respond(shared, webhook, path, body)))
    });
    let routes = routes
        .fallback(async || {
            (StatusCode::NOT_FOUND, "no such webhook; the manifests may be newer than nsalloc")
        })
        .with_state((Arc::new(webhooks), stopping.clone()));

    let handle = Handle::new();
    let acceptor = RustlsAcceptor::new(tls).handshake_timeout(DEADLINE).acceptor(NoDelayAcceptor::new());
    let mut server = axum_server::from_tcp(listener)?.acceptor(acceptor).handle(handle.clone());
    server = server.first_request_timeout(IDLE_TIMEOUT);
    server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    tokio::spawn(async move {
        drop(stopping.wait_for(|&stopping| stopping).await);
        sleep(delay).await;
        handle.graceful_shutdown(Some(DEADLINE));
    });
    server.serve(routes.into_make_service()).await
}

async fn respond((webhooks, stopping): Shared, webhook: Webhook, path: &'static str, body: Body) -> Response {
    let (began, metrics) = (Instant::now(), &webhooks.allocator.metrics);
    let outcome = timeout(DEADLINE, decide(&webhooks, webhook, body)).await;
    let outcome = outcome
        .unwrap_or_else(|_| Err((StatusCode::GATEWAY_TIMEOUT, format!("no decision within {DEADLINE:?}"))));
    let (result, mut response) = match outcome {
        Ok((result, review)) => (result, Json(review).into_response()),
        Err((status, message)) => {
            metrics.error(Category::Admission, format_args!("{path}: {}", escaped(&message)));
            ("error", (status, message).into_response())
        }
    };
    metrics.reviews.with_label_values(&[path, result]).inc();
    metrics.review_duration.with_label_values(&[path]).observe(began.elapsed().as_secs_f64());
    if *stopping.borrow() {
        // The API server would otherwise keep using this connection until it breaks.
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn decide(
    webhooks: &Webhooks,
    webhook: Webhook,
    body: Body,
) -> Result<(&'static str, serde_json::Value), (StatusCode, String)> {
    let too_large = |error| {
        (StatusCode::PAYLOAD_TOO_LARGE, format!("cannot read a body of up to {LARGEST_BODY} bytes: {error}"))
    };
    let no_verdict = |rejection: Rejection| match rejection {
        Rejection::Malformed(_) => (StatusCode::BAD_REQUEST, rejection.to_string()),
        _ => (StatusCode::SERVICE_UNAVAILABLE, rejection.to_string()),
    };
    let request =
        Request::parse(&to_bytes(body, LARGEST_BODY).await.map_err(too_large)?).map_err(no_verdict)?;
    let verdict = webhook.review(webhooks, &request).await;
    let result = if verdict.is_ok() { "admitted" } else { "refused" };
    Ok((result, request.answer(verdict).map_err(no_verdict)?))
}
