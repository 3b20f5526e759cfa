use std::net::IpAddr;

use coracle_api::core::v1::{self, ContainerPort};
use coracle_object::{Map, Text, address};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Tcp, Self::Udp, Self::Sctp];

    /// In either case. No name at all means TCP, as it does throughout the API.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|protocol| name.is_empty() || protocol.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
            Self::Sctp => "SCTP",
        }
    }
}

/// All of a pod that bears on its connections.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub namespace: Text,
    pub name: Text,
    pub labels: Map,
    pub node: Text,
    pub is_on_host_network: bool,
    /// None once it has finished, since another pod may then have them.
    pub addresses: Vec<IpAddr>,
    pub node_addresses: Vec<IpAddr>,
    named_ports: Vec<(Text, Protocol, u16)>,
}

impl Pod {
    pub fn of(pod: v1::Pod<'_>) -> Self {
        let (metadata, spec, status) = (pod.metadata(), pod.spec(), pod.status());
        let sidecars = spec.init_containers().iter().filter(|container| container.is_sidecar());
        let ports = spec.containers().iter().chain(sidecars).flat_map(|container| container.ports().iter());
        let named = |port: ContainerPort<'_>| {
            let name = Some(*port.name()).filter(|name| !name.is_empty())?;
            Some((name.into(), Protocol::named(&port.protocol())?, u16::try_from(*port.container_port()).ok()?))
        };
        let addresses = status.pod_ips().iter().filter(|_| !status.is_finished());
        Self {
            namespace: Text::new(*metadata.namespace()),
            name: Text::new(*metadata.name()),
            labels: metadata.labels().as_map().clone(),
            node: Text::new(*spec.node_name()),
            is_on_host_network: *spec.host_network(),
            addresses: addresses.filter_map(|entry| address::ip(&entry.ip())).collect(),
            node_addresses: status.host_ips().iter().filter_map(|entry| address::ip(&entry.ip())).collect(),
            named_ports: ports.filter_map(named).collect(),
        }
    }

    /// A pod on the host's network has none, since it counts as its node.
    pub fn ports_named(&self, name: &str, protocol: Protocol) -> impl Iterator<Item = u16> {
        let ports = self.named_ports.iter().filter(|_| !self.is_on_host_network);
        ports.filter(move |port| port.0 == name && port.1 == protocol).map(|port| port.2)
    }
}
