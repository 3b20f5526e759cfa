//! What each kind of object becomes.

use coracle_mesh::wire::workload::*;

use crate::{Bed, gateway_definitions, pod};

/// `default/web.default.svc.cluster.local 80>8080`
fn memberships(workload: &Workload) -> Vec<String> {
    let ports = |all: &Ports| all.ports.iter().map(|it| format!(" {}>{}", it.service_port, it.target_port)).collect();
    workload.services.iter().map(|(name, all)| [name.clone(), ports(all)].concat()).collect()
}

const WEB: &str = "{kind: Service, metadata: {name: web}, spec: {clusterIP: 10.96.0.80, selector: {app: web},
    trafficDistribution: PreferClose, publishNotReadyAddresses: true, ports: [
        {name: a, port: 80, targetPort: http}, {name: b, port: 81, targetPort: 9000},
        {name: c, port: 82, targetPort: absent}, {name: d, port: 53, protocol: UDP}]}}";

#[tokio::test]
async fn a_pod_has_its_identity_place_and_services() {
    let bed = Bed::new().await;
    let owner = "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: shop-5d4, uid: u, controller: true}]";
    let metadata = format!(
        "name: p, labels: {{app: web, pod-template-hash: 5d4}}, {owner},
         annotations: {{ambient.istio.io/redirection: enabled}}"
    );
    bed.apply(&pod(7, &metadata, "nodeName: m, serviceAccountName: shop")).await;
    bed.apply(&pod(8, "name: plain, labels: {istio.io/dataplane-mode: ambient}", "hostNetwork: true")).await;
    bed.apply(&pod(9, "name: done", "").replace("Running", "Succeeded")).await;
    bed.apply("{kind: Node, metadata: {name: m, labels: {topology.kubernetes.io/zone: z}}}").await;
    bed.apply(WEB).await;
    let proxy = bed.proxy().await;

    let workload = proxy.workload("Kubernetes//Pod/default/p");
    assert_eq!(memberships(&workload), ["default/web.default.svc.cluster.local 80>8080 81>9000"]);
    let wanted = Workload {
        uid: "Kubernetes//Pod/default/p".into(),
        name: "p".into(),
        namespace: "default".into(),
        addresses: vec![vec![10, 0, 0, 7]],
        tunnel: Tunnel::Hbone.into(),
        service_account: "shop".into(),
        node: "m".into(),
        canonical_name: "web".into(),
        canonical_revision: "latest".into(),
        workload_type: WorkloadType::Pod.into(),
        workload_name: "shop".into(),
        locality: Some(Locality { zone: "z".into(), ..Locality::default() }),
        services: workload.services.clone(),
        ..Workload::default()
    };
    assert_eq!(workload, wanted);
    let plain = proxy.workload("/plain");
    assert_eq!((plain.tunnel(), plain.network_mode()), (Tunnel::None, NetworkMode::Host));
    assert!(!proxy.held[0].contains_key("Kubernetes//Pod/default/done"));

    let service = proxy.service("default/web.default.svc.cluster.local");
    let (balancing, ports) = (service.balancing.unwrap(), service.ports.iter().map(|port| port.target_port));
    assert_eq!((&*service.addresses[0].address, ports.collect()), (&[10, 96, 0, 80][..], vec![0, 9000, 0]));
    assert_eq!((balancing.mode(), balancing.health_policy()), (BalancingMode::Failover, HealthPolicy::AllowAll));
    assert_eq!(Vec::from_iter(balancing.preferences()), [Nearness::Network, Nearness::Region, Nearness::Zone]);
}

#[tokio::test]
async fn a_workload_entry_is_selected_as_a_pod_is_and_may_override_ports() {
    let bed = Bed::new().await;
    bed.apply(WEB).await;
    bed.apply(
        "{kind: WorkloadEntry, metadata: {name: vm, labels: {app: web}}, spec: {address: 192.0.2.1, weight: 3,
          labels: {app: overridden, version: v2}, ports: {http: 7000, b: 7001}, serviceAccount: legacy,
          network: far, locality: r/z/s}}",
    )
    .await;
    let vm = bed.proxy().await.workload("Kubernetes/networking.istio.io/WorkloadEntry/default/vm");
    assert_eq!(memberships(&vm), ["default/web.default.svc.cluster.local 80>7000 81>7001"]);
    assert_eq!((&*vm.service_account, &*vm.network, &*vm.canonical_revision), ("legacy", "far", "v2"));
    assert_eq!((vm.capacity, &*vm.locality.unwrap().subzone), (Some(3), "s"));
}

