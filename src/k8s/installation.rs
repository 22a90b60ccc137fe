//! One allocator per cluster. An installation is known by its Lease, which outlives its pods.

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::{
    LEASE_NAME,
    api::{ApiError, call, create, delete},
};

const OPENSHIFT_APIS: [&str; 2] = ["security.openshift.io/v1", "security.internal.openshift.io/v1"];

#[derive(Debug, thiserror::Error)]
pub enum InstallationError {
    #[error(
        "nsalloc is already installed in namespace {0:?}, so this installation will not allocate; \
         if that one is gone for good, run: kubectl delete lease {LEASE_NAME} --namespace {0}"
    )]
    Installed(String),
    #[error(
        "this cluster serves rangeallocations in {0}, so OpenShift's controller may be allocating too; \
         stop it, then run nsalloc with --take-over"
    )]
    OpenShift(&'static str),
    #[error(transparent)]
    Api(#[from] ApiError),
}

pub async fn check_not_openshift(client: &Client) -> Result<(), InstallationError> {
    for api in OPENSHIFT_APIS {
        match call("look for OpenShift's APIs", client.list_api_group_resources(api)).await {
            Ok(served) if served.resources.iter().any(|resource| resource.name == "rangeallocations") => {
                return Err(InstallationError::OpenShift(api));
            }
            Err(error) if error.code() != Some(404) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}

/// The namespaces that have an installation's Lease.
pub async fn homes(client: &Client) -> Result<Vec<String>, ApiError> {
    let named = ListParams::default().fields(&format!("metadata.name={LEASE_NAME}"));
    let leases = call("list Leases", Api::<Lease>::all(client.clone()).list(&named)).await?;
    Ok(leases.iter().filter_map(ResourceExt::namespace).collect())
}

/// Makes `home` the cluster's installation, unless there is another.
///
/// The Lease is created before the last look for others, so of two that start together at least one sees
/// the other. One that has had a holder never looks again, so a tenant cannot stop it with a Lease of theirs.
pub async fn establish(client: &Client, home: &str) -> Result<(), InstallationError> {
    let leases = Api::<Lease>::namespaced(client.clone(), home);
    let own = call("read the Lease", leases.get_opt(LEASE_NAME)).await?;
    if own.as_ref().and_then(|own| own.spec.as_ref()).is_some_and(|spec| spec.acquire_time.is_some()) {
        return Ok(());
    }
    let rival = async || Ok::<_, ApiError>(homes(client).await?.into_iter().find(|other| other != home));
    if own.is_none() {
        if let Some(first) = rival().await? {
            return Err(InstallationError::Installed(first));
        }
        let metadata = ObjectMeta { name: Some(LEASE_NAME.into()), ..ObjectMeta::default() };
        match create("create the Lease", &leases, &Lease { metadata, spec: None }).await {
            Err(error) if error.code() != Some(409) => return Err(error.into()),
            _ => {}
        }
    }
    let Some(first) = rival().await? else { return Ok(()) };
    delete("withdraw the Lease", &leases, LEASE_NAME).await?;
    Err(InstallationError::Installed(first))
}
