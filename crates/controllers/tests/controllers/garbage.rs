use coracle_api::apps::v1::shape::{Deployment, ReplicaSet};
use coracle_api::core::v1::shape::{ConfigMap, Namespace, Node, Pod, Secret};
use coracle_api::{Draft, Shape};

use crate::{World, cluster, events, names, run_pods, workload};

const FOREGROUND: &str = "propagationPolicy: Foreground";

/// A blocking reference to a ConfigMap in `default`.
fn reference(world: &World, name: &str) -> String {
    let uid = world.get::<ConfigMap>(name).unwrap().view().metadata().uid().to_string();
    format!("{{apiVersion: v1, kind: ConfigMap, name: {name}, uid: {uid}, blockOwnerDeletion: true}}")
}

async fn create<S: Shape>(world: &World, name: &str, owners: &str) {
    world.create::<S>(&format!("metadata: {{name: {name}, ownerReferences: [{owners}]}}")).await;
}

#[tokio::test]
async fn each_policy_treats_a_whole_tree_in_its_own_way() {
    for (policy, at_once, in_the_end) in
        [("Background", [0, 0, 2], [0, 0, 0]), ("Foreground", [1, 1, 2], [0, 0, 0]), ("Orphan", [0, 1, 2], [0, 1, 2])]
    {
        let world = cluster().await;
        let counts =
            || [names::<Deployment>(&world), names::<ReplicaSet>(&world), names::<Pod>(&world)].map(|all| all.len());
        world.create::<Deployment>(&workload("replicas: 2")).await;
        world.delete::<Deployment>("web", &format!("propagationPolicy: {policy}")).await;
        assert_eq!(counts(), at_once, "{policy}");
        run_pods(&world).await;
        assert_eq!(counts(), in_the_end, "{policy}");
    }
}

#[tokio::test]
async fn only_an_owner_that_is_known_to_be_missing_dooms_an_object() {
    let world = cluster().await;
    create::<ConfigMap>(&world, "owner", "").await;
    create::<Namespace>(&world, "other", "").await;
    let (real, false_uid) = (reference(&world, "owner"), "{apiVersion: v1, kind: ConfigMap, name: owner, uid: x}");
    create::<Secret>(&world, "wrong-uid", false_uid).await;
    create::<Secret>(&world, "one-of-two", &format!("{false_uid}, {real}")).await;
    create::<Secret>(&world, "not-served", "{apiVersion: example.com/v1, kind: Gadget, name: a, uid: x}").await;
    create::<Secret>(&world, "abroad, namespace: other", &real).await;
    create::<Node>(&world, "cluster-wide", &real).await;
    assert_eq!(names::<Secret>(&world), ["not-served", "one-of-two"]);
    assert_eq!(world.get::<Secret>("one-of-two").unwrap().view().metadata().owner_references().len(), 1);
    assert_eq!(events(&world, "OwnerRefInvalidNamespace").len(), 2);

    world.delete::<ConfigMap>("owner", FOREGROUND).await;
    let left = [names::<ConfigMap>(&world), names::<Secret>(&world), names::<Node>(&world)].concat();
    assert_eq!(left, ["not-served", "cluster-wide"]);
}

#[tokio::test]
async fn a_ring_of_any_size_goes_in_the_foreground() {
    for size in [1, 2, 5] {
        let world = cluster().await;
        for at in 0..size {
            create::<ConfigMap>(&world, &format!("m{at}"), "").await;
        }
        for at in 0..size {
            let next = Draft::from_yaml(&reference(&world, &format!("m{}", (at + 1) % size))).unwrap();
            world.edit::<ConfigMap>(&format!("m{at}"), |map| map.metadata().owner_references().push(next)).await;
        }
        assert_eq!(names::<ConfigMap>(&world).len(), size);
        world.delete::<ConfigMap>("m0", FOREGROUND).await;
        assert_eq!(names::<ConfigMap>(&world), [""; 0]);
    }
}

#[tokio::test]
async fn what_was_left_undone_is_finished_at_the_start() {
    let world = World::new().await;
    for (name, policy) in [("a", "Background"), ("b", "Foreground"), ("c", "Orphan")] {
        create::<ConfigMap>(&world, name, "").await;
        create::<Secret>(&world, name, &reference(&world, name)).await;
        world.delete::<ConfigMap>(name, &format!("propagationPolicy: {policy}")).await;
    }
    world.start(coracle_controllers::garbage_collector(&world.registry)).await;
    assert_eq!((names::<ConfigMap>(&world).len(), names::<Secret>(&world)), (0, vec!["c".into()]));
}
