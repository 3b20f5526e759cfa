//! EndpointSlices that say something which no selector does.

use std::collections::BTreeMap;
use std::net::IpAddr;

use coracle_api::discovery::v1::shape::EndpointSlice;
use coracle_control::Name;
use coracle_object::{Text, address};
use coracle_registry::Stored;

use super::front::Front;
use crate::names::CLUSTER;
use crate::wire::octets;
use crate::wire::workload::{Health, NetworkMode, Ports, Workload};

#[derive(PartialEq)]
pub(super) struct Slice {
    pub(super) service: Name,
    ports: BTreeMap<Text, u32>,
    pub(super) pods: Vec<Name>,
    /// The endpoints that are not pods, and whether each is ready.
    others: BTreeMap<IpAddr, bool>,
}

impl Slice {
    pub(super) fn of(stored: &Stored<EndpointSlice>) -> Option<Self> {
        // The controller's own follow from selectors. Passing over them is what keeps a pod's change to one resource.
        if stored.label("endpointslice.kubernetes.io/managed-by") == Some("endpointslice-controller.k8s.io") {
            return None;
        }
        let (service, slice) = (stored.label("kubernetes.io/service-name")?, stored.decode());
        let slice = Some(slice.view()).filter(|slice| slice.address_type() != "FQDN")?;
        let ports = slice.ports().iter().filter(|port| port.protocol().is_none_or(|protocol| protocol == "TCP"));
        let ports =
            ports.filter_map(|it| Some((Text::new(it.name().unwrap_or_default()), (*it.port())?.unsigned_abs())));
        let (mut pods, mut others) = (Vec::new(), BTreeMap::new());
        for endpoint in slice.endpoints().iter() {
            if let Some(pod) = endpoint.target_ref().filter(|target| target.kind() == "Pod") {
                let namespace = if pod.namespace().is_empty() { stored.namespace() } else { *pod.namespace() };
                pods.push(Name::new(namespace, &pod.name()));
            } else if let Some(address) = endpoint.addresses().texts().next().and_then(address::ip) {
                others.insert(address, endpoint.conditions().ready() != Some(false));
            }
        }
        Some(Self { service: Name::new(stored.namespace(), service), ports: ports.collect(), pods, others })
    }

    pub(super) fn ports_behind(&self, service: &Front) -> Ports {
        service.ports_by(|port| self.ports.get(&port.name).copied())
    }

    /// Nothing is known of them but an address, so they have no identity and no policy.
    pub(super) fn workloads(&self, Name { namespace, name }: &Name) -> impl Iterator<Item = Workload> {
        self.others.iter().map(move |(address, is_ready)| Workload {
            uid: format!("{CLUSTER}/discovery.k8s.io/EndpointSlice/{namespace}/{name}/{address}"),
            name: name.to_string(),
            namespace: namespace.to_string(),
            addresses: vec![octets(*address)],
            health: if *is_ready { Health::Healthy } else { Health::Unhealthy }.into(),
            network_mode: NetworkMode::Host.into(),
            ..Workload::default()
        })
    }
}
