use std::sync::Arc;

use coracle_api::core::v1::shape::{ConfigMap, Event, Namespace, Node, Pod, Secret, Service};
use coracle_control::Action;
use coracle_control::testing::World;
use coracle_object::Quantity;
use coracle_simulation::{LoadBalancers, Pods, Rules, provision};

use crate::world_of;

async fn add_pod(world: &World, metadata: &str, container: &str, spec: &str) {
    let spec = format!("{{nodeName: node-1, {spec} containers: [{{name: c, {container}}}]}}");
    world.create::<Pod>(&format!("{{metadata: {{{metadata}}}, spec: {spec}}}")).await;
}

/// The phase, and why its container waits or else whether it is ready.
fn state(world: &World, name: &str) -> String {
    let pod = world.get::<Pod>(name).unwrap();
    let (status, container) = (pod.view().status(), pod.view().status().container_statuses().first());
    let state =
        container.map(|it| it.state().waiting().map_or(it.ready().to_string(), |waiting| waiting.reason().to_string()));
    format!("{} {}", status.phase(), state.unwrap_or_default())
}

fn events(world: &World) -> Vec<String> {
    let line = |event: coracle_api::core::v1::EventDraft| {
        format!("{}x {}: {}", event.view().count(), event.view().reason(), event.view().message())
    };
    world.all::<Event>().into_iter().map(line).collect()
}

#[tokio::test]
async fn a_pod_outranks_its_namespace_and_that_outranks_the_first_rule_that_picks_it() {
    let world = World::new().await;
    provision(&world.registry, 1).await.unwrap();
    let rules = "[{selector: tier=db, start-delay: 10s}, {image: postgres, start-delay: 20s, ready: false}]";
    world.start(Pods::new(&world.registry).with_rules(Arc::new(Rules::parse(rules).unwrap()))).await;
    add_pod(&world, "name: a, labels: {tier: db}", "image: 'postgres:17'", "").await;
    add_pod(
        &world,
        "name: b, annotations: {coracle.sim/start-delay: '0', coracle.sim/ready: 'false'}",
        "image: postgres",
        "",
    )
    .await;
    add_pod(&world, "name: c", "image: other", "").await;
    let states = || ["a", "b", "c"].map(|name| state(&world, name));
    world.advance(9).await;
    assert_eq!(states(), ["Pending ContainerCreating", "Running false", "Running true"]);
    world.advance(1).await;
    assert_eq!(states(), ["Running false", "Running false", "Running true"]);
    world.edit::<Namespace>("default", |it| it.metadata().annotations().insert("coracle.sim/ready", "true")).await;
    assert_eq!(states(), ["Running true", "Running false", "Running true"]);
}

#[tokio::test]
async fn a_bad_annotation_is_ignored_and_told_of_once() {
    let world = world_of(1).await;
    add_pod(&world, "name: p, annotations: {coracle.sim/exit-code: x}", "image: i", "").await;
    world.edit::<Pod>("p", |pod| pod.metadata().labels().insert("a", "b")).await;
    let told = "1x InvalidSimulationAnnotation: the annotation coracle.sim/exit-code is ignored: it must be a number from 0 to 255, not \"x\"";
    assert_eq!((&*state(&world, "p"), events(&world)), ("Running true", vec![told.into()]));
}

#[tokio::test]
async fn a_pod_waits_for_each_object_and_key_that_it_requires() {
    let world = world_of(1).await;
    let container = "image: i, volumeMounts: [{name: v, mountPath: /v}], envFrom: [{secretRef: {name: none, optional: true}}], \
                     env: [{name: A, valueFrom: {configMapKeyRef: {name: m, key: k}}}]";
    let volumes = "volumes: [{name: unused, configMap: {name: none}}, {name: v, secret: {secretName: s}}],";
    add_pod(&world, "name: p", container, volumes).await;
    add_pod(&world, "name: lax, annotations: {coracle.sim/missing-config: ignore}", container, volumes).await;
    assert_eq!(["p", "lax"].map(|name| state(&world, name)), ["Pending ContainerCreating", "Running true"]);
    world.create::<Secret>("metadata: {name: s}").await;
    world.create::<ConfigMap>("metadata: {name: m}").await;
    assert_eq!(state(&world, "p"), "Pending CreateContainerConfigError");
    world.edit::<ConfigMap>("m", |map| map.data().insert("k", "")).await;
    assert_eq!(state(&world, "p"), "Running true");
    let told = [
        "1x FailedMount: MountVolume.SetUp failed for volume \"v\" : secret \"s\" not found",
        "1x Failed: Error: configmap \"m\" not found",
        "1x Failed: Error: couldn't find key k in ConfigMap default/m",
    ];
    assert_eq!(events(&world), told);

    world.delete::<Secret>("s", "{}").await;
    world.edit::<Pod>("p", |pod| pod.metadata().labels().insert("a", "b")).await;
    assert_eq!(state(&world, "p"), "Running true");
}

