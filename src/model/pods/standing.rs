//! Whether a pod that runs meets a mode, and which exceptions it rests on.

use std::collections::BTreeSet;

use super::{RunningPod, SharedFiles, Stage, Submission, Tenant, spec::Place, volume::VolumeSource};
use crate::model::{config::IdKind, text::quoted, values::pod_mode::PodMode};

/// What a pod has only because an administrator allows it, or because no rule can reach it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum PodException {
    #[error("the image {} runs with the exempt {what} {id}", quoted(image))]
    Exempt { image: String, what: &'static str, id: i64 },
    #[error("a pod names a volume of the kind {} itself", quoted(.0))]
    InlineVolume(String),
    #[error("a pod names a volume of the CSI driver {} itself", quoted(.0))]
    InlineDriver(String),
    #[error("a pod is for Windows, which has no UIDs")]
    Windows,
}

impl Tenant<'_> {
    /// The first thing in which a pod falls short of `mode`. Its claims are left to the caller.
    ///
    /// `volume_groups` are those that the tenant's volumes give to each pod that mounts them.
    pub fn breach(
        &self,
        running: &RunningPod,
        mode: PodMode,
        shared_files: Option<&SharedFiles>,
        volume_groups: &[i64],
    ) -> Option<String> {
        let judge = |stage| {
            let draft = Submission::draft(running.pod.clone());
            self.judge(Submission { stage, shared_files: shared_files.cloned(), ..draft }, mode)
        };
        let mut causes: Vec<String> = running.fault.iter().cloned().collect();
        let is_refused = !judge(Stage::Final).faults.is_empty();
        if is_refused {
            // These say best what is wrong: a final pod's faults blame another webhook.
            let restarted = judge(Stage::Draft);
            causes.extend(restarted.faults.first().map(ToString::to_string));
            causes.extend(restarted.replaced().next().map(|change| format!("{change} at its next start")));
        }
        if mode.gives_own_uid() {
            let foreign = self.foreign_ids(&running.pod.spec, &running.real_ids, volume_groups);
            causes.extend(foreign.first().map(ToString::to_string));
        }
        if is_refused {
            causes.push(format!("it was started without what {mode} sets"));
        }
        causes.into_iter().next()
    }

    pub fn exceptions_in(&self, running: &RunningPod, mode: PodMode) -> BTreeSet<PodException> {
        let (pod, settings, mut found) = (&running.pod.spec, self.settings(), BTreeSet::new());
        if pod.is_windows() {
            found.insert(PodException::Windows);
        }
        for volume in pod.volumes() {
            found.extend(match &volume.source {
                VolumeSource::Other { kind } if settings.inline_volumes.contains(kind) => {
                    Some(PodException::InlineVolume(kind.clone()))
                }
                VolumeSource::Csi { driver, .. } if settings.inline_drivers.contains(driver) => {
                    Some(PodException::InlineDriver(driver.clone()))
                }
                _ => None,
            });
        }
        if !mode.gives_own_uid() {
            return found;
        }
        for place in pod.container_places() {
            let ids = [
                ("UID", IdKind::User, pod.effective(&place, |context| context.run_as_user)),
                ("group", IdKind::Group, pod.effective(&place, |context| context.run_as_group)),
                ("group", IdKind::Group, pod.context(&Place::Pod).fs_group),
            ];
            for (what, kind, id) in ids {
                let image = pod.image(&place);
                if let Some(id) = id.filter(|&id| !self.holds(kind, id) && self.may_have(kind, id, image)) {
                    found.insert(PodException::Exempt { image: image.into(), what, id });
                }
            }
        }
        found
    }
}
