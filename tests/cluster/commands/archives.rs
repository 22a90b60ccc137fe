//! `-f` on folders and archives, such as must-gathers and backups, as they are handed over.

use std::{fs, io::Write, os::unix::fs::symlink, path::Path, process::Command};

use serde_json::json;
use testbed::{Finished, Values};

use super::{assert_error, assert_prints, offline};
use crate::admission::manifest;

const IMAGE: &str = "must-gather.local.1/registry-example-gather-sha256-0a1b";

fn write(top: &Path, path: &str, bytes: impl AsRef<[u8]>) {
    let path = top.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

async fn audit(path: &Path) -> Finished {
    offline(&format!("audit -f {}", path.display()), "").await
}

async fn audit_in_every_form(folder: &Path) -> Vec<Finished> {
    in_every_form("audit", folder).await
}

/// As a folder, and as each kind of archive.
async fn in_every_form(command: &str, folder: &Path) -> Vec<Finished> {
    let run = async |path: &Path| offline(&format!("{command} -f {}", path.display()), "").await;
    let (packed, mut results) = (tempfile::tempdir().unwrap(), vec![run(folder).await]);
    let plain = packed.path().join("dump.tar");
    for name in ["dump.tar", "dump.tar.gz", "dump.tgz"] {
        assert!(
            Command::new("tar")
                .arg("-caf")
                .arg(packed.path().join(name))
                .arg("-C")
                .args([folder, Path::new(".")])
                .status()
                .unwrap()
                .success()
        );
        results.push(run(&packed.path().join(name)).await);
    }
    write(packed.path(), "dump.tar.xz", liblzma::encode_all(&fs::read(plain).unwrap()[..], 1).unwrap());
    results.push(run(&packed.path().join("dump.tar.xz")).await);
    results
}

#[tokio::test]
async fn a_must_gather_gives_each_namespace_once_packed_or_not() {
    let top = tempfile::tempdir().unwrap();
    for index in 0..56 {
        let text = serde_saphyr::to_string(&manifest(&format!("n-{index}"), &Values::block(index))).unwrap();
        let saved: Vec<u8> = match index % 4 {
            0 => text.into(),
            1 => text.replace('\n', "\r\n").into(),
            2 => format!("\u{feff}---\n---\n{text}---\n").into(),
            _ => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        };
        write(top.path(), &format!("{IMAGE}/namespaces/n-{index}/n-{index}.yaml"), saved);
    }
    let settings = "apiVersion: config.openshift.io/v1\nkind: ProjectList\nitems:\n\
                    - {apiVersion: config.openshift.io/v1, kind: Project, metadata: {name: cluster}}\n- metadata: {name: other}";
    write(
        top.path(),
        &format!("{IMAGE}/cluster-scoped-resources/config.openshift.io/projects.yaml"),
        settings,
    );
    for broken in ["namespaces/n-1/core/events.yaml", "etcd_info/health.json"] {
        write(top.path(), &format!("{IMAGE}/{broken}"), "{\"cut\": [");
    }
    for finished in audit_in_every_form(top.path()).await {
        assert_prints(&finished, 0, &["56 namespaces: 0 faults, 0 notes"]);
        assert!(finished.stderr.contains("skipped 2 broken files"), "{finished:?}");
    }

    write(top.path(), &format!("{IMAGE}/namespaces/n-2/n-2.yaml"), "{\"cut\": [");
    for finished in audit_in_every_form(top.path()).await {
        assert_error(&finished, &["namespaces/n-2/n-2.yaml: "]);
    }
}

#[tokio::test]
async fn a_velero_backup_has_each_namespace_twice_and_each_counts_once() {
    let top = tempfile::tempdir().unwrap();
    for (name, folder) in ["shop", "blog"]
        .into_iter()
        .flat_map(|name| [(name, "cluster"), (name, "v1-preferredversion/cluster")])
    {
        write(
            top.path(),
            &format!("resources/namespaces/{folder}/{name}.json"),
            manifest(name, &Values::block(3)).to_string(),
        );
    }
    write(top.path(), "resources/pods/namespaces/shop/web.json", "{\"cut\": [");
    write(top.path(), "metadata/version", "1.1.0");
    for finished in audit_in_every_form(top.path()).await {
        assert_prints(&finished, 1, &["overlap blog, shop: ", "2 namespaces: 1 fault"]);
    }
}

#[tokio::test]
async fn what_is_past_a_limit_or_misspelt_is_named() {
    let good = manifest("shop", &Values::block(1)).to_string();
    let misspelt = format!("{good}\n{}", json!({"kind": "namespace", "metadata": {"name": "blog"}}));
    assert_error(&offline("audit -f -", misspelt).await, &["\"blog\" has the kind \"namespace\""]);
    let crowded =
        format!(r#"{{"kind": "Namespace", "metadata": {{"finalizers": [{}0]}}}}"#, "0,".repeat(500_000));
    assert_error(&offline("audit -f -", crowded).await, &["limit of 400000 values"]);

    let top = tempfile::tempdir().unwrap();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(good.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    write(top.path(), "one.json.gz", &packed);
    assert_prints(&audit(&top.path().join("one.json.gz")).await, 0, &["1 namespace:"]);
    write(top.path(), "cut.json.gz", &packed[..packed.len() - 4]);
    assert_error(&audit(&top.path().join("cut.json.gz")).await, &["cut.json.gz: "]);
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all("a: b\n---\n".repeat(20_000).as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    write(top.path(), "cut.yaml.gz", &packed[..packed.len() - 4]);
    assert_error(&audit(&top.path().join("cut.yaml.gz")).await, &["unexpected end of file"]);

    for (name, size, limit) in [("large.json", 1 << 30, "256 MiB"), ("large.log", 1 << 40, "16 GiB")] {
        let mut header = tar::Header::new_gnu();
        header.set_path(name).unwrap();
        header.set_size(size);
        header.set_cksum();
        write(top.path(), "large.tar", header.as_bytes());
        assert_error(&audit(&top.path().join("large.tar")).await, &[limit]);
    }
    let mut archive = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(0);
    archive.append_data(&mut header, "a".repeat(2 << 20), std::io::empty()).unwrap();
    write(top.path(), "long-name.tar", archive.into_inner().unwrap());
    assert_error(&audit(&top.path().join("long-name.tar")).await, &["header is larger than the limit"]);
}

#[tokio::test]
async fn a_cell_that_begins_like_a_formula_stays_text() {
    let dump = manifest("=1+1", &Values::new("a,\"b\"", "", "")).to_string();
    let sheet = offline("audit -f - -o csv", dump).await.stdout;
    let rows: Vec<csv::StringRecord> =
        csv::Reader::from_reader(sheet.as_bytes()).records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), &rows[0][0], &rows[0][2]), (1, "malformed", "'=1+1"));
}

const PLAIN_POD: &str = "{kind: Pod, metadata: {name: plain}, spec: {containers: [{name: a}]}}";
const ROOT_POD: &str =
    "{kind: Pod, metadata: {name: root}, spec: {containers: [{name: a, securityContext: {runAsUser: 0}}]}}";

#[tokio::test]
async fn a_root_pod_never_passes_however_it_is_linked_or_packed() {
    let tar = "echo $POD >p.yaml; tar -cf in.tar p.yaml; rm p.yaml";
    for (layout, status) in [
        ("mkdir -p .git/a; echo $POD >.git/a/.p.YML", 1),
        ("echo $POD >._p.yaml", 1),
        ("echo $POD | gzip >p.yaml.gz", 1),
        ("echo $POD | xz >p.json.xz", 1),
        ("echo $POD >z; ln -s z a.yaml", 1),
        ("echo $POD >a; ln -s a z.yaml; ln -s z.yaml again.yaml", 1),
        ("echo $POD >a; ln a z.yaml", 1),
        ("echo $POD | gzip >a; ln -s a p.yaml.gz", 1),
        ("mkdir ..1; echo $POD >..1/p; ln -s ..1 ..data; ln -s ..data/p p.yaml", 1),
        ("mkdir a; echo $POD >a/p.yaml; ln -s .. a/up; ln -s . self; ln -s loop loop", 1),
        (tar, 1),
        (&format!("{tar}; tar -czf out.tgz in.tar; rm in.tar"), 1),
        (&format!("{tar}; tar -cf both.tar plain.yaml; cat in.tar >>both.tar; rm in.tar"), 1),
        ("echo \"{kind: List, items: [{kind: List, items: [$POD]}]}\" >p.yaml", 1),
        ("echo \"{kind: Thing, items: [], spec: {pod: $POD}}\" >p.yaml", 1),
        ("echo \"{kind: ThingList, items: [], spec: {pod: $POD}}\" >p.yaml", 1),
        ("echo \"{kind: Thing, items: [{pod: $POD}]}\" >p.yaml", 1),
        ("echo $POD >p.zip", 2),
        ("echo $POD >p.yaml.zst", 2),
        ("ln -s gone p.yaml", 2),
        ("ln -s p.yaml p.yaml", 2),
        (&format!("{tar}; for n in 1 2 3 4; do tar -cf $n.tar in.tar; mv $n.tar in.tar; done"), 2),
    ] {
        let top = tempfile::tempdir().unwrap();
        write(top.path(), "plain.yaml", PLAIN_POD);
        let mut shell = Command::new("sh");
        shell.args(["-efc", layout]).env("POD", ROOT_POD).current_dir(top.path());
        assert!(shell.status().unwrap().success(), "{layout}");
        for finished in in_every_form("check", top.path()).await {
            assert_eq!(finished.code, Some(status), "{layout}: {finished:?}");
            assert!(status == 2 || finished.stdout.contains(", 1 refused"), "{layout}: {finished:?}");
        }
    }

    let [top, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    write(top.path(), "plain.yaml", PLAIN_POD);
    write(elsewhere.path(), "root.yaml", ROOT_POD);
    symlink(elsewhere.path(), top.path().join("linked")).unwrap();
    let finished = offline(&format!("check -f {}", top.path().display()), "").await;
    assert_prints(&finished, 1, &["linked/root.yaml, line 1"]);
}

#[tokio::test]
async fn what_is_skipped_is_counted_and_can_be_listed() {
    let top = tempfile::tempdir().unwrap();
    write(
        top.path(),
        "app.yaml",
        format!("{PLAIN_POD}\n---\n{{kind: Service, metadata: {{name: web}}}}\n---\nreplicas: 3"),
    );
    write(top.path(), "empty.yaml", "# nothing");
    write(top.path(), "notes.txt", ROOT_POD);
    write(top.path(), "._app.yaml", "\0\x05\x16\x07");
    let counts = "input: 1 file read, 3 skipped; 1 object used, 2 skipped";
    for finished in in_every_form("check", top.path()).await {
        assert_prints(&finished, 0, &[&format!("{counts} (--list-skipped names them)\n")]);
    }
    let listed = [
        "skipped Service web in ",
        "app.yaml, line 3: nothing in it has the shape of a pod",
        "app.yaml, line 5: it has no kind",
        "empty.yaml: it has no object",
        "notes.txt: its name does not end in .json, .yaml or .yml",
        "._app.yaml: ",
    ];
    for finished in in_every_form("check --list-skipped", top.path()).await {
        assert_prints(&finished, 0, &listed);
    }
}
