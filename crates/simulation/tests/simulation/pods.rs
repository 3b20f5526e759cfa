use coracle_api::core::v1::shape::{Node, Pod};
use coracle_control::Action;
use coracle_control::testing::World;
use coracle_registry::{PodPools, Settings};
use coracle_simulation::{Pods, provision};

use crate::world_of;

async fn add_pod(world: &World, name: &str, node: &str, spec: &str) {
    let spec = format!("{{nodeName: {node}, containers: [{{name: c, image: i}}], {spec}}}");
    world.create::<Pod>(&format!("{{metadata: {{name: {name}}}, spec: {spec}}}")).await;
}

async fn delete(world: &World, name: &str) {
    let pod = world.registry.objects::<Pod>().get("default", name).unwrap();
    world.perform(Action::delete::<Pod>(&pod)).await.unwrap();
}

fn outline(world: &World, name: &str) -> String {
    let pod = world.get::<Pod>(name).unwrap();
    let status = pod.view().status();
    let ready = status.conditions().of_type("Ready").map_or("", |ready| *ready.status());
    format!("{} {ready} {}", status.phase(), status.pod_ip()).trim().to_owned()
}

#[tokio::test]
async fn a_bound_pod_is_ready_after_one_write() {
    let world = world_of(1).await;
    let before = world.registry.store().revision();
    add_pod(&world, "p", "node-1", "initContainers: [{name: i, image: i}]").await;
    assert_eq!((&*outline(&world, "p"), world.registry.store().revision() - before), ("Running True 10.128.1.2", 2));
    let pod = world.get::<Pod>("p").unwrap();
    assert!(
        pod.view()
            .metadata()
            .managed_fields()
            .iter()
            .any(|entry| entry.manager() == "kubelet" && entry.subresource() == "status")
    );

    add_pod(&world, "host", "node-1", "hostNetwork: true").await;
    add_pod(&world, "job", "node-1", "restartPolicy: Never").await;
    add_pod(&world, "elsewhere", "real", "").await;
    let expected = ["Running True 10.128.1.1", "Succeeded False 10.128.1.3", "Pending"];
    assert_eq!(["host", "job", "elsewhere"].map(|name| outline(&world, name)), expected);
}

#[tokio::test]
async fn status_follows_gates_images_and_the_deadline() {
    let world = world_of(1).await;
    add_pod(&world, "p", "node-1", "readinessGates: [{conditionType: a.b/c}], activeDeadlineSeconds: 25").await;
    assert_eq!(outline(&world, "p"), "Running False 10.128.1.2");
    let mut pod = world.get::<Pod>("p").unwrap();
    pod.set_condition("a.b/c", true, "", "", world.registry.clock().now());
    world.perform(Action::update_status(pod)).await.unwrap();
    world.edit::<Pod>("p", |pod| pod.spec().for_each_container(|container| container.image().set("new"))).await;
    world.advance(24).await;
    let pod = world.get::<Pod>("p").unwrap();
    let (status, container) = (pod.view().status(), pod.view().status().container_statuses().first().unwrap());
    assert_eq!(
        (&*outline(&world, "p"), *container.image(), *status.observed_generation()),
        ("Running True 10.128.1.2", "new", 2)
    );
    world.advance(1).await;
    assert_eq!(outline(&world, "p"), "Failed False 10.128.1.2");
}

#[tokio::test]
async fn a_deleted_pod_ends_and_goes_without_waiting_out_its_grace() {
    let world = world_of(1).await;
    add_pod(&world, "plain", "node-1", "").await;
    add_pod(&world, "held", "node-1", "").await;
    world.edit::<Pod>("held", |pod| pod.metadata().finalizers().push("a.b/c")).await;
    delete(&world, "plain").await;
    delete(&world, "held").await;
    assert_eq!((world.get::<Pod>("plain"), &*outline(&world, "held")), (None, "Succeeded False 10.128.1.3"));
    world.edit::<Pod>("held", |pod| pod.metadata().finalizers().clear()).await;
    assert_eq!(world.all::<Pod>(), []);
}

#[tokio::test]
async fn addresses_from_before_a_restart_are_not_given_again() {
    let world = World::new().await;
    provision(&world.registry, 1).await.unwrap();
    add_pod(&world, "old", "node-1", "").await;
    let before = tokio::spawn(coracle_control::run(Pods::new(&world.registry), &world.registry));
    world.advance(0).await;
    before.abort();
    assert!(before.await.is_err());
    let old = world.get::<Pod>("old");
    add_pod(&world, "a", "node-1", "").await;
    add_pod(&world, "b", "node-1", "").await;
    world.start(Pods::new(&world.registry)).await;
    assert_eq!(world.get("old"), old);
    assert_eq!(
        ["old", "a", "b"].map(|name| outline(&world, name)),
        [2, 3, 4].map(|last| format!("Running True 10.128.1.{last}"))
    );
}

