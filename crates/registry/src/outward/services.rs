//! From a Service to an address that something may really listen at.

use coracle_api::SIMULATED_NODE_ANNOTATION;
use coracle_api::core::v1::{Node, shape};
use coracle_api::discovery::v1::{EndpointSlice, shape::EndpointSlice as EndpointSliceShape};
use coracle_object::{Text, names, text};

use super::CallError;
use super::kubelet::authority;
use crate::{Registry, Stored, Summary};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServicePort {
    pub namespace: Text,
    pub name: Text,
    pub port: i32,
}

impl ServicePort {
    pub fn new(namespace: &str, name: &str, port: Option<i32>) -> Self {
        Self { namespace: namespace.into(), name: name.into(), port: port.unwrap_or(443) }
    }

    pub fn authority(&self) -> Text {
        text!("{}.{}.svc:{}", self.name, self.namespace, self.port)
    }
}

/// Services whose calls go to a process of the user's, on whichever port they are made.
#[derive(Clone, Debug, Default)]
pub struct ServiceAddresses(Vec<[Text; 3]>);

impl ServiceAddresses {
    /// Each is `NAMESPACE/NAME=HOST:PORT`.
    pub fn parse<'a>(entries: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let mut addresses = Self::default();
        for entry in entries {
            let [namespace, name, address] = parse_entry(entry).ok_or_else(|| {
                format!("the service address {entry:?} is not NAMESPACE/NAME=HOST:PORT, such as my/hook=127.0.0.1:9443")
            })?;
            if addresses.get(namespace, name).is_some() {
                return Err(format!("the Service {namespace}/{name} is given two addresses"));
            }
            addresses.0.push([namespace, name, address].map(Text::new));
        }
        Ok(addresses)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Text> {
        self.0.iter().find(|entry| entry[0] == namespace && entry[1] == name).map(|[.., address]| address)
    }
}

fn parse_entry(entry: &str) -> Option<[&str; 3]> {
    let (service, address) = entry.split_once('=')?;
    let ((namespace, name), (host, port)) = (service.split_once('/')?, address.rsplit_once(':')?);
    let is_host = address.parse::<std::net::SocketAddr>().is_ok() || names::dns_subdomain(&host.to_lowercase()).is_ok();
    let is_service = names::dns_label(namespace).is_ok() && names::dns_label(name).is_ok();
    (is_service && is_host && port.parse::<std::num::NonZeroU16>().is_ok()).then_some([namespace, name, address])
}

pub(crate) struct IsSimulated(pub(crate) bool);

impl Summary for IsSimulated {
    type Shape = shape::Node;

    fn of(node: Node<'_>) -> Self {
        Self(node.metadata().annotations().text(SIMULATED_NODE_ANNOTATION) == Some("true"))
    }
}

impl Registry {
    /// The `HOST:PORT` of one of a Service's endpoints. Its cluster IP is of no use, since nothing routes that here.
    pub fn resolve(&self, service: &ServicePort) -> Result<Text, CallError> {
        let ServicePort { namespace, name, port } = service;
        if let Some(address) = self.settings.service_addresses.get(namespace, name) {
            return Ok(address.clone());
        }
        let found = self.objects::<shape::Service>().get(namespace, name);
        let found = found.ok_or_else(|| CallError(format!("service {name:?} not found")))?;
        let spec = found.view().spec();
        if spec.type_() == "ExternalName" {
            return Ok(text!("{}:{port}", spec.external_name()));
        }
        let declared = spec.ports().iter().find(|declared| declared.port() == *port);
        let declared =
            declared.ok_or_else(|| CallError(format!("no service port {port} found for service {name:?}")))?;

        let mut slices = self.endpoint_slices(namespace, name);
        fastrand::shuffle(&mut slices);
        let family = spec.ip_families().texts().next();
        slices.sort_by_key(|slice| Some(*slice.view().address_type()) != family);
        slices.iter().find_map(|slice| self.pick_endpoint(slice.view(), &declared.name())).ok_or_else(|| {
            CallError(format!(
                "no endpoints available for service {name:?}: simulated pods serve nothing, so run the program \
                 yourself and start coracle with --service-address {namespace}/{name}=HOST:PORT"
            ))
        })
    }

    pub fn endpoint_slices(&self, namespace: &str, service: &str) -> Vec<Stored<EndpointSliceShape>> {
        let mut slices = self.objects::<EndpointSliceShape>().in_namespace(namespace);
        slices.retain(|slice| slice.label("kubernetes.io/service-name") == Some(service));
        slices
    }

    fn pick_endpoint(&self, slice: EndpointSlice<'_>, port_name: &str) -> Option<Text> {
        let port = (*slice.ports().iter().find(|port| *port.name() == Some(port_name))?.port())?;
        let nodes = self.objects::<shape::Node>();
        let is_simulated = |node| nodes.get("", node).is_some_and(|node| node.summary::<IsSimulated>().0);
        let serving = slice
            .endpoints()
            .iter()
            .filter(|endpoint| *endpoint.conditions().ready() != Some(false))
            .filter(|endpoint| !endpoint.node_name().is_some_and(is_simulated));
        let host =
            fastrand::choice(Vec::from_iter(serving.filter_map(|endpoint| endpoint.addresses().texts().next())))?;
        Some(authority(host, port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_address_is_a_service_a_host_and_a_port() {
        let addresses = ServiceAddresses::parse(["a/b=localhost:1", "a/c=[::1]:9443"]).unwrap();
        assert_eq!([addresses.get("a", "c"), addresses.get("b", "a")], [Some(&"[::1]:9443".into()), None]);
        for entry in ["a=h:1", "a/b", "a/b=h", "a/b=:1", "a/b=h:0", "a/b=https://h:1", "a/b=::1:1", "/b=h:1"] {
            assert!(ServiceAddresses::parse([entry]).unwrap_err().contains(entry));
        }
        assert!(ServiceAddresses::parse(["a/b=h:1", "a/b=h:2"]).unwrap_err().contains("two addresses"));
    }
}
