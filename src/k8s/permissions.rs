//! The permissions that nsalloc needs. They are checked at start, so that a missing one is named and not guessed at.

use axum::http::Request;
use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec, SubjectAccessReviewStatus,
};
use kube::{Api, Client, api::PostParams};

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

/// Verbs on a resource, as one RBAC rule would give them.
#[derive(Clone, Copy)]
pub struct Need<'a> {
    pub verbs: &'a [&'a str],
    pub group: &'a str,
    pub resource: &'a str,
    pub name: Option<&'a str>,
    pub namespace: Option<&'a str>,
}

fn need<'a>(
    verbs: &'a [&'a str],
    group: &'a str,
    resource: &'a str,
    name: Option<&'a str>,
    namespace: Option<&'a str>,
) -> Need<'a> {
    Need { verbs, group, resource, name, namespace }
}

/// `issues_certificates` is None without the webhooks.
pub fn needs(home: &str, issues_certificates: Option<bool>, holds_volumes: bool) -> Vec<Need<'_>> {
    let mut needs = allocator_needs(home);
    if let Some(issues_certificates) = issues_certificates {
        needs.extend(webhook_needs(home, issues_certificates));
    }
    if holds_volumes {
        needs.extend(volume_needs(home));
    }
    needs
}

fn webhook_needs(home: &str, issues_certificates: bool) -> Vec<Need<'_>> {
    let (registration, follow_and_patch) = ("admissionregistration.k8s.io", &["list", "watch", "patch"]);
    let mut needs = vec![
        need(&["create"], "authorization.k8s.io", "subjectaccessreviews", None, None),
        need(&["get"], "", "persistentvolumeclaims", None, None),
        need(&["get", "list", "watch"], "", "persistentvolumes", None, None),
        need(&["list", "watch"], "storage.k8s.io", "csidrivers", None, None),
        need(follow_and_patch, registration, "mutatingwebhookconfigurations", Some(WEBHOOKS_NAME), None),
        need(follow_and_patch, registration, "validatingwebhookconfigurations", Some(WEBHOOKS_NAME), None),
        need(&["list", "watch"], "", "secrets", Some(SECRET_NAME), Some(home)),
    ];
    if issues_certificates {
        needs.push(need(&["update"], "", "secrets", Some(SECRET_NAME), Some(home)));
        needs.push(need(&["create"], "", "secrets", None, Some(home)));
    }
    needs
}

fn volume_needs(home: &str) -> Vec<Need<'_>> {
    vec![
        need(&["list", "watch", "patch"], "", "persistentvolumes", None, None),
        need(&["get", "update"], "", "configmaps", Some(HISTORY_NAME), Some(home)),
    ]
}

fn allocator_needs(home: &str) -> Vec<Need<'_>> {
    let (leases, home) = ("coordination.k8s.io", Some(home));
    vec![
        need(&["get", "list", "watch", "patch"], "", "namespaces", None, None),
        need(&["list", "watch"], "", "configmaps", Some(CONFIG_NAME), home),
        need(&["get", "list", "watch", "update"], "", "configmaps", Some(LEDGER_NAME), home),
        need(&["create"], "", "configmaps", None, home),
        need(&["get", "watch", "update", "delete"], leases, "leases", Some(LEASE_NAME), home),
        need(&["create"], leases, "leases", None, home),
        need(&["list"], leases, "leases", Some(LEASE_NAME), None),
        need(&["create"], "events.k8s.io", "events", None, home),
        need(&["create"], "events.k8s.io", "events", None, Some("default")),
    ]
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
    let reviews = needs.iter().flat_map(|need| need.verbs.iter().map(|verb| lacking(client, *need, verb)));
    let missing: Vec<String> = match try_join_all(reviews).await {
        Ok(answers) => answers.into_iter().flatten().collect(),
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

pub async fn may_create_namespaces(client: &Client) -> Result<bool, ApiError> {
    Ok(lacking(client, need(&[], "", "namespaces", None, None), "create").await?.is_none())
}

async fn lacking(client: &Client, need: Need<'_>, verb: &str) -> Result<Option<String>, ApiError> {
    let spec = SelfSubjectAccessReviewSpec {
        resource_attributes: Some(need.attributes(verb)),
        ..Default::default()
    };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    let (api, params) = (Api::all(client.clone()), PostParams::default());
    let answer = call_with_retries("check permissions", || api.create(&params, &review)).await?;
    Ok(need.unless_allowed(verb, answer.status))
}

/// What the ServiceAccount `account` in `home` may not do of `needs`.
pub async fn lacked_by_account(
    client: &Client,
    home: &str,
    account: &str,
    needs: &[Need<'_>],
) -> Result<Vec<String>, ApiError> {
    let (api, params, mut missing) = (Api::all(client.clone()), PostParams::default(), Vec::new());
    let groups = [
        "system:authenticated".into(),
        "system:serviceaccounts".into(),
        format!("system:serviceaccounts:{home}"),
    ];
    for (need, verb) in needs.iter().flat_map(|need| need.verbs.iter().map(move |verb| (need, verb))) {
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{home}:{account}")),
            groups: Some(groups.to_vec()),
            resource_attributes: Some(need.attributes(verb)),
            ..Default::default()
        };
        let review = SubjectAccessReview { spec, ..Default::default() };
        let answer =
            call_with_retries("check nsalloc's permissions", || api.create(&params, &review)).await?;
        missing.extend(need.unless_allowed(verb, answer.status));
    }
    Ok(missing)
}

impl Need<'_> {
    fn attributes(&self, verb: &str) -> ResourceAttributes {
        ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(self.group.into()),
            resource: Some(self.resource.into()),
            name: self.name.map(Into::into),
            namespace: self.namespace.map(Into::into),
            ..ResourceAttributes::default()
        }
    }

    fn unless_allowed(&self, verb: &str, answer: Option<SubjectAccessReviewStatus>) -> Option<String> {
        if answer.is_some_and(|status| status.allowed) {
            return None;
        }
        let name = self.name.map(|name| format!("/{name}")).unwrap_or_default();
        let place = self.namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        Some(format!("{verb} {}{name}{place}", self.resource))
    }
}
