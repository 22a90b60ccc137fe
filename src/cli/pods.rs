//! What the pod rules would do to pods, for `audit --pods` and `check`.

use std::{
    collections::{BTreeSet, HashMap},
    io::{self, Write},
};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;

use super::{
    Result,
    output::{BAD, GOOD, ODD, counter},
    view::View,
};
use crate::{
    k8s::{claims::Claims, pods::for_each_running, workloads::for_each_source_of_pods},
    model::{
        config::Config,
        pods::{Change, NotPrivate, Pod, RunningPod, Submission, Tenant},
        storage::adoption::WorkloadKind,
        text::{escaped, joined},
        values::{namespace::Namespace, pod_mode::PodMode},
    },
};

fn refusing_modes() -> impl Iterator<Item = PodMode> {
    PodMode::ALL.into_iter().filter(|mode| mode.refuses_pods())
}

pub fn mode_parser() -> impl TypedValueParser<Value = PodMode> {
    PossibleValuesParser::new(refusing_modes().map(PodMode::name)).try_map(|name| name.parse::<PodMode>())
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
    /// Only under `isolate` and `contain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    replaced: Option<Vec<String>>,
    /// Of its containers that have a claim.
    homes: Vec<String>,
    warnings: Vec<String>,
    /// For a pod that is refused, the other modes that would admit it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    advice: Vec<String>,
    /// Also if only a home would differ.
    #[serde(skip)]
    is_changed: bool,
    /// For `add_claim_faults`.
    #[serde(skip)]
    claims: BTreeSet<String>,
    /// Only for a running pod, under those two.
    #[serde(flatten)]
    running: Option<Running>,
    /// Only for a manifest.
    #[serde(flatten)]
    pub place: Option<Origin>,
}