#[tokio::test]
async fn a_slice_that_a_user_wrote_adds_pods_and_bare_addresses_to_its_service() {
    let bed = Bed::new().await;
    bed.apply(&pod(1, "name: p", "")).await;
    bed.apply("{kind: Service, metadata: {name: db}, spec: {ports: [{name: sql, port: 5432}]}}").await;
    bed.apply(
        "{kind: EndpointSlice, metadata: {name: s, labels: {kubernetes.io/service-name: db}}, addressType: IPv4,
          ports: [{name: sql, port: 6432}], endpoints: [{addresses: [192.0.2.9], conditions: {ready: false}},
          {addresses: [10.0.0.1], targetRef: {kind: Pod, name: p}}]}",
    )
    .await;
    let proxy = bed.proxy().await;
    let (bare, pod) = (proxy.workload("EndpointSlice/default/s/192.0.2.9"), proxy.workload("Pod/default/p"));
    assert_eq!([&bare, &pod].map(memberships), [["default/db.default.svc.cluster.local 5432>6432"]; 2]);
    assert_eq!((bare.health(), bare.network_mode()), (Health::Unhealthy, NetworkMode::Host));
}

#[tokio::test]
async fn a_service_entry_makes_a_service_for_each_host_that_no_one_has_a_better_claim_to() {
    let bed = Bed::new().await;
    bed.apply(WEB).await;
    bed.apply(
        "{kind: ServiceEntry, metadata: {name: listed}, spec: {hosts: [a.example, web.default.svc.cluster.local],
          addresses: [198.51.100.0/24], resolution: STATIC, ports: [{name: p, number: 80, targetPort: 81}],
          endpoints: [{address: 192.0.2.1}, {address: 192.0.2.2, ports: {p: 82}}, {address: 192.0.2.2}]}}",
    )
    .await;
    let looked_up = "{kind: ServiceEntry, metadata: {name: named, namespace: istio-system},
        spec: {hosts: [a.example, b.example], resolution: DNS, ports: [{name: p, number: 443}]}}";
    bed.apply(looked_up).await;
    let mut proxy = bed.proxy().await;

    assert_eq!(proxy.service("default/web.default.svc.cluster.local").name, "web");
    let endpoints = ["listed/192.0.2.1", "listed/192.0.2.2/1", "listed/192.0.2.2/2"];
    let endpoints = endpoints.map(|uid| memberships(&proxy.workload(uid)));
    assert_eq!(endpoints, [["default/a.example 80>81"], ["default/a.example 80>82"], ["default/a.example 80>81"]]);
    let [first, second] = ["default/a.example", "istio-system/a.example"].map(|name| proxy.service(name));
    assert_eq!((first.addresses[0].length, first.canonical, second.canonical), (Some(24), true, false));
    let named = proxy.workload("named/b.example");
    assert_eq!((&*named.hostname, memberships(&named)), ("b.example", vec!["istio-system/b.example 443>443".into()]));

    // A host that states no address is given one, and keeps it.
    assert_eq!(proxy.service("istio-system/b.example").addresses[0].address, [240, 240, 0, 2]);
    bed.apply(&looked_up.replace("a.example", "c.example")).await;
    proxy.catch_up(&bed).await;
    let given = ["b.example", "c.example"].map(|host| proxy.service(&format!("istio-system/{host}")).addresses);
    assert_eq!(given.map(|addresses| (addresses[0].address[3], addresses[1].address[15])), [(2, 2), (3, 3)]);
}

#[tokio::test]
async fn a_waypoint_is_referred_to_once_it_has_an_address_and_admits_the_traffic() {
    let bed = Bed::new().await;
    for definition in gateway_definitions() {
        bed.apply(&definition).await;
    }
    bed.apply("{kind: Namespace, metadata: {name: default, labels: {istio.io/use-waypoint: w}}}").await;
    bed.apply(WEB).await;
    bed.apply(&pod(1, "name: p", "")).await;
    bed.apply(&pod(2, "name: own, labels: {gateway.networking.k8s.io/gateway-name: w}", "")).await;
    bed.apply(&pod(3, "name: out, labels: {istio.io/use-waypoint: none}", "")).await;
    let mut proxy = bed.proxy().await;
    let mut after = async |text: &str| {
        bed.apply(text).await;
        proxy.catch_up(&bed).await;
        let pods = ["default/p", "default/own", "default/out"].map(|uid| proxy.workload(uid).waypoint.is_some());
        (proxy.service("/web.default.svc.cluster.local").waypoint, pods, proxy.workload("/own").application_tunnel)
    };

    let gateway = "kind: Gateway, metadata: {name: w}, spec: {gatewayClassName: c}";
    assert_eq!(after(&format!("{{{gateway}}}")).await, (None, [false; 3], None));
    let ready = format!("{{{gateway}, status: {{addresses: [{{value: 10.96.0.9}}, {{type: Hostname, value: w.x}}]}}}}");
    let name = Destination::Hostname(Hostname { namespace: "default".into(), hostname: "w.x".into() });
    let waypoint = Some(GatewayAddress { destination: Some(name), port: 15008 });
    assert_eq!(after(&ready).await, (waypoint.clone(), [false; 3], None));
    let class = "{kind: GatewayClass, metadata: {name: c, labels: {istio.io/waypoint-for: all},
        annotations: {ambient.istio.io/waypoint-inbound-binding: PROXY/15088}}}";
    let binding = ApplicationTunnel { protocol: ApplicationProtocol::Proxy.into(), port: 15088 };
    assert_eq!(after(class).await, (waypoint, [true, false, false], Some(binding)));
}
