//! `terminationGracePeriodSeconds`. With 0, any delete removes a pod from the API while it still runs. Its claims can
//! go then, and a disk that it has mounted can pass to the next tenant.

use crate::model::pods::{
    review::{Field, Review, Standard},
    spec::Place,
};

const GRACE_PERIOD: Field<i64> =
    Field { path: "terminationGracePeriodSeconds", slot: |pod, _| &mut pod.termination_grace_period_seconds };

pub fn apply(review: &mut Review<'_>) {
    let pod = &review.pod.spec;
    match review.standard {
        Standard::Enforce => {}
        Standard::Isolate | Standard::Contain => {
            if review.is_new_pod() && pod.termination_grace_period_seconds == Some(0) && pod.has_claims() {
                review.force(&Place::Pod, &GRACE_PERIOD, 1);
            }
        }
    }
}
