//! Which Gateway, if any, the traffic to a service or a workload must pass through.

use coracle_api::meta::v1::LabelSelectorDraft;
use coracle_control::Name;
use coracle_object::selector::LabelSelector;
use coracle_object::{Text, address};
use coracle_store::Header;
use foldhash::HashMap;

use crate::kinds::Metadata;
use crate::kinds::gateway::{Gateway, Namespaces};
use crate::names::HBONE_PORT;
use crate::wire::octets;
use crate::wire::workload::{
    ApplicationProtocol, ApplicationTunnel, Destination, GatewayAddress, Hostname, NetworkAddress,
};

/// Marks the pods and the Service that make up a Gateway.
const PART_OF: &str = "gateway.networking.k8s.io/gateway-name";

/// What a Gateway may state, or else leave to its class.
#[derive(PartialEq)]
pub(super) struct Terms {
    traffic: Option<Text>,
    binding: Option<ApplicationTunnel>,
}

impl Terms {
    pub(super) fn of(metadata: &Metadata) -> Self {
        let binding = metadata.annotation("ambient.istio.io/waypoint-inbound-binding").and_then(|binding| {
            let (protocol, port) = binding.split_once('/').unwrap_or((binding, "0"));
            let protocol = if protocol == "PROXY" { ApplicationProtocol::Proxy } else { ApplicationProtocol::None };
            Some(ApplicationTunnel { protocol: protocol.into(), port: port.parse::<u16>().ok()?.into() })
        });
        Self { traffic: metadata.labels.get("istio.io/waypoint-for").cloned(), binding }
    }
}

#[derive(PartialEq)]
pub(super) struct Waypoint {
    pub(super) class: Text,
    terms: Terms,
    address: GatewayAddress,
    /// The namespaces that may use it. `None` admits just its own.
    admitted: Option<LabelSelector>,
}

impl Waypoint {
    /// `None` until it has an address.
    pub(super) fn of(Gateway { metadata, spec, status }: &Gateway) -> Option<Self> {
        let by_name = status.addresses.iter().find(|address| address.type_ == "Hostname").map(|address| {
            let (namespace, hostname) = (metadata.namespace.to_string(), address.value.to_string());
            Destination::Hostname(Hostname { namespace, hostname })
        });
        let by_number = status.addresses.iter().find_map(|it| address::ip(&it.value)).map(|address| {
            Destination::Address(NetworkAddress { address: octets(address), ..NetworkAddress::default() })
        });
        let listener = spec.listeners.iter().find(|listener| listener.protocol == "HBONE");
        Some(Self {
            class: spec.gateway_class_name.clone(),
            terms: Terms::of(metadata),
            address: GatewayAddress { destination: Some(by_name.or(by_number)?), port: HBONE_PORT },
            admitted: listener.and_then(|listener| admitted(&listener.allowed_routes.namespaces)),
        })
    }
}

fn admitted(Namespaces { from, selector }: &Namespaces) -> Option<LabelSelector> {
    match from.as_str() {
        "All" => Some(LabelSelector::default()),
        "Selector" => LabelSelectorDraft::from_yaml(&selector.as_ref()?.to_string()).ok()?.view().parse().ok(),
        _ => None,
    }
}

#[derive(Default)]
pub(super) struct Waypoints {
    pub(super) gateways: HashMap<Name, Waypoint>,
    pub(super) classes: HashMap<Text, Terms>,
    pub(super) namespaces: HashMap<Text, Header>,
}

impl Waypoints {
    /// The Gateway that an object is part of or asks for, whether or not there is one.
    pub(super) fn named_by(&self, object: &Header) -> Option<Name> {
        if let Some(own) = object.label(PART_OF) {
            return Some(Name::new(object.namespace(), own));
        }
        let mut choosers = [Some(object), self.namespaces.get(object.namespace())].into_iter().flatten();
        let (chooser, name) = choosers.find_map(|chooser| Some((chooser, chooser.label("istio.io/use-waypoint")?)))?;
        let namespace = chooser.label("istio.io/use-waypoint-namespace").unwrap_or(object.namespace());
        (name != "none").then(|| Name::new(namespace, name))
    }

    /// `traffic` is `service` or `workload`.
    pub(super) fn in_front_of(&self, object: &Header, traffic: &str) -> Option<GatewayAddress> {
        let name = self.named_by(object).filter(|_| object.label(PART_OF).is_none())?;
        let waypoint = self.gateways.get(&name)?;
        let taken = self.terms(waypoint).find_map(|terms| terms.traffic.as_deref()).unwrap_or("service");
        let is_admitted = match &waypoint.admitted {
            Some(selector) => selector.matches(|key| self.namespaces.get(object.namespace())?.label(key)),
            None => name.namespace == object.namespace(),
        };
        (is_admitted && ["all", traffic].contains(&taken)).then(|| waypoint.address.clone())
    }

    /// How ztunnel hands connections to a workload that is itself a waypoint.
    pub(super) fn binding_of(&self, workload: &Header) -> Option<ApplicationTunnel> {
        let waypoint = self.gateways.get(&Name::new(workload.namespace(), workload.label(PART_OF)?))?;
        self.terms(waypoint).find_map(|terms| terms.binding.clone())
    }

    fn terms<'a>(&'a self, waypoint: &'a Waypoint) -> impl Iterator<Item = &'a Terms> {
        [&waypoint.terms].into_iter().chain(self.classes.get(&waypoint.class))
    }
}
