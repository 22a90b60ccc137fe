//! Volumes whose files have outlived their namespace's values.

use super::{Finding, FindingKind, Source, Subject};
use crate::model::{
    allocation::{
        holdings::{Holder, Holdings},
        problem::RE_OWN_OR_REASSIGN,
        volumes::State,
    },
    text::{counted, joined, quoted},
    values::{geometry::Geometry, namespace::Name},
};

fn finding(kind: FindingKind, subjects: &[(&str, &Name)], message: String, way_out: &'static str) -> Finding {
    let subject = |&(name, source): &(&str, &Name)| Subject { name: name.into(), source: source.clone() };
    Finding { kind, namespaces: subjects.iter().map(subject).collect(), message, way_out }
}

/// `holdings` are those of the `cluster`. The namespaces in `dumps` are judged as if they were restored there.
pub fn audit_volumes(
    cluster: &Name,
    holdings: &Holdings,
    dumps: &[Source],
    geometry: &Geometry,
) -> Vec<Finding> {
    let mut findings = without_holder(cluster, holdings, geometry);
    let restored = dumps.iter().flat_map(|dump| {
        let holders = dump.namespaces.iter().map(|namespace| Holder::new(namespace.clone(), None));
        let is_new = |holder: &Holder| {
            holdings.get(&holder.namespace.name).is_none_or(|living| living.values != holder.values)
        };
        holders.filter(is_new).map(|holder| (holder, &dump.name))
    });
    for (holder, source) in holdings.iter().map(|holder| (holder, cluster)).chain(restored) {
        let subject = (&*holder.namespace.name, source);
        for overlap in holdings.volume_conflicts(&holder, geometry) {
            // While the other has these IDs itself, that is the overlap to report.
            if holdings.conflicts(&holder, geometry).all(|own| own.other != overlap.other) {
                let both = [subject, (&overlap.other, cluster)];
                findings.push(finding(
                    FindingKind::VolumeOverlap,
                    &both,
                    overlap.to_string(),
                    RE_OWN_OR_REASSIGN,
                ));
            }
        }
        for (_, volume) in holdings.foreign_volumes(&holder, geometry) {
            if !holdings.has_living_tenant(volume) {
                findings.push(finding(
                    FindingKind::ForeignVolume,
                    &[subject],
                    format!(
                        "it has IDs of the files on volume {}, which is not its own",
                        quoted(&volume.name)
                    ),
                    "nothing, if it is that tenant under a new name; otherwise run `nsalloc reassign NAME`",
                ));
            }
        }
    }
    findings
}

fn without_holder(cluster: &Name, holdings: &Holdings, geometry: &Geometry) -> Vec<Finding> {
    let (held, mut findings) = (holdings.held_by_namespaces(geometry), Vec::new());
    for volume in holdings.volumes.iter() {
        let (name, kept) = (quoted(&volume.name), (volume.blocks(geometry) - &held).len());
        if kept > 0 {
            findings.push(finding(
                FindingKind::HeldByVolume,
                &[(&volume.mark.namespace, cluster)],
                format!("volume {name} has files of {}, and so holds {}", joined(volume.values(), ", "), counted(kept, "block")),
                "restore the tenant, or run `nsalloc adopt` where the volume is in use. If its files are no longer \
                 needed, delete them and the volume",
            ));
        } else if let (State::Released(namespace), None) = (&volume.state, volume.ranges().next()) {
            findings.push(finding(
                FindingKind::UnmarkedVolume,
                &[(namespace, cluster)],
                format!("volume {name} is released and names no range, so it holds no block"),
                "if it still has a tenant's files, annotate it with nsalloc.dev/uid-range; `nsalloc scan` shows their IDs",
            ));
        } else if let State::Released(namespace) = &volume.state
            && geometry.mcs().is_some()
            && volume.levels().next().is_none()
            && volume.blocks(geometry).is_empty()
        {
            findings.push(finding(
                FindingKind::UnmarkedVolume,
                &[(namespace, cluster)],
                format!("volume {name} is released, has IDs of no pool and names no level, so it holds no block"),
                "if it still has a tenant's files, annotate it with nsalloc.dev/mcs; `nsalloc whois NAME -o json` shows the level",
            ));
        }
    }
    findings
}
