//! The mode `isolate`: a tenant's processes have only that tenant's UIDs and groups, and group 0.
//!
//! Each field has one rule, which keeps its value, sets another, or refuses the pod. The mutating webhook stores what
//! the rules set. The validating one runs the same rules over the final pod, and refuses it if they would still set
//! anything that matters. So it trusts nothing that a tenant can write, and the two cannot disagree.
//!
//! Invariant: a second pass changes nothing.

mod annotations;
mod confinement;
mod ids;
mod passwd;
mod running;
#[cfg(test)]
mod tests;

use std::fmt;

pub use annotations::{Annotations, IsolatedPod};
pub use ids::NoOwnIds;
pub use running::RealIds;

use super::{
    Rules,
    fault::{self, Fault},
    spec::PodSpec,
};

pub const GROUPS_POLICY: &str = "supplementalGroupsPolicy";

/// The security context that a rule is looking at.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Place {
    Pod,
    Container { list: &'static str, index: usize, name: String },
}

impl Place {
    fn container(&self) -> Option<&str> {
        match self {
            Self::Pod => None,
            Self::Container { name, .. } => Some(name),
        }
    }
}

/// Whether the promise rests on a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Need {
    Required,
    /// It only helps the pod to run, or to pass Pod Security.
    Helpful,
}

/// A field that a rule has set.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    place: Place,
    pub field: &'static str,
    /// None if it was unset.
    from: Option<String>,
    to: String,
    need: Need,
}

impl Change {
    /// Within the pod's spec, with dots.
    pub fn path(&self) -> String {
        match &self.place {
            Place::Pod => format!("securityContext.{}", self.field),
            Place::Container { list, index, .. } => format!("{list}.{index}.securityContext.{}", self.field),
        }
    }

    /// The start of its text, which names the field and no value.
    fn subject(&self) -> String {
        format!("{}: {} ", fault::subject(self.place.container().map(String::from).as_slice()), self.field)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{} becomes {}", self.subject(), self.from.as_deref().unwrap_or("unset"), self.to)
    }
}

/// What the rules did to a pod.
#[derive(Debug, Default)]
pub struct Isolation {
    changes: Vec<Change>,
    pub faults: Vec<Fault>,
}

impl Isolation {
    pub fn filled(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.from.is_none())
    }

    pub fn replaced(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.from.is_some())
    }

    /// Gives an unset field its value.
    fn fill<T: fmt::Display>(
        &mut self,
        place: &Place,
        field: &'static str,
        slot: &mut Option<T>,
        value: T,
        need: Need,
    ) {
        if slot.is_none() {
            self.note(place, field, None, &value, need);
            *slot = Some(value);
        }
    }

    fn note(
        &mut self,
        place: &Place,
        field: &'static str,
        from: Option<String>,
        to: &dyn fmt::Display,
        need: Need,
    ) {
        self.changes.push(Change { place: place.clone(), field, from, to: to.to_string(), need });
    }

    fn refuse(&mut self, place: &Place, wrong: impl Into<String>) {
        fault::add(&mut self.faults, place.container(), wrong.into());
    }
}

impl Rules<'_> {
    /// Fills and replaces in `pod`. `before` is the pod as it runs, when ephemeral containers are added to it: only
    /// those can change then.
    pub fn isolate(&self, pod: &mut PodSpec, before: Option<&PodSpec>) -> Isolation {
        let mut isolation = Isolation::default();
        if pod.is_windows() {
            return isolation;
        }
        if pod.has_user_namespace() {
            self.isolate_private_ids(pod, before, &mut isolation);
        } else {
            self.isolate_ids(pod, before, &mut isolation);
        }
        self.confine(pod, before, &mut isolation);
        isolation
    }

    /// Judges a final pod.
    pub fn check_isolated(&self, pod: &PodSpec, before: Option<&PodSpec>) -> Vec<Fault> {
        let Isolation { changes, mut faults } = self.isolate(&mut pod.clone(), before);
        for Change { place, field, from, to, .. } in
            changes.into_iter().filter(|change| change.need == Need::Required)
        {
            let wrong = if field == GROUPS_POLICY {
                format!(
                    "{GROUPS_POLICY} is unset, as when the API server does not know it; use Kubernetes 1.33 or later, \
                     or set pods.strictGroups: false in nsalloc's configuration"
                )
            } else {
                format!(
                    "{field} is {} and not {to}, since a webhook changed the pod after nsalloc's last turn; \
                     have that webhook set it, or run before nsalloc's",
                    from.as_deref().unwrap_or("unset")
                )
            };
            fault::add(&mut faults, place.container(), wrong);
        }
        faults
    }
}

/// The containers that the rules may change, each with its place.
fn new_containers<'a>(
    pod: &'a mut PodSpec,
    before: Option<&'a PodSpec>,
) -> impl Iterator<Item = (Place, &'a mut super::spec::Container)> {
    pod.containers_mut()
        .filter(move |(_, _, container)| before.is_none_or(|before| !before.has_container(&container.name)))
        .map(|(list, index, container)| {
            (Place::Container { list, index, name: container.name.clone() }, container)
        })
}
