use std::sync::Arc;

use coracle_api::core::v1::{Pod, shape};
use coracle_object::quantity::Notation;
use coracle_object::{Quantity, Text};
use coracle_policy::resources::{effective_requests, requests_assuming};
use coracle_registry::Summary;
use coracle_volumes::Mount;

use super::{Disks, Term};
use crate::resources::Amounts;

/// What scoring takes a container to use of a resource that it does not ask for.
const ASSUMED: [(&str, Quantity); 2] = [
    ("cpu", Quantity::from_millis(100, Notation::Decimal)),
    ("memory", Quantity::from_units(200 << 20, Notation::Binary)),
];

/// What a pod takes up on its node, and what it asks of those who come after it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Footprint {
    pub(crate) priority: i32,
    pub(crate) requests: Amounts,
    /// CPU and memory, with something counted for each container that asks for none, so that those spread too.
    pub(crate) likely_use: [i64; 2],
    pub(crate) ports: Box<[HostPort]>,
    pub(crate) terms: Box<[Term]>,
    pub(crate) disks: Option<Arc<Disks>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostPort {
    number: i32,
    protocol: Text,
    /// `None` for every address.
    address: Option<Text>,
}

impl Summary for Footprint {
    type Shape = shape::Pod;

    fn of(pod: Pod<'_>) -> Self {
        let sidecars = pod.spec().init_containers().iter().filter(|container| container.is_sidecar());
        let ports = sidecars.chain(pod.spec().containers().iter()).flat_map(|container| container.ports().iter());
        let ports = ports.filter(|port| *port.host_port() > 0).map(|port| HostPort {
            number: *port.host_port(),
            protocol: port.protocol().get().into(),
            address: Some(*port.host_ip()).filter(|address| !matches!(*address, "" | "0.0.0.0")).map(Text::new),
        });
        let likely = requests_assuming(pod, &ASSUMED);
        let likely = |name| likely.get(name).copied().unwrap_or_default();
        Self {
            priority: pod.spec().priority().unwrap_or(0),
            requests: effective_requests(pod).into_iter().collect(),
            likely_use: [likely("cpu").millis(), likely("memory").units()],
            ports: ports.collect(),
            terms: Term::all_of(pod),
            disks: Disks::of(pod),
        }
    }
}

impl Footprint {
    pub(crate) fn mounts(&self) -> &[Mount] {
        self.disks.as_ref().map_or(&[], |disks| &disks.mounts)
    }
}

impl HostPort {
    pub(crate) fn number(&self) -> i32 {
        self.number
    }

    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        (self.number, &self.protocol) == (other.number, &other.protocol)
            && self.address.as_ref().zip(other.address.as_ref()).is_none_or(|(own, other)| own == other)
    }
}
