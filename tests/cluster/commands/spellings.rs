//! kubectl is the reference: `check` makes of a file what kubectl and the API server make of it.

use serde_json::{Value, json};
use testbed::Cluster;

use super::{assert_error, json_in, offline};

fn pod_with(spec: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: app}}\nspec:\n  containers: [{{name: app, image: app}}]\n  {spec}\n"
    )
}

fn run_as(uid: &str) -> String {
    pod_with(&format!("securityContext:\n    runAsUser: {uid}"))
}

fn spellings() -> Vec<String> {
    let as_json = |uid: u32| {
        let spec =
            json!({"containers": [{"name": "app", "image": "app"}], "securityContext": {"runAsUser": uid}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("app-{uid}")}, "spec": spec})
    };
    let (root, user) = (as_json(0).to_string(), format!("{:#}", as_json(7)));
    let uids = [
        "1001",
        "01001",
        "0o17",
        "0x3e9",
        "0b101",
        "+5",
        "1_001",
        "1.00005e+09",
        "1e3",
        "7.0",
        "7.",
        "08",
        "00",
        "0.0",
        "-0",
        "~",
        "null",
        "NULL",
        "",
        "!!int '5'",
        "!!float 5",
        "&id 5",
        "5 # five",
    ];
    let flags = ["yes", "Yes", "y", "on", "TRUE", "no", "N", "off", "False", "!!bool yes"];
    let contexts = [
        "{runAsUser: 1, runAsUser: 0}",
        "{runAsUser: 0}\n  securityContext: {runAsGroup: 5}",
        "{<<: {runAsUser: 0}, runAsUser: 1}",
        "{runAsUser: 1, <<: {runAsUser: 0}}",
        "{<<: [{runAsUser: 1}, {runAsUser: 0, fsGroup: 3}]}",
        "{<<: {<<: {runAsUser: 0}}, <<: {fsGroup: 3}}",
        "{\"runAsUser\": 0, supplementalGroups: [null, 010]}",
        "{? runAsUser : 0,}",
        "{runasuser: 0}",
    ];
    let labels = ["12e4567", "2026-01-01", "1.2.3", "0x", "!!str 5", "'5'"];
    let whole_files = [
        format!("{root}\n---\n"),
        format!("{user}\n---\n{}", run_as("0")),
        format!("{root}{user}"),
        format!("\u{feff}{}---\n\u{feff}{}", run_as("7"), run_as("0")),
        format!("# saved\n{user}"),
        format!("---\n{user}\n---\n---\n{root}"),
        format!("{} # saved", user.replace("\"kind\"", "kind")),
        user.replace("  ", "\t"),
        user.replace(": 7", ": 7.0e0"),
        user.replace(": 7", ": 7, \"runAsUser\": 0"),
        json!({"apiVersion": "v1", "kind": "List", "items": [as_json(0), as_json(7)]}).to_string(),
        format!("\u{feff}{}", run_as("0").replace('\n', "\r\n")),
        format!("{}{}...\n", "# a comment\n".repeat(100), run_as("0")),
        run_as("0").replace("name: app}\nspec", "generateName: app-}\nspec"),
        run_as("0").replace("containers: [", "volumes: [{name: a, emptyDir: null}]\n  containers: ["),
        pod_with(&format!(
            "securityContext: {{fsGroup: &g 5, supplementalGroups: [{}]}}",
            "*g, ".repeat(500)
        )),
        format!(
            "apiVersion: v1\nkind: List\nitems:\n- &pod {root}\n- {{<<: *pod, metadata: {{name: copy}}}}"
        ),
    ];
    let labelled =
        |label| run_as("0").replace("{name: app}\n", &format!("\n  name: app\n  labels:\n    a: {label}\n"));
    (uids.map(run_as).into_iter())
        .chain(flags.map(|flag| pod_with(&format!("hostPID: {flag}"))))
        .chain(contexts.map(|context| pod_with(&format!("securityContext: {context}"))))
        .chain(labels.map(labelled))
        .chain(whole_files)
        .collect()
}

/// What the rules say of each pod, which shows the values that they were given.
async fn judgements(manifests: &str) -> Vec<Value> {
    let finished = offline("check -o json -f -", manifests).await;
    assert!(matches!(finished.code, Some(0 | 1)), "{manifests}: {finished:?}");
    let judgement = |pod: &Value| json!([pod["faults"], pod["replaced"], pod["fills"]]);
    json_in(&finished)["objects"].as_array().unwrap().iter().map(judgement).collect()
}

/// `pods::dry_runs` runs it.
pub async fn each_spelling_means_to_check_what_it_means_to_the_api_server(cluster: &Cluster) {
    let create = ["create", "--dry-run=server", "--validate=false", "-o=json", "-f", "-"];
    let submit = async |text: &str| cluster.kubeconfig().kubectl(&create, text).await;
    for text in spellings() {
        let stored = submit(&text).await;
        assert_eq!(stored.code, Some(0), "{text}: {stored:?}");
        assert_eq!(judgements(&text).await, judgements(&stored.stdout).await, "{text}");
    }

    for (text, words) in [
        (run_as("'0'"), "line 7: runAsUser is \"0\"; expected a whole number"),
        (run_as("1.5"), "line 7: runAsUser is 1.5; expected a whole number"),
        (pod_with("hostPID: 'true'"), "line 6: hostPID is \"true\"; expected true or false"),
        (pod_with("volumes: {name: a}"), "line 6: volumes is a map; expected a list"),
        (pod_with("volumes: [a]"), "line 6: an entry of volumes is \"a\"; expected a map"),
        (
            pod_with("volumes:\n  - emptyDir: {}\n    name: no"),
            "line 8: name is false; expected text, so put it in quotes",
        ),
        (
            "{\"kind\": \"Pod\",\n\"spec\": {\n\"hostPID\": 1\n}\n}".into(),
            "line 3: hostPID is 1; expected true or false",
        ),
        (run_as("*id"), "line 7: a *name has no &name"),
    ] {
        assert_eq!(submit(&text).await.code, Some(1), "{text}");
        assert_error(&offline("check -f -", text).await, &["standard input: ", words]);
    }

    // The YAML library has no option that gives these kubectl's meaning.
    for (text, words) in [
        (run_as("1__0"), "line 7: runAsUser is \"1__0\"; expected a whole number in plain digits"),
        (pod_with("volumes: []#none"), "line 6: it is not valid YAML or JSON; check the spaces"),
        (
            pod_with("securityContext: {runAsUser: 0, '<<': {runAsUser: 1}}"),
            "line 6: the key << is in quotes",
        ),
        (pod_with("# a comment\u{2028}  hostPID: true"), "U+2028"),
        (pod_with("# a comment\u{85}  hostPID: true"), "U+0085"),
        (run_as("0X10"), "line 7: runAsUser is \"0X10\"; expected a whole number in plain digits"),
        (
            pod_with("volumes: [{name: 12e4567}]"),
            "line 6: name is read as a number; expected text, so put it in quotes",
        ),
    ] {
        submit(&text).await.success();
        assert_error(&offline("check -f -", text).await, &[words]);
    }
}
