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
}

impl PodMode {
    pub const ALL: [Self; 4] = [Self::Off, Self::Warn, Self::Fill, Self::Enforce];

    /// An unknown value counts as the strictest, so that a typo never opens a gap. The chart's selectors agree.
    pub fn from_label(value: &str) -> Self {
        Self::ALL.into_iter().find(|mode| mode.name() == value).unwrap_or(Self::Enforce)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Warn => "warn",
            Self::Fill => "fill",
            Self::Enforce => "enforce",
        }
    }
}

impl fmt::Display for PodMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
