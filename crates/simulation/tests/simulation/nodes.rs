use coracle_api::coordination::v1::shape::Lease;
use coracle_api::core::v1::shape::Node;
use coracle_control::testing::World;
use coracle_control::{Action, Controller};
use coracle_simulation::{Leases, NODE_ANNOTATION, provision};

use crate::world_of;

fn outlines(world: &World) -> Vec<String> {
    let outline = |node: coracle_api::core::v1::NodeDraft| {
        let (node, labels) = (node.view(), node.view().metadata().labels());
        let ready = node.status().conditions().of_type("Ready").map_or("", |ready| *ready.status());
        let zone = labels.text("topology.kubernetes.io/zone").unwrap_or_default();
        format!("{} {} {zone} {ready}", node.metadata().name(), node.spec().pod_cidr()).trim().to_owned()
    };
    world.all().into_iter().map(outline).collect()
}

/// How long ago each Lease was renewed.
fn lease_ages(world: &World) -> Vec<i64> {
    let now = world.registry.clock().now();
    world
        .all::<Lease>()
        .iter()
        .map(|lease| now.duration_since(lease.view().spec().renew_time().unwrap()).as_secs())
        .collect()
}

#[tokio::test]
async fn the_count_of_nodes_can_change_and_those_that_stay_are_untouched() {
    let world = world_of(4).await;
    let ready = [
        "node-1 10.128.1.0/24 sim-a True",
        "node-2 10.128.2.0/24 sim-b True",
        "node-3 10.128.3.0/24 sim-c True",
        "node-4 10.128.4.0/24 sim-a True",
    ];
    assert_eq!(outlines(&world), ready);
    let first = world.get::<Node>("node-1").unwrap();
    assert!(first.view().spec().taints().is_empty());
    assert!(first.view().metadata().managed_fields().iter().all(|entry| entry.manager() == "kubelet"));

    for count in [1, 3] {
        provision(&world.registry, count).await.unwrap();
        world.advance(0).await;
        assert_eq!((&outlines(&world)[..], lease_ages(&world).len()), (&ready.map(String::from)[..count], count));
    }
    assert_eq!(world.get("node-1"), Some(first));
}

#[tokio::test]
async fn a_node_is_simulated_for_just_as_long_as_it_asks_to_be() {
    let world = world_of(1).await;
    world.advance(3).await;
    world.create::<Node>("metadata: {name: own, labels: {topology.kubernetes.io/zone: mine}}").await;
    assert_eq!(outlines(&world)[1], "own  mine");
    world.edit::<Node>("own", |node| node.metadata().annotations().insert(NODE_ANNOTATION, "true")).await;
    assert_eq!((&*outlines(&world)[1], lease_ages(&world)), ("own 10.128.2.0/24 mine True", vec![3, 0]));
    world.advance(8).await;
    assert_eq!(lease_ages(&world), [1, 1]);
    world.edit::<Node>("own", |node| node.metadata().annotations().insert(NODE_ANNOTATION, "false")).await;
    world.advance(30).await;
    assert_eq!(lease_ages(&world), [0, 31]);
}

#[tokio::test]
async fn status_heals_but_keeps_what_a_kubelet_would() {
    let world = world_of(1).await;
    let mut node = world.get::<Node>("node-1").unwrap();
    let mut expected = node.status().clone();
    node.status().reset();
    for status in [node.status(), &mut expected] {
        status.capacity().insert("example.com/gpu", "2".parse::<coracle_object::Quantity>().unwrap());
    }
    node.status().capacity().insert("cpu", coracle_object::Quantity::ZERO);
    world.perform(Action::update_status(node)).await.unwrap();
    let capacity = expected.clone();
    expected.allocatable().set(capacity.view().capacity());
    assert_eq!(*world.get::<Node>("node-1").unwrap().status(), expected);
}

#[tokio::test]
async fn renewals_go_on_under_a_new_key_while_one_waits_for_a_webhook() {
    let world = World::new().await;
    provision(&world.registry, 2).await.unwrap();
    let (mut leases, now) = (Leases::new(&world.registry), world.registry.clock().now());
    let due = leases.plan(&0, now).again_at.unwrap();
    leases.detoured(&0, &mut Default::default());
    assert_eq!(leases.plan(&1, now).again_at, Some(due));
    assert_eq!([0, 1].map(|key| leases.plan(&key, due).actions.len()), [0, 2]);
}
