//! Addresses and node ports: none is given twice, and none is leaked.

use std::collections::BTreeSet;

use coracle_api::core::v1::ServiceDraft;
use coracle_api::core::v1::shape::{Endpoints, Service};
use coracle_api::networking::v1::shape::{IPAddress, ServiceCIDR};
use coracle_kinds::service::cluster_addresses;
use coracle_object::Status;
use coracle_registry::Settings;
use coracle_store::{Memory, Store};
use futures_util::future::join_all;

use crate::Api;
use crate::disk::Disk;
use crate::shorthand::{assert_refused, at};

const LOCAL_BALANCER: &str = "type: LoadBalancer, externalTrafficPolicy: Local";

pub(crate) fn with_ranges(ranges: &str) -> Settings {
    Settings { service_ranges: ranges.parse().unwrap(), ..Settings::default() }
}

impl Api {
    async fn in_ranges(ranges: &str) -> Self {
        Self::over(Store::open(Memory).unwrap(), with_ranges(ranges)).await
    }

    /// It has port 80, unless `fields` has ports.
    async fn service(&self, name: &str, fields: &str) -> Result<ServiceDraft, Status> {
        let ports = if fields.contains("ports:") { "" } else { "ports: [{port: 80}]," };
        self.make(name, &format!("spec: {{{ports} {fields}}}")).await
    }

    async fn change(&self, name: &str, fields: &str) -> Result<ServiceDraft, Status> {
        self.merge(name, &format!("spec: {{{fields}}}")).await
    }

    /// Each service's address has its IPAddress, no other has one, and no two services share a port.
    #[track_caller]
    fn assert_books_balance(&self) {
        let (mut used, mut ports) = (Vec::new(), BTreeSet::new());
        for service in self.registry.objects::<Service>().all() {
            used.extend(
                cluster_addresses(service.view().spec()).map(|address| format!("{address} {}", service.name())),
            );
            for port in held_ports(&service.decode()) {
                assert!(ports.insert(port), "{port} is held twice");
            }
        }
        let claims = self.registry.objects::<IPAddress>().all();
        let claimed =
            claims.iter().map(|claim| format!("{} {}", claim.name(), at(&claim.decode(), "spec.parentRef.name")));
        used.sort();
        assert_eq!(claimed.collect::<Vec<_>>(), used);
    }
}

fn held_ports(service: &ServiceDraft) -> Vec<i32> {
    let spec = service.view().spec();
    let ports = spec.ports().iter().map(|port| *port.node_port()).chain([*spec.health_check_node_port()]);
    ports.filter(|port| *port != 0).collect()
}

#[tokio::test]
async fn the_low_addresses_go_last_and_a_full_range_can_be_extended() {
    let api = Api::in_ranges("10.0.0.0/27").await;
    let mut given = Vec::new();
    for name in 0..29 {
        let address = at(&api.service(&format!("s{name}"), "").await.unwrap(), "spec.clusterIP");
        given.push(address.strip_prefix("10.0.0.").unwrap().parse::<u8>().unwrap());
    }
    assert_eq!(BTreeSet::from_iter(given[..14].iter().copied()), (17..=30).collect());
    assert_eq!(BTreeSet::from_iter(given[14..].iter().copied()), (2..=16).collect());
    assert_refused(api.service("late", "").await, 500, "range is full");

    let not_ready = "status: {conditions: [{type: Ready, status: 'False'}]}";
    api.make::<ServiceCIDR>("more", &format!("spec: {{cidrs: [10.1.0.0/30]}}, {not_ready}")).await.unwrap();
    assert_refused(api.service("late", "clusterIP: 10.1.0.1").await, 422, "not in the valid range");
    api.merge::<ServiceCIDR>("more/status", "status: null").await.unwrap();
    assert!(at(&api.service("late", "").await.unwrap(), "spec.clusterIP").starts_with("10.1.0."));
    api.assert_books_balance();
}

