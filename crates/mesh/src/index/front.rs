//! Services and ServiceEntries, which are alike to the mesh: hostnames and ports in front of some workloads.

use coracle_api::IntOrText;
use coracle_api::core::v1::{Service, ServiceSpec, shape};
use coracle_object::selector::LabelSelector;
use coracle_object::{Text, text};
use coracle_registry::Stored;
use coracle_store::Header;
use itertools::Itertools;
use jiff::Timestamp;

use super::member::Member;
use crate::kinds::networking::{Endpoint, Resolution, ServiceEntry};
use crate::kinds::{pairs, selector_of};
use crate::names::CLUSTER;
use crate::policy::address_or_range;
use crate::review::is_host;
use crate::wire::octets;
use crate::wire::workload::{self as wire, Balancing, BalancingMode, Families, HealthPolicy, Nearness, NetworkAddress};

#[derive(PartialEq)]
pub(super) struct Front {
    /// Its namespace and labels.
    pub(super) header: Header,
    pub(super) created: Option<Timestamp>,
    pub(super) hosts: Vec<(Text, Vec<NetworkAddress>)>,
    pub(super) ports: Vec<Port>,
    pub(super) selector: Option<LabelSelector>,
    /// Those that are written in it. One may be behind just one of its hosts.
    pub(super) endpoints: Vec<(Member, Option<Text>)>,
    /// What all its hosts have in common.
    pub(super) shared: wire::Service,
}

#[derive(PartialEq)]
pub(super) struct Port {
    pub(super) name: Text,
    pub(super) number: u32,
    target: Target,
}

#[derive(PartialEq)]
enum Target {
    Number(u32),
    Name(Text),
}

impl Front {
    /// `None` for a Service that is only another name in DNS.
    pub(super) fn of_service(stored: &Stored<shape::Service>) -> Option<Self> {
        let service = stored.decode();
        let (service, spec) = (service.view(), service.view().spec());
        if spec.type_() == "ExternalName" {
            return None;
        }
        let hostname = text!("{}.{}.svc.cluster.local", stored.name(), stored.namespace());
        let ports = spec.ports().iter().filter(|port| port.protocol() == "TCP").map(|port| Port {
            name: Text::new(*port.name()),
            number: port.port().unsigned_abs(),
            target: match *port.target_port() {
                IntOrText::Int(number) => Target::Number(number.unsigned_abs()),
                IntOrText::Text(name) => Target::Name(name.into()),
            },
        });
        let selector = selector_of(spec.selector().iter().map(|(key, value)| (key, *value)));
        Some(Self {
            header: Header::clone(stored),
            created: *service.metadata().creation_timestamp(),
            hosts: vec![(hostname, network_addresses(spec.cluster_ips().texts()))],
            ports: ports.collect(),
            selector: selector.filter(|selector| !selector.is_empty()),
            endpoints: Vec::new(),
            shared: wire::Service {
                balancing: balancing(service),
                families: families(spec).into(),
                ..Default::default()
            },
        })
    }

    pub(super) fn of_entry(entry: &ServiceEntry) -> Self {
        let ServiceEntry { metadata, spec, status } = entry;
        let numbered = entry.hosts_to_number().collect_vec();
        let hosts = spec.hosts.iter().filter(|host| is_host(host)).unique().map(|host| {
            let given = status.addresses.iter().filter(|given| given.host == *host && numbered.contains(&host));
            let addresses = spec.addresses.iter().chain(given.map(|given| &given.value));
            (host.clone(), network_addresses(addresses.map(Text::as_str)))
        });
        let ports = spec.ports.iter().map(|port| Port {
            name: port.name.clone(),
            number: port.number,
            target: Target::Number(port.target_port.unwrap_or(port.number)),
        });
        let selector = spec.workload_selector.as_ref().and_then(|selector| selector_of(pairs(&selector.labels)));
        let passing = Balancing { mode: BalancingMode::Passthrough.into(), ..Balancing::default() };
        let balancing = match spec.resolution {
            Resolution::None => Some(passing),
            _ => nearest_first(metadata.annotation(DISTRIBUTION)),
        };
        Self {
            header: metadata.header_with(&metadata.labels),
            created: metadata.creation_timestamp.as_deref().and_then(coracle_object::time::parse),
            hosts: hosts.collect(),
            ports: ports.collect(),
            selector: selector.filter(|selector| !selector.is_empty()),
            endpoints: endpoints(entry),
            shared: wire::Service {
                subject_alt_names: spec.subject_alt_names.clone(),
                balancing,
                ..Default::default()
            },
        }
    }

