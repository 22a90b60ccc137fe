//! Who is protected now. The answer comes from pods, nodes and volumes, and never from a label alone.
//!
//! `Storage` takes in the volumes, and `Census` then the claims, pods and templates, one at a time. It keeps only what
//! it has to say of them.

mod census;
mod dossier;
mod shared_ids;
mod storage;

use std::fmt;

pub use census::Census;
use serde::Serialize;
pub use storage::Storage;

use crate::model::{
    text::{counted, first_few, joined},
    values::{namespace::Name, pod_mode::PodMode},
};

/// Whether a webhook checks a namespace's new pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    Covered,
    Exempt,
    NoWebhook,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Protected,
    /// Its mode should keep it apart, and does not hold for all of its pods.
    Unprotected,
    /// Another namespace can reach its files.
    Exposed,
    Unknown,
    /// Its mode keeps nobody apart.
    NotMoved,
    /// The webhooks leave it alone.
    Exempt,
}

impl Standing {
    pub fn is_bad(self) -> bool {
        matches!(self, Self::Unprotected | Self::Exposed | Self::Unknown)
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Breach {
    pub name: String,
    pub cause: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Misfit {
    pub mode: PodMode,
    /// Such as `Deployment/web`.
    pub object: String,
    pub cause: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TenantReport {
    pub name: Name,
    pub mode: &'static str,
    pub standing: Standing,
    /// Those that run, and do not meet its mode.
    pub pods: Vec<Breach>,
    pub exposed_to: Vec<Name>,
    /// Why it is exposed, unknown, or unprotected whatever its pods are.
    pub causes: Vec<String>,
    pub exceptions: Vec<String>,
    /// For one that is not moved: the modes that would refuse nothing of it, the better one first.
    pub fits: Vec<PodMode>,
    /// What those modes would refuse, or what its own mode will refuse once it starts.
    pub obstacles: Vec<Misfit>,
    pub command: Option<String>,
}

impl TenantReport {
    /// For its line in a table.
    pub fn summary(&self) -> String {
        let mut parts = Vec::new();
        if !self.exposed_to.is_empty() {
            parts.push(format!("exposed to {}", first_few(&self.exposed_to)));
        }
        if !self.pods.is_empty() {
            let names: Vec<&str> = self.pods.iter().map(|pod| pod.name.as_str()).collect();
            parts.push(format!("not met by {}", first_few(&names)));
        }
        if let Some(command) = &self.command {
            parts.push(format!("fits {}: {command}", joined(&self.fits, " and ")));
        } else if self.standing == Standing::NotMoved {
            parts.push("fits neither mode as it is".into());
        }
        if !self.exceptions.is_empty() {
            parts.push(counted(self.exceptions.len(), "exception"));
        }
        parts.join("; ")
    }
}
