//! A pod as a Service sees it.

use std::net::IpAddr;

use coracle_api::IntOrText;
use coracle_api::core::v1::{ObjectReferenceDraft, Pod, Service, ServicePort, shape};
use coracle_kinds::service::family_of;
use coracle_object::{Text, ToText, address};
use coracle_registry::{Stored, Summary};
use coracle_store::Header;
use jiff::Timestamp;

use super::subsets::Port;

#[derive(Clone, PartialEq)]
pub(super) struct Backend {
    addresses: Box<[IpAddr]>,
    pub(super) is_ready: bool,
    pub(super) readiness_changed: Option<Timestamp>,
    /// Its hostname and subdomain.
    host: Option<Box<[Text; 2]>>,
    named_ports: Box<[NamedPort]>,
}

#[derive(Clone, PartialEq)]
struct NamedPort {
    name: Text,
    protocol: Text,
    number: i32,
}

impl Summary for Backend {
    type Shape = shape::Pod;

    fn of(pod: Pod<'_>) -> Self {
        let (spec, status) = (pod.spec(), pod.status());
        let running = spec.containers().iter().chain(spec.init_containers().iter().filter(|each| each.is_sidecar()));
        let named = running.flat_map(|container| container.ports().iter()).filter(|port| !port.name().is_empty());
        let named_ports = named.map(|port| NamedPort {
            name: Text::new(*port.name()),
            protocol: Text::new(*port.protocol()),
            number: *port.container_port(),
        });
        Self {
            addresses: status.pod_ips().iter().filter_map(|each| address::ip(&each.ip())).collect(),
            is_ready: status.conditions().is_true("Ready"),
            readiness_changed: status.conditions().of_type("Ready").and_then(|ready| *ready.last_transition_time()),
            host: (!spec.hostname().is_empty()).then(|| Box::new([*spec.hostname(), *spec.subdomain()].map(Text::new))),
            named_ports: named_ports.collect(),
        }
    }
}

impl Backend {
    /// `None` for a pod that has no address or has finished, which its header tells.
    pub(super) fn behind(pod: &Stored<shape::Pod>) -> Option<&Self> {
        let has_address = pod.selectable("status.podIP").is_some_and(|address| !address.is_empty());
        let is_finished = || matches!(pod.selectable("status.phase").as_deref(), Some("Succeeded" | "Failed"));
        (has_address && !is_finished()).then(|| pod.summary())
    }

    pub(super) fn address(&self, family: &str) -> Option<Text> {
        self.addresses.iter().find(|address| family_of(**address) == family).map(ToText::to_smolstr)
    }

    /// A pod has a name only under the Service that it gives as its subdomain.
    pub(super) fn hostname(&self, service: Service<'_>) -> Option<&str> {
        let [hostname, subdomain] = self.host.as_deref()?;
        (subdomain == *service.metadata().name()).then_some(hostname)
    }

    /// Those of the Service's ports that the pod has, in order.
    pub(super) fn ports(&self, service: Service<'_>) -> Vec<Port> {
        let target = |port: ServicePort<'_>| match *port.target_port() {
            IntOrText::Int(number) => Some(number),
            IntOrText::Text(name) => {
                let is_meant = |own: &&NamedPort| own.name == name && own.protocol == *port.protocol();
                Some(self.named_ports.iter().find(is_meant)?.number)
            }
        };
        let ports = service.spec().ports().iter();
        let mut ports = Vec::from_iter(ports.filter_map(|port| Some(Port { number: target(port)?, ..Port::of(port) })));
        ports.sort();
        ports
    }
}

pub(super) fn reference_to(pod: &Header) -> ObjectReferenceDraft {
    ObjectReferenceDraft::build(|reference| {
        reference.kind().set("Pod");
        reference.namespace().set(pod.namespace());
        reference.name().set(pod.name());
        reference.uid().set(pod.uid());
    })
}
