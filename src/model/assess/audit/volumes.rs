//! Volumes whose files have outlived their namespace's values.

use super::{CLUSTER, Finding, Source};
use crate::model::{
    allocation::{Holder, Holdings, RE_OWN_OR_REASSIGN},
    text::{counted, joined, quoted},
    values::{Blocks, Geometry},
    volumes::{Phase, Volume},
};

impl Finding {
    fn of_one_in(mut self, source: &str, namespace: &str) -> Self {
        self.sources.push(source.into());
        self.of(namespace)
    }
}

/// `holdings` are the cluster's. The namespaces in `dumps` are judged as if they were restored there.
pub fn find(holdings: &Holdings, dumps: &[Source], geometry: &Geometry) -> Vec<Finding> {
    let held = holdings.held_by_namespaces(geometry);
    let mut findings: Vec<Finding> =
        holdings.volumes().iter().filter_map(|volume| without_holder(volume, &held, geometry)).collect();
    let restored = dumps.iter().flat_map(|dump| {
        let holders = dump.namespaces.iter().map(|namespace| Holder::new(namespace.clone(), None));
        let is_new = |holder: &Holder| {
            holdings.get(&holder.namespace.name).is_none_or(|living| living.values != holder.values)
        };
        holders.filter(is_new).map(|holder| (holder, &*dump.name))
    });
    for (holder, source) in holdings.iter().map(|holder| (holder, CLUSTER)).chain(restored) {
        let name = &holder.namespace.name;
        for overlap in holdings.volume_conflicts(&holder, geometry) {
            // While the other has these IDs itself, that is the overlap to report.
            if holdings.conflicts(&holder, geometry).all(|own| own.other != overlap.other) {
                let finding = Finding::fault("volume-overlap", &overlap).remedy(RE_OWN_OR_REASSIGN);
                findings.push(finding.of_one_in(source, name).of_one_in(CLUSTER, &overlap.other));
            }
        }
        findings
            .extend(on_former_tenants(&holder, holdings, geometry).map(|note| note.of_one_in(source, name)));
    }
    findings
}

/// The volumes of deleted tenants whose files have IDs of `holder`.
pub fn on_former_tenants<'a>(
    holder: &'a Holder,
    holdings: &'a Holdings,
    geometry: &Geometry,
) -> impl Iterator<Item = Finding> {
    let left =
        holdings.foreign_volumes(holder, geometry).filter(|(_, volume)| !holdings.has_living_tenant(volume));
    left.map(|(_, volume)| {
        let message =
            format!("it has IDs of the files on volume {}, which is not its own", quoted(&volume.name));
        Finding::note("foreign-volume", message)
            .remedy("nothing, if it is that tenant under a new name; otherwise run `nsalloc reassign NAME`")
    })
}

/// `held` are the blocks that namespaces hold.
fn without_holder(volume: &Volume, held: &Blocks, geometry: &Geometry) -> Option<Finding> {
    let (name, blocks) = (quoted(&volume.name), volume.blocks(geometry));
    let kept = blocks.difference_len(held);
    if kept > 0 {
        let values = joined(volume.values(), ", ");
        let message = format!("volume {name} has files of {values}, and so holds {}", counted(kept, "block"));
        let remedy = "restore the tenant, or run `nsalloc adopt` where the volume is in use. If its files are no longer \
                      needed, delete them and the volume";
        return Some(
            Finding::note("held-by-volume", message)
                .of_one_in(CLUSTER, &volume.mark.namespace)
                .remedy(remedy),
        );
    }
    if volume.phase != Phase::Released {
        return None;
    }
    let (lack, remedy) = if volume.ranges().next().is_none() {
        (" and names no range", "nsalloc.dev/uid-range; `nsalloc scan` shows their IDs")
    } else if geometry.mcs().is_some() && volume.levels().next().is_none() && blocks.is_empty() {
        (
            ", has IDs of no pool and names no level",
            "nsalloc.dev/mcs; `nsalloc whois NAME -o json` shows the level",
        )
    } else {
        return None;
    };
    let note =
        Finding::note("unmarked-volume", format!("volume {name} is released{lack}, so it holds no block"));
    Some(
        note.of_one_in(CLUSTER, &volume.namespace)
            .remedy(format!("if it still has a tenant's files, annotate it with {remedy}")),
    )
}
