//! A Secret `nsalloc-tls` that the API server would not take.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams, WatchEvent, WatchParams},
};
use serde_json::json;
use testbed::{Cluster, DEFAULT_CONFIG, HOME, eventually, eventually_eq};

use super::Guarded;
use crate::volumes::says;

type Contents = BTreeMap<String, ByteString>;

const NAME: &str = "nsalloc-tls";
const DAY: Duration = Duration::from_hours(24);

fn secrets(cluster: &Cluster) -> Api<Secret> {
    Api::namespaced(cluster.client(), HOME)
}

async fn stored(cluster: &Cluster) -> Contents {
    secrets(cluster).get_opt(NAME).await.unwrap().and_then(|secret| secret.data).unwrap_or_default()
}

/// Returns the Secret's new version.
async fn store(cluster: &Cluster, contents: &Contents) -> String {
    let mut secret = secrets(cluster).get(NAME).await.unwrap();
    secret.data = Some(contents.clone());
    secrets(cluster).replace(NAME, &PostParams::default(), &secret).await.unwrap().resource_version().unwrap()
}

/// As an Opaque one, since the API server lets no Secret of the type for TLS lose `tls.crt` or `tls.key`.
async fn create(cluster: &Cluster, contents: &Contents) {
    let secret = serde_json::from_value(json!({"metadata": {"name": NAME}, "data": contents})).unwrap();
    secrets(cluster).create(&PostParams::default(), &secret).await.unwrap();
}

/// A certificate for nsalloc's Service, from an authority of its own.
fn issue(ends: SystemTime) -> Contents {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "elsewhere");
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let (mut own, key) = (
        rcgen::CertificateParams::new([format!("nsalloc.{HOME}.svc")]).unwrap(),
        rcgen::KeyPair::generate().unwrap(),
    );
    own.not_after = ends.into();
    let parts = [
        ("tls.crt", own.signed_by(&key, &authority).unwrap().pem()),
        ("tls.key", key.serialize_pem()),
        ("ca.crt", authority.pem()),
    ];
    parts.map(|(key, text)| (key.into(), ByteString(text.into()))).into()
}

fn with(contents: &Contents, changes: impl IntoIterator<Item = (String, ByteString)>) -> Contents {
    contents.clone().into_iter().chain(changes).collect()
}

/// A cluster with a tenant, no replica and no Secret. Also returns what a replica had made.
async fn without_a_secret() -> (Guarded, Contents) {
    let mut guarded = Guarded::start(1).await;
    let cluster = &guarded.cluster;
    cluster.create_from(json!({"name": "shop", "labels": {"nsalloc.dev/pods": "isolate"}})).await;
    let contents = stored(cluster).await;
    guarded.stop_replicas().await;
    secrets(&guarded.cluster).delete(NAME, &DeleteParams::default()).await.unwrap();
    (guarded, contents)
}

async fn start_both(guarded: &mut Guarded) {
    for _ in 0..2 {
        guarded.replicas.push(guarded.service.run(&guarded.cluster, &[]).await);
    }
}

/// Waits for nsalloc's own certificate, and then for a pod to be admitted over a new connection.
async fn await_recovery(guarded: &mut Guarded, damaged: &Contents, case: &str) {
    eventually_eq(&format!("{case} to be there still"), false, async || {
        stored(&guarded.cluster).await == *damaged
    })
    .await;
    await_pod(guarded).await;
}

async fn await_pod(guarded: &mut Guarded) {
    eventually("a pod to be admitted", async || {
        guarded.service.cut_connections().await;
        let pod = guarded.kubectl("run app -n shop --image=app --dry-run=server -o json", &json!(null)).await;
        if pod.stdout.contains("runAsUser") { Ok(()) } else { Err(pod) }
    })
    .await;
}

/// How often the Secret has been written after the `version`. A last write, of a label, ends the count.
async fn writes_since(cluster: &Cluster, version: &str) -> usize {
    cluster.kubectl(&format!("label -n {HOME} secret {NAME} --overwrite counted={version}"), "").await;
    let params = WatchParams::default().fields(&format!("metadata.name={NAME}"));
    let events = secrets(cluster).watch(&params, version).await.unwrap();
    let is_earlier = |event: &kube::Result<WatchEvent<Secret>>| {
        std::future::ready(match event.as_ref().unwrap() {
            WatchEvent::Modified(secret) => secret.labels().get("counted").is_none_or(|text| text != version),
            _ => true,
        })
    };
    let earlier = events.take_while(is_earlier);
    earlier.try_filter(|event| std::future::ready(matches!(event, WatchEvent::Modified(_)))).count().await
}

