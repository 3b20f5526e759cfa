use std::time::Duration;

use coracle_api::coordination::v1::shape::Lease;
use coracle_api::core::v1::shape::{Node, Pod};
use coracle_control::Action;
use coracle_control::testing::World;
use coracle_controllers::{node_lifecycle, stranded_pods, taint_eviction};

async fn start(world: &World) {
    world.start(node_lifecycle(&world.registry, Duration::from_secs(50))).await;
    world.start(taint_eviction(&world.registry)).await;
    world.start(stranded_pods(&world.registry)).await;
}

async fn add_node(world: &World, name: &str) {
    let spec = "{taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]}";
    let status = "{conditions: [{type: Ready, status: 'True'}]}";
    world.create::<Node>(&format!("{{metadata: {{name: {name}}}, spec: {spec}, status: {status}}}")).await;
    world.create::<Lease>(&format!("metadata: {{name: {name}, namespace: kube-node-lease}}")).await;
}

async fn add_ready_pod(world: &World, name: &str, node: &str) {
    world
        .create::<Pod>(&format!(
            "{{metadata: {{name: {name}}}, spec: {{nodeName: {node}, containers: [{{name: c, image: i}}]}}}}"
        ))
        .await;
    world.edit_status::<Pod>(name, |pod| pod.set_condition("Ready", true, "", "", world.registry.clock().now())).await;
}

/// Lets time pass while only one node renews its Lease.
async fn pass(world: &World, seconds: u64, alive: &str) {
    for _ in 0..seconds / 10 {
        let mut lease = world.registry.objects::<Lease>().get("kube-node-lease", alive).unwrap().decode();
        lease.spec().renew_time().set(world.registry.clock().now());
        world.perform(Action::update(lease)).await.unwrap();
        world.advance(10).await;
    }
}

/// Whether it is Ready, and the effects of its taints.
fn node(world: &World, name: &str) -> String {
    let node = world.get::<Node>(name).unwrap();
    let ready = *node.view().status().conditions().of_type("Ready").unwrap().status();
    Vec::from_iter([ready].into_iter().chain(node.view().spec().taints().iter().map(|taint| *taint.effect()))).join(" ")
}

fn pod(world: &World, name: &str) -> String {
    let Some(pod) = world.get::<Pod>(name) else { return "gone".into() };
    let ready = *pod.view().status().conditions().of_type("Ready").unwrap().status();
    if pod.view().metadata().is_being_deleted() { "evicted" } else { ready }.into()
}

#[tokio::test]
async fn a_silent_node_is_tainted_and_then_emptied() {
    let world = World::new().await;
    add_node(&world, "alive").await;
    add_node(&world, "silent").await;
    add_ready_pod(&world, "p", "silent").await;
    world.advance(3600).await;
    start(&world).await;
    pass(&world, 40, "alive").await;
    assert_eq!([node(&world, "silent"), pod(&world, "p")], ["True", "True"]);
    pass(&world, 10, "alive").await;
    assert_eq!(
        [node(&world, "alive"), node(&world, "silent"), pod(&world, "p")],
        ["True", "Unknown NoSchedule NoExecute", "False"]
    );
    pass(&world, 290, "alive").await;
    assert_eq!(pod(&world, "p"), "False");
    pass(&world, 10, "alive").await;
    assert_eq!(pod(&world, "p"), "evicted");

    let out_of_service =
        coracle_api::core::v1::TaintDraft::from_yaml("{key: node.kubernetes.io/out-of-service, effect: NoExecute}");
    world.edit::<Node>("silent", |node| node.spec().taints().push(out_of_service.unwrap())).await;
    assert_eq!(pod(&world, "p"), "gone");
}

#[tokio::test]
async fn a_zone_is_emptied_one_node_at_a_time_and_not_at_all_if_every_node_is_lost() {
    let world = World::new().await;
    start(&world).await;
    for name in ["a", "b", "alive"] {
        add_node(&world, name).await;
    }
    add_ready_pod(&world, "p", "a").await;
    pass(&world, 50, "alive").await;
    assert_eq!([node(&world, "a"), node(&world, "b")], ["Unknown NoSchedule NoExecute", "Unknown NoSchedule"]);
    pass(&world, 10, "alive").await;
    assert_eq!(node(&world, "b"), "Unknown NoSchedule NoExecute");
    world.advance(3600).await;
    assert_eq!(
        [node(&world, "a"), node(&world, "alive"), pod(&world, "p")],
        ["Unknown NoSchedule", "Unknown NoSchedule", "False"]
    );

    world.edit_status::<Node>("b", |node| node.status().condition("Ready").status().set("True")).await;
    world.advance(10).await;
    assert_eq!(
        ["a", "alive", "b"].map(|name| node(&world, name)),
        ["Unknown NoSchedule NoExecute", "Unknown NoSchedule NoExecute", "True"]
    );
}

#[tokio::test]
async fn a_pod_goes_if_its_node_stays_away() {
    let world = World::new().await;
    start(&world).await;
    add_node(&world, "removed").await;
    add_ready_pod(&world, "early", "late").await;
    add_ready_pod(&world, "orphan", "removed").await;
    world.delete::<Node>("removed", "{}").await;
    world.advance(39).await;
    add_node(&world, "late").await;
    assert_eq!(pod(&world, "orphan"), "True");
    world.advance(1).await;
    assert_eq!([pod(&world, "early"), pod(&world, "orphan")], ["True", "gone"]);
}

#[tokio::test]
async fn a_node_that_says_it_is_not_ready_is_tainted_but_still_speaks_for_its_pods() {
    let world = World::new().await;
    start(&world).await;
    add_node(&world, "alive").await;
    add_node(&world, "ailing").await;
    add_ready_pod(&world, "p", "ailing").await;
    world.edit_status::<Node>("ailing", |node| node.status().condition("Ready").status().set("False")).await;
    pass(&world, 10, "alive").await;
    assert_eq!([node(&world, "ailing"), pod(&world, "p")], ["False NoSchedule NoExecute", "True"]);
    pass(&world, 50, "alive").await;
    assert_eq!(pod(&world, "p"), "False");
}
