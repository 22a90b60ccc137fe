//! `audit -f`, and the habits that all commands share.

use std::{fmt::Write, fs, process::Stdio};

use serde_json::{Value, json};
use testbed::Values;

use super::{assert_error, assert_prints, findings_in, json_in, offline};
use crate::admission::manifest;

const DUMP: &str = "\
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  annotations: {openshift.io/sa.scc.uid-range: 1000420000/10000, openshift.io/sa.scc.mcs: 's0:c21,c0', note: café}
---
apiVersion: v1
kind: Namespace
metadata:
  name: copy
  annotations: {openshift.io/sa.scc.uid-range: 1000425000/10000, replicas: 3}
";

#[tokio::test]
async fn a_dump_gives_the_same_audit_however_it_was_saved() {
    let clean = offline("audit -f -", DUMP).await;
    let words = [
        "overlap shop, copy: they overlap in UIDs 1000425000-1000429999",
        "nsalloc reassign",
        "2 namespaces: 1 fault",
    ];
    assert_prints(&clean, 1, &words);

    let objects: Vec<Value> = serde_saphyr::from_multiple(DUMP).unwrap();
    let unkinded: Vec<Value> = objects.iter().map(|object| json!({"metadata": object["metadata"]})).collect();
    let list = json!({"kind": "List", "items": objects}).to_string();
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let forms: [Vec<u8>; 13] = [
        format!("{}\n---\n{}\n---\n", objects[0], objects[1]).into(),
        DUMP.replace("replicas: 3", "replicas: 3, replicas: 12e4567").into(),
        format!("# saved\n{list}").into(),
        list.replacen(r#""items":"#, "items: ", 1).replacen(r#""kind":"#, "kind: ", 1).into(),
        DUMP.replace('\n', "\r\n").into(),
        format!("\u{feff}# saved\n---\n{DUMP}---\n\n---\nkind: Secret\n").into(),
        DUMP.chars().map(|character| u8::try_from(character).unwrap()).collect(),
        utf16(DUMP),
        utf16(&list),
        list.into(),
        json!({"kind": "NamespaceList", "items": unkinded}).to_string().into(),
        format!("{}\n{}", objects[0], objects[1]).into(),
        json!(objects).to_string().into(),
    ];
    for form in forms {
        assert_eq!(
            findings_in(&offline("audit -f -", &form).await),
            findings_in(&clean),
            "{}",
            String::from_utf8_lossy(&form)
        );
    }

    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("more")).unwrap();
    for (name, text) in [
        ("a.json", objects[0].to_string()),
        ("more/b.yml", objects[1].to_string()),
        ("notes.txt", "[".into()),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let from_folder = offline(&format!("audit -f {}", folder.path().display()), "").await;
    assert_eq!(findings_in(&from_folder), findings_in(&clean));
    assert_prints(&from_folder, 1, &["input: 2 files read, 1 skipped; 2 objects used, 0 skipped"]);

    let report = json_in(&offline("audit -f - -o json", DUMP).await);
    assert_eq!(report["findings"][0]["kind"], "overlap");
    assert_eq!(report["findings"][0]["namespaces"][1], json!({"name": "copy", "source": "standard input"}));
}

#[tokio::test]
async fn bad_input_is_an_error_that_names_the_file_and_the_cause() {
    let bomb = (1..30).fold("a0: &a0 [x, x]\n".to_owned(), |mut text, level| {
        writeln!(text, "a{level}: &a{level} [*a{0}, *a{0}]", level - 1).unwrap();
        text
    });
    for (input, cause) in [
        (String::new(), "no namespaces"),
        ("NAME STATUS AGE\ndefault Active 1d\n".into(), "no namespaces"),
        (r#"{"kind": "List", "items": []}"#.into(), "no namespaces"),
        (r#"{"kind": "List", "items": ["#.into(), "line 1"),
        ("kind: Namespace\nmetadata: {}".into(), "no metadata.name"),
        ("[".repeat(100_000), "limit of 128"),
        ("- ".repeat(100_000), "line 1: it nests deeper than the limit of 128"),
        (bomb, "aliases repeat more than the limit of 400000 values"),
        (
            "kind: Namespace\nmetadata:\n  name: 12e4567".into(),
            "line 3: metadata.name is read as a number; expected text, so put it in quotes",
        ),
        ("kind: Namespace\nmetadata:\n  name: {{ .Name }}".into(), "line 3: expected a key"),
        ("kind: Namespace\n metadata: {}".into(), "line 2: it is not valid YAML"),
    ] {
        assert_error(&offline("audit -f -", input).await, &["standard input: ", cause]);
    }
    assert_error(&offline("audit -f absent.yaml", "").await, &["absent.yaml: No such file"]);
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(1 << 30).unwrap();
    assert_error(&offline(&format!("audit -f {}", huge.path().display()), "").await, &["limit of 256 MiB"]);

    let hostile =
        offline("audit -f -", manifest("a\x1b[2J", &Values::new("\x1b]0;x\x07\n", "", "")).to_string()).await;
    assert_prints(&hostile, 1, &[r"malformed a\u{1b}[2J", r#""\u{1b}]0;x\u{7}\n" does not parse"#]);
    assert!(!hostile.stdout.contains(['\x1b', '\x07']));
}

#[tokio::test]
async fn a_dump_in_which_all_overlap_gives_one_short_finding() {
    let items: Vec<Value> =
        (0..5000).map(|index| manifest(&format!("n-{index}"), &Values::block(7))).collect();
    let audit = offline("audit -f -", json!(items).to_string()).await;
    assert_prints(&audit, 1, &["n-7, and 4992 more: they overlap in UIDs", "5000 namespaces: 1 fault"]);
    assert!(audit.stdout.len() < 500, "{audit:?}");
}

#[tokio::test]
async fn namesakes_of_two_clusters_with_the_same_values_are_told_from_a_backup() {
    let dump = |uids: [&str; 2]| {
        let with_uid = |uid: &str| {
            let mut namespace = manifest("shop", &Values::block(7));
            namespace["metadata"]["uid"] = uid.into();
            namespace
        };
        uids.map(|uid| with_uid(uid).to_string())
    };
    for (uids, words) in [(["1", "2"], "twins shop"), (["1", "1"], "0 faults, 0 notes")] {
        let (file, [east, west]) = (tempfile::NamedTempFile::new().unwrap(), dump(uids));
        fs::write(&file, east).unwrap();
        assert_prints(&offline(&format!("audit -f {} -f -", file.path().display()), west).await, 0, &[words]);
    }
}

#[tokio::test]
async fn it_has_kubectls_habits() {
    assert_prints(&offline("completions bash", "").await, 0, &["reassign", "--share-with"]);

    let folder = tempfile::tempdir().unwrap();
    let dump = folder.path().join("dump.yaml");
    fs::write(&dump, DUMP).unwrap();
    std::os::unix::fs::symlink(testbed::programs::nsalloc(), folder.path().join("kubectl-nsalloc")).unwrap();
    let kubectl = |args: &[&str]| {
        let mut command = std::process::Command::new(testbed::programs::kubernetes("kubectl"));
        command.env_clear().env("PATH", folder.path()).current_dir(folder.path()).arg("nsalloc").args(args);
        command
    };
    let printed =
        |command: &mut std::process::Command| String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(printed(&mut kubectl(&["--help"])).contains("Usage: kubectl nsalloc"));

    let audit = || kubectl(&["audit", "-f", "dump.yaml"]);
    assert!(printed(&mut audit()).starts_with("overlap shop"));
    assert!(printed(audit().env("CLICOLOR_FORCE", "1")).starts_with('\x1b'));
    assert!(printed(audit().env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1")).starts_with("overlap shop"));

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = audit().stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((closed.status.code(), &closed.stderr[..]), (Some(1), &b""[..]));
}
