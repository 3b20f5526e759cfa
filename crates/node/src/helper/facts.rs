//! What the node knows of the cluster's network.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use coracle_api::SIMULATED_NODE_ANNOTATION;
use coracle_api::core::v1::{self, ContainerPort};
use coracle_api::networking::v1::{NetworkPolicy, shape};
use coracle_object::{Map, Text};
use coracle_policy::network::{self, Policy, Protocol};
use ipnet::Ipv4Net;
use itertools::Itertools;
use kube::Client;

use super::cni::Sandbox;
use super::mesh::Standing;
use super::mirror::Mirror;
use crate::api;

/// On a static pod's mirror, the uid that its kubelet knows it by.
const STATIC_UID: &str = "kubernetes.io/config.mirror";

pub(super) struct Facts {
    pub(super) nodes: Mirror<Node>,
    /// The labels of each.
    pub(super) namespaces: Mirror<Map>,
    pub(super) pods: Mirror<Pod>,
    pub(super) policies: Mirror<Policy>,
}

/// A real one.
#[derive(PartialEq)]
pub(crate) struct Node {
    pub(super) range: Option<Ipv4Net>,
    pub(super) address: Option<Ipv4Addr>,
    pub(crate) is_ready: bool,
}

#[derive(PartialEq)]
pub(super) struct Pod {
    pub(super) uid: Text,
    pub(super) network: network::Pod,
    pub(super) host_ports: Vec<HostPort>,
    pub(super) mesh: Standing,
}

#[derive(PartialEq)]
pub(super) struct HostPort {
    /// `None` for all of the node's.
    pub(super) address: Option<Ipv4Addr>,
    pub(super) protocol: Protocol,
    pub(super) outer: u16,
    pub(super) inner: u16,
}

impl Facts {
    pub(super) fn follow(client: &Client) -> Self {
        Self {
            nodes: Mirror::of(client, "", Node::of),
            namespaces: Mirror::of(client, "", |it: v1::Namespace<'_>| Some(it.metadata().labels().as_map().clone())),
            pods: Mirror::of(client, "", Pod::of),
            policies: Mirror::of(client, "", |policy: NetworkPolicy<'_>| Some(Policy::of(policy))),
        }
    }

    /// Waits until the pod is known, and so is every policy that was made before it.
    pub(super) async fn catch_up_with(&self, client: &Client, sandbox: &Sandbox) -> Result<()> {
        let Sandbox { namespace, name, uid, .. } = sandbox;
        self.pods.until(|pods| pods.get(namespace, name).is_some_and(|pod| pod.uid == *uid)).await;
        self.namespaces.until(|namespaces| namespaces.get("", namespace).is_some()).await;
        // Each kind has its own watch, so only a fresh list shows that the policies' is not behind.
        loop {
            let listed = api::objects::<shape::NetworkPolicy>(client, namespace).list(&Default::default()).await;
            let listed = listed.map_err(api::plain)?;
            let listed = listed.iter().map(|policy| Policy::of(api::draft(policy).view())).collect_vec();
            let caught_up = self.policies.until(|known| {
                known.is_listed && listed.iter().all(|policy| known.get(namespace, &policy.name) == Some(policy))
            });
            // The mirror may also have run ahead of the list.
            if tokio::time::timeout(Duration::from_millis(500), caught_up).await.is_ok() {
                return Ok(());
            }
        }
    }
}

impl Node {
    fn of(node: v1::Node<'_>) -> Option<Self> {
        let is_real = node.metadata().annotations().text(SIMULATED_NODE_ANNOTATION) != Some("true");
        let mut addresses = node.status().addresses().iter().filter(|entry| entry.type_() == "InternalIP");
        is_real.then(|| Self {
            range: node.spec().pod_cidrs().texts().find_map(|range| range.parse().ok()).map(|it: Ipv4Net| it.trunc()),
            address: addresses.find_map(|entry| entry.address().parse().ok()),
            is_ready: node.status().conditions().is_true("Ready"),
        })
    }
}

impl Pod {
    fn of(pod: v1::Pod<'_>) -> Option<Self> {
        let sidecars = pod.spec().init_containers().iter().filter(|container| container.is_sidecar());
        let ports = pod.spec().containers().iter().chain(sidecars).flat_map(|container| container.ports().iter());
        (!*pod.spec().host_network() && !pod.status().is_finished()).then(|| Self {
            uid: Text::new(pod.metadata().annotations().text(STATIC_UID).unwrap_or(*pod.metadata().uid())),
            network: network::Pod::of(pod),
            host_ports: ports.filter_map(HostPort::of).collect(),
            mesh: Standing::of(pod),
        })
    }
}

impl HostPort {
    fn of(port: ContainerPort<'_>) -> Option<Self> {
        let address = match *port.host_ip() {
            "" | "0.0.0.0" => None,
            text => Some(text.parse().ok()?),
        };
        Some(Self {
            address,
            protocol: Protocol::named(&port.protocol())?,
            outer: u16::try_from(*port.host_port()).ok().filter(|number| *number != 0)?,
            inner: u16::try_from(*port.container_port()).ok()?,
        })
    }
}
