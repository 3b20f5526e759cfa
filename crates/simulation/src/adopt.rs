//! Readies another cluster's nodes and pods for simulation, so that they go on as they were.

use coracle_api::core::v1::{ContainerStatusDraft, NamespaceDraft, NodeDraft, PodDraft};
use jiff::Timestamp;

use crate::{DOWN_ANNOTATION, NODE_ANNOTATION, RUNTIME};

pub fn node(node: &mut NodeDraft) {
    let is_down = node.view().status().conditions().of_type("Ready").is_some_and(|ready| ready.status() != "True");
    node.metadata().annotations().insert(NODE_ANNOTATION, "true");
    node.metadata().annotations().extend(is_down.then_some((DOWN_ANNOTATION, "true")));
    // It then counts as registered, and is given no zone or other label that would change where pods may go.
    node.status().node_info().container_runtime_version().set(RUNTIME);
}

pub fn pod(pod: &mut PodDraft) {
    let old = pod.clone();
    let (spec, status) = (old.view().spec(), old.view().status());
    if spec.node_name().is_empty() || status.is_finished() {
        return;
    }
    // Its node has taken it already, and is not to weigh it again.
    pod.status().start_time().or(old.view().metadata().creation_timestamp().unwrap_or(Timestamp::UNIX_EPOCH));
    let is_pending = status.phase() == "Pending";
    let cues = [
        (is_pending, "coracle.sim/start-delay", "forever"),
        (!is_pending && !status.conditions().is_true("Ready"), "coracle.sim/ready", "false"),
        (spec.restart_policy() != "Always", "coracle.sim/run-for", "forever"),
    ];
    let cues = cues.into_iter().filter(|(applies, ..)| *applies).map(|(_, setting, value)| (setting, value));
    pod.metadata().annotations().extend(cues);

    // A runtime reports the image's full name, which would be taken for a change that calls for a restart.
    let image_of = |name: &str| {
        let mut containers = spec.containers().iter().chain(spec.init_containers().iter());
        containers.find(|container| container.name() == name).map(|container| *container.image())
    };
    let respell = |container: &mut ContainerStatusDraft| {
        if let Some(image) = image_of(&container.view().name()) {
            container.image().set(image);
        }
    };
    pod.status().container_statuses().iter_mut().for_each(respell);
    pod.status().init_container_statuses().iter_mut().for_each(respell);
}

/// For a cluster whose Secrets or ConfigMaps could not be read.
pub fn namespace_without_config(namespace: &mut NamespaceDraft) {
    namespace.metadata().annotations().insert("coracle.sim/missing-config", "ignore");
}
