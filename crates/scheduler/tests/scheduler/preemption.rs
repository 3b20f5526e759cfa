use coracle_api::core::v1::shape::{Node, Pod};
use coracle_api::policy::v1::shape::PodDisruptionBudget;
use coracle_api::scheduling::v1::shape::PriorityClass;
use coracle_control::testing::World;

use crate::{add_node, add_pod, events, fate, full_fate, start};

/// With the classes `p1` to `p9`.
async fn world_of(nodes: &[(&str, u32)]) -> World {
    let world = World::new().await;
    for value in 1..=9 {
        world.create::<PriorityClass>(&format!("{{metadata: {{name: p{value}}}, value: {value}}}")).await;
    }
    for (name, cpu) in nodes {
        add_node(&world, name, *cpu).await;
    }
    start(&world).await;
    world
}

async fn add(world: &World, name: &str, cpu: u32, priority: u32) {
    add_pod(world, name, &cpu.to_string(), &format!("priorityClassName: p{priority}")).await;
}

fn nominated(world: &World, name: &str) -> String {
    world.get::<Pod>(name).unwrap().view().status().nominated_node_name().to_string()
}

fn victims(world: &World) -> Vec<String> {
    let leaving = world.all::<Pod>().into_iter().filter(|pod| pod.view().metadata().is_being_deleted());
    let name = |pod: coracle_api::core::v1::PodDraft| {
        assert_eq!(
            pod.view().status().conditions().of_type("DisruptionTarget").unwrap().reason(),
            "PreemptionByScheduler"
        );
        pod.view().metadata().name().to_string()
    };
    leaving.map(name).collect()
}

async fn remove(world: &World, name: &str) {
    world.delete::<Pod>(name, "gracePeriodSeconds: 0").await;
}

#[tokio::test]
async fn the_room_that_victims_leave_is_kept_for_their_preemptor() {
    let world = world_of(&[("n1", 3)]).await;
    for (name, priority) in [("a", 1), ("b", 2), ("c", 3)] {
        add(&world, name, 1, priority).await;
    }
    add(&world, "urgent", 2, 9).await;
    assert_eq!((victims(&world), nominated(&world, "urgent")), (vec!["a".into(), "b".into()], "n1".into()));
    assert_eq!(full_fate(&world, "urgent"), "0/1 nodes are available: 1 Insufficient cpu.");
    assert_eq!(events(&world).iter().filter(|event| event.starts_with("Normal Preempting Preempted")).count(), 2);

    add(&world, "small", 1, 1).await;
    remove(&world, "a").await;
    assert!(fate(&world, "small").contains("Insufficient cpu"));
    remove(&world, "b").await;
    assert_eq!((fate(&world, "urgent"), victims(&world)), ("n1".into(), vec![]));
}

#[tokio::test]
async fn kept_room_passes_to_a_more_urgent_pod_or_comes_free_with_its_pod() {
    let world = world_of(&[("n1", 2)]).await;
    add(&world, "a", 1, 1).await;
    add(&world, "first", 2, 5).await;
    add(&world, "second", 2, 9).await;
    assert_eq!(["first", "second"].map(|pod| nominated(&world, pod)), ["", "n1"]);
    add(&world, "small", 1, 1).await;
    remove(&world, "second").await;
    assert_eq!((nominated(&world, "first"), fate(&world, "small").contains("Insufficient")), ("n1".into(), true));
    remove(&world, "first").await;
    assert_eq!(fate(&world, "small"), "n1");
}

#[tokio::test]
async fn a_preemptor_turns_elsewhere_when_its_node_goes() {
    let world = world_of(&[("n1", 1), ("n2", 1)]).await;
    add(&world, "a", 1, 1).await;
    add(&world, "b", 1, 2).await;
    add(&world, "urgent", 1, 9).await;
    world.delete::<Node>("n1", "{}").await;
    assert_eq!((victims(&world), nominated(&world, "urgent")), (vec!["a".into(), "b".into()], "n2".into()));
    world.edit::<Node>("n2", |node| node.spec().unschedulable().set(true)).await;
    assert_eq!(nominated(&world, "urgent"), "");
}

#[tokio::test]
async fn budgets_and_the_pods_own_policy_are_heeded() {
    let world = world_of(&[("n1", 2)]).await;
    world.create::<PodDisruptionBudget>("{metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}}}").await;
    world.create::<PriorityClass>("{metadata: {name: shy}, value: 9, preemptionPolicy: Never}").await;
    add(&world, "a", 1, 1).await;
    add(&world, "b", 1, 2).await;
    add_pod(&world, "shy", "2", "priorityClassName: shy").await;
    assert!(full_fate(&world, "shy").ends_with("preemption: not eligible due to preemptionPolicy=Never."));
    add(&world, "urgent", 1, 9).await;
    assert_eq!(victims(&world), ["b"]);
}

#[tokio::test]
async fn under_random_arrivals_no_node_is_overfilled_and_no_pod_waits_behind_a_lesser_one() {
    for seed in 0..4 {
        let (world, random) = (world_of(&[("n1", 4), ("n2", 4), ("n3", 4)]).await, &mut fastrand::Rng::with_seed(seed));
        for number in 0..24 {
            let cpu = random.u32(1..4);
            add(&world, &format!("c{cpu}-{number}"), cpu, random.u32(1..=9)).await;
            if let Some(victim) = random.choice(victims(&world)).filter(|_| random.bool()) {
                remove(&world, &victim).await;
            }
        }
        while let Some(victim) = victims(&world).pop() {
            remove(&world, &victim).await;
        }
        let pods = world.all::<Pod>();
        let facts = pods.iter().map(|pod| pod.view()).map(|pod| {
            (
                *pod.spec().node_name(),
                pod.spec().priority().unwrap(),
                pod.metadata().name()[1..2].parse::<u32>().unwrap(),
            )
        });
        let used = |node, least| facts.clone().filter(|it| it.0 == node && it.1 >= least).map(|it| it.2).sum::<u32>();
        for node in ["n1", "n2", "n3"] {
            assert!(used(node, 0) <= 4, "seed {seed}");
            let mut waiting = facts.clone().filter(|(node, ..)| node.is_empty());
            assert!(waiting.all(|(_, priority, cpu)| used(node, priority) + cpu > 4), "seed {seed}");
        }
    }
}