#[tokio::test]
async fn an_address_that_is_asked_for_must_be_free_and_in_range() {
    let api = Api::new().await;
    api.service("a", "clusterIP: 010.96.0.7").await.unwrap();
    api.make::<IPAddress>("10.96.0.8", "spec: {parentRef: {resource: gateways, name: g}}").await.unwrap();
    api.delete::<IPAddress>("10.96.0.7", "{}").await.unwrap();
    for (address, why) in
        [("0.7", "already allocated"), ("0.8", "already allocated"), ("0.0", "range"), ("255.255", "range")]
    {
        assert_refused(api.service("b", &format!("clusterIP: 10.96.{address}")).await, 422, why);
    }
}

#[tokio::test]
async fn a_refused_write_gives_back_all_that_it_took() {
    let (api, wanted) =
        (Api::new().await, "type: NodePort, clusterIP: 10.96.0.9, ports: [{port: 80, nodePort: 30009}]");
    api.service("taken", "").await.unwrap();
    assert_refused(api.service("taken", wanted).await, 409, "already exists");
    assert_refused(api.service("a", &format!("{wanted}, sessionAffinity: x")).await, 422, "sessionAffinity");
    assert_refused(api.service("a", &wanted.replace("30009", "80")).await, 422, "not in the valid range");
    assert_refused(api.service("", "").await, 422, "metadata.name");
    api.service("a", wanted).await.unwrap();
    api.assert_books_balance();
}

#[tokio::test]
async fn a_dry_run_makes_up_what_it_shows_and_takes_nothing() {
    let api = Api::new().await;
    api.service("a", "type: NodePort, ports: [{port: 80, nodePort: 30001}]").await.unwrap();
    let (dry, revision) = (Api { is_dry_run: true, ..api.clone() }, api.registry.store().revision());
    let shown = dry.service("b", LOCAL_BALANCER).await.unwrap();
    assert_eq!((at(&shown, "spec.clusterIP"), held_ports(&shown)), ("10.96.0.0".into(), vec![32769, 32770]));
    assert_refused(dry.service("b", "type: NodePort, ports: [{port: 80, nodePort: 30001}]").await, 422, "allocated");
    dry.service("b", "type: NodePort, ports: [{port: 80, nodePort: 30002}]").await.unwrap();
    dry.change("a", "type: ExternalName, externalName: x").await.unwrap();
    dry.delete::<Service>("a", "{}").await.unwrap();
    assert_eq!(api.registry.store().revision(), revision);
    api.service("b", "type: NodePort, ports: [{port: 80, nodePort: 30002}]").await.unwrap();
}

#[tokio::test]
async fn ports_of_one_number_share_a_node_port_when_they_are_created() {
    let api = Api::new().await;
    let ports =
        "ports: [{name: a, port: 53}, {name: b, port: 53, protocol: UDP, nodePort: 30053}, {name: c, port: 54}]";
    let made = held_ports(&api.service("a", &format!("{LOCAL_BALANCER}, {ports}")).await.unwrap());
    assert!(matches!(made[..], [30053, 30053, 30086..=32767, 30086..=32767]) && made[2] != made[3], "{made:?}");
    assert_refused(api.service("b", &format!("{LOCAL_BALANCER}, healthCheckNodePort: 30053")).await, 500, "allocated");
    let without = api.service("b", "type: LoadBalancer, allocateLoadBalancerNodePorts: false").await.unwrap();
    assert_eq!(held_ports(&without), [0; 0]);
}

#[tokio::test]
async fn a_change_of_type_takes_and_frees_what_differs() {
    let api = Api::new().await;
    api.service("a", "type: ExternalName, externalName: x").await.unwrap();
    let balancer = api.change("a", LOCAL_BALANCER).await.unwrap();
    api.assert_books_balance();
    let [port, health_check] = held_ports(&balancer)[..] else { panic!("{balancer:?}") };
    let wanting = |port| format!("type: NodePort, ports: [{{port: 80, nodePort: {port}}}]");
    assert_refused(api.service("b", &wanting(health_check)).await, 422, "provided port is already allocated");

    assert_eq!(held_ports(&api.change("a", "type: NodePort, ports: [{port: 81}]").await.unwrap()), [port]);
    api.service("b", &wanting(health_check)).await.unwrap();
    assert_eq!(at(&api.change("a", "type: ExternalName").await.unwrap(), "spec.clusterIP"), "null");
    api.service("c", &wanting(port)).await.unwrap();
    api.assert_books_balance();
}

