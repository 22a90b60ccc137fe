//! The admission webhooks, served by every replica. Each has a file of its own.
//!
//! The chart's `matchConditions` choose which requests arrive, and a webhook judges a request by its
//! content. A replica that cannot decide answers 503, which leaves it to the failure policy.

mod access;
mod birth;
mod body;
mod claim;
mod config;
mod fresh_namespaces;
mod ledger;
mod mode;
mod namespaces;
mod pods;
mod rejection;
mod restore;
mod review;
mod routes;
pub mod tls;
mod update;

use std::sync::Arc;

use access::Access;
use fresh_namespaces::FreshNamespaces;
use kube::Client;
use ledger::LedgerGuard;
use namespaces::NamespaceAdmission;
use pods::{
    PodAdmission,
    adopt::{self, AdoptPods},
};
use rejection::Rejection;
use review::{Admission, Request, Verdict};
pub use routes::routes;

use crate::{
    allocator::Allocator,
    k8s::{Claims, Events, KnownStorage, Namespaces, Reader},
    model::values::PodMode,
    telemetry::Metrics,
};

#[derive(Debug, Clone, Copy)]
enum Webhook {
    Claim,
    Birth,
    Restore,
    Update,
    Mode,
    Config,
    Ledger,
    FillPod,
    WarnOfPod,
    CheckPod,
    UseOfAdoptPod,
    Workload,
    VolumeClaim,
    Copy,
    StaticDisk,
}

impl Webhook {
    /// Whether a pod would run unchanged or unchecked if an error were left to the failure policy `Ignore`.
    fn guards_pods(self) -> bool {
        matches!(self, Self::FillPod | Self::CheckPod)
    }
}

/// During an upgrade, the last release's replicas answer this one's configurations, so no path may change.
const PATHS: [(&str, Webhook); 15] = [
    ("/namespaces/claim", Webhook::Claim),
    ("/namespaces/birth", Webhook::Birth),
    ("/namespaces/restore", Webhook::Restore),
    ("/namespaces/update", Webhook::Update),
    ("/namespaces/mode", Webhook::Mode),
    ("/config", Webhook::Config),
    ("/ledger", Webhook::Ledger),
    ("/pods/fill", Webhook::FillPod),
    ("/pods/warn", Webhook::WarnOfPod),
    ("/pods/enforce", Webhook::CheckPod),
    ("/pods/adopt", Webhook::UseOfAdoptPod),
    ("/workloads", Webhook::Workload),
    ("/volume-claims", Webhook::VolumeClaim),
    ("/copies", Webhook::Copy),
    ("/static-disks", Webhook::StaticDisk),
];

pub struct Webhooks {
    allocator: Arc<Allocator>,
    default_pod_mode: PodMode,
    namespaces: NamespaceAdmission,
    pods: PodAdmission,
    adopt_pods: AdoptPods,
    ledger: LedgerGuard,
}

impl Webhooks {
    pub fn new(
        client: &Client,
        home: &str,
        default_pod_mode: PodMode,
        allocator: &Arc<Allocator>,
        storage: KnownStorage,
        events: &Events,
        metrics: &Metrics,
    ) -> Self {
        let api = Arc::new(FreshNamespaces::new(allocator.clone(), Namespaces::new(client)));
        let access = Access::new(client, default_pod_mode);
        Self {
            allocator: allocator.clone(),
            default_pod_mode,
            namespaces: NamespaceAdmission::new(
                allocator.clone(),
                api.clone(),
                access.clone(),
                events.clone(),
                metrics.clone(),
            ),
            pods: PodAdmission::new(
                allocator.clone(),
                api.clone(),
                Claims::new(client),
                storage,
                default_pod_mode,
                events.clone(),
                metrics.clone(),
            ),
            adopt_pods: AdoptPods {
                allocator: allocator.clone(),
                namespaces: api.clone(),
                access: access.clone(),
                reader: Reader { client: client.clone(), home: home.into() },
            },
            ledger: LedgerGuard::new(allocator.clone(), api, access, home),
        }
    }

    async fn review(&self, webhook: Webhook, request: &Request) -> Verdict {
        match webhook {
            Webhook::Claim => claim::review(&self.namespaces, request).await,
            Webhook::Birth => birth::review(&self.namespaces, request).await,
            Webhook::Restore => restore::review(request),
            Webhook::Update => update::review(&self.namespaces, request).await,
            Webhook::Mode => mode::review(request, self.default_pod_mode),
            Webhook::Config => config::review(&self.allocator, request),
            Webhook::Ledger => self.ledger.review(request).await,
            // It must stay root, and is judged whole by the validating webhook.
            Webhook::FillPod | Webhook::WarnOfPod if adopt::is_creating_one(request)? => {
                Ok(Admission::default())
            }
            Webhook::CheckPod if adopt::is_creating_one(request)? => {
                self.adopt_pods.review_create(request).await.map_err(Rejection::into_denial)
            }
            Webhook::UseOfAdoptPod => adopt::review_use(request),
            Webhook::FillPod => pods::fill::review(&self.pods, request).await,
            Webhook::WarnOfPod => pods::check::review(&self.pods, request, PodMode::only_warns).await,
            Webhook::CheckPod => pods::check::review(&self.pods, request, PodMode::refuses_pods).await,
            Webhook::VolumeClaim => {
                pods::volume_claims::review(&self.pods, request).await.map_err(Rejection::into_denial)
            }
            Webhook::Copy => pods::copies::review(&self.pods, request).await,
            Webhook::StaticDisk => pods::static_disks::review(&self.pods, request).await,
            Webhook::Workload => pods::workloads::review(&self.pods, request).await,
        }
    }
}
