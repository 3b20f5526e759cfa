use std::net::IpAddr;

use coracle_api::core::v1::{Node, shape};
use coracle_registry::{Objects, Summary};
use ipnet::IpNet;

use crate::NODE_ANNOTATION;

const DOWN_ANNOTATION: &str = "coracle.sim/down";

/// Whether simulation is on.
pub(crate) fn is_any_simulated(nodes: &Objects<shape::Node>) -> bool {
    nodes.any(|node| node.summary::<Host>().is_simulated)
}

/// What simulation needs to know of any node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Host {
    pub(crate) is_simulated: bool,
    /// Simulated, and not silenced.
    pub(crate) is_up: bool,
    pub(crate) range: Option<PodRange>,
}

impl Summary for Host {
    type Shape = shape::Node;

    fn of(node: Node<'_>) -> Self {
        let is_set = |key| node.metadata().annotations().text(key) == Some("true");
        Self {
            is_simulated: is_set(NODE_ANNOTATION),
            is_up: is_set(NODE_ANNOTATION) && !is_set(DOWN_ANNOTATION),
            range: node.spec().pod_cidr().parse().ok().map(PodRange),
        }
    }
}

impl Host {
    /// Its range, if its pods are simulation's to run.
    pub(crate) fn running(self) -> Option<PodRange> {
        self.range.filter(|_| self.is_up)
    }
}

/// A node's addresses. The first is its own, and the rest are for its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodRange(pub(crate) IpNet);

impl PodRange {
    pub(crate) fn node_address(self) -> IpAddr {
        self.host(0).unwrap_or(self.0.addr())
    }

    pub(crate) fn pod_address(self, index: usize) -> Option<IpAddr> {
        self.host(index + 1)
    }

    fn host(self, index: usize) -> Option<IpAddr> {
        // In IPv6 the hosts begin with the network's own address.
        self.0.hosts().nth(index + usize::from(self.0.addr().is_ipv6()))
    }
}
