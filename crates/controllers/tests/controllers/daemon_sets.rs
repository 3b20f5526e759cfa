use coracle_api::apps::v1::DaemonSetDraft;
use coracle_api::apps::v1::shape::{ControllerRevision, DaemonSet};
use coracle_api::core::v1::shape::{Node, Pod};
use coracle_control::{Action, Name};
use itertools::Itertools;

use crate::{World, cluster, events, images, names, run_pods, tend, workload};

async fn add_node(world: &World, name: &str) {
    world.create::<Node>(&format!("metadata: {{name: {name}, labels: {{pool: a}}}}")).await;
    world.edit::<Node>(name, |node| node.spec().taints().clear()).await;
}

/// Binds pods as the scheduler would.
async fn bind(world: &World) {
    for pod in world.all::<Pod>().iter().map(|pod| pod.view()).filter(|pod| pod.spec().node_name().is_empty()) {
        let affinity = pod.spec().affinity().or_blank().node_affinity().or_blank();
        let terms = affinity.required_during_scheduling_ignored_during_execution().or_blank().node_selector_terms();
        let node = terms.first().unwrap().match_fields().first().unwrap().values().texts().join("").into();
        let (name, uid) = (Name::new("default", &pod.metadata().name()), pod.metadata().uid().get().into());
        world.perform(Action::Bind { pod: name, uid, node }).await.unwrap();
    }
}

async fn running(nodes: usize, spec: &str) -> World {
    let world = cluster().await;
    for node in 0..nodes {
        add_node(&world, &format!("n{node}")).await;
    }
    world.create::<DaemonSet>(&workload(spec).replace("nodeName: node", "nodeSelector: {pool: a}")).await;
    bind(&world).await;
    run_pods(&world).await;
    world
}

fn nodes(world: &World) -> String {
    let pods = world.registry.objects::<Pod>().all();
    pods.iter().filter(|pod| !pod.is_being_deleted()).map(|pod| pod.node()).sorted().join(" ")
}

/// Desired, available and misscheduled.
fn counts(world: &World) -> [i32; 3] {
    let set = world.get::<DaemonSet>("web").unwrap();
    let status = set.view().status();
    [*status.desired_number_scheduled(), *status.number_available(), *status.number_misscheduled()]
}

#[tokio::test]
async fn it_follows_nodes_their_labels_and_their_taints() {
    let world = running(3, "").await;
    assert_eq!((&*nodes(&world), counts(&world)), ("n0 n1 n2", [3, 3, 0]));
    world.edit::<Node>("n0", |node| node.metadata().labels().clear()).await;
    let keep_off = coracle_api::Draft::from_yaml("{key: a, effect: NoSchedule}").unwrap();
    world.edit::<Node>("n1", |node| node.spec().taints().push(keep_off)).await;
    add_node(&world, "n3").await;
    add_node(&world, "n4").await;
    world.delete::<Node>("n4", "{}").await;
    bind(&world).await;
    run_pods(&world).await;
    assert_eq!((&*nodes(&world), counts(&world)), ("n1 n2 n3", [2, 2, 1]));
}

#[tokio::test]
async fn a_pod_that_keeps_failing_is_replaced_more_and_more_slowly() {
    let world = running(1, "").await;
    for seconds in [0, 1, 2, 4] {
        let name = names::<Pod>(&world).remove(0);
        world.edit_status::<Pod>(&name, |pod| pod.status().phase().set("Failed")).await;
        if seconds > 0 {
            world.advance(seconds - 1).await;
            assert_eq!(names::<Pod>(&world), [&*name]);
            world.advance(1).await;
        }
        assert!(matches!(&names::<Pod>(&world)[..], [next] if *next != name));
    }
    assert_eq!(events(&world, "FailedDaemonPod").len(), 4);
}

#[tokio::test]
async fn random_edits_never_take_a_rollout_out_of_its_bounds() {
    for (seed, (surge, gap)) in (0..6).zip([(0, 1), (0, 2), (2, 0)].into_iter().cycle()) {
        let strategy = format!("updateStrategy: {{rollingUpdate: {{maxSurge: {surge}, maxUnavailable: {gap}}}}}");
        let world = running(5, &format!("revisionHistoryLimit: 0, {strategy}")).await;
        let (mut random, mut image) = (fastrand::Rng::with_seed(seed), "one");
        for _ in 0..40 {
            let pods = world.registry.objects::<Pod>().all();
            if random.u8(..6) == 0 {
                image = random.choice(["one", "two", "three"]).unwrap();
                let change = |web: &mut DaemonSetDraft| {
                    web.spec().template().spec().for_each_container(|container| container.image().set(image));
                };
                world.edit("web", change).await;
            } else if let Some(pod) = random.choice(pods.iter().sorted_by_key(|pod| pod.revision())) {
                tend(&world, pod.name()).await;
            }
            bind(&world).await;
            let pods = world.all::<Pod>();
            let live = pods.iter().map(|pod| pod.view()).filter(|pod| !pod.metadata().is_being_deleted()).collect_vec();
            let served =
                live.iter().filter(|pod| pod.status().phase() == "Running").unique_by(|pod| *pod.spec().node_name());
            assert!(live.len() <= 5 + surge && served.count() + gap >= 5, "seed {seed}");
        }
        run_pods(&world).await;
        assert_eq!((images(&world), counts(&world)), ([image; 5].join(" "), [5, 5, 0]), "seed {seed}");
        assert_eq!(names::<ControllerRevision>(&world).len(), 1, "seed {seed}");
    }
}

#[tokio::test]
async fn its_running_totals_stay_true_as_nodes_and_pods_come_and_go() {
    let (mut random, world) = (fastrand::Rng::with_seed(1), running(3, "").await);
    for step in 0..80 {
        let (name, pods) = (format!("n{}", random.u8(..5)), world.registry.objects::<Pod>().all());
        let on_it = pods.iter().find(|pod| pod.node() == name);
        match (random.u8(..4), on_it) {
            _ if world.get::<Node>(&name).is_none() => add_node(&world, &name).await,
            (0, _) => world.delete::<Node>(&name, "{}").await,
            (1, Some(pod)) => world.delete::<Pod>(pod.name(), "{}").await,
            (2, Some(pod)) => world.edit::<Pod>(pod.name(), |pod| pod.metadata().labels().clear()).await,
            _ => {
                let pool = random.choice(["a", "b"]).unwrap();
                world.edit::<Node>(&name, |node| node.metadata().labels().insert("pool", pool)).await;
            }
        }
        run_pods(&world).await;
        bind(&world).await;
        let (all_nodes, pods) = (world.registry.objects::<Node>().all(), world.registry.objects::<Pod>().all());
        // The pod garbage collector's work, and the end of any pod that was released.
        for pod in pods.iter().filter(|pod| pod.controller().is_none() || world.get::<Node>(pod.node()).is_none()) {
            world.delete::<Pod>(pod.name(), "gracePeriodSeconds: 0").await;
        }
        run_pods(&world).await;
        let pool =
            all_nodes.iter().filter(|node| node.label("pool") == Some("a")).map(|node| node.name()).collect_vec();
        let size = pool.len() as i32;
        assert_eq!((nodes(&world), counts(&world)), (pool.join(" "), [size, size, 0]), "step {step}");
    }
}
