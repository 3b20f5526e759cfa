//! Services, and the steps of allocating their addresses and ports that need no I/O.
//!
//! An allocator runs after defaults and before `prepare`. It calls [`keep_allocations`] (on an update),
//! [`normalize_cluster_ips`] and [`choose_families`], in that order, and then fills in what the service needs.

mod allocations;
mod columns;
mod families;
mod ip_fields;
mod needs;
mod status;
mod validation;

use coracle_api::IntOrText;
use coracle_api::core::v1::{Service, ServiceDraft, ServiceSpecDraft, shape};
use coracle_merge::Scope;
use coracle_object::names;

pub use self::allocations::{keep_allocations, normalize_cluster_ips};
pub use self::families::{choose_families, cluster_addresses, family_of};
pub use self::needs::{has_node_ports, is_headless, needs_cluster_ip, needs_health_check_port, needs_node_ports};
use self::needs::{is_external, is_load_balancer};
use self::validation::{OLD_TOPOLOGY_MODE, TOPOLOGY_MODE};
use crate::shared::metadata::{validate_finalizers, validate_metadata};
use crate::shared::network::{warn_cidr, warn_ip};
use crate::strategy::Selectable;
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy, Subresources, Warnings};

const DEFAULT_AFFINITY_SECONDS: i32 = 3 * 60 * 60;

pub(super) struct Services;

impl Strategy for Services {
    type Shape = shape::Service;

    const RESOURCE: Resource = Resource {
        short_names: &["svc"],
        categories: &["all"],
        scope: Scope::Except(&["status"]),
        creates_on_update: true,
        returns_deleted: true,
        ..Resource::namespaced("services")
    };

    const SELECTABLE: &[Selectable<Self::Shape>] = &[
        ("spec.clusterIP", |service| service.spec().cluster_ip().get().into()),
        ("spec.type", |service| service.spec().type_().get().into()),
    ];

    fn default(&self, service: &mut ServiceDraft) {
        let spec = service.spec();
        spec.type_().or("ClusterIP");
        default_ports(spec);
        default_affinity(spec);
        if is_external(spec.view()) {
            spec.external_traffic_policy().or("Cluster");
        }
        if matches!(*spec.view().type_(), "ClusterIP" | "NodePort" | "LoadBalancer") {
            spec.internal_traffic_policy().or("Cluster");
        }
        if is_load_balancer(spec.view()) {
            spec.allocate_load_balancer_node_ports().or(true);
            let ingresses = service.status().load_balancer().ingress().iter_mut();
            for ingress in ingresses.filter(|ingress| !ingress.view().ip().is_empty()) {
                ingress.ip_mode().or("VIP");
            }
        }
    }

    fn prepare_create(&self, service: &mut ServiceDraft, _: &Context<'_>) {
        service.status().reset();
    }

    fn prepare_update(&self, service: &mut ServiceDraft, old: Service<'_>, _: &Context<'_>) {
        allocations::drop_leftovers(service.spec(), old.spec());
        service.status().assign(old.status());
        if !is_load_balancer(service.view().spec()) {
            service.status().load_balancer().reset();
        }
    }

    fn validate(&self, service: Service<'_>, problems: &mut Problems) {
        validate_metadata(service.metadata(), names::dns_1035_label, problems);
        validation::validate_service(service, None, problems);
    }

    fn validate_update(&self, service: Service<'_>, old: Service<'_>, problems: &mut Problems) {
        validate_finalizers(service.metadata(), problems);
        ip_fields::validate_ip_changes(service.spec(), old.spec(), problems);
        validation::validate_balancer_changes(service.spec(), old.spec(), problems);
        validation::validate_service(service, Some(old), problems);
    }

