use coracle_api::core::v1::shape::{Node, Service};
use coracle_api::networking::v1::shape::ServiceCIDR;
use coracle_controllers::RangesFor;
use coracle_registry::{PodPools, Settings};
use itertools::Itertools;

use crate::{World, events};

#[tokio::test]
async fn a_service_range_stays_until_no_service_needs_it() {
    let world = World::new().await;
    world.start(coracle_controllers::service_cidrs(&world.registry)).await;
    let state = || {
        let ranges = world.get::<ServiceCIDR>("more")?;
        let ready = ranges.view().status().conditions().of_type("Ready").unwrap();
        Some(format!("{}{}", ready.status(), ready.reason()))
    };
    world.create::<ServiceCIDR>("{metadata: {name: more}, spec: {cidrs: [10.9.0.0/24]}}").await;
    assert_eq!(state().unwrap(), "True");
    world.create::<Service>("{metadata: {name: s}, spec: {clusterIP: 10.9.0.9, ports: [{port: 80}]}}").await;
    world.delete::<ServiceCIDR>("more", "{}").await;
    world.advance(5).await;
    assert_eq!(state().unwrap(), "FalseTerminating");
    world.delete::<Service>("s", "{}").await;
    for (seconds, is_there) in [(4, true), (1, false)] {
        world.advance(seconds).await;
        assert_eq!(state().is_some(), is_there);
    }
}

#[tokio::test]
async fn nodes_share_out_the_pod_ranges_and_the_last_waits_for_one_to_go() {
    let pod_pools = PodPools::parse("10.0.0.0/22,fd00::/60", 24, 64).unwrap();
    let world = World::with(Settings { pod_pools, ..Settings::default() }).await;
    world.create::<Node>("{metadata: {name: own}, spec: {podCIDR: 10.0.2.0/23}}").await;
    for name in ["a", "b", "c"] {
        world.create::<Node>(&format!("metadata: {{name: {name}}}")).await;
    }
    world.start(coracle_controllers::node_ranges(&world.registry, RangesFor::AllNodes)).await;
    let ranges =
        || world.all::<Node>().iter().map(|node| node.view().spec().pod_cidrs().texts().join(",")).collect_vec();
    assert_eq!(ranges(), ["10.0.1.0/24,fd00:0:0:1::/64", "10.0.0.0/24,fd00:0:0:2::/64", "", "10.0.2.0/23"]);
    assert_eq!(events(&world, "CIDRNotAvailable").len(), 1);
    world.delete::<Node>("a", "{}").await;
    assert_eq!(ranges()[1], "10.0.1.0/24,fd00:0:0:1::/64");
}
