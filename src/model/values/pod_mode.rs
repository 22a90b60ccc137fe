//! The modes: how a namespace's pods are held to its values.
//!
//! The chart has the same list, in `manifests/chart/modes.json`. A test compares the two.

use std::str::FromStr;

use crate::model::text::{joined, quoted};

pub const PODS_LABEL: &str = "nsalloc.dev/pods";

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PodMode {
    Off,
    Warn,
    Fill,
    Enforce,
    Isolate,
    Contain,
}

impl PodMode {
    pub const ALL: [Self; 6] =
        [Self::Off, Self::Warn, Self::Fill, Self::Enforce, Self::Isolate, Self::Contain];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_on(self) -> bool {
        self != Self::Off
    }

    /// Whether a pod's violations are told, and it runs all the same.
    pub fn only_warns(self) -> bool {
        self == Self::Warn
    }

    pub fn changes_pods(self) -> bool {
        matches!(self, Self::Fill | Self::Enforce | Self::Isolate | Self::Contain)
    }

    pub fn refuses_pods(self) -> bool {
        matches!(self, Self::Enforce | Self::Isolate | Self::Contain)
    }

    /// Whether it keeps a tenant from other tenants' files, for which it also replaces what a pod asks for.
    pub fn keeps_tenants_apart(self) -> bool {
        matches!(self, Self::Isolate | Self::Contain)
    }

    /// Whether its pods get the namespace's UID, so that their files have it too.
    pub fn gives_own_uid(self) -> bool {
        matches!(self, Self::Fill | Self::Enforce | Self::Isolate)
    }

    /// Whether its pods are in a user namespace, where only volumes that nobody else mounts keep files private.
    pub fn needs_private_claims(self) -> bool {
        self == Self::Contain
    }

    /// Whether a namespace that goes from `other` to this mode loses something that `other` gave it.
    pub fn is_weaker_than(self, other: Self) -> bool {
        let keeps_it_all = match other {
            Self::Off => true,
            Self::Warn => self.is_on(),
            Self::Fill => self.changes_pods(),
            Self::Enforce => self.refuses_pods(),
            Self::Isolate | Self::Contain => self == other,
        };
        !keeps_it_all
    }
}

/// A label's value that is no mode. Its namespace gets no pods, since nobody knows what was meant.
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{PODS_LABEL} is {}, which is not a mode; set it to one of {}", quoted(.0), joined(PodMode::ALL, ", "))]
pub struct NoSuchMode(Box<str>);

pub type ModeLabel = Result<PodMode, NoSuchMode>;

/// In messages, and in the chart.
const NO_SUCH_MODE: &str = "unknown";

pub fn name_of(label: &ModeLabel) -> &'static str {
    label.as_ref().map_or(NO_SUCH_MODE, |mode| mode.name())
}

pub fn is_weakening(old: &ModeLabel, new: &ModeLabel) -> bool {
    match (old, new) {
        (Ok(old), Ok(new)) => new.is_weaker_than(*old),
        // It may be a misspelling of the strongest.
        (Err(_), Ok(new)) => !new.keeps_tenants_apart(),
        (Ok(old), Err(_)) => old.keeps_tenants_apart(),
        (Err(_), Err(_)) => false,
    }
}

impl FromStr for PodMode {
    type Err = NoSuchMode;

    fn from_str(value: &str) -> ModeLabel {
        Self::ALL.into_iter().find(|mode| mode.name() == value).ok_or_else(|| NoSuchMode(value.into()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_chart_has_the_same_modes() {
        let those = |has: &dyn Fn(PodMode) -> bool| -> Value {
            PodMode::ALL.into_iter().filter(|&mode| has(mode)).map(PodMode::name).collect()
        };
        let labels = || PodMode::ALL.map(Ok).into_iter().chain(["typo".parse()]);
        let weaker_than = |old: ModeLabel| {
            let weaker = labels().filter(|new| is_weakening(&old, new));
            (name_of(&old), weaker.map(|new| name_of(&new)).collect::<Value>())
        };
        let expected = json!({
            "all": those(&|_| true),
            "on": those(&PodMode::is_on),
            "warn": those(&PodMode::only_warns),
            "change": those(&PodMode::changes_pods),
            "refuse": those(&PodMode::refuses_pods),
            "apart": those(&PodMode::keeps_tenants_apart),
            "privateClaims": those(&PodMode::needs_private_claims),
            "weakerThan": labels().map(weaker_than).collect::<Value>(),
        });
        let read = |file: &str| {
            let text = testbed::repository::read(&format!("manifests/chart/{file}"));
            serde_json::from_str::<Value>(&text).unwrap()
        };
        assert_eq!(read("modes.json"), expected);
        let schema = read("values.schema.json");
        assert_eq!(schema["properties"]["pods"]["properties"]["defaultMode"]["enum"], expected["all"]);
    }
}
