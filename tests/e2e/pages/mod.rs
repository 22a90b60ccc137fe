//! Pages whose commands re-own files, and so need root. Each has a control plane of its own, beside the node's.

mod backup;
mod conflict;

use std::{
    fs,
    os::unix::fs::{MetadataExt, chown},
    path::Path,
};

use serde_json::json;
use testbed::{Cluster, Values, eventually_eq};

fn first_id(values: &Values) -> u32 {
    values.range.replace("/10000", "").parse().unwrap()
}

/// A folder with a file, as a tenant with these values would have made them.
fn write_files(folder: &Path, values: &Values) {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("orders"), "orders").unwrap();
    for path in [folder, &folder.join("orders")] {
        chown(path, Some(first_id(values)), Some(first_id(values))).unwrap();
    }
}

#[track_caller]
fn assert_owns(folder: &Path, values: &Values) {
    for path in [folder, &folder.join("orders")] {
        let metadata = fs::metadata(path).unwrap();
        assert_eq!([metadata.uid(), metadata.gid()], [first_id(values); 2], "{}", path.display());
    }
}

/// Named `NAMESPACE-data`. No controller runs here, so the test sets its phase.
async fn bind_volume(cluster: &Cluster, namespace: &str) {
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("{namespace}-data")},
        "spec": {
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": format!("/{namespace}")},
            "claimRef": {"namespace": namespace, "name": "data", "uid": "1"},
        },
    });
    cluster.kubectl("create -f -", &volume.to_string()).await;
    let bound = json!({"status": {"phase": "Bound"}});
    cluster
        .kubectl(&format!("patch pv {namespace}-data --subresource=status --type=merge -p {bound}"), "")
        .await;
    await_mark(cluster, namespace, &cluster.served(namespace).await.range).await;
}

async fn await_mark(cluster: &Cluster, namespace: &str, ranges: &str) {
    let get =
        format!("get pv {namespace}-data -o jsonpath={{.metadata.annotations.nsalloc\\.dev/uid-range}}");
    eventually_eq("the volume's mark", ranges.to_owned(), async || cluster.kubectl(&get, "").await).await;
}
