//! `seLinuxOptions`. A container's options replace the pod's as a whole, even when they are empty.

use crate::model::{
    pods::{
        Change, Rule, Tenant,
        context::SeLinux,
        review::{Field, Review, Standard},
        spec::Place,
    },
    text::quoted,
    values::Level,
};

/// The types that Pod Security Admission's baseline allows. The others are not held to a level.
const CONFINED_TYPES: [&str; 4] =
    ["container_t", "container_init_t", "container_kvm_t", "container_engine_t"];

const LEVEL: Field<String> = Field {
    path: "securityContext.seLinuxOptions.level",
    slot: |pod, place| {
        let options = pod.context_mut(place).se_linux_options.get_or_insert_default();
        // An empty one is unset.
        options.level.take_if(|level| level.is_empty());
        &mut options.level
    },
};

pub fn apply(review: &mut Review<'_>) {
    match review.standard {
        Standard::Enforce => {
            fill_level(review);
            for place in review.new_containers() {
                check(review, &place);
            }
        }
        Standard::Isolate | Standard::Contain => confine(review),
    }
}

fn options_at(review: &Review<'_>, place: &Place) -> SeLinux {
    review.context(place).se_linux_options.clone().unwrap_or_default()
}

fn has_options(review: &Review<'_>, place: &Place) -> bool {
    review.context(place).se_linux_options.is_some()
}

fn fill_level(review: &mut Review<'_>) {
    let tenant = review.tenant;
    let Some(own) = tenant.level().filter(|_| tenant.config.pods.fill.level) else { return };
    if review.is_new_pod() {
        review.fill(&Place::Pod, &LEVEL, own.to_string());
    }
    let of_pod = options_at(review, &Place::Pod).level().map(String::from);
    for place in review.new_containers() {
        let inherits_a_level = of_pod.is_some() && !has_options(review, &place);
        if !inherits_a_level {
            review.fill(&place, &LEVEL, of_pod.clone().unwrap_or_else(|| own.to_string()));
        }
    }
}

/// Judges the options that a container ends up with.
fn check(review: &mut Review<'_>, place: &Place) {
    let options =
        review.pod.spec.effective(place, |context| context.se_linux_options.clone()).unwrap_or_default();
    for wrong in [wrong_level(review.tenant, &options), unconfined_type(&options)].into_iter().flatten() {
        review.refuse(place, Rule::Selinux, wrong);
    }
}

fn wrong_level(tenant: &Tenant<'_>, options: &SeLinux) -> Option<String> {
    let own = tenant.level()?;
    match options.level() {
        Some(text) if text.parse::<Level>().as_ref() == Ok(own) => None,
        Some(text) => {
            Some(format!("the level {} is not the namespace's, {own}; leave it unset", quoted(text)))
        }
        // The runtime then picks one, which is what an installation that does not fill levels has chosen.
        None if !tenant.config.pods.fill.level => None,
        None => Some(format!("seLinuxOptions.level is unset; set it to the namespace's, {own}")),
    }
}

fn confine(review: &mut Review<'_>) {
    if review.is_new_pod() {
        confine_at(review, &Place::Pod);
    }
    let can_inherit = can_inherit_options(review);
    for place in review.new_containers() {
        if has_options(review, &place) || !can_inherit {
            confine_at(review, &place);
        }
        // With no level to set, empty options still keep the pod's away.
        if !can_inherit && !has_options(review, &place) {
            review.pod.spec.context_mut(&place).se_linux_options = Some(SeLinux::default());
            review.note_forced(Change::new(&place, "securityContext.seLinuxOptions", None, &"{}"));
        }
    }
}

/// A new pod's options have been mended or refused. One that runs may have any.
fn can_inherit_options(review: &Review<'_>) -> bool {
    let options = options_at(review, &Place::Pod);
    review.is_new_pod() || (escapes(&options).is_empty() && missing_level(review.tenant, &options).is_none())
}

fn confine_at(review: &mut Review<'_>, place: &Place) {
    let options = options_at(review, place);
    for wrong in escapes(&options) {
        review.refuse(place, Rule::Selinux, wrong);
    }
    if let Some(own) = missing_level(review.tenant, &options) {
        *(LEVEL.slot)(&mut review.pod.spec, place) = Some(own.to_string());
        review.note_forced(Change::new(place, LEVEL.path, options.level().map(quoted), own));
    }
}

/// The tenant's level, if `options` must have it and do not.
fn missing_level<'t>(tenant: &'t Tenant<'_>, options: &SeLinux) -> Option<&'t Level> {
    tenant.level().filter(|own| match options.level() {
        Some(text) => !is_exactly(text, own),
        None => tenant.config.pods.fill.level,
    })
}

/// `Level` also reads ranges and whole contexts, which say more than the level.
fn is_exactly(text: &str, level: &Level) -> bool {
    let is_plain = text.starts_with('s') && !text.contains(['-', ' ']) && text.matches(':').count() <= 1;
    is_plain && text.parse().as_ref() == Ok(level)
}

/// The options by which a process could get round its level.
fn escapes(options: &SeLinux) -> Vec<String> {
    let mut wrong = Vec::new();
    for (field, value) in [("user", &options.user), ("role", &options.role)] {
        if let Some(value) = value.as_deref().filter(|value| !value.is_empty()) {
            wrong.push(format!("seLinuxOptions.{field} is {}; leave it unset", quoted(value)));
        }
    }
    wrong.extend(unconfined_type(options));
    wrong
}

fn unconfined_type(options: &SeLinux) -> Option<String> {
    let kind = options.kind.as_deref().filter(|kind| !kind.is_empty() && !CONFINED_TYPES.contains(kind))?;
    Some(format!(
        "the SELinux type {} is not confined; leave it unset, or use one of {}",
        quoted(kind),
        CONFINED_TYPES.join(", ")
    ))
}