#[tokio::test]
async fn a_pod_waits_for_an_address_that_a_pod_of_any_node_holds() {
    let world = world_of(0).await;
    for name in ["a", "b"] {
        add_pod(&world, name, name, "").await;
        let metadata = format!("{{name: {name}, annotations: {{coracle.sim/node: 'true'}}}}");
        world.create::<Node>(&format!("{{metadata: {metadata}, spec: {{podCIDR: 10.0.0.0/30}}}}")).await;
    }
    assert_eq!(["a", "b"].map(|name| outline(&world, name)), ["Running True 10.0.0.2", "Pending False"]);
    delete(&world, "a").await;
    assert_eq!(outline(&world, "b"), "Running True 10.0.0.2");
}

#[tokio::test]
async fn a_pod_that_is_given_the_address_of_another_gets_a_new_one() {
    let world = world_of(1).await;
    add_pod(&world, "a", "node-1", "").await;
    add_pod(&world, "b", "node-1", "").await;
    let mut copy = world.get::<Pod>("b").unwrap();
    copy.status().assign(world.get::<Pod>("a").unwrap().view().status());
    world.perform(Action::update_status(copy)).await.unwrap();
    assert_eq!(["a", "b"].map(|name| outline(&world, name)), ["Running True 10.128.1.2", "Running True 10.128.1.4"]);
}

#[tokio::test]
async fn a_pod_that_names_a_node_which_it_does_not_fit_is_refused() {
    let world = World::new().await;
    provision(&world.registry, 1).await.unwrap();
    let cases = [
        ("a", "requests: {cpu: 20}", "", "Running "),
        ("b", "requests: {cpu: 20}", "", "Failed OutOfcpu"),
        ("c", "requests: {cpu: 12}", "", "Running "),
        ("d", "requests: {memory: 1Ti}", "", "Failed OutOfmemory"),
        ("e", "limits: {a.b/unheard-of: 1}", "", "Running "),
        ("f", "", "nodeSelector: {a: b}", "Failed NodeAffinity"),
    ];
    for (name, resources, more, _) in cases {
        let container = format!("{{name: c, image: i, resources: {{{resources}}}}}");
        let spec = format!("{{nodeName: node-1, containers: [{container}], {more}}}");
        world.create::<Pod>(&format!("{{metadata: {{name: {name}}}, spec: {spec}}}")).await;
    }
    // They are all judged in one round.
    world.start(Pods::new(&world.registry)).await;
    assert_eq!(outline(&world, "b"), "Pending");
    world.advance(1).await;
    for (name, .., expected) in cases {
        let pod = world.get::<Pod>(name).unwrap();
        assert_eq!(format!("{} {}", pod.view().status().phase(), pod.view().status().reason()), expected, "{name}");
    }
}

#[tokio::test]
async fn a_node_with_two_ranges_and_its_pods_have_an_address_in_each() {
    let pod_pools = PodPools::parse("10.0.0.0/16,fd00::/48", 24, 64).unwrap();
    let world = World::with(Settings { pod_pools, ..Settings::default() }).await;
    provision(&world.registry, 1).await.unwrap();
    world.start(Pods::new(&world.registry)).await;
    add_pod(&world, "p", "node-1", "").await;
    let (pod, node) = (world.get::<Pod>("p").unwrap(), world.get::<Node>("node-1").unwrap());
    let status = pod.view().status();
    assert_eq!(Vec::from_iter(status.pod_ips().iter().map(|entry| *entry.ip())), ["10.0.1.2", "fd00:0:0:1::2"]);
    assert_eq!(Vec::from_iter(status.host_ips().iter().map(|entry| *entry.ip())), ["10.0.1.1", "fd00:0:0:1::1"]);
    let addresses = node.view().status().addresses().iter().map(|entry| *entry.address());
    assert_eq!(Vec::from_iter(addresses), ["10.0.1.1", "fd00:0:0:1::1", "node-1"]);
}

#[tokio::test]
async fn a_node_for_very_many_pods_has_addresses_beyond_its_range() {
    let world = world_of(0).await;
    let metadata = "{name: big, annotations: {coracle.sim/node: 'true'}}";
    let rest = "spec: {podCIDR: 10.0.0.0/30}, status: {capacity: {pods: 254}}";
    world.create::<Node>(&format!("{{metadata: {metadata}, {rest}}}")).await;
    add_pod(&world, "a", "big", "").await;
    add_pod(&world, "b", "big", "").await;
    assert_eq!(["a", "b"].map(|name| outline(&world, name)), ["Running True 10.0.0.2", "Running True 240.0.0.2"]);
}
