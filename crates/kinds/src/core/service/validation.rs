use coracle_api::core::v1::{Service, ServiceSpec};
use coracle_object::names;

use super::ip_fields::{SET_ONCE, validate_ip_fields};
use super::needs::{
    has_node_ports, is_external, is_headless, is_load_balancer, needs_cluster_ip, needs_health_check_port,
};
use crate::Problems;
use crate::seen::Seen;
use crate::shared::metadata::validate_labels;
use crate::shared::network::{PROTOCOLS, endpoint_ip, legacy_cidr, port_number, port_number_or_name};

pub(super) const TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-mode";
pub(super) const OLD_TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-aware-hints";
pub(super) const BALANCERS_ONLY: &str = "only a service of type LoadBalancer may have this";
const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
const TRAFFIC_POLICIES: [&str; 2] = ["Cluster", "Local"];
const MAX_AFFINITY_SECONDS: i32 = 24 * 60 * 60;

pub(super) fn validate_service(service: Service<'_>, old: Option<Service<'_>>, problems: &mut Problems) {
    let (spec, annotations) = (service.spec(), service.metadata().annotations());
    if let (Some(mode), Some(hints)) = (annotations.get(TOPOLOGY_MODE), annotations.text(OLD_TOPOLOGY_MODE)) {
        problems.always(mode).must(|mode| mode == hints, format_args!("must agree with {OLD_TOPOLOGY_MODE}"));
    }
    validate_type(spec, problems);
    validate_ports(spec, problems);
    validate_labels(spec.selector(), problems);
    validate_ip_fields(spec, problems);
    for address in spec.external_ips().iter() {
        problems.always(address).check(endpoint_ip);
    }
    validate_source_ranges(service, old, problems);
    validate_routing(spec, problems);
}

