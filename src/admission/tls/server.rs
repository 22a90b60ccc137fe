//! The HTTPS server. Idle or slow connections cannot keep out a new one, and no request is lost when a replica stops.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderValue, header::CONNECTION},
};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{self, AbortHandle, JoinError, JoinSet},
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use crate::{
    admission::routes::DEADLINE,
    telemetry::{Category, Limit, Metrics},
};

/// The API server opens one for each request that it has under way.
const MOST_CONNECTIONS: usize = 2048;
/// Over the API server's own 90 seconds. If this side closed first, a request could cross the closing.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// For a request's head, and for each read of its body.
const READ_BUFFER: usize = 16 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Server {
    pub tls: watch::Receiver<Arc<ServerConfig>>,
    pub routes: Router,
    pub metrics: Metrics,
    pub stopping: CancellationToken,
    /// How long to go on after `stopping`, which gives the Service time to drop this replica.
    pub shutdown_delay: Duration,
}

/// When a connection was opened, or last brought a request.
type LastUsed = Arc<Mutex<Instant>>;

impl Server {
    pub async fn serve(self, listener: TcpListener) {
        let mut tasks = JoinSet::new();
        let mut open: HashMap<task::Id, (LastUsed, AbortHandle)> = HashMap::new();
        let closing = CancellationToken::new();
        let mut last_call = std::pin::pin!(async {
            self.stopping.cancelled().await;
            sleep(self.shutdown_delay).await;
        });
        loop {
            tokio::select! {
                () = &mut last_call => break,
                Some(ended) = tasks.join_next_with_id() => {
                    open.remove(&ended.map_or_else(|error: JoinError| error.id(), |(id, ())| id));
                }
                accepted = listener.accept() => {
                    if accepted.is_err() || open.len() >= MOST_CONNECTIONS {
                        self.close_least_used(&mut open);
                    }
                    match accepted {
                        Ok((stream, _)) => {
                            let last_used = LastUsed::new(Mutex::new(Instant::now()));
                            let task = tasks.spawn(self.connection(stream, last_used.clone(), closing.clone()));
                            open.insert(task.id(), (last_used, task));
                        }
                        // Most likely the process is out of file descriptors.
                        Err(error) => {
                            self.metrics.error(Category::Admission, format_args!("cannot accept a connection: {error}"));
                            sleep(ACCEPT_PAUSE).await;
                        }
                    }
                }
            }
        }
        drop(listener);
        closing.cancel();
        // Each request has this deadline too, so what is left after it has none under way.
        let _ = timeout(DEADLINE, async { while tasks.join_next().await.is_some() {} }).await;
    }

    fn close_least_used(&self, open: &mut HashMap<task::Id, (LastUsed, AbortHandle)>) {
        let least_used = open.iter().min_by_key(|(_, (last_used, _))| *last_used.lock()).map(|(&id, _)| id);
        if let Some((_, task)) = least_used.and_then(|id| open.remove(&id)) {
            task.abort();
            self.metrics.limit_reached(Limit::Connections);
        }
    }

    /// A connection that fails is the caller's to report: anyone can open one, so errors here would only flood the log.
    fn connection(
        &self,
        stream: TcpStream,
        last_used: LastUsed,
        closing: CancellationToken,
    ) -> impl Future<Output = ()> + use<> {
        let acceptor = TlsAcceptor::from(self.tls.borrow().clone());
        let (routes, stopping) = (self.routes.clone(), self.stopping.clone());
        let service = service_fn(move |request| {
            *last_used.lock() = Instant::now();
            let (response, stopping) = (routes.clone().oneshot(request), stopping.clone());
            async move {
                let Ok(mut response) = response.await;
                if stopping.is_cancelled() {
                    // The API server would otherwise keep using this connection until it breaks.
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, std::convert::Infallible>(response)
            }
        });
        async move {
            if stream.set_nodelay(true).is_err() {
                return;
            }
            let stream = match timeout(DEADLINE, acceptor.accept(stream)).await {
                Ok(Ok(stream)) => stream,
                Ok(Err(error)) => return tracing::debug!("a TLS handshake failed: {error}"),
                Err(_) => return,
            };
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(READ_BUFFER);
            let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
            if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
    }
}
