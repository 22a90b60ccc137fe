//! Tells of the values that namespaces are born with or are changed to, once the watch shows that they were stored.

use crate::{
    allocator::{Allocator, IndexChange},
    k8s::Events,
};

pub async fn run(allocator: &Allocator, events: &Events) {
    let mut changes = allocator.namespace_changes();
    loop {
        let Ok(IndexChange::One { name, before, after: Some(after) }) = changes.recv().await else {
            continue;
        };
        match before.filter(|before| before.namespace.uid == after.namespace.uid) {
            None if after.values.range.is_some() => {
                tracing::info!(namespace = &*name, values = %after.values, "born");
            }
            Some(before) if before.values.are_replaced_by(&after.values) => {
                let message = format!("its values have changed from {} to {}", before.values, after.values);
                events.about_namespace(&after.namespace, "Reassigned", message);
            }
            _ => {}
        }
    }
}
