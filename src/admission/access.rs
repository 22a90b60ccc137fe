//! What the requester may do and see.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::{Api, Client, api::PostParams};

use super::{
    rejection::{Denial, Rejection},
    review::Request,
};
use crate::{
    k8s::api::{ApiError, call},
    model::{edit::Edit, pod_mode::PodMode},
};

#[derive(Clone)]
pub struct Access {
    reviews: Api<SubjectAccessReview>,
    default_pod_mode: PodMode,
}

impl Access {
    pub fn new(client: &Client, default_pod_mode: PodMode) -> Self {
        Self { reviews: Api::all(client.clone()), default_pod_mode }
    }

    /// Refuses an edit that needs `assign` from a requester who lacks it.
    pub async fn authorize(&self, request: &Request, edit: &Edit<'_>) -> Result<(), Rejection> {
        let (name, privileges) = (&edit.new.name, edit.privileges(self.default_pod_mode));
        // Asked for the whole cluster: a wildcard Role in the tenant's own namespace must not grant it.
        let assign = ResourceAttributes {
            group: Some("nsalloc.dev".into()),
            ..attributes("assign", "allocations", name)
        };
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

    async fn may(&self, request: &Request, attributes: ResourceAttributes) -> Result<bool, ApiError> {
        let user = request.user_info.clone();
        let spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            resource_attributes: Some(attributes),
            non_resource_attributes: None,
        };
        let review = SubjectAccessReview { spec, ..Default::default() };
        let answer =
            call("check the requester's permissions", self.reviews.create(&PostParams::default(), &review))
                .await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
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
