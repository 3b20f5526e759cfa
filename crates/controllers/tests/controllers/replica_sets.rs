use coracle_api::apps::v1::shape::ReplicaSet;
use coracle_api::core::v1::shape::{Node, Pod, ReplicationController, ServiceAccount};
use coracle_registry::{Capacity, Settings};
use coracle_store::Topic;

use crate::{World, cluster, events, holding, names, run_pods, workload};

const STRAY: &str = "{metadata: {name: stray, labels: {app: web}}, spec: {containers: [{name: c, image: i}]}}";

fn owners(world: &World) -> Vec<usize> {
    world.all::<Pod>().iter().map(|pod| pod.view().metadata().owner_references().len()).collect()
}

#[tokio::test]
async fn a_set_adopts_a_stray_and_replaces_it_when_its_labels_change() {
    let world = cluster().await;
    world.create::<Pod>(STRAY).await;
    world.create::<ReplicaSet>(&workload("replicas: 2")).await;
    assert_eq!(owners(&world), [1, 1]);

    world.edit::<Pod>("stray", |pod| pod.metadata().labels().insert("app", "other")).await;
    assert_eq!(owners(&world), [0, 1, 1]);

    world.edit::<Pod>("stray", |pod| pod.metadata().labels().insert("app", "web")).await;
    assert_eq!(owners(&world), [1, 1]);
    assert_eq!(events(&world, "SuccessfulDelete"), ["Deleted pod: stray"], "the pod that has no node goes first");
}

#[tokio::test]
async fn pods_become_available_by_the_clock() {
    let world = cluster().await;
    world.create::<ReplicaSet>(&workload("replicas: 2, minReadySeconds: 30")).await;
    run_pods(&world).await;
    for (seconds, available) in [(29, 0), (1, 2)] {
        world.advance(seconds).await;
        let set = world.get::<ReplicaSet>("web").unwrap();
        assert_eq!((*set.view().status().ready_replicas(), *set.view().status().available_replicas()), (2, available));
    }
}

#[tokio::test]
async fn a_refusal_is_shown_until_a_later_try_succeeds() {
    let world = cluster().await;
    world
        .create::<ReplicaSet>(&workload("replicas: 50").replace("nodeName", "serviceAccountName: late, nodeName"))
        .await;
    let failure = || holding(world.get::<ReplicaSet>("web").unwrap().view().status().conditions());
    assert_eq!((failure(), events(&world, "FailedCreate").len()), ("FailedCreate".into(), 1));

    world.create::<ServiceAccount>("metadata: {name: late}").await;
    world.advance(1).await;
    assert_eq!((failure(), names::<Pod>(&world).len()), (String::new(), 50));
}

#[tokio::test]
async fn a_large_set_makes_exactly_its_pods_with_few_writes_of_its_own() {
    let world = cluster().await;
    let (store, sets) = (world.registry.store(), world.registry.objects::<ReplicaSet>().collection());
    let mut writes = store.watch(sets, Topic::All, store.revision()).unwrap();
    world.create::<ReplicaSet>(&workload("replicas: 300")).await;
    assert_eq!((names::<Pod>(&world).len(), writes.next().await.unwrap().deliveries.len()), (300, 5));
}

#[tokio::test]
async fn a_set_whose_pods_are_evicted_at_once_slows_to_twenty_a_second() {
    let world = cluster().await;
    world.start(coracle_controllers::taint_eviction(&world.registry)).await;
    world.create::<Node>("{metadata: {name: node}, spec: {taints: [{key: a, effect: NoExecute}]}}").await;
    world.create::<ReplicaSet>(&workload("replicas: 1")).await;
    assert_eq!(names::<Pod>(&world).len(), 103);
    world.advance(2).await;
    assert_eq!(names::<Pod>(&world).len(), 143);
}

#[tokio::test]
async fn a_replication_controller_does_as_a_set_does() {
    let world = cluster().await;
    world.create::<Pod>(STRAY).await;
    world.create::<ReplicationController>(&workload("replicas: 3").replace("{matchLabels: {app: web}}", "{}")).await;
    run_pods(&world).await;
    let web = world.get::<ReplicationController>("web").unwrap();
    let status = web.view().status();
    assert_eq!([status.replicas(), status.fully_labeled_replicas(), status.available_replicas()], [3; 3]);
    assert_eq!((owners(&world), events(&world, "SuccessfulCreate").len()), (vec![1; 3], 2));

    world.edit::<ReplicationController>("web", |web| web.spec().replicas().set(1)).await;
    run_pods(&world).await;
    assert_eq!(owners(&world), [1]);
}

#[tokio::test]
async fn a_set_stops_when_the_cluster_is_full_and_says_why() {
    let usual = Capacity::default();
    for (capacity, limit) in
        [(Capacity { objects: 7, ..usual }, "7 pods"), (Capacity { bytes: 1 << 20, ..usual }, "1 MiB of pods")]
    {
        let world = World::with(Settings { capacity, ..Settings::default() }).await;
        world.start(coracle_controllers::replica_sets(&world.registry)).await;
        let image = format!("image: {}", "i".repeat(150_000));
        world.create::<ReplicaSet>(&workload("replicas: 2147483647").replace("image: one", &image)).await;
        world.advance(60).await;
        let set = world.get::<ReplicaSet>("web").unwrap();
        let failure = set.view().status().conditions().of_type("ReplicaFailure").unwrap();
        assert!(failure.message().ends_with(&format!("the cluster is full: it holds at most {limit}")), "{failure:?}");
        assert_eq!(names::<Pod>(&world).len(), 7);
    }
}
