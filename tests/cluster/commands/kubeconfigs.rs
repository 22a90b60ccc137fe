//! The kubeconfigs that kubectl accepts.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::{Value, json};
use testbed::{Cluster, DEFAULT_CONFIG, programs};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

/// Answers the handshake of an HTTP or a SOCKS proxy, and passes everything on to `server`.
async fn start_proxy(server: String, is_used: Arc<AtomicBool>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut request = [0; 1024];
            assert!(client.read(&mut request).await.unwrap() > 0);
            if request[0] == 5 {
                client.write_all(&[5, 0]).await.unwrap();
                assert!(client.read(&mut request).await.unwrap() > 0);
                client.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]).await.unwrap();
            } else {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            }
            is_used.store(true, Ordering::Relaxed);
            let mut server = TcpStream::connect(&server).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    address
}

#[tokio::test]
async fn several_files_plugins_and_proxies_all_work() {
    let cluster = Cluster::installed(DEFAULT_CONFIG).await;
    let whole: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig().path()).unwrap()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    // Each gets a missing file, one with the cluster, and one with the user.
    let list = async |mut kubeconfig: Value| {
        let users = json!({"users": kubeconfig.as_object_mut().unwrap().remove("users")});
        let paths = ["missing", "cluster", "user"].map(|name| folder.path().join(name));
        fs::write(&paths[1], kubeconfig.to_string()).unwrap();
        fs::write(&paths[2], users.to_string()).unwrap();
        let mut command = tokio::process::Command::from(cluster.kubeconfig().command(&programs::nsalloc()));
        let output = command
            .env("KUBECONFIG", std::env::join_paths(paths).unwrap())
            .args(["list", "-o=csv"])
            .output()
            .await
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let listed = list(whole.clone()).await;
    assert!(listed.starts_with("name,pool,range,groups,level,shared,terminating\ndefault,,"), "{listed}");

    let mut with_plugin = whole.clone();
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": whole["users"][0]["user"]["token"]}});
    with_plugin["users"][0]["user"] = json!({"exec": {"apiVersion": version, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"}});
    assert_eq!(list(with_plugin).await, listed);

    // This API server knows no issuer, so its rejection shows that the token was sent. It expires in 2100.
    let mut with_oidc = whole.clone();
    let token = "eyJhbGciOiJub25lIn0.eyJleHAiOjQxMDI0NDQ4MDB9.eA";
    with_oidc["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": {"id-token": token}}});
    let rejected = list(with_oidc).await;
    assert!(rejected.contains("rejects the credentials"), "{rejected}");

    let server = whole["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https://", "");
    for scheme in ["http", "socks5"] {
        let (mut proxied, is_used) = (whole.clone(), Arc::new(AtomicBool::new(false)));
        let address = start_proxy(server.clone(), is_used.clone()).await;
        proxied["clusters"][0]["cluster"]["proxy-url"] = format!("{scheme}://{address}").into();
        assert_eq!(
            (list(proxied).await, is_used.load(Ordering::Relaxed)),
            (listed.clone(), true),
            "{scheme}"
        );
    }
}
