//! What becomes of allocated addresses and ports when a service is rewritten by a client that never chose them.

use std::collections::{HashMap, HashSet};

use coracle_api::core::v1::{ServiceSpec, ServiceSpecDraft};

use super::needs::{
    has_node_ports, is_external, is_load_balancer, needs_cluster_ip, needs_health_check_port, needs_node_ports,
};

/// Carries over what `old` was given and an update leaves out, so that the same manifest can be sent twice.
pub fn keep_allocations(spec: &mut ServiceSpecDraft, old: ServiceSpec<'_>) {
    let given = spec.clone();
    let still = |needs: fn(ServiceSpec<'_>) -> bool| needs(old) && needs(given.view());
    if still(needs_cluster_ip) {
        spec.cluster_ip().or(old.cluster_ip());
        spec.cluster_ips().or(old.cluster_ips());
    }
    if still(needs_node_ports) {
        // A port keeps the node port of its namesake, unless the update gives that to another port.
        let taken = node_ports(given.view());
        let free = old.ports().iter().filter(|port| !taken.contains(&port.node_port()));
        let by_name: HashMap<&str, i32> = free.map(|port| (*port.name(), *port.node_port())).collect();
        for port in spec.ports().iter_mut() {
            let kept = by_name.get(*port.view().name()).copied();
            port.node_port().or(kept);
        }
    }
    if still(needs_health_check_port) {
        spec.health_check_node_port().or(old.health_check_node_port());
    }
}

/// Makes `clusterIPs` follow `clusterIP` for a client that knows only the latter.
pub fn normalize_cluster_ips(spec: &mut ServiceSpecDraft, old: Option<ServiceSpec<'_>>) {
    let (given, old) = (spec.clone(), old.unwrap_or_else(ServiceSpec::blank));
    let address = given.view().cluster_ip();
    if address == old.cluster_ip() {
        spec.cluster_ips().or(old.cluster_ips());
    } else if given.view().cluster_ips() == old.cluster_ips() {
        spec.cluster_ips().set((!address.is_empty()).then_some([address]));
    }
}

/// Drops what only the old type had a use for. What the client changed stays, so that validation can refuse it.
pub(super) fn drop_leftovers(spec: &mut ServiceSpecDraft, old: ServiceSpec<'_>) {
    let given = spec.clone();
    let given = given.view();
    let no_longer = |holds: fn(ServiceSpec<'_>) -> bool| holds(old) && !holds(given);
    if no_longer(needs_cluster_ip) {
        if given.cluster_ip() == old.cluster_ip() && given.cluster_ips() == old.cluster_ips() {
            spec.cluster_ip().clear();
            spec.cluster_ips().clear();
        }
        if given.ip_families() == old.ip_families() {
            spec.ip_families().clear();
        }
        if given.ip_family_policy().unwrap_or_default() == old.ip_family_policy().unwrap_or_default() {
            spec.ip_family_policy().clear();
        }
    }
    if no_longer(has_node_ports) && node_ports(given).is_subset(&node_ports(old)) {
        spec.ports().iter_mut().for_each(|port| port.node_port().clear());
    }
    if no_longer(needs_health_check_port) && given.health_check_node_port() == old.health_check_node_port() {
        spec.health_check_node_port().clear();
    }
    if no_longer(is_load_balancer) {
        if given.allocate_load_balancer_node_ports() == old.allocate_load_balancer_node_ports() {
            spec.allocate_load_balancer_node_ports().clear();
        }
        if given.load_balancer_class() == old.load_balancer_class() {
            spec.load_balancer_class().clear();
        }
    }
    if no_longer(is_external) && given.external_traffic_policy() == old.external_traffic_policy() {
        spec.external_traffic_policy().clear();
    }
}

fn node_ports(spec: ServiceSpec<'_>) -> HashSet<i32> {
    spec.ports().iter().map(|port| *port.node_port()).filter(|number| *number != 0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::service::Services;
    use crate::testing::Trial;

    const BALANCER: &str = "clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ipFamilies: [IPv4], \
        ipFamilyPolicy: SingleStack, externalTrafficPolicy: Local, healthCheckNodePort: 30009, \
        allocateLoadBalancerNodePorts: true, loadBalancerClass: a, ports: [{port: 80, nodePort: 30001}]";

    fn spec(fields: &str) -> ServiceSpecDraft {
        ServiceSpecDraft::from_yaml(&format!("{{{fields}}}")).unwrap()
    }

    #[test]
    fn an_update_keeps_what_it_leaves_out_and_still_needs() {
        let local = "type: LoadBalancer, externalTrafficPolicy: Local";
        let address = "clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1]";
        let ports = "ports: [{name: a, nodePort: 1}, {name: b, nodePort: 2}]";
        let old = spec(&format!("{local}, {address}, {ports}, healthCheckNodePort: 9"));
        for (new, want) in [
            (local, format!("{local}, {address}, healthCheckNodePort: 9")),
            ("type: NodePort, ports: [{name: a}, {name: b}]", format!("type: NodePort, {address}, {ports}")),
            (
                "type: NodePort, ports: [{name: a}, {name: c, nodePort: 1}]",
                format!("type: NodePort, {address}, ports: [{{name: a}}, {{name: c, nodePort: 1}}]"),
            ),
            ("type: ExternalName, ports: [{name: a}]", "type: ExternalName, ports: [{name: a}]".into()),
        ] {
            let mut new = spec(new);
            keep_allocations(&mut new, old.view());
            assert_eq!(new, spec(&want));
        }
    }

    #[test]
    fn the_list_of_addresses_follows_the_single_one() {
        let dual = Some("clusterIP: a, clusterIPs: [a, b]");
        for (old, new, want) in [
            (None, "clusterIP: a", "a"),
            (None, "clusterIP: a, clusterIPs: [b]", "b"),
            (dual, "clusterIP: a", "a b"),
            (dual, "clusterIP: c, clusterIPs: [a, b]", "c"),
            (dual, "clusterIPs: [a, b]", ""),
        ] {
            let (mut new, old) = (spec(new), old.map(spec));
            normalize_cluster_ips(&mut new, old.as_ref().map(ServiceSpecDraft::view));
            assert_eq!(new.view().cluster_ips().texts().collect::<Vec<_>>().join(" "), want);
        }
    }

    #[test]
    fn a_change_of_type_drops_what_the_client_left_alone() {
        let old =
            format!("{{spec: {{type: LoadBalancer, {BALANCER}}}, status: {{loadBalancer: {{ingress: [{{}}]}}}}}}");
        let alias = format!("spec: {{type: ExternalName, externalName: a, {BALANCER}}}");
        let updated = Trial::of(Services).update(&old, &alias);
        let bare = Trial::of(Services).create("spec: {type: ExternalName, externalName: a, ports: [{port: 80}]}");
        assert_eq!([updated.at("spec"), updated.at("status.loadBalancer")], [bare.at("spec"), "{}".into()]);

        let changed = format!("spec: {{type: ClusterIP, {}}}", BALANCER.replace("3000", "3100"));
        let refusals = ["Forbidden spec.ports[0].nodePort", "Invalid spec.healthCheckNodePort"];
        assert_eq!(Trial::of(Services).update(&old, &changed).problems, refusals);
    }
}
