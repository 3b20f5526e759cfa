//! What NetworkPolicies say of a connection, and which of them said it.
//!
//! Where Kubernetes leaves the answer to the network, this gives that of coracle's nodes: a pod on the host's network is
//! just its node's address, and an `ipBlock` covers pods' addresses like any others.

mod pod;
mod policy;

use std::collections::BTreeMap;
use std::net::IpAddr;

use coracle_object::{Map, Text};
pub use pod::{Pod, Protocol};
pub use policy::{Block, Direction, Peer, Policy, Port, Ports, Rule};

/// One end of a connection.
#[derive(Clone, Copy, Debug)]
pub enum Party<'a> {
    Pod(&'a Pod),
    /// An address that is no pod's.
    Address(IpAddr),
}

/// The opening of a connection, after any Service's address has been replaced by an endpoint's.
#[derive(Clone, Copy, Debug)]
pub struct Connection<'a> {
    pub from: Party<'a>,
    pub to: Party<'a>,
    pub protocol: Protocol,
    pub port: u16,
}

/// Both ends must agree to a connection.
#[derive(Debug, PartialEq)]
pub struct Verdict<'a> {
    pub egress: Decision<'a>,
    pub ingress: Decision<'a>,
}

#[derive(Debug, PartialEq)]
pub enum Decision<'a> {
    /// No policy selects this end for this direction.
    Open,
    /// A pod cannot be kept from itself or from its own node.
    Local,
    /// The first rule that allows it, as an index into the policy's `ingress` or `egress`.
    Allowed { policy: &'a Policy, rule: usize },
    /// These select the pod, and none of their rules allows it.
    Denied { policies: Vec<&'a Policy> },
}

impl Verdict<'_> {
    pub fn is_allowed(&self) -> bool {
        self.egress.is_allowed() && self.ingress.is_allowed()
    }
}

impl Decision<'_> {
    pub fn is_allowed(&self) -> bool {
        !matches!(self, Self::Denied { .. })
    }
}

/// A cluster's policies, and the labels of its namespaces.
#[derive(Default)]
pub struct Network<'a> {
    policies: BTreeMap<&'a str, Vec<&'a Policy>>,
    namespace_labels: BTreeMap<&'a str, &'a Map>,
}

impl<'a> Network<'a> {
    pub fn new(
        policies: impl IntoIterator<Item = &'a Policy>,
        namespace_labels: impl IntoIterator<Item = (&'a str, &'a Map)>,
    ) -> Self {
        let mut network = Self { namespace_labels: namespace_labels.into_iter().collect(), ..Self::default() };
        for policy in policies {
            network.policies.entry(&policy.namespace).or_default().push(policy);
        }
        network
    }

    pub fn judge(&self, connection: Connection<'_>) -> Verdict<'a> {
        Verdict {
            egress: self.decide(Direction::Egress, connection),
            ingress: self.decide(Direction::Ingress, connection),
        }
    }

    /// The policies that close a pod, in one direction, to all that they do not allow.
    pub fn isolating(&self, pod: &Pod, direction: Direction) -> Vec<&'a Policy> {
        let nearby = self.policies.get(pod.namespace.as_str()).into_iter().flatten().copied();
        nearby.filter(|policy| policy.rules(direction).is_some() && policy.selects(pod)).collect()
    }

    /// Whether a peer of a policy in the namespace `home` picks a pod by labels.
    pub fn picks(&self, peer: &Peer, home: &Text, pod: &Pod) -> bool {
        let Peer::Pods { namespaces, pods } = peer else { return false };
        let is_in_namespace = namespaces.as_ref().map_or(pod.namespace == *home, |selector| {
            self.namespace_labels.get(pod.namespace.as_str()).is_some_and(|labels| selector.matches_map(labels))
        });
        is_in_namespace && !pod.is_on_host_network && pods.matches_map(&pod.labels)
    }

    fn decide(&self, direction: Direction, connection: Connection<'_>) -> Decision<'a> {
        let (own, other) = match direction {
            Direction::Ingress => (connection.to, connection.from),
            Direction::Egress => (connection.from, connection.to),
        };
        let Party::Pod(own) = own else { return Decision::Open };
        let policies = self.isolating(own, direction);
        if policies.is_empty() {
            return Decision::Open;
        } else if other.is_local_to(own) {
            return Decision::Local;
        }
        let is_other = |peer: &Peer| match (peer, other) {
            (Peer::Block(block), _) => other.address_towards(own).is_some_and(|address| block.contains(address)),
            (_, Party::Pod(pod)) => self.picks(peer, &own.namespace, pod),
            (_, Party::Address(_)) => false,
        };
        let allows = |rule: &Rule| {
            (rule.peers.is_empty() || rule.peers.iter().any(is_other))
                && (rule.ports.is_empty() || rule.ports.iter().any(|port| connection.is_to(port)))
        };
        let allowed = policies.iter().copied().find_map(|policy| {
            Some(Decision::Allowed { policy, rule: policy.rules(direction)?.iter().position(allows)? })
        });
        allowed.unwrap_or(Decision::Denied { policies })
    }
}

impl Party<'_> {
    fn is_local_to(self, own: &Pod) -> bool {
        match self {
            Self::Pod(pod) if pod.is_on_host_network => !pod.node.is_empty() && pod.node == own.node,
            Self::Pod(pod) => (&pod.namespace, &pod.name) == (&own.namespace, &own.name),
            Self::Address(address) => own.node_addresses.contains(&address),
        }
    }

    /// A pod with two addresses uses the one in the family of the other's first.
    fn address_towards(self, own: &Pod) -> Option<IpAddr> {
        let is_usable = |address: &IpAddr| own.addresses.first().is_none_or(|it| it.is_ipv4() == address.is_ipv4());
        match self {
            Self::Pod(pod) => pod.addresses.iter().copied().find(is_usable),
            Self::Address(address) => Some(address),
        }
    }
}

impl Connection<'_> {
    fn is_to(self, port: &Port) -> bool {
        port.protocol == self.protocol
            && match (&port.numbers, self.to) {
                (Ports::Range(range), _) => range.contains(&self.port),
                (Ports::Named(name), Party::Pod(pod)) => pod.ports_named(name, self.protocol).any(|it| it == self.port),
                (Ports::Named(_), Party::Address(_)) => false,
            }
    }
}
