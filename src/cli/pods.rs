//! What the pod rules would do to pods, for `audit --pods` and `check`.

use std::{
    collections::HashMap,
    io::{self, Write},
};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;

use super::{
    Result,
    output::{BAD, GOOD, ODD, Progress},
    view::View,
};
use crate::{
    k8s::pods::{RunningPod, for_each_running},
    model::{
        config::Config,
        namespace::Namespace,
        pod_mode::PodMode,
        pods::{Change, PodSpec, Rules},
        text::{escaped, joined},
    },
};

/// The modes that refuse pods.
pub fn mode_parser() -> impl TypedValueParser<Value = PodMode> {
    PossibleValuesParser::new([PodMode::Enforce, PodMode::Isolate].map(PodMode::name))
        .map(|name| PodMode::from_label(&name))
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodFinding {
    kind: String,
    pub namespace: Option<String>,
    name: String,
    /// The unset fields that the mode would set.
    fills: Vec<String>,
    /// What it would refuse, after that.
    pub faults: Vec<String>,
    /// Only under `isolate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    replaced: Option<Vec<String>>,
    /// Only for a running pod, under `isolate`.
    #[serde(flatten)]
    running: Option<Running>,
    /// Only for a manifest.
    #[serde(flatten)]
    pub place: Option<Place>,
}

#[derive(Serialize)]
pub struct Place {
    pub file: String,
    pub path: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Running {
    /// Its UID would change, and it has a persistent volume.
    needs_new_owner: bool,
    /// Of the IDs that its node reports, those that are not the tenant's.
    foreign_ids: Vec<String>,
}

fn texts(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

impl PodFinding {
    pub fn new(
        kind: &str,
        name: &str,
        pod: &PodSpec,
        namespace: &Namespace,
        config: &Config,
        mode: PodMode,
    ) -> Self {
        let mut finding = Self {
            kind: kind.into(),
            name: name.into(),
            replaced: if mode == PodMode::Isolate { Some(Vec::new()) } else { None },
            ..Self::default()
        };
        match Rules::new(namespace, config) {
            Ok(rules) if mode == PodMode::Isolate => {
                let isolation = rules.isolate(&mut pod.clone(), None);
                finding.fills = isolation.filled().map(Change::path).collect();
                finding.replaced = Some(texts(isolation.replaced()));
                finding.faults = texts(&isolation.faults);
            }
            Ok(rules) => {
                let additions =
                    rules.fill(&mut pod.clone(), None).into_iter().filter(|new| !new.value.is_object());
                finding.fills = additions.map(|new| new.pointer[1..].replace('/', ".")).collect();
                finding.faults = texts(rules.preview(pod, None));
            }
            Err(no_values) => finding.faults.push(format!("namespace: {no_values}")),
        }
        finding
    }

    /// It counts as refused, since it may be.
    pub fn unreadable(kind: &str, name: &str, cause: &str) -> Self {
        let faults = vec![format!("it cannot be judged: {}", escaped(cause))];
        Self { kind: kind.into(), name: name.into(), faults, ..Self::default() }
    }

    fn of_running(pod: &RunningPod<'_>, namespace: &Namespace, config: &Config, mode: PodMode) -> Self {
        let mut finding = Self::new("Pod", pod.name, pod.spec, namespace, config, mode);
        finding.namespace = Some(pod.namespace.into());
        if mode == PodMode::Isolate
            && let Ok(rules) = Rules::new(namespace, config)
        {
            finding.running = Some(Running {
                needs_new_owner: pod.spec.has_lasting_volume() && rules.changes_uid(pod.spec, &pod.real_ids),
                foreign_ids: texts(rules.foreign_ids(pod.spec, &pod.real_ids)),
            });
        }
        finding
    }

    fn replaced(&self) -> &[String] {
        self.replaced.as_deref().unwrap_or_default()
    }

    fn foreign_ids(&self) -> &[String] {
        self.running.as_ref().map_or(&[], |running| &running.foreign_ids)
    }

    pub fn summary(&self) -> String {
        let fills = self.fills.iter().map(|field| format!("{field} is filled"));
        let lines = self.faults.iter().chain(self.replaced()).chain(self.foreign_ids()).cloned().chain(fills);
        format!("{}: {}", self.name, joined(lines, ". "))
    }

    fn is_untouched(&self) -> bool {
        [&self.fills, &self.faults, self.replaced(), self.foreign_ids()].iter().all(|list| list.is_empty())
    }

    fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { kind, namespace, name, fills, faults, .. } = self;
        let subject = escaped(&match namespace {
            Some(namespace) => format!("{kind} {namespace}/{name}"),
            None => format!("{kind} {name}"),
        });
        if !faults.is_empty() {
            writeln!(out, "{BAD}refused{BAD:#} {subject}")?;
        } else if !self.replaced().is_empty() {
            writeln!(out, "{ODD}replaced{ODD:#} {subject}")?;
        } else if fills.is_empty() {
            writeln!(out, "{GOOD}passes{GOOD:#}  {subject}")?;
        } else if self.replaced.is_some() {
            // Under isolate they are a dozen, and much the same for every pod.
            writeln!(out, "{ODD}filled{ODD:#}  {subject}")?;
        } else {
            let fields: Vec<&str> =
                fills.iter().map(|field| field.trim_start_matches("securityContext.")).collect();
            writeln!(out, "{ODD}filled{ODD:#}  {subject}: {}", fields.join(", "))?;
        }
        if let Some(Place { file, path }) = &self.place {
            writeln!(out, "  in {file}, at {}", escaped(path))?;
        }
        for line in faults.iter().chain(self.replaced()).chain(self.foreign_ids()) {
            writeln!(out, "  {line}")?;
        }
        if self.running.as_ref().is_some_and(|running| running.needs_new_owner) {
            writeln!(
                out,
                "  {BAD}its UID would change, and it has a persistent volume{BAD:#}: move it with `nsalloc adopt`"
            )?;
        }
        Ok(())
    }
}

pub fn write_all(findings: &[PodFinding], out: &mut impl Write) -> io::Result<()> {
    findings.iter().try_for_each(|finding| finding.write_text(out))
}

/// The running pods that would not pass as they are.
pub async fn audit(view: &View, mode: PodMode) -> Result<Vec<PodFinding>> {
    let namespaces: HashMap<&str, &Namespace> =
        view.namespaces.iter().map(|each| (&*each.name, each)).collect();
    let (mut findings, mut progress) = (Vec::new(), Progress::new("pods"));
    for_each_running(&view.client, None, |pod| {
        progress.tick();
        let finding = namespaces
            .get(pod.namespace)
            .map(|namespace| PodFinding::of_running(pod, namespace, &view.config, mode));
        findings.extend(finding.filter(|finding| !finding.is_untouched()));
    })
    .await?;
    Ok(findings)
}
