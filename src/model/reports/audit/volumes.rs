//! Volumes whose files have outlived their namespace's values.

use super::{Finding, FindingKind, Subject};
use crate::model::{
    allocation::{holdings::Holdings, problem::RE_OWN_OR_REASSIGN, volumes::State},
    text::{counted, escaped, quoted},
    values::{geometry::Geometry, namespace::Name},
};

/// `source` names the cluster.
pub fn audit_volumes(source: &Name, holdings: &Holdings, geometry: &Geometry) -> Vec<Finding> {
    let held = holdings.held_by_namespaces(geometry);
    let finding = |kind, namespaces: &[&str], message, way_out| Finding {
        kind,
        namespaces: namespaces
            .iter()
            .map(|&name| Subject { name: name.into(), source: source.clone() })
            .collect(),
        message,
        way_out,
    };
    let mut findings = Vec::new();
    for holder in holdings.iter() {
        let name = &*holder.namespace.name;
        for overlap in holdings.volume_conflicts(&holder, geometry) {
            // While the other has these IDs itself, that is the overlap to report.
            if holdings.conflicts(&holder, geometry).all(|own| own.other != overlap.other) {
                let both = [name, &overlap.other];
                findings.push(finding(
                    FindingKind::VolumeOverlap,
                    &both,
                    overlap.to_string(),
                    RE_OWN_OR_REASSIGN,
                ));
            }
        }
        for (_, volume) in holdings.foreign_volumes(&holder, geometry) {
            if !holdings.is_in_use(volume) {
                findings.push(finding(
                    FindingKind::ForeignVolume,
                    &[name],
                    format!(
                        "it has IDs of the files on volume {}, which is not its own",
                        quoted(&volume.name)
                    ),
                    "nothing, if it is that tenant under a new name; otherwise run `nsalloc reassign NAME`",
                ));
            }
        }
    }
    for volume in holdings.volumes.iter() {
        let (name, kept) = (quoted(&volume.name), (volume.blocks(geometry) - &held).len());
        if kept > 0 {
            findings.push(finding(
                FindingKind::HeldByVolume,
                &[&volume.mark.namespace],
                format!("volume {name} has files of {}, and so holds {}", escaped(&volume.mark.ranges), counted(kept, "block")),
                "restore the tenant, or run `nsalloc adopt` where the volume is in use. If its files are no longer \
                 needed, delete them and the volume",
            ));
        } else if let (State::Released(namespace), None) = (&volume.state, volume.ranges().next()) {
            findings.push(finding(
                FindingKind::UnmarkedVolume,
&[namespace], format!("volume {name} is released and names no range, so it holds no block"),
                "if it still has a tenant's files, annotate it with nsalloc.dev/uid-range; `nsalloc scan` shows their IDs",
            ));
        }
    }
    findings.sort_by_key(|finding| finding.kind);
    findings
}
