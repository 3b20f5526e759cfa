#![cfg(test)]

mod nodes;
mod pods;
mod scripts;
mod storage;

use coracle_control::testing::World;
use coracle_controllers::{RangesFor, node_ranges};
use coracle_simulation::{Leases, Nodes, Pods, provision};

async fn world_of(nodes: usize) -> World {
    let world = World::new().await;
    provision(&world.registry, nodes).await.unwrap();
    world.start(node_ranges(&world.registry, RangesFor::SimulatedNodes)).await;
    world.start(Nodes::new(&world.registry)).await;
    world.start(Leases::new(&world.registry)).await;
    world.start(Pods::new(&world.registry)).await;
    world
}
