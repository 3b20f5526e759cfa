use coracle_api::apps::v1::shape::Deployment;
use coracle_api::core::v1::shape::{ConfigMap, Event, Namespace, Node, Pod, ServiceAccount};
use coracle_control::Action;

use crate::{World, cluster, holding, name_of, names, workload};

#[tokio::test]
async fn every_namespace_has_its_fixtures_and_gets_them_back() {
    let world = cluster().await;
    world.start(coracle_controllers::root_certificates(&world.registry, "pem")).await;
    world.create::<Namespace>("metadata: {name: new}").await;
    world.delete::<ServiceAccount>("default", "{}").await;
    world.edit::<ConfigMap>("kube-root-ca.crt", |map| map.data().clear()).await;
    assert_eq!(world.all::<ServiceAccount>().iter().map(name_of).collect::<Vec<_>>(), ["default"; 5]);
    let maps = world.all::<ConfigMap>();
    assert_eq!(maps.iter().filter(|map| map.view().data().text("ca.crt") == Some("pem")).count(), 5);
}

#[tokio::test]
async fn a_namespace_loses_its_pods_first_and_goes_with_its_last_object() {
    let world = cluster().await;
    world.create::<Namespace>("metadata: {name: doomed}").await;
    world.create::<Deployment>(&workload("").replace("name: web", "name: web, namespace: doomed")).await;
    world.create::<ConfigMap>("metadata: {name: held, namespace: doomed, finalizers: [a.b/c]}").await;
    let is_going = || world.all::<ConfigMap>()[0].view().metadata().is_being_deleted();
    let conditions = || holding(world.get::<Namespace>("doomed").unwrap().view().status().conditions());

    world.delete::<Namespace>("doomed", "{}").await;
    world.advance(5).await;
    assert_eq!((is_going(), &*conditions()), (false, ""));

    let pod = world.registry.objects::<Pod>().all().remove(0);
    let stop = Action::delete_with(pod.served().type_.clone(), coracle_control::Name::of(&pod), pod.uid(), |options| {
        options.grace_period_seconds().set(0_i64);
    });
    world.perform(stop).await.unwrap();
    assert_eq!((is_going(), &*conditions()), (true, "SomeFinalizersRemain SomeResourcesRemain"));

    let mut held = world.all::<ConfigMap>().remove(0);
    held.metadata().finalizers().clear();
    world.perform(Action::update(held)).await.unwrap();
    assert!(world.get::<Namespace>("doomed").is_none());
    let store = world.registry.store();
    for served in world.registry.catalog().all() {
        assert_eq!(store.snapshot(served.collection).count(Some("doomed")), 0, "{}", served.plural());
    }
}

#[tokio::test]
async fn a_namespace_leaves_its_users_five_seconds_to_empty_it() {
    let world = cluster().await;
    for name in ["emptied", "left"] {
        world.create::<Namespace>(&format!("metadata: {{name: {name}}}")).await;
        world.create::<ConfigMap>(&format!("metadata: {{name: a, namespace: {name}}}")).await;
        world.delete::<Namespace>(name, "{}").await;
    }
    let exist = || ["emptied", "left"].map(|name| world.get::<Namespace>(name).is_some());
    world.advance(4).await;
    assert_eq!(exist(), [true, true]);

    let map = world.registry.objects::<ConfigMap>().get("emptied", "a").unwrap();
    let delete = Action::delete_with(map.served().type_.clone(), coracle_control::Name::of(&map), map.uid(), |_| {});
    world.perform(delete).await.unwrap();
    assert_eq!(exist(), [false, true]);
    world.advance(1).await;
    assert_eq!(exist(), [false, false]);
}

#[tokio::test]
async fn an_event_lasts_an_hour_from_its_last_write_or_from_the_start() {
    let world = World::new().await;
    world.create::<Event>("metadata: {name: early, finalizers: [a.b/c]}").await;
    world.create::<Event>("metadata: {name: repeated}").await;
    world.advance(9000).await;
    world.start(coracle_controllers::event_expiry(&world.registry)).await;
    world.advance(600).await;
    world.edit::<Event>("repeated", |event| event.count().set(2)).await;
    for (seconds, left) in [(2999, 2), (1, 1), (599, 1), (1, 0)] {
        world.advance(seconds).await;
        assert_eq!(names::<Event>(&world), ["early", "repeated"][2 - left..]);
    }
}

#[tokio::test]
async fn past_the_limit_evicted_pods_go_first_and_then_the_oldest() {
    let world = World::new().await;
    world.start(coracle_controllers::finished_pods(&world.registry, 2)).await;
    for name in ["e", "d", "c", "b", "a"] {
        world
            .create::<Pod>(&format!("{{metadata: {{name: {name}}}, spec: {{containers: [{{name: c, image: i}}]}}}}"))
            .await;
        world.advance(1).await;
    }
    for (name, reason, left) in [("a", "Evicted", "abcde"), ("c", "", "abcde"), ("d", "", "bcde"), ("b", "", "bce")] {
        let fail = |pod: &mut coracle_api::Draft<Pod>| {
            pod.status().phase().set("Failed");
            pod.status().reason().set(reason);
        };
        world.edit_status(name, fail).await;
        assert_eq!(names::<Pod>(&world).join(""), left);
    }
}

#[tokio::test]
async fn every_node_is_told_to_cache_for_longer_in_a_larger_cluster() {
    let world = World::new().await;
    world.start(coracle_controllers::node_ttl(&world.registry)).await;
    for (added, want) in [(100, "0"), (1, "15")] {
        for _ in 0..added {
            world.create::<Node>("metadata: {generateName: node-}").await;
        }
        for node in world.all::<Node>() {
            assert_eq!(node.view().metadata().annotations().text("node.alpha.kubernetes.io/ttl"), Some(want));
        }
    }
}
