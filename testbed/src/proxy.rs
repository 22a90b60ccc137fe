//! Stands between a replica and the real API server, so that a test can choose the moment of a race
//! and the fate of a reply.

use std::{
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::State,
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use futures::{FutureExt, StreamExt, future::BoxFuture};
use serde_json::json;
use tokio::{net::TcpListener, sync::watch, task::JoinHandle};

use crate::{Cluster, Kubeconfig, NSALLOC, Replica, wire::Wire};

#[derive(Debug, Clone)]
pub struct Request {
    pub method: Method,
    /// Without the query.
    pub path: String,
    pub query: String,
    pub is_watch: bool,
    pub body: Bytes,
}

impl Request {
    /// The namespace that this request patches, if it does.
    pub fn patched_namespace(&self) -> Option<&str> {
        let name = self.path.strip_prefix("/api/v1/namespaces/")?;
        (self.method == Method::PATCH && !name.contains('/')).then_some(name)
    }

    pub fn watches_namespaces(&self) -> bool {
        self.is_watch && self.path == "/api/v1/namespaces"
    }

    pub fn lists_namespaces(&self) -> bool {
        !self.is_watch && self.method == Method::GET && self.path == "/api/v1/namespaces"
    }

    pub fn writes_ledger(&self) -> bool {
        self.method == Method::PUT && self.path.ends_with("/configmaps/nsalloc-ledger")
    }
}

/// What becomes of a request. To delay one, a hook takes its time.
#[derive(Debug, Clone, Copy)]
pub enum Action {
    Pass,
    /// Answer with this status. The API server sees nothing.
    Answer(u16),
    /// Let the API server act on it, and then break the connection.
    DropReply,
    /// Let the API server act on it, and hold the reply back for this long.
    DelayReply(Duration),
    /// Deliver each event of a watch this much later.
    Lag(Duration),
    /// Answer a watch as the API server does when its `resourceVersion` is too old.
    Expire,
}

type Hook = Arc<dyn Fn(Request) -> BoxFuture<'static, Action> + Send + Sync>;

struct Shared {
    upstream: kube::Client,
    hook: Mutex<Option<Hook>>,
    seen: Mutex<Option<Vec<Request>>>,
    dropped_commits: AtomicUsize,
    cut: watch::Sender<()>,
    is_frozen: watch::Sender<bool>,
}

pub struct Proxy {
    shared: Arc<Shared>,
    server: JoinHandle<()>,
    wire: Wire,
    token: String,
}

impl Proxy {
    pub async fn start(cluster: &Cluster) -> Self {
        let upstream = cluster.anonymous_client().await;
        let shared = Arc::new(Shared {
            upstream,
            hook: Mutex::default(),
            seen: Mutex::new(Some(Vec::new())),
            dropped_commits: AtomicUsize::new(0),
            cut: watch::Sender::new(()),
            is_frozen: watch::Sender::new(false),
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let wire = Wire::to(listener.local_addr().unwrap()).await;
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let router = Router::new().fallback(handle).with_state(shared.clone());
        let server = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { shared, server, wire, token: cluster.token(NSALLOC) }
    }

    /// Starts `nsalloc run` behind this proxy.
    pub fn spawn(&self, args: &[&str]) -> Replica {
        Replica::spawn(Kubeconfig::new(&format!("http://{}", self.wire.address()), None, &self.token), args)
    }

    /// From now on `hook` decides on every request, in place of any earlier hook.
    pub fn hook<F>(&self, hook: impl Fn(Request) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Action> + Send + 'static,
    {
        *self.shared.hook.lock().unwrap() = Some(Arc::new(move |request| hook(request).boxed()));
    }

    /// A hook for only the next request that `matches`. The future that is returned waits for `act`.
    pub fn once<M, A>(&self, matches: M, act: A) -> impl Future<Output = ()> + use<M, A>
    where
        M: Fn(&Request) -> bool + Send + Sync + 'static,
        A: Future<Output = Action> + Send + 'static,
    {
        let (done, acted) = tokio::sync::oneshot::channel();
        let slot = Mutex::new(Some((act, done)));
        self.hook(move |request| {
            let taken = slot.lock().unwrap().take_if(|_| matches(&request));
            async {
                let Some((act, done)) = taken else { return Action::Pass };
                let action = act.await;
                let _ = done.send(());
                action
            }
        });
        async {
            let acted = tokio::time::timeout(crate::wait::PATIENCE, acted).await;
            acted.expect("the request comes").expect("the hook does not fail");
        }
    }

    /// While frozen, namespace watches stay open but deliver nothing, so the replica's index lags.
    pub fn freeze_watches(&self, is_frozen: bool) {
        self.shared.is_frozen.send_replace(is_frozen);
    }

    /// Ends the namespace watches that are open. What a freeze held back is lost.
    pub fn cut_watches(&self) {
        self.shared.cut.send_replace(());
    }

    /// The connections that are open stay so, and carry nothing any more. New ones work.
    pub fn silence_connections(&self) {
        self.wire.silence();
    }

    /// For long runs, which would fill the memory. `count` cannot be used afterwards.
    pub fn stop_recording(&self) {
        *self.shared.seen.lock().unwrap() = None;
    }

    /// How many writes succeeded and had their reply dropped.
    pub fn dropped_commits(&self) -> usize {
        self.shared.dropped_commits.load(Ordering::Relaxed)
    }

    /// How many of the requests so far match.
    pub fn count(&self, matches: impl Fn(&Request) -> bool) -> usize {
        let seen = self.shared.seen.lock().unwrap();
        seen.as_ref().expect("the proxy records").iter().filter(|request| matches(request)).count()
    }

    pub fn patches_of(&self, namespace: &str) -> usize {
        self.count(|request| request.patched_namespace() == Some(namespace))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn handle(State(shared): State<Arc<Shared>>, incoming: axum::extract::Request) -> Response {
    // A task of its own, because a request that is on its way still lands after its sender has died.
    tokio::spawn(relay(shared, incoming)).await.ok().flatten().unwrap_or_else(broken_connection)
}

async fn relay(shared: Arc<Shared>, incoming: axum::extract::Request) -> Option<Response> {
    let (mut head, body) = incoming.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.ok()?;
    let query = head.uri.query().unwrap_or_default().to_owned();
    let is_watch = query.contains("watch=true");
    let request = Request {
        method: head.method.clone(),
        path: head.uri.path().into(),
        query,
        is_watch,
        body: body.clone(),
    };
    if let Some(seen) = &mut *shared.seen.lock().unwrap() {
        seen.push(request.clone());
    }
    let (watches_namespaces, mut cut) = (request.watches_namespaces(), shared.cut.subscribe());
    let hook = shared.hook.lock().unwrap().clone();
    let action = match hook {
        Some(hook) => hook(request).await,
        None => Action::Pass,
    };
    if let Action::Answer(code) = action {
        let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "the proxy says no"});
        return Some((StatusCode::from_u16(code).unwrap(), Json(status)).into_response());
    }
    if let Action::Expire = action {
        let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 410, "reason": "Expired", "message": "too old resource version"});
        return Some(format!("{}\n", json!({"type": "ERROR", "object": status})).into_response());
    }
    let is_write = head.method != Method::GET;
    head.headers.remove(header::HOST);
    let reply = shared.upstream.send(axum::http::Request::from_parts(head, body.into())).await.ok()?;
    match action {
        Action::DropReply => {
            let is_commit = is_write && reply.status().is_success();
            shared.dropped_commits.fetch_add(is_commit.into(), Ordering::Relaxed);
            return None;
        }
        Action::DelayReply(delay) => tokio::time::sleep(delay).await,
        _ => {}
    }
    let is_cut = async move {
        if !watches_namespaces || cut.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    };
    let (lag, most_held) = if let Action::Lag(lag) = action { (Some(lag), usize::MAX) } else { (None, 1) };
    let held_back = move |chunk| {
        let mut is_frozen = shared.is_frozen.subscribe();
        async move {
            if let Some(lag) = lag {
                tokio::time::sleep(lag).await;
            }
            let _ = is_frozen.wait_for(|&is_frozen| !(is_frozen && watches_namespaces)).await;
            chunk
        }
    };
    Some(reply.map(|body| {
        let chunks = Body::new(body).into_data_stream();
        Body::from_stream(chunks.map(held_back).buffered(most_held).take_until(is_cut))
    }))
}

/// The server closes the connection when a body fails.
fn broken_connection() -> Response {
    let failure = futures::stream::iter([Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionReset))]);
    // Should the head get out first, it must not read as a success or as a refusal.
    (StatusCode::BAD_GATEWAY, Body::from_stream(failure)).into_response()
}
