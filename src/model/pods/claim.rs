//! A claim for a volume, or the template of one, and whether it is of a private class.
//!
//! Under `contain` a pod may be any user, so only a volume that no other namespace mounts keeps its files apart.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde::Deserialize;
use serde_json::Value;

use super::{Rule, Violation};
use crate::model::{
    config::PodSettings,
    text::quoted,
    values::tree::Part,
    volumes::{CLASS_ANNOTATION, Classes, Volume},
};

const WAY_OUT: &str =
    "use a listed class, have this one listed if it gives each claim a disk, or use the mode isolate";

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NotPrivate {
    #[error("has no storage class, and needs one from pods.privateStorageClasses; {WAY_OUT}")]
    NoClass,
    #[error("is of the storage class {}, which is not in pods.privateStorageClasses; {WAY_OUT}", quoted(.0))]
    Class(String),
    #[error(
        "binds the volume {}, whose storage class {} is not in pods.privateStorageClasses; {WAY_OUT}",
        quoted(volume),
        quoted(class)
    )]
    Volume { volume: String, class: String },
    #[error("names the volume {}, which does not exist; create the volume first", quoted(.0))]
    NoVolume(String),
    #[error(
        "is of the storage class {}, whose parameter {parameter} can give two tenants the same folder; \
         have the volume's name put into that path, or use another class",
        quoted(class)
    )]
    SharedPath { class: String, parameter: &'static str },
    #[error(
        "binds the volume {}, whose files another namespace can mount; \
         have an administrator give it storage of its own, or use the mode isolate",
        quoted(.0)
    )]
    SameFiles(String),
    #[error("is a clone of claim {}, which {cause}", quoted(original))]
    Clone { original: String, cause: Box<Self> },
}

impl NotPrivate {
    /// As a violation of a pod that names the claim.
    pub fn of_claim(&self, name: &str) -> Violation {
        Violation::new(Rule::PrivateClaims, format!("claim {} {self}", quoted(name)))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Claim {
    metadata: Option<Metadata>,
    spec: Spec,
    /// Only of one that was read from the API server. In a request, it is what the requester wants.
    #[serde(skip)]
    is_bound: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
struct Metadata {
    name: Option<String>,
    annotations: Option<BTreeMap<String, Value>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    storage_class_name: Option<String>,
    volume_name: Option<String>,
    access_modes: Option<Vec<String>>,
    /// The API server copies `dataSource` here.
    data_source_ref: Option<DataSource>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DataSource {
    api_group: Option<String>,
    kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

impl From<&PersistentVolumeClaim> for Claim {
    fn from(claim: &PersistentVolumeClaim) -> Self {
        let class = claim.metadata.annotations.as_ref().and_then(|all| all.get(CLASS_ANNOTATION));
        let spec = claim.spec.clone().unwrap_or_default();
        Self {
            metadata: Some(Metadata { name: claim.metadata.name.clone(), annotations: None }),
            spec: Spec {
                storage_class_name: class.cloned().or(spec.storage_class_name),
                volume_name: spec.volume_name,
                access_modes: spec.access_modes,
                // A clone is judged when it is made. Later, its original may be gone or another.
                data_source_ref: None,
            },
            is_bound: claim.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Bound")),
        }
    }
}

impl Claim {
    /// The `volumeClaimTemplates` of a workload's spec. None if they cannot be read, which the API server would refuse.
    pub fn templates_in(spec: &Part) -> Vec<Self> {
        spec["volumeClaimTemplates"].read("").unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.metadata.as_ref().and_then(|metadata| metadata.name.as_deref()).unwrap_or_default()
    }

    pub fn volume_name(&self) -> Option<&str> {
        self.spec.volume_name.as_deref().filter(|name| !name.is_empty())
    }

    pub fn is_bound(&self) -> bool {
        self.is_bound
    }

    /// The claim that it is to be a clone of.
    pub fn original(&self) -> Option<&DataSource> {
        let is_claim = |source: &&DataSource| {
            source.kind == "PersistentVolumeClaim"
                && source.api_group.as_deref().unwrap_or_default().is_empty()
        };
        self.spec.data_source_ref.as_ref().filter(is_claim)
    }

    fn class(&self) -> Option<&str> {
        let annotated = || self.metadata.as_ref()?.annotations.as_ref()?.get(CLASS_ANNOTATION)?.as_str();
        annotated().or(self.spec.storage_class_name.as_deref())
    }

    /// For one that the API server has yet to see. It fills in the default class, if none is named.
    pub fn check_draft(&self, settings: &PodSettings) -> Result<(), NotPrivate> {
        match self.class() {
            Some("") => Err(NotPrivate::NoClass),
            Some(class) if !settings.is_private(class) => Err(NotPrivate::Class(class.into())),
            _ => Ok(()),
        }
    }

    /// `volume` is the one that it names, if that exists. A claim can bind one of another class.
    ///
    /// `has_rival` is from `Sharing::yields_to`.
    pub fn check(
        &self,
        volume: Option<&Volume>,
        has_rival: bool,
        classes: &Classes,
        settings: &PodSettings,
    ) -> Result<(), NotPrivate> {
        let check_path = |class: &str| match classes.get(class).and_then(|class| class.shared_path) {
            Some(parameter) => Err(NotPrivate::SharedPath { class: class.into(), parameter }),
            None => Ok(()),
        };
        self.check_draft(settings)?;
        check_path(self.class().ok_or(NotPrivate::NoClass)?)?;
        let Some(name) = self.volume_name() else { return Ok(()) };
        let Volume { class, .. } = volume.ok_or_else(|| NotPrivate::NoVolume(name.into()))?;
        if !settings.is_private(class) {
            return Err(NotPrivate::Volume { volume: name.into(), class: class.to_string() });
        }
        check_path(class)?;
        if has_rival { Err(NotPrivate::SameFiles(name.into())) } else { Ok(()) }
    }

    pub fn is_for_many_nodes(&self) -> bool {
        self.spec.access_modes.iter().flatten().any(|mode| mode == "ReadWriteMany")
    }

    /// One class can serve disks and NFS alike.
    pub fn warning(&self) -> Option<&'static str> {
        self.is_for_many_nodes().then_some(
            "is ReadWriteMany, which is often NFS underneath, and a pod under contain cannot mount that; \
             use ReadWriteOnce, or the mode isolate",
        )
    }
}
