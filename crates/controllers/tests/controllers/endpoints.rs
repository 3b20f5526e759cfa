use coracle_api::core::v1::shape::{Endpoints, Node, Pod, Service};
use coracle_api::discovery::v1::{Endpoint, shape::EndpointSlice};
use coracle_control::Action;
use itertools::Itertools;

use crate::{World, events, names};

const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";

async fn cluster() -> World {
    let world = World::new().await;
    world.start(coracle_controllers::endpoints(&world.registry)).await;
    world.start(coracle_controllers::endpoint_slices(&world.registry)).await;
    world.start(coracle_controllers::endpoint_slice_mirroring(&world.registry)).await;
    world.start(coracle_controllers::garbage_collector(&world.registry)).await;
    world
}

/// It is in a zone of its own name.
async fn add_node(world: &World, name: &str) {
    let status = "{allocatable: {cpu: 1}, conditions: [{type: Ready, status: 'True'}]}";
    let metadata = format!("{{name: {name}, labels: {{topology.kubernetes.io/zone: {name}}}}}");
    world.create::<Node>(&format!("{{metadata: {metadata}, status: {status}}}")).await;
}

async fn add_pod(world: &World, number: usize, node: &str) {
    let (name, spec) = (format!("p{number}"), format!("{{nodeName: {node}, containers: [{{name: c, image: i}}]}}"));
    world.create::<Pod>(&format!("{{metadata: {{name: {name}, labels: {{app: web}}}}, spec: {spec}}}")).await;
    let start = |pod: &mut coracle_api::core::v1::PodDraft| {
        pod.status().pod_ip().set(format!("10.0.{}.{}", number / 256, number % 256));
        pod.set_condition("Ready", true, "", "", world.registry.clock().now());
    };
    world.edit_status(&name, start).await;
}

async fn add_service(world: &World, metadata: &str) {
    let spec = "{selector: {app: web}, ports: [{port: 80}]}";
    world.create::<Service>(&format!("{{metadata: {{name: web, {metadata}}}, spec: {spec}}}")).await;
}