    /// A target that is a name is 0 here, and each workload gives its own number for it.
    pub(super) fn own_ports(&self) -> Vec<wire::Port> {
        self.ports_by(|port| Some(if let Target::Number(number) = port.target { number } else { 0 })).ports
    }

    pub(super) fn ports_to(&self, member: &Member) -> wire::Ports {
        self.ports_by(|port| match &port.target {
            Target::Name(name) => member.port(name),
            Target::Number(number) => {
                Some(member.port(&port.name).filter(|_| member.overrides_ports).unwrap_or(*number))
            }
        })
    }

    /// Those that have a `target`.
    pub(super) fn ports_by(&self, target: impl Fn(&Port) -> Option<u32>) -> wire::Ports {
        let mapped = |port: &Port| Some(wire::Port { service_port: port.number, target_port: target(port)? });
        wire::Ports { ports: self.ports.iter().filter_map(mapped).collect() }
    }
}

fn endpoints(ServiceEntry { metadata, spec, .. }: &ServiceEntry) -> Vec<(Member, Option<Text>)> {
    let uid = |last: &str| {
        format!("{CLUSTER}/networking.istio.io/ServiceEntry/{}/{}/{last}", metadata.namespace, metadata.name)
    };
    if spec.resolution == Resolution::Dns && spec.endpoints.is_empty() && spec.workload_selector.is_none() {
        let looked_up = spec.hosts.iter().unique().filter(|host| !host.starts_with('*')).filter_map(|host| {
            let endpoint = Endpoint { address: host.to_string(), ..Endpoint::default() };
            Some((Member::of_endpoint(uid(host), metadata, &endpoint.labels, &endpoint)?, Some(host.clone())))
        });
        return looked_up.collect();
    }
    let uses = spec.endpoints.iter().counts_by(|endpoint| &endpoint.address);
    let written = spec.endpoints.iter().enumerate().filter_map(|(at, endpoint)| {
        let address = &endpoint.address;
        let uid = if uses.get(address) == Some(&1) { uid(address) } else { uid(&format!("{address}/{at}")) };
        Some((Member::of_endpoint(uid, metadata, &endpoint.labels, endpoint)?, None))
    });
    written.collect()
}

fn network_addresses<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<NetworkAddress> {
    let addresses = texts.filter_map(address_or_range).map(|range| NetworkAddress {
        network: String::new(),
        address: octets(range.network()),
        length: (range.prefix_len() < range.max_prefix_len()).then(|| range.prefix_len().into()),
    });
    addresses.collect()
}

fn families(spec: ServiceSpec<'_>) -> Families {
    match ["IPv4", "IPv6"].map(|family| spec.ip_families().contains(family)) {
        [true, true] => Families::Dual,
        [true, false] => Families::Ipv4,
        [false, true] => Families::Ipv6,
        [false, false] => Families::Automatic,
    }
}

const DISTRIBUTION: &str = "networking.istio.io/traffic-distribution";

fn balancing(service: Service<'_>) -> Option<Balancing> {
    let spec = service.spec();
    let mut balancing = if spec.internal_traffic_policy() == Some("Local") {
        Some(preferring(BalancingMode::Strict, &[Nearness::Node]))
    } else {
        nearest_first(spec.traffic_distribution().or(service.metadata().annotations().text(DISTRIBUTION)))
    };
    if *spec.publish_not_ready_addresses() {
        balancing.get_or_insert_default().health_policy = HealthPolicy::AllowAll.into();
    }
    balancing
}

fn nearest_first(distribution: Option<&str>) -> Option<Balancing> {
    use Nearness::{Network, Node, Region, Subzone, Zone};
    let preferences: &[Nearness] = match distribution? {
        "PreferNetwork" => &[Network],
        "PreferClose" | "PreferSameZone" => &[Network, Region, Zone],
        "PreferSameNode" => &[Network, Region, Zone, Subzone, Node],
        _ => return None,
    };
    Some(preferring(BalancingMode::Failover, preferences))
}

fn preferring(mode: BalancingMode, preferences: &[Nearness]) -> Balancing {
    let preferences = preferences.iter().map(|nearness| (*nearness).into()).collect();
    Balancing { preferences, mode: mode.into(), ..Balancing::default() }
}