#[tokio::test]
async fn a_second_stack_comes_and_goes_with_the_policy() {
    let api = Api::in_ranges("fd00::/64,10.0.0.0/24").await;
    assert_eq!(at(&api.get::<Service>("kubernetes").unwrap(), "spec.clusterIPs"), "[fd00::1]");
    api.service("a", "").await.unwrap();
    for (policy, families) in [("RequireDualStack", "[IPv6,IPv4]"), ("SingleStack", "[IPv6]")] {
        let changed = api.change("a", &format!("ipFamilyPolicy: {policy}")).await.unwrap();
        assert_eq!(at(&changed, "spec.ipFamilies"), families);
        assert_eq!(changed.view().spec().cluster_ips().len(), changed.view().spec().ip_families().len());
        api.assert_books_balance();
    }
}

#[tokio::test]
async fn a_service_takes_its_endpoints_with_it_and_even_what_its_last_update_gained() {
    let api = Api::in_ranges("10.0.0.0/24,fd00::/112").await;
    api.make::<Service>("a", "metadata: {finalizers: [a/b]}, spec: {ports: [{port: 80}]}").await.unwrap();
    api.make::<Endpoints>("a", "").await.unwrap();
    assert!(!api.delete::<Service>("a", "{}").await.unwrap());
    api.assert_books_balance();
    api.merge::<Service>("a", "metadata: {finalizers: null}, spec: {ipFamilyPolicy: RequireDualStack}").await.unwrap();
    assert!(api.get::<Service>("a").is_none() && api.get::<Endpoints>("a").is_none());
    api.assert_books_balance();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_writers_neither_share_nor_leak() {
    let api = Api::in_ranges("10.0.0.0/29,fd00::/125").await;
    let writer = |seed| {
        let (api, mut random) = (api.clone(), fastrand::Rng::with_seed(seed));
        tokio::spawn(async move {
            let mut written = 0;
            for _ in 0..60 {
                let name = format!("s{}", random.u8(..8));
                let port = format!("type: NodePort, ports: [{{port: 80, nodePort: 3000{}}}]", random.u8(..3));
                let policies = ["ipFamilyPolicy: RequireDualStack", "ipFamilyPolicy: SingleStack"];
                let types = [&port, LOCAL_BALANCER, "type: ClusterIP", "type: ExternalName, externalName: x"];
                let fields = random.choice([&policies[..], &types].concat()).unwrap();
                written += usize::from(match random.u8(..5) {
                    0 => api.delete::<Service>(&name, "{}").await.is_ok(),
                    1 | 2 => api.service(&name, fields).await.is_ok(),
                    _ => api.change(&name, fields).await.is_ok(),
                });
            }
            written
        })
    };
    assert!(join_all((0..8).map(writer)).await.into_iter().map(Result::unwrap).sum::<usize>() > 20);
    api.assert_books_balance();

    for name in 0..8 {
        let _ = api.delete::<Service>(&format!("s{name}"), "{}").await;
    }
    let every_port = (1..=2768).map(|port| format!("{{name: p{port}, port: {port}}}")).collect::<Vec<_>>().join(",");
    api.service("all", &format!("type: NodePort, ports: [{every_port}]")).await.unwrap();
    assert_refused(api.service("more", "type: NodePort").await, 500, "range is full");
    api.assert_books_balance();
}

#[tokio::test]
async fn a_start_repairs_what_a_crash_left_half_done() {
    let disk = Disk::new();
    let api = disk.start(Settings::default()).await;
    api.service("kept", "type: NodePort, clusterIP: 10.96.0.5, ports: [{port: 80, nodePort: 30005}]").await.unwrap();
    api.service("gone", "").await.unwrap();
    api.delete::<IPAddress>("10.96.0.5", "{}").await.unwrap();
    disk.fail_after(1);
    assert!(api.service("unborn", "").await.is_err());
    disk.fail_after(1);
    api.delete::<Service>("gone", "{}").await.unwrap();
    assert_eq!(api.registry.objects::<IPAddress>().all().len(), 3);
    drop(api);

    let api = disk.start(Settings::default()).await;
    api.assert_books_balance();
    assert_refused(api.service("b", "type: NodePort, ports: [{port: 80, nodePort: 30005}]").await, 422, "allocated");
}
