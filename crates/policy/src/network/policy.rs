use std::net::IpAddr;
use std::ops::RangeInclusive;

use coracle_api::networking::v1::{NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort};
use coracle_api::{IntOrText, Items};
use coracle_object::selector::LabelSelector;
use coracle_object::{Text, address};
use ipnet::IpNet;

use super::{Pod, Protocol};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    Ingress,
    Egress,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub namespace: Text,
    pub name: Text,
    pods: LabelSelector,
    ingress: Option<Vec<Rule>>,
    egress: Option<Vec<Rule>>,
}

/// Allows any of its peers on any of its ports. An empty list stands for all.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub peers: Vec<Peer>,
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Peer {
    /// With no selector of namespaces, those in the policy's own.
    Pods {
        namespaces: Option<LabelSelector>,
        pods: LabelSelector,
    },
    Block(Block),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub range: IpNet,
    pub except: Vec<IpNet>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub protocol: Protocol,
    pub numbers: Ports,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ports {
    Range(RangeInclusive<u16>),
    /// Whichever the destination pod calls so.
    Named(Text),
}

impl Policy {
    /// What cannot be read errs towards closing: such a rule allows nothing, and such a selector isolates every pod.
    pub fn of(policy: NetworkPolicy<'_>) -> Self {
        let (spec, types) = (policy.spec(), policy.spec().policy_types());
        let has_ingress = types.is_empty() || types.contains("Ingress");
        let has_egress = types.contains("Egress") || types.is_empty() && !spec.egress().is_empty();
        let pods = spec.pod_selector().parse().ok();
        let ingress = spec.ingress().iter().filter(|_| pods.is_some()).map(|it| Rule::of(it.from(), it.ports()));
        let egress = spec.egress().iter().filter(|_| pods.is_some()).map(|it| Rule::of(it.to(), it.ports()));
        Self {
            namespace: Text::new(*policy.metadata().namespace()),
            name: Text::new(*policy.metadata().name()),
            ingress: has_ingress.then(|| ingress.collect()),
            egress: has_egress.then(|| egress.collect()),
            pods: pods.unwrap_or_default(),
        }
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        pod.namespace == self.namespace && !pod.is_on_host_network && self.pods.matches_map(&pod.labels)
    }

    /// `None` if the policy says nothing of this direction. An empty list allows nothing.
    pub fn rules(&self, direction: Direction) -> Option<&[Rule]> {
        match direction {
            Direction::Ingress => self.ingress.as_deref(),
            Direction::Egress => self.egress.as_deref(),
        }
    }
}

impl Rule {
    fn of<'a>(peers: Items<'a, NetworkPolicyPeer<'a>>, ports: Items<'a, NetworkPolicyPort<'a>>) -> Self {
        let nobody = Peer::Block(Block { range: IpNet::default(), except: vec![IpNet::default()] });
        let peers = peers.iter().map(Peer::of).collect::<Option<_>>();
        match peers.zip(ports.iter().map(Port::of).collect::<Option<_>>()) {
            Some((peers, ports)) => Self { peers, ports },
            None => Self { peers: vec![nobody], ports: Vec::new() },
        }
    }
}

impl Peer {
    fn of(peer: NetworkPolicyPeer<'_>) -> Option<Self> {
        if let Some(block) = peer.ip_block().get() {
            let except = block.except().texts().map(address::cidr).collect::<Option<_>>()?;
            return Some(Self::Block(Block { range: address::cidr(&block.cidr())?, except }));
        }
        peer.namespace_selector().get().or(peer.pod_selector().get())?;
        let namespaces = peer.namespace_selector().get().map(|selector| selector.parse()).transpose().ok()?;
        Some(Self::Pods { namespaces, pods: peer.pod_selector().or_blank().parse().ok()? })
    }
}

impl Block {
    pub fn contains(&self, address: IpAddr) -> bool {
        self.range.contains(&address) && !self.except.iter().any(|range| range.contains(&address))
    }
}

impl Port {
    fn of(port: NetworkPolicyPort<'_>) -> Option<Self> {
        let numbers = match port.port().get() {
            None => Ports::Range(0..=u16::MAX),
            Some(IntOrText::Text(name)) => Ports::Named(name.into()),
            Some(IntOrText::Int(first)) => {
                let last = port.end_port().get().unwrap_or(first).max(first);
                Ports::Range(first.try_into().ok()?..=last.try_into().ok()?)
            }
        };
        Some(Self { protocol: Protocol::named(port.protocol().get().unwrap_or_default())?, numbers })
    }
}
