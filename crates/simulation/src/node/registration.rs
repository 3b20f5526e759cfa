use coracle_api::core::v1::{Node, NodeDraft};
use coracle_object::{Text, names};
use coracle_volumes::annotations::CONTROLLER_ATTACHES;

use crate::RUNTIME;
use crate::host::{PodRange, bits};

pub(super) const OPERATING_SYSTEM: &str = "linux";
pub(super) const ARCHITECTURE: &str = "amd64";
const ZONES: [&str; 3] = ["sim-a", "sim-b", "sim-c"];

pub(crate) fn is_registered(node: Node<'_>) -> bool {
    node.status().node_info().container_runtime_version().starts_with(RUNTIME)
}

/// Gives a node the labels that it lacks. As with a kubelet, a label removed later does not come back.
pub(crate) fn register(node: &mut NodeDraft, range: PodRange) {
    if is_registered(node.view()) {
        return;
    }
    node.metadata().annotations().insert(CONTROLLER_ATTACHES, "true");
    let name = Text::new(*node.view().metadata().name());
    // Ranges are given out in order, so zones go round in turn, from the first at 10.128.1.0/24.
    let first = bits(range.0.addr());
    let turn = first.unbounded_shr((range.0.max_prefix_len() - range.0.prefix_len()).into()) % ZONES.len() as u128;
    let labels = [
        ("beta.kubernetes.io/arch", ARCHITECTURE),
        ("beta.kubernetes.io/os", OPERATING_SYSTEM),
        ("kubernetes.io/arch", ARCHITECTURE),
        ("kubernetes.io/hostname", &name),
        ("kubernetes.io/os", OPERATING_SYSTEM),
        ("topology.kubernetes.io/region", "sim"),
        ("topology.kubernetes.io/zone", ZONES[(turn as usize + 2) % ZONES.len()]),
    ];
    for (key, value) in labels {
        // A node's name may be longer than a label can hold.
        if !node.view().metadata().labels().contains_key(key) && names::label_value(value).is_ok() {
            node.metadata().labels().insert(key, value);
        }
    }
}
