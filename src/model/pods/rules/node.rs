//! What a pod takes from its node or shares with it.
//!
//! From the node's network, a pod reaches an NFS server past every network policy.

use crate::model::{
    pods::{
        Rule,
        review::{Review, Standard},
        spec::Place,
    },
    text::{joined, quoted},
};

const WAY_OUT: &str = "remove it, or run the pod in a namespace whose mode is off";

pub fn apply(review: &mut Review<'_>) {
    match review.standard {
        Standard::Enforce => {}
        Standard::Isolate | Standard::Contain => {
            refuse_host_namespaces(review);
            for place in review.new_containers() {
                refuse_power_over_node(review, &place);
                refuse_node_network(review, &place);
            }
        }
    }
}

/// Also for an ephemeral container, which would join them.
fn refuse_host_namespaces(review: &mut Review<'_>) {
    let pod = &review.pod.spec;
    for (field, value) in
        [("hostNetwork", pod.host_network), ("hostPID", pod.host_pid), ("hostIPC", pod.host_ipc)]
    {
        if value == Some(true) {
            review.refuse(
                &Place::Pod,
                Rule::HostNamespaces,
                format!("{field} is true, which shares a part of the node; {WAY_OUT}"),
            );
        }
    }
}

fn refuse_power_over_node(review: &mut Review<'_>, place: &Place) {
    if review.context(place).privileged == Some(true) {
        review.refuse(place, Rule::Privileged, format!("privileged is true; {WAY_OUT}"));
    }
    if review.pod.spec.effective(place, |context| context.windows_options.as_ref()?.host_process)
        == Some(true)
    {
        review.refuse(place, Rule::Privileged, format!("windowsOptions.hostProcess is true; {WAY_OUT}"));
    }
}

fn refuse_node_network(review: &mut Review<'_>, place: &Place) {
    let Some(container) = review.pod.spec.container(place) else { return };
    let ports = joined(container.host_ports(), ", ");
    let hosts = joined(container.called_hosts().map(quoted), ", ");
    // It would get what the node sends to that port of its own, such as other tenants' NFS requests.
    // Under `hostNetwork`, the API server has filled in every port.
    if !ports.is_empty() && review.pod.spec.host_network != Some(true) {
        review.refuse(
            place,
            Rule::NodeNetwork,
            format!("it takes the hostPort {ports} from the node; use a Service instead"),
        );
    }
    if !hosts.is_empty() {
        let wrong =
            format!("a probe or hook has the node call {hosts}; leave its host unset, which means the pod");
        review.refuse(place, Rule::NodeNetwork, wrong);
    }
}
