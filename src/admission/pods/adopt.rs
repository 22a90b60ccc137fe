//! The pod of `nsalloc adopt` runs as root. These checks keep it from being a way to become root.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    admission::{
        access::Access,
        fresh_namespaces::FreshNamespaces,
        rejection::{Denial, MalformedReview},
        review::{Admission, Object, Request, Verdict},
    },
    allocator::Allocator,
    k8s::Reader,
    model::{cluster::ADOPT_POD_PREFIX, moves::RootPod},
};

/// Whether a request would create such a pod, or one that passes for it. A mutating webhook may see no name yet.
pub fn is_creating_one(request: &Request) -> Result<bool, MalformedReview> {
    let Object { metadata } = request.object()?;
    let name = metadata.name.filter(|name| !name.is_empty()).or(metadata.generate_name);
    Ok(request.is_create() && name.is_some_and(|name| name.starts_with(ADOPT_POD_PREFIX)))
}

pub struct AdoptPods {
    pub allocator: Arc<Allocator>,
    pub namespaces: Arc<FreshNamespaces>,
    pub access: Access,
    pub reader: Reader,
}

impl AdoptPods {
    /// Takes the place of the pod rules. `assign` is not enough, since backup and GitOps tools hold it too.
    pub async fn review_create(&self, request: &Request) -> Verdict {
        let name = request.namespace.as_str();
        self.access
            .require_assign(request, &name.into(), vec![format!("a pod named {ADOPT_POD_PREFIX}...")])
            .await?;
        let namespace = self.namespaces.read(name).await?.ok_or_else(|| Denial::NoNamespace(name.into()))?;
        let image = self.reader.deployment().await.map_err(Denial::UnknownImage)?.image;
        self.allocator.ready()?;
        let spec: Value = request.object_part("/spec")?.unwrap_or_default();
        RootPod::check(&spec, &image, &namespace, &self.allocator.holdings()).map_err(Denial::NotAdoptPod)?;
        Ok(Admission::default())
    }
}

/// Updates, ephemeral containers, `exec` and `attach`, whoever asks.
pub fn review_use(request: &Request) -> Verdict {
    if request.kind.kind != "Pod" {
        return Err(Denial::EnterAdoptPod.into());
    }
    let (pod, before) = (request.object::<Value>()?, request.old_object::<Value>()?);
    RootPod::check_update(&pod["spec"], &before["spec"]).map_err(Denial::NotAdoptPod)?;
    Ok(Admission::default())
}