#[tokio::test]
async fn a_resize_waits_for_room_and_restarts_a_container_that_asks_for_that() {
    let world = world_of(1).await;
    let policy = "resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]";
    add_pod(&world, "name: p", &format!("image: i, resources: {{requests: {{cpu: 1}}}}, {policy}"), "").await;
    add_pod(&world, "name: big", "image: i, resources: {requests: {cpu: 30}}", "").await;
    let outline = || {
        let pod = world.get::<Pod>("p").unwrap();
        let (status, container) = (pod.view().status(), pod.view().status().container_statuses().first().unwrap());
        let pending = status.conditions().of_type("PodResizePending").map_or("Done", |it| *it.reason());
        format!("{pending} {} {}", container.allocated_resources().get("cpu").unwrap(), container.restart_count())
    };
    for (cpu, expected) in [("2", "Done 2 1"), ("33", "Infeasible 2 1"), ("3", "Deferred 2 1")] {
        let (mut pod, cpu) = (world.get::<Pod>("p").unwrap(), cpu.parse::<Quantity>().unwrap());
        pod.spec().for_each_container(|container| container.resources().requests().insert("cpu", cpu));
        world.perform(Action::update_subresource("resize", pod)).await.unwrap();
        assert_eq!(outline(), expected);
    }
    world.delete::<Pod>("big", "{}").await;
    assert_eq!(outline(), "Done 3 2");
}

#[tokio::test]
async fn a_pod_takes_its_time_to_stop_and_a_node_that_is_down_does_nothing() {
    let world = world_of(1).await;
    add_pod(&world, "name: slow, annotations: {coracle.sim/stop-delay: 5s}", "image: i", "").await;
    world.delete::<Pod>("slow", "{}").await;
    world.advance(4).await;
    assert_eq!(state(&world, "slow"), "Running true");
    world.advance(1).await;
    assert_eq!(world.get::<Pod>("slow"), None);

    world.edit::<Node>("node-1", |node| node.metadata().annotations().insert("coracle.sim/down", "true")).await;
    add_pod(&world, "name: p", "image: i", "").await;
    let revision = world.registry.store().revision();
    world.advance(60).await;
    assert_eq!((&*state(&world, "p"), world.registry.store().revision()), ("Pending ", revision));
    world.edit::<Node>("node-1", |node| node.metadata().annotations().remove("coracle.sim/down")).await;
    assert_eq!(state(&world, "p"), "Running true");
}

#[tokio::test]
async fn a_load_balancer_gets_an_address_once_simulation_is_on_unless_it_is_anothers() {
    let world = world_of(0).await;
    world.start(LoadBalancers::new(&world.registry)).await;
    let specs = [
        ("a", "clusterIP: 10.96.3.4"),
        ("b", "loadBalancerIP: 192.0.2.1"),
        ("c", "loadBalancerClass: a.b/c"),
        ("d", ""),
    ];
    for (name, spec) in specs {
        world
            .create::<Service>(&format!(
                "{{metadata: {{name: {name}}}, spec: {{type: LoadBalancer, ports: [{{port: 1}}], {spec}}}}}"
            ))
            .await;
    }
    world.edit_status::<Service>("d", |it| it.status().load_balancer().ingress().append().ip().set("192.0.2.9")).await;
    let address = |(name, _)| {
        let service = world.get::<Service>(name).unwrap();
        service.view().status().load_balancer().ingress().iter().map(|entry| *entry.ip()).collect::<String>()
    };
    assert_eq!(specs.map(address), ["", "", "", "192.0.2.9"]);
    provision(&world.registry, 1).await.unwrap();
    world.advance(0).await;
    assert_eq!(specs.map(address), ["100.96.3.4", "192.0.2.1", "", "192.0.2.9"]);
}
