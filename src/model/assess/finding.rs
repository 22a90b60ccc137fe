//! Something that is wrong in a cluster, or worth knowing. One that stops a move is called an obstacle.

use std::fmt;

use serde::Serialize;

use crate::model::{
    cluster::{Read, Unread},
    pods::Violation,
    values::Name,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    /// Nothing is wrong for certain.
    Warning,
    Fault,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// Programs and tests go by it, so it never changes.
    pub id: &'static str,
    pub severity: Severity,
    /// Its subject: some namespaces, an object such as `Deployment/web`, or both. With neither, it is the installation.
    pub namespaces: Vec<Name>,
    pub object: Option<String>,
    /// It is printed after the subject.
    pub message: String,
    pub remedy: Option<String>,
    /// For `audit`, the cluster or the dump that each of the namespaces is in.
    #[serde(skip)]
    pub sources: Vec<Name>,
}

impl Finding {
    /// The ID of one that only says that a part of the cluster could not be read.
    pub const UNREAD: &str = "unread";

    pub fn new(severity: Severity, id: &'static str, message: impl fmt::Display) -> Self {
        let (namespaces, sources) = Default::default();
        Self { id, severity, namespaces, object: None, message: message.to_string(), remedy: None, sources }
    }

    pub fn fault(id: &'static str, message: impl fmt::Display) -> Self {
        Self::new(Severity::Fault, id, message)
    }

    pub fn warning(id: &'static str, message: impl fmt::Display) -> Self {
        Self::new(Severity::Warning, id, message)
    }

    pub fn note(id: &'static str, message: impl fmt::Display) -> Self {
        Self::new(Severity::Note, id, message)
    }

    /// `workload` has a pod with that violation, or would make one.
    pub fn refused(workload: impl fmt::Display, violation: &Violation) -> Self {
        Self::fault(violation.rule.id(), violation).on(workload)
    }

    /// Adds a namespace to its subject.
    pub fn of(mut self, namespace: &str) -> Self {
        self.namespaces.push(namespace.into());
        self
    }

    pub fn on(self, object: impl fmt::Display) -> Self {
        Self { object: Some(object.to_string()), ..self }
    }

    pub fn on_claim(self, name: &str) -> Self {
        self.on(format_args!("PersistentVolumeClaim/{name}"))
    }

    pub fn remedy(self, remedy: impl fmt::Display) -> Self {
        Self { remedy: Some(remedy.to_string()), ..self }
    }

    pub fn is_fault(&self) -> bool {
        self.severity == Severity::Fault
    }

    /// The message and the remedy, without the subject.
    pub fn text(&self) -> String {
        match &self.remedy {
            Some(remedy) => format!("{}; {remedy}", self.message),
            None => self.message.clone(),
        }
    }
}

/// For a reader who knows which namespace is meant.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            Some(object) => write!(f, "{object}: {}", self.text()),
            None => f.write_str(&self.text()),
        }
    }
}

impl std::error::Error for Finding {}

impl From<&Unread> for Finding {
    fn from(unread: &Unread) -> Self {
        Self::fault(Self::UNREAD, unread)
    }
}

impl From<Unread> for Finding {
    fn from(unread: Unread) -> Self {
        Self::from(&unread)
    }
}

/// What a check has found.
pub struct Outcome {
    pub findings: Vec<Finding>,
    /// What `doctor` says if there are none.
    pub passed: String,
}

impl Outcome {
    pub fn new(findings: impl IntoIterator<Item = Finding>, passed: impl Into<String>) -> Self {
        Self { findings: findings.into_iter().collect(), passed: passed.into() }
    }

    pub fn passed(text: impl Into<String>) -> Self {
        Self::new([], text)
    }
}

/// For a check that ends at one finding.
impl From<Finding> for Read<Outcome> {
    fn from(finding: Finding) -> Self {
        Ok(Outcome::new([finding], ""))
    }
}
