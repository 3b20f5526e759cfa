use coracle_api::core::v1::shape::{Node, PersistentVolume, PersistentVolumeClaim, Pod};
use coracle_api::scheduling::v1::shape::PriorityClass;
use coracle_api::storage::v1::shape::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment};
use coracle_control::testing::World;

use crate::{add_node, add_pod, events, fate, start};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// `n1` has more room than `n2`. The classes `local` and `made` wait for a pod, and the second has a provisioner.
async fn two_nodes() -> World {
    let world = World::new().await;
    add_node(&world, "n1", 4).await;
    add_node(&world, "n2", 1).await;
    for (name, provisioner) in [("local", "kubernetes.io/no-provisioner"), ("made", "disks.io")] {
        let class = format!(
            "{{metadata: {{name: {name}}}, provisioner: {provisioner}, volumeBindingMode: WaitForFirstConsumer}}"
        );
        world.create::<StorageClass>(&class).await;
    }
    world.start(coracle_controllers::volume_binder(&world.registry)).await;
    world
}

async fn add_volume(world: &World, name: &str, size: u32, mode: &str, spec: &str) {
    let spec = format!(
        "{{accessModes: [{mode}], capacity: {{storage: {size}}}, csi: {{driver: disks.io, volumeHandle: {name}}}, {spec}}}"
    );
    world.create::<PersistentVolume>(&format!("{{metadata: {{name: {name}}}, spec: {spec}}}")).await;
}

fn on(node: &str, class: &str) -> String {
    let term = format!("{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}]}}");
    format!("storageClassName: {class}, nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}")
}

async fn add_claim(world: &World, name: &str, size: u32, mode: &str, class: &str) {
    let spec =
        format!("{{accessModes: [{mode}], resources: {{requests: {{storage: {size}}}}}, storageClassName: '{class}'}}");
    world.create::<PersistentVolumeClaim>(&format!("{{metadata: {{name: {name}}}, spec: {spec}}}")).await;
}

fn mounting(claims: &[&str]) -> String {
    let volumes =
        claims.iter().map(|claim| format!("{{name: {claim}, persistentVolumeClaim: {{claimName: {claim}}}}},"));
    format!("volumes: [{}]", String::from_iter(volumes))
}

fn volume_of(world: &World, claim: &str) -> String {
    world.get::<PersistentVolumeClaim>(claim).unwrap().view().spec().volume_name().to_string()
}

fn selected(world: &World, claim: &str) -> Option<String> {
    world
        .get::<PersistentVolumeClaim>(claim)
        .unwrap()
        .view()
        .metadata()
        .annotations()
        .text(SELECTED_NODE)
        .map(Into::into)
}

#[tokio::test]
async fn a_pod_goes_where_each_delayed_claim_has_a_volume_of_its_own() {
    let world = two_nodes().await;
    for (name, size, node) in [("lone", 9, "n1"), ("large", 9, "n2"), ("small", 2, "n2")] {
        add_volume(&world, name, size, "ReadWriteOnce", &on(node, "local")).await;
    }
    for (claim, size) in [("a", 5), ("b", 1), ("c", 1), ("d", 1)] {
        add_claim(&world, claim, size, "ReadWriteOnce", "local").await;
    }
    for (pod, claims) in [("p1", &["a", "b"][..]), ("p2", &["a", "b"]), ("q", &["c"]), ("r", &["d"])] {
        add_pod(&world, pod, "100m", &mounting(claims)).await;
    }
    start(&world).await;
    let none = "0/2 nodes are available: 2 node(s) didn't find available persistent volumes to bind.";
    assert_eq!(["p1", "p2", "q", "r"].map(|pod| fate(&world, pod)), ["n2", "n2", "n1", none]);
    assert_eq!(["a", "b", "c"].map(|claim| volume_of(&world, claim)), ["large", "small", "lone"]);
    add_volume(&world, "late", 1, "ReadWriteOnce", &on("n1", "local")).await;
    assert_eq!(fate(&world, "r"), "n1");
}

#[tokio::test]
async fn a_pod_keeps_its_room_while_its_volume_is_made() {
    let world = two_nodes().await;
    start(&world).await;
    world.create::<CSIDriver>("{metadata: {name: disks.io}, spec: {storageCapacity: true}}").await;
    add_claim(&world, "data", 5, "ReadWriteOnce", "made").await;
    add_pod(&world, "p", "1", &mounting(&["data"])).await;
    for (node, size) in [("n1", 4), ("n2", 5)] {
        assert_eq!(fate(&world, "p"), "0/2 nodes are available: 2 node(s) did not have enough free storage.");
        let place = format!("nodeTopology: {{matchLabels: {{kubernetes.io/hostname: {node}}}}}");
        let capacity = format!("{{metadata: {{name: {node}}}, storageClassName: made, capacity: {size}, {place}}}");
        world.create::<CSIStorageCapacity>(&capacity).await;
    }
    assert_eq!(selected(&world, "data").as_deref(), Some("n2"));
    add_pod(&world, "q", "1", "nodeSelector: {kubernetes.io/hostname: n2}").await;
    assert!(fate(&world, "q").contains("Insufficient cpu"));

    let uid = world.get::<PersistentVolumeClaim>("data").unwrap().view().metadata().uid().to_string();
    let spec = format!("{}, claimRef: {{namespace: default, name: data, uid: {uid}}}", on("n2", "made"));
    add_volume(&world, "v", 5, "ReadWriteOnce", &spec).await;
    assert_eq!(fate(&world, "p"), "n2");
}

