use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use coracle_api::core::v1::{Node, shape};
use coracle_registry::{Objects, Summary};
use ipnet::IpNet;

use crate::node::is_registered;
use crate::{DOWN_ANNOTATION, NODE_ANNOTATION};

const PODS_IN_USUAL_RANGE: i64 = 253;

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
    /// Whether it has its labels and its first status.
    is_registered: bool,
    pub(crate) range: Option<PodRange>,
    /// Whether it takes more pods than a range of the usual size has addresses for.
    pub(crate) may_overflow: bool,
}

impl Summary for Host {
    type Shape = shape::Node;

    fn of(node: Node<'_>) -> Self {
        let is_set = |key| node.metadata().annotations().text(key) == Some("true");
        Self {
            is_simulated: is_set(NODE_ANNOTATION),
            is_up: is_set(NODE_ANNOTATION) && !is_set(DOWN_ANNOTATION),
            is_registered: is_registered(node),
            range: node.spec().pod_cidr().parse().ok().map(PodRange),
            may_overflow: node.status().capacity().get("pods").is_some_and(|pods| pods.units() > PODS_IN_USUAL_RANGE),
        }
    }
}

impl Host {
    /// Its range, if its pods are simulation's to run.
    pub(crate) fn running(self) -> Option<PodRange> {
        self.range.filter(|_| self.is_up && self.is_registered)
    }
}

/// A node's addresses. The first is its own, and the rest are for its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodRange(pub(crate) IpNet);

impl PodRange {
    /// For the pods that their node's range has no room for. It is reserved space, and so clear of Services and hosts.
    pub(crate) const OVERFLOW: Self = Self(IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(240, 0, 0, 0)), 12));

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

/// An address in the first of a node's ranges, and then the one at the same place in its other range. That keeps the
/// second ones apart with no record of those that are given out.
pub(crate) fn in_each_family(address: IpAddr, ranges: &[IpNet]) -> impl Iterator<Item = IpAddr> {
    let twin = || {
        let [first, second] = ranges else { return None };
        let number = bits(second.network()).checked_add(bits(address).checked_sub(bits(first.network()))?)?;
        let twin = match second {
            IpNet::V4(_) => IpAddr::V4(Ipv4Addr::from_bits(number.try_into().ok()?)),
            IpNet::V6(_) => IpAddr::V6(Ipv6Addr::from_bits(number)),
        };
        (first.contains(&address) && second.contains(&twin)).then_some(twin)
    };
    [address].into_iter().chain(twin())
}

pub(crate) fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}
