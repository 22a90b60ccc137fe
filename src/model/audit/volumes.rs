//! Volumes whose files have outlived their namespace's values.

use super::{Finding, Kind, Source, Subject};
use crate::model::{
    geometry::Geometry,
    text::{counted, escaped, quoted},
    volumes::{State, Volume},
};

pub fn audit_volumes(cluster: &Source, volumes: &[Volume], geometry: &Geometry) -> Vec<Finding> {
    let values: Vec<_> = cluster.namespaces.iter().map(|namespace| namespace.written.values()).collect();
    let held = geometry.held_by(&values);
    let finding = |kind, namespace: &str, message, way_out| Finding {
        kind,
        namespaces: vec![Subject { name: namespace.into(), source: cluster.name.clone() }],
        message,
        way_out,
    };
    let mut findings = Vec::new();
    for volume in volumes {
        let (name, kept) = (quoted(&volume.name), (volume.blocks(geometry) - &held).len());
        if kept > 0 {
            findings.push(finding(
                Kind::HeldByVolume,
                &volume.mark.namespace,
                format!("volume {name} has files of {}, and so holds {}", escaped(&volume.mark.ranges), counted(kept, "block")),
                "restore the tenant, or run `nsalloc adopt` where the volume is in use. If its files are no longer \
                 needed, delete them and the volume",
            ));
        } else if let (State::Released(namespace), None) = (&volume.state, volume.ranges().next()) {
            findings.push(finding(
                Kind::UnmarkedVolume,
                namespace,
                format!("volume {name} is released and names no range, so it holds no block"),
                "if it still has a tenant's files, annotate it with nsalloc.dev/uid-range; `nsalloc scan` shows their IDs",
            ));
        }
    }
    findings.sort_by_key(|finding| finding.kind);
    findings
}
