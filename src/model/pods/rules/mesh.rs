//! Istio lets all traffic of its proxy's UID or group past the mesh, so the proxy must differ from the application.

use crate::model::{
    config::IdKind,
    pods::{review::Review, spec::Place},
    values::Ids,
};

const CONTAINER: &str = "istio-proxy";

/// The containers that get other IDs than the tenant's own in place of foreign ones.
pub struct Proxy {
    places: Vec<Place>,
    /// As a UID and as a group.
    id: i64,
}

impl Proxy {
    pub fn id_for(&self, place: &Place) -> Option<i64> {
        self.places.contains(place).then_some(self.id)
    }
}

/// To be called while the pod has the IDs that it was sent with.
pub fn find_proxy(review: &mut Review<'_>, own: Ids) -> Option<Proxy> {
    let (tenant, pod) = (review.tenant, &review.pod.spec);
    let proxy =
        review.new_containers().into_iter().find(|place| place.container_name() == Some(CONTAINER))?;
    let uid = pod.effective(&proxy, |context| context.run_as_user);
    let keeps_its_uid = uid.is_some_and(|uid| tenant.may_have(IdKind::User, uid, pod.image(&proxy)));

    let last = tenant.range().last();
    if last == own.uid || last == own.gid || !tenant.holds(IdKind::Group, last.into()) {
        if !keeps_its_uid {
            let warning = format!(
                "it gets the application's IDs, whose traffic then leaves the mesh; give the namespace a range whose \
                 last ID is among its groups and is not its own, unlike {last}, or exempt the proxy's image"
            );
            review.warn(&proxy, warning);
        }
        return None;
    }

    // Another container takes the proxy's UID to get past the mesh. The pod's own UID is the application's, though.
    let mut places = vec![proxy];
    if !keeps_its_uid && uid != review.context(&Place::Pod).run_as_user {
        places = review.new_containers();
        places.retain(|place| review.context(place).run_as_user == uid);
    }
    Some(Proxy { places, id: last.into() })
}