    fn warn(&self, service: Service<'_>, _: Option<Service<'_>>, warnings: &mut Warnings) {
        if let Some(hints) = service.metadata().annotations().get(OLD_TOPOLOGY_MODE) {
            warnings.about(hints, format_args!("deprecated; use {TOPOLOGY_MODE} instead"));
        }
        let spec = service.spec();
        let addresses = spec.cluster_ips().iter().chain(spec.external_ips().iter()).chain([spec.load_balancer_ip()]);
        addresses.for_each(|address| warn_ip(address, warnings));
        spec.load_balancer_source_ranges().iter().for_each(|range| warn_cidr(range, warnings));

        let (is_headless, is_alias) = (is_headless(spec), spec.type_() == "ExternalName");
        let ignored = [
            (spec.load_balancer_ip().place(), is_headless && !spec.load_balancer_ip().is_empty()),
            (spec.external_ips().place(), (is_headless || is_alias) && !spec.external_ips().is_empty()),
            (spec.session_affinity().place(), is_headless && spec.session_affinity() != "None"),
            (spec.external_name().place(), !is_alias && !spec.external_name().is_empty()),
        ];
        let sort = if is_headless { "headless" } else { *spec.type_() };
        for (place, _) in ignored.into_iter().filter(|(_, is_ignored)| *is_ignored) {
            warnings.about(place, format_args!("ignored for {sort} services"));
        }
    }

    /// Upstream checks this field of an alias, but never shows it.
    fn finish(&self, service: &mut ServiceDraft) {
        if !needs_cluster_ip(service.view().spec()) {
            service.spec().internal_traffic_policy().clear();
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        columns::all()
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", status::Status);
    }
}

fn default_ports(spec: &mut ServiceSpecDraft) {
    for port in spec.ports().iter_mut() {
        port.protocol().or("TCP");
        if matches!(*port.view().target_port(), IntOrText::Int(0) | IntOrText::Text("")) {
            let number = *port.view().port();
            port.target_port().set(number);
        }
    }
}

fn default_affinity(spec: &mut ServiceSpecDraft) {
    spec.session_affinity().or("None");
    match *spec.view().session_affinity() {
        "None" => spec.session_affinity_config().clear(),
        "ClientIP" => {
            spec.session_affinity_config().edit().client_ip().edit().timeout_seconds().or(DEFAULT_AFFINITY_SECONDS);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn defaults_depend_on_the_type() {
        let fields = ["internalTrafficPolicy", "externalTrafficPolicy", "allocateLoadBalancerNodePorts"];
        for (spec, want) in [
            ("{}", r#""Cluster" null null"#),
            ("{externalIPs: [192.0.2.1]}", r#""Cluster" "Cluster" null"#),
            ("{type: LoadBalancer}", r#""Cluster" "Cluster" true"#),
            ("{type: ExternalName, internalTrafficPolicy: Local}", "null null null"),
        ] {
            let created = Trial::of(Services).create(&format!("spec: {spec}"));
            assert_eq!(fields.map(|field| created.at(&format!("spec.{field}"))).join(" "), want, "for {spec}");
        }
    }

    #[test]
    fn ports_and_affinity_are_filled_in() {
        let trial = Trial::of(Services);
        let created = trial.create("spec: {sessionAffinity: ClientIP, ports: [{port: 80, targetPort: ''}]}");
        assert_eq!(created.at("spec.ports"), r#"[{"port":80,"protocol":"TCP","targetPort":80}]"#);
        assert_eq!(created.at("spec.sessionAffinityConfig"), r#"{"clientIP":{"timeoutSeconds":10800}}"#);
        assert_eq!(trial.create("spec: {sessionAffinityConfig: {}}").at("spec.sessionAffinityConfig"), "null");
        assert_eq!(trial.selected("spec: {clusterIP: None}"), "spec.clusterIP=None,spec.type=ClusterIP");
    }

    #[test]
    fn what_is_ignored_or_oddly_spelled_is_warned_of() {
        for (text, count) in [
            ("spec: {clusterIP: None, clusterIPs: [None]}", 0),
            ("spec: {clusterIPs: [None], sessionAffinity: ClientIP, loadBalancerIP: x, externalIPs: [192.0.2.1]}", 3),
            ("spec: {type: ExternalName, externalName: a, externalIPs: [192.0.2.1]}", 1),
            ("spec: {externalName: a}", 1),
            ("spec: {clusterIPs: [010.0.0.1], loadBalancerSourceRanges: [10.0.0.1/8]}", 2),
            ("metadata: {annotations: {service.kubernetes.io/topology-aware-hints: auto}}", 1),
        ] {
            assert_eq!(Trial::of(Services).create(text).warnings.len(), count, "for {text}");
        }
    }
}
