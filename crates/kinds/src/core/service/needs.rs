//! What a service's type entitles it to.

use coracle_api::core::v1::ServiceSpec;

/// Whether its `clusterIP` must be set, be it to an address or to `None`.
pub fn needs_cluster_ip(spec: ServiceSpec<'_>) -> bool {
    spec.type_() != "ExternalName"
}

/// Whether it asks to go without an address. This reads `clusterIPs`, so normalize first.
pub fn is_headless(spec: ServiceSpec<'_>) -> bool {
    spec.cluster_ips().texts().eq(["None"])
}

/// Whether the node ports that it names are reserved for it.
pub fn has_node_ports(spec: ServiceSpec<'_>) -> bool {
    matches!(*spec.type_(), "NodePort" | "LoadBalancer")
}

/// Whether each port that names no node port is given one.
pub fn needs_node_ports(spec: ServiceSpec<'_>) -> bool {
    spec.type_() == "NodePort" || is_load_balancer(spec) && spec.allocate_load_balancer_node_ports() != Some(false)
}

/// Whether a load balancer has to ask each node if it has endpoints.
pub fn needs_health_check_port(spec: ServiceSpec<'_>) -> bool {
    is_load_balancer(spec) && spec.external_traffic_policy() == "Local"
}

pub(super) fn is_load_balancer(spec: ServiceSpec<'_>) -> bool {
    spec.type_() == "LoadBalancer"
}

/// Whether it takes traffic from outside the cluster.
pub(super) fn is_external(spec: ServiceSpec<'_>) -> bool {
    has_node_ports(spec) || spec.type_() == "ClusterIP" && !spec.external_ips().is_empty()
}
