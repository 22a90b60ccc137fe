//! What the probe makes of what its pods saw.

use super::{IMAGE_GROUP, Seen, Sight, VolumeSight, pods::Own};
use crate::model::{reports::doctor::Diagnosis, text::joined, values::level::Level};

const WHY_NO_POD: &str = "mend what kept the pod from running; --timeout gives it longer";

/// The error is the verdict of a check whose pod did not run.
type Verdict = Result<Diagnosis, Diagnosis>;

fn sight(seen: &Seen) -> Result<&Sight, Diagnosis> {
    seen.as_ref().map_err(|cause| Diagnosis::failed(format!("its pod did not run: {cause}"), WHY_NO_POD))
}

fn volume(seen: &Seen) -> Result<&VolumeSight, Diagnosis> {
    sight(seen)?.volume.as_ref().ok_or_else(|| Diagnosis::skipped("its pod saw no volume"))
}

pub fn own_ids(tenant: &Seen, own: &Own) -> Verdict {
    let Sight { ids, groups, .. } = sight(tenant)?;
    let message = format!(
        "a pod under isolate has UID {}, group {} and the groups {}",
        ids.uid,
        ids.gid,
        joined(groups, " ")
    );
    if *ids == own.ids && groups.iter().all(|&group| group == 0 || group == own.ids.gid) {
        return Ok(Diagnosis::passed(message));
    }
    let way_out = "see to the checks of the webhooks above, and to other webhooks that change pods";
    Ok(Diagnosis::failed(format!("{message}, and its namespace has {}", own.ids), way_out))
}

pub fn image_groups(intruder: &Seen) -> Verdict {
    let sight = sight(intruder)?;
    Ok(if sight.groups.contains(&IMAGE_GROUP) {
        Diagnosis::failed(
            format!("an image has added the group {IMAGE_GROUP}, and so could add another tenant's"),
            "leave pods.strictGroups on, and use kubelets from 1.33 with containerd 2.0 or CRI-O 1.31",
        )
    } else if sight.has_image_group {
        Diagnosis::passed("an image tried to add a group, and could not")
    } else {
        Diagnosis::skipped("this image names no group to try it with; build it with nsalloc's Dockerfile")
    })
}

/// The tenant reads its sandbox, which has its level. The intruder's has another.
pub fn level(tenant: &Seen, intruder: &Seen, own: &Own) -> Verdict {
    let Some(level) = &own.level else { return Ok(Diagnosis::skipped("the configuration gives no levels")) };
    let (tenant, intruder) = (sight(tenant)?, sight(intruder)?);
    let way_out = "make SELinux enforcing on the node, and switch it on in the container runtime";
    Ok(if tenant.label.parse::<Level>().as_ref() != Ok(level) {
        Diagnosis::warning(format!("not enforced: the pod did not get its level {level}"), way_out)
    } else if intruder.reads_first_process {
        Diagnosis::warning("not enforced: a process read another that has another level", way_out)
    } else if tenant.reads_first_process {
        Diagnosis::passed(format!("enforced: a process at {level} reads its like, and none at another level"))
    } else {
        Diagnosis::skipped("the node lets no process read another, so nothing shows what the level does")
    })
}

pub fn user_namespace(contained: &Seen) -> Diagnosis {
    let way_out =
        "contain needs Kubernetes 1.33 and Linux 6.3, with containerd 2.0 and runc 1.2, or with CRI-O";
    match contained.as_ref().map(|sight| sight.node_uid_of_root) {
        Ok(0) => Diagnosis::warning("a pod asked for one, and ran without", way_out),
        Ok(uid) => Diagnosis::passed(format!("it works: a pod's root is {uid} on the node")),
        Err(cause) => Diagnosis::warning(format!("a pod that asks for one does not run: {cause}"), way_out),
    }
}

/// For a volume that was not seen to be empty.
pub fn left_alone(could_be_read: bool) -> Diagnosis {
    if !could_be_read {
        return Diagnosis::skipped(
            "its new volume is closed to tenants and may have files, so nothing was written",
        );
    }
    Diagnosis::failed(
        "its new volume has files that are not its own, so nothing was written",
        "have its provisioner give each claim a folder of its own",
    )
}

pub fn owners(writer: &Seen, own: &Own) -> Verdict {
    Ok(match &volume(writer)?.written {
        Some(Ok(owner)) if owner.uid == own.ids.uid => {
            Diagnosis::passed(format!("kept: a new file belongs to {owner}"))
        }
        Some(Ok(owner)) => Diagnosis::failed(
            format!(
                "not kept: a file that {} wrote belongs to {owner}, so UIDs keep nobody apart here",
                own.ids
            ),
            "export it without all_squash, or let no two tenants reach the same files",
        ),
        Some(Err(cause)) => Diagnosis::failed(
            format!("a tenant cannot write to a new volume: {cause}"),
            "have its driver apply fsGroup, or give each volume to its tenant with `nsalloc chown`",
        ),
        None => Diagnosis::skipped("its pod wrote nothing"),
    })
}

pub fn top_folder(writer: &Seen) -> Verdict {
    let mode = volume(writer)?.mode;
    let way_out = "if tenants can reach each other's folders, have the provisioner make them with mode 0770";
    Ok(if mode & 0o002 != 0 {
        Diagnosis::warning(
            format!("open, with mode {mode:04o}: whoever reaches it can delete and replace files"),
            way_out,
        )
    } else if mode & 0o001 != 0 {
        Diagnosis::warning(format!("open, with mode {mode:04o}: whoever reaches it can enter it"), way_out)
    } else {
        Diagnosis::passed(format!("closed, with mode {mode:04o}"))
    })
}

pub fn mount_in_user_namespace(contained: &Seen) -> Diagnosis {
    let way_out = "use this class under isolate, and keep it out of pods.privateStorageClasses";
    match contained.as_ref().map(|sight| sight.node_uid_of_root) {
        Ok(0) => Diagnosis::skipped("its pod got no user namespace"),
        Ok(_) => Diagnosis::passed("a pod in a user namespace can mount it"),
        Err(cause) => {
            Diagnosis::warning(format!("a pod in a user namespace cannot mount it: {cause}"), way_out)
        }
    }
}

pub fn nfs_server(writer: &Seen, server: Option<&str>) -> Verdict {
    let Some(server) = server else { return Ok(Diagnosis::skipped("the volume names none")) };
    Ok(match sight(writer)?.reaches_server {
        Some(true) => Diagnosis::warning(
            format!("a pod reaches {server} directly, and so can state any UID"),
            "block that for all pods, or with a NetworkPolicy in each tenant's namespace, which this probe cannot see",
        ),
        Some(false) => Diagnosis::passed(format!("a pod cannot reach {server}")),
        None => Diagnosis::skipped(format!("a pod cannot resolve {server}, but may reach its address")),
    })
}