#[derive(Serialize)]
pub struct Origin {
    pub file: String,
    pub line: u64,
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
        pod: &Pod,
        namespace: &Namespace,
        config: &Config,
        mode: PodMode,
    ) -> Self {
        if let Err(cause) = pod.spec.check_size() {
            return Self::unreadable(kind, name, &cause.to_string());
        }
        let mut finding = Self {
            kind: kind.into(),
            name: name.into(),
            replaced: mode.keeps_tenants_apart().then(Vec::new),
            ..Self::default()
        };
        match Tenant::new(namespace, config) {
            Ok(tenant) => {
                let judgement = tenant.judge(Submission::draft(pod.clone()), mode);
                finding.fills = judgement.filled().map(Change::path).collect();
                finding.replaced = finding.replaced.map(|_| texts(judgement.replaced()));
                finding.faults = texts(&judgement.faults);
                finding.is_changed = !judgement.patch().is_empty();

                finding.claims = judgement.claims_to_check(name);
                finding.homes = texts(&judgement.homes);
                finding.warnings = texts(&judgement.warnings);
                if !finding.faults.is_empty() || !finding.claims.is_empty() {
                    let others = refusing_modes().filter(|&other| other != mode);
                    finding.advice = others.filter_map(|other| tenant.advise(pod, other)).collect();
                }
            }
            Err(no_values) => finding.faults.push(format!("namespace: {no_values}")),
        }
        finding
    }

    /// `fault_of` judges a claim by its name.
    pub fn add_claim_faults<'a>(&mut self, fault_of: impl Fn(&str) -> Option<&'a NotPrivate>) {
        self.faults.extend(self.claims.iter().filter_map(|name| Some(fault_of(name)?.of_claim(name))));
        if self.faults.is_empty() {
            self.advice.clear();
        }
    }

    /// It counts as refused, since it may be.
    pub fn unreadable(kind: &str, name: &str, cause: &str) -> Self {
        let faults = vec![format!("it cannot be judged: {}", escaped(cause))];
        Self { kind: kind.into(), name: name.into(), faults, ..Self::default() }
    }

    fn of_running(pod: &RunningPod, namespace: &Namespace, config: &Config, mode: PodMode) -> Self {
        let mut finding = Self::new("Pod", &pod.name, &pod.pod, namespace, config, mode);
        finding.namespace = Some(pod.namespace.clone());
        finding.faults.extend(pod.fault.clone());
        let ids = Tenant::new(namespace, config)
            .ok()
            .and_then(|tenant| tenant.judge_running(&pod.pod.spec, &pod.real_ids, mode));
        finding.running =
            ids.map(|ids| Running { needs_new_owner: ids.needs_new_owner, foreign_ids: texts(ids.foreign) });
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
        let lines = self
            .faults
            .iter()
            .chain(self.replaced())
            .chain(self.foreign_ids())
            .chain(&self.homes)
            .cloned()
            .chain(fills);
        format!("{}: {}", self.name, joined(lines, ". "))
    }

    fn is_untouched(&self) -> bool {
        !self.is_changed
            && [&self.faults, &self.warnings, self.foreign_ids()].iter().all(|list| list.is_empty())
    }

    /// Before its claims are judged.
    fn may_matter(&self) -> bool {
        !self.is_untouched() || !self.claims.is_empty()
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
        } else if !self.is_changed {
            writeln!(out, "{GOOD}passes{GOOD:#}  {subject}")?;
        } else if self.replaced.is_some() {
            // Under these modes they are much the same for every pod.
            writeln!(out, "{ODD}filled{ODD:#}  {subject}")?;
        } else {
            let fields: Vec<&str> =
                fills.iter().map(|field| field.trim_start_matches("securityContext.")).collect();
            writeln!(out, "{ODD}filled{ODD:#}  {subject}: {}", fields.join(", "))?;
        }
        if let Some(Origin { file, line, path }) = &self.place {
            writeln!(out, "  in {file}, line {line}, at {}", escaped(path))?;
        }
        for line in faults.iter().chain(self.replaced()).chain(self.foreign_ids()).chain(&self.homes) {
            writeln!(out, "  {line}")?;
        }
        for advice in &self.advice {
            writeln!(out, "  {advice}")?;
        }
        for warning in &self.warnings {
            writeln!(out, "  {ODD}warning:{ODD:#} {warning}")?;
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

/// The running pods that would not pass as they are, and likewise the workloads that have no pod now.
pub async fn audit(view: &View, mode: PodMode) -> Result<Vec<PodFinding>> {
    let namespaces: HashMap<&str, &Namespace> =
        view.namespaces.iter().map(|each| (&*each.name, each)).collect();
    let (mut findings, progress) = (Vec::new(), counter("pods"));
    for_each_running(&view.client, None, |pod| {
        progress.inc(1);
        let finding = namespaces
            .get(pod.namespace.as_str())
            .map(|namespace| PodFinding::of_running(&pod, namespace, &view.config, mode));
        findings.extend(finding.filter(PodFinding::may_matter));
    })
    .await?;
    for_each_source_of_pods(&view.client, None, &WorkloadKind::ALL, |workload| {
        let Some(namespace) = namespaces.get(workload.namespace()).filter(|_| !workload.has_pods()) else {
            return;
        };
        let (kind, pod) = (workload.kind.name(), workload.next_pod(None));
        let mut finding = PodFinding::new(kind, workload.name(), &pod, namespace, &view.config, mode);
        finding.namespace = Some(workload.namespace().into());
        findings.extend(Some(finding).filter(PodFinding::may_matter));
    })
    .await?;
    if findings.iter().any(|finding| !finding.claims.is_empty()) {
        let faults = Claims::new(&view.client).all_faults(&view.config.pods).await?;
        for finding in &mut findings {
            let namespace = finding.namespace.clone().unwrap_or_default();
            finding.add_claim_faults(|name| faults.get(&(namespace.clone(), name.into())));
        }
        findings.retain(|finding| !finding.is_untouched());
    }
    Ok(findings)
}
