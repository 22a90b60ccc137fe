//! The three annotations. Worked out here afresh, so that the tests do not share a mistake with nsalloc.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

pub const RANGE: &str = "openshift.io/sa.scc.uid-range";
pub const GROUPS: &str = "openshift.io/sa.scc.supplemental-groups";
pub const LEVEL: &str = "openshift.io/sa.scc.mcs";

/// An empty string stands for a missing key.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Values {
    pub range: String,
    pub groups: String,
    pub level: String,
}

impl Values {
    pub fn new(range: &str, groups: &str, level: &str) -> Self {
        Self { range: range.into(), groups: groups.into(), level: level.into() }
    }

    pub fn of(namespace: &Namespace) -> Self {
        let get = |key| namespace.annotations().get(key).map_or("", String::as_str);
        Self::new(get(RANGE), get(GROUPS), get(LEVEL))
    }

    /// The block at `offset` under OpenShift's defaults.
    pub fn block(offset: u32) -> Self {
        let range = format!("{}/10000", 1_000_000_000 + offset * 10_000);
        let (mut high, mut low) = (1, offset * 5);
        while low >= high {
            low -= high;
            high += 1;
        }
        Self::new(&range, &range, &format!("s0:c{high},c{low}"))
    }

    pub fn annotations(&self) -> BTreeMap<&str, &str> {
        let all = [(RANGE, &*self.range), (GROUPS, &self.groups), (LEVEL, &self.level)];
        all.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    pub fn is_complete(&self) -> bool {
        self.annotations().len() == 3
    }
}
