//! How strictly a namespace's pods are held to its values.

use std::fmt;

pub const PODS_LABEL: &str = "nsalloc.dev/pods";

/// Weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum PodMode {
    Off,
    Warn,
    Fill,
    Enforce,
    Isolate,
}

impl PodMode {
    pub const ALL: [Self; 5] = [Self::Off, Self::Warn, Self::Fill, Self::Enforce, Self::Isolate];

    /// An unknown value counts as `enforce`, so that a typo never switches the checks off. The chart's selectors agree.
    pub fn from_label(value: &str) -> Self {
        Self::ALL.into_iter().find(|mode| mode.name() == value).unwrap_or(Self::Enforce)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Warn => "warn",
            Self::Fill => "fill",
            Self::Enforce => "enforce",
            Self::Isolate => "isolate",
        }
    }
}

impl fmt::Display for PodMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
