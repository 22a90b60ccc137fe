//! The permissions that nsalloc needs. They are checked at start, so that a missing one is named and not guessed at.

use axum::http::Request;
use futures::future::try_join_all;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams},
};
use serde_json::{Value, json};

use super::{
    CONFIG_NAME, HISTORY_NAME, LEASE_NAME, LEDGER_NAME, SECRET_NAME, WEBHOOKS_NAME,
    api::{ApiError, call_with_retries},
    namespaces::Namespaces,
};

#[derive(Debug, thiserror::Error)]
pub enum PermissionError {
    #[error("namespace {0:?} does not exist; create it, or name another with --namespace")]
    NoNamespace(String),
    #[error("nsalloc's account lacks these permissions: {}", .0.join(", "))]
    Missing(Vec<String>),
    #[error("the API server is not ready, and so far denies nsalloc: {}", .0.join(", "))]
    DeniedWhileStarting(Vec<String>),
    #[error(transparent)]
    Api(#[from] ApiError),
}

const LEASES: &str = "leases.coordination.k8s.io";
const EVENTS: &str = "events.events.k8s.io";

/// As one RBAC rule: verbs, a resource as kubectl names it, perhaps with `/NAME`, and a namespace unless it is for all.
pub type Need<'a> = (&'a str, String, Option<&'a str>);

/// `issues_certificates` is None without the webhooks.
pub fn needs(home: &str, issues_certificates: Option<bool>, holds_volumes: bool) -> Vec<Need<'_>> {
    let home = Some(home);
    let mut needs = vec![
        ("get list watch patch", "namespaces".into(), None),
        ("list watch", format!("configmaps/{CONFIG_NAME}"), home),
        ("get list watch update patch", format!("configmaps/{LEDGER_NAME}"), home),
        ("create", "configmaps".into(), home),
        ("get watch update delete", format!("{LEASES}/{LEASE_NAME}"), home),
        ("create", LEASES.into(), home),
        ("list", format!("{LEASES}/{LEASE_NAME}"), None),
        ("create", EVENTS.into(), home),
        ("create", EVENTS.into(), Some("default")),
    ];
    if issues_certificates.is_some() {
        let webhooks = format!("webhookconfigurations.admissionregistration.k8s.io/{WEBHOOKS_NAME}");
        needs.extend([
            ("create", "subjectaccessreviews.authorization.k8s.io".into(), None),
            ("get", "persistentvolumeclaims".into(), None),
            ("get list watch", "persistentvolumes".into(), None),
            ("list watch", "storageclasses.storage.k8s.io".into(), None),
            ("list watch", "csidrivers.storage.k8s.io".into(), None),
            ("list watch patch", format!("mutating{webhooks}"), None),
            ("list watch patch", format!("validating{webhooks}"), None),
            ("list watch", format!("secrets/{SECRET_NAME}"), home),
        ]);
    }
    if issues_certificates == Some(true) {
        needs
            .extend([("update", format!("secrets/{SECRET_NAME}"), home), ("create", "secrets".into(), home)]);
    }
    if holds_volumes {
        needs.push(("list watch patch", "persistentvolumes".into(), None));
        needs.push(("get update", format!("configmaps/{HISTORY_NAME}"), home));
    }
    needs
}

pub async fn check(client: &Client, home: &str, needs: &[Need<'_>]) -> Result<(), PermissionError> {
    // The namespace comes first, as a Role cannot exist without it.
    if let Ok(None) = Namespaces::new(client).get(home).await {
        return Err(PermissionError::NoNamespace(home.into()));
    }
    // One that has just started denies everything until it has read its roles.
    let ask = || async {
        client.request_text(Request::get("/readyz").body(Vec::new()).map_err(kube::Error::HttpError)?).await
    };
    let was_ready = call_with_retries("ask whether the API server is ready", ask).await.is_ok();
    let missing = match lacking(client, None, needs).await {
        Ok(missing) => missing,
        // It denies the question itself, too.
        Err(error) if !was_ready && error.code() == Some(403) => {
            vec!["create selfsubjectaccessreviews".into()]
        }
        Err(error) => return Err(error.into()),
    };
    match (missing.is_empty(), was_ready) {
        (true, _) => Ok(()),
        (false, true) => Err(PermissionError::Missing(missing)),
        (false, false) => Err(PermissionError::DeniedWhileStarting(missing)),
    }
}

/// What of `needs` the caller may not do, or else the ServiceAccount with this namespace and name.
pub async fn lacking(
    client: &Client,
    account: Option<(&str, &str)>,
    needs: &[Need<'_>],
) -> Result<Vec<String>, ApiError> {
    let ask = async |verb: &str, (_, resource, namespace): &Need<'_>| {
        let (resource, name) = resource.split_once('/').unwrap_or((resource, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let attributes =
            json!({"verb": verb, "group": group, "resource": resource, "name": name, "namespace": namespace});
        let is_allowed = is_allowed(client, account, json!({"resourceAttributes": attributes})).await?;
        let place = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        let object = format!("{resource}/{name}");
        Ok((!is_allowed).then(|| format!("{verb} {}{place}", object.trim_end_matches('/'))))
    };
    let reviews = needs.iter().flat_map(|need| need.0.split(' ').map(|verb| ask(verb, need)));
    Ok(try_join_all(reviews).await?.into_iter().flatten().collect())
}

async fn is_allowed(
    client: &Client,
    account: Option<(&str, &str)>,
    mut spec: Value,
) -> Result<bool, ApiError> {
    let mut kind = "SelfSubjectAccessReview";
    if let Some((home, name)) = account {
        kind = "SubjectAccessReview";
        spec["user"] = format!("system:serviceaccount:{home}:{name}").into();
        spec["groups"] = json!([
            "system:authenticated",
            "system:serviceaccounts",
            format!("system:serviceaccounts:{home}")
        ]);
    }
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("authorization.k8s.io", "v1", kind));
    let mut review = DynamicObject::new("", &resource).data(json!({"spec": spec}));
    review.metadata.name = None;
    let (api, params) = (Api::all_with(client.clone(), &resource), PostParams::default());
    let answer = call_with_retries("check permissions", || api.create(&params, &review)).await?;
    Ok(answer.data["status"]["allowed"] == true)
}