fn sliced<T: Ord>(world: &World, read: impl Fn(Endpoint<'_>) -> Option<T>) -> Vec<T> {
    let slices = world.all::<EndpointSlice>();
    slices.iter().flat_map(|slice| slice.view().endpoints().iter()).filter_map(read).sorted().collect()
}

/// The ready pods, by the slices and by the Endpoints.
fn ready(world: &World) -> [Vec<String>; 2] {
    let list = world.get::<Endpoints>("web").unwrap_or_default();
    let listed = list.view().subsets().iter().flat_map(|subset| subset.addresses().iter());
    [
        sliced(world, |it| it.conditions().ready().unwrap().then(|| it.target_ref().unwrap().name().to_string())),
        listed.map(|address| address.target_ref().unwrap().name().to_string()).sorted().collect(),
    ]
}

#[tokio::test]
async fn a_service_is_published_from_its_making_to_its_deletion() {
    let world = cluster().await;
    add_service(&world, "").await;
    let trigger = || {
        let list = world.get::<Endpoints>("web").unwrap();
        list.view().metadata().annotations().text(TRIGGER_TIME).map(str::to_owned)
    };
    let placeholder = names::<EndpointSlice>(&world);
    assert_eq!((placeholder.len(), trigger().as_deref()), (1, Some("2023-11-14T22:13:20Z")));

    world.advance(5).await;
    add_pod(&world, 1, "a").await;
    assert_eq!((ready(&world).map(|pods| pods.len()), trigger().as_deref()), ([0, 1], Some("2023-11-14T22:13:25Z")));
    add_node(&world, "a").await;
    assert_eq!(
        (ready(&world), names::<EndpointSlice>(&world)),
        ([vec!["p1".into()], vec!["p1".into()]], placeholder.clone())
    );

    world.edit::<EndpointSlice>(&placeholder[0], |slice| slice.endpoints().clear()).await;
    world.delete::<Endpoints>("web", "{}").await;
    assert_eq!(ready(&world), [["p1"]; 2]);

    world.delete::<Pod>("p1", "{}").await;
    assert_eq!(sliced(&world, |it| it.conditions().serving().zip(*it.conditions().terminating())), [(true, true)]);
    assert_eq!((ready(&world).concat().len(), trigger()), (0, None));

    world.delete::<Service>("web", "{}").await;
    assert_eq!([names::<EndpointSlice>(&world), names::<Endpoints>(&world)].concat(), [""; 0]);
}

#[tokio::test]
async fn slices_and_endpoints_agree_with_the_pods_after_any_change() {
    let (world, mut random) = (cluster().await, fastrand::Rng::with_seed(1));
    add_node(&world, "a").await;
    for number in 1..=130 {
        add_pod(&world, number, "a").await;
    }
    add_service(&world, "").await;
    let mut selected = "web";
    for step in 0..80 {
        let name = random.choice(names::<Pod>(&world)).unwrap();
        let (app, now) = (random.choice(["web", "other"]).unwrap(), world.registry.clock().now());
        match random.u8(..9) {
            0 | 1 => add_pod(&world, 200 + step, "a").await,
            2 | 3 => world.edit::<Pod>(&name, |pod| pod.metadata().labels().insert("app", app)).await,
            4 => world.edit_status::<Pod>(&name, |pod| pod.set_condition("Ready", random.bool(), "", "", now)).await,
            5 => world.edit_status::<Pod>(&name, |pod| pod.status().phase().set("Failed")).await,
            6 => world.delete::<Pod>(&name, &format!("gracePeriodSeconds: {}", random.u8(..2))).await,
            7 => world.delete::<EndpointSlice>(&random.choice(names::<EndpointSlice>(&world)).unwrap(), "{}").await,
            _ => {
                selected = app;
                world.edit::<Service>("web", |service| service.spec().selector().insert("app", app)).await;
            }
        }
        let pods = world.all::<Pod>();
        let serving = pods.iter().map(|pod| pod.view()).filter(|pod| {
            let (metadata, status) = (pod.metadata(), pod.status());
            let is_live = !metadata.is_being_deleted() && !status.is_finished();
            is_live && metadata.labels().text("app") == Some(selected) && status.conditions().is_true("Ready")
        });
        let want = serving.map(|pod| pod.metadata().name().to_string()).sorted().collect_vec();
        assert_eq!(ready(&world), [want.clone(), want], "step {step}");
        assert!(world.all::<EndpointSlice>().iter().all(|slice| slice.view().endpoints().len() <= 100));
    }
}

#[tokio::test]
async fn hints_come_and_go_with_the_zones() {
    let world = cluster().await;
    add_node(&world, "a").await;
    add_pod(&world, 1, "a").await;
    add_pod(&world, 2, "a").await;
    add_service(&world, "annotations: {service.kubernetes.io/topology-mode: Auto}").await;
    let hints = || sliced(&world, |it| Some(it.hints().get()?.for_zones().first()?.name().to_string())).join("");
    let told = || ["Disabled", "Enabled"].map(|state| events(&world, &format!("TopologyAwareHints{state}")).len());
    assert_eq!((&*hints(), told()), ("", [1, 0]));
    add_node(&world, "b").await;
    assert_eq!((&*hints(), told()), ("ab", [1, 1]));
    let prefer_close = |service: &mut coracle_api::core::v1::ServiceDraft| {
        service.metadata().annotations().clear();
        service.spec().traffic_distribution().set("PreferClose");
    };
    world.edit("web", prefer_close).await;
    assert_eq!((&*hints(), told()), ("aa", [2, 1]));
}

#[tokio::test]
async fn endpoints_of_ones_own_are_left_alone_and_mirrored_while_their_service_selects_nothing() {
    let world = cluster().await;
    world
        .create::<Endpoints>("{metadata: {name: db}, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}")
        .await;
    add_service(&world, "").await;
    let mirrored = || sliced(&world, |it| Some(it.addresses().texts().join("")));
    assert_eq!(mirrored(), [""; 0]);
    world.create::<Service>("{metadata: {name: db}, spec: {ports: [{port: 80}]}}").await;
    assert_eq!(mirrored(), ["192.0.2.1"]);
    world.edit::<Service>("db", |service| service.spec().selector().insert("app", "db")).await;
    assert_eq!((mirrored().len(), world.all::<EndpointSlice>().len()), (0, 2));
}

#[tokio::test]
async fn a_very_large_service_takes_its_changes_together() {
    let world = World::new().await;
    let spec = "{containers: [{name: c, image: i}]}";
    let pod = format!("{{metadata: {{namespace: default, generateName: p, labels: {{app: web}}}}, spec: {spec}}}");
    let create = Action::create(coracle_api::Draft::<Pod>::from_yaml(&pod).unwrap());
    for _ in 0..1000 {
        world.perform(create.clone()).await.unwrap();
    }
    add_service(&world, "").await;
    world.start(coracle_controllers::endpoints(&world.registry)).await;
    world.advance(1).await;
    add_pod(&world, 1, "a").await;
    assert_eq!(ready(&world)[1], [""; 0]);
    world.advance(1).await;
    assert_eq!(ready(&world)[1], ["p1"]);
}
