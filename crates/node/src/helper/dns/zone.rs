//! The records that Services and their endpoints stand for.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use coracle_api::core::v1;
use coracle_api::discovery::v1::EndpointSlice;
use coracle_object::{Text, address};
use hickory_proto::rr::rdata::{CNAME, PTR, SOA, SRV, TXT};
use hickory_proto::rr::{Name, RData};
use itertools::Itertools;

use crate::layout::DOMAIN;

pub(super) const TTL: u32 = 5;

#[derive(PartialEq)]
pub struct Service {
    name: Name,
    target: Target,
    ports: Vec<Port>,
}

#[derive(PartialEq)]
enum Target {
    Addresses(Vec<IpAddr>),
    Headless,
    Alias(Name),
}

/// The ready part of an EndpointSlice.
#[derive(PartialEq)]
pub struct Slice {
    service: Name,
    /// Each with its own name.
    endpoints: Vec<(Name, IpAddr)>,
    ports: Vec<Port>,
}

/// One that has a name.
#[derive(PartialEq)]
struct Port {
    /// `_http._tcp.` and the Service's.
    name: Name,
    number: u16,
}

/// `None` for one that is too long for DNS.
fn name_of(text: &str) -> Option<Name> {
    let labels = text.trim_end_matches('.').split('.').map(str::as_bytes);
    Name::from_labels(labels).ok()
}

impl Port {
    fn new(service: &Name, name: &str, protocol: &str, number: i32) -> Option<Self> {
        let labels = [name, protocol].map(|word| format!("_{}", word.to_ascii_lowercase()));
        let full = Name::from_labels(labels.iter().map(String::as_bytes).chain(service.iter())).ok()?;
        (!name.is_empty()).then_some(Self { name: full, number: number.try_into().ok()? })
    }

    fn record(&self, target: &Name) -> (Name, RData) {
        (self.name.clone(), RData::SRV(SRV::new(0, 100, self.number, target.clone())))
    }
}

impl Service {
    pub fn of(service: v1::Service<'_>) -> Option<Self> {
        let (metadata, spec) = (service.metadata(), service.spec());
        let name = name_of(&format!("{}.{}.svc.{DOMAIN}", *metadata.name(), *metadata.namespace()))?;
        let target = match (*spec.type_(), *spec.cluster_ip()) {
            ("ExternalName", _) => Target::Alias(name_of(&spec.external_name())?),
            (_, "None") => Target::Headless,
            _ => Target::Addresses(spec.cluster_ips().texts().filter_map(address::ip).collect()),
        };
        let ports =
            spec.ports().iter().filter_map(|port| Port::new(&name, &port.name(), &port.protocol(), *port.port()));
        Some(Self { ports: ports.collect(), name, target })
    }
}

impl Slice {
    pub fn of(slice: EndpointSlice<'_>) -> Option<Self> {
        let (namespace, labels) = (*slice.metadata().namespace(), slice.metadata().labels());
        let service = name_of(&format!("{}.{namespace}.svc.{DOMAIN}", labels.text("kubernetes.io/service-name")?))?;
        let ready = slice.endpoints().iter().filter(|endpoint| endpoint.conditions().ready() != Some(false));
        let endpoints = ready.filter_map(|endpoint| {
            let address = address::ip(endpoint.addresses().texts().next()?)?;
            let host = endpoint
                .hostname()
                .get()
                .map_or_else(|| address.to_string().replace(['.', ':'], "-").into(), Text::new);
            Some((service.prepend_label(host.as_bytes()).ok()?, address))
        });
        let ports = slice.ports().iter();
        let ports = ports
            .filter_map(|port| Port::new(&service, port.name().get()?, port.protocol().get()?, port.port().get()?));
        Some(Self { endpoints: endpoints.collect(), ports: ports.collect(), service })
    }
}

pub struct Zone {
    origin: Name,
    /// A name that only has others beneath it has an empty list.
    records: HashMap<Name, Vec<RData>>,
}

impl Zone {
    pub fn new<'a>(services: impl Iterator<Item = &'a Service>, slices: impl Iterator<Item = &'a Slice>) -> Self {
        let slices = slices.into_group_map_by(|slice| &slice.service);
        let mut zone = Self { origin: origin(), records: HashMap::new() };
        let version = name_of(&format!("dns-version.{DOMAIN}")).unwrap_or_default();
        let mut records = vec![(origin(), start_of_authority())];
        records.extend(TXT::try_new([*b"1.1.0"].into_iter()).map(|text| (version, RData::TXT(text))));
        let host = |name: &Name, address: IpAddr| {
            [(name.clone(), address.into()), (address.into(), RData::PTR(PTR(name.clone())))]
        };
        for Service { name, target, ports } in services {
            match target {
                Target::Alias(alias) => records.push((name.clone(), RData::CNAME(CNAME(alias.clone())))),
                Target::Addresses(addresses) => {
                    records.extend(addresses.iter().flat_map(|address| host(name, *address)));
                    records.extend(ports.iter().map(|port| port.record(name)));
                }
                Target::Headless => {
                    for Slice { endpoints, ports, .. } in slices.get(name).into_iter().flatten() {
                        for (own_name, address) in endpoints {
                            records.push((name.clone(), (*address).into()));
                            records.extend(host(own_name, *address));
                            records.extend(ports.iter().map(|port| port.record(own_name)));
                        }
                    }
                }
            }
        }
        records.into_iter().unique().for_each(|(name, data)| zone.add(name, data));
        zone
    }

    fn add(&mut self, name: Name, data: RData) {
        let mut parent = name.base_name();
        while self.origin.zone_of(&parent) && !self.records.contains_key(&parent) {
            self.records.insert(parent.clone(), Vec::new());
            parent = parent.base_name();
        }
        self.records.entry(name).or_default().push(data);
    }

    /// `None` if there is no such name.
    pub(super) fn records(&self, name: &Name) -> Option<Vec<RData>> {
        self.records.get(name).cloned().or_else(|| self.pod_records(name))
    }

    /// `10-0-0-1.NAMESPACE.pod` is 10.0.0.1, whether or not a pod has that address.
    fn pod_records(&self, name: &Name) -> Option<Vec<RData>> {
        let own_labels = name.iter().count().checked_sub(self.origin.iter().count());
        let labels = name.iter().take(own_labels.filter(|_| self.origin.zone_of(name))?).collect_vec();
        match labels.split_last().filter(|(last, _)| last.eq_ignore_ascii_case(b"pod"))?.1 {
            [] | [_] => Some(Vec::new()),
            [host, _] => {
                let host = str::from_utf8(host).ok()?;
                let old = host.replace('-', ".").parse::<Ipv4Addr>().map(IpAddr::from);
                Some(vec![old.or_else(|_| host.replace('-', ":").parse::<Ipv6Addr>().map(IpAddr::from)).ok()?.into()])
            }
            _ => None,
        }
    }
}

pub(super) fn origin() -> Name {
    name_of(DOMAIN).unwrap_or_default()
}

pub(super) fn start_of_authority() -> RData {
    let [server, keeper] =
        ["ns.dns", "hostmaster"].map(|host| name_of(&format!("{host}.{DOMAIN}")).unwrap_or_default());
    RData::SOA(SOA::new(server, keeper, 1, 7200, 1800, 86400, TTL))
}
