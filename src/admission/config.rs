//! Refuses a configuration at once that the controller would refuse later.

use k8s_openapi::api::core::v1::ConfigMap;

use super::{
    Webhooks,
    review::{Admission, Rejection, Request, Verdict},
};
use crate::{
    cluster::{
        CONFIG_NAME,
        settings::{SettingsError, text_of},
    },
    model::config::Config,
};

pub fn review(webhooks: &Webhooks, request: &Request) -> Verdict {
    request.expect_kind("ConfigMap")?;
    let new: ConfigMap = request.object()?;
    // Labels and finalizers can be edited whatever the text is.
    if request.old_object().is_ok_and(|old: ConfigMap| text_of(&old) == text_of(&new)) {
        return Ok(Admission::default());
    }
    let invalid = |cause: &dyn std::fmt::Display| Rejection::Invalid(format!("{CONFIG_NAME}: {cause}"));
    let parsed = text_of(&new).and_then(|text| Config::parse_leniently(text).map_err(SettingsError::from));
    let (config, unknown_keys) = parsed.map_err(|error| invalid(&error))?;
    webhooks.allocator.ready()?.check_change(&config.geometry).map_err(|change| invalid(&change))?;

    // During an upgrade the new configuration arrives before the release that knows its keys.
    let warnings =
        unknown_keys.iter().map(|key| format!("{key}; this release keeps its last good configuration"));
    Ok(Admission { patch: Vec::new(), warnings: warnings.collect() })
}
