use coracle_api::core::v1::{Node, NodeAddressDraft, NodeDraft, NodeStatusDraft, NodeSystemInfoDraft};
use coracle_object::quantity::Notation::{Binary, Decimal};
use coracle_object::{Quantity, Text, ToText, text};
use coracle_registry::{PodRanges, Summary};
use jiff::Timestamp;

use super::registration::{ARCHITECTURE, OPERATING_SYSTEM};
use crate::RUNTIME;
use crate::digest::digest_of;
use crate::host::{PodRange, in_each_family};

/// The resources that a kubelet measures, and how much of each a node has unless it was made with another amount.
const USUAL_CAPACITY: [(&str, Quantity); 4] = [
    ("cpu", Quantity::from_units(32, Decimal)),
    ("ephemeral-storage", Quantity::from_units(512 << 30, Binary)),
    ("memory", Quantity::from_units(128 << 30, Binary)),
    ("pods", Quantity::from_units(110, Decimal)),
];

/// Each one's type, status, reason and message.
const CONDITIONS: [[&str; 4]; 4] = [
    ["MemoryPressure", "False", "KubeletHasSufficientMemory", "the simulated node has memory to spare"],
    ["DiskPressure", "False", "KubeletHasNoDiskPressure", "the simulated node has disk to spare"],
    ["PIDPressure", "False", "KubeletHasSufficientPID", "the simulated node has process IDs to spare"],
    ["Ready", "True", "KubeletReady", "the simulated node is ready"],
];

/// The capacity and the allocatable part of each of [`USUAL_CAPACITY`].
pub(crate) struct Machine([(Quantity, Quantity); 4]);

impl Machine {
    pub(crate) fn of(node: Node<'_>) -> Self {
        Self(USUAL_CAPACITY.map(|(name, usual)| {
            let [capacity, allocatable] =
                [node.status().capacity(), node.status().allocatable()].map(|all| Some(*all.get(name)?));
            let capacity = capacity.or(allocatable).unwrap_or(usual);
            (capacity, allocatable.unwrap_or(capacity))
        }))
    }
}

/// Puts right the parts of a node's status that a kubelet owns. If none was wrong, nothing changes.
pub(crate) fn report(node: &mut NodeDraft, machine: &Machine, range: PodRange, now: Timestamp) {
    let old = node.clone();
    let (name, status) = (*old.view().metadata().name(), node.status());
    report_resources(status, machine);
    let address = |type_: &str, address: Text| {
        NodeAddressDraft::build(|entry| {
            entry.type_().set(type_);
            entry.address().set(address);
        })
    };
    let ranges = PodRanges::of(old.view()).0;
    let internal = in_each_family(range.node_address(), &ranges).map(|ip| address("InternalIP", ip.to_smolstr()));
    status.addresses().set(Vec::from_iter(internal.chain([address("Hostname", name.into())])));
    status.daemon_endpoints().kubelet_endpoint().port().set(10250);
    *status.node_info() = system(name);
    for [type_, holds, reason, message] in CONDITIONS {
        let condition = status.condition(type_);
        if condition.view().status() != holds {
            condition.last_transition_time().set(now);
        }
        condition.status().set(holds);
        condition.reason().set(reason);
        condition.message().set(message);
    }
    if status.view() != old.view().status() {
        CONDITIONS.iter().for_each(|[type_, ..]| status.condition(type_).last_heartbeat_time().set(now));
    }
}

/// Any other resource in the capacity is someone else's to state, and all of it is allocatable.
fn report_resources(status: &mut NodeStatusDraft, machine: &Machine) {
    let stated = status.clone();
    status.allocatable().set(stated.view().capacity());
    for ((name, _), (capacity, allocatable)) in USUAL_CAPACITY.into_iter().zip(machine.0) {
        status.capacity().insert(name, capacity);
        status.allocatable().insert(name, allocatable);
    }
}

fn system(name: &str) -> NodeSystemInfoDraft {
    let uuid = |hex: &str| text!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]);
    let digest = digest_of(&[name]);
    let (machine, boot) = digest.split_at(32);
    NodeSystemInfoDraft::build(|system| {
        system.machine_id().set(machine);
        system.system_uuid().set(uuid(machine));
        system.boot_id().set(uuid(boot));
        system.kernel_version().set("6.12.0");
        system.os_image().set("Simulated by coracle");
        system.container_runtime_version().set(text!("{RUNTIME}{}", env!("CARGO_PKG_VERSION")));
        system.kubelet_version().set(coracle_api::KUBERNETES_VERSION);
        system.operating_system().set(OPERATING_SYSTEM);
        system.architecture().set(ARCHITECTURE);
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_keeps_the_size_that_it_was_made_with() {
        for (stated, capacity, allocatable) in [
            ("{}", "32 512Gi 128Gi 110", "32 512Gi 128Gi 110"),
            (
                "{capacity: {cpu: 4, a.b/gpu: 2}, allocatable: {cpu: 3, a.b/gone: 1}}",
                "2 4 512Gi 128Gi 110",
                "2 3 512Gi 128Gi 110",
            ),
            ("{allocatable: {pods: 5}}", "32 512Gi 128Gi 5", "32 512Gi 128Gi 5"),
        ] {
            let mut node = NodeDraft::from_yaml(&format!("status: {stated}")).unwrap();
            let (machine, range) = (Machine::of(node.view()), PodRange("10.0.0.0/24".parse().unwrap()));
            report(&mut node, &machine, range, Timestamp::constant(1, 0));
            let status = node.view().status();
            let amounts = [status.capacity(), status.allocatable()]
                .map(|all| Vec::from_iter(all.iter().map(|(_, amount)| amount.to_string())).join(" "));
            assert_eq!(amounts, [capacity, allocatable]);

            let mut again = node.clone();
            report(&mut again, &machine, range, Timestamp::constant(2, 0));
            assert_eq!(again, node);
        }
    }
}
