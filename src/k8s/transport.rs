//! The connections to the API server, behind one client that outlives them.
//!
//! A load balancer or a NAT that restarts leaves connections open but silent, the idle ones in the pool too. Whoever
//! notices that calls `reconnect`, which ends them all at once, and every watch resumes on a new one.

use std::{io, sync::Arc};

use axum::http::{Method, Request, Response, Uri};
use futures::StreamExt;
use http_body_util::{BodyStream, StreamBody};
use kube::{Client, Config, client::Body};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tower::BoxError;

/// The API server's own limit for a write starts only after its queue. As a parameter, it covers the queue too.
const WRITE_TIMEOUT: &str = "timeout=34s";

#[derive(Clone)]
struct Connections {
    client: Client,
    ended: CancellationToken,
}

impl Connections {
    fn open(config: &Config) -> kube::Result<Self> {
        Ok(Self { client: Client::try_from(config.clone())?, ended: CancellationToken::new() })
    }
}

#[derive(Clone)]
pub struct Transport {
    config: Arc<Config>,
    current: Arc<Mutex<Connections>>,
    client: Client,
}

impl Transport {
    pub fn new(config: Config) -> kube::Result<Self> {
        let current = Arc::new(Mutex::new(Connections::open(&config)?));
        let shared = current.clone();
        let service = tower::service_fn(move |request| {
            let Connections { client, ended } = shared.lock().clone();
            async move {
                let Some(response) = ended.run_until_cancelled(client.send(with_timeout(request)?)).await
                else {
                    return Err(io::Error::other("the connection went silent").into());
                };
                let until_ended =
                    |body| StreamBody::new(BodyStream::new(body).take_until(ended.cancelled_owned()));
                Ok::<Response<_>, BoxError>(response?.map(until_ended))
            }
        });
        Ok(Self { client: Client::new(service, &config.default_namespace), config: config.into(), current })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn url(&self) -> &Uri {
        &self.config.cluster_url
    }

    /// Requests that are under way fail, with no word on whether they landed.
    pub fn reconnect(&self) -> kube::Result<()> {
        let fresh = Connections::open(&self.config)?;
        std::mem::replace(&mut *self.current.lock(), fresh).ended.cancel();
        Ok(())
    }
}

fn with_timeout(mut request: Request<Body>) -> Result<Request<Body>, BoxError> {
    if request.method() != Method::GET {
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        *request.uri_mut() = format!("{path}?{WRITE_TIMEOUT}&{query}").parse()?;
    }
    Ok(request)
}
