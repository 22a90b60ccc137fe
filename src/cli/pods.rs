//! What the pod rules would do to pods, for `audit --pods` and `check`.

use std::{
    collections::HashMap,
    io::{self, Write},
};

use serde::Serialize;

use super::{
    Result,
    output::{BAD, GOOD, ODD, Progress},
    view::View,
};
use crate::{
    k8s::pods::for_each_running,
    model::{
        config::Config,
        namespace::Namespace,
        pods::{PodSpec, Rules},
        text::escaped,
    },
};

#[derive(Serialize)]
pub struct PodFinding {
    kind: String,
    namespace: Option<String>,
    name: String,
    /// The fields that `fill` would set.
    fills: Vec<String>,
    /// What `enforce` would refuse, after that.
    pub faults: Vec<String>,
}

impl PodFinding {
    pub fn new(kind: &str, name: &str, pod: &PodSpec, namespace: &Namespace, config: &Config) -> Self {
        let (fills, faults) = match Rules::new(namespace, config) {
            Ok(rules) => {
                let additions =
                    rules.fill(&mut pod.clone(), None).into_iter().filter(|new| !new.value.is_object());
                let faults = rules.preview(pod, None).iter().map(ToString::to_string).collect();
                (additions.map(|new| new.pointer[1..].replace('/', ".")).collect(), faults)
            }
            Err(no_values) => (Vec::new(), vec![format!("namespace: {no_values}")]),
        };
        let namespace = Some(namespace.name.to_string()).filter(|name| !name.is_empty());
        Self { kind: kind.into(), namespace, name: name.into(), fills, faults }
    }
}

pub fn write_all(findings: &[PodFinding], out: &mut impl Write) -> io::Result<()> {
    for PodFinding { kind, namespace, name, fills, faults } in findings {
        let subject = escaped(
            &namespace
                .as_ref()
                .map_or_else(|| format!("{kind} {name}"), |home| format!("{kind} {home}/{name}")),
        );
        if !faults.is_empty() {
            writeln!(out, "{BAD}refused{BAD:#} {subject}")?;
            faults.iter().try_for_each(|fault| writeln!(out, "  {fault}"))?;
        } else if fills.is_empty() {
            writeln!(out, "{GOOD}passes{GOOD:#}  {subject}")?;
        } else {
            let fields: Vec<&str> =
                fills.iter().map(|field| field.trim_start_matches("securityContext.")).collect();
            writeln!(out, "{ODD}filled{ODD:#}  {subject}: {}", fields.join(", "))?;
        }
    }
    Ok(())
}

/// The running pods that would not pass as they are.
pub async fn audit(view: &View) -> Result<Vec<PodFinding>> {
    let namespaces: HashMap<&str, &Namespace> =
        view.namespaces.iter().map(|each| (&*each.name, each)).collect();
    let (mut findings, mut progress) = (Vec::new(), Progress::new("pods"));
    for_each_running(&view.client, None, |home, name, pod| {
        progress.tick();
        let finding =
            namespaces.get(home).map(|namespace| PodFinding::new("Pod", name, pod, namespace, &view.config));
        findings.extend(finding.filter(|finding| !finding.fills.is_empty() || !finding.faults.is_empty()));
    })
    .await?;
    Ok(findings)
}
