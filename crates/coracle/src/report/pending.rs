//! Why a pod has not started.

use coracle_api::core::v1::Pod;
use coracle_object::{Text, text};

const MAX_MESSAGE_BYTES: usize = 2048;

/// A reason and a message: the cluster's own, if it has given any.
pub(super) fn explain(pod: Pod<'_>) -> (Text, Text) {
    let (spec, status) = (pod.spec(), pod.status());
    let (reason, message) = if spec.node_name().is_empty() {
        match status.conditions().of_type("PodScheduled").filter(|verdict| !verdict.reason().is_empty()) {
            Some(verdict) => (*verdict.reason(), text!("{}", verdict.message())),
            None => ("NotScheduled", text!("{} has given no verdict yet", spec.scheduler_name())),
        }
    } else {
        let waiting =
            status.all_containers().filter_map(|container| Some((container.name(), (*container.state().waiting())?)));
        // The others say this while an init container runs, or fails.
        match waiting.min_by_key(|(_, waiting)| waiting.reason() == "PodInitializing") {
            Some((name, waiting)) if waiting.message().is_empty() => {
                (*waiting.reason(), text!("container {name} is waiting"))
            }
            Some((name, waiting)) => (*waiting.reason(), text!("container {name}: {}", waiting.message())),
            None => (*status.reason(), text!("{}", status.message())),
        }
    };
    let reason = if reason.is_empty() { "NotStarted" } else { reason };
    let [reason, message] =
        [reason, &message].map(|text| Text::new(&text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)]));
    (reason, message)
}