#[tokio::test]
async fn a_pod_tries_again_when_provisioning_fails_or_takes_too_long() {
    let world = two_nodes().await;
    start(&world).await;
    add_claim(&world, "data", 1, "ReadWriteOnce", "made").await;
    add_pod(&world, "p", "1", &mounting(&["data"])).await;
    assert_eq!(selected(&world, "data").as_deref(), Some("n1"));
    world.edit::<Node>("n1", |node| node.spec().unschedulable().set(true)).await;
    world.edit::<PersistentVolumeClaim>("data", |claim| claim.metadata().annotations().remove(SELECTED_NODE)).await;
    world.advance(1).await;
    assert_eq!(selected(&world, "data").as_deref(), Some("n2"));
    world.advance(600).await;
    let failures = Vec::from_iter(events(&world).into_iter().filter(|event| event.contains("FailedScheduling")));
    assert!(
        matches!(&failures[..], [first, second] if first.contains("provisioned") && second.contains("600 s")),
        "{failures:?}"
    );
}

#[tokio::test]
async fn a_claim_for_one_pod_goes_to_the_most_urgent() {
    let world = two_nodes().await;
    world.create::<PriorityClass>("{metadata: {name: high}, value: 9}").await;
    add_volume(&world, "v", 1, "ReadWriteOncePod", "").await;
    add_claim(&world, "data", 1, "ReadWriteOncePod", "").await;
    add_pod(&world, "p1", "0", &mounting(&["data"])).await;
    add_pod(&world, "p2", "0", &mounting(&["data"])).await;
    start(&world).await;
    assert!(fate(&world, "p1") == "n1" && fate(&world, "p2").contains("ReadWriteOncePod"));
    add_pod(&world, "urgent", "0", &format!("priorityClassName: high, {}", mounting(&["data"]))).await;
    assert!(world.get::<Pod>("p1").unwrap().view().metadata().is_being_deleted());
    world.delete::<Pod>("p1", "gracePeriodSeconds: 0").await;
    assert!(fate(&world, "urgent") == "n1" && fate(&world, "p2").contains("ReadWriteOncePod"));
    world.delete::<Pod>("urgent", "gracePeriodSeconds: 0").await;
    assert_eq!(fate(&world, "p2"), "n1");
}

#[tokio::test]
async fn a_volume_keeps_its_pod_to_its_zones() {
    let world = two_nodes().await;
    for (node, zone) in [("n1", "east"), ("n2", "west")] {
        world.edit::<Node>(node, |node| node.metadata().labels().insert("topology.kubernetes.io/zone", zone)).await;
    }
    start(&world).await;
    add_volume(&world, "v", 1, "ReadWriteOnce", "").await;
    add_claim(&world, "data", 1, "ReadWriteOnce", "").await;
    let old_label = "failure-domain.beta.kubernetes.io/zone";
    world.edit::<PersistentVolume>("v", |volume| volume.metadata().labels().insert(old_label, "north")).await;
    add_pod(&world, "p", "0", &mounting(&["data"])).await;
    assert_eq!(fate(&world, "p"), "0/2 nodes are available: 2 node(s) had no available volume zone.");
    world.edit::<PersistentVolume>("v", |volume| volume.metadata().labels().insert(old_label, "north__west")).await;
    assert_eq!(fate(&world, "p"), "n2");
}

#[tokio::test]
async fn a_node_takes_no_more_volumes_than_its_driver_allows() {
    let world = two_nodes().await;
    world.delete::<Node>("n2", "{}").await;
    world
        .create::<CSINode>(
            "{metadata: {name: n1}, spec: {drivers: [{name: disks.io, nodeID: a, allocatable: {count: 2}}]}}",
        )
        .await;
    for name in ["a", "b", "c"] {
        add_volume(&world, name, 1, "ReadWriteOnce", "").await;
        add_claim(&world, name, 1, "ReadWriteOnce", "").await;
    }
    let spec = "{attacher: disks.io, nodeName: n1, source: {persistentVolumeName: c}}";
    world.create::<VolumeAttachment>(&format!("{{metadata: {{name: lingering}}, spec: {spec}}}")).await;
    start(&world).await;
    for (pod, claim) in [("p", "a"), ("q", "a"), ("r", "b")] {
        add_pod(&world, pod, "0", &mounting(&[claim])).await;
    }
    let full = "0/1 nodes are available: 1 node(s) exceed max volume count.";
    assert_eq!(["p", "q", "r"].map(|pod| fate(&world, pod)), ["n1", "n1", full]);
    world.delete::<VolumeAttachment>("lingering", "{}").await;
    assert_eq!(fate(&world, "r"), "n1");
}
