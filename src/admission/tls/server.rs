//! The HTTPS server. No request is lost when a replica stops.

use std::{io, time::Duration};

use axum::{
    Router,
    http::{HeaderValue, header::CONNECTION},
    middleware::map_response,
    response::Response,
};
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use hyper_util::rt::TokioTimer;
use tokio::{net::TcpListener, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::admission::routes::DEADLINE;

/// Over the API server's own 90 seconds. If this side closed first, a request could cross the closing.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);

/// Serves until `delay` after `stopping`, which gives the Service time to drop this replica.
pub async fn serve(
    listener: TcpListener,
    tls: RustlsConfig,
    routes: Router,
    stopping: CancellationToken,
    delay: Duration,
) -> io::Result<()> {
    let handle = Handle::new();
    let acceptor = RustlsAcceptor::new(tls).handshake_timeout(DEADLINE).acceptor(NoDelayAcceptor::new());
    let mut server = axum_server::from_tcp(listener.into_std()?)?.acceptor(acceptor).handle(handle.clone());
    server = server.first_request_timeout(IDLE_TIMEOUT);
    server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);

    let stopped = stopping.clone();
    tokio::spawn(async move {
        stopped.cancelled().await;
        sleep(delay).await;
        handle.graceful_shutdown(Some(DEADLINE));
    });
    let close_when_stopping = map_response(move |mut response: Response| {
        if stopping.is_cancelled() {
            // The API server would otherwise keep using this connection until it breaks.
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        std::future::ready(response)
    });
    server.serve(routes.layer(close_when_stopping).into_make_service()).await
}
