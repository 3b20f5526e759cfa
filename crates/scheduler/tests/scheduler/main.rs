#![cfg(test)]

mod devices;
mod preemption;
mod queueing;
mod references;
mod volumes;

use coracle_api::core::v1::shape::{Event, Node, Pod};
use coracle_control::testing::World;
use coracle_scheduler::Scheduler;

async fn start(world: &World) {
    world.start(Scheduler::new(&world.registry)).await;
}

async fn add_node(world: &World, name: &str, cpu: u32) {
    let metadata = format!("{{name: {name}, labels: {{kubernetes.io/hostname: {name}}}}}");
    world.create::<Node>(&format!("{{metadata: {metadata}, status: {{capacity: {{cpu: {cpu}, pods: 1000}}}}}}")).await;
    world.edit::<Node>(name, |node| node.spec().taints().clear()).await;
}

/// Its label `app` is the first letter of its name.
async fn add_pod(world: &World, name: &str, cpu: &str, spec: &str) {
    let metadata = format!("{{name: {name}, labels: {{app: {}}}}}", &name[..1]);
    let container = format!("{{name: c, image: i, resources: {{requests: {{cpu: {cpu}}}}}}}");
    world.create::<Pod>(&format!("{{metadata: {metadata}, spec: {{containers: [{container}], {spec}}}}}")).await;
}

/// The pod's node, or else why no node would take it.
fn fate(world: &World, name: &str) -> String {
    let told = full_fate(world, name);
    told.split_inclusive(". ").next().unwrap_or_default().trim().into()
}

/// With what came of preemption, too.
fn full_fate(world: &World, name: &str) -> String {
    let pod = world.get::<Pod>(name).unwrap();
    let told = pod.view().status().conditions().of_type("PodScheduled").filter(|told| told.status() == "False");
    told.map_or(pod.view().spec().node_name(), |told| told.message()).to_string()
}

fn events(world: &World) -> Vec<String> {
    let events = world.all::<Event>();
    let told = events.iter().map(|event| event.view());
    told.map(|event| format!("{} {} {}: {}", event.type_(), event.action(), event.reason(), event.message())).collect()
}
