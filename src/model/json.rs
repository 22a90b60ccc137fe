//! For objects that are read as plain JSON.

use serde_json::Value;

/// The items of an array, or none.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
