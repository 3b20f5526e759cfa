//! Everything that a node has on its machine, by name.

use std::net::Ipv4Addr;

pub(crate) const STATE: &str = "/var/lib/coracle-node";
pub(crate) const MEMBERSHIP: &str = "/var/lib/coracle-node/membership.json";
pub(crate) const AUTHORITY: &str = "/var/lib/coracle-node/ca.crt";
pub(crate) const HELPER_TOKEN: &str = "/var/lib/coracle-node/helper.token";
pub(crate) const PROXY_TOKEN: &str = "/var/lib/coracle-node/kube-proxy.token";
pub(crate) const PROXY_KUBECONFIG: &str = "/var/lib/coracle-node/kube-proxy.kubeconfig";
pub(crate) const PROXY_CONFIG: &str = "/var/lib/coracle-node/kube-proxy.json";
pub(crate) const BOOTSTRAP_KUBECONFIG: &str = "/var/lib/coracle-node/bootstrap.kubeconfig";
pub(crate) const KUBELET_KUBECONFIG: &str = "/var/lib/coracle-node/kubelet.kubeconfig";
pub(crate) const KUBELET_CONFIG: &str = "/var/lib/coracle-node/kubelet.json";
pub(crate) const CONTAINERD_CONFIG: &str = "/var/lib/coracle-node/containerd.toml";
pub(crate) const CNI_PLUGINS: &str = "/var/lib/coracle-node/cni/bin";
pub(crate) const CNI_CONFIGS: &str = "/var/lib/coracle-node/cni/conf";

/// What is true only until the machine next starts.
pub(crate) const RUN: &str = "/run/coracle-node";
pub(crate) const CONTAINERD_SOCKET: &str = "/run/coracle-node/containerd.sock";
pub(crate) const HELPER_SOCKET: &str = "/run/coracle-node/helper.sock";
pub(crate) const SANDBOXES: &str = "/run/coracle-node/sandboxes";
pub(crate) const MESH_MEMBERS: &str = "/run/coracle-node/mesh";

/// Where a stock ztunnel looks. Its pod mounts the folder, so that stays when the socket is made again.
pub(crate) const ZTUNNEL_FOLDER: &str = "/run/ztunnel";
pub(crate) const ZTUNNEL_SOCKET: &str = "/run/ztunnel/ztunnel.sock";

pub(crate) const LOGS: &str = "/var/log/coracle-node";

/// Apart from the rest, since it holds users' data.
pub const VOLUMES: &str = "/var/lib/coracle-volumes";
/// A volume's name, and so its folder's, is this and its claim's uid.
pub(crate) const VOLUME_PREFIX: &str = "pvc-";

/// The kubelet keeps its usual folders, since storage drivers and log collectors look there.
pub(crate) const KUBELET_FOLDERS: [&str; 3] = ["/var/lib/kubelet", "/var/log/pods", "/var/log/containers"];

/// Every node answers its own pods here.
pub(crate) const DNS_ADDRESS: Ipv4Addr = Ipv4Addr::new(169, 254, 20, 10);
pub(crate) const DOMAIN: &str = "cluster.local";

pub(crate) const FIREWALL_TABLE: &str = "inet coracle";
/// On the machine, and in each pod of the mesh.
pub(crate) const MESH_TABLE: &str = "ip coracle-mesh";

/// Marks our routes. iproute2's `rt_protos` has no name for it.
pub(crate) const ROUTE_PROTOCOL: &str = "107";
