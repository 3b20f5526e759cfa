use coracle_api::core::v1::{Service, shape};

use super::needs::{is_load_balancer, needs_cluster_ip};
use crate::shared::load_balancer::ingress_points;
use crate::table::{Column, joined, labels, or_none};

pub(super) fn all() -> Vec<Column<shape::Service>> {
    let cluster_ip = |service: Service<'_>| or_none(*service.spec().cluster_ip());
    let selector = |service: Service<'_>| labels(service.spec().selector().as_map());
    vec![
        Column::name(),
        Column::text("Type", "How it is exposed.", |service: Service<'_>| service.spec().type_().to_string()),
        Column::text("Cluster-IP", "Its address inside the cluster.", cluster_ip),
        Column::text("External-IP", "Its addresses outside the cluster.", external_addresses),
        Column::text("Port(s)", "Its ports, each with its node port and protocol.", ports),
        Column::age(),
        Column::text("Selector", "The labels of the pods behind it.", selector).wide(),
    ]
}

fn external_addresses(service: Service<'_>) -> String {
    let spec = service.spec();
    if !needs_cluster_ip(spec) {
        return spec.external_name().to_string();
    }
    let balanced = ingress_points(service.status().load_balancer());
    let all = joined(balanced.into_iter().chain(spec.external_ips().texts()));
    if all.is_empty() && is_load_balancer(spec) { "<pending>".to_owned() } else { or_none(all) }
}

fn ports(service: Service<'_>) -> String {
    or_none(joined(service.spec().ports().iter().map(|port| match *port.node_port() {
        ..=0 => format!("{}/{}", port.port(), port.protocol()),
        node_port => format!("{}:{node_port}/{}", port.port(), port.protocol()),
    })))
}

#[cfg(test)]
mod tests {
    use crate::core::service::Services;
    use crate::testing::Trial;

    #[test]
    fn a_row_shows_where_it_can_be_reached() {
        let balanced = "{spec: {type: LoadBalancer, externalIPs: [1.1.1.1]}, \
                        status: {loadBalancer: {ingress: [{hostname: b}, {ip: 2.2.2.2}, {hostname: b}]}}}";
        for (text, want) in [
            ("spec: {clusterIP: 10.0.0.1, ports: [{port: 80}]}", "ClusterIP | 10.0.0.1 | <none> | 80/TCP"),
            ("spec: {type: ExternalName, externalName: db}", "ExternalName | <none> | db | <none>"),
            (
                "spec: {type: LoadBalancer, ports: [{port: 1, nodePort: 2}]}",
                "LoadBalancer | <none> | <pending> | 1:2/TCP",
            ),
            (balanced, "LoadBalancer | <none> | 2.2.2.2,b,1.1.1.1 | <none>"),
        ] {
            assert_eq!(Trial::of(Services).row(text), format!("a | {want} | <unknown> | <none>"));
        }
    }
}