#[tokio::test]
async fn each_key_that_is_removed_cut_short_or_replaced_is_mended_by_one_write() {
    let (mut guarded, elsewhere) = without_a_secret().await;
    create(&guarded.cluster, &Contents::new()).await;
    start_both(&mut guarded).await;
    let (first, mut cases) =
        (secrets(&guarded.cluster).get(NAME).await.unwrap().resource_version().unwrap(), 0);
    assert_eq!(elsewhere.len(), 8);
    for (key, foreign) in &elsewhere {
        for kind in ["removed", "cut short", "replaced"] {
            let mut damaged = stored(&guarded.cluster).await;
            let own = damaged.remove(key).unwrap().0;
            damaged.extend(match kind {
                "removed" => None,
                "cut short" => Some((key.clone(), ByteString(own[..own.len() / 2].into()))),
                _ => Some((key.clone(), foreign.clone())),
            });
            store(&guarded.cluster, &damaged).await;
            // Another installation's time of rotation will do as well.
            if (key.as_str(), kind) == ("rotate-at", "replaced") {
                await_pod(&mut guarded).await;
            } else {
                await_recovery(&mut guarded, &damaged, &format!("{key} {kind}")).await;
            }
            cases += 1;
        }
    }
    assert_eq!(writes_since(&guarded.cluster, &first).await, 2 * cases - 1);
    assert!(
        guarded
            .replicas
            .iter()
            .any(|replica| replica.log().contains("renewed the Secret nsalloc-tls cause=\"tls.crt"))
    );
}

#[tokio::test]
async fn replicas_that_start_on_a_bad_secret_make_one_new_certificate() {
    let (mut guarded, good) = without_a_secret().await;
    let (now, text) = (SystemTime::now(), |key: &str, text: &str| (key.to_owned(), ByteString(text.into())));
    let with_own_ca = |mut pair: Contents| {
        pair.insert("tls-ca.crt".into(), pair["ca.crt"].clone());
        pair.get_mut("ca.crt").unwrap().0.extend(&good["ca.crt"].0);
        with(&good, pair)
    };
    create(&guarded.cluster, &good).await;
    for (case, damaged) in [
        ("a bundle that is cut short", with(&good, [text("ca.crt", "-----BEGIN CERTIFICATE-----\nMIIB")])),
        (
            "a pair from another CA",
            with(&good, issue(now + DAY * 400).into_iter().filter(|(key, _)| key != "ca.crt")),
        ),
        ("a pair that has ended", with_own_ca(issue(now - DAY))),
        ("a pair with five days left", with_own_ca(issue(now + DAY * 5))),
        ("a bad next key", with(&good, [text("next.key", "x"), text("rotate-at", "2020-01-01T00:00:00Z")])),
    ] {
        let version = store(&guarded.cluster, &damaged).await;
        if case.contains("another CA") || case.contains("ended") {
            says(&guarded.cluster, &["doctor"], 1, &["failed   certificate: "]).await;
        }
        start_both(&mut guarded).await;
        await_recovery(&mut guarded, &damaged, case).await;
        says(&guarded.cluster, &["doctor"], 1, &["passed   certificate: it is valid for 360 more days"])
            .await;
        assert_eq!(writes_since(&guarded.cluster, &version).await, 1, "{case}");
        guarded.stop_replicas().await;
    }
}

#[tokio::test]
async fn a_certificate_that_something_else_issues_is_awaited_served_and_reported_but_left_alone() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    let mut service = cluster.enable_webhooks(&[]).await;
    let replica = cluster
        .spawn(&[&format!("--webhook-addr={}", service.add_endpoint().await), "--external-certificate"]);
    replica.await_answer("/readyz", 503, &["nsalloc-tls"]).await;
    let [good, other] = [(); 2].map(|()| issue(SystemTime::now() + DAY * 90));
    create(&cluster, &good).await;
    cluster.await_webhooks().await;
    assert_eq!(stored(&cluster).await, good);

    let mut bad = other;
    bad.remove("ca.crt");
    store(&cluster, &bad).await;
    cluster.await_warning("BadCertificate", &["not from an authority in the CA bundle"]).await;
    service.cut_connections().await;
    cluster.await_webhooks().await;
    assert_eq!(stored(&cluster).await, bad);
}
