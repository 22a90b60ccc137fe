//! Volumes whose files have outlived their namespace's values.

use super::{Finding, FindingKind, Source, Subject};
use crate::model::{
    allocation::{
        holdings::Holdings,
        volumes::{State, Volume},
    },
    text::{counted, escaped, quoted},
    values::{geometry::Geometry, namespace::Name},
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
    let holdings: Holdings = cluster.namespaces.iter().cloned().collect();
    for volume in volumes {
        if let Some(holder) = stranger_with_its_ids(volume, &holdings) {
            findings.push(finding(
                FindingKind::ForeignVolume,
                holder,
                format!("it has IDs of the files on volume {}, which is not its own", quoted(&volume.name)),
                "nothing, if it is that tenant under a new name; otherwise run `nsalloc reassign NAME`",
            ));
        }
        let (name, kept) = (quoted(&volume.name), (volume.blocks(geometry) - &held).len());
        if kept > 0 {
            findings.push(finding(
                FindingKind::HeldByVolume,
                &volume.mark.namespace,
                format!("volume {name} has files of {}, and so holds {}", escaped(&volume.mark.ranges), counted(kept, "block")),
                "restore the tenant, or run `nsalloc adopt` where the volume is in use. If its files are no longer \
                 needed, delete them and the volume",
            ));
        } else if let (State::Released(namespace), None) = (&volume.state, volume.ranges().next()) {
            findings.push(finding(
                FindingKind::UnmarkedVolume,
                namespace,
                format!("volume {name} is released and names no range, so it holds no block"),
                "if it still has a tenant's files, annotate it with nsalloc.dev/uid-range; `nsalloc scan` shows their IDs",
            ));
        }
    }
    findings.sort_by_key(|finding| finding.kind);
    findings
}

/// A namespace whose UIDs the volume's mark names, although the volume is not for it, and neither is marked shared.
fn stranger_with_its_ids<'a>(volume: &Volume, holdings: &'a Holdings) -> Option<&'a Name> {
    let tenant = match &volume.state {
        State::Bound(namespace) => namespace,
        State::Released(_) | State::Unused => volume.mark.namespace.as_str(),
    };
    let is_shared = |name: &str| holdings.get(name).is_some_and(|holder| holder.namespace.shared);
    let mut holders = volume.ranges().flat_map(|ids| holdings.with_uids(ids));
    holders.find(|&holder| **holder != *tenant && !is_shared(holder) && !is_shared(tenant))
}
