use coracle_api::core::v1::shape::{Node, Pod};
use coracle_api::scheduling::v1::shape::PriorityClass;
use coracle_control::testing::World;
use coracle_control::{Action, Controller, Queue};
use coracle_object::Status;
use coracle_scheduler::{Scheduler, Work};

use crate::{add_node, add_pod, events, fate, start};

const FULL: &str = "0/1 nodes are available: 1 Insufficient cpu.";

#[tokio::test]
async fn a_pod_that_does_not_fit_says_why_and_sleeps_until_it_might() {
    let world = World::new().await;
    start(&world).await;
    add_node(&world, "small", 1).await;
    add_pod(&world, "p", "2", "").await;
    assert_eq!(fate(&world, "p"), FULL);

    add_node(&world, "tiny", 1).await;
    world.advance(3600).await;
    assert_eq!(fate(&world, "p"), FULL);

    add_node(&world, "large", 2).await;
    let (refusal, binding) = (
        format!(
            "Warning Scheduling FailedScheduling: {FULL} no new claims to deallocate, preemption: 0/1 nodes are \
             available: 1 Preemption is not helpful for scheduling."
        ),
        "Normal Binding Scheduled: Successfully assigned default/p to large",
    );
    assert_eq!((fate(&world, "p"), events(&world)), ("large".into(), vec![refusal, binding.into()]));
}

#[tokio::test]
async fn room_goes_to_the_most_urgent_pod_as_it_comes_free() {
    let world = World::new().await;
    world.create::<PriorityClass>("{metadata: {name: high}, value: 9}").await;
    add_node(&world, "n1", 1).await;
    add_pod(&world, "a", "1", "").await;
    add_pod(&world, "b", "1", "priorityClassName: high").await;
    add_pod(&world, "c", "1", "priorityClassName: high").await;
    start(&world).await;
    assert_eq!(["a", "b", "c"].map(|pod| fate(&world, pod)), [FULL, "n1", FULL]);

    let mut done = world.get::<Pod>("b").unwrap();
    done.status().phase().set("Succeeded");
    world.perform(Action::update_status(done)).await.unwrap();
    assert_eq!(["a", "c"].map(|pod| fate(&world, pod)), [FULL, "n1"]);
}

#[tokio::test]
async fn gated_pods_and_those_of_other_schedulers_are_left_alone() {
    let world = World::new().await;
    add_node(&world, "n1", 1).await;
    start(&world).await;
    add_pod(&world, "gated", "0", "schedulingGates: [{name: g}]").await;
    add_pod(&world, "other", "0", "schedulerName: other").await;
    let nodes = || world.all::<Pod>().iter().map(|pod| pod.view().spec().node_name().to_string()).collect::<Vec<_>>();
    assert_eq!((nodes(), events(&world)), (vec![String::new(); 2], vec![]));
    world.edit::<Pod>("gated", |pod| pod.spec().scheduling_gates().clear()).await;
    assert_eq!(nodes(), ["n1", ""]);
}

#[tokio::test]
async fn more_pods_than_a_round_takes_fill_a_node_exactly() {
    let world = World::new().await;
    add_pod(&world, "early", "300m", "nodeName: n1").await;
    for number in 0..560 {
        add_pod(&world, &format!("p{number}"), "10m", "").await;
    }
    start(&world).await;
    assert_eq!(fate(&world, "p559"), "no nodes available to schedule pods");
    add_node(&world, "n1", 3).await;
    let fates: Vec<_> = (0..560).map(|number| fate(&world, &format!("p{number}"))).collect();
    assert_eq!(["n1", FULL].map(|wanted| fates.iter().filter(|fate| *fate == wanted).count()), [270, 290]);

    world.edit::<Node>("n1", |node| node.metadata().labels().insert("a", "b")).await;
    assert_eq!(world.all::<Pod>().iter().filter(|pod| pod.view().spec().node_name() == "n1").count(), 271);
}

#[tokio::test]
async fn a_failed_bind_gives_its_room_to_the_next_pod_and_is_tried_again() {
    let world = World::new().await;
    add_node(&world, "n1", 1).await;
    add_pod(&world, "a", "1", "").await;
    add_pod(&world, "b", "1", "").await;
    let (mut scheduler, queue, now) =
        (Scheduler::new(&world.registry), &mut Queue::default(), world.registry.clock().now());
    scheduler.start(queue);
    let mut round = |work: Work, rejected: &str| {
        let actions = scheduler.plan(&work, now).actions;
        let bound = |action: &Action| if let Action::Bind { pod, .. } = action { Some(pod.name.clone()) } else { None };
        let binds: Vec<_> = actions.iter().filter_map(bound).collect();
        let outcome = |action: &Action| {
            if bound(action).is_some_and(|pod| pod == rejected) { Err(Status::internal("no")) } else { Ok(None) }
        };
        let outcomes: Vec<_> = actions.iter().map(|action| (action.clone(), outcome(action))).collect();
        (binds.join(" "), scheduler.finished(&work, &outcomes, queue).len())
    };
    assert_eq!(round(Work::Place { lane: 0 }, "a"), ("a".into(), 1));
    assert_eq!(round(Work::Place { lane: 0 }, "b"), ("b".into(), 1));
    assert_eq!(round(Work::Place { lane: 0 }, ""), ("".into(), 0));
    round(Work::Readmit(coracle_control::Name::new("default", "a")), "");
    assert_eq!(round(Work::Place { lane: 0 }, ""), ("a".into(), 0));
}
