//! Pods and endpoints, as far as each can be described without looking at any other object.

use coracle_api::core::v1::shape::Pod;
use coracle_object::{Text, address};
use coracle_registry::Stored;
use coracle_store::Header;

use crate::kinds::networking::{Endpoint, WorkloadEntry};
use crate::kinds::{Labels, Metadata};
use crate::names::{CLUSTER, Identity, REDIRECTION};
use crate::wire::octets;
use crate::wire::workload::{Health, Locality, NetworkMode, Tunnel, Workload, WorkloadType};

#[derive(Clone, PartialEq)]
pub(super) struct Member {
    /// Its namespace and labels.
    pub(super) header: Header,
    pub(super) workload: Workload,
    pub(super) named_ports: Vec<(Text, u32)>,
    /// An endpoint's port stands in for a service's of the same name. A pod's does not.
    pub(super) overrides_ports: bool,
}

impl Member {
    /// `None` for a pod that has no address, or has finished.
    pub(super) fn of_pod(stored: &Stored<Pod>) -> Option<Self> {
        let pod = stored.decode();
        let (metadata, spec, status) = (pod.view().metadata(), pod.view().spec(), pod.view().status());
        let addresses = Vec::from_iter(status.pod_ips().iter().filter_map(|it| address::ip(&it.ip())).map(octets));
        if addresses.is_empty() || status.is_finished() {
            return None;
        }
        let is_healthy = status.conditions().is_true("Ready") && !stored.is_being_deleted();
        let workload = Workload {
            uid: format!("{CLUSTER}//Pod/{}/{}", stored.namespace(), stored.name()),
            addresses,
            node: stored.node().into(),
            health: if is_healthy { Health::Healthy } else { Health::Unhealthy }.into(),
            network_mode: if *spec.host_network() { NetworkMode::Host } else { NetworkMode::Standard }.into(),
            ..identified(stored, &spec.service_account_name(), metadata.annotations().text(REDIRECTION))
        };
        let running = spec.containers().iter().chain(spec.init_containers().iter().filter(|it| it.is_sidecar()));
        let ports = running.flat_map(|container| container.ports().iter()).filter(|port| port.protocol() == "TCP");
        let named_ports = ports.map(|port| (Text::new(*port.name()), port.container_port().unsigned_abs())).collect();
        Some(Self { header: Header::clone(stored), workload, named_ports, overrides_ports: false })
    }

    pub(super) fn of_entry(WorkloadEntry { metadata, spec, .. }: &WorkloadEntry) -> Option<Self> {
        let uid = format!("{CLUSTER}/networking.istio.io/WorkloadEntry/{}/{}", metadata.namespace, metadata.name);
        let labels: Labels = spec.labels.clone().into_iter().chain(metadata.labels.clone()).collect();
        Self::of_endpoint(uid, metadata, &labels, spec)
    }

    /// `holder` is the object that the endpoint is written in.
    pub(super) fn of_endpoint(uid: String, holder: &Metadata, labels: &Labels, endpoint: &Endpoint) -> Option<Self> {
        if endpoint.is_socket() {
            return None;
        }
        let (header, address) = (holder.header_with(labels), address::ip(&endpoint.address));
        let mut parts = endpoint.locality.splitn(3, '/');
        let workload = Workload {
            uid,
            addresses: address.map(octets).into_iter().collect(),
            hostname: if address.is_none() { endpoint.address.clone() } else { String::new() },
            network: endpoint.network.clone(),
            locality: locality(std::array::from_fn(|_| parts.next())),
            capacity: (endpoint.weight > 0).then_some(endpoint.weight),
            ..identified(&header, &endpoint.service_account, holder.annotation(REDIRECTION))
        };
        Some(Self {
            header,
            workload,
            named_ports: endpoint.ports.clone().into_iter().collect(),
            overrides_ports: true,
        })
    }

    pub(super) fn port(&self, name: &str) -> Option<u32> {
        self.named_ports.iter().find(|(own, _)| own == name).map(|(_, number)| *number)
    }
}

pub(super) fn locality_of(node: &Header) -> Option<Locality> {
    let keys = ["topology.kubernetes.io/region", "topology.kubernetes.io/zone", "topology.istio.io/subzone"];
    locality(keys.map(|key| node.label(key)))
}

fn locality(parts: [Option<&str>; 3]) -> Option<Locality> {
    let [region, zone, subzone] = parts.map(|part| part.unwrap_or_default().into());
    Some(Locality { region, zone, subzone }).filter(|locality| *locality != Locality::default())
}

/// Who it is, what metrics call it, and whether it is reached through a tunnel.
fn identified(header: &Header, account: &str, redirection: Option<&str>) -> Workload {
    let first_of = |keys: [&str; 3]| keys.into_iter().find_map(|key| header.label(key));
    let (owner, native_tunnel) = (owner_name(header), header.label("networking.istio.io/tunnel") == Some("http"));
    let application = first_of(["service.istio.io/canonical-name", "app.kubernetes.io/name", "app"]);
    let revision = first_of(["service.istio.io/canonical-revision", "app.kubernetes.io/version", "version"]);
    Workload {
        name: header.name().into(),
        namespace: header.namespace().into(),
        service_account: Identity::new(header.namespace(), account).account.into(),
        workload_type: WorkloadType::Pod.into(),
        workload_name: owner.into(),
        canonical_name: application.unwrap_or(owner).into(),
        canonical_revision: revision.unwrap_or("latest").into(),
        // Not the namespace's label: until the node's agent has acted on that, nothing listens for the tunnel.
        tunnel: if native_tunnel || redirection == Some("enabled") { Tunnel::Hbone } else { Tunnel::None }.into(),
        native_tunnel,
        ..Workload::default()
    }
}

/// A Deployment's pods go by its name, and not by their ReplicaSet's.
fn owner_name(header: &Header) -> &str {
    let Some(owner) = header.controller().filter(|owner| owner.kind != "Node") else { return header.name() };
    let deployment = || owner.name.strip_suffix(header.label("pod-template-hash")?)?.strip_suffix('-');
    deployment().unwrap_or(owner.name)
}
