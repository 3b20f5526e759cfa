#![cfg(test)]

mod addresses;
mod autoscalers;
mod bootstrap_tokens;
mod budgets;
mod credentials;
mod cron_jobs;
mod daemon_sets;
mod definitions;
mod deployments;
mod device_claims;
mod endpoints;
mod garbage;
mod housekeeping;
mod jobs;
mod nodes;
mod quotas;
mod replica_sets;
mod stateful_sets;
mod volumes;
mod widgets;

use coracle_api::core::v1::shape::{Event, Pod};
use coracle_api::meta::v1::shape::{Condition, PartialObjectMetadata};
use coracle_api::{Draft, Items, Shape, View};
use coracle_control::testing::World;
use itertools::Itertools;

/// A cluster with every controller, and nothing that runs pods.
async fn cluster() -> World {
    let world = World::new().await;
    let registry = &world.registry;
    world.start(coracle_controllers::replica_sets(registry)).await;
    world.start(coracle_controllers::replication_controllers(registry)).await;
    world.start(coracle_controllers::deployments(registry)).await;
    world.start(coracle_controllers::stateful_sets(registry)).await;
    world.start(coracle_controllers::daemon_sets(registry)).await;
    world.start(coracle_controllers::jobs(registry)).await;
    world.start(coracle_controllers::job_orphans(registry)).await;
    world.start(coracle_controllers::job_expiry(registry)).await;
    world.start(coracle_controllers::cron_jobs(registry)).await;
    world.start(coracle_controllers::default_service_accounts(registry)).await;
    world.start(coracle_controllers::garbage_collector(registry)).await;
    world.start(coracle_controllers::namespace_deletion(registry)).await;
    world
}

/// A Deployment or ReplicaSet named `web`. Its pods are bound to a node, so they take time to stop.
fn workload(spec: &str) -> String {
    format!(
        "metadata: {{name: web}}\nspec: {{selector: {{matchLabels: {{app: web}}}}, template: {{metadata: \
         {{labels: {{app: web}}}}, spec: {{nodeName: node, containers: [{{name: c, image: one}}]}}}}, {spec}}}"
    )
}

fn name_of<S: Shape>(object: &Draft<S>) -> &str {
    *object.view().cast::<PartialObjectMetadata>().metadata().name()
}

/// But for those in `kube-system`, which a new cluster brings.
fn names<S: Shape>(world: &World) -> Vec<String> {
    let all = world.registry.objects::<S>().all();
    all.iter().filter(|object| object.namespace() != "kube-system").map(|object| object.name().into()).collect()
}

/// Of each pod, in the order of their names.
fn images(world: &World) -> String {
    world.all::<Pod>().iter().map(|pod| pod.view().spec().containers().first().unwrap().image()).join(" ")
}

/// The reasons of those that hold.
fn holding<'a, S: Shape>(conditions: Items<'a, View<'a, S>>) -> String {
    let conditions = conditions.iter().map(|condition| condition.cast::<Condition>());
    conditions.filter(|condition| condition.status() == "True").map(|condition| *condition.reason()).sorted().join(" ")
}

/// Their messages, oldest first.
fn events(world: &World, reason: &str) -> Vec<String> {
    let events = world.all::<Event>().into_iter().filter(|event| event.view().reason() == reason);
    events.map(|event| event.view().message().to_string()).collect()
}

/// Does to one pod what a kubelet would next. Says whether there was anything to do.
async fn tend(world: &World, name: &str) -> bool {
    let Some(pod) = world.get::<Pod>(name) else { return false };
    if pod.view().metadata().is_being_deleted() {
        world.delete::<Pod>(name, "gracePeriodSeconds: 0").await;
    } else if pod.view().status().phase() == "Pending" {
        let start = |pod: &mut Draft<Pod>| {
            pod.status().phase().set("Running");
            pod.set_condition("Ready", true, "", "", world.registry.clock().now());
        };
        world.edit_status(name, start).await;
    } else {
        return false;
    }
    true
}

/// Tends pods until none needs it.
async fn run_pods(world: &World) {
    let mut is_busy = true;
    while std::mem::take(&mut is_busy) {
        for name in names::<Pod>(world) {
            is_busy |= tend(world, &name).await;
        }
    }
}
