//! What the requester may do and see.

use std::sync::Arc;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview};
use kube::{Client, Resource, api::PostParams};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use super::{
    rejection::{Denial, Rejection},
    review::Request,
};
use crate::{
    k8s::{API_GROUP, ApiError, call_with_retries},
    model::{
        allocation::Edit,
        values::{Name, PodMode},
    },
};

/// These calls share nsalloc's seats in the API server with the ledger, which a flood of reviews must not crowd out.
const CONCURRENT_CALLS: usize = 16;

/// The requester's groups and extras are passed on unparsed, since the caller chooses how many there are.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Spec<'a> {
    user: Option<&'a str>,
    uid: Option<&'a str>,
    groups: Option<&'a RawValue>,
    extra: Option<&'a RawValue>,
    resource_attributes: ResourceAttributes,
}

#[derive(Serialize)]
struct Question<'a> {
    spec: Spec<'a>,
}

#[derive(Deserialize)]
struct Answer {
    status: Status,
}

#[derive(Deserialize)]
struct Status {
    allowed: bool,
}

#[derive(Clone)]
pub struct Access {
    client: Client,
    calls: Arc<Semaphore>,
    default_pod_mode: PodMode,
}

impl Access {
    pub fn new(client: &Client, default_pod_mode: PodMode) -> Self {
        Self { client: client.clone(), calls: Semaphore::new(CONCURRENT_CALLS).into(), default_pod_mode }
    }

    /// Refuses an edit that needs `assign` from a requester who lacks it.
    pub async fn authorize(&self, request: &Request, edit: &Edit<'_>) -> Result<(), Rejection> {
        self.require_assign(request, &edit.new.name, edit.privileges(self.default_pod_mode)).await
    }

    /// `privileges` say what the request does in the namespace `name` that needs it.
    pub async fn require_assign(
        &self,
        request: &Request,
        name: &Name,
        privileges: Vec<String>,
    ) -> Result<(), Rejection> {
        // Asked for the whole cluster: a wildcard Role in the tenant's own namespace must not grant it.
        let assign =
            ResourceAttributes { group: Some(API_GROUP.into()), ..attributes("assign", "allocations", name) };
        if privileges.is_empty() || self.may(request, assign).await? {
            return Ok(());
        }
        Err(Denial::NeedsAssign { name: name.clone(), privileges }.into())
    }

    /// An empty name stands for all of them.
    pub async fn may_see(&self, request: &Request, namespace: &str) -> bool {
        let get = ResourceAttributes {
            namespace: Some(namespace.into()),
            ..attributes("get", "namespaces", namespace)
        };
        self.may(request, get).await.unwrap_or(false)
    }

    async fn may(
        &self,
        request: &Request,
        resource_attributes: ResourceAttributes,
    ) -> Result<bool, ApiError> {
        let requester = &request.user_info;
        let question = Question {
            spec: Spec {
                user: requester.username.as_deref(),
                uid: requester.uid.as_deref(),
                groups: requester.groups.as_deref(),
                extra: requester.extra.as_deref(),
                resource_attributes,
            },
        };
        let ask = || async {
            let body = serde_json::to_vec(&question).map_err(kube::Error::SerdeError)?;
            let reviews = kube::core::Request::new(SubjectAccessReview::url_path(&(), None));
            let create = reviews.create(&PostParams::default(), body).map_err(kube::Error::BuildRequest)?;
            self.client.request::<Answer>(create).await
        };
        let _turn = self.calls.acquire().await;
        Ok(call_with_retries("check the requester's permissions", ask).await?.status.allowed)
    }
}

fn attributes(verb: &str, resource: &str, name: &str) -> ResourceAttributes {
    ResourceAttributes {
        verb: Some(verb.into()),
        resource: Some(resource.into()),
        name: Some(name.into()),
        ..ResourceAttributes::default()
    }
}
