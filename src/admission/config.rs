//! Validating: refuses a configuration at once that the controller would refuse later.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use serde::Deserialize;

use super::{
    rejection::Denial,
    review::{Admission, Request, Verdict},
};
use crate::{allocator::Allocator, k8s::config_map::text_of, model::config::Config};

/// A ConfigMap without its metadata, which may be large.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Contents {
    data: Option<BTreeMap<String, String>>,
    binary_data: Option<BTreeMap<String, ByteString>>,
}

impl From<Contents> for ConfigMap {
    fn from(Contents { data, binary_data }: Contents) -> Self {
        Self { data, binary_data, ..Self::default() }
    }
}

pub fn review(allocator: &Allocator, request: &Request) -> Verdict {
    request.expect_kind("ConfigMap")?;
    let new = ConfigMap::from(request.object::<Contents>()?);
    // Labels and finalizers can be edited whatever the text is.
    if request.old_object().is_ok_and(|old: Contents| text_of(&old.into()) == text_of(&new)) {
        return Ok(Admission::default());
    }
    let text = text_of(&new).map_err(Denial::InvalidConfig)?;
    let config = Config::parse(text).map_err(|error| Denial::InvalidConfig(error.into()))?;
    allocator.ready()?.check_change(&config.geometry).map_err(Denial::UnsafeConfig)?;
    Ok(Admission { patch: Vec::new(), warnings: config.warnings() })
}