pub(super) fn validate_balancer_changes(spec: ServiceSpec<'_>, old: ServiceSpec<'_>, problems: &mut Problems) {
    let still = |holds: fn(ServiceSpec<'_>) -> bool| holds(spec) && holds(old);
    if still(is_load_balancer) && spec.load_balancer_class() != old.load_balancer_class() {
        problems.invalid(spec.load_balancer_class(), SET_ONCE);
    }
    if still(needs_health_check_port) && spec.health_check_node_port() != old.health_check_node_port() {
        problems.forbidden(spec.health_check_node_port(), "field is immutable");
    }
}

/// The fields that some types need and others may not have.
fn validate_type(spec: ServiceSpec<'_>, problems: &mut Problems) {
    problems.require(spec.type_()).one_of(&["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
    if let Some(address) = spec.cluster_ips().first().filter(|_| is_headless(spec) && has_node_ports(spec)) {
        problems.invalid(address, format_args!("a {} service cannot be headless", spec.type_()));
    }
    if !needs_cluster_ip(spec) {
        let no_address = "an ExternalName service has no address";
        problems.forbid(spec.cluster_ips(), no_address);
        problems.forbid(spec.ip_families(), no_address);
        problems.forbid(spec.ip_family_policy(), no_address);
        let name = spec.external_name();
        problems.require(name.place().holding(name.strip_suffix('.').unwrap_or(&name))).check(names::dns_subdomain);
    }
    if is_load_balancer(spec) {
        problems.optional(spec.load_balancer_class()).check(names::qualified_name);
    } else {
        problems.forbid(spec.load_balancer_class(), BALANCERS_ONLY);
        problems.forbid(spec.allocate_load_balancer_node_ports(), BALANCERS_ONLY);
    }
}

fn validate_ports(spec: ServiceSpec<'_>, problems: &mut Problems) {
    let ports = spec.ports();
    if needs_cluster_ip(spec) && !is_headless(spec) {
        problems.require(ports);
    }
    let (mut numbers, mut node_ports) = (Seen::new(), Seen::new());
    for port in ports.iter() {
        if ports.len() > 1 {
            problems.require(port.name());
        }
        problems.optional(port.name()).check(names::dns_label);
        problems.always(port.port()).check(port_number);
        problems.require(port.protocol()).one_of(&PROTOCOLS);
        problems.always(port.target_port()).check(port_number_or_name);
        problems.optional(port.app_protocol()).check(names::qualified_name);
        if spec.type_() == "ClusterIP" {
            problems.forbid(port.node_port(), "a service of type ClusterIP has no node ports");
        }
        if !numbers.insert((*port.protocol(), *port.port())) {
            problems.duplicate(port);
        }
        if port.node_port() != 0 && !node_ports.insert((*port.protocol(), *port.node_port())) {
            problems.duplicate(port.node_port());
        }
    }
    problems.unique(ports.iter().map(|port| port.name()).filter(|name| !name.is_empty()));
}

/// The field replaced an annotation, which counts only while the field is empty.
fn validate_source_ranges(service: Service<'_>, old: Option<Service<'_>>, problems: &mut Problems) {
    let spec = service.spec();
    // The capital is upstream's.
    let ranges = spec.load_balancer_source_ranges().at(spec.place().child("LoadBalancerSourceRanges"));
    let place = if !ranges.is_empty() {
        for range in ranges.iter() {
            problems.always(range).check(|range| legacy_cidr(range.trim()));
        }
        ranges.place()
    } else if let Some(listed) = service.metadata().annotations().get(SOURCE_RANGES) {
        let is_new = old.and_then(|old| old.metadata().annotations().text(SOURCE_RANGES)) != Some(*listed);
        if is_new && !listed.trim().is_empty() {
            for range in listed.split(',') {
                problems.always(listed.place().holding(range.trim())).check(legacy_cidr);
            }
        }
        listed.place()
    } else {
        return;
    };
    if !is_load_balancer(spec) {
        problems.forbidden(place, BALANCERS_ONLY);
    }
}

/// How an endpoint is chosen for a connection.
fn validate_routing(spec: ServiceSpec<'_>, problems: &mut Problems) {
    problems.require(spec.session_affinity()).one_of(&["ClientIP", "None"]);
    if spec.session_affinity() == "ClientIP" {
        let affinity = spec.session_affinity_config().or_blank().client_ip().or_blank();
        problems.require(affinity.timeout_seconds()).within(1..=MAX_AFFINITY_SECONDS);
    }
    if is_external(spec) {
        problems.require(spec.external_traffic_policy()).one_of(&TRAFFIC_POLICIES);
    } else {
        let detail = "is only for a Service that is reached from outside";
        problems.always(spec.external_traffic_policy()).must(str::is_empty, detail);
    }
    if needs_health_check_port(spec) {
        problems.require(spec.health_check_node_port()).check(port_number);
    } else {
        let detail = "only a LoadBalancer whose `externalTrafficPolicy` is Local may have this";
        problems.always(spec.health_check_node_port()).must(|port| port == 0, detail);
    }
    problems.optional(spec.internal_traffic_policy()).one_of(&TRAFFIC_POLICIES);
    problems.optional(spec.traffic_distribution()).one_of(&["PreferClose", "PreferSameZone", "PreferSameNode"]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::service::Services;
    use crate::testing::Trial;

    fn with(fields: &str) -> String {
        format!("spec: {{ports: [{{port: 80}}], {fields}}}")
    }

    #[test]
    fn each_type_has_its_own_fields() {
        Trial::of(Services).judges(&[
            ("{metadata: {name: 1a}}", &["Invalid metadata.name", "Required spec.ports"]),
            ("spec: {clusterIP: None, clusterIPs: [None]}", &[]),
            ("spec: {type: NodePort, clusterIP: None, clusterIPs: [None]}", &["Invalid spec.clusterIPs[0]"]),
            ("spec: {type: ExternalName, externalName: a.example.}", &[]),
            ("spec: {type: ExternalName, externalName: .}", &["Required spec.externalName"]),
            (
                "spec: {type: ExternalName, externalName: A, clusterIPs: [x], ipFamilies: [x], ipFamilyPolicy: x}",
                &[
                    "Forbidden spec.clusterIPs",
                    "Forbidden spec.ipFamilies",
                    "Forbidden spec.ipFamilyPolicy",
                    "Invalid spec.externalName",
                ],
            ),
            (&with("type: Other"), &["NotSupported spec.type"]),
            (&with("type: LoadBalancer, loadBalancerClass: ''"), &["Invalid spec.loadBalancerClass"]),
            (
                &with("loadBalancerClass: a, allocateLoadBalancerNodePorts: false"),
                &["Forbidden spec.allocateLoadBalancerNodePorts", "Forbidden spec.loadBalancerClass"],
            ),
            (
                &with("externalIPs: [127.0.0.1], selector: {a: '!'}"),
                &["Invalid spec.externalIPs[0]", "Invalid spec.selector"],
            ),
        ]);
    }

    #[test]
    fn ports_are_distinct_by_name_and_by_number_and_protocol() {
        let two = |second| format!("spec: {{type: NodePort, ports: [{{name: a, port: 1, nodePort: 3}}, {second}]}}");
        Trial::of(Services).judges(&[
            (&two("{name: b, port: 1, nodePort: 3, protocol: UDP}"), &[]),
            (&two("{port: 2}"), &["Required spec.ports[1].name"]),
            (
                &two("{name: a, port: 1, nodePort: 3}"),
                &["Duplicate spec.ports[1]", "Duplicate spec.ports[1].name", "Duplicate spec.ports[1].nodePort"],
            ),
            (&two("{name: b}"), &["Invalid spec.ports[1].port", "Invalid spec.ports[1].targetPort"]),
            (
                &two("{name: B, port: 2, protocol: X, appProtocol: ''}"),
                &[
                    "Invalid spec.ports[1].appProtocol",
                    "Invalid spec.ports[1].name",
                    "NotSupported spec.ports[1].protocol",
                ],
            ),
        ]);
    }

    #[test]
    fn routing_choices_are_known_ones() {
        Trial::of(Services).judges(&[
            (&with("sessionAffinity: Cookie"), &["NotSupported spec.sessionAffinity"]),
            (
                &with("sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 86401}}"),
                &["Invalid spec.sessionAffinityConfig.clientIP.timeoutSeconds"],
            ),
            (&with("externalTrafficPolicy: Local"), &["Invalid spec.externalTrafficPolicy"]),
            (&with("type: NodePort, externalTrafficPolicy: Near"), &["NotSupported spec.externalTrafficPolicy"]),
            (&with("type: LoadBalancer, externalTrafficPolicy: Local"), &["Required spec.healthCheckNodePort"]),
            (&with("internalTrafficPolicy: Near"), &["NotSupported spec.internalTrafficPolicy"]),
            (&with("trafficDistribution: Near"), &["NotSupported spec.trafficDistribution"]),
            (
                &format!("metadata: {{annotations: {{{TOPOLOGY_MODE}: a, {OLD_TOPOLOGY_MODE}: b}}}}\n{}", with("")),
                &[&format!("Invalid metadata.annotations[{TOPOLOGY_MODE}]")],
            ),
        ]);
    }

    #[test]
    fn source_ranges_come_from_the_field_or_else_the_annotation() {
        let annotated =
            |ranges, fields| format!("metadata: {{annotations: {{{SOURCE_RANGES}: '{ranges}'}}}}\n{}", with(fields));
        let overridden = annotated("x", "type: LoadBalancer, loadBalancerSourceRanges: [' 10.0.0.0/8 ']");
        Trial::of(Services).judges(&[
            (&overridden, &[]),
            (&annotated("10.0.0.0/8, fd00::/8", "type: LoadBalancer"), &[]),
            (&annotated("x", "type: LoadBalancer"), &[&format!("Invalid metadata.annotations[{SOURCE_RANGES}]")]),
            (&annotated(" ", ""), &[&format!("Forbidden metadata.annotations[{SOURCE_RANGES}]")]),
            (
                &with("loadBalancerSourceRanges: [x]"),
                &["Forbidden spec.LoadBalancerSourceRanges", "Invalid spec.LoadBalancerSourceRanges[0]"],
            ),
        ]);
        Trial::of(Services).judges_updates(&overridden, &[(&annotated("x", "type: LoadBalancer"), &[])]);
    }

    #[test]
    fn a_load_balancer_keeps_its_class_and_health_check_port() {
        let local = |rest| with(&format!("type: LoadBalancer, externalTrafficPolicy: Local, {rest}"));
        let refusals = ["Forbidden spec.healthCheckNodePort", "Invalid spec.loadBalancerClass"];
        Trial::of(Services).judges_updates(
            &local("healthCheckNodePort: 1"),
            &[(&local("healthCheckNodePort: 2, loadBalancerClass: a"), &refusals)],
        );
    }
}
